"""Trains a small vision transformer on scikit-learn's digits, with report_to="all"."""

import os

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from transformers import Trainer, TrainingArguments, ViTConfig, ViTForImageClassification, set_seed

import hub

hub.enable()  # From here on, report_to goes through hub.
os.environ.setdefault("HUB_PROJECT", "digits")
set_seed(0)
torch.set_num_threads(1)  # The model is too small to gain from more.

digits = load_digits()
examples = [
    {"pixel_values": torch.tensor(image[None] / 8 - 1, dtype=torch.float32), "labels": int(label)}
    for image, label in zip(digits.images, digits.target, strict=True)
]
train, rest = train_test_split(examples, test_size=0.3, random_state=0)
validation, test = train_test_split(rest, test_size=0.5, random_state=0)

config = ViTConfig(
    image_size=8,
    patch_size=4,
    num_channels=1,
    hidden_size=64,
    intermediate_size=128,
    num_hidden_layers=2,
    num_attention_heads=4,
    hidden_dropout_prob=0.1,
    num_labels=10,
)
trainer = Trainer(
    ViTForImageClassification(config),
    TrainingArguments(
        "model",
        report_to="all",
        run_name="digits-vit",
        num_train_epochs=25,
        per_device_train_batch_size=32,
        per_device_eval_batch_size=256,
        learning_rate=3e-3,
        lr_scheduler_type="cosine",
        warmup_steps=50,
        logging_steps=20,
        eval_strategy="epoch",
        save_strategy="no",
        dataloader_pin_memory=False,
    ),
    train_dataset=train,
    eval_dataset=validation,
    compute_metrics=lambda p: {"accuracy": (p.predictions.argmax(-1) == p.label_ids).mean()},
)
trainer.train()
accuracy = trainer.predict(test).metrics["test_accuracy"]

(run,) = [
    callback.run for callback in trainer.callback_handler.callbacks if hasattr(callback, "run")
]
run.finish()  # It would end with the script; this way the summary comes last.
print(f"\nHeld-out accuracy: {accuracy:.1%} on {len(test)} digits\n")
for name in run.trackers:
    print(f"  chosen   {name:<12} {run.links().get(name, 'not reached')}")
for name, why in run.skipped.items():
    print(f"  skipped  {name:<12} {why}")
print(f"  journal  {'':<12} hub show {run.dir}")
