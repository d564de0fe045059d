"""The forms that batches, outputs and metrics may take, and errors for the rest."""

import random
from collections import namedtuple
from dataclasses import asdict, dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR
from torch.utils.data import DataLoader
from torch_toys import Net, Noisy, accuracy, assert_same, loader, points, sgd, trainer_for

import hub
from hub.testing import run_python
from hub_torch.batches import to_device

Pair = namedtuple("Pair", "x labels")


@dataclass
class Record:
    x: torch.Tensor
    labels: torch.Tensor

    def to_dict(self):
        return asdict(self)


class Returning(Net):
    def __init__(self, form):
        super().__init__()
        self.form = form

    def forward(self, x, labels=None):
        return self.form(super().forward(x, labels))


def texts(trainer, key="eval/examples"):
    events = hub.read_run(trainer.run.id).events()
    return [event.value for event in events if isinstance(event, hub.Text) and event.key == key]


def assert_trains_like_the_plain_model(model, data, **options):
    expected = Net()
    trainer_for(expected, save_checkpoint=False).train(loader(10), sgd(expected))
    result = trainer_for(model, **options).train_and_evaluate(data, data, sgd(model))
    assert_same(model, expected)
    whole = expected(*points(10).tensors)
    assert result.metrics["eval/loss"] == pytest.approx(whole["loss"].item())
    if "compute_metrics" in options:
        right = accuracy(whole["logits"], points(10).tensors[1])["accuracy"]
        assert result.metrics["eval/accuracy"] == right


@pytest.mark.parametrize("form", [Pair, Record, lambda x, y: {"labels": y, "x": x}, lambda *b: b])
@pytest.mark.parametrize("gives_logits", [False, True])
def test_each_form_of_batch_trains_and_evaluates_alike(form, gives_logits):
    data = [form(*batch) for batch in loader(10)]
    model = Returning(lambda output: output["logits"] if gives_logits else output)
    loss_fn = nn.CrossEntropyLoss() if gives_logits else None
    assert_trains_like_the_plain_model(model, data, loss_fn=loss_fn, compute_metrics=accuracy)


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (lambda output: output["loss"], {}),
        (lambda output: {"loss": output["loss"][None]}, {}),
        (lambda output: SimpleNamespace(**output), {"compute_metrics": accuracy}),
        (lambda output: (output["loss"], output["logits"]), {"compute_metrics": accuracy}),
    ],
)
def test_each_form_of_output_trains_and_evaluates_alike(form, options):
    assert_trains_like_the_plain_model(Returning(form), loader(10), **options)


def test_a_model_with_lazy_layers_trains():
    model = nn.LazyLinear(3, dtype=torch.float64)
    result = trainer_for(model, loss_fn=F.cross_entropy).train(loader(), sgd(model))
    assert result.history[1]["train/epoch_loss"] < result.history[0]["train/epoch_loss"]


def test_every_tensor_of_a_nested_batch_is_moved():
    one = torch.ones(1)
    packed = nn.utils.rnn.pack_sequence([one])
    moved = to_device({"a": [Pair(one, "text")], "b": (one, packed)}, torch.device("meta"))
    tensors = moved["a"][0].x, moved["b"][0], moved["b"][1].data
    assert [tensor.device.type for tensor in tensors] == ["meta"] * 3
    assert (moved["a"][0].labels, moved["b"][1].batch_sizes.device.type) == ("text", "cpu")


def test_evaluation_has_no_gradients_and_puts_each_layers_mode_back():
    model, seen = Net(dropout=0.5, norm=True), []
    norm, dropout = model.layers[1], model.layers[3]
    norm.eval()
    model.register_forward_hook(
        lambda *_: seen.append((torch.is_grad_enabled(), dropout.training, norm.training))
    )
    trainer_for(model).train_and_evaluate(loader(4), loader(4), sgd(model))
    assert seen == [(True, True, False), (False, False, False)] * 2


