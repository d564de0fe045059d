"""Encodes rows of numbers to the very bytes that protobuf would give, in a fraction of its time.

protobuf makes all that repeats, once: what stands before each tag's value, and before a summary.
"""

import struct
from collections.abc import Callable

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

import hub
from hub_tensorboard.records import frame

_float32 = struct.Struct("<f").pack


class RowRecords:
    """``tag_of`` gives the tag for a key, and always the same."""

    def __init__(self, tag_of: Callable[[str], str]) -> None:
        self._tag_of = tag_of
        self._before_value: dict[str, bytes] = {}
        self._before_summary: dict[int, bytes] = {}
        self._moment = Event()

    def of(self, row: hub.Metrics) -> bytes:
        before, moment = self._before_value, self._moment
        try:
            summary = b"".join([before[key] + _float32(value) for key, value in row.values.items()])
            head = self._before_summary[len(summary)]
        except (KeyError, OverflowError):  # protobuf makes infinity of what float32 cannot hold.
            head, summary = self._learn(row)
        moment.wall_time = row.time
        moment.step = row.step
        return frame(moment.SerializeToString() + head + summary)

    def _learn(self, row: hub.Metrics) -> tuple[bytes, bytes]:
        event, parts = Event(summary={}), []
        for key, number in row.values.items():
            value = event.summary.value.add(tag=self._tag_of(key), simple_value=number)
            parts.append(part := Summary(value=[value]).SerializeToString())
            self._before_value[key] = part[:-4]
        summary = b"".join(parts)
        head = self._before_summary[len(summary)] = event.SerializeToString().removesuffix(summary)
        return head, summary
