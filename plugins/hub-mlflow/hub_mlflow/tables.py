"""Tables in the format of MLflow's ``log_table``, at a cost in proportion to their rows.

A store cannot append to a file. So each logged table, or batch of appended rows, is a file of its
own, and the whole table is put together from those when it has doubled and when the run ends.
"""

import json
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import hub
from hub.plugins import CellImage, Rows, warn
from hub_mlflow.artifacts import ArtifactStore
from hub_mlflow.media import as_shown, digest, folder_of

TABLES_TAG = "mlflow.loggedArtifacts"
PART = re.compile(r"tables/.+/step-(?P<step>-?\d+)-(?P<time>\d+)(?P<appended>-added)?\.json")


class Tables:
    """One run's tables.

    ``sizes`` has, for each table's folder, the bytes of the whole table as last stored and those
    logged since. ``list_as_table`` is given the files that MLflow's pages are to show as tables.
    """

    def __init__(
        self,
        files: ArtifactStore,
        sizes: dict[str, list[int]],
        list_as_table: Callable[[str], None],
    ) -> None:
        self._files = files
        self._sizes = sizes
        self._list_as_table = list_as_table
        self._parts: dict[str, dict[str, bytes]] = {}
        """What has been stored or read of each table, by path."""

    def put(self, table: hub.Table, rows: Rows) -> None:
        folder, images = folder_of("tables", table.key), dict[str, bytes]()
        data = [[_cell(cell, f"table_images/{folder}", images) for cell in r] for r in rows.rows]
        content = _encode(rows.columns, data)
        name = f"step-{table.step}-{int(table.time * 1e6)}{'-added' * table.append}.json"
        self._files.put_files(images | {(path := f"{folder}/{name}"): content})
        stored, pending = self._sizes.get(folder, (0, 0))
        if not table.append:
            self._list_as_table(path)
            stored, self._parts[folder] = 0, {}
        self._parts.setdefault(folder, {})[path] = content
        self._sizes[folder] = [stored, pending + len(content)]
        if pending + len(content) >= stored and self._files.overwrites:
            self._put_whole(folder)

    def complete(self) -> None:
        """Bring each whole table up to date."""
        for folder in [folder for folder, (_, pending) in self._sizes.items() if pending]:
            try:
                self._put_whole(folder)
            except (hub.RejectError, hub.StopError) as error:
                warn(f"mlflow has all rows only in the files under {folder}: {error}")

    def _put_whole(self, folder: str) -> None:
        found = filter(None, map(PART.fullmatch, self._files.paths_in(folder)))
        parts = sorted(found, key=lambda part: int(part["time"]))
        first = max((i for i, part in enumerate(parts) if not part["appended"]), default=0)
        known, records, size = self._parts.setdefault(folder, {}), [], 0
        columns: dict[str, None] = {}
        for part in parts[first:]:
            if (path := part[0]) not in known:  # An earlier courier stored it.
                known[path] = self._files.read(path)
            table, size = json.loads(known[path]), size + len(known[path])
            step = {"step": int(part["step"])} if parts[-1]["appended"] else {}
            columns |= dict.fromkeys([*step, *table["columns"]])
            records += [step | dict(zip(table["columns"], r, strict=True)) for r in table["data"]]
        whole = _encode(columns, [[record.get(name) for name in columns] for record in records])
        self._files.put_files({f"{folder}.json": whole}, f"{folder}.json")
        self._list_as_table(f"{folder}.json")
        self._sizes[folder] = [size, 0]


def with_table(listed: str | None, path: str, length: int) -> str:
    """The value of ``TABLES_TAG`` with one more file. hub's oldest make room, up to ``length``."""
    entries, new = json.loads(listed or "[]"), {"path": path, "type": "table"}
    if new not in entries:
        entries.append(new)
    for entry in [entry for entry in entries if PART.fullmatch(entry["path"])]:
        if len(json.dumps(entries)) > length // 2:  # The script's own `log_table` needs room too.
            entries.remove(entry)
    text = json.dumps(entries)
    return text if len(text) <= length else listed or "[]"


def _encode(columns: Iterable[str], data: list[list[Any]]) -> bytes:
    return json.dumps({"columns": list(columns), "data": data}, separators=(",", ":")).encode()


def _cell(cell: Any, folder: str, images: dict[str, bytes]) -> Any:
    """As JSON has it. An image's files are added to ``images``."""
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    if not isinstance(cell, CellImage):
        return cell
    stem = f"{folder}/{digest(cell.data)}"
    images[f"{stem}.png"], images[f"{stem}.webp"] = as_shown(cell.data)
    caption = {"caption": cell.caption} if cell.caption else {}
    paths = {"filepath": f"{stem}.png", "compressed_filepath": f"{stem}.webp"}
    return {"type": "image", **paths, **caption}
