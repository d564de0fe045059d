"""Classify scikit-learn's handwritten digits with hub-torch, and test the best checkpoint.

python examples/torch_digits.py
torchrun --nproc-per-node 2 examples/torch_digits.py
"""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

from hub_torch import Trainer


def accuracy(logits, labels):
    return {"accuracy": (logits.argmax(1) == labels).double().mean()}


def main():
    torch.manual_seed(0)
    pixels, labels = load_digits(return_X_y=True)
    digits = TensorDataset(torch.tensor(pixels / 16).float(), torch.tensor(labels))
    train, valid, test = random_split(digits, [0.6, 0.2, 0.2])

    model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Dropout(0.2), nn.Linear(256, 10))
    trainer = Trainer(
        model,
        project="digits",
        num_epochs=40,
        loss_fn=nn.CrossEntropyLoss(label_smoothing=0.1),
        compute_metrics=accuracy,
        metric_key="accuracy",
        exponential_moving_average=0.95,
        max_to_keep=2,
        callbacks="nan_guard",
    )
    result = trainer.train_and_evaluate(
        DataLoader(train, batch_size=32, shuffle=True),
        DataLoader(valid, batch_size=256),
        torch.optim.AdamW(model.parameters(), lr=5e-3),
    )

    trainer.load_checkpoint(result.best_checkpoint)
    scores = trainer.evaluate(DataLoader(test, batch_size=256), section="test")
    print(f"Held-out accuracy: {scores['test/accuracy']:.1%}, from epoch {result.best.epoch:g}")


if __name__ == "__main__":
    main()
