"""A real transformers Trainer that takes 8 steps, in 2 epochs, in a blink."""

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

DATA = [{"input_ids": [1, 2 + i % 2, 4], "labels": i % 2} for i in range(16)]


def make_model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 4, "intermediate_size": 4, "max_position_embeddings": 4}
    config = BertConfig(vocab_size=5, num_hidden_layers=1, num_attention_heads=1, **sizes)
    return BertForSequenceClassification(config)


def make_trainer(*callbacks, model=None, search=False, eval_dataset=DATA, **arguments):
    defaults = {
        "output_dir": "out",
        "per_device_train_batch_size": 4,
        "max_steps": 8,
        "logging_steps": 1,
        "save_strategy": "steps" if "save_steps" in arguments else "no",
        "eval_strategy": "steps" if "eval_steps" in arguments else "no",
        "disable_tqdm": True,
        "use_cpu": True,
    }
    return Trainer(
        **({"model_init": make_model} if search else {"model": model or make_model()}),
        args=TrainingArguments(**defaults | arguments),
        train_dataset=DATA,
        eval_dataset=eval_dataset,
        callbacks=list(callbacks),
    )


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
            model.classifier.weight.data.fill_(torch.nan)
