import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
import visualdl_backend as backend
from captured_texts import CapturedTexts
from file_faults import FileFaults

import hub
from hub.testing import TrackerContract, run_python
from hub_visualdl import VisualDLTracker
from hub_visualdl.tracker import Options


class TestContract(FileFaults, CapturedTexts, TrackerContract):
    tracker = "visualdl"
    hides_abandoned = True

    def read_metrics(self, run_id):
        return backend.scalars(run_id)

    def read_params(self, run_id):
        return backend.hparams(run_id)

    def read_times(self, run_id, key):
        return [point.timestamp / 1000 for point in backend.records(run_id, "scalar")[key]]

    def read_text(self, run_id, key):
        return backend.texts(run_id)[key]

    def read_html(self, run_id, key):
        return self.read_text(run_id, key)

    def read_tables(self, run_id, key):
        texts = self.read_text(run_id, key)
        return [json.loads(line) for _, text in texts for line in text.split("\n")]

    def read_audio(self, run_id, key):
        return [(a.id, a.audio.encoded_audio_string) for a in backend.records(run_id, "audio")[key]]

    def read_video(self, run_id, key):
        return self.read_images(run_id, key)

    def read_captured(self, run_id, key):
        return "".join(text for _, text in self.read_text(run_id, key))

    def read_images(self, run_id, key):
        return [(i.id, i.image.encoded_image_string) for i in backend.records(run_id, "image")[key]]

    def read_histograms(self, run_id, key):
        return [(h.id, sum(h.histogram.hist)) for h in backend.records(run_id, "histogram")[key]]


class Board:
    """What VisualDL's server would answer, from the reader and the functions that it uses."""

    def __init__(self):
        from visualdl import LogReader
        from visualdl.server import data_manager, lib

        self.lib = lib
        data_manager.default_data_manager.__init__()  # All readers share it.
        self.reader = LogReader(logdir=os.path.abspath("runs"))

    def curve(self, tag):
        self.lib.get_components(self.reader)
        (run,) = self.lib.get_runs(self.reader)
        return [(step, value) for _, step, value in self.lib.get_scalar(self.reader, run, tag)]

    def hparams(self):
        (row,) = self.lib.get_hparam_list(self.reader)
        return row["hparams"], row["metrics"]


def test_the_server_shows_all_of_a_run_that_crashed_and_was_resumed():
    with hub.init(id="r", name="first", config={"lr": 0.5}, report_to="visualdl") as run:
        for step in range(1, 8):
            run.log({"train/loss": 1, "note": "old"}, step)
        run.finish("failed")
    running = Board()
    resumed = {"id": "r", "name": "second", "resume": True, "report_to": "visualdl"}
    with hub.init(config={"lr": 0.25}, from_step=4, **resumed) as run:
        for step in range(5, 9):
            run.log({"train/loss": 2}, step)
    with hub.init(**resumed) as run:
        run.log({"eval/loss": 3, "test/loss": 4}, 8)

    assert running.curve("test/loss") == [(8, 4)]
    assert running.curve("train/loss").count((1, 1)) == 1
    board = Board()
    assert board.curve("train/loss") == [(step, 1 + (step > 4)) for step in range(1, 9)]
    assert board.hparams() == ({"lr": 0.25}, {"train/loss": 2, "eval/loss": 3, "test/loss": 4})
    texts = backend.texts("r")
    assert texts["note"] == [(step, "old") for step in range(1, 5)]
    assert [(s, json.loads(text)) for s, text in texts["config"]] == [
        (0, {"lr": 0.5}),
        (4, {"lr": 0.25}),
    ]


def test_hparams_of_any_type_and_late_ones_are_shown_and_a_running_server_reads_on():
    config = {"amp": True, "sizes": [1, 2], "no": None, "seed": 2**64, "clip": math.inf, "n": 3}
    with hub.init(report_to="visualdl", config=config) as run:
        run.log({"x": 1})
        assert run.flush(90)
        running = Board()
        run.log_params({"late": "yes"})
        run.log({"x": 2, "y": 3})
    assert running.curve("x") == [(0, 1), (1, 2)]
    shown = {"amp": "true", "sizes": "[1, 2]", "no": "null", "seed": str(2**64), "n": 3}
    assert Board().hparams() == (shown | {"clip": "Infinity", "late": "yes"}, {"x": 2, "y": 3})


