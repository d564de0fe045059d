"""What starting costs: the first `init`, and a sweep of short runs. It needs tox's `start`."""

import os
from functools import partial

from harness import (
    TEN,
    check,
    create_mlflow_database,
    interleave,
    mlflow_points,
    python,
    ratios,
    report,
)

RUNS, ROWS, ROUNDS = 20, 10, 5
WITHOUT_CREDENTIALS = ["clearml", "comet", "swanlab"]
TIMED = "import time; started = time.perf_counter(); {}; print(time.perf_counter() - started)"
HUB = f"""
import hub
for index in range({RUNS}):
    with hub.init(report_to="mlflow", config=dict(lr=index)) as run:
        for step in range({ROWS}):
            run.log({TEN}, step)
"""
MLFLOW = f"""
import mlflow
for index in range({RUNS}):
    with mlflow.start_run():
        mlflow.log_params(dict(lr=index))
        for step in range({ROWS}):
            mlflow.log_metrics({TEN}, step)
"""


def timed(code: str) -> float:
    return float(python(TIMED.format(code))[1])


def first_init(report_to: str, *without: str) -> float:
    os.environ["HUB_DISABLE_PLUGINS"] = ",".join(["counter", *without])
    seconds = timed(f"import hub; hub.init(report_to={report_to!r})")
    os.environ["HUB_DISABLE_PLUGINS"] = "counter"
    return seconds


create_mlflow_database()
times = interleave(
    {
        "five trackers": partial(first_init, "all", "trackio", *WITHOUT_CREDENTIALS),
        "five, and three more that are not ready": partial(first_init, "all", "trackio"),
        "those and Trackio": partial(first_init, "all"),
        "MLflow alone": partial(first_init, "mlflow"),
        "mlflow": partial(timed, "import mlflow"),
    },
    21,
)
base = times.pop("mlflow")
for name, seconds in times.items():
    report(f"`import hub` plus `init`, {name}", [each * 1e3 for each in seconds], unit="ms")
    report("... / `import mlflow`", ratios(seconds, base), "≤ 0.1")

times = interleave({"hub": lambda: python(HUB)[0], "mlflow": lambda: python(MLFLOW)[0]}, ROUNDS)
check(mlflow_points() == 2 * ROUNDS * RUNS * ROWS * 10, "points were lost")
report(
    f"script of {RUNS} short runs / MLflow's own API",
    ratios(times["hub"], times["mlflow"]),
    "≤ 1.5",
)
