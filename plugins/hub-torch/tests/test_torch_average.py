"""The moving average of models that cannot simply be copied."""

import threading

import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from torch_toys import assert_same, loader, sgd, trainer_for, weights

import hub

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")


def linear():
    return nn.Linear(4, 3, dtype=torch.float64)


def holding(make):
    model = linear()
    model.extra = make(model)
    return model


MODELS = {
    "weight_norm": lambda: nn.utils.weight_norm(linear()),
    "spectral_norm": lambda: nn.utils.spectral_norm(linear()),
    "parametrized": lambda: nn.utils.parametrizations.weight_norm(linear()),
    "pruned": lambda: prune.l1_unstructured(linear(), "weight", 0.5),
    "cached activations": lambda: holding(lambda model: {"last": [model.weight * 2]}),
    "a lock": lambda: holding(lambda model: threading.Lock()),
    "lazy": lambda: nn.LazyLinear(3, dtype=torch.float64),
}


class Averaging:
    """The same average, computed by hand."""

    average = None

    @hub.hookimpl
    def hub_step_end(self, state):
        now = {name: value.detach().clone() for name, value in state.model.named_parameters()}
        self.average = {k: 0.75 * (self.average or now)[k] + 0.25 * v for k, v in now.items()}


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_it_is_kept_evaluated_and_resumed(make):
    options = {"loss_fn": nn.CrossEntropyLoss(), "exponential_moving_average": 0.75}
    model, by_hand = make(), Averaging()
    trainer = trainer_for(model, callbacks=[by_hand], **options)
    result = trainer.train_and_evaluate(loader(), loader(), sgd(model))
    assert_same(dict(trainer.evaluation_model.named_parameters()), by_hand.average, 1e-12)

    model.load_state_dict(weights(model) | by_hand.average)
    plain = trainer_for(model, loss_fn=options["loss_fn"]).evaluate(loader())
    assert plain["eval/loss"] == pytest.approx(result.metrics["eval/loss"])

    again = make()
    resumed = trainer_for(again, resume_from="latest", num_epochs=3, **options)
    assert resumed.evaluate(loader())["eval/loss"] == pytest.approx(plain["eval/loss"])
    assert resumed.train(loader(), sgd(again)).step == 15
