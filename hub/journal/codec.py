"""Events to and from lines of strict JSON."""

import math
import operator
from collections.abc import Sequence
from functools import cache, reduce
from typing import Any, get_args

import msgspec

from hub.events import KINDS, End, Event, Metrics, Start, kind_of

_KNOWN: dict[str, type[Event]] = {kind_of(Start): Start, kind_of(End): End, **KINDS}
_FLOAT = "$float"
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
"""What decoding raises for bad input."""

_encoder = msgspec.json.Encoder()
_encode = _encoder.encode
encode_finite = _encoder.encode_lines
"""The lines of events that are known to hold no NaN and no infinity."""
# Lax decoding is what reads "NaN" and "Infinity" into float fields.
_decode = msgspec.json.Decoder(reduce(operator.or_, _KNOWN.values()), strict=False).decode


class Unknown(Event, kw_only=True):
    """Stands for a kind of event from a later version, or with no ``kind`` for a blank line."""

    kind: str = ""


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


def to_tagged_json(data: Any) -> bytes:
    """As ``to_json``, but ``from_json`` can tell a non-finite float from a text."""
    return _encode(_spell_all(data, tagged=True))


def from_json(data: bytes) -> Any:
    return _unspell(msgspec.json.decode(data))


def encode(event: Event) -> bytes:
    line = _encode(event)
    if b"null" in line:  # Perhaps a non-finite float, for which msgspec writes null.
        # Among values of any type, a bare "NaN" would read back as text.
        free, fields = _free_form(type(event)), msgspec.to_builtins(event)
        line = _encode({key: _spell_all(fields[key], tagged=key in free) for key in fields})
    return line + b"\n"


def encode_all(events: Sequence[Event]) -> bytes:
    lines = _encoder.encode_lines(events)
    return b"".join(map(encode, events)) if b"null" in lines else lines


def decode(line: bytes, time: float) -> Event:
    """The event on a line. One that cannot be read gets ``time``, to keep its place in order."""
    try:
        event: Event = _decode(line)
        if type(event) is not Metrics and _FLOAT.encode() in line:
            for field in _free_form(type(event)):
                setattr(event, field, _unspell_within(getattr(event, field)))
    except UNREADABLE:
        return _undecodable(line, time)
    return event


def _undecodable(line: bytes, time: float) -> Unknown | Damaged:
    try:
        kind = msgspec.json.decode(line, type=_Tagged).event if line.strip() else ""
    except UNREADABLE:
        return Damaged(time=time)
    return Damaged(time=time) if kind in _KNOWN else Unknown(time=time, kind=kind)


@cache
def _free_form(kind: type[Event]) -> list[str]:
    """The fields that hold values of any type."""

    def admits_any(type_: object) -> bool:
        return type_ is Any or any(map(admits_any, get_args(type_)))

    return [field.name for field in msgspec.structs.fields(kind) if admits_any(field.type)]


def _spell_all(data: Any, *, tagged: bool) -> Any:
    if isinstance(data, dict):
        return {key: _spell_all(value, tagged=tagged) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_spell_all(item, tagged=tagged) for item in data]
    if isinstance(data, float) and not math.isfinite(data):
        return {_FLOAT: spell(data)} if tagged else spell(data)
    return data


def _unspell(data: Any) -> Any:
    spelt = data.get(_FLOAT) if isinstance(data, dict) and len(data) == 1 else None
    return float(spelt) if spelt in ("NaN", "Infinity", "-Infinity") else _unspell_within(data)


def _unspell_within(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _unspell(value) for key, value in data.items()}
    return [_unspell(item) for item in data] if isinstance(data, list) else data
