"""A training step of about 10 ms on one thread, logging ten metrics at every step."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import mlflow
import torch
from harness import (
    COURIERS,
    TEN,
    check,
    check_stored,
    create_mlflow_database,
    interleave,
    mlflow_points,
    ratios,
    report,
)

import hub

ROUNDS, STEPS = 24, 200

torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.ReLU(), torch.nn.Linear(512, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)


def train(batch: torch.Tensor, log: Callable[..., object], steps: range) -> list[float]:
    seconds = []
    for step in steps:
        started = time.perf_counter()
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        log(TEN | {"train/metric_0": loss.item()}, step)
        seconds.append(time.perf_counter() - started)
    return seconds


def untracked(*_: object) -> None:
    pass


size = 512
for _ in range(3):
    size = round(
        size * 0.010 / statistics.median(train(torch.randn(size, 512), untracked, range(200)))
    )
batch = torch.randn(size, 512)

create_mlflow_database()
alone = hub.init(report_to="mlflow")
every = hub.init(report_to=COURIERS, options={"jsonl": {"all_metrics": True}})
mlflow.start_run()


def variant(log: Callable[..., object]) -> Callable[[], list[float]]:
    starts = iter(range(0, 10**9, STEPS))

    def one_round() -> list[float]:
        alone.flush(None)
        every.flush(None)
        mlflow.flush_async_logging()
        start = next(starts)
        return train(batch, log, range(start, start + STEPS))

    return one_round


times = interleave(
    {
        "untracked": variant(untracked),
        "untracked again (the noise)": variant(untracked),
        "hub to MLflow": variant(alone.log),
        "hub to five trackers": variant(every.log),
        "peer: `mlflow.log_metrics`": variant(mlflow.log_metrics),
        "peer: ... with `synchronous=False`": variant(
            partial(mlflow.log_metrics, synchronous=False)
        ),
    },
    ROUNDS,
)
mlflow.end_run()
for run in (alone, every):
    run.finish()
    check_stored(run.trackers, run.id, ROUNDS * STEPS * 10)
check(mlflow_points() == 4 * ROUNDS * STEPS * 10, "a peer lost points")


def p99(seconds: list[float]) -> float:
    return statistics.quantiles(seconds, n=100)[-1]


base = times.pop("untracked")
report("training step, untracked", [statistics.mean(each) * 1e3 for each in base], unit="ms")
for name, rounds in times.items():
    for label, summarise, target in (("mean", statistics.mean, "≤ 1.03"), ("p99", p99, "≤ 1.15")):
        values = ratios([summarise(each) for each in rounds], [summarise(each) for each in base])
        report(f"... {name}, {label} / untracked", values, target * (name == "hub to MLflow"))
