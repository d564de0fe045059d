"""The tracker's hooks against a stand-in for the server, and beside the SDK's own uploader."""

import json
import math
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from comet_backend import API_KEY, RefusalError, Server, refusal, uploaded

import hub
from hub.testing import wait_until
from hub_comet import CometTracker, pace, private
from hub_comet.settings import Options

METRIC = "clientlib/batch/logger/experiment/metric"


@pytest.fixture
def server(monkeypatch):
    with Server() as server:
        for name, value in (server.env | {"COMET_START_ONLINE": "true"}).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def open_tracker(server):
    opened = []

    def open_(state=None, options=None, **fields):
        start = hub.events.Start(time=5, host="", pid=0, process_start=0)
        about = {"id": "r", "project": "p", "name": "n", "created": 5, "dir": os.getcwd()}
        run, tracker = hub.RunInfo(**about | fields, start=start), CometTracker()
        settings = tracker.hub_prepare(run, Options(**options or {})).settings
        tracker.hub_open(run, settings, {} if state is None else state)
        opened.append(tracker)
        return tracker

    yield open_
    server.fault = lambda path, body: None
    for tracker in opened:
        tracker.hub_close("running", 9)


def fail(server, error, *, at="", passing=0):
    """The request to a path that ends in `at` fails once, after `passing` of them."""
    left = [passing]

    def fault(path, body):
        if path.endswith(at) and "status-report" not in path:
            left[0] -= 1
            if left[0] == -1:
                raise error

    server.fault = fault


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "hub", *arguments], capture_output=True, text=True)


def row(width=1, step=0):
    return hub.Metrics(time=7, step=step, values={f"m{n}": float(n) for n in range(width)})


def test_a_server_gets_from_hub_what_it_gets_from_the_sdks_uploader(server):
    Path("model").mkdir()
    Path("model/weights.bin").write_bytes(b"\0\1")
    capture = {part: ["comet"] for part in ["git", "versions", "console", "traceback"]}
    config = {"lr": 0.5, "sizes": [1, 2], "none": None, "amp": True, "long": "x" * 2000}
    arguments = {"name": "n", "tags": ["a"], "group": "g", "notes": "why", "config": config}
    with hub.init("p", report_to="comet", capture=capture, finish_timeout=120, **arguments) as run:
        run.log({"loss": 0.25, "nan": math.nan, "train/epoch": 1.5, "note": "hi"}, 3)
        run.log_image("digit", np.eye(4), 3, caption="four")
        run.log_audio("voice", np.zeros(80), 3, sample_rate=8000)
        run.log_table("t", [[hub.Media("image", np.eye(2))]], 3, columns=["picture"])
        run.log_html("<b>", '<p title="a">', 3)
        run.log_histogram("weights", [-5.0] * 3 + [1e-15] + [200.0] * 2, 3)
        run.log_text("model_graph", "Net()", 3)
        run.log_artifact("model", name="net", kind="model", aliases=["best"])
        run.log_artifact("model", name="files")
        now = time.time()
        run._recorder.record(
            hub.Git(time=now, commit="c" * 40),
            hub.Console(time=now, stream="stderr", text="oh\n"),
            hub.Traceback(time=now, type="MemoryError", message="full", text="MemoryError: full"),
        )
        run.finish("failed")
    assert run.links() == {"comet": f"{server.url}/{next(iter(server.experiments))}"}
    online = server.only()
    assert not command("sync", "--to", "comet", "--option", "comet.online=false").returncode
    (offline,) = uploaded().values()

    def same(experiment):
        metrics = sorted(experiment.metrics, key=lambda each: each["metricName"])
        return vars(replace(experiment, metrics=metrics, crashed=True))

    assert same(online) == same(offline)
    assert (online.alive, online.crashed, online.error) == (False, True, "MemoryError: full")
    assert (online.project, online.others["Name"], online.tags) == ("p", "n", {"a"})
    assert online.times[0] == round(run.info.created * 1000)
    assert {each["epoch"] for each in online.metrics} == {1.5}
    assert (online.graph, online.params["sizes"]) == ("Net()", "[1, 2]")
    assert "<h3>&lt;b&gt;, step 3</h3>" in online.html
    assert {each.name for each in online.files("asset")} == {
        *("params/long.txt", "t.html", "files/weights.bin")
    }
    assert online.files("asset", "params/long.txt")[0].data == b"x" * 2000

    from comet_ml import Histogram

    bins = Histogram.from_json(json.loads(online.files("histogram3d")[0].data), verbose=False)
    found = [(bins.values[index], count) for index, count in bins.counts_compressed()]
    half_a_bin = 205 / 64 / 2
    assert found == [
        (pytest.approx(value, abs=half_a_bin + abs(value) / 10), count)
        for value, count in ((-5, 3), (0, 1), (200, 2))
    ]


