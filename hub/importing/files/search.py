"""Finds the files that hold runs, and tells their formats."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from json import detect_encoding
from pathlib import Path
from typing import Literal

from hub.importing.files import loss_file, trainer_state
from hub.journal.folder import HEADER

Format = Literal["trainer state", "loss file", "csv", "json lines"]
Found = tuple[Path, Format]

_BY_NAME: dict[str, Format] = {
    trainer_state.NAME: "trainer state",
    loss_file.NAME: "loss file",
    "metrics.csv": "csv",
}
_BY_SUFFIX: dict[str, Format] = {".csv": "csv", ".tsv": "csv", ".jsonl": "json lines"}
_STARTS: dict[Format, str] = {
    "loss file": r'\{"data": ?\{"epoch":',
    "json lines": r'\{"step": ?-?\d+, ?"time":|\{"event": ?"(?!start"|end")\w+", ?"(step|time)":',
    "csv": r'"?step"?[,;\t]"?time\b|"?time"?[,;\t]"?key\b',
    "trainer state": r'\{\s*"best_(global_step|metric)":',
}
"""How the files begin that may have any name."""
_QUICK_FOLDERS = 1_000
_QUICK_ENTRIES, _QUICK_WIDTH, _QUICK_OPENS = 500, 100, 5
"""For each folder."""


def format_of(path: Path) -> Format | None:
    """For a file that the user has named."""
    return _format_by_start(path) or _BY_NAME.get(path.name) or _BY_SUFFIX.get(path.suffix.lower())


def search(
    top: Path, on_error: Callable[[OSError], None], *, quick: bool = False
) -> Iterator[Found]:
    """The shallowest first. A ``quick`` search takes bounded time, however large the tree is."""
    folders, seen = deque([top]), 0
    while folders and not (quick and seen >= _QUICK_FOLDERS):
        folder, seen = folders.popleft(), seen + 1
        if os.path.isfile(folder / HEADER) and os.path.isdir(folder / "journal"):
            continue  # A run of hub's.
        for name, format in _BY_NAME.items():
            if os.path.isfile(folder / name):
                yield folder / name, format
        try:
            below, others = _list(folder, _QUICK_ENTRIES if quick else None)
        except OSError as error:
            on_error(error)
            continue
        # Not all of a wide tree's folders, or none would be left for its depth.
        folders += below[:_QUICK_WIDTH] if quick else below
        for path in others[: _QUICK_OPENS if quick else None]:
            try:
                if found := _format_by_start(path):
                    yield path, found
            except OSError as error:
                on_error(error)


def _list(folder: Path, most: int | None) -> tuple[list[Path], list[Path]]:
    """Its folders, and the files that may be exports. Links are passed over."""
    below, others = [], []
    with os.scandir(folder) as entries:
        for entry in islice(entries, most):
            name = entry.name
            if entry.is_dir(follow_symlinks=False) and not name.startswith("."):
                below.append(folder / name)
            elif name.lower().endswith(tuple(_BY_SUFFIX)) and name not in _BY_NAME:
                others += [folder / name] * entry.is_file(follow_symlinks=False)
    return sorted(below), sorted(others)


def _format_by_start(path: Path) -> Format | None:
    with path.open("rb") as file:
        start = file.read(256)
    text = start.decode(detect_encoding(start), "replace")
    return next((format for format, pattern in _STARTS.items() if re.match(pattern, text)), None)
