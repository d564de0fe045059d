"""What the trackers that write files share: no repeats, and URLs as folders."""

import json
import os
from pathlib import Path

import fsspec
import numpy as np
import pytest
import tensorboard_backend
import visualdl_backend
from file_faults import cursor_lost
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hub
from hub.plugins import WriteBuffer, to_path
from hub.testing import TrackerContract, wait_until

TRACKERS = ["tensorboard", "visualdl", "jsonl"]


def start(folder, trackers=TRACKERS, **arguments):
    options = {name: {"dir": folder} for name in trackers}
    arguments = {"id": "r", "resume": True, "finish_timeout": 120} | arguments
    return hub.init(report_to=trackers, options=options, **arguments)


def log(run, steps, value=1):
    for step in steps:
        run.log({"train/loss": value, "phase": "train"}, step)


def losses(tracker, folder):
    if tracker == "jsonl":
        lines = Path(folder, "training_logs.jsonl").read_text().splitlines()
        return [(line["data"]["step"], line["data"]["value"]) for line in map(json.loads, lines)]
    backend = tensorboard_backend if tracker == "tensorboard" else visualdl_backend
    return backend.scalars("r", folder)["train/loss"]


def steps_of_text(tracker, key, folder="runs"):
    if tracker == "visualdl":
        return [step for step, _ in visualdl_backend.texts("r", folder)[key]]
    run = str(tensorboard_backend.folder("r", folder))
    server = plugin_event_accumulator.EventAccumulator(run, {"tensors": 0}).Reload()
    return [text.step for text in server.Tensors(f"{key}/text_summary")]


@pytest.mark.parametrize("tracker", ["tensorboard", "visualdl"])
def test_neither_a_killed_courier_nor_a_replay_repeats_anything(tracker):
    with start("runs", [tracker]) as run:
        log(run, range(3))
        with cursor_lost(run, tracker):
            log(run, range(3, 5))
            run.log_params({"late": 1})
            log(run, range(5, 9))
    with start("runs", [tracker], from_step=6) as run:
        log(run, range(7, 10), 2)
    for _ in range(2):
        assert losses(tracker, "runs") == [(step, 1 + (step > 6)) for step in range(10)]
        assert steps_of_text(tracker, "phase") == [*range(10)]
        assert steps_of_text(tracker, "config") == [4]
        TrackerContract().sync(run.dir, "--from-start")


def test_a_record_stays_unchecked_until_it_has_come_again():
    """Or a second death, after some other record was written first, would repeat it."""
    buffer = WriteBuffer("runs", state := {})
    buffer.found(b"old", 1)
    buffer.found(b"never comes", 1)
    buffer.add(b"new", 0)
    buffer.flush(bytes.decode)
    buffer.add(b"old", 1)
    buffer.flush(bytes.decode)
    assert "checked" not in state
    buffer.close(bytes.decode)
    assert state["checked"] == "new"


def test_rows_that_were_written_ahead_of_the_cursor_are_not_written_again():
    rows = [hub.Metrics(time=n, step=n, values={}, segment="s", offset=n) for n in range(1, 5)]
    state = {}
    first = WriteBuffer("runs", state)
    first.new_rows(rows[:3])
    assert WriteBuffer("runs", state).new_rows(rows) == rows
    first.flush(len)
    assert WriteBuffer("runs", state).new_rows(rows[1:]) == rows[3:]


def test_a_run_in_s3_outlasts_an_outage_killed_couriers_and_a_resume(s3):
    with start(f"{s3.url}/runs", name="first", config={"lr": 0.5}) as run:
        log(run, range(3))
        assert run.flush(120)
        s3.fault = 500, "InternalError"
        log(run, range(3, 6))
        wait_until(lambda: s3.faulted > 6)
        assert not run.flush(0)
        s3.fault = None
        with cursor_lost(run, "tensorboard"), cursor_lost(run, "visualdl"):
            log(run, range(6, 9))
    with start(Path(s3.url, "runs"), name="second", config={"lr": 0.25}, from_step=6) as run:
        log(run, range(7, 10), 2)

    assert os.listdir() == ["hub_runs"]
    curve = [(step, 1 + (step > 6)) for step in range(10)]
    board = EventAccumulator(f"{s3.url}/runs/first@r").Reload()
    assert [(point.step, point.value) for point in board.Scalars("train/loss")] == curve
    s3.download(Path())
    assert sorted(os.listdir("runs")) == ["first@r", "training_logs.jsonl"]
    assert losses("visualdl", "runs") == curve
    assert losses("jsonl", "runs") == [*curve[:7], (7, 1), (8, 1), *curve[7:]]
    for backend in (tensorboard_backend, visualdl_backend):
        assert backend.hparams("r") == {"lr": 0.25}


