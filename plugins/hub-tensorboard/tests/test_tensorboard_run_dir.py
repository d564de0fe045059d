"""A folder that holds other writers' files and other runs."""

import contextlib
import json
import re
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
import tensorboard_backend as backend
from torch.utils.tensorboard import SummaryWriter

import hub
from hub.testing import wait_until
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


@contextlib.contextmanager
def board(*arguments):
    """A real server. Yields a function that gives a tag's steps as its page has them."""
    command = [sys.executable, "-m", "tensorboard.main", "--logdir=here", "--host=127.0.0.1"]
    command += ["--port=0", "--reload_interval=1", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:

        def steps(tag):
            route = f"{url}data/plugin/scalars/scalars?run=.&tag={tag}"
            with contextlib.suppress(HTTPError), urlopen(route) as answer:
                return [step for _, step, _ in json.load(answer)]
            return []

        try:
            lines = (re.search(r"^TensorBoard .* at (http\S+)", line) for line in server.stderr)
            url = next(filter(None, lines))[1]
            yield steps
        finally:
            server.terminate()


@pytest.mark.parametrize("fast", ["true", "false"])
def test_a_running_server_shows_a_native_writer_and_the_courier_side_by_side(fast):
    with hub.init(**HERE) as run:
        run.log({"x": 0}, 0)
        assert run.flush(90)
        writer = native_run(run, "tensorboard")
        assert type(writer) is SummaryWriter
        reader = backend.events(None, "here")
        with board(f"--load_fast={fast}", *run.links()["tensorboard"].split()[3:]) as steps:
            for step in (1, 2):
                writer.add_scalar("native", step, step)
                run.log({"x": step}, step)
                wait_until(lambda s=step: steps("x")[-1:] == steps("native")[-1:] == [s])
                assert reader.Reload().Scalars("x")[-1].step == step
        writer.close()
        writer.add_scalar("native", 3, 3)
    assert writer.all_writers is None
    expected = {"x": [(0, 0), (1, 1), (2, 2)], "native": [(1, 1), (2, 2), (3, 3)]}
    assert backend.scalars(None, "here") == expected
    assert [point[:2] for point in hub.read_run(run.id).history("native")] == expected["native"]
