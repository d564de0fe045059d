"""Events to and from lines of strict JSON."""

import math
from typing import Any

import msgspec

from hub.events import Artifact, End, Event, Histogram, Image, Metrics, Params, Start, Text

_KINDS = (Start, End, Params, Metrics, Text, Image, Histogram, Artifact)
_TAGS = {kind.__struct_config__.tag for kind in _KINDS}
_FREE_FORM = {Params: "values", Artifact: "metadata"}
_FLOAT = "$float"
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
"""What decoding raises for bad input."""

_encode = msgspec.json.Encoder().encode
# Lax decoding is what reads "NaN" and "Infinity" into float fields.
_decode = msgspec.json.Decoder(
    Start | End | Params | Metrics | Text | Image | Histogram | Artifact, strict=False
).decode


class Unknown(Event):
    """Stands for a blank line, or a kind of event from a later version."""


class Damaged(Event):
    """Stands for a line that cannot be read."""


class _Tagged(msgspec.Struct):
    event: str


def spell(value: float) -> float | str:
    """A float as strict JSON can hold it: itself, ``"NaN"``, ``"Infinity"`` or ``"-Infinity"``."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def to_json(data: Any, *, indent: int | None = None) -> str:
    """Plain data as strict JSON, with non-finite floats spelt as strings."""
    encoded = _encode(_spell_all(data, tagged=False))
    return msgspec.json.format(encoded, indent=indent or 0).decode()


def encode(event: Event) -> bytes:
    line = _encode(event)
    if b"null" in line:  # Perhaps a non-finite float, for which msgspec writes null.
        # Among values of any type, a bare "NaN" would read back as text.
        line = _encode(_spell_all(msgspec.to_builtins(event), tagged=type(event) in _FREE_FORM))
    return line + b"\n"


def decode(line: bytes, time: float) -> Event:
    """The event on a line. One that cannot be read gets ``time``, to keep its place in order."""
    try:
        event: Event = _decode(line)
        if type(event) is Metrics:
            return event
        if (field := _FREE_FORM.get(type(event))) and _FLOAT.encode() in line:
            table = getattr(event, field)
            setattr(event, field, {key: _unspell(value) for key, value in table.items()})
    except UNREADABLE:
        return Unknown(time=time) if _is_from_later_version(line) else Damaged(time=time)
    return event


def _is_from_later_version(line: bytes) -> bool:
    try:
        return not line.strip() or msgspec.json.decode(line, type=_Tagged).event not in _TAGS
    except UNREADABLE:
        return False


def _spell_all(data: Any, *, tagged: bool) -> Any:
    if isinstance(data, dict):
        return {key: _spell_all(value, tagged=tagged) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_spell_all(item, tagged=tagged) for item in data]
    if isinstance(data, float) and not math.isfinite(data):
        return {_FLOAT: spell(data)} if tagged else spell(data)
    return data


def _unspell(data: Any) -> Any:
    if isinstance(data, dict):
        if len(data) == 1 and data.get(_FLOAT) in ("NaN", "Infinity", "-Infinity"):
            return float(data[_FLOAT])
        return {key: _unspell(value) for key, value in data.items()}
    return [_unspell(item) for item in data] if isinstance(data, list) else data
