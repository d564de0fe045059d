"""A batch of events as bytes: a piece for each metric and each other kind, and a directory."""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter

import msgspec
from msgspec import Struct

from hub.events import Data, Event, Metrics, kind_of
from hub.journal.codec import Damaged, decode, encode
from hub.notices import Once
from hub.query.columns import columns
from hub.query.index.files import Piece, read_piece


class _Directory(Struct, array_like=True):
    axes: list[tuple[Piece, Piece]] = []
    """Steps and times. Metrics that are logged together share them."""
    metrics: dict[str, tuple[int, Piece]] = {}
    """Each one's axes, by their number, and its values."""
    kinds: dict[str, Piece] = {}
    damaged: list[Damaged] = []


_decode_directory = msgspec.msgpack.Decoder(_Directory).decode
_decode_lines = msgspec.msgpack.Decoder(list[tuple[int, bytes]]).decode


def pack(batch: Sequence[Event]) -> tuple[bytearray, Piece]:
    """The block, and where in it the directory is."""
    block, directory = bytearray(), _Directory()

    def add(data: bytes) -> Piece:
        block.extend(data)
        return Piece(len(block) - len(data), len(data), zlib.crc32(data))

    rows = []
    lines: dict[str, list[tuple[int, bytes]]] = defaultdict(list)
    for place, event in enumerate(batch):
        if type(event) is Metrics:
            rows.append(event)
        elif isinstance(event, Data):
            lines[kind_of(event)].append((place, encode(event)))
        elif type(event) is Damaged and len(directory.damaged) <= Once.MOST:
            directory.damaged.append(event)
    numbers: dict[int, int] = {}
    for key, (steps, times, values) in columns(rows).items():
        if numbers.setdefault(id(steps), len(numbers)) == len(directory.axes):
            axes = add(array("q", steps).tobytes()), add(array("d", times).tobytes())
            directory.axes.append(axes)
        directory.metrics[key] = numbers[id(steps)], add(array("d", values).tobytes())
    directory.kinds = {kind: add(msgspec.msgpack.encode(each)) for kind, each in lines.items()}
    return block, add(msgspec.msgpack.encode(directory))


class Block:
    """One that is in a file. Anything here may raise one of ``files.UNUSABLE``."""

    def __init__(self, descriptor: int, start: int, directory: Piece) -> None:
        self._descriptor, self._start = descriptor, start
        self._directory = _decode_directory(self._read(directory))
        self.damaged = self._directory.damaged

    def points(self, key: str) -> Iterable[tuple[int, float, float]]:
        """Steps, values and times."""
        if key not in self._directory.metrics:
            return ()
        number, values = self._directory.metrics[key]
        ((steps, times),) = self._directory.axes[number : number + 1]
        pieces = ("q", steps), ("d", values), ("d", times)
        return zip(*(array(code, self._read(piece)) for code, piece in pieces), strict=True)

    def events(self, kinds: Iterable[str]) -> list[Event]:
        pieces = filter(None, map(self._directory.kinds.get, kinds))
        lines = [line for piece in pieces for line in _decode_lines(self._read(piece))]
        return [decode(line, 0.0) for _, line in sorted(lines, key=itemgetter(0))]

    def _read(self, piece: Piece) -> bytes:
        return read_piece(self._descriptor, piece, self._start)
