"""How fast a backlog is delivered, how soon a point shows, and what an idle courier costs."""

import os
import time

from harness import (
    COURIERS,
    TEN,
    check,
    check_stored,
    command,
    couriers,
    create_mlflow_database,
    interleave,
    mlflow_points,
    python,
    ratios,
    report,
)

import hub

ROUNDS, ROWS, IDLE_SECONDS = 3, 10_000, 20
BARE = f"""
import mlflow, time
from mlflow.entities import Metric
client = mlflow.MlflowClient()
run, now, values = client.create_run("0").info.run_id, int(time.time() * 1000), {TEN}
for start in range(0, {ROWS}, 100):
    steps = range(start, start + 100)
    client.log_batch(run, [Metric(k, v, now + s, s) for s in steps for k, v in values.items()])
client.set_terminated(run)
"""


def sync_a_backlog() -> float:
    os.environ["HUB_OFFLINE"] = "1"
    with hub.init(report_to="mlflow") as run:
        for step in range(ROWS):
            run.log(TEN, step)
    del os.environ["HUB_OFFLINE"]
    seconds, _ = command("-m", "hub", "sync", run.id)
    check_stored(["mlflow"], run.id, ROWS * 10)
    return seconds


create_mlflow_database()
times = interleave({"hub": sync_a_backlog, "bare": lambda: python(BARE)[0]}, ROUNDS)
check(mlflow_points() == 2 * ROUNDS * ROWS * 10, "the bare script lost points")
report(
    f"`hub sync` of {ROWS * 10:,} points to MLflow: speed / a bare `log_batch` script's",
    ratios(times["bare"], times["hub"]),
    "≥ 0.9",
)

os.rename("mlflow.db", "backlog.db")
create_mlflow_database()
with hub.init(report_to=COURIERS) as run:
    run.log(TEN)
    run.flush(None)
    delays = []
    for index in range(1, 21):
        time.sleep(index * 0.05)  # Lands at every phase of the courier's polling.
        started = time.perf_counter()
        run.log({"probe": index})
        while mlflow_points("probe") < index:
            time.sleep(0.02)
        delays.append(time.perf_counter() - started)
    report(f"from `log` until MLflow shows it ({max(delays):.2g} s at most)", delays, "< 2 s", "s")

    # With their children: W&B's SDK does its work in a process of its own.
    groups = {name: [p, *p.children(recursive=True)] for name in COURIERS for p in couriers(name)}

    def cpu_seconds(name: str) -> float:
        return sum(p.cpu_times().user + p.cpu_times().system for p in groups[name])

    time.sleep(2)
    before = {name: cpu_seconds(name) for name in COURIERS}
    time.sleep(IDLE_SECONDS)
    for name in COURIERS:
        share = (cpu_seconds(name) - before[name]) / IDLE_SECONDS * 100
        memory = sum(process.memory_info().rss for process in groups[name]) / 2**20
        report(
            f"idle courier for {name} ({memory:.0f} MiB), share of a core", [share], "< 1 %", "%"
        )
