"""Every use of the SDK's private names. The SDK is imported only by the functions that need it.

Its public ``log`` takes no time, swallows errors, and cannot say when data is stored.
"""

import atexit
import io
import json
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any
from weakref import WeakSet

from hub.plugins import private_api

SYSTEM_PREFIX = "__swanlab__."
LAST_STEP = 2**48

opened_by_hub: WeakSet[Any] = WeakSet()

_private = private_api("swanlab")


def _internal(name: str) -> ModuleType:
    return import_module(f"swanlab.sdk.internal.{name}")


@_private
def open_run() -> Any:
    """Unlike ``swanlab.run``, this is not taken for the script's look."""
    if "swanlab" not in sys.modules:
        return None
    runs = _internal("run")
    return runs.get_run() if runs.has_run() else None


@_private
def settings_made_in_script() -> dict[str, Any]:
    """By ``swanlab.login`` and ``swanlab.merge_settings``."""
    if "swanlab" not in sys.modules:
        return {}
    made = _internal("settings.global_settings").get_global_settings()
    return made.model_dump(mode="json", exclude_defaults=True) if made else {}


@_private
def has_callbacks() -> bool:
    if "swanlab" not in sys.modules:
        return False
    return bool(_internal("context.components.callbacker").global_callbacker.registered_callbacks)


@_private
def settings_of(run: Any) -> Any:
    return run._ctx.config.settings


@_private
def advance(run: Any, step: int) -> None:
    """A ``log`` without a step will come after this one."""
    run._ctx.next_step(step)


@_private
def update_config(run: Any, values: dict[str, Any]) -> None:
    """Its ``update`` alone would turn ``None`` into an empty dict."""
    run.config.update(values)
    if nulls := {key: None for key, value in values.items() if value is None}:
        run.config._config.update(nulls)
        run.config.update()


@_private
def count_from_zero(run: Any) -> None:
    """A disabled run's steps begin at 1, and those of any other at 0."""
    if run.mode == "disabled" and run._ctx._global_step == 0:
        run._ctx._global_step = -1


@_private
def wait_for_async_logs(run: Any, timeout: float | None) -> None:
    """As ``finish`` is about to."""
    run._components.asynctask.shutdown(timeout=timeout)


@_private
def seams() -> SimpleNamespace:
    """What the mirror patches, and the events that it meets there."""
    run, config = _internal("run"), _internal("run.components.config")
    events = _internal("bus.events")
    found = SimpleNamespace(
        logging="_log_impl",
        emitters=(_internal("bus").RunEmitter, _internal("run.components.null").NullEmitter),
        config=config.Config,
        config_lookup=(config._ConfigProxy, "_target"),
        row=events.MetricLogEvent,
        file=events.FileSaveEvent,
    )
    for owner, name in ((run.Run, found.logging), found.config_lookup):
        getattr(owner, name)
    return found


@_private
def as_file(value: Any) -> tuple[bytes, str, str] | None:
    """Of one of the SDK's media objects: its file's contents and suffix, and its caption."""
    if not isinstance(value, _internal("context").TransformMedia):
        return None
    item = value.transform(step=0, path=None)
    return item.payload, item.filename.rpartition(".")[2], item.caption


def encoded(kind: type, data: bytes, **fields: Any) -> Any:
    """An ``Image`` or ``Audio`` of these bytes. Their constructors would encode them anew."""
    value: Any = object.__new__(kind)
    vars(value).update(buffer=io.BytesIO(data), **fields)
    return value


@_private
def leave_process_alone(run: Any) -> None:
    """Take back the SDK's handlers: hub says when this run ends, and how."""
    atexit.unregister(run._handle_atexit)
    if sys.excepthook == run._handle_except:
        sys.excepthook = run._sys_origin_excepthook
    if run._is_main_thread:
        signal.signal(signal.SIGINT, run._original_sigint_handler)
        run._is_main_thread = False  # Or `finish` would do so again, and fail on another thread.


@contextmanager
def start_errors() -> Iterator[list[BaseException]]:
    """Collects why a server did not open a run. ``init`` raises only a text."""
    found: list[BaseException] = []
    with private_api("swanlab"):
        errors = _internal("core_python.pkg.errors")
        classify = errors.classify_start_error

    def note(error: BaseException) -> Any:
        found.append(error)
        return classify(error)

    vars(errors)["classify_start_error"] = note
    try:
        yield found
    finally:
        vars(errors)["classify_start_error"] = classify


