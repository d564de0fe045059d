import json
import math
import re
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest
from file_faults import courier, full_disk

import hub
from hub.testing import wait_until

FILE = Path("out/training_logs.jsonl")


def start(**options):
    return hub.init(report_to="jsonl", options={"jsonl": {"dir": "out"} | options})


def read(path=FILE):
    text = path.read_text()
    assert text.endswith("\n")
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


def points(path=FILE):
    return [(line["name"], line["data"]["step"], line["data"]["value"]) for line in read(path)]


def log_losses(run, steps):
    for step in steps:
        run.log({"train/loss": step / 2}, step)


def losses(steps):
    return [("training_loss", step, step / 2) for step in steps]


def sync(*arguments):
    subprocess.run([sys.executable, "-m", "hub", "sync", *arguments], check=True)


def test_a_line_has_the_exact_shape_and_the_local_time_of_the_call(monkeypatch):
    monkeypatch.setenv("TZ", "XXX-9")
    monkeypatch.setenv("HUB_OFFLINE", "1")
    times = iter([1_777_604_400.123456, 1_777_604_401.0])  # 03:00 UTC.
    monkeypatch.setattr("hub.run.recorder.time", lambda: next(times, 1_777_604_402.0))
    with start() as run:
        run.log({"train/loss": 2.31, "train/epoch": 0.9999, "train/learning_rate": 0.1}, 5)
        run.log({"eval/loss": 3}, 6)
    sync()
    assert FILE.read_text() == (
        '{"data": {"epoch": 1.0, "step": 5, "timestamp": "2026-05-01T12:00:00.123456",'
        ' "value": 2.31}, "name": "training_loss"}\n'
        '{"data": {"epoch": null, "step": 6, "timestamp": "2026-05-01T12:00:01.000000",'
        ' "value": 3.0}, "name": "validation_loss"}\n'
    )


def test_every_loss_gets_a_line_and_nothing_else_does():
    with start() as run:
        run.log({"train/loss": 1, "eval/loss": 2, "eval/accuracy": 0.5, "test/loss": 9}, 1)
        run.log({"eval/news_loss": 3, "eval/a/loss": 4, "eval/loss/dataloader_idx_1": 5}, 2)
        run.log({"eval/lossy": 9, "eval/gloss": 9, "train/loss_scale": 9, "note": "text"}, 2)
        run.log({"train/train_loss": 6}, 3)
        run.log({"train/train_loss": 9, "train/train_runtime": 9}, 3)
        run.log({"train/train_loss_step": 7, "train/train_loss_epoch": 9, "eval/loss_epoch": 8}, 4)
    assert points() == [
        ("training_loss", 1, 1),
        ("validation_loss", 1, 2),
        ("validation_loss/news", 2, 3),
        ("validation_loss/a", 2, 4),
        ("validation_loss/dataloader_idx_1", 2, 5),
        ("training_loss", 3, 6),
        ("training_loss", 4, 7),
        ("validation_loss", 4, 8),
    ]


def test_non_finite_values_are_strings_and_a_non_finite_epoch_is_unknown():
    with start() as run:
        for value in (math.nan, math.inf, -math.inf):
            run.log({"train/loss": value, "train/epoch": value})
        run.log({"train/loss": 1, "epoch": 2 / 3})
    assert [(line["data"]["value"], line["data"]["epoch"]) for line in read()] == [
        ("NaN", None),
        ("Infinity", None),
        ("-Infinity", None),
        (1, 0.67),
    ]


def test_an_epoch_holds_for_its_step_alone_and_outlasts_a_courier():
    with start() as run:
        run.log({"train/epoch": 1.5}, 1)
        assert run.flush()
        courier("jsonl").kill()
        run.log({"eval/loss": 1}, 1)
        run.log({"eval/loss": 1}, 2)
    assert [line["data"]["epoch"] for line in read()] == [1.5, None]


def test_all_metrics_keeps_names_apart_and_each_on_one_line():
    odd = 'a\n"b"\u2028\x1b[2J'
    with start(all_metrics=True) as run:
        run.log({"train/loss": 1, "training_loss": 2, "eval/accuracy": 3, odd: 4}, 0)
    first, second, *rest = points()
    assert first == ("training_loss", 0, 1)
    assert re.fullmatch(r"_training_loss--\w{8}", second[0])
    assert rest == [("eval/accuracy", 0, 3), (odd, 0, 4)]
    assert "\x1b" not in FILE.read_text()


