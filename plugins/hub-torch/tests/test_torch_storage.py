"""A URL as the log_dir."""

import os
from pathlib import Path

import pytest
import tensorboard_backend
import torch
from torch_toys import CrashAt, Net, assert_same, loader, sgd, trainer_for

import hub
from hub_torch import CheckpointError


def train(log_dir, **options):
    model = Net()
    trainer = trainer_for(model, log_dir=log_dir, eval_and_save_step_count=2, **options)
    return trainer, trainer.train_and_evaluate(loader(), loader(), sgd(model))


@pytest.mark.parametrize("store", ["s3", "memory"])
def test_a_training_is_saved_there_and_resumed_from_there(store, s3, tmp_path):
    url = f"{s3.url}/out" if store == "s3" else f"memory://{tmp_path.name}/out"
    options = {"resume_from": "latest", "max_to_keep": 1}
    with pytest.raises(ZeroDivisionError):
        train(url, callbacks=[CrashAt(5)], **options)
    trainer, result = train(url, report_to="tensorboard", **options)
    trainer.evaluate_inference_latency([0], lambda _: torch.ones(1, 4).double())
    trainer.finish()

    assert os.listdir() == ["hub_runs"]
    assert len(hub.list_runs()) == 1
    assert str(result.last_checkpoint) == f"{url}/checkpoints/{trainer.run.id}/checkpoint-10.pt"
    trainer.log_dir.fs.get(url, "copy", recursive=True)
    assert [path.name for path in Path("copy").rglob("*.pt")] == ["checkpoint-10.pt"]
    assert Path("copy/Net-cpu.json").exists()
    assert tensorboard_backend.scalars(trainer.run.id, "copy")["eval/loss"][-1][0] == 10
    loaded = trainer_for(Net(), resume_from=result.best_checkpoint)
    assert_same(loaded.model, train("unbroken")[0].model)


def test_a_store_that_fails_is_not_taken_for_an_empty_one(s3):
    s3.fault = 500, "InternalError"
    with pytest.raises(OSError, match="InternalError"):
        trainer_for(Net(), log_dir=s3.url, resume_from="latest")


def test_a_url_that_cannot_work_is_refused_before_the_first_step(s3):
    with pytest.raises(CheckpointError, match=r"Cannot keep checkpoints in s3://misspelt.*bucket"):
        train("s3://misspelt/out")
    with pytest.raises(hub.UsageError, match="no driver for s4://"):
        train("s4://bucket/out")
