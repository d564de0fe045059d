"""Random faults during real runs to every backend: `python benchmarks/soak.py [FAULTS]`.

A trainer logs numbered points, with other kinds between them, and notes each step for which `log`
has returned. After a last `hub sync`, every noted step must be in every backend, and every run
must have the status that it really ended with.
"""

import contextlib
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

import psutil
from harness import COURIERS, check, command, couriers, prepare_environment

import hub

TRAINER = f"""
import os, sys, time, hub
id = sys.argv[1]
options = dict(jsonl=dict(all_metrics=True, dir=f"losses/{{id}}"))
run = hub.init(id=id, resume=True, report_to={COURIERS}, options=options, finish_timeout=120)
step = int(sys.argv[2])
while not os.path.exists("exit"):
    run.log(dict(x=step, phase=f"part {{step // 50}}"), step)
    if step % 25 == 0:
        run.log_histogram("weights", range(10))
        run.log_params({{f"part{{step // 500}}": 1}})
    print(step, flush=True)
    step += 1
    time.sleep(0.02)
sys.exit(int(open("exit").read()))
"""
AIM = """
import os, sys
for word in sys.orig_argv:
    if word.startswith("hub-courier:"):
        from hub.journal.destinations import Destination
        def save(self, cursor, save=Destination.save_cursor, aim=f"aim-{word[12:]}"):
            if os.path.exists(aim) and cursor.offsets != self.cursor().offsets:
                os.remove(aim)
                os.kill(os.getpid(), 9)
            save(self, cursor)
        Destination.save_cursor = save
"""
"""Kills a courier on request, once its backend has the data and before the cursor says so."""
WEIGHTS = {
    "kill_courier": 5,
    "kill_before_confirming": 5,
    "outage": 4,
    "refusal": 2,
    "full_disk": 2,
    "lose_folder": 2,
    "kill_trainer": 1,
    "sigterm_to_all": 1,
    "kill_all": 1,
    "exit_with_3": 0.5,
}