class Core:
    """Writes into an open run of the SDK on the caller's thread, beside the script's own calls.

    All of it happens within ``writing``.
    """

    @_private
    def __init__(self, run: Any) -> None:
        self._run, self._core, self._consumer = run, run._core, run._components.consumer
        self._events, self._metrics = _internal("bus.events"), self._core._metrics
        self._lock = threading.RLock()
        self._written: list[Any] | None = None
        self._errors: list[OSError] = []
        for name in ("_handle_event", "_flush"):
            setattr(self._consumer, name, self._locked(getattr(self._consumer, name)))
        self._core._store_records = self._watched(self._core._store_records)

    @classmethod
    def of(cls, run: Any) -> "Core":
        """Several hub runs may log into one run of the script's, and must share its lock."""
        core: Core = vars(run).get("hub_core") or vars(run).setdefault("hub_core", cls(run))
        return core

    @contextmanager
    def writing(self) -> Iterator[list[Any]]:
        """Gives the records that are written. They are in the run's file afterwards."""
        with self._lock, private_api("swanlab"):
            self._consumer._flush()
            self._written, self._writer = [], threading.get_ident()
            try:
                yield self._written
            finally:
                self._written = None
            if self._errors:
                raise self._errors[0]
            self._core._store.ensure_flushed()

    def fits(self, key: str, kind: str) -> bool:
        """Whether the chart is new, or of this kind, such as ``SCALAR``."""
        if (chart := self._metrics.get(key)) is None:
            return True
        columns = import_module("swanlab.proto.swanlab.metric.column.v1.column_pb2")
        own = columns.ColumnType.Name(chart.column_type).removeprefix("COLUMN_TYPE_")
        # The server does not say which kind of media a resumed chart has.
        return own == kind or (own == "UNSPECIFIED" and kind not in ("SCALAR", "HISTOGRAM"))

    def has(self, key: str, step: int) -> bool:
        """Whether the chart has got a value for the step since the run was opened here."""
        return (chart := self._metrics.get(key)) is not None and step in chart.steps

    def forget(self, key: str, step: int) -> None:
        self._metrics.get(key).steps.discard(step)

    def row(self, values: dict[str, Any], step: int, time: float) -> None:
        for chart in filter(None, map(self._metrics.get, values)):
            chart.min_step = -1  # After a resume, it would drop all up to the server's last step.
        self._handle(self._events.MetricLogEvent(values, step, _timestamp(time)))

    def system(self, values: dict[str, float], step: int, time: float) -> None:
        build = _internal("probe_python.monitor.builder")
        describe = _internal("probe_python.typings").SystemScalar
        for key, value in values.items():
            if self._metrics.get(SYSTEM_PREFIX + key) is None:
                chart = describe.model_construct(key=key, name=key, chart_name=key)
                self._core.upsert_columns([build.build_probe_column(chart, chart_index=key)])
            point = build.build_probe_scalar(
                key, value=value, step=step, timestamp=_timestamp(time)
            )
            self._core.upsert_scalars([point])

    def lines(self, lines: list[str], time: float, *, error: bool, after: int) -> int:
        """Returns the last line's number. The server takes none up to a number that it has."""
        levels = import_module("swanlab.proto.swanlab.terminal.v1.log_pb2")
        level = levels.LOG_LEVEL_ERROR if error else levels.LOG_LEVEL_INFO
        self._core._epoch.reset(max(after, self._core._epoch.value))
        for line in lines:
            self._consumer._handle_event(self._events.LogEvent(line, level, _timestamp(time)))
        self._consumer._flush()
        return int(self._core._epoch.value)

    def config(self) -> None:
        """The SDK has queued the same, but would not say when it is stored."""
        content = _internal("run.components.config.writer").format_config(self._run.config, {})
        self._handle(self._events.ConfigEvent(self._run._ctx.config_file, _timestamp(0), content))

    def environment(self, name: str, content: str | dict[str, Any]) -> None:
        """``name`` is ``metadata`` or ``requirements``."""
        saves = import_module("swanlab.proto.swanlab.save.v1.save_pb2")
        kind = saves.SaveType.Value(f"SAVE_TYPE_{name.upper()}")
        path = getattr(self._run._ctx, f"{name}_file").absolute()
        text = content if isinstance(content, str) else json.dumps({"_version": 2, **content})
        make = _internal("probe_python.utils").make_save_record
        self._core.upsert_saves([make(name, kind, text, path)])

    def file(self, path: str, name: str) -> None:
        self._handle(self._events.FileSaveEvent(path, name, "now"))

    @_private
    def finish(self, state: str | None, error: str | None) -> str | None:
        """Without a ``state``, the run stays open for SwanLab. Returns what went wrong."""
        core, answers = self._core, []
        confirm = core.confirm_run_finish

        def confirm_and_note() -> Any:
            if state is None:
                core._mode = "offline"  # Then it stops its threads, and tells the server nothing.
            answers.append(confirm())
            return answers[-1]

        core.confirm_run_finish = confirm_and_note
        if state is None:
            core._store_finish = lambda _: core._release_local_storage()
        self._run.finish(state or "success", error)
        problems = [*map(str, self._errors), *(a.message for a in answers if not a.success)]
        return next(iter(problems), None)

    def _handle(self, event: object) -> None:
        self._consumer._handle_event(event)
        self._consumer._flush()

    def _locked(self, method: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: object) -> None:
            with self._lock:
                method(*arguments)

        return call

    def _watched(self, store: Callable[[list[Any]], None]) -> Callable[[list[Any]], None]:
        def call(records: list[Any]) -> None:
            if (written := self._written) is not None and threading.get_ident() == self._writer:
                written += records
            try:
                store(records)
            except OSError as error:
                self._errors.append(error)
                raise

        return call


class Transport:
    """The SDK's uploading thread. ``review`` sees the result of each round, and may change it."""

    @_private
    def __init__(self, run: Any, review: Callable[[Any], Any]) -> None:
        self._transport = transport = run._core._transport
        dispatch = transport._dispatcher
        transport._dispatcher = lambda records: review(dispatch(records))

    @_private
    def waiting(self) -> set[int]:
        """The numbers of the records that it has yet to upload."""
        return {record.num for record in self._transport.pending_records()}

    @_private
    def is_alive(self) -> bool:
        return bool(self._transport.is_alive())

    @_private
    def wake(self) -> None:
        with self._transport._cond:
            self._transport._retry_at = None
            self._transport._cond.notify_all()


def _timestamp(time: float) -> Any:
    from google.protobuf.timestamp_pb2 import Timestamp

    stamp = Timestamp()
    stamp.FromMicroseconds(round(time * 1e6))
    return stamp
