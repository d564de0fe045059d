import io
import itertools
import math
import struct
import time
import wave
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tensorboard_backend as backend
import tensorboardX
import torch
from file_sources import FileSource, curve, steps
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

import hub
from hub.testing import SourceContract
from hub.testing.tools import run_python
from hub_tensorboard.plain_scalars import PlainScalars
from hub_tensorboard.records import checksum_of, frame, payloads

TENSORFLOW = Path(__file__).parent / "data" / "tensorflow"
_numbers = itertools.count()


def of_tensorboardx(folder, **arguments):
    """Two of its writers within a second would have one file."""
    return tensorboardX.SummaryWriter(folder, filename_suffix=f".{next(_numbers)}", **arguments)


either_writer = pytest.mark.parametrize("writer_of", [SummaryWriter, of_tensorboardx])


def imported(place="store"):
    reports = hub.import_runs(place)
    return [(report, report.id and hub.read_run(report.id)) for report in reports]


class TestContract(FileSource, SourceContract):
    source = sdk = "tensorboard"
    imports_writer = "from tensorboardX import SummaryWriter as Writer"
    keeps = ("name", "project", "times", "params", "text", "image", "histogram", "audio", "video")

    def write_run(self, run):
        with SummaryWriter(f"store/{run.project}/{run.name}") as writer:
            self._add_rows(writer, run.rows)
            if run.params:
                writer.add_hparams(run.params, {})
            for kind, logged in run.other.items():
                key, value, step = logged.key, logged.value, logged.step
                if kind == "text":
                    writer.add_text(key, value, step)
                elif kind == "image":
                    with PIL.Image.open(value) as image:
                        writer.add_image(key, np.array(image), step, dataformats="HWC")
                elif kind == "histogram":
                    writer.add_histogram(key, np.array(value), step)
                elif kind == "audio":
                    with wave.open(str(value)) as file:
                        writer.add_audio(key, np.zeros(file.getnframes()), step, 8000)
                else:  # `add_video` needs moviepy to make its GIF.
                    gif = {"tag": key, "image": {"encoded_image_string": value.read_bytes()}}
                    writer.file_writer.add_summary(Summary(value=[gif]), step)

    def grow_run(self, run, rows):
        with SummaryWriter(f"store/{run.project}/{run.name}") as writer:
            self._add_rows(writer, rows)

    def cut_run(self, run):
        (path,) = Path("store", run.project, run.name).iterdir()
        path.write_bytes(path.read_bytes()[:-70])

    def tracker_options(self):
        return {"log_dir": "store"}

    def delete_point(self, run_id, key, step):
        self.remove_last(backend.folder(run_id, "store"), key, step)

    def remove_last(self, folder, key, step):
        for path in sorted(Path(folder).iterdir(), reverse=True):
            events = list(map(Event.FromString, payloads(io.BytesIO(path.read_bytes()))))
            for event in events:
                for value in event.summary.value:
                    if (value.tag, event.step) == (key, step):
                        event.summary.value.remove(value)
                        path.write_bytes(b"".join(frame(e.SerializeToString()) for e in events))
                        return

    def write_points(self, folder, points):
        with SummaryWriter(folder) as writer:
            for key, step, value in points:
                writer.add_scalar(key, value, step)

    def _add_rows(self, writer, rows):
        for row in rows:
            for key, value in row.values.items():
                writer.add_scalar(key, value, row.step, row.time)


@either_writer
def test_the_folders_of_add_scalars_and_add_hparams_belong_to_their_run(writer_of):
    with writer_of("store/exp") as writer:
        for step in (1, 2):
            writer.add_scalar("loss", 0.5, step)
            writer.add_scalars("top/acc", {"train": 0.25, "val": 0.75}, step)
        writer.add_hparams({"lr": 0.5}, {"best": 0.75, "loss": 0.25})
        writer.add_hparams({"lr": 0.25}, {"best": 0.5}, **{_name_option(writer): "trial"})
    with writer_of("store/exp/finetuned") as writer:
        writer.add_scalar("loss", 0.5, 1)
    runs = {run.name: run for _, run in imported()}
    assert set(runs) == {"exp", "finetuned", "trial"}
    run, trial = runs["exp"], runs["trial"]
    keys = ("loss", "top/acc/train", "top/acc/val", "best", "hparam/loss")
    assert [steps(run, key) for key in keys] == [[1, 2], [1, 2], [1, 2], [0], [0]]
    assert (run.params, trial.params, trial.parent) == ({"lr": 0.5}, {"lr": 0.25}, run.id)


def _name_option(writer):
    return "run_name" if isinstance(writer, SummaryWriter) else "name"


@either_writer
def test_purge_step_abandons_once_for_all_of_a_runs_writers(writer_of):
    for over, purge_step, value in (range(8), None, 0.5), (range(3, 6), 3, 0.25):
        writers = [writer_of(f"store/{x}", purge_step=purge_step) for x in ("train", "val")]
        for step, writer in itertools.product(over, writers):
            writer.add_scalar("loss", value, step)
        for writer in writers:
            writer.close()
    ((_, run),) = imported()
    for key in ("train/loss", "val/loss"):
        assert [point.value for point in run.history(key)] == [0.5] * 3 + [0.25] * 3


def test_writers_that_ran_side_by_side_abandon_nothing():
    with SummaryWriter("store") as first, SummaryWriter("store") as second:
        for step in range(6):
            first.add_scalar("loss", 0.5, step, time.time() + 1)
        second.add_scalar("loss", 0.25, 3)
    assert steps(imported()[0][1], "loss") == [0, 1, 2, 3, 4, 5, 3]


