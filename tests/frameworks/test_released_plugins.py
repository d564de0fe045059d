"""The plugins' entries in `tests/compatibility/released.txt`."""

import pytest
import torch
from promises import Product, assert_kept, promises

import hub_torch

TESTED_APART = {"hub-core", "hub-paddlenlp", "hub-torch"}


@pytest.mark.parametrize("distribution", sorted(promises().keys() - TESTED_APART))
def test_a_plugin_keeps_its_promises(distribution):
    assert_kept(Product(), distribution)


def test_the_torch_trainer_keeps_its_promises():
    model, batches = torch.nn.Linear(1, 1), [(torch.ones(2, 1), torch.ones(2, 1))]
    trainer = hub_torch.Trainer(model, loss_fn=torch.nn.MSELoss(), num_epochs=1, report_to="none")
    result = trainer.train_and_evaluate(batches, batches, torch.optim.SGD(model.parameters()))
    samples = {
        "hub_torch.Trainer": trainer,
        "hub_torch.TrainingResult.best": result.best,
        "latency report": trainer.evaluate_inference_latency([1], lambda _: torch.ones(1, 1)),
    }
    assert_kept(Product(samples, needs={"hub_torch.Trainer": [model]}), "hub-torch")
