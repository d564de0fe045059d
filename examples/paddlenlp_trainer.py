"""A small ERNIE learns whether a sequence holds a 7, and every ready tracker hears of it."""

import numpy as np
import paddle
from paddlenlp.trainer import Trainer, TrainingArguments
from paddlenlp.transformers import ErnieConfig, ErnieForSequenceClassification

import hub

hub.enable()

paddle.seed(0)
rows = np.random.default_rng(0).integers(1, 10, (1000, 6))
data = [{"input_ids": row, "labels": int(7 in row)} for row in rows]
config = ErnieConfig(
    vocab_size=10, hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2
)


def accuracy(output):
    return {"accuracy": (output.predictions.argmax(-1) == output.label_ids).mean()}


trainer = Trainer(
    model=ErnieForSequenceClassification(config),
    args=TrainingArguments(
        output_dir="checkpoints",
        run_name="sevens",
        report_to="all",
        device="cpu",
        learning_rate=3e-3,
        num_train_epochs=3,
        per_device_train_batch_size=16,
        logging_steps=10,
        evaluation_strategy="epoch",
    ),
    train_dataset=data[:800],
    eval_dataset=data[800:900],
    compute_metrics=accuracy,
)
trainer.train()
print(trainer.predict(data[900:]).metrics)
