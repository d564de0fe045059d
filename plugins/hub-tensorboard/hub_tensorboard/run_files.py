"""The event files of one run, and all that they hold."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

import hub
from hub.plugins import LogFile, Restarts, with_captions, with_logged_kinds
from hub_tensorboard.event_reader import EventReader
from hub_tensorboard.own_reader import OwnReader, table_key, unescape_markdown

_FRONT = re.compile(r"events\.out\.tfevents\.\d+\.(hparams|-?[0-9a-f]{8})\.hub")
"""hub's file of changed hparams. It is replaced, and always has the latest."""


class Part(Struct, frozen=True):
    """A file, and what its folder makes of its tags."""

    file: LogFile
    prefix: str = ""
    suffix: str = ""
    results: bool = False
    """It has the metrics of an ``add_hparams`` call, which must not join a curve of their name."""


class RunFiles(Struct):
    """A ``SourceRun``'s handle."""

    parts: list[Part] = []
    projectors: list[LogFile] = []
    """The files that list embeddings."""
    copy_of: hub.RunInfo | None = None

    def read(self) -> Iterator[hub.SourceItem]:
        items = self._items()
        if self.copy_of:
            items = with_logged_kinds(items, self.copy_of, table_key, heading=2)
        yield from items
        for file in self.projectors:
            with file.open() as opened:
                yield hub.LeftOut("embeddings", opened.read(2**24).count(b"embeddings {") or 1)

    def _items(self) -> Iterator[hub.SourceItem]:
        restarts, own = Restarts(), OwnReader()
        plugins: dict[Path, dict[str, str]] = {}
        keys: set[str] = set()
        parts = sorted(self.parts, key=_order)
        for part in parts:
            file, folder = part.file, part.file.path.parent
            if not (is_own := is_hubs(file)):
                items = _read(part, keys, plugins.setdefault(folder, {}))
            elif self.copy_of:
                items = own.read(file)
            else:
                items = with_captions(own.read(file), unescape_markdown)
            infer, last = not (is_own or part.results), part is parts[-1]
            yield from restarts.follow(items, file.began, str(folder), infer=infer, last=last)
        yield from own.missing_params()


def is_hubs(file: LogFile) -> bool:
    return file.path.name.endswith(".hub")


def _order(part: Part) -> tuple[bool, float, str]:
    name = part.file.path.name
    return bool(_FRONT.fullmatch(name)), part.file.began, name


def _read(part: Part, keys: set[str], plugins: dict[str, str]) -> Iterator[hub.SourceItem]:
    def key_of(tag: str) -> str:
        key = part.prefix + tag + part.suffix
        if part.results:
            return f"hparam/{key}" if key in keys else key
        keys.add(key)
        return key

    return EventReader(key_of, plugins).read(part.file)
