"""What delivering a long run costs beyond reading it, and a courier among many segments."""

import os
import time
from functools import partial
from pathlib import Path

from harness import TEN, check, check_stored, command, couriers, interleave, ratios, report

import hub
from hub.journal.codec import encode

ROUNDS, ROWS, SEGMENTS, IDLE_SECONDS = 3, 100_000, 5_000, 40
STORES = ["tensorboard", "visualdl"]


def sync(tracker: str) -> float:
    """The whole command, to a destination that has nothing yet. Its run is then put aside."""
    folder = f"runs-{time.monotonic_ns()}"
    flags = ["--option", f"{tracker}.log_dir={folder}"] if tracker in STORES else ["--from-start"]
    seconds, _ = command("-m", "hub", "sync", "long", "--to", tracker, *flags)
    if tracker in STORES:
        os.renames(f"{folder}/long", f"{tracker}/{folder}/long")
    return seconds


with hub.init(id="long", report_to="none", config={"lr": 0.5}) as run:
    for step in range(ROWS):
        run.log(TEN, step)
times = interleave({name: partial(sync, name) for name in ("counter", *STORES)}, ROUNDS)
check_stored(["counter"], "long", ROWS * 10)
report(f"`hub sync` of {ROWS * 10:,} points to a tracker that counts", times["counter"], "", "s")
for name in STORES:
    max(Path(name).iterdir()).rename("runs")  # The readers take far longer than the delivery.
    check_stored([name], "long", ROWS * 10)
    os.rename("runs", f"read-{name}")
    report(f"... to {name}: time / that", ratios(times[name], times["counter"]), "≤ 2")

with hub.init(id="wide", report_to="counter") as run:
    (main,) = run.dir.glob("journal/*.main.jsonl")
    line = encode(hub.Metrics(time=time.time(), step=0, values=TEN))
    for index in range(SEGMENTS - 1):  # As that many workers would have left them.
        main.with_name(main.name.replace(".main.", f".worker-{index}.")).write_bytes(line)
    check(run.flush(None), "the segments were not delivered")
    (courier,) = couriers("counter")
    time.sleep(5)
    before = sum(courier.cpu_times()[:2])
    time.sleep(IDLE_SECONDS)
    share = (sum(courier.cpu_times()[:2]) - before) / IDLE_SECONDS * 100
check_stored(["counter"], "wide", (SEGMENTS - 1) * 10)
report(f"idle courier with {SEGMENTS:,} segments, share of a core", [share], "< 1 %", "%")