def test_without_a_trainer_the_file_is_in_the_runs_folder_wherever_that_goes(monkeypatch):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with hub.init(report_to="jsonl", options={"jsonl": {"filename": "my losses.jsonl"}}) as run:
        log_losses(run, [1])
    shutil.move(run.dir, "moved")
    sync("moved")
    assert points(Path("moved/my losses.jsonl")) == losses([1])
    assert not run.dir.exists()


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"filename": ""}, "Give a name"),
        ({"filename": ".."}, "Give a name"),
        ({"filename": "logs/a.jsonl"}, "its folder as the option dir"),
        ({"dir": "a\0"}, "Give a folder"),
        ({"file_name": "a"}, "Did you mean 'filename'"),
    ],
)
def test_bad_options_are_refused_at_init(options, remedy):
    with pytest.raises(hub.OptionError, match=remedy):
        start(**options)


@pytest.mark.parametrize("block", [lambda: Path("out").touch(), lambda: FILE.mkdir(parents=True)])
def test_a_path_that_cannot_be_written_loses_nothing(block, warnings_of_hub):
    block()
    with start() as run:
        log_losses(run, [1])
    assert any("choose another dir or filename" in text for text in warnings_of_hub())
    Path("out").rename("in the way")
    sync()
    assert points() == losses([1])


def test_runs_at_the_same_time_share_the_file_and_a_replay_repeats_nothing():
    runs = [start(), start()]
    for first in range(0, 3000, 500):
        for index, run in enumerate(runs):
            log_losses(run, range(first + index, first + 500, 2))
            run.flush(0)
    for run in runs:
        run.finish()
    assert sorted(points()) == losses(range(3000))
    whole = FILE.read_bytes()
    sync("--from-start")
    assert FILE.read_bytes() == whole


def test_a_file_that_a_reader_moves_away_is_begun_anew():
    with start() as run:
        log_losses(run, [1, 2])
        assert run.flush()
        FILE.rename("taken")
        log_losses(run, [3])
    assert (points(Path("taken")), points()) == (losses([1, 2]), losses([3]))


@pytest.mark.parametrize(
    ("found", "kept"),
    [
        ("a note without an end", ["a note without an end"]),
        ('{"data": {"epoch": 1}, "name": "x"}', ['{"data": {"epoch": 1}, "name": "x"}']),
        ('whole\n{"data": {"epoch": 7.0, "st', ["whole"]),
    ],
)
def test_another_runs_torn_line_goes_and_anything_else_stays(found, kept):
    FILE.parent.mkdir()
    FILE.write_text(found)
    with start() as run:
        log_losses(run, [1])
    *before, last = FILE.read_text().splitlines()
    assert (before, json.loads(last)["data"]["step"]) == (kept, 1)


@pytest.mark.parametrize("unwritten", [0, 1, 150])
def test_a_courier_killed_before_it_saved_its_cursor_repeats_and_tears_nothing(unwritten):
    with start() as run:
        log_losses(run, range(3))
        assert run.flush()
        (cursor,) = run.dir.glob("delivery/*/cursor.json")
        earlier = cursor.read_bytes()
        log_losses(run, range(3, 8))
        assert run.flush()
        whole, victim = FILE.read_bytes(), courier("jsonl")
        victim.suspend()
        cursor.write_bytes(earlier)
        FILE.write_bytes(whole[: len(whole) - unwritten])
        victim.kill()
        log_losses(run, [8])
    assert FILE.read_bytes().startswith(whole)
    assert points() == losses(range(9))


def test_couriers_killed_at_work_repeat_and_tear_nothing():
    with start() as run:
        for first in (0, 10_000):
            assert run.flush()
            victim, size = courier("jsonl"), FILE.stat().st_size
            log_losses(run, range(first, first + 10_000))
            wait_until(lambda size=size: FILE.stat().st_size > size)
            victim.kill()
    assert points() == losses(range(20_000))


def test_a_full_disk_leaves_whole_lines_and_the_rest_follows_once(warnings_of_hub):
    with start() as run:
        log_losses(run, range(50))
        assert run.flush()
        with full_disk("jsonl", FILE.stat().st_size + 300):
            log_losses(run, range(50, 60))
            wait_until(lambda: any("cannot write" in text for text in warnings_of_hub()))
            wait_until(lambda: FILE.read_bytes().count(b"\n") == 52 and FILE.read_bytes()[-1] == 10)
    assert points() == losses(range(60))
    stamps = [datetime.fromisoformat(line["data"]["timestamp"]) for line in read()]
    assert [stamp.timestamp() for stamp in stamps] == pytest.approx(
        [point.time for point in hub.read_run(run.id).history("train/loss")], abs=1e-5, rel=0
    )
