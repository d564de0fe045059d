import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorboard_backend as backend
from captured_texts import CapturedTexts
from file_faults import FileFaults
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.summary.writer.record_writer import RecordWriter

import hub
from hub.testing import TrackerContract, wait_until
from hub_tensorboard.records import frame, payloads


class TestContract(FileFaults, CapturedTexts, TrackerContract):
    tracker = "tensorboard"
    hides_abandoned = True

    def read_metrics(self, run_id):
        return backend.scalars(run_id)

    def read_params(self, run_id):
        return backend.hparams(run_id)

    def read_times(self, run_id, key):
        return [point.wall_time for point in backend.events(run_id).Scalars(key)]

    def read_text(self, run_id, key):
        return backend.texts(run_id)[f"{key}/text_summary"]

    def read_html(self, run_id, key):
        return self.read_text(run_id, key)

    def read_tables(self, run_id, key):
        return backend.table(run_id, key)

    def read_audio(self, run_id, key):
        return [(a.step, a.encoded_audio_string) for a in backend.events(run_id).Audio(key)]

    def read_video(self, run_id, key):
        return self.read_images(run_id, key)

    def read_captured(self, run_id, key):
        return "".join(backend.rendered(text, "code")[0] for _, text in backend.texts(run_id)[key])

    def read_images(self, run_id, key):
        return [(i.step, i.encoded_image_string) for i in backend.events(run_id).Images(key)]

    def read_histograms(self, run_id, key):
        histograms = backend.events(run_id).Histograms(key)
        return [(each.step, sum(each.histogram_value.bucket)) for each in histograms]


def test_a_resumed_run_is_one_clean_curve_for_the_servers_loader_too():
    for from_step, steps, value in ((None, range(1, 8), 1), (4, range(5, 9), 2), (6, [7], 3)):
        arguments = {"id": "r", "resume": True, "from_step": from_step, "name": f"try {value}"}
        with hub.init(report_to="tensorboard", **arguments) as run:
            for step in steps:
                run.log({"loss": value}, step)
    expected = [(1, 1), (2, 1), (3, 1), (4, 1), (5, 2), (6, 2), (7, 3)]
    assert backend.scalars("r")["loss"] == expected
    reader = plugin_event_accumulator.EventAccumulator(str(backend.folder("r")), {"tensors": 0})
    assert [point.step for point in reader.Reload().Tensors("loss")] == list(range(1, 8))


def test_hparams_show_the_latest_of_all_params_of_all_attempts():
    with hub.init(report_to="tensorboard", config={"lr": 0.5, "sizes": [1, 2], "no": None}) as run:
        run.flush()
        run.log_params({"clip": float("inf"), "amp": True})
        run.log({"x": 1})
        run.log_params({"late": 1})
    shutil.rmtree(run.dir)
    hub.init(id=run.id, resume=True, report_to="tensorboard", config={"lr": 0.25}).finish()
    expected = {"lr": 0.25, "sizes": "[1, 2]", "no": "null", "clip": "Infinity", "amp": True}
    assert backend.hparams(run.id) == expected | {"late": 1}
    server = plugin_event_accumulator.EventAccumulator(str(backend.folder(run.id))).Reload()
    assert server.PluginTagToContent("hparams") == backend.events(run.id).PluginTagToContent(
        "hparams"
    )
    texts = backend.events(run.id).Tensors("config/text_summary")
    assert b'"lr": 0.25' in texts[-1].tensor_proto.string_val[0]


@pytest.mark.parametrize(
    ("options", "folder"), [({}, "from env"), ({"log_dir": Path("a")}, "a"), ({"dir": "b"}, "b")]
)
def test_the_option_wins_over_the_variable(monkeypatch, options, folder):
    monkeypatch.setenv("TENSORBOARD_LOGGING_DIR", "from env")
    with hub.init(report_to="tensorboard", options={"tensorboard": options}) as run:
        run.log({"x": 1})
    assert backend.scalars(run.id, folder) == {"x": [(0, 1)]}
    assert os.path.abspath(folder) in run.links()["tensorboard"]


def test_after_its_folder_is_deleted_later_points_can_still_be_read(warnings_of_hub):
    with hub.init(report_to="tensorboard") as run:
        run.log({"x": 1})
        assert run.flush(90)
        shutil.rmtree("runs")
        run.log({"x": 2})
    assert backend.scalars(run.id) == {"x": [(1, 2)]}
    assert "--from-start" in warnings_of_hub()[0]


def test_a_key_of_several_kinds_gets_a_tag_for_each_in_every_attempt():
    with hub.init(id="r", report_to="tensorboard") as run:
        run.log({"w": 1})
    shutil.rmtree(run.dir)
    with hub.init(id="r", resume=True, report_to="tensorboard") as run:
        run.log_histogram("w", [1, 2])
        run.log_image("w", np.eye(2))
    tags = backend.events("r").Tags()
    found = [
        tag.split("--")[0] for kind in ("scalars", "histograms", "images") for tag in tags[kind]
    ]
    assert found == ["w", "w (histogram)", "w (image)"]


def test_captions_and_a_tables_images_are_shown_and_a_resume_keeps_system_use():
    asked = {"report_to": "tensorboard", "capture": {"system": ["tensorboard"]}}
    with hub.init(id="r", **asked) as run:
        run.log_image("digit", np.eye(2), 0, caption="*one* <b>")
        picture = hub.Media("image", np.eye(2), {"caption": "eye"})
        run.log_table("seen", [{"in": picture}, {"in": picture}], 0)
        run.log({"x": 1, "system/load": 2}, 5)
        run._recorder.record(hub.System(time=run.info.created + 60.5, values={"load": 7}))
    hub.init(id="r", resume=True, from_step=0, **asked).finish()
    ((_, caption),) = backend.texts("r")["digit/caption/text_summary"]
    assert backend.rendered(caption, "p") == ["*one* <b>"]
    assert backend.table("r", "seen") == [{"in": f"[image {n}: eye]"} for n in (1, 2)]
    (images,) = backend.events("r").Tensors("seen/images")
    assert [data[:4] for data in images.tensor_proto.string_val[2:]] == [b"\x89PNG"] * 2
    scalars = {tag.split("--")[0]: points for tag, points in backend.scalars("r").items()}
    assert (scalars["system/load (system)"], "x" in scalars) == ([(60, 7)], False)


def test_records_are_framed_as_by_tensorboards_own_writer():
    file, written = io.BytesIO(), [b"a", bytes(range(256)) * 3]
    for payload in written:
        RecordWriter(file).write(payload)
    assert b"".join(map(frame, written)) == file.getvalue()
    assert list(payloads(io.BytesIO(file.getvalue()[:-1]))) == written[:1]


def test_an_unwritable_folder_is_one_warning_and_harms_no_other_tracker(
    mlflow_store, warnings_of_hub
):
    Path("runs").write_text("a file, which not even root can write into")
    with hub.init(report_to="tensorboard,mlflow") as run:
        run.log({"x": 1})
        wait_until(warnings_of_hub)
        run.log({"x": 2})
        assert not run.flush()
        (warning,) = warnings_of_hub()
    assert "tensorboard stopped: cannot write" in warning
    assert mlflow_store.history(run.id, "x") == [(0, 1), (1, 2)]