@pytest.mark.parametrize(
    ("answer", "expected", "pause"),
    [
        ((429, {}, {"Retry-After-Custom": "12.5"}), hub.RetryError, 13),
        ((429, {}, {}), hub.RetryError, 60),
        ((502, b"<h1>", {"Content-Type": "text/html"}), hub.RetryError, None),
        ((400, {"msg": "Too many images"}, {}), hub.RejectError, None),
        ((400, {"sdk_error_code": 90212, "msg": API_KEY}, {}), hub.StopError, None),
        ((302, {}, {"Location": "/sign-in"}), hub.StopError, None),
        ((200, b"<h1>Sign in</h1>", {"Content-Type": "text/html"}), hub.StopError, None),
    ],
)
def test_only_comets_own_yes_confirms(server, open_tracker, answer, expected, pause):
    tracker = open_tracker()
    fail(server, RefusalError(*answer))
    with pytest.raises(expected) as caught:
        tracker.hub_log_metrics([row()])
    assert getattr(caught.value, "after", None) == pause
    assert API_KEY not in str(caught.value)


def test_a_row_that_failed_halfway_arrives_once(server, open_tracker):
    tracker = open_tracker()
    fail(server, RefusalError(503, {}, {}), at=METRIC, passing=1)
    with pytest.raises(hub.RetryError):
        tracker.hub_log_metrics([row(2500)])
    tracker.hub_log_metrics([row(2500)])
    assert server.only().series() == {f"m{n}": [(0, n)] for n in range(2500)}


def test_an_upload_is_kept_once_in_each_experiment(server, open_tracker):
    for project in ("p", "p", "other"):
        open_tracker(project=project).hub_log_text(hub.Text(time=7, step=1, key="k", value="v"))
    assert [each.texts("k") for each in server.experiments.values()] == [[(1, "v")]] * 2


