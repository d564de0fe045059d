"""The Trainer's updates are those of a loop written by hand."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.optim.lr_scheduler import ExponentialLR, ReduceLROnPlateau
from torch.utils.data import DataLoader
from torch_toys import (
    Net,
    Noisy,
    Stream,
    assert_same,
    loader,
    logged,
    points,
    scripted,
    seed_all,
    sgd,
    steps_of,
    trainer_for,
    weights,
)


def by_hand(model, data, *, epochs=2, clip=None, decay=0.0):
    """Returns each step's loss, and the moving average of the weights."""
    optimizer, losses, average = sgd(model), [], None
    for _ in range(epochs):
        for batch in data:
            loss = model(*batch)["loss"]
            optimizer.zero_grad()
            loss.backward()
            if clip:
                assert nn.utils.clip_grad_norm_(model.parameters(), clip) > clip
            optimizer.step()
            losses.append(loss.item())
            now = weights(model)
            average = {k: decay * (average or now)[k] + (1 - decay) * now[k] for k in now}
    return losses, average


@pytest.mark.parametrize("clip", [None, 0.05])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("count", [24, 23, 29, 25, 3])
def test_accumulation_with_clipping_and_ema_is_a_large_batch_loop(count, stream, clip):
    expected, model = Net(), Net()
    losses, average = by_hand(expected, loader(count, 12), clip=clip, decay=0.9)
    trainer = trainer_for(
        model,
        gradient_accumulation_steps=3,
        grad_max_norm=clip,
        exponential_moving_average=0.9,
        verbose_step_count=1,
    )
    data = DataLoader(Stream(points(count)), 4) if stream else loader(count, 4)
    result = trainer.train_and_evaluate(data, loader(), sgd(model))

    assert_same(model, expected, 1e-12)
    assert_same(trainer.evaluation_model, average, 1e-12)
    assert result.step == 2 * math.ceil(count / 12)
    assert [loss for _, loss in logged(trainer, "train/loss")] == pytest.approx(losses, abs=1e-12)


def test_a_seed_gives_the_weights_of_a_hand_written_loop_however_often_it_evaluates():
    expected, model = Net(dropout=0.5), Net(dropout=0.5)
    data = DataLoader(Noisy(18), 4, shuffle=True)
    seed_all(3)
    by_hand(expected, data)
    seed_all(3)
    trainer = trainer_for(model, eval_and_save_step_count=2)
    trainer.train_and_evaluate(data, DataLoader(Noisy(6), 2, shuffle=True), sgd(model))
    assert_same(model, expected)


def test_count_samples_weights_by_tokens_and_passes_over_empty_batches():
    x, labels = points(16).tensors
    labels[[0, 1, 2, 4, 5, 6, 7, 9]] = -100  # The second batch of four has no term at all.
    expected, model = Net(), Net()
    by_hand(expected, [(x, labels)])
    data = list(zip(x.split(4), labels.split(4), strict=True))
    trainer = trainer_for(
        model, gradient_accumulation_steps=4, count_samples=lambda batch: (batch[1] >= 0).sum()
    )
    result = trainer.train_and_evaluate(data, data, sgd(model))
    assert_same(model, expected, 1e-12)
    assert result.metrics["eval/loss"] == pytest.approx(model(x, labels)["loss"].item())


def test_losses_are_means_over_samples_since_the_last_report_and_over_the_epoch():
    model = Net()
    each = F.cross_entropy(
        model.layers(points(18).tensors[0]), points(18).tensors[1], reduction="none"
    )
    trainer = trainer_for(model, num_epochs=1, verbose_step_count=3)
    result = trainer.train(loader(18), sgd(model, lr=0))
    assert logged(trainer, "train/loss") == [
        (3, pytest.approx(each[:12].mean().item())),
        (5, pytest.approx(each[12:].mean().item())),
    ]
    epoch = result.history[0]
    assert epoch["train/epoch_loss"] == pytest.approx(each.mean().item())
    speed = epoch["train/epoch_samples_per_second"]
    assert speed * epoch["train/epoch_seconds"] == pytest.approx(18)


def test_the_average_is_evaluated_and_never_overwrites_the_live_weights():
    expected, model = Net(), Net()
    _, average = by_hand(expected, loader(), decay=0.9)
    trainer = trainer_for(model, exponential_moving_average=0.9)
    result = trainer.train_and_evaluate(loader(), loader(), sgd(model))
    assert_same(model, expected)
    expected.load_state_dict(average)
    assert result.metrics["eval/loss"] == pytest.approx(
        expected(*points(20).tensors)["loss"].item()
    )


@pytest.mark.parametrize(
    ("interval", "halvings"),
    [(None, [0, 1, 2, 3]), ("step", [0, 1, 2, 3]), ("epoch", [0, 0, 1, 1])],
)
def test_a_scheduler_steps_per_update_or_per_epoch(interval, halvings):
    model = Net()
    trainer = trainer_for(
        model,
        gradient_accumulation_steps=3,
        learning_rate_scheduler=lambda optimizer: ExponentialLR(optimizer, 0.5),
        scheduler_interval=interval,
        verbose_step_count=1,
    )
    trainer.train(loader(), sgd(model))
    assert [rate for _, rate in logged(trainer, "train/learning_rate")] == [
        0.1 / 2**n for n in halvings
    ]


