"""For the source of a backend that has only charts, texts and media files."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from hub.capture.bins import of_counts
from hub.errors import UsageError
from hub.events import Html, Image, RunInfo, Table, Text, kind_of
from hub.hookspecs.source import LeftOut, SourceItem, SourceMedia
from hub.hookspecs.tracker import Media
from hub.journal.codec import to_json
from hub.query.search import read_run

_FLOAT32 = struct.Struct("<f")
_STAND_INS = {Table: "text", Html: "text", Image: "video"}
"""What a kind may read back as. Of an image, that is so if it is a GIF."""


def float32(value: float) -> float:
    """For ``Copy.number``."""
    try:
        return float(_FLOAT32.unpack(_FLOAT32.pack(value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def as_json(params: dict[str, Any]) -> dict[str, Any]:
    """For ``Copy.params``, where they are stored with ``to_json``."""
    return dict(msgspec.json.decode(to_json(params)))


def source_item(key: str, value: str | Media, step: int, time: float) -> SourceItem:
    """A text or ``Media``, such as a mirror would log, as ``hub_read_run`` yields it."""
    if isinstance(value, str):
        return Text(key=key, value=value, step=step, time=time)
    if value.kind != "histogram":
        return SourceMedia(value.kind, key, step, time, lambda: value)
    try:
        return of_counts(value.value, value.arguments["edges"], key=key, step=step, time=time)
    except UsageError:
        return LeftOut("histograms whose bins are not valid")


def with_captions(
    items: Iterable[SourceItem], plain: Callable[[str], str] = str
) -> Iterator[SourceItem]:
    """The text ``KEY/caption`` that follows a file, with its step and time, becomes its caption."""
    held: SourceMedia | None = None
    for item in items:
        if held and isinstance(item, Text) and _is_caption(item, held):
            yield replace(held, load=partial(_captioned, held, plain(item.value)))
            held = None
            continue
        if held:
            yield held
        if not (held := item if isinstance(item, SourceMedia) else None):
            yield item
    if held:
        yield held


def with_logged_kinds(
    items: Iterable[SourceItem], run: RunInfo, whole: Callable[[str], str] = str, heading: int = 0
) -> Iterator[SourceItem]:
    """In ``hub verify``: the files cannot tell a table or a page from a text, but the journal can.

    ``whole`` gives a table's key for that of one of its parts. Its text has ``heading`` lines, and
    then one for each row.
    """
    logged = partial(read_run(run.dir).events, abandoned=True)
    kinds = {
        (_STAND_INS[type(event)], event.key, event.step): kind_of(event)
        for event in logged()
        if isinstance(event, Table | Html)
        or (isinstance(event, Image) and event.path.endswith(".gif"))
    }
    texts = {
        (event.key, event.step, event.value)
        for event in (logged() if kinds else ())
        if isinstance(event, Text) and ("text", event.key, event.step) in kinds
    }
    for item in items:
        if isinstance(item, SourceMedia):
            yield replace(item, kind=kinds.get((item.kind, item.key, item.step), item.kind))
        elif isinstance(item, Text) and (item.key, item.step, item.value) not in texts:
            key = item.key if ("text", item.key, item.step) in kinds else whole(item.key)
            kind = kinds.get(("text", key, item.step))
            load = partial(Media, "html", item.value)
            rows = partial(_lines_after, heading, item.value)
            yield SourceMedia(kind, key, item.step, item.time, load, rows) if kind else item
        else:
            yield item


def _lines_after(heading: int, text: str) -> int:
    return max(0, text.count("\n") + bool(text) - heading)


def _is_caption(text: Text, media: SourceMedia) -> bool:
    return (text.key, text.step, text.time) == (f"{media.key}/caption", media.step, media.time)


def _captioned(item: SourceMedia, caption: str) -> Media:
    media = item.load()
    return replace(media, arguments=media.arguments | {"caption": caption})
