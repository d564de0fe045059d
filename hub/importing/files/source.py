"""The hooks."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

from hub.errors import SourceError, describe
from hub.events import Data, HasValues
from hub.hookspecs.markers import hookimpl
from hub.hookspecs.source import Damage, LeftOut, SourceItem, SourceRun
from hub.importing.files import trainer_state
from hub.importing.files.csv_layouts import read_csv
from hub.importing.files.exports import read_json_lines
from hub.importing.files.loss_file import loss_key, read_loss_file, read_points
from hub.importing.files.options import Options
from hub.importing.files.rows import without_repeated_epochs
from hub.importing.files.search import Format, Found, format_of, search
from hub.importing.untrusted import within
from hub.settings import is_url

Read = Callable[[], Iterable[SourceItem]]
_FIRST_ITEMS = 1_000


class FileSource:
    """A run's handle is the function that reads it."""

    @hookimpl
    def hub_recognises(self, place: str) -> bool:
        if os.path.isfile(place):
            return format_of(Path(place)) is not None
        return os.path.isdir(place) and any(search(Path(place), lambda _: None, quick=True))

    @hookimpl
    def hub_list_runs(self, place: str, options: Options) -> Iterator[SourceRun | Damage]:
        return _Listing(place, options).runs()

    @hookimpl
    def hub_read_run(self, run: SourceRun) -> Iterable[SourceItem]:
        read: Read = run.handle
        return read()


class _Listing:
    """The runs at one place. With ``only``, those of that format."""

    def __init__(self, place: str, options: Options, only: Format | None = None) -> None:
        if is_url(place) or not (os.path.isfile(place) or os.path.isdir(place)):
            raise SourceError(f"{place} is no file or folder on this machine.")
        self._options, self._only = options, only
        # A file keeps its name and folder even if it is a link, as in a cache of downloads.
        given = Path(place)
        self._top = given.resolve() if given.is_dir() else given.parent.resolve() / given.name
        self._damage: list[Damage] = []

    def runs(self) -> Iterator[SourceRun | Damage]:
        trainings: dict[Path, dict[str | None, list[Path]]] = defaultdict(lambda: defaultdict(list))
        for path, format in self._files():
            try:
                if path != self._top:
                    within(self._top, str(path))
                if format != "trainer state":
                    yield from self._run_of_file(path, format)
                else:
                    folder = trainer_state.output_folder(path)
                    trainings[folder][trainer_state.first_entry(path)].append(path)
            except Exception as error:  # Whatever one file holds, the others are listed.
                yield _unreadable(path, error)
        for folder, by_start in trainings.items():
            if by_start.pop(None, None) and not by_start:
                yield Damage(
                    f"The log_history in {folder} is empty. Nothing had been logged yet, or the"
                    " trainer keeps none, as PaddleNLP 3 does."
                )
            for first, paths in by_start.items():
                try:
                    yield self._run_of_states(folder, first, paths)
                except (OSError, SourceError) as error:
                    yield _unreadable(folder, error)
        yield from self._damage

    def _files(self) -> Iterator[Found]:
        if self._top.is_dir():
            found = search(self._top, lambda error: self._damage.append(Damage(describe(error))))
            return (each for each in found if self._only in (None, each[1]))
        format = self._only or format_of(self._top)
        if format is None:
            raise SourceError(
                f"{self._top} is no trainer_state.json, loss file, CSV file or export of hub's."
            )
        return iter([(self._top, format)])

    def _run_of_states(self, folder: Path, first: str | None, paths: list[Path]) -> SourceRun:
        paths.sort(key=lambda path: (path.stat().st_mtime_ns, path.stat().st_size))
        # A copy may have lost the files' times, but a longer history makes a larger file.
        telling = dict.fromkeys([paths[-1], max(paths, key=_size)])
        states = list(map(trainer_state.State.read, telling))
        trial = states[0].fields.get("trial_name")
        finished = any(state.status == "finished" for state in states)
        return SourceRun(
            # Trainings with one seed begin alike, so the folder is a part of it.
            key=f"{folder}\0{first}",
            store=str(folder),
            name=trial if isinstance(trial, str) and trial else self._name(folder),
            created=paths[0].stat().st_mtime,
            ended=paths[-1].stat().st_mtime,
            status="finished" if finished else "killed",
            version=_version(paths),
            hub_id=next(filter(None, (state.hub_id for state in states)), None),
            handle=lambda: without_repeated_epochs(trainer_state.read_states(paths)),
        )

    def _run_of_file(self, path: Path, format: Format) -> Iterator[SourceRun]:
        """A file that is still empty is no run."""
        readers: dict[Format, Read] = {
            "loss file": partial(read_loss_file, path),
            "csv": partial(read_csv, path, self._options),
            "json lines": partial(read_json_lines, path, self._options),
        }
        if (first := _first_data(read := readers[format])) is None:
            return
        paths = [path]
        if path.name == "metrics.csv" and (hparams := path.with_name("hparams.yaml")).is_file():
            from hub.importing.files.hparams import read_hparams

            paths, read = [path, hparams], lambda: chain(read_hparams(hparams), readers[format]())
        time, modified = getattr(first, "time", 0), [each.stat().st_mtime for each in paths]
        # Only an exact time can stand in for the path.
        where = f"{path.name}\0{time}" if time % 1 else path
        yield SourceRun(
            key=f"{where}\0{_fingerprint(first)}",
            store=str(path),
            name=self._name(path.parent if path.name == "metrics.csv" else path.with_suffix("")),
            created=time or min(modified),
            ended=None if time else max(modified),
            version=f"{_version(paths)} {self._options}",
            handle=read,
        )

    def _name(self, path: Path) -> str:
        """Within a tree, many runs lie in an ``out`` or a ``version_0``."""
        return path.relative_to(self._top).as_posix() if self._top in path.parents else path.name


class LossFileSource:
    """A source for loss files alone, to which a plugin adds ``hub_find_copy``."""

    @hookimpl
    def hub_list_runs(self, place: str) -> Iterator[SourceRun | Damage]:
        """Each loss file at the place is a run."""
        return _Listing(place, Options(), "loss file").runs()

    @hookimpl
    def hub_read_run(self, run: SourceRun) -> Iterable[SourceItem]:
        """Calls the run's ``handle``."""
        return FileSource().hub_read_run(run)

    def points(self, path: Path) -> Iterator[SourceItem]:
        """A row for each line of a loss file, just as it stands."""
        return read_points(path)

    def key_of(self, name: str) -> str:
        """The key that a line with this ``name`` is read as."""
        return loss_key(name)


def _first_data(read: Read) -> SourceItem | None:
    problem = None
    for item in islice(read(), _FIRST_ITEMS):
        if not isinstance(item, Damage | LeftOut):
            return item
        problem = problem or (item.message if isinstance(item, Damage) else f"It has {item.what}.")
    if problem:
        raise SourceError(f"it begins with no data. {problem}")
    return None


def _fingerprint(item: SourceItem) -> str:
    """Lightning sorts its columns anew whenever one is added."""
    if isinstance(item, Data) and isinstance(item, HasValues):
        return json.dumps([getattr(item, "step", 0), item.values], sort_keys=True)
    return repr([getattr(item, field, None) for field in ("step", "key", "name")])


def _version(paths: Iterable[Path]) -> str:
    return repr([(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, paths)])


def _size(path: Path) -> int:
    return path.stat().st_size


def _unreadable(path: Path, error: Exception) -> Damage:
    return Damage(f"{path} cannot be read: {describe(error).rstrip('.')}.")
