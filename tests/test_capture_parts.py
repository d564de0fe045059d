"""`capture=`: what is recorded, and which tracker gets it."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from captured import Curious, printed, recorded
from msgspec.structs import replace

import hub
from hub.capture.parts import PARTS, choose_parts, recorded_parts
from hub.events import Captured, Console, End, Start, System, Versions, kind_of
from hub.journal.destinations import Destination
from hub.journal.folder import RunFolder
from hub.query.backlog import backlog_of
from hub.recording import attempt
from hub.settings import load_settings
from hub.testing import run_python, wait_until
from hub.training import Lifecycle, Setup

DEFAULT = {"system", "console", "git", "versions", "traceback"}


@pytest.fixture(autouse=True)
def _real_defaults(hub_sandbox, monkeypatch):
    monkeypatch.delenv("HUB_CAPTURE")
    for patience in ("STARTING_SECONDS", "LAST_SAMPLE_SECONDS"):
        monkeypatch.setattr(attempt, patience, 90)
    monkeypatch.delattr(sys.modules["__main__"], "__file__", raising=False)


@pytest.fixture
def got(fakes):
    """A function that gives what the tracker has of a kind."""
    fakes.add("curious", "captured:Curious")
    return lambda kind: [call[0] for call in fakes.calls("r", kind, "curious")]


def sync(*arguments, **variables):
    command = [sys.executable, "-m", "hub", "sync", *arguments]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def say(words, **arguments):
    with hub.init(id="r", resume=True, **arguments) as run:
        print(words)
    return run


@pytest.mark.parametrize(
    ("given", "parts"),
    [
        (None, DEFAULT),
        (True, DEFAULT),
        (False, set()),
        ("None", set()),
        ("none, git", {"git"}),
        ("diff,git = off", {*DEFAULT, "diff"} - {"git"}),
        ("journal", DEFAULT),
        ({"diff": [], "console": False}, {*DEFAULT, "diff"} - {"console"}),
    ],
)
def test_the_forms_that_turn_parts_on_and_off(given, parts):
    assert recorded_parts(choose_parts(load_settings(), given)) == parts


def test_each_part_goes_by_the_argument_then_the_variable_then_the_file(monkeypatch):
    Path("hub.toml").write_text('[capture]\ngit = false\nsystem = "all"\nconsole = ["wandb"]\n')
    monkeypatch.setenv("HUB_CAPTURE", "system=MLflow+wandb,console=all,versions=journal")
    assert choose_parts(load_settings(), {"console": ()}) == {
        "git": False,
        "system": ["mlflow", "wandb"],
        "console": [],
        "versions": [],
    }


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"consol": True}, "unknown part 'consol'. Did you mean 'console'"),
        ("console=mlflow,wandb", "unknown part 'wandb'.*console=mlflow\\+wandb"),
        ("all", "unknown part 'all'"),
        ("git=", "git is ''"),
        ({"git": 3}, "git is 3. Give true, false"),
        (["git"], "Give False, or a mapping"),
    ],
)
def test_a_wrong_choice_is_refused_before_anything_is_written(given, message):
    with pytest.raises(hub.UsageError, match=message):
        hub.init(capture=given)
    assert not Path("hub_runs").exists()


def test_a_wrong_variable_is_named(monkeypatch):
    monkeypatch.setenv("HUB_CAPTURE", "gti")
    with pytest.raises(hub.SettingsError, match=r"HUB_CAPTURE.*Did you mean 'git'"):
        hub.init()


def test_a_misspelt_tracker_is_pointed_out(warnings_of_hub):
    hub.init(report_to="none", capture="none,git=mlfow")
    assert warnings_of_hub() == [
        "hub: capture names 'mlfow', which is no tracker. Did you mean 'mlflow'?"
    ]


def test_with_capture_off_the_journal_has_only_what_was_logged():
    say("words", report_to="none", capture=False)
    assert [type(event) for event in recorded("r")] == [Start, End]


def test_a_tracker_gets_only_its_own_parts_until_a_sync_asks_for_more(got, caplog):
    run = say("words", report_to="curious,notebook")
    assert {kind_of(e) for e in recorded("r", Captured)} == {"system", "console", "versions"}
    assert isinstance(recorded("r")[-1], End)
    assert (len(got("versions")), got("console"), got("system")) == (1, [], [])
    assert "no place" not in caplog.text
    for backlog in map(backlog_of, Destination.all(RunFolder(run.dir))):
        assert (backlog.delivered, backlog.skipped) == (True, [])
    assert "->" not in sync()

    assert sync(HUB_CAPTURE="console=curious").count("->") == 1
    assert "->" not in sync(HUB_CAPTURE="console=curious")
    assert (len(got("versions")), got("console"), got("system")) == (1, ["words\n"], [])


def test_what_an_attempt_kept_in_the_journal_leaves_only_on_an_order_to_the_sync(got):
    say("private", report_to="none", capture="journal")
    sync("--to", "curious", HUB_CAPTURE="console=all")
    assert (got("console"), got("versions")) == ([], [])
    say("public", report_to="curious", capture={"console": "all"})
    assert (got("console"), len(got("versions"))) == (["public\n"], 1)
    sync("--capture", "console=curious")
    assert (got("console"), len(got("versions"))) == (["public\n", "private\n"], 1)


def test_an_offline_run_is_synced_with_the_parts_that_it_would_have_sent(got, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("HUB_OFFLINE", "1")
        say("words", report_to="curious", capture={"console": ["curious"]})
    sync()
    assert (len(got("versions")), got("console"), got("system")) == (1, ["words\n"], [])


def test_a_destination_that_was_saved_without_parts_gets_none(got, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("HUB_OFFLINE", "1")
        run = say("words", report_to="curious")
    (destination,) = Destination.all(RunFolder(run.dir))
    destination.save_address(replace(destination.address(), captures=[]))
    assert "up to date" in sync()
    assert got("versions") == []


def test_an_inline_tracker_is_called_only_in_the_thread_that_logs(fakes):
    with hub.init(id="r", report_to=Curious(), capture={"console": ["curious"]}) as run:
        print("first")
        wait_until(lambda: printed("r") and recorded("r", Versions))
        assert [call[0] for call in fakes.calls("r", name="curious")] == ["open"]
        run.log({"x": 1})
        print("second")
    calls = fakes.calls("r", name="curious")
    assert [call[1:] for call in calls if call[0] == "console"] == [
        ["first\n", "MainThread"],
        ["second\n", "MainThread"],
    ]
    assert sorted(call[0] for call in calls[1:3]) == ["console", "versions"]
    assert [call[0] for call in calls[3:]] == ["metrics", "console", "close"]


def test_flush_succeeds_while_samples_keep_coming(got, monkeypatch):
    monkeypatch.setattr(attempt, "pauses", lambda: itertools.repeat(0.02))
    with hub.init(id="r", report_to="curious", capture="system=all,console=all") as run:
        wait_until(lambda: recorded("r", System))
        print("words")
        assert run.flush(90)
        assert got("console") == ["words\n"]
    assert got("system") == [sample.values for sample in recorded("r", System)]
    assert hub.read_run("r").status == "finished"
    assert RunFolder(run.dir).last_step() is None


@pytest.mark.parametrize("offline", ["", "1"])
def test_a_killed_run_delivers_the_end_of_an_output_that_was_too_long(got, fakes, offline):
    script = """
        import glob, logging, os, time, hub, hub.limits
        logging.disable()  # The courier's link could be the last line.
        hub.limits.CONSOLE_START_BYTES = hub.limits.CONSOLE_END_BYTES = 1_000
        hub.init(id="r", report_to="curious", capture="none,console=all")
        for index in range(20_000):
            print("line", index)
        def is_saved(path):
            return "line 19999" in open(path).read()
        while not any(map(is_saved, glob.glob("hub_runs/r/journal/*.console-*"))):
            time.sleep(0.05)
        os.kill(os.getpid(), 9)
    """
    run_python(script, env={"HUB_OFFLINE": offline}, exit_code=-signal.SIGKILL)
    if offline:
        assert hub.read_run("r").console.endswith("line 19999\n")
        sync()
    assert wait_until(lambda: fakes.status("r", "curious")) == "killed"
    text = "".join(got("console"))
    assert text.startswith("line 0\n")
    assert text.endswith("line 19999\n")
    assert "line 10000\n" not in text
    assert hub.read_run("r").console == text


def test_a_provisional_run_hands_on_its_console_and_doubles_nothing():
    first = Lifecycle("loop", report_to="none", id="r")
    first.begin(Setup())
    first.step_end(1)
    saved = first.identity()
    first.finish("killed")
    second = Lifecycle("loop", report_to="none")
    assert second.attach(Setup).id != "r"
    print("evaluating")
    second.begin(Setup(), step=1, saved=saved)
    print("training")
    second.finish()
    assert printed("r", "stdout") == "evaluating\ntraining\n"
    assert len(recorded("r", Versions)) == len(recorded("r", Start)) == 2


def test_a_worker_that_trains_in_the_run_of_its_parent_records_its_console_there():
    script = """
        import multiprocessing, hub
        from hub.training import Lifecycle, Setup

        def work(lifecycle):
            lifecycle.begin(Setup())
            print("training")
            lifecycle.end()

        if __name__ == "__main__":
            with hub.init(id="r", report_to="none"):
                for method in ("spawn", "fork"):
                    context = multiprocessing.get_context(method)
                    child = context.Process(target=work, args=[Lifecycle("loop")])
                    child.start()
                    child.join()
    """
    run_python(script)
    assert printed("r", "stdout") == "training\n" * 2
    assert len(recorded("r", Versions)) == 1


def test_an_adapter_passes_the_choice_on():
    lifecycle = Lifecycle("loop", report_to="none", id="r", capture="none,console")
    lifecycle.begin(Setup())
    print("words")
    lifecycle.finish()
    assert [type(event) for event in recorded("r", Captured)] == [Console]


def test_every_part_is_in_the_manual():
    page = (Path(__file__).parents[1] / "docs" / "capture.md").read_text()
    assert [part for part in PARTS if f"| `{part}` |" not in page] == []
