"""What a trainer adds to a step of about 10 ms.

All four train the same model on the same batches, on one CPU thread, and must end at the same
weights. The trainers log every 50 steps, to no tracker, and neither save nor draw a bar. The
model itself notes when each step begins, so set-up and warm-up are left out for all alike.
"""

import logging
import time
import warnings
from functools import partial

import lightning
import torch
import transformers
from harness import check, interleave, ratios, report
from torch import nn
from torch.utils.data import DataLoader

import hub_torch

ROUNDS, WARM_UP, STEPS, STEP_SECONDS = 40, 5, 50, 0.010
FLOOR = "hand-written loop"


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        hidden = [layer for _ in range(4) for layer in (nn.Linear(256, 256), nn.GELU())]
        self.layers = nn.Sequential(*hidden, nn.Linear(256, 10))
        self.starts = []

    def forward(self, x, labels):
        self.starts.append(time.perf_counter())
        return {"loss": nn.functional.cross_entropy(self.layers(x), labels)}


def by_hand(model, loader, optimizer):
    for batch in loader:
        model(**batch)["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()


def with_hub(model, loader, optimizer):
    trainer = hub_torch.Trainer(
        model,
        num_epochs=1,
        device="cpu",
        verbose_step_count=STEPS,
        save_checkpoint=False,
        progress_bar=False,
        report_to="none",
    )
    trainer.train(loader, optimizer)
    trainer.finish()


def with_lightning(model, loader, optimizer):
    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = model

        def training_step(self, batch):
            loss = self.model(**batch)["loss"]
            self.log("loss", loss)
            return loss

        def configure_optimizers(self):
            return optimizer

    lightning.Trainer(
        max_epochs=1,
        accelerator="cpu",
        logger=False,
        log_every_n_steps=STEPS,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(Module(), loader)


def with_transformers(model, loader, optimizer):
    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            return loader

    arguments = transformers.TrainingArguments(
        "out",
        num_train_epochs=1,
        use_cpu=True,
        lr_scheduler_type="constant",
        max_grad_norm=0,
        logging_steps=STEPS,
        save_strategy="no",
        disable_tqdm=True,
        report_to="none",
    )
    Trainer(model, arguments, optimizers=(optimizer, None)).train()


def make_loader(rows, steps):
    """Ready batches, so that loading hides none of a trainer's time."""
    batches = [
        {"x": torch.randn(rows, 256), "labels": torch.randint(10, (rows,))}
        for _ in range(WARM_UP + steps + 1)
    ]
    return DataLoader(batches, batch_size=None)


def run(train, loader):
    """The mean seconds of a step, and the weights at the end."""
    model = Model()
    train(model, loader, torch.optim.AdamW(model.parameters(), 1e-3))
    check(len(model.starts) == len(loader), f"{train.__name__} made {len(model.starts)} steps")
    starts = model.starts[WARM_UP:]
    weights = nn.utils.parameters_to_vector(model.parameters()).detach()
    return (starts[-1] - starts[0]) / (len(starts) - 1), weights


def rows_for_a_step():
    """The batch size at which a step takes about 10 ms on this machine."""
    rows = 256
    for _ in range(4):
        seconds, _ = run(by_hand, make_loader(rows, 150))
        rows = max(8, 8 * round(rows * STEP_SECONDS / seconds / 8))
    return rows


def main(rounds):
    torch.set_num_threads(1)
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
    loader = make_loader(rows_for_a_step(), STEPS)
    trainers = {
        FLOOR: by_hand,
        "hub-torch": with_hub,
        f"Lightning {lightning.__version__}": with_lightning,
        f"transformers {transformers.__version__}": with_transformers,
    }
    results = interleave({name: partial(run, t, loader) for name, t in trainers.items()}, rounds)
    for name, runs in results.items():
        same = all(torch.equal(weights, results[FLOOR][0][1]) for _, weights in runs)
        check(same, f"{name} ended at other weights than the {FLOOR}")

    times = {name: [seconds for seconds, _ in runs] for name, runs in results.items()}
    floor = times.pop(FLOOR)
    report(f"trainer step, {FLOOR}", [1000 * seconds for seconds in floor], unit="ms")
    for name, seconds in times.items():
        report(f"... {name} / {FLOOR}", ratios(seconds, floor), "≤ 1.05" * (name == "hub-torch"))


if __name__ == "__main__":
    main(ROUNDS)
