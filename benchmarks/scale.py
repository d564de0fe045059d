"""Long runs with the backend down, and the command line on many runs and many points."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from harness import TEN, check, check_stored, command, python, report

import hub

OUTAGE = """
import time, psutil, harness, hub
options = dict(mlflow=dict(tracking_uri="http://127.0.0.1:{port}"))
run, values = hub.init(id="{id}", report_to="mlflow", options=options, finish_timeout=1), {values}
run.flush(6)
started = time.perf_counter()
for step in range({rows}):
    run.log(values, step)
seconds = time.perf_counter() - started
(courier,) = harness.couriers("mlflow")
print(seconds, psutil.Process().memory_info().rss / 2**20, courier.memory_info().rss / 2**20)
"""
PEAK = """
import resource, subprocess, sys
subprocess.run({command}, check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""

with socket.socket() as refusing:  # Bound, and never listening.
    refusing.bind(("127.0.0.1", 0))
    for millions in (1, 10):
        id, points = f"m{millions}", millions * 10**6
        script = OUTAGE.format(port=refusing.getsockname()[1], id=id, values=TEN, rows=points // 10)
        seconds, trainer, courier = map(float, python(script)[1].split())
        replay, _ = command("-m", "hub", "sync", id, "--to", "counter")
        check_stored(["counter"], id, points)
        memory = f"trainer {trainer:.0f} MiB, courier {courier:.0f} MiB"
        report(
            f"logging {millions} million points, backend down: {memory}", [seconds], "linear", "s"
        )
        memory = f"courier {int(Path(f'{id}.kib').read_text()) / 1024:.0f} MiB at most"
        report(f"... replaying them to a tracker that counts: {memory}", [replay], "linear", "s")

for millions in (1, 10):
    show = [sys.executable, "-m", "hub", "show", f"m{millions}"]
    peak = float(python(PEAK.format(command=show))[1])
    seconds_each = [command(*show[1:])[0] for _ in range(3)]
    label = f"`hub show` on {millions} million points, in {peak:.0f} MiB"
    report(label, seconds_each, "about 2 s" * (millions == 1), "s")

os.environ.update(HUB_DIR="many", HUB_OFFLINE="1")
for index in range(1_000):
    with hub.init(report_to="mlflow,tensorboard", config={"lr": index}) as run:
        for step in range(200):
            run.log(TEN, step)
listing = subprocess.check_output([sys.executable, "-m", "hub", "ls", "--json"])
check(len(json.loads(listing)) == 1_000, "hub ls missed runs")
report(
    "`hub ls` on 1,000 runs", [command("-m", "hub", "ls")[0] for _ in range(5)], "about 1 s", "s"
)
