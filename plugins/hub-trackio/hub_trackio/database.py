"""Reads a project's database and its part of the inbox, and writes nothing, not even a lock."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from hub_trackio.settings import file_stem

Record = dict[str, Any]
TABLES = {"metric": "metrics", "system_metric": "system_metrics", "alert": "alerts"}
"""By the kind of a record in the inbox."""
_PAGE = 2_000


def is_database(path: Path) -> bool:
    try:
        return bool(select(path, "select 1 from sqlite_master where name = 'project_metadata'"))
    except (sqlite3.Error, OSError):
        return False


def select(path: Path, query: str, *values: object) -> list[Record]:
    """Even a reader makes files beside a database. Without those, nobody has it open."""

    def ask(mode: str) -> list[Record]:
        uri = f"{path.absolute().as_uri()}?{mode}"
        with closing(sqlite3.connect(uri, uri=True, timeout=60)) as connection:
            connection.row_factory = sqlite3.Row
            connection.text_factory = lambda data: data.decode(errors="replace")
            return [*map(dict, connection.execute(query, values))]

    before = path.stat().st_mtime_ns
    if not os.path.exists(f"{path}-wal"):
        try:
            rows = ask("immutable=1")
            if path.stat().st_mtime_ns == before:
                return rows
        except sqlite3.DatabaseError:
            if path.stat().st_mtime_ns == before:
                raise
    return ask("mode=ro")


def read_inbox(folder: Path) -> dict[str, list[Record]]:
    """By project, what waits for a dashboard to move it into a database."""
    found = defaultdict(list)
    for path in sorted(folder.glob("inbox/*/*.jsonl")):
        try:
            for record in map(json.loads, path.read_bytes().splitlines()):
                found[file_stem(record["project"])].append(record)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            continue  # A dashboard has just taken it, or would pass it over.
    return found


class Project:
    def __init__(self, folder: Path, name: str, inbox: list[Record]) -> None:
        self.folder, self.name = folder, name
        self._path = folder / f"{name}.db"
        self._inbox: dict[str, list[Record]] = defaultdict(list)
        for record in inbox:
            self._inbox[record.get("run_id") or record["run"]].append(record)

    def select(self, query: str, *values: object) -> list[Record]:
        """A database that an earlier Trackio wrote lacks the tables of later kinds."""
        try:
            return select(self._path, query, *values) if self._path.exists() else []
        except sqlite3.OperationalError as error:
            if "no such table" not in str(error):
                raise
            return []

    def runs(self) -> dict[str, Record]:
        """By id, each with its ``name`` and the ``timestamp`` of the row that was written first."""
        query = "select run_id, run_name name, timestamp, min(id) from metrics group by run_id"
        stored = {row["run_id"]: row for row in self.select(query)}
        for id, records in self._inbox.items():
            first = next((each for each in records if each["kind"] == "metric"), records[0])
            stored.setdefault(id, {"name": first["run"], "timestamp": first["timestamp"]})
        return stored

    def config(self, id: str) -> dict[str, Any]:
        stored = self.select("select config from configs where run_id = ?", id)
        configs = [json.loads(row["config"]) for row in stored]
        configs += [each["config"] for each in self._inbox.get(id, ()) if each.get("config")]
        return dict(configs[-1]) if configs else {}

    def rows(self, table: str, id: str) -> Iterator[Record]:
        """In the order of writing, a page at a time."""
        waiting = {
            each.get("log_id") or each.get("alert_id") or index: each
            for index, each in enumerate(self._inbox.get(id, ()))
            if TABLES.get(each["kind"]) == table
        }
        query = f"select min(rowid) low, max(rowid) high from {table} where run_id = ?"
        page = f"select * from {table} where +run_id = ? and rowid >= ? and rowid < ?"
        for span in self.select(query, id):
            for start in range(span["low"] or 1, (span["high"] or 0) + 1, _PAGE):
                for row in self.select(page, id, start, start + _PAGE):
                    waiting.pop(row.get("log_id") or row.get("alert_id") or "", None)
                    yield row
        yield from waiting.values()
