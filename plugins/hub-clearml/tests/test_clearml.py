"""Readiness, ClearML's configuration, and what a server's answers mean."""

import contextlib
import math
import os
import sys
from pathlib import Path

import clearml_backend
import pytest
from msgspec.structs import replace

import hub
from hub.testing import run_python
from hub_clearml import ClearMLTracker, config
from hub_clearml.settings import Options

START = hub.events.Start(time=0, host="", pid=os.getpid(), process_start=0)
RUN = hub.RunInfo(id="r", project="vision", name="first", created=0, dir=".", start=START)
CONF = """
# As clearml-init writes it.
api {
    api_server: https://api.example.com
    # credentials {"access_key": "old", "secret_key": "old"}
    credentials {"access_key": "key", "secret_key": ${?MY_SECRET}}
}
sdk { development { store_uncommitted_code_diff: false } }
"""


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(monkeypatch):
    with contextlib.closing(clearml_backend.Server()) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def prepare(run=RUN, **options):
    return ClearMLTracker().hub_prepare(run, Options(**options))


def opened(run=RUN, **options):
    tracker = ClearMLTracker()
    tracker.hub_open(run, prepare(run, **options).settings, {})
    return tracker


def log(tracker, values, step=1):
    tracker.hub_log_metrics([hub.Metrics(time=1, step=step, values=values)])


def test_without_credentials_it_is_passed_over_and_no_sdk_is_imported(monkeypatch):
    monkeypatch.setenv("CLEARML_NO_DEFAULT_SERVER", "0")  # The SDK's switch for its demo server.
    assert "clearml-init" in str(ClearMLTracker().hub_check())
    run_python("""
        import sys, hub
        hub.enable()
        with hub.init(report_to="all") as run:
            assert "clearml" not in run.trackers
        assert not {"clearml", "pyhocon"} & sys.modules.keys()
    """)


def test_the_sdks_file_is_read_and_its_variables_win(monkeypatch):
    Path("clearml.conf").write_text(CONF)
    monkeypatch.setenv("CLEARML_CONFIG_FILE", os.path.abspath("clearml.conf"))
    monkeypatch.setenv("MY_SECRET", "s3cr3t")
    assert ClearMLTracker().hub_check() is None
    assert config.key_pair() == ("key", "s3cr3t")
    assert config.web_server() == "https://app.example.com"
    prepared = prepare()
    assert prepared.destination == "https://api.example.com project vision"
    assert "diff" not in prepared.captures
    assert "s3cr3t" not in repr(prepared)
    monkeypatch.setenv("CLEARML_API_HOST", "http://127.0.0.1:8008/")
    assert prepare().store == "http://127.0.0.1:8008"


def test_a_broken_file_is_named_and_not_quoted(monkeypatch):
    Path("clearml.conf").write_text('api { credentials { secret_key: "s3cr3t" ')
    monkeypatch.setenv("CLEARML_CONFIG_FILE", os.path.abspath("clearml.conf"))
    reason = str(ClearMLTracker().hub_check())
    assert "clearml.conf cannot be read" in reason
    assert "s3cr3t" not in reason


def test_checkpoints_are_uploaded_only_where_the_built_in_would_or_on_request():
    assert prepare().log_model is None
    assert prepare(like="transformers").log_model == "checkpoint"
    assert prepare(like="transformers", log_model="FALSE").log_model is None
    assert prepare(log_model=True).log_model == "checkpoint"


def test_a_built_in_stays_for_a_script_that_draws_figures(monkeypatch):
    monkeypatch.delitem(sys.modules, "matplotlib.pyplot", raising=False)
    assert not prepare().keeps_built_in
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", object())
    assert prepare().keeps_built_in


def test_the_script_is_placed_in_its_repository(monkeypatch, tmp_path):
    for folder in (".git", "jobs", "src"):
        Path(folder).mkdir()
    Path("src/train.py").touch()
    monkeypatch.chdir("jobs")
    monkeypatch.setattr(sys, "argv", ["../src/train.py"])
    assert prepare().settings.entry == {"working_dir": "jobs", "entry_point": "../src/train.py"}


def test_non_finite_values_are_marked_and_never_shown_as_numbers(server):
    tracker = opened()
    for step, value in enumerate([1.0, math.nan, math.inf, -math.inf]):
        log(tracker, {"loss": value}, step)
    assert server.tasks()[0].scalars() == {
        "loss": [(0, 1.0)],
        "non-finite values/loss is NaN": [(1, 1)],
        "non-finite values/loss is Infinity": [(2, 1)],
        "non-finite values/loss is -Infinity": [(3, 1)],
    }


