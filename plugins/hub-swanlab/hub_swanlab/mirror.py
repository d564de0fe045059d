"""Passes on what a script gives the SDK, and lets it find the run that hub fills."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any

import hub
from hub.plugins import Mirror, temporary_file
from hub_swanlab import private
from hub_swanlab.settings import of_open_run
from hub_swanlab.values import from_sdk

MIRROR = Mirror("swanlab")

_STATUSES: dict[str, hub.Status] = {"crashed": "failed", "aborted": "killed"}
_NEED_A_RUN = ("get_run", "has_run", "log", "async_log", "define_metric", "save")


class Follower:
    """Follows the SDK's one open run. ``run`` is the hub run, if hub opened it for the script."""

    current: "Follower | None" = None

    def __init__(self, native: Any, run: hub.RunInfo | None = None) -> None:
        self.native, about = native, of_open_run(native)
        self.is_finishing = False
        self._saved: dict[str, tuple[Path, object]] = {}
        """The files that the SDK will take as they are at the end, each with its state so far."""
        self.mirrored = MIRROR.start(
            store=None if native.mode == "disabled" else about.store(),
            options={"id": about.id},
            id=about.id,
            project=about.project,
            name=about.name,
            group=about.group,
            tags=about.tags,
            notes=about.notes,
            run=run,
            before_end=self._log_changed_files,
        )
        Follower.current = self
        private.count_from_zero(native)
        if run is None and native.config:
            self.mirrored.log_params(dict(native.config))

    def keep_up(self) -> None:
        """A trainer's built-in would have moved the SDK's step with each of its rows."""
        run = self.mirrored.run
        if run.info.start.framework and "swanlab" in run.trackers:
            private.advance(self.native, self.mirrored.trainer_step or -1)

    def logged(self, values: dict[str, Any], step: int, time: float) -> None:
        if all(type(value) is float for value in values.values()):
            self.mirrored.log_floats({**values}, step, time)
            return
        row = {}
        for key, given in values.items():
            items = given if isinstance(given, list) else [given]
            for index, item in enumerate(items):
                name = f"{key}/{index}" if len(items) > 1 else key
                if isinstance(value := _converted(item), tuple):
                    self._log_bytes(value[0], f"{name}/step-{step:08d}.{value[1]}")
                else:
                    row[name] = value
        self.mirrored.log(row, step, time)

    def saved(self, path: Path, name: str, policy: str) -> None:
        if policy != "end":
            self.mirrored.run.log_artifact(path, name=name)
        if policy != "now":
            self._saved[name] = path, policy == "live" and _version(path)

    def finish(self, status: hub.Status | None) -> None:
        self.is_finishing = True
        try:
            self.mirrored.finish(status)
        finally:
            Follower.current = None

    def _log_changed_files(self) -> None:
        saved, self._saved = self._saved, {}
        for name, (path, version) in saved.items():
            if path.is_file() and _version(path) != version:
                self.mirrored.run.log_artifact(path, name=name)

    def _log_bytes(self, data: bytes, name: str) -> None:
        with temporary_file(name, data) as path:
            self.mirrored.run.log_artifact(path, name=name)


def install(swanlab: ModuleType) -> None:
    seams = private.seams()

    def emitting(follower: Follower, _: object, event: Any) -> None:
        if isinstance(event, seams.row) and event.data:
            follower.logged(event.data, event.step, event.timestamp.ToMicroseconds() / 1e6)
        elif isinstance(event, seams.file):
            follower.saved(Path(event.source_path), event.name, event.policy)

    MIRROR.after(swanlab.Run, "__init__", lambda _, native, *__: Follower(native))
    MIRROR.before(swanlab.Run, seams.logging, _followed(_logging))
    for emitter in seams.emitters:  # Before, since the SDK's thread moves a video's file.
        MIRROR.before(emitter, "emit", _followed(emitting))
    MIRROR.before(swanlab.Run, "finish", _followed(_finishing))
    MIRROR.after(seams.config, "__setitem__", _followed(_config_set))
    MIRROR.after(seams.config, "update", _followed(_config_updated))
    for name in (*_NEED_A_RUN, *(name for name in vars(swanlab) if name.startswith("log_"))):
        MIRROR.before(swanlab, name, _look)
    owner, name = seams.config_lookup
    target, look = getattr(owner, name).fget, MIRROR.guarded(_look)
    setattr(owner, name, property(lambda proxy: look() or target(proxy)))
    MIRROR.before(swanlab, "init", _starting)
    vars(swanlab)["finish"] = _finishing_unopened(swanlab.finish)
    if native := private.open_run():
        MIRROR.guarded(Follower)(native)


def _followed(function: Callable[..., None]) -> Callable[..., None]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> None:
        if (follower := Follower.current) and follower.native.alive:
            function(follower, *args, **kwargs)

    return call


def _logging(follower: Follower, _: object, data: object, step: int | None = None) -> None:
    if data and step is None:
        follower.keep_up()


def _finishing(
    follower: Follower, native: Any, state: str = "success", *_: object, **given: Any
) -> None:
    if native is follower.native and state.lower() in ("success", *_STATUSES):
        private.wait_for_async_logs(native, given.get("async_log_timeout"))
        follower.finish(_STATUSES.get(state.lower()))


def _config_set(follower: Follower, _: None, config: Any, key: object, value: object) -> None:
    _config_updated(follower, None, config, {key: value})


def _config_updated(
    follower: Follower, _: None, config: Any, given: Any = None, /, **more: Any
) -> None:
    """From what was given, since the SDK turns ``None`` into an empty dict."""
    if config is follower.native.config:
        more.pop("allow_val_change", None)  # W&B's argument, which the SDK takes for a value.
        for params in filter(None, (given, more)):
            follower.mirrored.log_params(params)


def _look(*_: object, **__: object) -> None:
    if not private.open_run():
        MIRROR.native_run()


def _starting(*, reinit: bool | None = None, **_: object) -> None:
    if reinit and not private.open_run():
        MIRROR.finish_native_run()


def _finishing_unopened(finish: Callable[..., None]) -> Callable[..., None]:
    unopened = MIRROR.guarded(MIRROR.finish_native_run)

    @wraps(finish)
    def call(state: str = "success", *args: Any, **kwargs: Any) -> None:
        if not private.open_run():
            unopened(_STATUSES.get(state))
        finish(state, *args, **kwargs)

    return call


def _converted(value: Any) -> Any:
    if isinstance(value, str):  # The SDK takes a string only as a number.
        with suppress(ValueError):
            return float(value)
    return value if (converted := from_sdk(value)) is None else converted


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size
