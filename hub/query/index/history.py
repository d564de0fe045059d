"""``history.index``: where the blocks of ``history.blocks`` are, and how far they reach."""

import contextlib
import gc
import os
import shutil
from collections.abc import Callable, Iterator
from itertools import chain, repeat
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from hub.events import KINDS, Event, Metrics
from hub.journal.codec import Damaged
from hub.journal.files import RESERVE_BYTES
from hub.journal.folder import RunFolder
from hub.query.index import files
from hub.query.index.blocks import Block, pack
from hub.query.index.files import BLOCKS, HISTORY
from hub.query.index.reading import Position, Reading

T = TypeVar("T")

SMALLEST_BYTES = 2**18
"""Less of a journal than this is read in a few milliseconds, and gets no block."""


class Point(NamedTuple):
    """One value of one metric."""

    step: int
    value: float
    time: float


class _Saved(Struct, array_like=True):
    position: Position
    inode: int
    """Of the file of blocks."""
    blocks: list[tuple[int, files.Piece]]
    """Where each begins, and its directory."""


_decode = msgspec.msgpack.Decoder(_Saved).decode


class HistoryIndex:
    """Reads one metric, or some kinds, without the rest. Damaged lines go to ``report``."""

    def __init__(self, folder: RunFolder, report: Callable[[Damaged], None]) -> None:
        self._folder, self._report = folder, report

    def points(self, key: str) -> list[Point]:
        def of_block(block: Block) -> list[Point]:
            # What `Point(...)` does, without a call in Python for each.
            return list(map(tuple.__new__, repeat(Point), block.points(key)))

        def of_batch(batch: list[Event]) -> list[Point]:
            rows = (row for row in batch if type(row) is Metrics and key in row.values)
            return [Point(row.step, row.values[key], row.time) for row in rows]

        # The collector would go over the growing list again and again, which triples the time.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return list(chain.from_iterable(self._read(of_block, of_batch)))
        finally:
            if collecting:
                gc.enable()

    def events(self, base: type[T]) -> Iterator[list[T]]:
        """Those that are instances of ``base``, which ``Metrics`` is not."""
        kinds = [name for name, kind in KINDS.items() if issubclass(kind, base)]

        def of_batch(batch: list[Event]) -> list[T]:
            return [event for event in batch if isinstance(event, base)]

        return self._read(lambda block: of_batch(block.events(kinds)), of_batch)

    def _read(
        self, of_block: Callable[[Block], list[T]], of_batch: Callable[[list[Event]], list[T]]
    ) -> Iterator[list[T]]:
        given = 0
        with contextlib.ExitStack() as opened:
            reading, descriptor, blocks = self._update(opened)
            try:
                for start, directory in blocks:
                    block = Block(descriptor, start, directory)
                    for line in block.damaged:
                        self._report(line)
                    yield (found := of_block(block))
                    given += len(found)
                given = 0
            except files.UNUSABLE:
                files.discard_history(self._folder)
                reading.position = Position()
        for batch in reading.rest():
            for event in batch:
                if type(event) is Damaged:
                    self._report(event)
            found = of_batch(batch)
            yield found[given:]
            given = max(0, given - len(found))

    def _update(
        self, opened: contextlib.ExitStack
    ) -> tuple[Reading, int, list[tuple[int, files.Piece]]]:
        """The blocks and their file, with the reading that gives what comes after them."""
        folder, saved, descriptor = self._folder, None, -1
        with contextlib.suppress(*files.UNUSABLE):
            found = _decode(files.load(folder, HISTORY)[0])
            descriptor = self._open(opened, os.O_RDONLY, found.inode)
            saved = found
        reading = Reading(folder, saved.position if saved else None)
        if not (saved and reading.continues):
            files.discard_history(self._folder)
            saved = _Saved(reading.position, 0, [])
        if reading.unread >= SMALLEST_BYTES and self._has_room(reading.unread):
            try:
                if saved.blocks:
                    descriptor = self._open(opened, os.O_RDWR | os.O_APPEND, saved.inode)
                else:
                    descriptor = self._open(
                        opened, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL
                    )
                    saved.inode = _inode(descriptor)
            except OSError:  # The folder is read-only, or another reader is at work.
                return reading, descriptor, saved.blocks
            try:
                saved.blocks += (_append(descriptor, batch) for batch in reading.advance())
            except (OSError, RecursionError):
                files.discard_history(self._folder)
                reading.position = Position()
                return reading, -1, []
        if reading.moved and saved.blocks:
            files.share_like_journal(folder, descriptor)
            files.save(folder, HISTORY, msgspec.msgpack.encode(saved))
        return reading, descriptor, saved.blocks

    def _open(self, opened: contextlib.ExitStack, flags: int, inode: int | None = None) -> int:
        descriptor = files.open_file(self._folder, BLOCKS, flags)
        opened.callback(os.close, descriptor)
        # With a second name, it could be any file of the reader's, and must not be appended to.
        if inode not in (None, _inode(descriptor)) or os.fstat(descriptor).st_nlink > 1:
            raise FileNotFoundError(BLOCKS)
        return descriptor

    def _has_room(self, size: int) -> bool:
        """An index must not fill the disk that a training needs."""
        return shutil.disk_usage(self._folder.path).free > size + RESERVE_BYTES


def _append(descriptor: int, batch: list[Event]) -> tuple[int, files.Piece]:
    """Another reader may append too. Should their bytes ever mix, the checksums tell."""
    block, directory = pack(batch)
    if os.write(descriptor, block) < len(block):
        raise OSError("the disk is full")
    return os.lseek(descriptor, 0, os.SEEK_CUR) - len(block), directory


def _inode(descriptor: int) -> int:
    return os.fstat(descriptor).st_ino % 2**64
