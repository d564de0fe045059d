"""Follows VisualDL's ``LogWriter``. All that it stores goes through a ``RecordFileWriter``."""

from collections.abc import Mapping
from functools import cache
from types import ModuleType
from typing import Any

from hub.plugins import FolderMirror, exact_number, is_url
from hub.training import when_imported
from hub_visualdl.translation import hparams_in, seconds, translate

# At a URL, hub's upload of the one file would overwrite what the script has added meanwhile.
mirror = FolderMirror("visualdl", lambda at: {} if is_url(at) else {"run_dir": at})

Held = list[tuple[Any, Any]]
"""File writers, each with a record that it was given."""


@cache
def install() -> None:
    when_imported("visualdl.writer.writer", _follow)


def _follow(sdk: ModuleType) -> None:
    mirror.on_write(sdk.RecordFileWriter, "add_record", _added)
    mirror.after(sdk.RecordFileWriter, "close", lambda _, writer: mirror.closed(writer))
    # Records have these only as float32, and of hyperparameters only some types.
    mirror.around(sdk.LogWriter, "add_scalar", _added_scalar, point=_point)
    mirror.around(sdk.LogWriter, "add_scalars", _added_scalars)
    mirror.around(sdk.LogWriter, "add_hparams", _added_hparams)


def _added(writer: Any, record: Any) -> None:
    """A new writer's first record is its metadata, so this also sees it open."""
    value = record.values[0]
    if stream := mirror.stream(writer):
        if (params := hparams_in(value)) is not None:
            stream.log_hparams(params, {}, None)
        elif values := dict(translate(value)):
            stream.log(values, value.id, seconds(value))


def _added_scalar(held: Held, _: Any, tag: str, value: Any, *args: Any, **kwargs: Any) -> None:
    for writer, record in held:
        if len(held) > 1:  # A signal handler has logged in between.
            _added(writer, record)
        elif stream := mirror.stream(writer):
            stream.log_number(tag, *_point(record, value))


def _point(record: Any, given: Any) -> tuple[float, int, float]:
    stored = record.values[0]
    return _exact(given, stored.value), stored.id, seconds(stored)


def _added_scalars(
    held: Held, _: Any, main_tag: str, tag_scalar_dict: Mapping[str, Any], *args: Any, **kwargs: Any
) -> None:
    stored = [record.values[0] for _, record in held]
    if stream := mirror.stream(held[0][0]):
        values = {
            f"{main_tag}/{name}": _exact(given, each.tag_value.value)
            for (name, given), each in zip(tag_scalar_dict.items(), stored, strict=False)
        }
        stream.log(values, stored[0].id, seconds(stored[0]))


def _added_hparams(
    held: Held, _: Any, hparams_dict: dict[str, Any], *args: Any, **kwargs: Any
) -> None:
    if stream := mirror.stream(held[0][0]):
        stream.log_hparams(hparams_dict, {}, None)


def _exact(given: Any, stored: float) -> float:
    return stored if (number := exact_number(given)) is None else number