def test_a_plateau_scheduler_steps_on_the_metric_and_each_group_is_reported():
    model = Net()
    first, last = model.layers[0].parameters(), model.layers[-1].parameters()
    optimizer = torch.optim.SGD([{"params": first}, {"params": last, "lr": 0.4}], 0.1)
    trainer = trainer_for(
        model,
        num_epochs=4,
        learning_rate_scheduler=ReduceLROnPlateau(optimizer, "max", 0.5, patience=0),
        compute_metrics=scripted([1, 2, 1, 3]),
        metric_key="score",
        metric_mode="max",
    )
    trainer.train_and_evaluate(loader(), loader(), optimizer)
    assert [rate for _, rate in logged(trainer, "train/learning_rate")] == [0.1, 0.1, 0.1, 0.05]
    assert [rate for _, rate in logged(trainer, "train/learning_rate_1")] == [0.4, 0.4, 0.4, 0.2]


@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.half)])
def test_mixed_precision_computes_in_half_and_stays_near_full(precision, dtype):
    data = loader(dtype=torch.float32)
    expected, model, seen = Net(dtype=torch.float32), Net(dtype=torch.float32), set()
    by_hand(expected, data, clip=0.05)
    model.layers.register_forward_hook(lambda module, inputs, output: seen.add(output.dtype))
    trainer = trainer_for(
        model,
        precision=precision,
        grad_max_norm=0.05,
        compute_metrics=lambda logits, _: {"largest": logits.numpy().max()},
    )
    result = trainer.train_and_evaluate(data, data, sgd(model))
    assert seen == {dtype}
    assert_same(model, expected, 2e-3)
    assert result.metrics["train/grad_norm"] < 10  # Not the scaled gradient's.


def test_an_update_that_overflows_moves_neither_weights_nor_schedule_nor_average():
    x, labels = points(4, dtype=torch.float32).tensors
    trainers = []
    for data in ([(x, labels)] * 2, [(x, labels), (x * 1e6, labels), (x, labels)]):
        model = Net(dtype=torch.float32)
        trainer = trainer_for(
            model,
            num_epochs=1,
            precision="fp16",
            exponential_moving_average=0.5,
            learning_rate_scheduler=lambda optimizer: ExponentialLR(optimizer, 0.5),
        )
        result = trainer.train(data, sgd(model))
        trainers.append(trainer)
    assert_same(trainers[1].model, trainers[0].model, 1e-5)
    assert_same(trainers[1].evaluation_model, trainers[0].evaluation_model, 1e-5)
    assert result.metrics["train/loss_scale"] == 2**15
    assert torch.load(result.last_checkpoint)["scaler"]["scale"] == 2**15


class TwoReplicas(nn.DataParallel):
    """Splits and gathers as DataParallel does on two GPUs. On a CPU, the real one does neither."""

    def __init__(self, module):
        super().__init__(module)
        self.device_ids = [0, 1]

    def forward(self, x, labels):
        parts = zip(x.chunk(2), labels.chunk(2), strict=True)
        return {"loss": torch.stack([self.module(*part)["loss"] for part in parts])}


@pytest.mark.parametrize(
    "wrap", [nn.DataParallel, TwoReplicas, lambda model: torch.compile(model, backend="eager")]
)
def test_a_wrapped_model_trains_alike_and_is_saved_without_its_wrapper(wrap):
    expected, model = Net(), Net()
    by_hand(expected, loader(11, 5))
    trainer = trainer_for(wrap(model), exponential_moving_average=0.9)
    result = trainer.train_and_evaluate(loader(11, 5), loader(11, 5), sgd(model))
    loss = trainer.evaluation_model(*points(11).tensors)["loss"].item()
    assert result.metrics["eval/loss"] == pytest.approx(loss)
    assert trainer.model is model
    assert_same(torch.load(result.last_checkpoint)["model"], expected, 1e-12)


def test_max_steps_ends_an_endless_stream_with_an_evaluation_and_a_checkpoint():
    def endless():
        while True:
            yield from loader()

    model = Net()
    trainer = trainer_for(model, max_steps=7, eval_and_save_step_count=3)
    result = trainer.train_and_evaluate(endless(), loader(), sgd(model))
    assert (result.step, result.stop_reason) == (7, "max_steps")
    assert steps_of(trainer, "eval/loss") == [3, 6, 7]
    assert result.last_checkpoint.name == "checkpoint-7.pt"


def test_a_generator_that_is_used_up_ends_training_with_a_warning(warnings_of_hub):
    model = Net()
    result = trainer_for(model).train(iter(loader()), sgd(model))
    assert (result.step, result.epoch, result.stop_reason) == (5, 1, "no_data")
    assert "gave nothing in epoch 2" in warnings_of_hub()[0]
