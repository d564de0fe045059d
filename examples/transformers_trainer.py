"""A small BERT learns whether a sequence holds a 7, and every tracker that is ready hears of it."""

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

import hub

hub.enable()

torch.manual_seed(0)
rows = torch.randint(1, 10, (1000, 6)).tolist()
data = [{"input_ids": row, "labels": int(7 in row)} for row in rows]
config = BertConfig(
    vocab_size=10, hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2
)


def accuracy(output):
    return {"accuracy": (output.predictions.argmax(-1) == output.label_ids).mean()}


trainer = Trainer(
    model=BertForSequenceClassification(config),
    args=TrainingArguments(
        output_dir="checkpoints",
        run_name="sevens",
        report_to="all",
        learning_rate=3e-3,
        num_train_epochs=3,
        per_device_train_batch_size=16,
        logging_steps=10,
        eval_strategy="epoch",
    ),
    train_dataset=data[:800],
    eval_dataset=data[800:900],
    compute_metrics=accuracy,
)
trainer.train()
print(trainer.predict(data[900:]).metrics)