def test_a_point_that_the_server_drops_from_a_batch_is_not_delivered(server):
    with hub.init(report_to="clearml", finish_timeout=120) as run:
        run.log({"fine": 1.0, "huge": 1e300}, 1)
        assert not run.flush(120)
    assert server.tasks()[0].scalars()["fine"] == [(1, 1.0)]


def test_an_expired_token_is_renewed_and_a_wrong_key_stops(server, monkeypatch):
    tracker = opened()
    server.tokens.clear()
    log(tracker, {"x": 1.0})
    assert server.tasks()[0].scalars() == {"x": [(1, 1.0)]}
    monkeypatch.setenv("CLEARML_API_SECRET_KEY", "wrong")
    with pytest.raises(hub.StopError, match="clearml-init"):
        opened()


def test_a_published_task_is_left_as_it_is(server):
    tracker = opened()
    server.tasks()[0].fields["status"] = "published"
    for change in (opened, lambda: log(tracker, {"x": 1.0}), lambda: tracker.hub_close("failed")):
        with pytest.raises(hub.StopError, match="published"):
            change()
    assert server.tasks()[0].fields["status"] == "published"


def test_credentials_go_only_to_the_server_that_they_are_set_up_for(server):
    with contextlib.closing(clearml_backend.Server()) as other:
        settings = replace(prepare().settings, store=other.url)
        with pytest.raises(hub.StopError, match="is set up for"):
            ClearMLTracker().hub_open(RUN, settings, {})
    assert not other.tokens


def test_a_new_name_and_tags_arrive_and_changes_made_in_clearml_stay(server):
    opened(replace(RUN, tags=["old", "kept"], notes="mine"))
    (task,) = server.tasks()
    task.fields.update(tags=[*task.fields["tags"], "theirs"], comment="edited")
    opened(replace(RUN, name="b", tags=["kept", "new"], notes="mine"))
    assert len(server.tasks()) == 1
    assert (task.fields["name"], task.fields["comment"]) == ("run b", "edited")
    assert task.fields["tags"] == ["kept", "new", "theirs"]


@pytest.mark.parametrize("offline", ["0", "1"])
def test_edits_reach_a_task_that_has_ended_and_leave_it_so(server, monkeypatch, tmp_path, offline):
    monkeypatch.setenv("CLEARML_OFFLINE_MODE", offline)
    monkeypatch.setenv("CLEARML_CACHE_DIR", "clearml_cache")
    opened(replace(RUN, tags=["old", "kept"])).hub_close("failed")
    run = replace(RUN, edits=hub.Edits(name="second", added=["new"], removed=["old"]))
    ClearMLTracker().hub_apply_edits(run, prepare().settings)
    (task,) = [*server.tasks(), *clearml_backend.sessions(tmp_path)]
    found = [task.fields[key] for key in ("name", "tags", "status")]
    assert found == ["second", ["kept", "new"], "failed"]


def test_a_child_run_has_its_parents_task(server):
    opened()
    opened(replace(RUN, id="child", parent=RUN.id))
    parent, child = server.tasks()
    assert child.fields["parent"] == parent.fields["id"]


def test_an_agents_task_gets_the_run_and_keeps_its_name_and_status(server, monkeypatch):
    opened()
    (task,) = server.tasks()
    monkeypatch.setenv("CLEARML_TASK_ID", task.fields["id"])
    run = replace(RUN, id="under an agent", name="other")
    assert prepare(run).keeps_built_in
    log(tracker := opened(run), {"x": 1.0})
    tracker.hub_close("finished")
    (task,) = server.tasks()
    assert (task.fields["name"], task.fields["status"]) == ("first", "in_progress")
    assert task.scalars() == {"x": [(1, 1.0)]}


def test_a_line_that_a_kill_has_torn_costs_no_later_one(monkeypatch, tmp_path):
    monkeypatch.setenv("CLEARML_OFFLINE_MODE", "1")
    monkeypatch.setenv("CLEARML_CACHE_DIR", "clearml_cache")
    log(opened(), {"x": 1.0}, 1)
    with next(tmp_path.rglob("metrics.jsonl")).open("a") as file:
        file.write('[{"type": "train')
    log(opened(), {"x": 2.0}, 2)
    (task,) = clearml_backend.sessions(tmp_path)
    assert task.scalars() == {"x": [(1, 1.0), (2, 2.0)]}


def test_a_private_name_that_is_gone_names_the_version():
    from hub_clearml import private

    with pytest.raises(hub.HubError, match=r"private name that clearml 2\."):
        private.task_of(object())
