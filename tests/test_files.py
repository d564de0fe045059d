import collections
import os
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import hub


def logged(run, kind):
    return [event for event in hub.read_run(run.id).events() if isinstance(event, kind)]


def pixels(png):
    width, height = struct.unpack(">II", png[16:24])
    rows = np.frombuffer(zlib.decompress(png[png.index(b"IDAT") + 4 :]), np.uint8)
    return rows.reshape(height, -1)[:, 1:].reshape(height, width, -1)


GREY = np.array([[0, 51], [255, 102]] * 3)
COLOUR = np.stack([GREY, 255 - GREY, GREY], axis=-1).repeat(3, axis=1)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (GREY, GREY[..., None]),
        (GREY / 255, GREY[..., None]),
        (GREY / 127.5 - 1, GREY[..., None]),
        (np.ma.masked_less(np.where(GREY, GREY, -9999), 0), GREY[..., None]),
        (np.ma.masked_less(np.where(GREY == 255, -9, GREY // 99), 0), GREY[..., None] == 102),
        (np.ma.masked_array(GREY / 255, GREY == 51), np.where(GREY == 51, 0, GREY)[..., None]),
        (np.where(GREY == 51, np.nan, GREY / 127.5 - 1), np.where(GREY == 51, 0, GREY)[..., None]),
        (GREY > 60, (GREY[..., None] > 60) * 255),
        (COLOUR.astype(np.uint8), COLOUR),
        (COLOUR.transpose(2, 0, 1)[None] / 255, COLOUR),
    ],
)
def test_arrays_become_png_files(value, expected):
    run = hub.init(report_to="none")
    run.log_image("i", value, 3)
    (image,) = logged(run, hub.Image)
    assert np.array_equal(pixels((run.dir / image.path).read_bytes()), expected)


@pytest.mark.parametrize("value", [np.ones((5, 5, 5)), "absent.png", __file__, object(), None])
def test_what_is_no_image_is_dropped_with_one_warning(value, warnings_of_hub):
    run = hub.init(report_to="none")
    run.log_image("i", value)
    run.log_image("i", value)
    assert logged(run, hub.Image) == []
    assert len(warnings_of_hub()) == 1


@pytest.mark.parametrize("values", [[1, 2, 2, 7], [3.0] * 4, [1e300] * 4, [0, 0, 0, 5e-324]])
def test_a_histogram_counts_the_finite_values(values):
    run = hub.init(report_to="none")
    run.log_histogram("h", [*values, np.nan, np.inf])
    (histogram,) = logged(run, hub.Histogram)
    assert (sum(histogram.counts), histogram.min, histogram.max) == (4, min(values), max(values))
    assert histogram.edges[0] <= histogram.min <= histogram.max <= histogram.edges[-1]
    assert histogram.sum == sum(values)


MASKED = np.ma.masked_equal([1, -9999, 3], -9999)


@pytest.mark.parametrize("value", [MASKED, [MASKED], [[MASKED]], list(MASKED), MASKED / 1])
def test_a_histogram_leaves_masked_entries_out(value):
    run = hub.init(report_to="none")
    run.log_histogram("h", value)
    (histogram,) = logged(run, hub.Histogram)
    assert (sum(histogram.counts), histogram.min, histogram.sum) == (2, 1, 4)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-3, 1e4), (1e150, 0)])
def test_a_large_array_is_binned_as_numpy_would(scale, shift):
    values = np.random.default_rng(0).normal(size=200_000)
    run = hub.init(report_to="none")
    run.log_histogram("h", values * scale + shift)
    (histogram,) = logged(run, hub.Histogram)
    counts, edges = np.histogram(values, 64)
    assert histogram.counts == counts.tolist()
    assert histogram.edges == pytest.approx(edges * scale + shift, rel=1e-12)


def test_an_artifact_that_is_not_there_is_an_error():
    with pytest.raises(hub.UsageError, match="no such file or folder"):
        hub.init(report_to="none").log_artifact("absent")


def test_a_folder_is_copied_through_links_but_not_into_itself(fakes):
    Path("project/code").mkdir(parents=True)
    Path("weights").write_text("w")
    Path("project/code/linked").symlink_to(Path("weights").absolute())
    Path("project/code/loop").symlink_to("..")
    with hub.init(report_to="notebook", dir="project/hub_runs") as run:
        run.log_artifact("project", aliases="best", metadata={"acc": np.float32(0.5)})
    assert fakes.calls(run.id, "artifact") == [
        ["project", {"code/linked": "w"}, ["best"], {"acc": 0.5}]
    ]


def test_a_file_whose_copy_would_fill_the_disk_is_sent_from_where_it_lies(
    fakes, monkeypatch, warnings_of_hub
):
    Path("big").write_bytes(b"x" * 900)
    usage = collections.namedtuple("Usage", "free")(1_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with hub.init(report_to="notebook") as run:
        run.log_artifact("big")
    assert fakes.calls(run.id, "artifact")[0][1] == {"big": "x" * 900}
    assert not (run.dir / "files").exists()
    assert "is not copied" in warnings_of_hub()[0]


def test_a_file_that_was_not_copied_is_skipped_if_it_changed(fakes, warnings_of_hub):
    fakes.fault("retry")
    with hub.init(report_to="notebook") as run:
        for name in ("same", "changed"):
            Path(name).write_text("old")
            run.log_artifact(name, copy=False)
        Path("changed").write_text("new")
        os.utime("changed", (1, 1))
        fakes.fault(None)
    assert [call[:2] for call in fakes.calls(run.id, "artifact")] == [["same", {"same": "old"}]]
    assert not (run.dir / "files").exists()
    assert any("changed after it was logged" in warning for warning in warnings_of_hub())
