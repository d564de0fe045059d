"""What the mirror adds to a script's own call of an SDK. `mirror_call=WORD` picks calls."""

import operator
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE, Popen

from harness import TEN, check, create_mlflow_database, interleave, ratios, report

import hub

SCRIPTS, ROUNDS = 3, 25
TORCH = "from torch.utils.tensorboard import SummaryWriter; writer = SummaryWriter()"
SDKS = {
    "`wandb.log`, ten floats, offline": ("import wandb; wandb.init()", "wandb.log(TEN)", 500),
    "... disabled": ("import wandb; wandb.init(mode='disabled')", "wandb.log(TEN)", 2_000),
    "`mlflow.log_metrics`, ten floats": (
        "import mlflow; mlflow.start_run()",
        "mlflow.log_metrics(TEN, step)",
        20,
    ),
    "`SummaryWriter.add_scalar`": (TORCH, "writer.add_scalar('loss', 1 / step, step)", 2_000),
    "... of a tensor": (
        f"{TORCH}; import torch; loss = torch.tensor(0.5)",
        "writer.add_scalar('loss', loss, step)",
        2_000,
    ),
    "... in a run with a second source": (
        f"hub and hub.init(); {TORCH}",
        "writer.add_scalar('loss', 1 / step, step)",
        2_000,
    ),
    "... of tensorboardX": (
        "from tensorboardX import SummaryWriter; writer = SummaryWriter()",
        "writer.add_scalar('loss', 1 / step, step)",
        2_000,
    ),
}
SCRIPT = """
import itertools, sys, time
TEN = {ten}
{prologue}
{start}
steps = itertools.count(1)
for _ in sys.stdin:
    began = time.perf_counter()
    for step in itertools.islice(steps, {calls}):
        {call}
    print("took", (time.perf_counter() - began) / {calls} * 1e6, flush=True)
"""
MIRRORED = "import os, hub; os.environ['HUB_REPORT_TO'] = 'none'; hub.enable()"


@contextmanager
def bursts(prologue: str, start: str, call: str, calls: int) -> Iterator[Callable[[], float]]:
    """A script that is warmed up, and a function that has it time another burst of calls."""
    script = SCRIPT.format(ten=TEN, prologue=prologue, start=start, call=call, calls=calls)
    command = [sys.executable, "-c", script]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True) as child:

        def microseconds() -> float:
            time.sleep(0.05)  # The other script's SDK may still be writing.
            print(file=child.stdin, flush=True)
            return next(float(line[4:]) for line in child.stdout if line.startswith("took"))

        microseconds()
        yield microseconds
        child.communicate()
    check(child.returncode == 0, f"this failed: {script}")


create_mlflow_database()
for label, sdk in SDKS.items():
    if not all(word in sdk[1] for word in sys.argv[1:]):
        continue
    bare, mirrored = [], []
    for _ in range(SCRIPTS):
        with bursts("hub = None", *sdk) as without, bursts(MIRRORED, *sdk) as within:
            times = interleave({"bare": without, "hub": within}, ROUNDS)
        rows = sum(1 for _ in hub.list_runs()[-1].rows())
        check(rows == (1 + ROUNDS) * sdk[2], "the mirror lost rows")
        bare += times["bare"]
        mirrored += times["hub"]
    report(label, bare, unit="µs")
    report("... mirrored / bare", ratios(mirrored, bare), "≤ 1.15, or")
    report("... mirrored - bare", list(map(operator.sub, mirrored, bare)), "≤ 10 µs", "µs")
