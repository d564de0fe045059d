"""A folder that holds other writers' files and other runs."""

import tensorboard_backend as backend
from torch.utils.tensorboard import SummaryWriter

import hub
from hub.training import native_run

HERE = {"report_to": "tensorboard", "options": {"tensorboard": {"run_dir": "here"}}}


def test_a_resume_abandons_only_the_runs_own_steps():
    with SummaryWriter("here") as writer:
        writer.add_scalar("theirs", 1, 9)
    with hub.init(config={"lr": 1}, **HERE) as run:
        run.log({"earlier": 1, "x": 0}, 0)
        run.log({"earlier": 2}, 9)
    with hub.init(id="r", config={"lr": 2}, **HERE) as run:
        for step in range(4):
            run.log({"x": step}, step)
        native_run(run, "tensorboard").add_scalar("native", 1, 9)
    with hub.init(id="r", resume=True, from_step=1, config={"lr": 3}, **HERE) as run:
        run.log({"x": 5}, 2)
    assert backend.scalars(None, "here") == {
        "theirs": [(9, 1)],
        "earlier": [(0, 1), (9, 2)],
        "native": [(9, 1)],
        "x": [(0, 0), (0, 0), (1, 1), (2, 5)],
    }
    assert backend.hparams(None, "here") == {"lr": 1}
