"""For a source whose runs are folders of log files, locally or at a URL."""

import hashlib
import os
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, cast

from msgspec import Struct

from hub.errors import SourceError
from hub.hookspecs.source import Damage, SourceRun
from hub.journal.folder import HEADER
from hub.metric_names import SPLIT
from hub.plugins.storage import check_storage, to_path
from hub.settings import absolute, is_url

_SPLIT = re.compile(SPLIT, re.IGNORECASE)
_SAYS_NOTHING = re.compile(
    r"((tb|tf|tensorboard|vdl|visualdl|lightning)[_-]?)?(logs?|logdir|log_dir|runs|summaries)?",
    re.IGNORECASE,
)
_GLANCE = 20_000
"""How many names ``has_logs`` looks at."""


class LogFile(Struct):
    """A file of a ``LogTree``. The source fills in the rest from its first records."""

    path: Path
    size: int
    changed: float = 0
    began: float = 0
    identity: bytes = b""
    """What no other writer's file has, and this one keeps as it grows."""

    def open(self) -> BinaryIO:
        """A driver would fetch tens of megabytes ahead, even for a look at the first record."""
        options: dict[str, Any] = {"block_size": 2**21} if is_url(self.path) else {}
        return cast(BinaryIO, self.path.open("rb", **options))


class LogRun(Struct, kw_only=True):
    """The files that are one run."""

    folder: Path
    files: list[LogFile] = []
    parent: "LogRun | None" = None
    hub_id: str | None = None
    name: str | None = None
    """Default: from the folder."""
    handle: Any = None


def has_logs(place: str, is_log: Callable[[str], bool]) -> bool:
    """For ``hub_recognises``. Of a URL, only the name is looked at."""
    if is_url(place) or os.path.isfile(place):
        return is_log(os.path.basename(place))
    entries = islice(_entries(place, []), _GLANCE)
    return any(is_log(each.name) and each.is_file(follow_symlinks=False) for each in entries)


class LogTree:
    """The files at a place whose names are ``wanted``, by folder. No link in it is followed."""

    def __init__(self, place: str | Path, wanted: Callable[[str], bool]) -> None:
        if why := check_storage(str(place)):
            raise SourceError(f"Cannot read {place}: {why}")
        self.root = to_path(absolute(place))
        self.damage: list[Damage] = []
        found: dict[Path, list[LogFile]] = defaultdict(list)
        for file in self._remote() if is_url(self.root) else self._local(wanted):
            if wanted(file.path.name):
                found[file.path.parent].append(file)
        self.folders = {
            folder: sorted(found[folder], key=lambda file: file.path.name)
            for folder in sorted(found, key=lambda folder: folder.parts)
        }
        """Each comes after those above it."""
        if self.root.parent in self.folders:  # The place is a file.
            self.root = self.root.parent

    def is_split(self, folder: Path) -> bool:
        """Whether it is a part of the run above it, as Keras's ``train`` and ``validation`` are."""
        beside = (folder.parent, folder.parent / "train", folder.parent / "training")
        return bool(_SPLIT.fullmatch(folder.name)) and any(map(self.folders.__contains__, beside))

    def describe(self, runs: Sequence[LogRun]) -> Iterator[SourceRun]:
        """A run is known by its oldest file. A copy of a folder is told apart by its path."""
        firsts = [(_oldest(run.files), run) for run in runs]
        keys: dict[int, str] = {}
        taken: Counter[bytes] = Counter()
        for first, run in sorted(firsts, key=lambda pair: pair[0].changed):
            copy = "/".join(self._below(run.folder)) if taken[first.identity] else ""
            keys[id(run)] = _digest(first.identity + os.fsencode(copy))
            taken[first.identity] += 1
        for first, run in firsts:
            project, group, name = self._names(run.folder)
            if run.parent:
                project, group, _ = self._names(run.parent.folder)
            if run.hub_id:
                name = name.rpartition("@")[0] or name
            sizes = [(file.path.name, file.size, file.identity) for file in run.files]
            yield SourceRun(
                key=keys[id(run)],
                store=str(run.folder),
                name=run.name or name,
                created=first.began,
                project=project,
                group=group,
                parent=keys.get(id(run.parent)),
                version=_digest(repr(sizes).encode()),
                hub_id=run.hub_id,
                writers=[(str(file.path.parent), file.began) for file in run.files if file.began],
                handle=run.handle,
            )

    def _names(self, folder: Path) -> tuple[str | None, str | None, str]:
        """The project, the group and the name, as in ``PROJECT/GROUP/NAME``."""
        if not (parts := _telling(self._below(folder))):
            return None, None, (_telling(folder.parts[1:]) or [folder.name or "run"])[-1]
        *above, name = parts
        project, *group = above or _telling([self.root.name]) or [""]
        return project or None, "/".join(group) or None, name

    def _below(self, folder: Path) -> Sequence[str]:
        return folder.parts[len(self.root.parts) :]

    def _local(self, wanted: Callable[[str], bool]) -> Iterator[LogFile]:
        if self.root.is_file():
            yield LogFile(self.root, self.root.stat().st_size)
            return
        if not self.root.is_dir():
            raise SourceError(f"There is no file or folder {self.root}.")
        for entry in _entries(str(self.root), self.damage):
            if entry.is_symlink():
                self._pass_over(Path(entry.path), wanted)
            elif wanted(entry.name) and entry.is_file():
                yield LogFile(Path(entry.path), entry.stat().st_size, entry.stat().st_ctime)

    def _pass_over(self, link: Path, wanted: Callable[[str], bool]) -> None:
        inside = Path(os.path.realpath(link)).is_relative_to(self.root.resolve())
        if not inside and (wanted(link.name) or has_logs(str(link), wanted)):
            self.damage.append(Damage(f"{link} is a link. Import what it leads to by itself."))

    def _remote(self) -> Iterator[LogFile]:
        root: Any = self.root
        base = root.path.rstrip("/")
        for key, about in root.fs.find(root.path, detail=True).items():
            if f"{key}/".startswith(f"{base}/") and ".." not in key.split("/"):
                yield LogFile(root.joinpath(*filter(None, [key[len(base) + 1 :]])), about["size"])


def _entries(top: str, damage: list[Damage]) -> Iterator[os.DirEntry[str]]:
    """The nearest first. hub's own run folders are passed over: their files are artifacts."""
    folders = deque([top])
    while folders:
        try:
            with os.scandir(folder := folders.popleft()) as listing:
                entries = list(listing)
        except OSError as error:
            damage.append(Damage(f"{folder} cannot be listed: {error.strerror}."))
            continue
        if folder == top or not {HEADER, "journal"} <= {entry.name for entry in entries}:
            folders += (entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
            yield from entries


def _oldest(files: Iterable[LogFile]) -> LogFile:
    return min(files, key=lambda file: (not file.identity, file.began, file.path.name))


def _telling(names: Iterable[str]) -> list[str]:
    return [name for name in names if not _SAYS_NOTHING.fullmatch(name)]


def _digest(data: bytes) -> str:
    return hashlib.blake2s(data, digest_size=16).hexdigest()
