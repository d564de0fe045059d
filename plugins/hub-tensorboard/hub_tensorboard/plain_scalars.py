"""Decodes, many at once, the events that hold one ``simple_value`` and nothing else.

Nearly all that torch and tensorboardX write is such, and protobuf takes several times as long.
The bytes are: the time, the step unless it is 0, a middle that depends only on the tag, the value.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import hub

_TIME_FIELD, _STEP_FIELD = 0x09, 0x10
_STEP_BYTES = 9
"""A negative step has ten, and is left to protobuf."""
_LONGEST_TAG = 118
"""Up to here, each length in the middle is one byte."""
_MOST_TAGS = 2**18


class PlainScalars:
    """``key_of`` gives the key for a tag."""

    def __init__(self, key_of: Callable[[str], str]) -> None:
        self._keys = _Keys(key_of)

    def rows(self, payloads: list[bytes]) -> list[hub.Metrics | None]:
        """A row for each payload, or ``None`` if it is any other event."""
        data = b"".join([*payloads, bytes(32)])
        sizes = np.fromiter(map(len, payloads), np.int64, len(payloads))
        ends = sizes.cumsum()
        starts, octets = ends - sizes, np.frombuffer(data, np.uint8)
        going = octets[starts + 9] == _STEP_FIELD
        middles, steps = starts + 9 + going, np.zeros(len(payloads), np.int64)
        for index in range(_STEP_BYTES):
            if not going.any():
                break
            octet = octets[middles].astype(np.int64) * going
            steps |= (octet & 0x7F) << 7 * index
            middles += going
            going = octet >= 0x80
        plain = (octets[starts] == _TIME_FIELD) & ~going & (sizes > 4) & (sizes < 160)
        values = np.where(plain, ends - 4, 0)
        keys, row = self._keys, hub.Metrics
        return [
            None
            if (key := keys[data[middle:end]]) is None
            else row(time=time, step=step, values={key: value})
            for middle, end, time, step, value in zip(
                middles.tolist(),
                values.tolist(),
                _at(data, "<f8", starts + 1),
                steps.tolist(),
                _at(data, "<f4", values),
                strict=True,
            )
        ]


class _Keys(dict[bytes, str | None]):
    """For the middle of an event, its key."""

    def __init__(self, key_of: Callable[[str], str]) -> None:
        super().__init__({b"": None})
        self._key_of = key_of

    def __missing__(self, middle: bytes) -> str | None:
        tag = middle[6:-1]
        size = len(tag)
        if size > _LONGEST_TAG or len(self) > _MOST_TAGS:
            return None
        # Event.summary, Summary.value, Value.tag, and then Value.simple_value.
        if middle != bytes([0x2A, size + 9, 0x0A, size + 7, 0x0A, size, *tag, 0x15]):
            return None
        key = self[middle] = self._key_of(tag.decode(errors="replace"))
        return key


def _at(data: bytes, dtype: str, places: Any) -> Any:
    """The numbers that begin at these bytes."""
    return np.ndarray(len(data) - 8, dtype, data, strides=(1,))[places].tolist()
