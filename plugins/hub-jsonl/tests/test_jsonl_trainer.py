import json
from pathlib import Path

import torch
from transformers import Trainer, TrainingArguments

import hub
from hub_transformers import HubCallback

DATA = [{"x": torch.tensor([i / 6]), "labels": torch.tensor([i / 3])} for i in range(6)]


class Line(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(x) - labels).square().mean()}


def make_trainer(eval_dataset, **arguments):
    args = TrainingArguments(
        "out",
        per_device_train_batch_size=2,
        num_train_epochs=2,
        logging_steps=2,
        eval_strategy="epoch",
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
    )
    callbacks = [HubCallback(report_to="jsonl", **arguments)]
    return Trainer(Line(1, 1), args, None, DATA, eval_dataset, callbacks=callbacks)


def read(path="out/training_logs.jsonl"):
    lines = map(json.loads, Path(path).read_text().splitlines())
    return [(ln["name"], *(ln["data"][key] for key in ("step", "epoch", "value"))) for ln in lines]


def history(trainer, **names):
    return [
        (name, row["step"], round(row["epoch"], 2), row[key])
        for row in trainer.state.log_history
        for key, name in names.items()
        if key in row
    ]


def test_the_file_is_complete_when_train_returns_and_a_second_training_appends():
    trainer = make_trainer(DATA)
    trainer.train()
    first = read()
    assert first == history(trainer, loss="training_loss", eval_loss="validation_loss")
    assert [line[:3] for line in first] == [
        ("training_loss", 2, 0.67),
        ("validation_loss", 3, 1.0),
        ("training_loss", 4, 1.33),
        ("training_loss", 6, 2.0),
        ("validation_loss", 6, 2.0),
    ]
    trainer.train()
    assert read() == first + history(trainer, loss="training_loss", eval_loss="validation_loss")


def test_each_of_several_eval_sets_has_its_line_in_the_folder_that_was_asked_for():
    trainer = make_trainer({"news": DATA[:2], "my_chat": DATA[2:]}, options={"jsonl": {"dir": "x"}})
    trainer.train()
    lines = read("x/training_logs.jsonl")
    assert len(lines) == 7
    assert lines == history(
        trainer,
        loss="training_loss",
        eval_news_loss="validation_loss/news",
        eval_my_chat_loss="validation_loss/my_chat",
    )
    assert not Path("out/training_logs.jsonl").exists()


def test_a_run_that_the_trainer_borrows_is_complete_when_train_returns_too():
    with hub.init(report_to="jsonl", options={"jsonl": {"dir": "out"}}):
        trainer = make_trainer(DATA)
        trainer.train()
        assert read() == history(trainer, loss="training_loss", eval_loss="validation_loss")