def test_a_key_of_two_kinds_and_visualdls_own_tags_harm_nothing():
    for _ in range(2):
        with hub.init(id="r", resume=True, report_to="visualdl", config={"lr": 1}) as run:
            run.log({"w": 1, "hparam": 2, "config": 3, "a%b": 4, "a/b": 5, "huge": 1e300}, 0)
            run.log_histogram("w", [1, 2])
            run.log_image("w", np.eye(2))
            run.log_text("w", "text")
    scalars = {tag.split("--")[0]: points for tag, points in backend.scalars("r").items()}
    values = {"w": 1, "hparam (scalar)": 2, "config (scalar)": 3, "apctb": 4, "a/b": 5}
    assert scalars == {tag: [(0, v)] * 2 for tag, v in (values | {"huge": math.inf}).items()}
    for kind in ("histogram", "image", "text"):
        found = {t.split("--")[0]: len(v) for t, v in backend.records("r", kind).items()}
        assert found[f"w ({kind})"] == 2
    assert backend.hparams("r") == {"lr": 1}


def test_captions_and_a_tables_images_are_shown_and_a_resume_keeps_system_use():
    asked = {"report_to": "visualdl", "capture": {"system": ["visualdl"]}}
    with hub.init(id="r", **asked) as run:
        run.log_image("digit", np.eye(2), 0, caption="one")
        run.log_table("seen", [{"in": hub.Media("image", np.eye(2), {"caption": "eye"})}], 0)
        run.log({"x": 1}, 5)
        run._recorder.record(hub.System(time=run.info.created + 60.5, values={"load": 7}))
    hub.init(id="r", resume=True, from_step=0, **asked).finish()
    table = '{"in": "[image 1: eye]"}'
    assert backend.texts("r") == {"digit/caption": [(0, "one")], "seen": [(0, table)]}
    assert backend.records("r", "image").keys() == {"digit", "seen/image 1"}
    scalars = backend.scalars("r")
    assert (scalars["system/load"], "x" in scalars) == ([(60, 7)], False)


def test_a_torn_record_is_cut_off_before_the_run_goes_on():
    for step in range(2):
        with hub.init(id="r", resume=True, report_to="visualdl") as run:
            run.log({"x": step}, step)
        if not step:
            with backend.shown_file("r").open("ab") as file:
                file.write((50).to_bytes(8, "little") + b"\x0a\x30half")
    assert backend.scalars("r") == {"x": [(0, 0), (1, 1)]}


def test_a_script_that_fails_leaves_its_data_and_no_secret(tmp_path):
    script = """
        import sys, hub
        run = hub.init(id="r", report_to="visualdl", config={"s3_secret_key": sys.argv[2]})
        run.log({"x": 1})
        run.flush(90)
        print("visualdl" in sys.modules)
        raise RuntimeError
    """
    assert run_python(script, "--hub_token", "hunter2", exit_code=1).stdout == "False\n"
    assert backend.scalars("r") == {"x": [(0, 1)]}
    assert backend.hparams("r") == {"s3_secret_key": "***"}
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("options", "trainers", "folder"),
    [({}, None, "runs"), ({}, "t", "t"), ({"dir": "d"}, "t", "d"), ({"log_dir": "l"}, "t", "l")],
)
def test_the_option_wins_over_the_trainers_folder(options, trainers, folder):
    with hub.init(report_to="none") as run:
        run.info.start.log_dir = trainers
        prepared = VisualDLTracker().hub_prepare(run.info, Options(**options))
    assert prepared.settings.log_dir == os.path.abspath(folder)


def test_an_unwritable_folder_is_named_with_the_remedy(warnings_of_hub):
    Path("runs").write_text("a file, which not even root can write into")
    with hub.init(report_to="visualdl") as run:
        run.log({"x": 1})
    assert "cannot write" in warnings_of_hub()[0]
    assert "choose another log_dir" in warnings_of_hub()[0]
