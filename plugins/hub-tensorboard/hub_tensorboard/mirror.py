"""Follows the ``SummaryWriter`` of torch and of tensorboardX.

All that either stores goes through a ``FileWriter``, which a closed or unpickled writer makes anew.
"""

import os
import weakref
from collections.abc import Mapping
from functools import cache
from types import ModuleType
from typing import Any

from hub.plugins import FolderMirror, Stream, check_storage, exact_number
from hub.training import when_imported
from hub_tensorboard.translation import hparams_in, translate

_START = 1
"""``SessionLog.START``."""

mirror = FolderMirror("tensorboard", lambda at: {} if check_storage(at) else {"run_dir": at})
_storing_nothing: tuple[type, ...] = ()
_shared_with_forks: weakref.WeakSet[Any] = weakref.WeakSet()

Held = list[tuple[Any, Any]]
"""File writers, each with an event that it was given."""


@cache
def install() -> None:
    when_imported("torch.utils.tensorboard.writer", _follow)
    when_imported("tensorboardX.writer", _follow_tensorboardx)


def _follow(sdk: ModuleType) -> None:
    mirror.after(sdk.FileWriter, "__init__", _opened)
    mirror.on_write(sdk.FileWriter, "add_event", _added)
    mirror.after(sdk.FileWriter, "close", _closed)
    mirror.around(sdk.SummaryWriter, "add_scalar", _added_scalar, point=_point)
    mirror.around(sdk.SummaryWriter, "add_scalars", _added_scalars)
    mirror.around(sdk.SummaryWriter, "add_hparams", _added_hparams)


def _follow_tensorboardx(sdk: ModuleType) -> None:
    global _storing_nothing
    _storing_nothing = (sdk.DummyFileWriter,)
    _follow(sdk)
    mirror.on_write(sdk.DummyFileWriter, "add_event", _added)
    _pass_summaries_on(sdk)
    mirror.after(sdk.DummyFileWriter, "close", _closed)
    mirror.after(sdk.FileWriter, "reopen", _opened)
    # Its writers, unlike torch's, take events from forked workers.
    mirror.after(sdk.FileWriter, "__init__", _remember_for_forks)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=mirror.guarded(_forking))


def _opened(_: None, writer: Any, *args: Any, **kwargs: Any) -> None:
    if not mirror.is_holding:  # `add_scalars` and `add_hparams` make folders of their own.
        _stream(writer)


def _closed(_: None, writer: Any) -> None:
    mirror.closed(writer)


def _remember_for_forks(_: None, writer: Any, *args: Any, **kwargs: Any) -> None:
    if not mirror.is_holding:
        _shared_with_forks.add(writer)


def _forking() -> None:
    for writer in list(_shared_with_forks):
        mirror.share_with_forks(writer)


def _added(writer: Any, event: Any) -> None:
    if stream := _stream(writer):
        _log(stream, event)


def _pass_summaries_on(sdk: ModuleType) -> None:
    """With ``write_to_disk=False``, a summary is dropped before it has become an event."""

    @mirror.guarded
    def to_event(summary: Any, global_step: Any = None, walltime: float | None = None) -> Any:
        return sdk.Event(summary=summary, step=int(global_step or 0), wall_time=walltime)

    def add_summary(writer: Any, *args: Any, **kwargs: Any) -> None:
        if (event := to_event(*args, **kwargs)) is not None:
            writer.add_event(event)

    sdk.DummyFileWriter.add_summary = add_summary


def _added_scalar(
    held: Held, _: Any, tag: str, scalar_value: Any, *args: Any, **kwargs: Any
) -> None:
    # A closed writer opens again and may purge, and a signal handler may log in between.
    is_sole = sum(event.HasField("summary") for _, event in held) == 1
    for writer, event in held:
        if not (is_sole and event.HasField("summary")):
            _added(writer, event)
        elif stream := _stream(writer):
            stream.log_number(event.summary.value[0].tag, *_point(event, scalar_value))


def _point(event: Any, given: Any) -> tuple[float, int, float]:
    if type(given) is not float and (given := exact_number(given)) is None:
        given = next(translate(event.summary.value[0]))[1]
    return given, event.step, event.wall_time


def _added_scalars(
    held: Held,
    writer: Any,
    main_tag: str,
    tag_scalar_dict: Mapping[str, Any],
    *args: Any,
    **kwargs: Any,
) -> None:
    events = [event for _, event in held if event.HasField("summary")]
    if events and (stream := _stream(writer.file_writer)):
        values = {
            f"{main_tag}/{name}": _exact(given, event.summary.value[0])
            for (name, given), event in zip(tag_scalar_dict.items(), events, strict=False)
        }
        stream.log(values, events[0].step, events[0].wall_time)


def _added_hparams(
    held: Held,
    writer: Any,
    hparam_dict: dict[str, Any],
    metric_dict: dict[str, Any],
    *args: Any,
    **kwargs: Any,
) -> None:
    stored = [(e, v) for _, e in held for v in e.summary.value if v.HasField("simple_value")]
    pairs = zip(metric_dict.values(), stored, strict=False)
    results = {value.tag: _exact(given, value) for given, (_, value) in pairs}
    if stream := _stream(writer.file_writer):
        stream.log_hparams(hparam_dict, results, (stored and stored[0][0].step) or None)


def _exact(given: Any, value: Any) -> Any:
    return value.simple_value if (number := exact_number(given)) is None else number


def _log(stream: Stream, event: Any) -> None:
    if event.session_log.status == _START:
        stream.purge(event.step)
    values: dict[str, Any] = {}
    for value in event.summary.value:
        if (params := hparams_in(value)) is not None:
            stream.log_hparams(params, {}, None)
        values.update(translate(value))
    if values:
        stream.log(values, event.step, event.wall_time)


def _stream(writer: Any) -> Stream | None:
    return mirror.stream(writer, not isinstance(writer, _storing_nothing))
