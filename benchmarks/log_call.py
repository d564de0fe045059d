"""What one `log` call costs the training process, in bursts, with live couriers."""

import json
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import accelerate
import mlflow
import msgspec
import torch
import trackio
import wandb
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
from trackio.sqlite_storage import SQLiteStorage

import hub

ROUNDS, CALLS = 63, 300
PEER_ROUNDS, PEER_CALLS = 10, 20
OPTIONS = {"jsonl": {"all_metrics": True}}

create_mlflow_database()
choices = {"none": [], "three": COURIERS[:3], "six": [*COURIERS, "counter"], "wide": ["counter"]}
runs = {name: hub.init(report_to=names, options=OPTIONS) for name, names in choices.items()}
file = os.open("by_hand.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
tensors = {key: torch.tensor([value], requires_grad=True) for key, value in TEN.items()}
thousand = {f"train/metric_{index}": 1 / (index + 3) for index in range(1_000)}


def by_hand(values: dict[str, float], step: int) -> None:
    row = {"time": time.time(), "step": step, "values": values}
    os.write(file, f"{json.dumps(row)}\n".encode())


def by_msgspec(values: dict[str, float], step: int) -> None:
    os.write(
        file, msgspec.json.encode({"time": time.time(), "step": step, "values": values}) + b"\n"
    )


def tensors_by_hand(values: dict[str, Any], step: int) -> None:
    by_hand({key: value.item() for key, value in values.items()}, step)


def burst(log: Callable[..., object], values: dict[str, Any], calls: int) -> Callable[[], float]:
    steps = iter(range(10**9))

    def microseconds_per_call() -> float:
        for run in runs.values():  # Each burst starts on a quiet machine.
            run.flush(None)
        mlflow.flush_async_logging()
        log(values, next(steps))
        started = time.perf_counter()
        for _ in range(calls - 1):
            log(values, next(steps))
        return (time.perf_counter() - started) / (calls - 1) * 1e6

    return microseconds_per_call


accelerator = accelerate.Accelerator(
    log_with=["mlflow", "wandb", "tensorboard"], project_dir="peer"
)
accelerator.init_trackers("peer")
trackio.init("peer", "peer", auto_log_cpu=False, capture_console=False)
peer = {f"peer/{key}": value for key, value in TEN.items()}
by_hub = {name: burst(runs[name].log, TEN, CALLS) for name in ("none", "three", "six")}
times = interleave(
    {
        "json": burst(by_hand, TEN, CALLS),
        "msgspec": burst(by_msgspec, TEN, CALLS),
        **by_hub,
        "tensors by hand": burst(tensors_by_hand, tensors, CALLS),
        "tensors": burst(runs["wide"].log, tensors, CALLS),
        "thousand by hand": burst(by_hand, thousand, 50),
        "thousand": burst(runs["wide"].log, thousand, 50),
    },
    ROUNDS,
)
peers = interleave(
    {
        "hub": by_hub["three"],
        "accelerate": burst(accelerator.log, peer, PEER_CALLS),
        "async": burst(partial(mlflow.log_metrics, synchronous=False), peer, PEER_CALLS),
        "wandb": burst(lambda values, _: wandb.log(values), peer, PEER_CALLS),
        "trackio": burst(trackio.log, peer, PEER_CALLS),
    },
    PEER_ROUNDS,
)
mlflow.flush_async_logging()
accelerator.end_training()
trackio.finish()
for run in runs.values():
    run.finish()
for name, rounds in (("three", ROUNDS + PEER_ROUNDS), ("six", ROUNDS)):
    check_stored(choices[name], runs[name].id, rounds * CALLS * 10)
check_stored(["counter"], runs["wide"].id, ROUNDS * (CALLS * 10 + 50 * 1_000))
check(mlflow_points("peer/%") == PEER_ROUNDS * PEER_CALLS * 20, "a peer lost points")
check(len(SQLiteStorage.get_logs("peer", "peer")) == PEER_ROUNDS * PEER_CALLS, "trackio lost rows")

floor = times["json"]
report("`log`, ten floats, three trackers", times["three"], unit="µs")
report("... / `json.dumps` plus a write", ratios(times["three"], floor), "≤ 0.6")
report("... / msgspec plus a write", ratios(times["three"], times["msgspec"]), "≤ 1.6")
report("... with six trackers / with none", ratios(times["six"], times["none"]), "≤ 1")
report("floor: msgspec plus a write / `json.dumps` plus a write", ratios(times["msgspec"], floor))
for name, label in (
    ("accelerate", "accelerate's own trackers, the same three"),
    ("async", "`mlflow.log_metrics(synchronous=False)`"),
    ("wandb", "W&B alone, offline"),
    ("trackio", "trackio"),
):
    report(f"peer: {label} / hub", ratios(peers[name], peers["hub"]))
for name, label in (("tensors", "ten one-element tensors"), ("thousand", "1,000 floats")):
    report(f"`log`, {label} / by hand", ratios(times[name], times[f"{name} by hand"]), "≤ 1.5")
(segment,) = runs["none"].dir.glob("journal/*")
report(
    "journal per point, keys of 14 characters",
    [segment.stat().st_size / (ROUNDS * CALLS * 10)],
    unit="B",
)
