"""A whole transformers script with `logging_steps=1`, from start until the backends have it all."""

from functools import partial
from pathlib import Path

from harness import (
    check,
    create_mlflow_database,
    interleave,
    mlflow_points,
    python,
    ratios,
    report,
    stored_points,
)

import tensorboard_backend  # isort: skip (`harness` puts it on the path.)

import hub

ROUNDS, STEPS = 7, 1_000
TRACKERS = ["mlflow", "wandb", "tensorboard"]
SCRIPT = f"""
import torch
from transformers import Trainer, TrainingArguments, ViTConfig, ViTForImageClassification
config = ViTConfig(image_size=8, patch_size=4, num_channels=1, hidden_size=64,
                   intermediate_size=128, num_hidden_layers=2, num_attention_heads=4)
data = [dict(pixel_values=torch.randn(1, 8, 8), labels=index % 2) for index in range(512)]
arguments = TrainingArguments("out", report_to={TRACKERS}, max_steps={STEPS}, logging_steps=1,
                              save_strategy="no", disable_tqdm=True, use_cpu=True)
Trainer(ViTForImageClassification(config), arguments, train_dataset=data).train()
"""


def seconds(script: str) -> float:
    return python(script)[0]


create_mlflow_database()
scripts = {
    "built-in": SCRIPT,
    "hub": f"import hub; hub.enable(){SCRIPT}",
    "none": SCRIPT.replace(str(TRACKERS), "[]"),
}
times = interleave({name: partial(seconds, script) for name, script in scripts.items()}, ROUNDS)
check(mlflow_points("loss") == ROUNDS * STEPS, "the built-in callback lost points")
check(len(hub.list_runs()) == ROUNDS, "hub did not track the script")
boards = sorted({file.parent for file in Path("out/runs").glob("*/*.hub")}, reverse=True)
for record, board in zip(hub.list_runs(), boards, strict=True):
    points = sum(len(row.values) for row in record.rows())
    stored = [stored_points(name, record.id) for name in ("mlflow", "wandb")]
    stored.append(sum(map(len, tensorboard_backend.scalars(None, board).values())))
    check(stored == [points] * 3, "hub lost points")
report(
    f"transformers script, {STEPS:,} steps, three trackers / its built-in callbacks",
    ratios(times["hub"], times["built-in"]),
    "≤ 0.5",
)
report("... with no tracker at all: the floor", ratios(times["none"], times["built-in"]))
