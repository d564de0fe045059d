"""Imports the runs of one source, each into the folder that its origin stands for."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from hub import limits
from hub.capture.parts import PARTS
from hub.capture.secrets import mask_text
from hub.capture.values import to_label, to_names, to_notes
from hub.discovery.plugin import Plugin
from hub.errors import JournalError, describe
from hub.events import Offsets, PartChoices
from hub.hookspecs.source import SourceItem, SourceRun
from hub.importing.mirrored import MirroredRuns
from hub.importing.report import Imported
from hub.importing.run_writer import RunWriter
from hub.journal import disk
from hub.journal.codec import UNREADABLE
from hub.journal.folder import HEADER, Header, RunFolder
from hub.journal.lock import Lock
from hub.names import encodable, shortened

RECEIPT = "import.json"
_LABEL_LENGTH = 900


class _Receipt(msgspec.Struct):
    """``import.json``: says that a run need not be read again. It is safe to delete."""

    version: str
    sizes: Offsets
    """The journal's, in case a power cut has taken some of it."""
    artifacts: bool
    left_out: dict[str, int]
    problems: list[str]


class Importer:
    """``on_items`` is told how many more items have been read."""

    def __init__(
        self,
        source: Plugin,
        root: Path,
        project: str,
        capture: PartChoices,
        *,
        artifacts: bool,
        on_items: Callable[[int], None],
    ) -> None:
        self._source, self._root, self._project = source, root, project
        self._artifacts, self._on_items = artifacts, on_items
        # Moving the run is what was asked for, so a part is held back only by the user's word.
        named = {part: choice for part, choice in capture.items() if choice is not True}
        self._capture: PartChoices = {part: named.get(part, ["all"]) for part in PARTS}
        self._own: dict[str, str] = {}
        """The ids of hub's own runs, by their keys. A child that hub did not write may follow."""
        self._mirrored = MirroredRuns(root, source.name)

    def id_of(self, key: str) -> str:
        text = f"{self._source.name}\0{key}".encode(errors="surrogatepass")
        return f"{self._source.name}-{hashlib.blake2s(text, digest_size=8).hexdigest()}"

    def look(self, run: SourceRun) -> Imported:
        """What an import would find, without reading the run or writing anything."""
        name = _label(run.name)
        folder = RunFolder.of(self._root, id := self.id_of(run.key))
        own = run.hub_id or (None if folder.exists() else self._mirrored.id_of(run))
        if own and RunFolder.of(self._root, own).exists():
            self._own[run.key] = own
            return Imported(id=own, name=name, outcome="hub's own")
        if not folder.exists():
            return Imported(id=id, name=name, outcome="new")
        if _has_lost_header(folder):
            return Imported(id=id, name=name, outcome="grown")
        try:
            _ = folder.header
        except JournalError as error:
            return Imported(id=id, name=name, outcome="failed", problems=[str(error)])
        with contextlib.suppress(OSError, *UNREADABLE):
            last = msgspec.json.decode((folder.path / RECEIPT).read_bytes(), type=_Receipt)
            has_all = last.artifacts or not self._artifacts
            if has_all and (last.version, last.sizes) == (run.version, folder.sizes()):
                problems, left_out = last.problems, last.left_out
                return Imported(
                    id=id, name=name, outcome="unchanged", left_out=left_out, problems=problems
                )
        return Imported(id=id, name=name, outcome="grown")

    def take(self, run: SourceRun) -> Imported:
        """Raises only for hub's own folder, where the next run would fare no better."""
        report = self.look(run)
        if report.outcome in ("hub's own", "unchanged", "failed"):
            return report
        assert report.id is not None
        folder = RunFolder.of(self._root, report.id)
        try:
            with self._locked(folder):
                self._write(folder, run, report)
        except JournalError:
            raise
        except Exception as error:  # The plugin boundary.
            report.outcome = "failed"
            report.problems.append(f"It cannot be read: {mask_text(describe(error))}")
        if report.outcome == "grown" and not report.added:
            report.outcome = "unchanged"
        return report

    def _write(self, folder: RunFolder, run: SourceRun, report: Imported) -> None:
        if _has_lost_header(folder):
            (folder.path / HEADER).unlink()
        earlier = folder.header if folder.exists() else None
        if (header := self._header(run, earlier)) != earlier:
            folder.create(header, resume=True, durable=False)
        writer = RunWriter(
            RunFolder(folder.path), self._source.name, run, self._capture, artifacts=self._artifacts
        )
        try:
            writer.write(self._counted(self._source.call("hub_read_run", run=run) or ()))
        finally:
            report.added, report.left_out = dict(writer.added), dict(writer.left_out)
            report.problems = writer.problems
            if not folder.attempts():  # Nothing could be read, so there is no run to list.
                (folder.path / HEADER).unlink()
        if run.version is not None and writer.complete:
            receipt = _Receipt(
                run.version, folder.sizes(), self._artifacts, report.left_out, report.problems
            )
            disk.replace_file(folder.path / RECEIPT, msgspec.json.encode(receipt))

    def _counted(self, items: Iterable[SourceItem]) -> Iterator[SourceItem]:
        count = 0
        for item in items:
            yield item
            if (count := count + (len(item) if type(item) is list else 1)) >= 1_000:
                self._on_items(count)
                count = 0
        self._on_items(count)

    def _header(self, run: SourceRun, earlier: Header | None) -> Header:
        """What the user has called the run since stays."""
        name, store = self._source.name, mask_text(encodable(run.store))
        header = earlier or Header(
            id=self.id_of(run.key),
            project=_label(run.project or self._project),
            name=_label(run.name),
            created=run.created if 0 < run.created <= limits.TIME else time.time(),
        )
        notes = run.notes and to_notes(run.notes)
        stores = list(dict.fromkeys([*header.origins.get(name, ()), store]))
        return msgspec.structs.replace(
            header,
            group=_label(run.group) if run.group else header.group,
            parent=self._own.get(run.parent, self.id_of(run.parent))
            if run.parent
            else header.parent,
            tags=to_names([*header.tags, *map(_label, run.tags)], "tags"),
            notes=notes or header.notes,
            origins=header.origins | {name: stores},
        )

    @contextlib.contextmanager
    def _locked(self, folder: RunFolder) -> Iterator[None]:
        """Two imports of one place take turns, and the second finds nothing new."""
        try:
            disk.make_folder(folder.path)
        except OSError as error:
            raise JournalError(
                f"Cannot create {folder.path}: {error.strerror}. Set HUB_DIR to another folder."
            ) from None
        lock = Lock(folder.path / "import.lock")
        while not lock.acquire():
            time.sleep(0.1)
        try:
            yield
        finally:
            lock.release()


def _has_lost_header(folder: RunFolder) -> bool:
    """An import does not wait for the disk, so a power cut may leave one empty."""
    with contextlib.suppress(OSError):
        return not (folder.path / HEADER).read_bytes().strip(b"\0")
    return False


def _label(text: str) -> str:
    return to_label(shortened(mask_text(text[:100_000]), _LABEL_LENGTH))
