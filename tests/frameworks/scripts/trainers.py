"""Trainings that talk to their trackers' SDKs, and know nothing of hub. Each has its `run_name`."""

import gc
import os
import time

import mlflow
import numpy as np
import torch
import wandb
from datasets import Dataset
from tiny_transformers import make_trainer
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    GenerationConfig,
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
    TrainerCallback,
    set_seed,
)
from transformers.integrations import MLflowCallback, TensorBoardCallback, WandbCallback
from trl import GRPOConfig, GRPOTrainer, LogCompletionsCallback

PICTURE = np.zeros((4, 4, 3), np.uint8)


def trainer_for(name, *callbacks, **arguments):
    return make_trainer(*callbacks, run_name=name, output_dir=name, max_steps=4, **arguments)


def calls_the_sdks():
    class Extras(TrainerCallback):
        def on_evaluate(self, args, state, control, **given):
            step = state.global_step
            wandb.log({"to_wandb": step / 2, "picture": wandb.Image(PICTURE)})
            mlflow.log_metric("to_mlflow", step / 4, step)
            mlflow.set_tag("seen", step)
            board.tb_writer.add_scalar("to_board", step / 8, step)

        def on_save(self, args, state, control, **given):
            run_id = mlflow.active_run().info.run_id
            while not any(key.startswith("system/") for key in mlflow.get_run(run_id).data.metrics):
                time.sleep(0.2)

    os.environ["WANDB_LOG_MODEL"] = "checkpoint"
    os.environ["MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING"] = "true"
    os.environ["MLFLOW_SYSTEM_METRICS_SAMPLING_INTERVAL"] = "0.5"
    trainer = trainer_for("sdks", Extras(), report_to="all", eval_steps=2, save_steps=4)
    assert trainer.args.report_to == ["mlflow", "tensorboard", "wandb"]
    (board,) = [c for c in trainer.callback_handler.callbacks if isinstance(c, TensorBoardCallback)]
    assert wandb.run is None
    trainer.train()
    assert (mlflow.active_run(), board.tb_writer) == (None, None)
    wandb.summary["verdict"] = 1
    wandb.finish()
    del os.environ["WANDB_LOG_MODEL"], os.environ["MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING"]


def has_subclasses():
    class Wandb(WandbCallback):
        def on_step_end(self, args, state, control, **given):
            self._wandb.log({"from_wandb": state.global_step})

    class MLflow(MLflowCallback):
        def on_log(self, args, state, control, logs, **given):
            super().on_log(args, state, control, logs | {"from_mlflow": 0.5}, **given)

    trainer = trainer_for("subclasses", Wandb, MLflow(), report_to=["tensorboard", "wandb"])
    trainer.pop_callback(WandbCallback)
    trainer.train()
    wandb.finish()


def is_grpo():
    words = ["<pad>", "<eos>", "a", "b", "c"]
    core = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "a"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", eos_token="<eos>")
    set_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=5, num_hidden_layers=1, **sizes))
    prompts = Dataset.from_dict({"prompt": ["a b", "b c"]})

    def length(completions, **given):
        return [float(len(completion)) for completion in completions]

    args = GRPOConfig(
        "grpo",
        run_name="grpo",
        report_to=["wandb", "mlflow"],
        log_completions=True,
        max_steps=2,
        logging_steps=1,
        save_strategy="no",
        per_device_train_batch_size=2,
        num_generations=2,
        max_completion_length=3,
        use_cpu=True,
        bf16=False,
        disable_tqdm=True,
    )
    trainer = GRPOTrainer(model, length, args, prompts, prompts, tokenizer)
    brief = GenerationConfig(max_new_tokens=2)
    trainer.add_callback(LogCompletionsCallback(trainer, brief, freq=2))
    os.environ["WANDB_PROJECT"] = "trl"  # As a library sets its own default.
    trainer.train()
    wandb.finish()


def opens_its_own_runs():
    mlflow.set_experiment("mine")
    with wandb.init(project="mine", name="own", tags=["a"]), mlflow.start_run(run_name="own"):
        wandb.log({"baseline": 0.5})
        trainer = trainer_for("own", report_to="all")
        trainer.train()
        trainer.evaluate()
        mlflow.log_text("done", "notes.txt")


def has_wandb_disabled():
    class Extra(TrainerCallback):
        def on_step_end(self, args, state, control, **given):
            wandb.log({"unheard": state.global_step})

    wandb.teardown()
    os.environ |= {"WANDB_MODE": "disabled", "WANDB_LOG_MODEL": "all"}
    trainer_for("disabled", Extra(), report_to=["wandb", "tensorboard"]).train()


torch.set_num_threads(1)
for training in (calls_the_sdks, has_subclasses, is_grpo, opens_its_own_runs, has_wandb_disabled):
    training()
    gc.collect()  # MLflow's built-in ends whichever run is active when it is collected.