def test_a_model_that_arrives_in_eval_mode_is_trained_in_train_mode():
    model = Net(norm=True).eval()
    trainer_for(model).train(loader(), sgd(model))
    assert model.layers[1].num_batches_tracked == 10


class Reader(nn.Module):
    """Has every optional method, and keys its predictions by example."""

    def forward(self, ids, x):
        return {"ids": ids, "doubled": 2 * x}

    def make_predictions(self, output):
        return dict(zip(output["ids"], output["doubled"].tolist(), strict=True))

    def make_metrics(self, predictions):
        self.given = predictions
        return {"total": sum(predictions.values()), "by": {"size": len(predictions)}, "note": "ok"}

    def print_examples(self, index, batch, predictions):
        print(batch["ids"][index], "gave", predictions[batch["ids"][index]], random.random() < 2)


def test_the_models_own_methods_make_predictions_metrics_and_examples(capsys):
    model = Reader()
    trainer = trainer_for(model, max_eval_examples=2)
    data = DataLoader([{"ids": f"q{n}", "x": n} for n in range(7)], 3)
    assert trainer.evaluate(data) == {"eval/total": 42, "eval/by_size": 7}
    assert model.given == {f"q{n}": 2 * n for n in range(7)}
    assert texts(trainer, "eval/note") == ["ok"]
    shown = texts(trainer)[0].split("\n\n")
    assert len(shown) == 2
    assert {*shown} < {f"Example {n}\nq{n} gave {2 * n} True" for n in range(7)}
    assert capsys.readouterr().out == ""


def test_sample_predictions_are_the_same_examples_each_time_and_draw_no_global_number():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    trainer = trainer_for(nn.Identity(), loss_fn=F.l1_loss, max_eval_examples=3)
    data = DataLoader([(n / 2, float(n)) for n in range(50)], 8)
    other, before = trainer_for(Net()), states()
    trainer.evaluate(data)
    trainer.evaluate(data)
    other.evaluate(DataLoader(Noisy(9), 2, shuffle=True))
    assert states() == before
    first, second = texts(trainer)
    assert first == second
    assert len(shown := first.split("\n\n")) == 3
    assert {*shown} < {f"Example {n}\nprediction: {n / 2:g}\ntarget: {n}" for n in range(50)}


def test_predictions_of_different_lengths_arrive_as_rows_and_fields_are_joined_apart():
    given = []

    class Tagger(nn.Module):
        def forward(self, x, labels):
            return {"loss": x.sum(), "tags": x, "first": x[:, 0]}

    data = [(torch.ones(2, 3), ["a", "b"]), (torch.zeros(1, 2), ["c"])]
    trainer_for(Tagger(), compute_metrics=lambda *both: given.extend(both) or {}).evaluate(data)
    predictions, targets = given
    assert [row.tolist() for row in predictions["tags"]] == [[1, 1, 1], [1, 1, 1], [0, 0]]
    assert (predictions["first"].tolist(), targets) == ([1, 1, 0], ["a", "b", "c"])


