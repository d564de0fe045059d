"""Whether an append to a table costs the same, however many rows the table has by then."""

import time
from functools import partial

from harness import check, create_mlflow_database, interleave, ratios, report

import hub

ROUNDS, FEW, MANY = 5, 100, 1_000
ROWS = [{"prompt": "What is 6 x 7? " * 10, "completion": "It is 42. " * 50, "reward": 1.0}] * 8


def append_and_finish(tracker: str, appends: int) -> float:
    """The courier is up before the clock starts, so that its imports do not flatter the ratio."""
    run = hub.init(report_to=tracker, capture=False, finish_timeout=600)
    run.log_table("warm", ROWS)
    check(run.flush(None), f"{tracker} did not open")
    started = time.perf_counter()
    for step in range(appends):
        run.log_table("completions", ROWS, step, append=True)
    delivered = tracker == "none" or run.flush(None)
    seconds = time.perf_counter() - started
    run.finish()
    record = hub.read_run(run.id)
    skipped = any(each.backlog.skipped for each in record.summarize().deliveries)
    check(delivered and not skipped, f"{tracker} did not confirm the table")
    check(len(record.table("completions").rows) == appends * len(ROWS), "the journal lacks rows")
    return seconds


create_mlflow_database()
PLACES = {
    "none": "in the journal",
    "tensorboard": "to TensorBoard",
    "mlflow": "to MLflow on SQLite",
    "wandb": "to W&B, offline",
}
for tracker, place in PLACES.items():
    times = interleave(
        {str(n): partial(append_and_finish, tracker, n) for n in (FEW, MANY)}, ROUNDS
    )
    few, many = times[str(FEW)], times[str(MANY)]
    report(f"{MANY:,} appends of {len(ROWS)} rows {place}", many, unit="s")
    report(f"... / {FEW} appends", ratios(many, few), "≤ 12")
