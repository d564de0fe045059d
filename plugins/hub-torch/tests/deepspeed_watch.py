"""Checks `watch` under the real DeepSpeed, with two ranks on the CPU: `tox -e deepspeed`.

It has an environment of its own because frameworks import DeepSpeed wherever it is installed.
"""

import tempfile

import deepspeed
import deepspeed.comm.torch as communication
import pytest
import torch
import torch.distributed as dist
from torch_toys import Net, points

import hub
from hub.training import Lifecycle, Setup

BF16 = {"bf16": {"enabled": True}}
CONFIGS = [(0, {}), (1, {}), (2, {}), (3, {}), (2, BF16), (3, BF16)]
CONFIGS.append((1, BF16 | {"data_types": {"grad_accum_dtype": "fp32"}}))


def net():
    model = Net(dtype=torch.float32)
    model.layers[0].bias.requires_grad = False
    return model


def loss(model):
    x, labels = points(8, dtype=torch.float32).tensors
    return model(x.to(next(model.parameters()).dtype), labels)["loss"]


def train(stage, config, folder):
    """In the order of transformers, where the engine has updated before the trainer's hook."""
    model = net()
    zero = {"stage": stage, "reduce_bucket_size": 1000, "allgather_bucket_size": 1000}
    batches = {"train_micro_batch_size_per_gpu": 8, "gradient_accumulation_steps": 2}
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.AdamW(each for each in model.parameters() if each.requires_grad),
        config={"zero_optimization": zero, **batches, **config},
    )
    lifecycle = Lifecycle("torch", report_to="none", watch="all", dir=folder)
    lifecycle.begin(Setup(model=model, rank=dist.get_rank()))
    for step in (1, 2):
        for _ in range(2):
            engine.backward(loss(engine))
            engine.step()
        lifecycle.gradients_ready(step)
        lifecycle.step_end(step)
    lifecycle.end()
    lifecycle.finish()
    return lifecycle.run


def check(run):
    loss(model := net()).backward()
    expected = {f"parameters/{name}": each.detach() for name, each in model.named_parameters()}
    expected |= {f"gradients/{n}": p.grad for n, p in model.named_parameters() if p.requires_grad}
    found = [each for each in hub.read_run(run.dir).events() if isinstance(each, hub.Histogram)]
    assert [(each.key, each.step) for each in sorted(found, key=lambda each: each.key)] == [
        (key, 1) for key in sorted(expected)
    ]
    for histogram in found:
        tensor = expected[histogram.key]
        assert sum(histogram.counts) == tensor.numel()
        assert histogram.sum_squares == pytest.approx(float(tensor.square().sum()), rel=0.05)


if __name__ == "__main__":
    communication.build_shm_op = lambda: None  # It would compile an extension.
    deepspeed.init_distributed("gloo")
    with tempfile.TemporaryDirectory() as folder:
        for stage, config in CONFIGS:
            run = train(stage, config, folder)
            if dist.get_rank() == 0:
                check(run)
                print("As expected:", stage, config)
