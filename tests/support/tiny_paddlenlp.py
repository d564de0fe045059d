"""A real PaddleNLP Trainer that takes 8 steps, in 2 epochs, in a blink."""

import math

import numpy as np
import paddle
from paddlenlp.trainer import Trainer, TrainerCallback, TrainingArguments
from paddlenlp.transformers import ErnieConfig, ErnieForSequenceClassification

DATA = [{"input_ids": np.array([1, 2 + i % 2, 4]), "labels": i % 2} for i in range(16)]
SIZES = {
    "vocab_size": 5,
    "hidden_size": 4,
    "intermediate_size": 4,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "max_position_embeddings": 8,
}


def make_model():
    paddle.seed(0)
    return ErnieForSequenceClassification(ErnieConfig(**SIZES))


def make_trainer(*callbacks, model=None, data=DATA, **arguments):
    defaults = {
        "output_dir": "out",
        "report_to": "none",
        "per_device_train_batch_size": 4,
        "max_steps": 8,
        "logging_steps": 1,
        "save_strategy": "steps" if "save_steps" in arguments else "no",
        "evaluation_strategy": "steps" if "eval_steps" in arguments else "no",
        "disable_tqdm": True,
        "device": "cpu",
    }
    args = TrainingArguments(**defaults | arguments)
    return Trainer(
        model=model or make_model(),
        args=args,
        train_dataset=data,
        eval_dataset=data,
        callbacks=list(callbacks),
    )


def train(callback, arguments):
    make_trainer(callback, **arguments).train()


class CrashAt(TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_begin(self, args, state, control, **given):
        if state.global_step + 1 == self.step:
            raise RuntimeError("the crash")


class DivergeAt(TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_begin(self, args, state, control, model, **given):
        if state.global_step + 1 == self.step:
            model.classifier.weight.set_value(paddle.full_like(model.classifier.weight, math.nan))
