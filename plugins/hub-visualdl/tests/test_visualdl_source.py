import io
import itertools
import wave
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import visualdl_backend as backend
from file_sources import FileSource, curve, steps

import hub
from hub.testing import SourceContract
from hub_visualdl.records import LENGTH, frame, values

_numbers = itertools.count()


def writer_of(folder, file_name=None, **arguments):
    """Two writers within a second would have one file."""
    from visualdl import LogWriter  # Importing it writes to the home folder.

    name = file_name or f"vdlrecords.{1_700_000_000 + next(_numbers)}.log"
    return LogWriter(str(folder), file_name=name, **arguments)


def records(path):
    return list(values(io.BytesIO(path.read_bytes())))


def imported():
    (report,) = hub.import_runs("store")
    return report, hub.read_run(report.id)


class TestContract(FileSource, SourceContract):
    source = sdk = "visualdl"
    imports_writer = "from visualdl import LogWriter as Writer"
    keeps = ("name", "project", "times", "params", "text", "image", "histogram", "audio")

    def write_run(self, run):
        with writer_of(f"store/{run.project}/{run.name}") as writer:
            self._add_rows(writer, run.rows)
            if run.params:
                writer.add_hparams(run.params, [])
            for kind, logged in run.other.items():
                key, value, step = logged.key, logged.value, logged.step
                if kind == "text":
                    writer.add_text(key, value, step)
                elif kind == "image":
                    with PIL.Image.open(value) as image:
                        writer.add_image(key, np.array(image), step)
                elif kind == "histogram":
                    writer.add_histogram(key, value, step)
                else:
                    with wave.open(str(value)) as file:
                        writer.add_audio(key, np.zeros(file.getnframes()), step, 8000)

    def grow_run(self, run, rows):
        with writer_of(f"store/{run.project}/{run.name}") as writer:
            self._add_rows(writer, rows)

    def cut_run(self, run):
        (path,) = Path("store", run.project, run.name).iterdir()
        path.write_bytes(path.read_bytes()[:-50])

    def tracker_options(self):
        return {"log_dir": "store"}

    def delete_point(self, run_id, key, step):
        self.remove_last(backend.folder(run_id, "store"), key, step)

    def remove_last(self, folder, key, step):
        found = records(path := backend.shown_file(None, folder))
        del found[max(i for i, (_, v) in enumerate(found) if (v.tag, v.id) == (key, step))]
        path.write_bytes(b"".join(frame(payload) for payload, _ in found))

    def write_points(self, folder, points, **arguments):
        with writer_of(folder, **arguments) as writer:
            for key, step, value in points:
                writer.add_scalar(key, value, step)

    def _add_rows(self, writer, rows):
        for row in rows:
            for key, value in row.values.items():
                writer.add_scalar(key, value, row.step, round(row.time * 1000))


def test_a_restart_within_one_file_abandons_what_it_replaces():
    for points in curve("loss", range(6)), curve("loss", [3, 4], 0.25):
        TestContract().write_points("store", points, file_name="vdlrecords.1.log")
    assert [point.value for point in imported()[1].history("loss")] == [0.5] * 3 + [0.25] * 2


def test_the_display_name_is_kept_and_what_has_no_place_is_counted():
    from visualdl.proto.record_pb2 import Record

    with writer_of("store", display_name="baseline") as writer:
        writer.add_scalars("acc", {"val": 0.5}, 1)
        writer.add_text("config", '{"a": "}123"', 1)
        curve_ = Record(values=[{"tag": "pr", "pr_curve": {"TP": [1]}}])
        writer._get_file_writer().add_record(curve_)  # `add_pr_curve` fails under NumPy 2.
        writer.add_embeddings("words", np.ones((2, 2)), ["a", "b"])
    report, run = imported()
    assert (run.name, steps(run, "acc/val")) == ("baseline", [1])
    assert [each.value for each in run.logged(hub.Text)] == ['{"a": "}123"']
    assert report.left_out == {"PR curves": 1, "embeddings": 1}


@pytest.mark.parametrize(
    ("harmed", "kept", "said"),
    [
        (frame(b"\xff\xff"), [1, 3], "is damaged at byte"),
        (bytes(999), [1], "is damaged at byte"),
        (LENGTH.pack(2**64 - 1), [1], "The limit is 256 MiB"),
        (LENGTH.pack(2**27), [1], "is cut off"),
    ],
    ids=["garbled", "zeros", "huge", "long"],
)
def test_a_damaged_file_gives_what_is_whole(harmed, kept, said):
    TestContract().write_points("store", curve("loss", [1, 2, 3]))
    (path,) = Path("store").iterdir()
    *start, _, third = (frame(payload) for payload, _ in records(path))
    path.write_bytes(b"".join([*start, harmed, third]))
    report, run = imported()
    (problem,) = report.problems
    assert (steps(run, "loss"), said in problem) == (kept, True), problem
