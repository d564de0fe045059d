"""What a string beside the metrics at every step costs delivery, up to the end of `finish`."""

import os
import time
from functools import partial
from pathlib import Path

from harness import TEN, check, check_stored, create_mlflow_database, interleave, ratios, report
from mlflow_backend import Server
from proxy import Proxy

import hub

ROUNDS, STEPS = 5, 20_000
TRAINING_SECONDS, STEP_SECONDS, REQUEST_SECONDS = 20, 0.01, 0.1


def log_and_finish(tracker: str, beside: dict[str, str]) -> float:
    """The courier is up before the clock starts, so that its imports do not flatter the ratio."""
    run = hub.init(report_to=tracker)
    check(run.flush(None), f"{tracker} did not open")
    started = time.perf_counter()
    for step in range(STEPS):
        run.log({"loss": 1 / (step + 1), **beside}, step)
    run.finish()
    seconds = time.perf_counter() - started
    check_stored([tracker], run.id, STEPS)
    return seconds


def share_of_finish() -> float:
    run, steps = hub.init(report_to="mlflow"), 0
    started = time.perf_counter()
    while time.perf_counter() - started < TRAINING_SECONDS:
        time.sleep(STEP_SECONDS)
        run.log({**TEN, "phase": "train"}, steps)
        steps += 1
    trained = time.perf_counter()
    run.finish()
    share = (time.perf_counter() - trained) / (trained - started)
    check_stored(["mlflow"], run.id, steps * len(TEN))
    return share * 100


create_mlflow_database()
for tracker, label in (("tensorboard", "TensorBoard"), ("mlflow", "MLflow on SQLite")):
    variants = {"plain": {}, "mixed": {"phase": "train"}}
    times = interleave(
        {n: partial(log_and_finish, tracker, v) for n, v in variants.items()}, ROUNDS
    )
    report(f"{STEPS:,} plain rows to {label}", times["plain"], unit="s")
    report("... with a string in each / without", ratios(times["mixed"], times["plain"]), "≤ 2")

with Server(Path.cwd()) as server:
    proxy = Proxy(server.port)
    proxy.delay, os.environ["MLFLOW_TRACKING_URI"] = REQUEST_SECONDS, proxy.uri
    shares = [share_of_finish() for _ in range(3)]
report(f"`finish` / a training of {TRAINING_SECONDS} s, at 100 ms a request", shares, "≤ 5 %", "%")
