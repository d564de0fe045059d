"""The record files of one run, and all that they hold."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby, islice, product
from operator import itemgetter
from typing import Any

import msgspec

import hub
from hub.plugins import (
    LogFile,
    Restarts,
    captured_item,
    rename,
    source_item,
    with_captions,
    with_logged_kinds,
)
from hub_visualdl.record_file import META, mark_of
from hub_visualdl.record_reader import Read, read_records
from hub_visualdl.tracker import CONFIGS
from hub_visualdl.translation import hparams_in, seconds, translate

_ROWS_AT_ONCE = 2_000
_RENAMED = re.compile(r"(.*?)(?: \((\w+)\))?--[0-9a-f]{8}", re.DOTALL)
_WITHOUT_A_PLACE = {"embeddings": "embeddings", "pr_curve": "PR curves", "roc_curve": "ROC curves"}


class RunFiles(msgspec.Struct):
    """A ``SourceRun``'s handle."""

    parts: list[tuple[LogFile, str]] = []
    """Each file, with the prefix of its keys."""
    graphs: int = 0
    hubs: bool = False
    """Whether hub made the folder. Its records there may be too old to have a mark."""
    copy_of: hub.RunInfo | None = None

    def read(self) -> Iterator[hub.SourceItem]:
        items = self._items()
        yield from with_logged_kinds(items, self.copy_of) if self.copy_of else items
        if self.graphs:
            yield hub.LeftOut("graphs", self.graphs)

    def _items(self) -> Iterator[hub.SourceItem]:
        restarts = Restarts()
        for file, prefix in sorted(self.parts, key=lambda part: part[0].began):
            for (index, began), records in groupby(_by_writer(file), itemgetter(0)):
                items = self._of_writer(
                    map(itemgetter(1), records), prefix, self.hubs and not index
                )
                items = _in_lists(items if self.copy_of else with_captions(items))
                yield from restarts.follow(items, began, prefix, infer=not self.hubs, last=False)

    def _of_writer(
        self, records: Iterable[Read | hub.Damage], prefix: str, unmarked_are_hubs: bool
    ) -> Iterator[hub.SourceItem]:
        only = mark_of(self.copy_of.id) if self.copy_of else None
        for each in records:
            if isinstance(each, hub.Damage):
                yield each
            elif each.mark or unmarked_are_hubs:
                if not (only and each.mark) or each.mark == only:
                    yield from _as_logged(each, prefix)
            elif not only:
                yield from _items(each.value, prefix)


def _by_writer(file: LogFile) -> Iterator[tuple[tuple[int, float], Read | hub.Damage]]:
    """With the number of each record's writer, and when it opened. Each begins with metadata."""
    writer = 0, file.began
    for index, each in enumerate(read_records(file)):
        if index and isinstance(each, Read) and each.value.tag == META:
            writer = writer[0] + 1, seconds(each.value)
        yield writer, each


def _items(value: Any, prefix: str) -> Iterator[hub.SourceItem]:
    step, time, field = value.id, seconds(value), value.WhichOneof("one_value")
    if field == "hparam":
        typed = all(info.WhichOneof("type") for info in value.hparam.hparamInfos)
        params = hparams_in(value) if typed else None
        yield hub.Params(time=time, values=params) if params else hub.LeftOut("empty hparams")
    elif found := list(translate(value)):
        for tag, logged in found:
            if isinstance(logged, str | hub.Media):
                yield source_item(prefix + tag, logged, step, time)
            else:
                yield hub.Metrics(time=time, step=step, values={prefix + tag: logged})
    elif field != "meta_data":
        yield hub.LeftOut(_WITHOUT_A_PLACE.get(field, "records that are empty, or of other kinds"))


def _as_logged(record: Read, prefix: str) -> Iterator[hub.SourceItem]:
    """One of hub's own records. The text ``config`` has all that its hparams have."""
    value, time = record.value, seconds(record.value)
    if value.tag in CONFIGS:
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            params = msgspec.json.decode(value.text.encoded_text_string, type=dict[str, Any])
            yield hub.Params(time=time, values=params)
            return
    value.tag = key = _logged_key(value.tag)
    if record.timed and value.HasField("text"):
        text = value.text.encoded_text_string
        yield captured_item(key, text, time) or hub.LeftOut("unknown records")
    elif record.timed:
        yield hub.System(time=time, values={key.removeprefix("system/"): value.value})
    elif not value.HasField("hparam"):
        yield from _items(value, prefix)


@lru_cache(maxsize=4096)
def _logged_key(tag: str) -> str:
    """The key that the tracker made this tag of. Its digest tells which ``pct`` was a ``%``."""
    if not (match := _RENAMED.fullmatch(tag)):
        return tag
    stem = tag[:-10]
    for key in [*_with_percents(stem), *[""] * (stem == "_")]:
        if rename(key, key.replace("%", "pct")) == tag:
            return key
    kind = "value" if match[2] == "scalar" else match[2]
    for key in _with_percents(match[1]) if kind else ():
        if rename(f"{key}\0{kind}", stem) == tag:
            return key
    return tag


def _with_percents(text: str) -> Iterator[str]:
    first, *rest = text.split("pct", 64)
    for signs in islice(product(("%", "pct"), repeat=len(rest)), 256):
        yield first + "".join(map(str.__add__, signs, rest))


def _in_lists(items: Iterable[hub.SourceItem]) -> Iterator[hub.SourceItem]:
    rows: list[hub.Metrics] = []
    for item in items:
        if rows and (len(rows) >= _ROWS_AT_ONCE or not isinstance(item, hub.Metrics)):
            yield rows
            rows = []
        if isinstance(item, hub.Metrics):
            rows.append(item)
        else:
            yield item
    if rows:
        yield rows
