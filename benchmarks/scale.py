"""Long runs with the backend down, and their replay."""

import socket
from pathlib import Path

from harness import TEN, check_stored, command, python, report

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
