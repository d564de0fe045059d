"""What the mirror adds to a script's own call of an SDK."""

from functools import partial

from harness import TEN, check, create_mlflow_database, interleave, python, ratios, report

import hub

ROUNDS = 7
SDKS = {
    "`wandb.log`, ten floats, offline": ("import wandb; wandb.init()", "wandb.log(TEN)", 2_000),
    "... disabled": ("import wandb; wandb.init(mode='disabled')", "wandb.log(TEN)", 20_000),
    "`mlflow.log_metrics`, ten floats": (
        "import mlflow; mlflow.start_run()",
        "mlflow.log_metrics(TEN, step)",
        200,
    ),
    "`SummaryWriter.add_scalar`": (
        "from torch.utils.tensorboard import SummaryWriter; writer = SummaryWriter()",
        "writer.add_scalar('loss', 0.5, step)",
        20_000,
    ),
    "... of tensorboardX": (
        "from tensorboardX import SummaryWriter; writer = SummaryWriter()",
        "writer.add_scalar('loss', 0.5, step)",
        20_000,
    ),
}
SCRIPT = """
import time
TEN = {ten}
{prologue}
{start}
for step in range(10):
    {call}
began = time.perf_counter()
for step in range(10, 10 + {calls}):
    {call}
print((time.perf_counter() - began) / {calls} * 1e6)
"""
MIRRORED = "import os, hub; os.environ['HUB_REPORT_TO'] = 'none'; hub.enable()"


def microseconds(prologue: str, start: str, call: str, calls: int) -> float:
    script = SCRIPT.format(ten=TEN, prologue=prologue, start=start, call=call, calls=calls)
    return float(python(script)[1])


create_mlflow_database()
for label, sdk in SDKS.items():
    variants = {
        "bare": partial(microseconds, "", *sdk),
        "hub": partial(microseconds, MIRRORED, *sdk),
    }
    times = interleave(variants, ROUNDS)
    check(sum(1 for _ in hub.list_runs()[-1].rows()) == 10 + sdk[2], "the mirror lost rows")
    more = [mirrored - bare for mirrored, bare in zip(times["hub"], times["bare"], strict=True)]
    report(label, times["bare"], unit="µs")
    report("... mirrored / bare", ratios(times["hub"], times["bare"]), "≤ 1.15, or")
    report("... mirrored - bare", more, "≤ 10 µs", "µs")
