"""Scripts that call the SDK themselves. One process runs them all: the SDK is slow to load."""

import pytest
import swanlab_backend

import hub
from hub.testing import run_python
from hub.testing.fixtures import sandbox

SCRIPT = """
    import os, pathlib, signal, time
    import numpy as np
    import hub
    from hub.training import stand_in

    hub.enable()
    import swanlab

    def log_every_kind(id, mode):
        swanlab.init(id=id, mode=mode, project="own", name="named", tags=["a"], config={"lr": 0.5})
        swanlab.config.depth = None
        swanlab.config.update({"net": {"act": "gelu"}})
        swanlab.log({"loss": 1.0})
        swanlab.log({"loss": 0.5, "eval": {"f1": np.float32(0.25)}, "spelt": "2"}, step=5)
        table = swanlab.echarts.Table().add(["prompt", "reward"], [["a", 1], ["b", 2]])
        pictures = [swanlab.Image(np.zeros((4, 4, 3)), caption="dark")] * 2
        swanlab.log({"table": table, "pictures": pictures, "page": swanlab.Html("<b>hi</b>")})
        swanlab.log({"weights": swanlab.Histogram([1, 2, 3]), "clip": swanlab.Video(GIF)}, step=6)
        swanlab.log({"bars": swanlab.echarts.Bar().add_xaxis(["a"]).add_yaxis("b", [1])}, step=6)
        swanlab.log_text(key="note", data="hello", step=6)
        (notes := pathlib.Path("notes.txt")).write_text("first")
        swanlab.save("notes.txt", policy="end")
        notes.write_text("last")
        swanlab.async_log(lambda: time.sleep(0.2) or {"late": 1.0}, step=7)
        swanlab.finish("crashed", "out of memory")

    from hub.testing.samples import GIF
    log_every_kind("mirrored", "offline")
    log_every_kind("disabled", "disabled")

    swanlab.init(id="theirs", mode="offline", project="own")
    with hub.init(id="borrowing", report_to="swanlab", config={"lr": 0.5}) as run:
        run.log({"hubs": 1, "table": hub.Media("table", [{"a": 1}])}, 3)
        swanlab.log({"scripts": 2})
    swanlab.log({"scripts": 4})
    swanlab.finish()

    os.environ.update(SWANLAB_MODE="offline", SWANLAB_PROJECT="named")
    handler = signal.getsignal(signal.SIGINT)
    run = hub.init(id="native", report_to="swanlab", config={"lr": 0.5})
    stand_in(["swanlab"], run)
    run.log({"hubs": 1}, 1)
    assert swanlab.config["lr"] == 0.5 and swanlab.run.id == "native"
    swanlab.config["lr"] = 0.1
    swanlab.log({"scripts": 2}, step=1)
    run.log({"hubs": 3, "converted": swanlab.Image(np.zeros((4, 4, 3)))}, 2)
    run.finish("failed")
    assert swanlab.run is None and signal.getsignal(signal.SIGINT) is handler

    run = hub.init(id="ended", report_to="swanlab")
    stand_in(["swanlab"], run)
    run.log({"hubs": 1}, 1)
    swanlab.log({"scripts": 2}, step=1)
    swanlab.finish()
    run.log({"hubs": 3}, 2)
    run.finish()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    with pytest.MonkeyPatch.context() as patch:
        for _ in sandbox(folder, tmp_path_factory.mktemp("home"), patch):
            patch.setenv("HUB_REPORT_TO", "none")
            done = run_python(SCRIPT)
            assert "could not" not in str(done)
    return folder


@pytest.fixture(scope="module")
def stored(folder):
    return swanlab_backend.runs(folder)


def journal(folder, id):
    return hub.read_run(folder / "hub_runs" / id)


def points(record, key):
    return [(point.step, point.value) for point in record.history(key)]


@pytest.mark.parametrize("id", ["mirrored", "disabled"])
def test_what_the_script_gives_the_sdk_is_journaled(folder, id):
    record = journal(folder, id)
    assert (record.project, record.name, record.tags) == ("own", "named", ["a"])
    assert record.status == "failed"
    assert record.params == {"lr": 0.5, "depth": None, "net/act": "gelu"}
    assert points(record, "loss") == [(0, 1), (5, 0.5)]
    assert record.summary == {"loss": 0.5, "eval/f1": 0.25, "spelt": 2, "late": 1}
    others = {
        event.subject: event
        for event, _ in record.folder.events()
        if not isinstance(event, hub.Metrics | hub.Params) and hasattr(event, "origin")
    }
    assert {key: type(event).__name__ for key, event in others.items()} == {
        "table": "Table",
        "pictures/0": "Image",
        "pictures/1": "Image",
        "page": "Html",
        "weights": "Histogram",
        "clip": "Video",
        "bars/step-00000006.json": "Artifact",
        "note": "Text",
        "notes.txt": "Artifact",
    }
    assert (others["table"].rows, others["table"].step) == (2, 6)
    assert (others["pictures/0"].caption, others["note"].value) == ("dark", "hello")
    assert (record.folder.path / others["notes.txt"].path).read_text() == "last"


def test_the_sdk_keeps_what_it_was_given_once(stored):
    assert stored.keys() == {"mirrored", "theirs", "native", "ended"}
    assert stored["mirrored"].scalars()["loss"] == [(0, 1), (5, 0.5)]
    assert [step for step, _ in stored["mirrored"].media()["video", "clip"]] == [6]


def test_hub_logs_into_the_scripts_run_and_leaves_it_its_steps_and_its_end(folder, stored):
    run = stored["theirs"]
    assert run.scalars() == {"hubs": [(3, 1)], "scripts": [(0, 2), (1, 4)]}
    assert (run.config, run.status, len(run.folders)) == ({"lr": 0.5}, "finished", 1)
    assert [step for step, _ in run.media()["echarts", "table"]] == [3]
    assert points(journal(folder, "borrowing"), "scripts") == [(0, 2)]


def test_a_script_finds_the_run_that_hub_fills(folder, stored):
    run = stored["native"]
    assert run.scalars() == {"hubs": [(1, 1), (2, 3)], "scripts": [(1, 2)]}
    assert (run.config, run.status) == ({"lr": 0.1}, "failed")
    assert {start.project for start in run.of("start")} == {"named"}
    assert [step for step, _ in run.media()["image", "converted"]] == [2]
    assert points(journal(folder, "native"), "scripts") == [(1, 2)]


def test_delivery_goes_on_after_the_script_has_finished_that_run(stored):
    assert stored["ended"].scalars() == {"hubs": [(1, 1), (2, 3)], "scripts": [(1, 2)]}
    assert stored["ended"].status == "finished"