def test_what_has_no_place_is_counted():
    with SummaryWriter("store") as writer:
        writer.add_scalar("new style", 0.1, 1, new_style=True, double_precision=True)
        writer.add_pr_curve("pr", np.ones(2), np.ones(2), 1)
        writer.add_tensor("raw", torch.ones(2), 1)
        writer.add_embedding(np.ones((2, 2)))
        writer.file_writer.add_event(Event(graph_def=b"graph"))
    ((report, run),) = imported()
    assert report.left_out == {"PR curves": 1, "tensors": 1, "embeddings": 1, "graphs": 1}
    assert run.history("new style")[0].value == 0.1


def test_tensorflows_and_keras_files_are_read_without_tensorflow_or_torch():
    script = f"""
        import sys, hub
        reports = hub.import_runs({str(TENSORFLOW)!r})
        assert [(each.problems, each.left_out) for each in reports] == [
            ([], {{"tensors": 1}}), ([], {{"graphs": 1}})
        ], reports
        assert not {{"tensorflow", "torch"}} & set(sys.modules)
    """
    run_python(script)
    runs = {run.name: run for run in hub.list_runs()}
    run, keras = runs["by_hand"], runs["keras"]
    assert run.params == {"lr": 0.5, "act": "gelu", "amp": True}
    assert [(each.step, each.value) for each in run.history("loss")] == [
        (0, 1),
        (1, 0.75),
        (2, 0.5),
    ]
    assert [each.value for each in run.logged(hub.Text)] == ["héllo"]
    assert [each.key for each in run.logged(hub.Image)] == ["digits/0", "digits/1"]
    assert [each.key for each in run.logged(hub.Audio)] == ["voice"]
    weights, constant = run.logged(hub.Histogram)
    assert (weights.edges, weights.counts, constant.counts) == ([0, 3, 6, 9], [3, 3, 4], [4])
    assert [each.value for each in keras.history("train/epoch_loss")] == [1, 0.75**2, 0.75**4]
    assert steps(keras, "validation/epoch_loss") == [0, 1, 2]


def _huge(length):
    head = struct.pack("<Q", length)
    return head + checksum_of(head)


@pytest.mark.parametrize(
    ("harm", "kept", "said"),
    [
        (lambda record: record[:-5] + b"\xff" + record[-4:], [1, 3], "checksums are wrong: 1"),
        (lambda record: b"\xff" + record[1:], [1, 3], "is damaged at byte"),
        (lambda record: bytes(300_000), [1, 3], "is damaged at byte"),
        (lambda record: frame(b"\xff\xff"), [1, 3], "no valid event"),
        (lambda record: _huge(2**63), [1], "The limit is 256 MiB"),
        (lambda record: _huge(2**27), [1], "is cut off"),
    ],
)
def test_a_damaged_file_gives_what_is_whole(harm, kept, said):
    TestContract().write_points("store", curve("loss", [1, 2, 3]))
    (path,) = Path("store").iterdir()
    *start, second, third = map(frame, payloads(io.BytesIO(path.read_bytes())))
    path.write_bytes(b"".join([*start, harm(second), third]))
    ((report, run),) = imported()
    (problem,) = report.problems
    assert (steps(run, "loss"), said in problem) == (kept, True), problem


def test_a_file_of_something_else_is_named_and_a_large_record_is_read():
    with SummaryWriter("store/good") as writer:
        writer.add_text("long", "x" * 300_000, 1)
        writer.add_scalar("loss", 1, 1)
    Path("store/events.out.tfevents.1.gz").write_bytes(b"not events" * 9)
    (bad, _), (good, _) = imported()
    assert "has no event that can be read" in bad.problems[0]
    assert (good.added, good.problems) == ({"text": 1, "metrics": 1}, [])


def test_hubs_runs_in_a_shared_folder_are_told_from_the_others():
    TestContract().write_points("store", curve("loss", [1]))
    with TestContract().start({"run_dir": "store"}, id="r") as run:
        run.log({"loss": 1}, 2)
    outcomes = [(report.outcome, steps(run, "loss")) for report, run in imported()]
    assert outcomes == [("new", [1]), ("hub's own", [2])]


_VALUES = st.fixed_dictionaries(
    {"tag": st.text("a/é损", max_size=130), "simple_value": st.floats(width=32, allow_nan=False)}
)
_EVENTS = st.builds(
    Event,
    wall_time=st.floats(0, 1e10),
    step=st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300),
    summary=st.builds(Summary, value=st.lists(_VALUES, max_size=2)),
)


@settings(deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(_EVENTS.map(lambda event: event.SerializeToString()) | st.binary(), max_size=5))
def test_the_fast_path_agrees_with_protobuf(given_payloads):
    for payload, row in zip(given_payloads, PlainScalars(str).rows(given_payloads), strict=True):
        if row:
            event = Event.FromString(payload)
            values = {value.tag: value.simple_value for value in event.summary.value}
            assert row == hub.Metrics(time=event.wall_time, step=event.step, values=values)


@pytest.mark.parametrize("step", [0, 1, 128, 2**63 - 1])
def test_the_fast_path_takes_what_torch_writes(step):
    TestContract().write_points("store", [("损失", step, math.inf)])
    (path,) = Path("store").iterdir()
    head, row = PlainScalars(str).rows(list(payloads(io.BytesIO(path.read_bytes()))))
    assert (head, row.step, row.values) == (None, step, {"损失": math.inf})
