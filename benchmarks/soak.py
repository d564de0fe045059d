"""Random kills and outages during real runs to every backend: `python benchmarks/soak.py [FAULTS]`.

A trainer logs numbered points, and notes each one for which `log` has returned. Meanwhile its
couriers are killed, it is killed and resumed, and MLflow's server fails. After a last `hub sync`,
every noted point must be in every backend.
"""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from harness import COURIERS, check, command, couriers, prepare_environment

TRAINER = f"""
import os, time, hub
options = dict(jsonl=dict(all_metrics=True))
run = hub.init(id="soak", resume=True, report_to={COURIERS}, options=options, finish_timeout=120)
noted = os.open("noted", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
last = hub.read_run("soak").history("x")[-1:]
step = last[0].step + 1 if last else 0
while not os.path.exists("enough"):
    run.log(dict(x=step), step)
    os.write(noted, b"%d\\n" % step)
    step += 1
    time.sleep(0.02)
"""


def kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def start_trainer() -> subprocess.Popen[bytes]:
    with open("trainer.log", "ab") as log:
        return subprocess.Popen([sys.executable, "-c", TRAINER], stderr=log)


def soak(faults: int) -> None:
    import tensorboard_backend
    import visualdl_backend
    import wandb_backend
    from mlflow_backend import Server, create_database
    from proxy import Proxy

    chance, injected = random.Random(0), Counter[str]()
    create_database(Path("mlflow.db").absolute())
    with Server(Path.cwd()) as server:
        proxy = Proxy(server.port)
        os.environ["MLFLOW_TRACKING_URI"] = proxy.uri
        trainer = start_trainer()
        kinds = {"courier killed": 10, "outage": 6, "trainer killed": 2, "all killed": 1}
        for kind in chance.choices(list(kinds), list(kinds.values()), k=faults):
            time.sleep(chance.uniform(0.2, 3))
            check(trainer.poll() is None, Path("trainer.log").read_text())
            injected[kind] += 1
            if kind == "courier killed":
                kill(chance.sample(found := couriers(), min(1, len(found))))
            elif kind == "outage":
                proxy.fault = chance.choice([None, 429, 503, "lose the answer"])
                if proxy.fault is None:
                    proxy.close()
                time.sleep(chance.uniform(0.2, 2))
                if proxy.fault is None:
                    proxy.open()
                proxy.fault = None
            else:
                trainer.send_signal(chance.choice([signal.SIGKILL, signal.SIGTERM]))
                trainer.wait()
                kill(couriers() if kind == "all killed" else [])
                trainer = start_trainer()
        time.sleep(5)
        Path("enough").touch()
        check(trainer.wait() == 0, Path("trainer.log").read_text())
        command("-m", "hub", "sync", "--timeout", "120")
        lines = Path("hub_runs/soak/training_logs.jsonl").read_text().splitlines()
        stored = {
            "mlflow": server.history("soak", "x"),
            "wandb": wandb_backend.scalars("soak")["x"],
            "tensorboard": tensorboard_backend.scalars("soak")["x"],
            "visualdl": visualdl_backend.scalars("soak")["x"],
            "jsonl": [
                (row["data"]["step"], row["data"]["value"]) for row in map(json.loads, lines)
            ],
        }
    noted = {(step, step) for step in map(int, Path("noted").read_text().split())}
    print(f"{len(noted):,} points, and {faults} faults: {dict(injected)}\n")
    print("| backend | lost | repeated |\n|---|--:|--:|")
    for name, points in stored.items():
        print(f"| {name} | {len(noted - set(points))} | {len(points) - len(set(points))} |")
    check(all(noted <= set(points) for points in stored.values()), "points were lost")
    time.sleep(2)
    check(not couriers(), "a courier was left behind")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        prepare_environment(Path(scratch))
        soak(int(sys.argv[1]) if sys.argv[1:] else 200)
