"""Scenarios that run alike in one process and under torchrun, where one launch serves them all."""

import contextlib
import os
import pickle
from functools import partial
from pathlib import Path

import torch
from callbacks_for_tests import StopAt, Witness
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler
from torch_toys import (
    CrashAt,
    Net,
    Noisy,
    Stream,
    accuracy,
    everything_on,
    loader,
    points,
    sgd,
    trainer_for,
    weights,
)

import hub

RANK, WORLD = int(os.getenv("RANK", "0")), int(os.getenv("WORLD_SIZE", "1"))


def in_order(logits, labels):
    """One metric counts a repeated sample twice, and the other notices any change of order."""
    order = (logits[:, 0] * torch.arange(len(labels))).sum()
    return accuracy(logits, labels) | {"count": len(labels), "order": order}


def fit(name, train, valid, accumulate, **options):
    model = Net()
    torch.manual_seed(RANK)
    trainer = trainer_for(
        model,
        name=name,
        log_dir=name,
        gradient_accumulation_steps=accumulate,
        grad_max_norm=0.3,
        exponential_moving_average=0.8,
        compute_metrics=in_order,
        **options,
    )
    result = trainer.train_and_evaluate(train, valid, sgd(model))
    metrics = {key: value for key, value in result.metrics.items() if "second" not in key}
    average = weights(trainer.evaluation_model)
    return {"step": result.step, "weights": weights(model), "average": average, "metrics": metrics}


def distributed_sampler(count):
    def sampled(count, shuffle):
        data = points(count)
        sampler = DistributedSampler(data, WORLD, RANK, shuffle=shuffle)
        return DataLoader(data, 4 // WORLD, sampler=sampler)

    return fit(f"sampler-{count}", sampled(count, True), sampled(11, False), 2)


def plain_loaders():
    return fit("plain", loader(17, 2, shuffle=True), loader(9, 2), 4 // WORLD)


def streams():
    """Rank 0 has three batches, and rank 1 one. For the evaluation it has none."""
    batches = list(loader(15))
    if WORLD == 1:
        train = [[torch.cat(pair) for pair in zip(*batches[:2], strict=True)], *batches[2:]]
    else:
        train = [batches[1]] if RANK else [batches[0], *batches[2:]]
    train, valid = (DataLoader(Stream(each), None) for each in (train, [] if RANK else batches))
    return fit("streams", train, valid, 1, shard_loaders=False)


MATCHING = {
    "even": partial(distributed_sampler, 16),
    "padded within a batch": partial(distributed_sampler, 19),
    "a batch of padding": partial(distributed_sampler, 17),
    "plain loaders": plain_loaders,
    "uneven streams": streams,
}


def requests():
    witness = Witness({("step_end", 1): "request_save", ("step_end", 2): "request_evaluate"})
    witness.ask = witness.ask if RANK else {}
    outcome = fit("requests", loader(40), loader(), 1, callbacks=[witness, StopAt(3, rank=1)])
    return outcome["step"], witness.seen, [path.exists() for path in witness.paths]


def syncs():
    model, count = DistributedDataParallel(Net()), []

    def counting(group, bucket):
        count.append(1)
        return allreduce_hook(group, bucket)

    model.register_comm_hook(None, counting)
    trainer = trainer_for(model, num_epochs=1, gradient_accumulation_steps=3, log_dir="syncs")
    return trainer.train(loader(56), sgd(model)).step, len(count)


def resume():
    def fit(**options):
        trainer, result = everything_on(DataLoader(Noisy(35), 4, shuffle=True), **options)
        return weights(trainer.model), result.metrics["eval/loss"]

    unbroken = fit(seed=RANK, log_dir="unbroken")
    with contextlib.suppress(ZeroDivisionError):
        fit(seed=RANK, name="resume", callbacks=[CrashAt(5)])
    return unbroken, fit(seed=9, resume_from="out")


def failure():
    try:
        trainer_for(Net(), compute_metrics=lambda *_: 1 / 0).evaluate(loader())
    except (ZeroDivisionError, hub.HubError) as error:
        return str(error)


if __name__ == "__main__":
    scenarios = MATCHING | {each.__name__: each for each in (requests, syncs, resume, failure)}
    outcomes = {name: scenario() for name, scenario in scenarios.items()}
    Path(f"rank-{RANK}.pickle").write_bytes(pickle.dumps(outcomes))
