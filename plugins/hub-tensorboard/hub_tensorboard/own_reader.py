"""Reads the files that hub's tracker wrote, as the run was logged."""

import contextlib
import html
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

import hub
from hub.plugins import captured_item, rename, to_json
from hub_tensorboard.event_reader import EventReader
from hub_tensorboard.summaries import TIMED
from hub_tensorboard.translation import CONFIG, SHARED_CONFIG, hparams_in

_RENAMED = re.compile(r"(.*) \((\w+)\)--[0-9a-f]{8}(/caption)?", re.DOTALL)


class OwnReader(EventReader):
    """For all of a run's files, with that of changed hparams last. End with ``missing_params``."""

    def __init__(self) -> None:
        super().__init__(_logged_key, {})
        self._params: dict[str, Any] = {}
        self._hparams = hub.Params(time=0, values={})

    def missing_params(self) -> Iterator[hub.Params]:
        """The text ``config`` has the types, but a resume may have removed one with its step."""
        values = {
            key: _untyped(shown)
            for key, shown in self._hparams.values.items()
            if key not in self._params or not _shows(self._params[key], shown)
        }
        if values:
            yield hub.Params(time=self._hparams.time, values=values)

    def _summary(self, values: Any, step: int, time: float) -> Iterator[hub.SourceItem]:
        if not values:
            return
        value = values[0]
        if (shown := hparams_in(value)) is not None:
            self._hparams = hub.Params(time=time, values=shown)
        elif value.metadata.summary_description == TIMED:
            key = _logged_key(value.tag)
            if value.HasField("simple_value"):
                yield hub.System(
                    time=time, values={key.removeprefix("system/"): value.simple_value}
                )
            else:
                yield captured_item(key, _plain(value), time) or hub.LeftOut("unknown records")
        elif value.tag in (CONFIG, SHARED_CONFIG) and (params := _config(value)) is not None:
            self._params |= params
            yield hub.Params(time=time, values=params)
        else:
            yield from super()._summary(values, step, time)


def unescape_markdown(text: str) -> str:
    return html.unescape(re.sub(r"\\(.)", r"\1", text.replace("<br>", "\n")))


def table_key(key: str) -> str:
    return re.sub(r"/part \d+\Z", "", key)


@lru_cache(maxsize=4096)
def _logged_key(tag: str) -> str:
    if match := _RENAMED.fullmatch(tag):
        key, kind, caption = match.groups("")
        if rename(f"{key}\0{kind}", f"{key} ({kind})") + caption == tag:
            return key + caption
    return tag


def _plain(value: Any) -> str:
    """The reverse of ``summaries.verbatim``."""
    lines = value.tensor.string_val[0].decode(errors="replace").split("\n")
    return "".join(f"{line.removeprefix('    ')}\n" for line in lines)


def _config(value: Any) -> dict[str, Any] | None:
    """``None`` for a text of the user's with this key."""
    if (text := value.tensor.string_val[0]).startswith(b"    {"):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(text, type=dict[str, Any])
    return None


def _shows(value: Any, shown: Any) -> bool:
    if isinstance(shown, str):
        return shown in (value, to_json(value))
    return isinstance(value, int | float) and abs(value) < 1e308 and float(value) == shown


def _untyped(shown: Any) -> Any:
    """Lists and ``None`` are shown as JSON."""
    if isinstance(shown, str) and (shown == "null" or shown.startswith(("[", "{"))):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(shown)
    return shown