def test_a_long_run_in_s3_takes_few_uploads_and_starts_new_event_files(s3):
    noise = np.random.default_rng(0).integers(0, 256, (1000, 1000, 3))
    with start(f"{s3.url}/runs", ["tensorboard"]) as run:
        run.log_image("noise", noise, 0)
        assert run.flush(120)
        for step in range(500):
            run.log({"train/loss": 1, **dict.fromkeys(map(str, range(99)), 0)}, step)
    assert len(s3.keys()) >= 2
    assert len(s3.uploads) < 25  # There are 50 batches.
    s3.download(Path())
    assert losses("tensorboard", "runs") == [(step, 1) for step in range(500)]


def test_runs_share_a_loss_file_in_s3_and_a_dead_writers_lock_goes(s3):
    s3.client.put_object(Bucket=s3.bucket, Key=".training_logs.jsonl.lock", Body=b"1000 dead")
    runs = [start(s3.url, ["jsonl"], id=id) for id in "ab"]
    for first in (0, 100):
        for index, run in enumerate(runs):
            log(run, range(first + index, first + 100, 2))
            run.flush(0)
        assert all(run.flush(120) for run in runs)
    assert s3.keys() == ["training_logs.jsonl"]
    s3.download(Path())
    assert sorted(losses("jsonl", ".")) == [(step, 1) for step in range(200)]


@pytest.mark.parametrize("fault", [(403, "AccessDenied"), None])
def test_a_refusal_or_a_misspelt_bucket_stops_with_the_cause(s3, warnings_of_hub, fault):
    s3.fault = fault
    with start("s3://misspelt/runs", ["tensorboard"]) as run:
        log(run, [0])
        wait_until(warnings_of_hub)
    assert "tensorboard stopped: cannot write s3://misspelt/runs" in warnings_of_hub()[0]
    assert ("AccessDenied" if fault else "bucket does not exist") in warnings_of_hub()[0]
    s3.fault = None
    assert "misspelt" not in str(s3.client.list_buckets())


def test_memory_is_that_of_the_training_process(tmp_path):
    url = f"memory://{tmp_path.name}/runs"
    for from_step, steps in ((None, range(4)), (2, [3, 4])):
        with start(url, from_step=from_step, config={"lr": 1}) as run:
            log(run, steps)
            assert run.flush()
    assert os.listdir() == ["hub_runs"]
    fsspec.filesystem("memory").get(url, "runs", recursive=True)
    for tracker in ("tensorboard", "visualdl"):
        assert losses(tracker, "runs") == [(step, 1) for step in range(5)]
    assert [step for step, _ in losses("jsonl", "runs")] == [0, 1, 2, 3, 3, 4]


def test_a_file_url_is_a_local_folder(tmp_path):
    with start(f"file://{tmp_path}/out", ["jsonl"]) as run:
        log(run, [0])
    assert losses("jsonl", "out") == [(0, 1)]


@pytest.mark.parametrize("tracker", TRACKERS)
@pytest.mark.parametrize(
    ("url", "remedy"), [("oci://b/runs", "pip install ocifs"), ("s4://b", "no driver for s4://")]
)
def test_a_url_without_its_driver_is_refused_with_the_remedy(tracker, url, remedy):
    with pytest.raises(hub.SelectionError, match=remedy):
        start(url, [tracker])


@pytest.mark.parametrize(
    "url", ["memory:/a", "file://memory://a", "simplecache::memory://a", "zip://a::memory://b"]
)
def test_a_saved_url_in_a_form_that_a_sync_does_not_check_is_not_opened(url):
    with pytest.raises(hub.StopError, match="not a plain URL"):
        to_path(url)


def test_a_url_is_refused_as_the_folder_of_the_journal():
    with pytest.raises(hub.HubError, match="local or mounted folder"):
        hub.init(report_to="none", dir="memory://runs")
    assert not os.listdir()
