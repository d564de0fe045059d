"""A folder that holds other writers' records and other runs."""

import os

import pytest
import visualdl_backend as backend

import hub
from hub.training import native_run

HERE = {"report_to": "visualdl", "options": {"visualdl": {"run_dir": "here"}}}


def test_a_resume_abandons_only_the_runs_own_steps():
    from visualdl import LogWriter

    with LogWriter("here") as writer:
        writer.add_scalar("theirs", 1, 9)
        writer.add_hparams({"lr": 1}, [])
    with hub.init(**HERE) as run:
        run.log({"earlier": 2}, 9)
    with hub.init(id="r", config={"lr": 2}, **HERE) as run:
        for step in range(4):
            run.log({"x": step, "long": "x" * 300}, step)
    with hub.init(id="r", resume=True, from_step=1, config={"lr": 3}, **HERE) as run:
        run.log({"x": 5}, 2)
    expected = {"theirs": [(9, 1)], "earlier": [(9, 2)], "x": [(0, 0), (1, 1), (2, 5)]}
    assert backend.scalars(None, "here") == expected
    assert [step for step, _ in backend.texts(None, "here")["long"]] == [0, 1]
    assert backend.hparams(None, "here") == {"lr": 1}


@pytest.mark.parametrize(("option", "id"), [("run_dir", None), ("log_dir", "r")])
def test_a_native_writer_and_the_courier_fill_one_file(option, id, capsys):
    options = {"visualdl": {option: "here"}}
    with hub.init(id="r", config={"lr": 1}, report_to="visualdl", options=options) as run:
        writer = native_run(run, "visualdl")
        for step in range(3):
            writer.add_scalar("native", step, step)
            run.log({f"x{step}": step}, step)
            writer.flush()
            assert run.flush(90)
    expected = {f"x{n}": [(n, n)] for n in range(3)} | {"native": [(0, 0), (1, 1), (2, 2)]}
    assert backend.scalars(id, "here") == expected
    assert len(backend.records(id, "hyper_parameters", "here")["hparam"]) == 1
    assert len(hub.read_run("r").history("native")) == 3
    assert (len(os.listdir(backend.folder(id, "here"))), capsys.readouterr().out) == (1, "")
