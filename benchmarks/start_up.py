"""What starting costs: the first `init`, and a sweep of short runs."""

import os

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


os.environ["HUB_DISABLE_PLUGINS"] = "counter"
create_mlflow_database()
times = interleave(
    {
        "hub": lambda: timed("import hub; hub.init(report_to='all')"),
        "one": lambda: timed("import hub; hub.init(report_to='mlflow')"),
        "mlflow": lambda: timed("import mlflow"),
    },
    21,
)
report(
    '`import hub` plus `init(report_to="all")`, five trackers',
    [t * 1e3 for t in times["hub"]],
    unit="ms",
)
report("... / `import mlflow`", ratios(times["hub"], times["mlflow"]), "≤ 0.1")
report("... with MLflow alone / `import mlflow`", ratios(times["one"], times["mlflow"]))

times = interleave({"hub": lambda: python(HUB)[0], "mlflow": lambda: python(MLFLOW)[0]}, ROUNDS)
check(mlflow_points() == 2 * ROUNDS * RUNS * ROWS * 10, "points were lost")
report(
    f"script of {RUNS} short runs / MLflow's own API",
    ratios(times["hub"], times["mlflow"]),
    "≤ 1.5",
)
