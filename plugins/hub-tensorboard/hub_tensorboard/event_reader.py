"""What one event file holds, as a source yields it."""

import math
import struct
from collections.abc import Callable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from msgspec.structs import replace
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

import hub
from hub.plugins import LogFile, source_item
from hub_tensorboard.plain_scalars import PlainScalars
from hub_tensorboard.record_reader import read_records
from hub_tensorboard.translation import hparams_in, translate

UNREADABLE = (DecodeError, UnicodeDecodeError, struct.error, IndexError)
_WITHOUT_A_PLACE = {
    "graph_def": "graphs",
    "meta_graph_def": "graphs",
    "graph_keras_model": "graphs",
    "graph_run_metadata": "graphs",
    "graph_run_metadata_graph": "graphs",
    "tagged_run_metadata": "profiles",
    "log_message": "log messages",
    "pr_curves": "PR curves",
    "mesh": "parts of meshes",
    "custom_scalars": "layouts of custom scalars",
    "tensor": "tensors",
}
"""By an event's field, or a value's plugin or field."""


class EventReader:
    """``plugins`` is shared by a folder's files: only a tag's first value need name its plugin."""

    def __init__(self, key_of: Callable[[str], str], plugins: dict[str, str]) -> None:
        self._key_of, self._plugins = key_of, plugins
        self._plain = PlainScalars(key_of)

    def read(self, file: LogFile) -> Iterator[hub.SourceItem]:
        """Rows come in lists."""
        try:
            for batch in read_records(file):
                if isinstance(batch, hub.Damage):
                    yield batch
                else:
                    yield from self._batch(batch, file)
        except OSError as error:
            raise hub.SourceError(f"{file.path}: {error.strerror or error}") from error

    def _batch(self, payloads: list[bytes], file: LogFile) -> Iterator[hub.SourceItem]:
        plain: list[Any] = self._plain.rows(payloads)
        if all(plain):
            yield plain
            return
        rows: list[hub.Metrics] = []
        for row, payload in zip(plain, payloads, strict=True):
            try:
                items = [row] if row else list(self._event(Event.FromString(payload)))
            except UNREADABLE:
                items = [hub.Damage(f"{file.path} has a record that is no valid event.")]
            for item in items:
                if isinstance(item, hub.Metrics):
                    rows.append(item)
                else:
                    yield from (rows, item) if rows else (item,)
                    rows = []
        if rows:
            yield rows

    def _event(self, event: Any) -> Iterator[hub.SourceItem]:
        if (field := event.WhichOneof("what")) == "summary":
            yield from self._summary(event.summary.value, event.step, event.wall_time)
        elif event.session_log.status == SessionLog.START:
            yield hub.Restart(event.step - 1, event.wall_time)
        elif field in _WITHOUT_A_PLACE:
            yield hub.LeftOut(_WITHOUT_A_PLACE[field])

    def _summary(self, values: Any, step: int, time: float) -> Iterator[hub.SourceItem]:
        numbers: dict[str, float] = {}
        for value in values:
            if plugin := value.metadata.plugin_data.plugin_name:
                self._plugins[value.tag] = plugin
            if (plugin := self._plugins.get(value.tag, "")) == "hparams":
                if params := hparams_in(value):
                    yield hub.Params(time=time, values=params)
                continue
            found = list(translate(value, plugin))
            for tag, logged in found:
                if isinstance(logged, str | hub.Media):
                    yield _exact(source_item(self._key_of(tag), logged, step, time), value.histo)
                else:
                    numbers[self._key_of(tag)] = float(logged)
            if not found:
                what = _WITHOUT_A_PLACE.get(plugin or value.WhichOneof("value"))
                yield hub.LeftOut(what or "summaries that are empty, or of other plugins")
        if numbers:
            yield hub.Metrics(time=time, step=step, values=numbers)


def _exact(item: hub.SourceItem, histo: Any) -> hub.SourceItem:
    """A histogram gets the figures that its writer knew, in place of estimates from its bins."""
    if isinstance(item, hub.Histogram) and histo.num:
        known = {name: getattr(histo, name) for name in ("min", "max", "sum", "sum_squares")}
        return replace(item, **{name: x for name, x in known.items() if math.isfinite(x)})
    return item
