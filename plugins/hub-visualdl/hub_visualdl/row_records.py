"""Encodes rows of numbers to the very bytes that protobuf would give, in a fraction of its time.

Each number is a record: lengths, the step, the tag, the time, the value and the run's mark. One
that protobuf has made is the pattern for all of its key whose step and time take as many bytes.
"""

import struct
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import hub
from hub_visualdl.record_file import MARK_BYTES

_float32 = struct.Struct("<f").pack


class RowRecords:
    """``tag_of`` gives the tag for a key and a timestamp, and ``encode`` a value's record."""

    def __init__(self, tag_of: Callable[[str, int], str], encode: Callable[[Any], bytes]) -> None:
        from visualdl.proto.record_pb2 import Record

        self._tag_of, self._encode, self._value = tag_of, encode, Record.Value
        self._step, self._time = Record.Value(), Record.Value()
        self._patterns: dict[int, dict[str, bytes]] = defaultdict(dict)

    def of(self, row: hub.Metrics, timestamp: int) -> list[bytes]:
        self._step.id = row.step
        self._time.timestamp = timestamp
        step, time = self._step.SerializeToString(), self._time.SerializeToString()
        patterns = self._patterns[width := len(step) + len(time)]
        try:
            return [patterns[key] % (step, time, _float32(v)) for key, v in row.values.items()]
        except (KeyError, OverflowError):  # protobuf makes infinity of what float32 cannot hold.
            records = []
        for key, value in row.values.items():
            tag = self._tag_of(key, timestamp)
            record = self._encode(
                {"id": row.step, "tag": tag, "timestamp": timestamp, "value": value}
            )
            patterns[key] = _pattern(record, self._value(tag=tag).SerializeToString(), width)
            records.append(record)
        return records


def _pattern(record: bytes, tag: bytes, width: int) -> bytes:
    """With ``%b`` for the step, the time and the value, which follows one byte for its field."""
    field = len(record) - MARK_BYTES - 5
    fixed = record[: field - width - len(tag)], tag, record[field : field + 1], record[-MARK_BYTES:]
    return b"%b".join(part.replace(b"%", b"%%") for part in fixed)