def signal_all(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def wait_for(condition: Any, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return bool(condition())


class Soak:
    """A series of trainers, each a new run or a resume. The methods in `WEIGHTS` are the faults."""

    def __init__(self, proxy: Any) -> None:
        self.proxy, self.chance = proxy, random.Random(0)
        self.noted: dict[str, list[int]] = {}
        self.statuses: dict[str, str] = {}
        self.missed_aims = 0
        self.start(resume=False)

    def start(self, *, resume: bool) -> None:
        self.id, self.resumed = f"soak{len(self.noted) - resume}", resume
        noted = self.noted.setdefault(self.id, [])
        first = noted[-1] + 2 if noted else 0  # The one between may be logged, and not noted.
        self.trainer = subprocess.Popen(
            [sys.executable, "-c", TRAINER, self.id, str(first)],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        lines = self.trainer.stdout
        noted.append(int(lines.readline()))
        self.reader = threading.Thread(target=noted.extend, args=[map(int, lines)])
        self.reader.start()

    def ended(self, status: str) -> None:
        self.trainer.wait()
        self.reader.join()
        self.statuses[self.id] = status

    def restart(self, status: str) -> None:
        self.ended(status)
        self.start(resume=self.chance.random() < 0.5)

    def exit(self, code: int) -> None:
        Path("code").write_text(str(code))
        Path("code").rename("exit")
        check(self.trainer.wait() == code, "the trainer failed")
        os.remove("exit")

    def pause(self) -> None:
        time.sleep(self.chance.uniform(0.2, 2))

    def kill_courier(self) -> None:
        signal_all(self.chance.sample(found := couriers(), min(1, len(found))), signal.SIGKILL)

    def kill_before_confirming(self) -> None:
        (aim := Path(f"aim-{self.chance.choice(COURIERS)}")).touch()
        self.missed_aims += not wait_for(lambda: not aim.exists(), 6)
        aim.unlink(missing_ok=True)

    def outage(self) -> None:
        self.proxy.fault = fault = self.chance.choice([None, 429, 503, "lose the answer"])
        if fault is None:
            self.proxy.close()
        self.pause()
        if fault is None:
            self.proxy.open()
        self.proxy.fault = None

    def refusal(self) -> None:
        self.proxy.fault = self.chance.choice([400, 400, 401])
        self.pause()
        self.proxy.fault = None

    def full_disk(self) -> None:
        trainer = psutil.Process(self.trainer.pid)
        before = trainer.rlimit(resource.RLIMIT_FSIZE)
        segment = max(Path("hub_runs", self.id, "journal").glob("*.main.jsonl"))
        trainer.rlimit(resource.RLIMIT_FSIZE, (segment.stat().st_size + 20, before[1]))
        self.pause()
        trainer.rlimit(resource.RLIMIT_FSIZE, before)

    def lose_folder(self) -> None:
        folder = Path("hub_runs", self.id)
        if self.resumed:  # Deleting it would take what earlier attempts have not delivered.
            folder.rename(tempfile.mkdtemp(dir="."))
        else:
            shutil.rmtree(folder, ignore_errors=True)
        time.sleep(1.5)
        check(wait_for((folder / "run.json").exists, 30), "the folder did not come back")

    def kill_trainer(self) -> None:
        self.trainer.kill()
        self.restart("killed")

    def sigterm_to_all(self) -> None:
        helpers = [child for each in couriers() for child in each.children()]
        signal_all([psutil.Process(self.trainer.pid), *couriers(), *helpers], signal.SIGTERM)
        self.restart("killed")

    def kill_all(self) -> None:
        signal_all([psutil.Process(self.trainer.pid), *couriers()], signal.SIGKILL)
        self.restart("killed")

    def exit_with_3(self) -> None:
        self.exit(3)
        self.restart("failed")


def report(soak: Soak, server: Any) -> None:
    import tensorboard_backend
    import visualdl_backend
    import wandb_backend

    lost, repeated, wrong = Counter[str](), Counter[str](), []
    for id, noted in soak.noted.items():
        lines = map(json.loads, Path(f"losses/{id}/training_logs.jsonl").read_text().splitlines())
        events = tensorboard_backend.events(id)
        phases = {text.decode() for text in server.files(id, "text/phase").values()}
        stored = {
            "mlflow": [step for step, _ in server.history(id, "x")],
            "mlflow, texts": [step for step in noted if f"part {step // 50}" in phases],
            "wandb": [step for step, _ in wandb_backend.scalars(id)["x"]],
            "tensorboard": [point.step for point in events.Scalars("x")],
            "tensorboard, texts": [text.step for text in events.Tensors("phase/text_summary")],
            "visualdl": [step for step, _ in visualdl_backend.scalars(id)["x"]],
            "jsonl": [row["data"]["step"] for row in lines if row["name"] == "x"],
        }
        for name, steps in stored.items():
            lost[name] += len(set(noted) - set(steps))
            repeated[name] += len(steps) - len(set(steps))
        histograms = (
            {each.step for each in events.Histograms("weights")} if len(noted) > 25 else None
        )
        if histograms is not None:
            lost["tensorboard, histograms"] += len({s for s in noted if s % 25 == 0} - histograms)
        statuses = hub.read_run(id).status, server.status(id).lower(), wandb_backend.status(id)
        wrong += [(id, statuses)] * (set(statuses) != {soak.statuses[id]})
    print("| backend | lost | repeated |\n|---|--:|--:|")
    print(*(f"| {name} | {lost[name]} | {repeated[name]} |" for name in lost), sep="\n")
    print(f"\nWrong statuses: {wrong or 'none'}, of {Counter(soak.statuses.values())}")
    check(not (lost.total() or wrong), "data was lost, or a status is wrong")


def main(faults: int) -> None:
    from mlflow_backend import Server, create_database
    from proxy import Proxy

    Path("site/sitecustomize.py").write_text(AIM)
    create_database(Path("mlflow.db").absolute())
    with Server(Path.cwd()) as server:
        proxy = Proxy(server.port)
        os.environ["MLFLOW_TRACKING_URI"] = proxy.uri
        soak = Soak(proxy)
        try:
            chosen = soak.chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=faults)
            for fault in chosen:
                soak.pause()
                check(soak.trainer.poll() is None, "the trainer failed")
                getattr(soak, fault)()
            soak.exit(0)
            soak.ended("finished")
        finally:
            soak.trainer.kill()
        command("-m", "hub", "sync", "--timeout", "120")
        points = sum(map(len, soak.noted.values()))
        print(f"{points:,} steps in {len(soak.noted)} runs; faults: {dict(Counter(chosen))}")
        print(f"Aimed kills that found no courier at work: {soak.missed_aims}\n")
        report(soak, server)
    check(wait_for(lambda: not couriers(), 10), "a courier was left behind")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        prepare_environment(Path(scratch))
        main(int(sys.argv[1]) if sys.argv[1:] else 200)
