"""What `log`, `watch` and hub-torch cost on a GPU: `python benchmarks/run.py gpu`."""

import itertools
import time
from collections.abc import Callable
from functools import partial

import torch
from harness import TEN, check, interleave, ratios, report

import hub
from hub_torch import Trainer

ROUNDS, CALLS, STEPS = 31, 300, 200


def seconds(call: Callable[[], object], times: int = 1) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(times):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - started) / times


run = hub.init(report_to="none")
tensors = {key: torch.tensor(value, device="cuda") for key, value in TEN.items()}
steps = itertools.count()
calls = {
    "together": lambda: run.log(tensors, next(steps)),
    "each": lambda: run.log({key: value.item() for key, value in tensors.items()}, next(steps)),
}
times = interleave({name: partial(seconds, call, CALLS) for name, call in calls.items()}, ROUNDS)
run.finish()
check(sum(1 for _ in hub.read_run(run.id).rows()) == 2 * ROUNDS * CALLS, "rows were lost")
report("`log` of ten GPU tensors", [each * 1e6 for each in times["together"]], unit="µs")
report("... / with an `item()` for each", ratios(times["together"], times["each"]))

layers = [each for _ in range(12) for each in (torch.nn.Linear(2048, 2048), torch.nn.GELU())]
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters(), 1e-4)
batches = [(torch.randn(8192, 2048, device="cuda"),) * 2] * STEPS


def by_hand() -> None:
    for inputs, targets in batches:
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def by_trainer(watch: str | None) -> None:
    options = {"save_checkpoint": False, "progress_bar": False, "report_to": "none"}
    trainer = Trainer(
        model, loss_fn=torch.nn.MSELoss(), num_epochs=1, precision="bf16", watch=watch, **options
    )
    trainer.train(batches, optimizer)
    trainer.finish()


loops = {"hand": by_hand, "hub": partial(by_trainer, None), "watch": partial(by_trainer, "all")}
times = interleave({name: partial(seconds, loop) for name, loop in loops.items()}, 7)
report("a step of 50 million parameters", [each / STEPS * 1e3 for each in times["hand"]], unit="ms")
report("... under hub-torch / a hand-written loop", ratios(times["hub"], times["hand"]))
report('... with `watch="all"` / without', ratios(times["watch"], times["hub"]))
