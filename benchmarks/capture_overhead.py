"""What it costs that a run records everything by itself: for a step, a print, and `init`."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from harness import ROOT, TEN, check, interleave, ratios, report

import hub
from hub.events import Console, kind_of
from hub.journal.folder import RunFolder

ROUNDS, STEPS, PRINTS = int(os.environ.get("ROUNDS", 20)), 300, 20_000
EVERYTHING = {"diff": True}
LINES = {
    "a line of figures": lambda index: f"step {index}: loss={1 / (index + 3):.4f}, tokens/s=1200",
    "a line never seen before": lambda index: (
        f"Sample: {''.join(WORDS[index % 97 :][:9])} {NAMES[index]}"
    ),
    "a progress bar's update": lambda index: (
        f"\r{index / PRINTS:4.0%}|#####     | {index}/{PRINTS}"
    ),
}
WORDS = [f" {word}" for word in (ROOT / "LICENSE").read_text().split()]
NAMES = [os.urandom(6).hex() for _ in range(PRINTS)]

# This script's own repository may have no change to record, or not be one.
del sys.modules["__main__"].__file__
Path("model.py").write_text("layers = 2\n")
for words in ("init -q", "add model.py", "-c user.name=a -c user.email=a@a commit -qm first"):
    subprocess.run(["git", *words.split()], check=True)
Path("model.py").write_text("layers = 3\n")

terminal, output = sys.stdout, open("printed", "w")  # noqa: SIM115
matrix = np.random.default_rng(0).random((128, 128))


def work(repeats: int) -> None:
    """Many short calls that release the GIL, as a model's layers are."""
    for _ in range(repeats):
        matrix @ matrix


def seconds_of(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


REPEATS = round(100 * 0.010 / statistics.median(seconds_of(partial(work, 100)) for _ in range(50)))


def events(run: hub.Run) -> list[object]:
    return [event for event, _ in RunFolder(run.dir).events()]


def step(capture: object) -> float:
    """From the moment that `init` returns, so that the start of the recorders counts too."""

    def train() -> None:
        for index in range(STEPS):
            work(REPEATS)
            run.log(TEN, index)
            print(LINES["a line of figures"](index))

    with hub.init(report_to="none", capture=capture) as run:
        seconds = seconds_of(train)
    missing = {"system", "console", "git", "diff", "versions"} - set(map(kind_of, events(run)))
    check(not (capture and missing), f"{missing} was not recorded")
    return seconds / STEPS


def one_print(capture: object, lines: list[str]) -> float:
    """In the CPU time of all threads, up to the journal."""
    end = "" if lines[0].startswith("\r") else "\n"
    with hub.init(report_to="none", capture=capture) as run:
        started = time.process_time()
        for line in lines:
            print(line, end=end)
        run.flush()
        seconds = time.process_time() - started
    text = "".join(event.text for event in events(run) if isinstance(event, Console))
    check(not capture or text.endswith(f"{lines[-1].strip()}\n"), "the console was not recorded")
    return seconds / len(lines)


def empty_run(capture: object) -> tuple[float, float]:
    started = time.perf_counter()
    run = hub.init(report_to="none", capture=capture)
    return time.perf_counter() - started, seconds_of(run.finish)


sys.stdout = output
variants = {"off": False, "off again": False, "on": EVERYTHING}
steps = interleave({name: partial(step, on) for name, on in variants.items()}, ROUNDS)
empty = interleave({"off": partial(empty_run, False), "on": partial(empty_run, None)}, ROUNDS)
prints = {}
for name, make in LINES.items():
    lines = list(map(make, range(PRINTS)))
    pair = {
        "off": partial(one_print, False, lines),
        "on": partial(one_print, "none,console", lines),
    }
    prints[name] = interleave(pair, ROUNDS)
sys.stdout = terminal

report("step that logs and prints, `capture=False`", [s * 1e3 for s in steps["off"]], unit="ms")
report("... again (the noise)", ratios(steps["off again"], steps["off"]))
report("... with everything recorded", ratios(steps["on"], steps["off"]), "≤ 1.02")
for name, times in prints.items():
    more = [(on - off) * 1e6 for on, off in zip(times["on"], times["off"], strict=True)]
    report(f"added to a `print` of {name}", more, "≤ 5 µs", "µs")
for index, name in enumerate(("`init`", "`finish`, right after `init`")):
    more = [
        (on[index] - off[index]) * 1e3 for on, off in zip(empty["on"], empty["off"], strict=True)
    ]
    report(f"added to {name}", more, unit="ms")
