"""Reading Trackio's SQLite files back, with neither its SDK nor hub's plugin."""

import contextlib
import json
import sqlite3
from pathlib import Path

from stored_runs import StoredRun, flat

PARITY_ENV = {"TRACKIO_DIR": "trackio_dir"}
KINDS = {"markdown": "text", "html": "text"}


def select(database, query, *values):
    with contextlib.closing(sqlite3.connect(database, timeout=60)) as connection:
        return connection.execute(query, values).fetchall()


def stored_runs(folder):
    for database in sorted(Path(folder, PARITY_ENV["TRACKIO_DIR"]).glob("*.db")):
        query = "select run_id, run_name from metrics group by 1, 2 order by min(timestamp)"
        for id, name in select(database, query):
            run = StoredRun(database.stem, name)
            for (config,) in select(database, "select config from configs where run_id = ?", id):
                run.params = flat({k: v for k, v in json.loads(config).items() if k[0] != "_"})
            rows = select(database, "select step, metrics from metrics where run_id = ?", id)
            _add_rows(run, [(step, json.loads(values)) for step, values in rows])
            yield run


def _add_rows(run, rows):
    """Beside the rows of transformers' built-in, Trackio's own step only counts calls."""
    counts_calls = any("train/global_step" in row for _, row in rows)
    for own_step, row in rows:
        step = row.get("train/global_step") if counts_calls else own_step
        for key, value in row.items():
            if not isinstance(value, dict):
                run.series["scalar", key].append((step, float(value)))
                continue
            kind = value["_type"].removeprefix("trackio.")
            size = len(value["_value"]) if kind == "table" else None
            run.series[KINDS.get(kind, kind), key].append((step, size))
