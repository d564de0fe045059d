"""Importing MLflow runs, beside only reading them through its API. An argument sets how many."""

import shutil
import sqlite3
import sys
import time
import uuid
from contextlib import closing
from functools import partial
from pathlib import Path

from harness import check, create_mlflow_database, interleave, ratios, report
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow_backend import Server

import hub

ROUNDS, RUNS = 3, int(sys.argv[1]) if sys.argv[1:] else 1_000
KEYS, STEPS, PARAMS = 5, 100, 20
DATABASE = f"sqlite:///{Path('mlflow.db').absolute()}"


def fill(server: Server) -> None:
    """The SDK writes one run, and SQL copies it, which saves minutes."""
    client, now = server.client, int(time.time() * 1000)
    first = client.create_run(client.create_experiment("vision")).info.run_id
    points = [
        Metric(f"train/metric_{key}", 1 / (step + key + 1), now + 100 * step, step)
        for step in range(STEPS)
        for key in range(KEYS)
    ]
    client.log_batch(first, points, [Param(f"param_{n}", str(n)) for n in range(PARAMS)])
    client.set_terminated(first)
    with closing(sqlite3.connect("mlflow.db")) as database, database:
        ids = [uuid.uuid4().hex for _ in range(RUNS - 1)]
        for table in ("runs", "tags", "params", "metrics", "latest_metrics"):
            rows = database.execute(f"select * from {table}").fetchall()
            copies = (
                [cell.replace(first, id) if isinstance(cell, str) else cell for cell in row]
                for id in ids
                for row in rows
            )
            database.executemany(
                f"insert into {table} values ({', '.join('?' * len(rows[0]))})", copies
            )


def read(uri: str) -> float:
    started, client, points, token = time.perf_counter(), MlflowClient(uri), 0, None
    experiments = [each.experiment_id for each in client.search_experiments()]
    while True:
        page = client.search_runs(experiments, page_token=token)
        for run in page:
            for key in run.data.metrics:
                points += len(client.get_metric_history(run.info.run_id, key))
        if not (token := page.token):
            break
    seconds = time.perf_counter() - started
    check(points == RUNS * KEYS * STEPS, f"the API gave {points} points")
    return seconds


def import_(uri: str) -> float:
    shutil.rmtree("hub_runs", ignore_errors=True)
    started = time.perf_counter()
    reports = hub.import_runs(uri)
    seconds = time.perf_counter() - started
    check(all(each.ok for each in reports), "a run has a problem")
    points = sum(len(row.values) for run in hub.list_runs() for row in run.logged(hub.Metrics))
    check(points == RUNS * KEYS * STEPS, f"the journals hold {points} points")
    return seconds


create_mlflow_database()
with Server(Path.cwd()) as server:
    fill(server)
    for place, uri in {"SQLite": DATABASE, "a server": server.uri}.items():
        times = interleave({"read": partial(read, uri), "import": partial(import_, uri)}, ROUNDS)
        what = f"{RUNS:,} MLflow runs of {KEYS * STEPS} points"
        report(f"importing {what} from {place}", times["import"], unit="s")
        report(
            "... speed / that of bare API reads", ratios(times["read"], times["import"]), "≥ 0.8"
        )