def test_no_minute_has_more_points_than_the_limit(server, open_tracker, monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    clock, times = Clock(), []
    monkeypatch.setattr(pace, "time", clock)
    server.fault = lambda path, body: times.extend([clock.now] * len(body.get("values", ())))
    tracker = open_tracker(options={"metrics_per_minute": 100})
    for step, width in enumerate([30, 30, 30, 30, 250]):
        tracker.hub_log_metrics([row(width, step)])
    assert len(times) == 370
    assert min(later - time for time, later in zip(times, times[100:], strict=False)) >= 60
    assert times[89] == 0


def test_a_throttled_experiment_is_reported(server, open_tracker, warnings_of_hub):
    server.throttle = "too many images"
    open_tracker().hub_close("finished", 9)
    assert "too many images" in warnings_of_hub()[0]


def test_an_experiment_lives_until_its_run_ends(server, open_tracker):
    tracker = open_tracker()
    wait_until(lambda: server.only().alive)
    tracker.hub_close("running", 8)
    assert (server.only().alive, server.only().times) == (True, (None, None))
    open_tracker().hub_close("killed", 9)
    assert (server.only().alive, server.only().crashed) == (False, True)
    open_tracker().hub_close("finished", 10)
    assert (server.only().crashed, server.only().times[1]) == (False, 10_000)


def test_a_linked_folder_is_part_of_an_artifact(server, open_tracker):
    Path("data").mkdir()
    Path("data/a.txt").write_text("a")
    Path("top").mkdir()
    Path("top/sub").symlink_to(Path("data").resolve())
    open_tracker().hub_log_artifact(hub.Artifact(time=7, name="n", path="top", size=1), Path("top"))
    assert [(each.name, each.data) for each in server.only().files("asset")] == [
        ("n/sub/a.txt", b"a")
    ]


def test_an_alert_notifies(server, open_tracker):
    open_tracker().hub_log_alert(hub.Alert(time=7, title="Diverged", text="NaN", level="error"))
    assert server.only().notifications == [("Diverged", "error", {"text": "NaN"})]


def test_name_and_tags_follow_hubs_and_otherwise_stay(server, open_tracker):
    open_tracker(state := {}, tags=["a", "b"])
    server.only().others["Name"] = "given in Comet"
    server.only().tags.add("theirs")
    open_tracker(state, tags=["b", "c"])
    assert (server.only().others["Name"], server.only().tags) == (
        "given in Comet",
        {"b", "c", "theirs"},
    )
    open_tracker(state, name="renamed")
    assert server.only().others["Name"] == "renamed"


def test_a_rename_and_tags_arrive_by_a_sync_and_the_rest_stays(server, monkeypatch):
    monkeypatch.setenv("COMET_EXPERIMENT_KEY", "k" * 32)
    monkeypatch.setenv("COMET_START_MODE", "create")
    given = {"name": "old", "tags": ["a"], "capture": {"traceback": ["comet"]}}
    with hub.init(id="r", report_to="comet", finish_timeout=120, **given) as run:
        run.log({"loss": 1}, 1)
        run._recorder.record(hub.Traceback(time=time.time(), type="E", message="full", text="E"))
        run.finish("failed")
    assert not command("sync", "--to", "comet", "--option", "comet.online=false").returncode
    times = server.only().times
    command("rename", "r", "new")
    command("tag", "r", "--add", "best", "--remove", "a")
    done = command("sync")
    assert (done.returncode, "cannot remove a tag" in done.stderr) == (0, True), done
    online, (offline,) = server.only(), uploaded().values()
    for each in (online, offline):
        assert (each.others["Name"], each.others["hub/status"]) == ("new", "failed")
        assert (each.points("loss"), each.error, each.alive) == ([(1, 1)], "E: full", False)
    assert (online.tags, offline.tags, online.times[1]) == ({"best"}, {"a", "best"}, times[1])


def test_edits_reach_the_scripts_own_experiment(server, open_tracker):
    open_tracker(state := {}, tags=["a", "b"])
    edits = hub.Edits(name="new", added=["best"], removed=["a"])
    borrowed = {"experiment_key": state["experiment"], "borrowed": True}
    open_tracker(options=borrowed, name="new", tags=["b", "best"], edits=edits)
    assert (server.only().others["Name"], server.only().tags) == ("new", {"b", "best"})


def test_a_server_that_only_the_runs_folder_names_is_not_asked(server, monkeypatch):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with hub.init(report_to="comet") as run:
        run.log({"loss": 1}, 1)
    monkeypatch.delenv("HUB_OFFLINE")
    with Server() as own:
        monkeypatch.setenv("COMET_URL_OVERRIDE", own.url)
        done = command("sync")
    assert "takes no data without an API key" in done.stdout + done.stderr
    assert server.paths == own.paths == []


def test_a_chosen_experiment_is_continued_as_the_mode_says(server, open_tracker, monkeypatch):
    chosen = {"experiment_key": "k" * 32}
    monkeypatch.setenv("COMET_START_MODE", "get")
    with pytest.raises(hub.StopError):
        open_tracker(options=chosen)
    monkeypatch.setenv("COMET_START_MODE", "create")
    open_tracker(options=chosen, name="first")
    with pytest.raises(hub.StopError, match="exists"):
        open_tracker(options=chosen, id="second")
    monkeypatch.delenv("COMET_START_MODE")
    open_tracker(options=chosen, id="second", name="second")
    assert (list(server.experiments), server.only().others["Name"]) == (["k" * 32], "first")


def test_an_id_that_a_stranger_has_used_still_gets_one_experiment(server, open_tracker):
    open_tracker(state := {})

    def deny(path, body):
        if body.get("previousExperiment") == state["experiment"]:
            raise refusal(90210, "No write access")

    server.fault = deny
    for step in range(2):
        open_tracker().hub_log_metrics([row(step=step)])
    assert [each.points("m0") for each in server.experiments.values()] == [[], [(0, 0), (1, 0)]]


def test_the_private_names_are_those_of_the_sdk(monkeypatch):
    from comet_ml import CometExperiment, exceptions

    assert private.UNKNOWN_API_KEY == exceptions.API_KEY_NOT_REGISTERED
    assert private.NO_WRITE_ACCESS == exceptions.NO_WRITE_ACCESS_TO_EXPERIMENT
    assert private.EXPERIMENT_EXISTS == exceptions.EXPERIMENT_ALREADY_EXISTS
    immutable = exceptions.ASSET_STATE_IMMUTABLE, exceptions.IMAGE_STATE_IMMUTABLE
    assert immutable == private.UPLOADED_ALREADY
    monkeypatch.delattr(CometExperiment, private.seams().message)
    with pytest.raises(hub.PluginError, match="comet_ml 3"):
        private.seams()
