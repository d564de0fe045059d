"""Reading long runs and many runs. `run.py reading=0.1` takes a tenth of the sizes."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import ROOT, TEN, check, command, interleave, python, ratios, report

import hub

SIZE = float(sys.argv[1]) if sys.argv[1:] else 1.0
MILLION, RUNS, SEGMENTS = int(10**6 * SIZE), int(10_000 * SIZE), int(1_000 * SIZE)
RELEASE = "7e4aa8c"
KEY = next(iter(TEN))

WANDB = """
import wandb, harness
with wandb.init() as run:
    for step in range({rows}):
        run.log({{key: value / (step + 1) for key, value in harness.TEN.items()}})
"""
# Linux passes `ru_maxrss` on to a child, and starts this figure anew.
PEAK = """
import hub
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
"""
FRAME = """
import pandas
hub.read_run("small").to_pandas()
before, frame = peak(), hub.read_run("{id}").to_pandas()
print((peak() - before) * 2**20 / frame.memory_usage().sum(), len(frame))
"""
ALL_ROWS = """
rows = sum(1 for _ in hub.read_run("segments").rows())
print(peak(), rows)
"""
SHOW = """
import atexit, hub.cli, sys
atexit.register(lambda: print(peak()))
sys.argv[1:] = "show", "{id}"
hub.cli.main()
"""


def train(id: str, points: int, **arguments: object) -> Path:
    with hub.init(id=id, **{"report_to": "none"} | arguments) as run:
        for step in range(points // 10):
            run.log({key: value / (step + 1) for key, value in TEN.items()}, step)
    return run.dir


def forget(run: Path) -> None:
    for index in [*run.glob("summary.*"), *run.glob("history.*")]:
        index.unlink()


def hub_command(*arguments: str) -> float:
    return command("-m", "hub", *arguments)[0]


def first_look(run: Path) -> float:
    forget(run)
    return hub_command("show", run.name)


def timed(read: Callable[[hub.RunRecord], object], run: Path) -> float:
    started = time.perf_counter()
    answer = read(hub.read_run(run))
    seconds = time.perf_counter() - started
    check(bool(answer), "nothing was read")
    return seconds


def scan(record: hub.RunRecord) -> list[hub.Point]:
    """One key's history, as it is without an index."""
    rows = record.rows()
    return [hub.Point(row.step, row.values[KEY], row.time) for row in rows if KEY in row.values]


def long_run(small: Path) -> None:
    run, points = train("long", 10 * MILLION), f"{10 * MILLION:,} points"
    forget(run)
    seconds, memory = python(PEAK + SHOW.format(id=run.name))
    report(f"`hub show` on {points}, first look, in {float(memory):.0f} MiB", [seconds], "", "s")
    times = interleave(
        {each.name: partial(hub_command, "show", each.name) for each in (run, small)}, 7
    )
    report(f"`hub show` again on {points}", times["long"], "", "s")
    report("... / on 1,000 points", ratios(times["long"], times["small"]), "at most 2")

    reads = {"scan": scan, "summary": lambda r: r.summary, "history": lambda r: r.history(KEY)}
    first = timed(reads["history"], run)
    times = interleave({name: partial(timed, read, run) for name, read in reads.items()}, 3)
    check(hub.read_run(run).history(KEY) == scan(hub.read_run(run)), "the index is wrong")
    report(f"a full scan of {points}", times["scan"], "", "s")
    report("`summary` / a full scan", ratios(times["summary"], times["scan"]), "at most 0.02")
    report(
        "one key's `history` / a full scan", ratios(times["history"], times["scan"]), "at most 0.1"
    )
    report("... the first time, which writes its index", [first / each for each in times["scan"]])
    stored = sum(path.stat().st_size for path in (*run.glob("summary.*"), *run.glob("history.*")))
    report(
        "the index's size / the journal's",
        [stored / sum(hub.read_run(run).folder.sizes().values())],
    )
    shutil.rmtree(run)


def beside_wandb() -> None:
    run = train("million", MILLION)
    python(WANDB.format(rows=MILLION // 10))
    leet = ["-m", "wandb", "leet", "history", "--keys", "train/*", "--bins", "60"]
    printed = subprocess.check_output([sys.executable, *leet], text=True)
    check(all(key in printed for key in TEN), "wandb leet missed metrics")
    looks = {
        "first look": partial(first_look, run),
        "later": partial(hub_command, "show", run.name),
    }
    times = interleave({"wandb": lambda: command(*leet)[0], **looks}, 5)
    report(f"`wandb leet history --bins 60` on {MILLION:,} points", times["wandb"], "", "s")
    for look, target in zip(looks, ("at most 0.4", "at most 0.15"), strict=True):
        report(f"`hub show`, {look} / that", ratios(times[look], times["wandb"]), target)

    ratio, points = python(PEAK + FRAME.format(id=run.name))[1].split()
    check(int(points) == MILLION, "to_pandas missed points")
    report("peak memory of `to_pandas` / the frame's size", [float(ratio)], "at most 2")


def many_segments() -> None:
    run = train("segments", 5_000)
    (main,) = run.glob("journal/*.main.jsonl")
    rows = [line for line in main.read_bytes().splitlines(True) if b'"metrics"' in line]
    for worker in range(1, SEGMENTS):
        main.with_name(main.name.replace("main", f"{worker}-w")).write_bytes(b"".join(rows))
    memory, count = python(PEAK + ALL_ROWS)[1].split()
    check(int(count) == SEGMENTS * len(rows), "rows are missing")
    report(f"memory to read {SEGMENTS:,} segments", [float(memory)], "under 60", "MiB")
    memory = python(PEAK + SHOW.format(id=run.name))[1]
    report("... and for `hub show` on them", [float(memory)], "under 60", "MiB")
    shutil.rmtree(run)


def many_runs() -> None:
    os.environ["HUB_OFFLINE"] = "1"
    config = {f"param_{index}": index for index in range(20)}
    model = train("model", 2_000, report_to="mlflow,tensorboard", config=config, capture=False)
    forget(model)
    header = json.loads((model / "run.json").read_text())
    for index in range(RUNS):
        id = f"run{index}"
        copy = shutil.copytree(model, Path("many", id), copy_function=shutil.copyfile)
        (copy / "run.json").write_text(json.dumps(header | {"id": id, "name": id}))
    os.environ["HUB_DIR"] = os.path.abspath("many")
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "hub"])
    Path("release").mkdir()
    subprocess.run(["tar", "-x", "-C", "release"], input=archive, check=True)

    def listing(folder: str) -> float:
        """Python takes `hub` from the working folder, if it is there."""
        started = time.perf_counter()
        lines = subprocess.check_output(
            [sys.executable, "-m", "hub", "ls"], cwd=folder
        ).splitlines()
        seconds = time.perf_counter() - started
        check(len(lines) == RUNS + 1, "hub ls missed runs")
        return seconds

    first = listing(".")
    times = interleave({"now": partial(listing, "."), RELEASE: partial(listing, "release")}, 4)
    check(any(Path("release/hub").glob("__pycache__")), f"{RELEASE} was not imported")
    report(f"`hub ls` on {RUNS:,} runs with two trackers each", times["now"], "", "s")
    report(f"... / the same on {RELEASE}", ratios(times["now"], times[RELEASE]), "at most 0.3")
    report("... when none has an index yet", [first / each for each in times[RELEASE]])


long_run(train("small", 1_000))
beside_wandb()
many_segments()
many_runs()
