"""Finds runs."""

import os
from collections.abc import Sequence
from pathlib import Path

from hub import notices
from hub.errors import JournalError, RunNotFoundError
from hub.journal.folder import HEADER, RunFolder
from hub.names import suggest
from hub.query.record import RunRecord
from hub.settings import load_settings

StrPath = str | os.PathLike[str]


def list_runs(dir: StrPath | None = None) -> list[RunRecord]:
    """The runs in ``dir`` (default: ``HUB_DIR``), oldest first."""
    root, records = load_settings().root(dir), []
    for name in os.listdir(root) if root.is_dir() else ():  # Not glob, which takes thrice as long.
        try:
            os.stat(f"{root}/{name}/{HEADER}")
            records.append(RunRecord(root / name))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            notices.warn(f"Left out {root / name}, which cannot be opened: {error.strerror}.")
        except JournalError as error:
            notices.warn(f"Left out a run. {error}")
    return sorted(without_repeats(records), key=lambda record: record.created)


def without_repeats(records: Sequence[RunRecord]) -> list[RunRecord]:
    """A link to a run's folder, such as ``latest``, is that run. The folder itself is kept."""
    if len({record.id for record in records}) == len(records):
        return list(records)
    found: dict[Path, RunRecord] = {}
    for record in records:
        if (path := record.dir.resolve()) not in found or found[path].dir.is_symlink():
            found[path] = record
    return list(found.values())


def read_run(id_or_path: StrPath, dir: StrPath | None = None) -> RunRecord:
    """The run with this id, path, name or unique id prefix."""
    root, wanted = load_settings().root(dir), os.fspath(id_or_path)
    folders = [RunFolder.of(root, wanted)] if isinstance(id_or_path, str) else []
    for folder in (*folders, RunFolder(Path(os.path.expanduser(wanted)).absolute())):
        if wanted and folder.exists():
            return RunRecord(folder)
    runs = list_runs(root)
    matches = [run for run in runs if run.name == wanted]
    matches = matches or [run for run in runs if wanted and run.id.startswith(wanted)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        has_copies = len({run.id for run in matches}) < len(matches)
        listed = ", ".join(str(run.dir) if has_copies else run.id for run in matches[:10])
        remedy = "Give a folder" if has_copies else "Give a whole id"
        raise RunNotFoundError(f"{wanted!r} fits {len(matches)} runs: {listed}. {remedy}.")
    hint = suggest(wanted, [name for run in runs for name in (run.id, run.name)])
    raise RunNotFoundError(
        f"No run {wanted!r} in {root}.{hint} `hub ls` lists the runs; HUB_DIR says where they are."
    )
