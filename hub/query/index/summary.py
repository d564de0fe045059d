"""``summary.index``: what ``hub ls`` shows of a run in its head, and ``hub show`` in its body."""

import contextlib

import msgspec
from msgspec import Struct

from hub.errors import JournalError
from hub.events import Offsets, Status, Step, Time
from hub.journal.attempt import VERDICT, Outcome
from hub.journal.codec import Damaged
from hub.journal.folder import RunFolder
from hub.query.contents import Contents
from hub.query.index import files
from hub.query.index.reading import Position, Reading, Stamp, stamps


class Overview(Struct, array_like=True, gc=False):
    """A run in a few numbers."""

    stamps: dict[str, Stamp]
    """Of the journal, for which all of this is true."""
    ended: tuple[str, Status, Time, bool, str | None, int]
    """The fields of ``outcome``."""
    sizes: Offsets
    step: Step | None
    params: bytes
    """For ``decode_params``. Most lists show none."""
    last: dict[str, float]
    lowest: dict[str, float]
    highest: dict[str, float]
    damaged: list[Damaged]

    @property
    def outcome(self) -> Outcome:
        return Outcome(*self.ended)


_decode_head = msgspec.msgpack.Decoder(Overview).decode
_decode_body = msgspec.msgpack.Decoder(tuple[Position, Contents]).decode


class SummaryIndex:
    """Summarizes a run, reading only what is new. It keeps in memory what it does not save."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._unsaved = b""
        self._saved_bytes = 0
        """How much of the journal the file on disk covers."""

    def overview(self) -> Overview:
        """Of a run that is over, this reads nothing but the head."""
        with contextlib.suppress(*files.UNUSABLE):
            saved = _decode_head(files.load(self._folder, files.SUMMARY, body=False)[0])
            if saved.stamps == stamps(self._folder):
                return saved
        return self.read()[0]

    def read(self) -> tuple[Overview, Contents]:
        folder = self._folder
        if not folder.exists():
            raise JournalError(f"The run's folder {folder.path} is gone.")
        saved, position, contents = self._load()
        reading = Reading(folder, position)
        if saved and saved.stamps == reading.stamps and reading.continues and not reading.unread:
            return saved, contents
        if position and not reading.continues:
            files.discard_history(folder)  # It may hold what was taken out of the journal.
        if not reading.continues:
            contents, self._saved_bytes = Contents(folder.header.created), 0
        for batch in reading.advance():
            contents.add(batch)
        body = _encode((reading.position, contents))
        covered = sum(reading.position.offsets.values())
        for batch in reading.rest():
            contents.add(batch)
        overview = _overview(folder, reading, contents)
        head = _encode(overview) if _is_final(reading) else b""
        if reading.outcome.status == "running":
            # Following a run must not write more than the run does.
            due = covered - self._saved_bytes > len(body)
        else:
            due = reading.moved or bool(head) or covered != self._saved_bytes
        if due and body and files.save(folder, files.SUMMARY, head, body):
            self._unsaved, self._saved_bytes = b"", covered
        elif reading.moved:
            self._unsaved = body
        return overview, contents

    def _load(self) -> tuple[Overview | None, Position | None, Contents]:
        created = self._folder.header.created
        with contextlib.suppress(*files.UNUSABLE):
            head, body = (
                (b"", self._unsaved) if self._unsaved else files.load(self._folder, files.SUMMARY)
            )
            position, contents = _decode_body(body)
            if not self._unsaved:
                self._saved_bytes = sum(position.offsets.values())
            if contents.created == created:
                return _decode_head(head) if head else None, position, contents
        return None, None, Contents(created)


def _encode(section: object) -> bytes:
    try:
        return msgspec.msgpack.encode(section)
    except OverflowError:  # A count of over 64 bits, which only another program would write.
        return b""


def _is_final(reading: Reading) -> bool:
    """Whether the overview holds, on any machine, for as long as the stamps stay."""
    outcome = reading.outcome
    written = outcome.recorded or f"{outcome.attempt}.{VERDICT}.jsonl" in reading.stamps
    return written and outcome.status != "running" and reading.stamps_will_tell()


def _overview(folder: RunFolder, reading: Reading, contents: Contents) -> Overview:
    curves = contents.curves.items()
    return Overview(
        reading.stamps,
        reading.outcome,
        reading.sizes,
        folder.last_step(),
        contents.params,
        {key: curve.last for key, curve in curves},
        {key: curve.lowest for key, curve in curves if curve.lowest is not None},
        {key: curve.highest for key, curve in curves if curve.highest is not None},
        contents.first_damaged,
    )
