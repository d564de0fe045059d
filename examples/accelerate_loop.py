"""Fit a line with accelerate. Run it again, and it goes on from its checkpoint, in the same run.

python examples/accelerate_loop.py
"""

from pathlib import Path

import torch
from accelerate import Accelerator

from hub_accelerate import HubTracker

CHECKPOINT, STEPS, LEARNING_RATE = Path("line-checkpoint"), 20, 0.1

accelerator = Accelerator(log_with=HubTracker())
accelerator.init_trackers("line", config={"learning_rate": LEARNING_RATE})

model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=LEARNING_RATE)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.99)
model, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)
if CHECKPOINT.exists():
    accelerator.load_state(CHECKPOINT)

done = scheduler.state_dict()["last_epoch"] // accelerator.num_processes
for step in range(done + 1, done + STEPS + 1):
    x = torch.randn(32, 1, device=accelerator.device)
    loss = torch.nn.functional.mse_loss(model(x), 3 * x + 1)
    accelerator.backward(loss)
    optimizer.step()
    scheduler.step()
    optimizer.zero_grad()
    accelerator.log({"train/loss": loss}, step=step)

accelerator.save_state(CHECKPOINT)
accelerator.end_training()