@pytest.mark.parametrize(
    ("key", "mode"), [("eval_accuracy", "max"), ("macro_f1", "max"), ("eval/rmse", "min")]
)
def test_a_well_known_metric_needs_no_mode(key, mode):
    trainer = trainer_for(Net(), metric_key=key)
    trainer.evaluate(loader())
    assert hub.read_run(trainer.run.id).params["trainer/metric_mode"] == mode


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"num_epochs": 0}, "num_epochs is 0. Use a whole number from 1 up, or None"),
        ({"gradient_accumulation_steps": 1.5}, "gradient_accumulation_steps is 1.5"),
        ({"eval_and_save_step_count": "step"}, "or 'epoch'"),
        ({"grad_max_norm": float("nan")}, "a number above 0"),
        ({"exponential_moving_average": True}, "a decay between 0 and 1"),
        ({"metric_key": "score"}, "Is a lower or a higher 'score' better"),
        ({"metric_key": "neg_mse"}, "Pass metric_mode"),
        ({"metric_mode": "up"}, "Use 'min' or 'max'"),
        ({"precision": 16}, "Use 'fp32' or 'bf16' or 'fp16'"),
        ({"save_checkpoint": "no"}, "Use True or False"),
        ({"loss_fn": "cross_entropy"}, "loss_fn is a str. Pass a function"),
        ({"resume_from": True}, "Pass a path, or 'latest'"),
        ({"device": "gpu"}, "Cannot use the device 'gpu'"),
        ({"device": "cuda:99"}, "Cannot use the device 'cuda:99'"),
        ({"device": ["cpu", "cpu"]}, "Give one device, or a list of GPUs"),
        ({"num_epoch": 3}, "no argument 'num_epoch'. Did you mean 'num_epochs'"),
        ({"report_to": "mlfow"}, "Did you mean 'mlflow'"),
    ],
)
def test_a_bad_argument_is_refused_at_once(options, problem):
    with pytest.raises(hub.HubError, match=problem):
        trainer_for(Net(), **options)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"learning_rate_scheduler": "cosine"}, "gives a str"),
        ({"learning_rate_scheduler": StepLR(sgd(Net()), 1)}, "belongs to another optimizer"),
        ({"learning_rate_scheduler": ReduceLROnPlateau}, "Use train_and_evaluate"),
        ({"learning_rate_scheduler": ReduceLROnPlateau, "metric_key": "f1"}, "Make them the same"),
        (
            {"learning_rate_scheduler": lambda o: StepLR(o, 1), "scheduler_interval": "metric"},
            "StepLR cannot step with",
        ),
        ({"data": []}, "gave no samples"),
        ({"data": 3}, "any iterable of batches"),
        ({"data": [{"x": 1}]}, "Pass count_samples"),
        ({"data": [torch.ones(2, 4).double()]}, r"a mapping of \['logits'\], which holds no loss"),
        ({"data": [torch.ones(2, 4)], "loss_fn": F.nll_loss}, r"\(inputs, target\)"),
        ({"data": [{"y": torch.ones(2)}], "loss_fn": F.nll_loss}, r"label_key to one of \['y'\]"),
        ({"loss_fn": lambda output, _: output["logits"]}, r"a tensor of shape \(4, 3\)"),
        ({"optimizer": sgd(Net())}, "none of this model's parameters"),
        ({"optimizer": "adam"}, "Pass a torch.optim.Optimizer"),
    ],
)
def test_a_training_that_cannot_work_says_why_and_changes_nothing(options, problem):
    model, options = Net(), dict(options)
    data, optimizer = options.pop("data", loader()), options.pop("optimizer", sgd(model))
    with pytest.raises(hub.UsageError, match=problem):
        trainer_for(model, **options).train(data, optimizer)
    assert_same(model, Net())


def test_an_evaluation_that_cannot_work_says_why():
    model = Returning(lambda output: output["loss"])
    with pytest.raises(hub.UsageError, match="gave no samples"):
        trainer_for(model).evaluate([])
    with pytest.raises(hub.UsageError, match="Metrics need predictions"):
        trainer_for(model, compute_metrics=accuracy).evaluate(loader())
    with pytest.raises(hub.UsageError, match="compute_metrics returned a float"):
        trainer_for(Net(), compute_metrics=lambda *_: 0.5).evaluate(loader())
    with pytest.raises(hub.UsageError, match="has no result"):
        trainer_for(nn.Identity()).evaluate([torch.ones(2)])
    with pytest.raises(hub.UsageError, match="can be read only once"):
        trainer_for(model).train_and_evaluate(loader(), iter(loader()), sgd(model))


def test_the_entry_point_does_not_import_torch():
    script = """
        import sys
        from importlib.metadata import entry_points

        plugin = entry_points(group="hub.frameworks")["torch"].load()()
        print(plugin.hub_check(), "torch" in sys.modules)
        """
    assert run_python(script).stdout.split() == ["None", "False"]
