"""What the benchmarks share: interleaved rounds, table rows, and reading the backends."""

import logging
import os
import sqlite3
import statistics
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import psutil

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[1]
TEN = {f"train/metric_{index}": 1 / (index + 3) for index in range(10)}
COURIERS = ["mlflow", "wandb", "tensorboard", "visualdl", "jsonl"]
PREFIXES = ("CLEARML_", "COMET_", "HUB_", "MLFLOW_", "SWANLAB_", "TRACKIO_", "WANDB_")

sys.path.append(str(ROOT / "tests" / "support"))
logging.getLogger("hub").setLevel(logging.WARNING)


def prepare_environment(scratch: Path) -> None:
    """Nothing leaves the machine, and a tracker named `counter` is installed."""
    for name in [name for name in os.environ if name.startswith(PREFIXES)]:
        del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    metadata = scratch / "site" / "hub_counter-0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: hub-counter\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[hub.trackers]\ncounter = counter:Counter\n")
    os.environ.update(
        DO_NOT_TRACK="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        HF_HUB_OFFLINE="1",
        HOME=str(scratch),
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
        MLFLOW_LOGGING_LEVEL="ERROR",
        OMP_NUM_THREADS="1",
        PYTHONPATH=os.pathsep.join([str(metadata.parent), str(ROOT / "benchmarks")]),
        WANDB_ERROR_REPORTING="false",
        WANDB_MODE="offline",
        WANDB_SILENT="true",
        WANDB_X_DISABLE_META="true",
        WANDB_X_DISABLE_STATS="true",
    )


def interleave(variants: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Each variant once a round, starting from another each time, so that drift hits all alike."""
    names = list(variants)
    results: dict[str, list[T]] = {name: [] for name in names}
    for index in range(rounds):
        for name in names[index % len(names) :] + names[: index % len(names)]:
            results[name].append(variants[name]())
    return results


def report(measure: str, values: Sequence[float], target: str = "", unit: str = "") -> None:
    def show(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    spread = ""
    if len(values) > 1:
        lower, _, upper = statistics.quantiles(values, method="inclusive")
        spread = f"{show(lower)}-{show(upper)}"
    median = f"{show(statistics.median(values))} {unit}".strip()
    print(f"| {measure} | {median} | {spread} | {target} |", flush=True)


def ratios(these: Sequence[float], those: Sequence[float]) -> list[float]:
    """Round by round."""
    return [this / that for this, that in zip(these, those, strict=True)]


def python(code: str) -> tuple[float, str]:
    """The seconds that a new interpreter takes for a script, and what it printed last."""
    return command("-c", textwrap.dedent(code))


def command(*arguments: str) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    seconds = time.perf_counter() - started
    check(done.returncode == 0, done.stdout + done.stderr)
    return seconds, done.stdout.strip().rpartition("\n")[2]


def couriers(tracker: str = "") -> list[psutil.Process]:
    """This benchmark's own: they work in its folder."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "cwd"])
        if process.info["cwd"] == os.getcwd()
        and any(word.startswith(f"hub-courier:{tracker}") for word in process.info["cmdline"] or ())
    ]


def create_mlflow_database() -> None:
    python("import mlflow; mlflow.MlflowClient().search_experiments()")


def mlflow_points(key: str = "%") -> int:
    with closing(sqlite3.connect("mlflow.db", timeout=60)) as database:
        query = "select count(*) from metrics where key like ?"
        return int(database.execute(query, [key]).fetchone()[0])


def stored_points(tracker: str, run_id: str) -> int:
    """How many points of a hub run its backend holds, by the backend's own reader."""
    if tracker == "counter":
        return int(Path(f"{run_id}.count").read_text())
    if tracker == "mlflow":
        with closing(sqlite3.connect("mlflow.db", timeout=60)) as database:
            query = "select count(*) from metrics join tags using (run_uuid) where tags.value = ?"
            return int(
                database.execute(f"{query} and tags.key = 'hub.run_id'", [run_id]).fetchone()[0]
            )
    if tracker == "jsonl":
        return Path("hub_runs", run_id, "training_logs.jsonl").read_bytes().count(b"\n")
    backend = __import__(f"{tracker}_backend")
    return sum(len(points) for points in backend.scalars(run_id).values())


def check(condition: bool, problem: str) -> None:
    if not condition:
        sys.exit(f"The benchmark is void: {problem}")


def check_stored(trackers: Sequence[str], run_id: str, points: int) -> None:
    for tracker in trackers:
        stored = stored_points(tracker, run_id)
        check(stored == points, f"{tracker} holds {stored} of {points} points")
