"""Scripts that talk to an SDK. The real SDKs are tested with their plugins."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import threading
from array import array

import pytest
from fake_sdk import shared, single

import hub
from hub.journal.destinations import Destination
from hub.mirror import intake, target, twins
from hub.mirror.natives import end_native_runs
from hub.plugins import Mirror
from hub.query.backlog import backlog_of
from hub.start.registry import open_runs
from hub.start.trackers import point_tracker
from hub.testing import run_python, wait_until
from hub.training import Lifecycle, Setup, native_run, own_calls, route, stand_in


@pytest.fixture(autouse=True)
def sdks(fakes, monkeypatch):
    fakes.add("shared", "fake_sdk:Shared")
    fakes.add("single", "fake_sdk:Single")
    monkeypatch.setenv("HUB_REPORT_TO", "notebook,shared")
    yield
    for sdk in (shared, single):
        if sdk.followed:
            sdk.finish()
        sdk.stored, sdk.followed, sdk.broken = [], None, False
    stand_in(["shared", "single"], None)


def sync(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "hub", "sync", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_an_sdks_run_opens_and_ends_a_hub_run_that_the_other_trackers_get(fakes):
    shared.init("own", project="p", name="n", tags=["a"])
    shared.followed.log_params({"lr": 0.1})
    assert hub.list_runs() == []
    assert shared.log({"x": 1.5, "note": "hi"}, 7) == "logged"
    shared.followed.describe(name="m", tags=["b"])
    shared.finish("failed")
    (run,) = hub.list_runs()
    assert (run.project, run.name, run.tags, run.status) == ("p", "m", ["a", "b"], "failed")
    assert {row.origin for row in run.rows()} == {("shared",)}
    assert fakes.points(run.id) == [(7, 1.5)]
    assert fakes.calls(run.id, "params") == [[{"lr": 0.1}]]
    assert [call[0] for call in fakes.calls(run.id, name="shared", dir="own")] == ["open", "close"]


def test_a_sync_sends_a_run_to_another_store_of_its_sdk_but_not_back(fakes, monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    shared.init("own")
    shared.log({"x": 1}, 0)
    shared.finish()
    (run,) = hub.list_runs()
    assert "has it already" in sync("--option", "shared.dir=own")
    assert fakes.calls(run.id, name="shared", dir="own") == []
    os.mkdir("new")
    for _ in range(2):
        sync("--option", "shared.dir=new")
    assert fakes.points(run.id, name="shared", dir="new") == [(0, 1)]


def test_a_disabled_sdks_run_can_be_synced_to_its_own_backend(fakes, monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    shared.init(disabled=True)
    shared.log({"x": 1}, 0)
    shared.finish()
    sync("--to", "shared")
    assert fakes.points(hub.list_runs()[0].id, name="shared") == [(0, 1)]


def test_a_value_given_to_two_sdks_arrives_once_and_the_rest_crosses_over(fakes, monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "notebook,shared,single")
    shared.init("a")
    shared.log({"note": "early"}, 0)
    single.init("b")
    for step in range(4):
        shared.log({"x": array("f", [step / 10])[0], "a": step, "mean": step}, step * 10)
        if step % 2:
            single.log({"x": step / 10, "b": step, "mean": step + 0.5}, step)
    shared.finish()
    assert hub.current_run()
    single.finish()
    (run,) = hub.list_runs()
    assert [step for step, _ in fakes.points(run.id)] == [0, 10, 20, 30]
    assert fakes.points(run.id, "single/mean") == [(1, 1.5), (3, 3.5)]

    def keys(name, dir):
        batches = fakes.calls(run.id, "metrics", name, dir)
        return {key for (batch,) in batches for _, values in batch for key in values}

    assert keys("shared", "a") == {"single/b", "single/mean"}
    assert keys("single", "b") == {"shared/a", "shared/mean"}
    assert fakes.calls(run.id, "text", "single", "b") == [["shared/note", 0, "early"]]
    assert fakes.calls(run.id, name="single") == []  # No second run, where hub would have put it.


@pytest.mark.parametrize("arguments", [[], ["--option", "shared.dir=own"]])
def test_a_sync_into_the_scripts_run_keeps_other_sdks_data_apart_too(fakes, monkeypatch, arguments):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    shared.init("own")
    single.init(disabled=True)
    single.log({"x": 1}, 0)
    with open("weights", "w"):
        single.followed.run.log_artifact("weights")
    single.finish()
    shared.finish()
    monkeypatch.delenv("HUB_OFFLINE")
    sync(*arguments)
    (run,) = hub.list_runs()
    assert fakes.points(run.id, "single/x", "shared", "own") == [(0, 1)]
    assert [call[0] for call in fakes.calls(run.id, "artifact", "shared", "own")] == [
        "single/weights"
    ]


def test_params_that_a_later_sdk_repeats_count_once():
    shared.init("a")
    shared.log({"x": 1}, 0)
    shared.followed.log_params({"rate": 3.0, "sizes": "(1, 2)"})
    single.init("b")
    single.followed.log_params({"rate": 3, "sizes": [1, 2]})
    single.finish()
    shared.finish()
    (run,) = hub.list_runs()
    assert run.params == {"rate": 3.0, "sizes": "(1, 2)", "single/sizes": [1, 2]}
    assert sum("rate" in e.values for e in run.events() if isinstance(e, hub.Params)) == 1


def test_an_sdk_that_reads_anothers_files_exchanges_nothing_with_it(fakes, monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "notebook,shared,single")
    single.init(reads=["shared"])
    shared.init()
    shared.log({"x": 1}, 0)
    single.log({"y": 2}, 0)
    shared.finish()
    single.finish()
    (run,) = hub.list_runs()
    assert (fakes.points(run.id), fakes.points(run.id, "y")) == ([(0, 1)], [(0, 2)])
    assert (
        fakes.calls(run.id, "metrics", "single") == fakes.calls(run.id, "metrics", "shared") == []
    )


def test_the_users_run_takes_the_sdks_and_keeps_its_own_step_and_status():
    shared.init()
    shared.followed.log_params({"lr": 1})
    with hub.init(report_to="none") as run:
        run.log({"x": 1})
        shared.log({"x": 1, "y": 2}, 500)
        shared.finish("failed")
        run.log({"x": 2})
    (record,) = hub.list_runs()
    assert [(p.step, p.value) for p in record.history("x")] == [(0, 1), (1, 2)]
    assert (record.summary["y"], record.params, record.status) == (2, {"lr": 1}, "finished")


def test_each_run_of_an_sdk_is_a_run_and_nested_ones_have_their_parent(monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    shared.init(name="search")
    parent = shared.followed
    for trial in range(2):
        shared.init(name=f"trial {trial}", parent=parent)
        shared.log({"x": trial}, 0)
        shared.finish()
    parent.log({"best": 1}, 0)
    parent.finish("finished")
    for _ in range(2):
        shared.init(name="resumed", id="same")
        shared.log({"x": 1}, 0)
        shared.finish()
    shared.init(name="unused")
    shared.finish()
    search, *trials, resumed = hub.list_runs()
    assert [(t.name, t.parent, t.summary) for t in trials] == [
        (f"trial {n}", search.id, {"x": n}) for n in range(2)
    ]
    assert (search.summary, resumed.id, len(resumed.history("x"))) == ({"best": 1}, "same", 2)


def test_no_trainer_borrows_a_run_that_gets_data_after_its_end(monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    shared.init(id="over")
    shared.followed.release("failed")
    shared.log({"score": 1}, 0)
    lifecycle = Lifecycle("toy")
    lifecycle.begin(Setup())
    lifecycle.finish()
    assert lifecycle.run.id != "over"
    assert (hub.read_run("over").status, hub.read_run("over").summary) == ("failed", {"score": 1})


def test_a_run_that_only_a_killed_worker_logged_to_ends_as_the_script_says(monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    shared.init(id="r")
    worker = """
        import os
        from fake_sdk import shared
        shared.init(id="r")
        shared.log({"x": 1}, 0)
        os.kill(os.getpid(), 9)
    """
    run_python(worker, exit_code=-signal.SIGKILL)
    shared.finish()
    assert (hub.read_run("r").status, hub.read_run("r").summary) == ("finished", {"x": 1})


def test_writers_that_share_a_run_keep_their_keys_apart(monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    writers = [shared.mirror.start(store=".", shares=True, prefix=p) for p in ("", "val")]
    for value, writer in enumerate(writers):
        writer.log({"x": value}, 3, time=1e9)
    for writer in writers:
        writer.finish()
    (run,) = hub.list_runs()
    assert (run.history("x"), run.history("val/x")) == ([(3, 0, 1e9)], [(3, 1, 1e9)])


def test_a_fault_in_the_mirror_never_reaches_the_script(warnings_of_hub, monkeypatch, tmp_path):
    shared.init()
    shared.broken = True
    assert [shared.log({"x": 1}, step) for step in range(2)] == ["logged"] * 2
    shared.broken = False
    (tmp_path / "hub_runs").write_text("no folder")
    assert [shared.log({"x": 1}, step) for step in range(2)] == ["logged"] * 2
    assert ["a bug" in text for text in warnings_of_hub()] == [True, False]


def test_a_trainer_takes_the_name_of_a_waiting_run_or_adds_its_trackers_to_an_open_one(fakes):
    shared.init(project="p", name="n", disabled=True)
    lifecycle = Lifecycle("toy", report_to="none")
    lifecycle.begin(Setup())
    assert (lifecycle.run.info.project, lifecycle.run.info.name) == ("p", "n")
    lifecycle.finish()
    shared.finish()

    shared.init(disabled=True)
    shared.log({"x": 1}, 0)
    lifecycle = Lifecycle("toy", report_to="other")
    lifecycle.begin(Setup())
    lifecycle.log({"x": 2}, 1, section=None)
    shared.finish()
    assert fakes.points(lifecycle.run.id, name="other") == [(0, 1), (1, 2)]


def test_a_native_run_is_opened_once_and_only_where_hub_stands_in(fakes):
    with pytest.raises(ZeroDivisionError), hub.init() as run:  # noqa: PT012
        assert shared.find() is None
        stand_in(["shared"], run)
        assert shared.find() is shared.find() is native_run(run, "shared") is shared
        assert fakes.calls(run.id, "open", "shared")
        assert native_run(run, "notebook") is None
        run.log({"x": 1}, 4)
        shared.log({"y": 2}, shared.followed.trainer_step)
        raise ZeroDivisionError
    assert shared.find() is None
    assert shared.stored[-1] == "failed"
    assert (fakes.points(run.id, name="shared"), fakes.points(run.id, "y", "shared")) == (
        [(4, 1)],
        [],
    )
    assert fakes.points(run.id, "y") == [(4, 2)]


@pytest.mark.parametrize("head_start", [0, 600])
def test_delivery_moves_into_the_trainer_for_a_backend_with_one_writer(
    fakes, monkeypatch, head_start
):
    monkeypatch.setenv("HEAD_START", str(head_start))
    with hub.init(report_to="single") as run:
        run.log({"x": 0}, 0)
        assert native_run(run, "single") is single
        run.log({"x": 1}, 1)
        assert run.flush(60)
        assert fakes.pids(run.id, "single")[-1] == os.getpid()
        run.log({"x": 2}, 2)
    assert fakes.points(run.id, name="single") == [(0, 0), (1, 1), (2, 2)]
    closes = [status for (status,) in fakes.calls(run.id, "close", "single")]
    assert closes == ["running"] * (not head_start) + ["finished"]


@pytest.mark.parametrize("other_thread", [False, True])
def test_a_tracker_stays_where_its_native_run_is_being_opened(fakes, monkeypatch, other_thread):
    monkeypatch.setenv("HEAD_START", "600")
    monkeypatch.setenv("HUB_REPORT_TO", "single")
    shared.init(disabled=True)
    shared.log({"x": 0}, 0)
    os.mkdir("chosen")
    lifecycle = Lifecycle("toy", report_to="single", options={"single": {"dir": "chosen"}})
    lifecycle.begin(Setup())
    start = single.mirror.start

    def start_after_the_scripts(**about):
        if other_thread:
            thread = threading.Thread(target=start, kwargs={"store": "own"}, daemon=True)
            thread.start()
            thread.join(30)
            assert not thread.is_alive()
        return start(**about)

    monkeypatch.setattr(single.mirror, "start", start_after_the_scripts)
    run = lifecycle.run
    assert native_run(run, "single") is single
    lifecycle.log({"x": 1}, 1, section=None)
    run.finish()
    assert fakes.points(run.id, name="single", dir="chosen") == [(0, 0), (1, 1)]
    assert fakes.calls(run.id, name="single") == []


def test_a_training_whose_native_run_the_script_calls_failed_has_failed(fakes):
    lifecycle = Lifecycle("toy")
    lifecycle.begin(Setup())
    native_run(lifecycle.run, "shared").finish("failed")
    lifecycle.end()
    lifecycle.finish()
    assert fakes.status(lifecycle.run.id, "shared") == "failed"


def test_a_courier_goes_on_once_the_script_has_ended_the_native_run(fakes):
    with hub.init(report_to="single") as run:
        native_run(run, "single")
        run.log({"x": 0}, 0)
        single.finish()
        assert native_run(run, "single") is None
        run.log({"x": 1}, 1)
    assert fakes.points(run.id, name="single") == [(0, 0), (1, 1)]
    assert fakes.status(run.id, "single") == "finished"


def test_a_courier_delivers_what_a_killed_trainer_had_not(fakes):
    script = """
        import os, hub, hub.training
        run = hub.init(id="r", report_to="single")
        hub.training.native_run(run, "single")
        run.log({"x": 0}, 0)
        run.flush()
        run.log({"x": 1}, 1)
        os.kill(os.getpid(), 9)
    """
    run_python(script, exit_code=-signal.SIGKILL)
    (destination,) = Destination.all(hub.read_run("r").folder)
    wait_until(lambda: backlog_of(destination).is_settled())
    assert fakes.points("r", name="single") == [(0, 0), (1, 1)]
    assert fakes.status("r", "single") == "killed"


def test_a_script_that_crashes_before_its_first_row_leaves_a_failed_run(fakes):
    script = """
        from fake_sdk import shared
        shared.init(id="r")
        shared.followed.log_params({"lr": 1})
        raise MemoryError("CUDA out of memory")
    """
    run_python(script, exit_code=1)
    assert (fakes.calls("r", "params"), fakes.status("r")) == ([[{"lr": 1}]], "failed")


@pytest.mark.parametrize("logging", [(0, 1), (1,)])
def test_ranks_mirror_into_one_run_even_if_only_the_last_logs(fakes, logging):
    script = "from fake_sdk import shared; shared.init(); shared.log({{'x': {0}, 'r{0}': 1}}, 0)"
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "HUB_REPORT_TO": "notebook"}
    wait = "import sys; print(flush=True); sys.stdin.read()"
    ranks = []
    for rank in logging:
        command = [sys.executable, "-c", f"{script.format(rank)}; {wait}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        ranks.append(subprocess.Popen(command, env=os.environ | job | {"RANK": str(rank)}, **pipes))
        ranks[-1].stdout.readline()
    for process in reversed(ranks):
        process.communicate()
    (run,) = hub.list_runs()
    assert (fakes.points(run.id), fakes.points(run.id, "r1")) == ([(0, logging[0])], [(0, 1)])


def test_a_built_in_that_stays_keeps_its_tracker_out_of_all():
    routed = route(["all", "shared"], ["shared"], keep=["shared"])
    assert routed.built_in == ["shared"]
    with hub.init(report_to=routed.to_hub) as run:
        assert run.trackers == ["notebook"]


def test_what_a_built_in_that_stays_logs_under_its_own_names_arrives_once():
    lifecycle = Lifecycle("toy", report_to=["hub", "-shared"])
    lifecycle.begin(Setup(config=[{"lr": 0.5}]))
    lifecycle.log({"loss": 1, "eval_loss": 2, "rewards/mean": 3}, 1)
    shared.init("own")
    shared.followed.log_params({"lr": "0.5"})
    shared.log({"loss": 1, "eval_loss": 2, "train/rewards/mean": 3, "extra": 1}, 1)
    shared.log({"loss": 1}, 2)
    lifecycle.finish()
    (run,) = hub.list_runs()
    assert [(row.step, *row.values) for row in run.rows()] == [
        (1, "train/loss", "eval/loss", "rewards/mean"),
        (1, "extra"),
        (2, "loss"),
    ]
    assert run.params == {"lr": 0.5}


def test_a_native_run_ends_with_the_training_and_can_be_had_again():
    with hub.init() as run:
        native_run(run, "shared")
        end_native_runs(run, ["shared", "notebook"])
        assert shared.stored == ["finished"]
        assert native_run(run, "shared") is shared
    assert shared.stored == ["finished", "finished"]


def test_a_built_in_that_stays_gets_nothing_twice_from_a_run_that_its_sdk_opened(fakes):
    shared.init("own")
    shared.log({"early": 1}, 0)
    lifecycle = Lifecycle("toy", report_to=["hub", "-shared"])
    lifecycle.begin(Setup())
    lifecycle.log({"x": 2}, 1, section=None)
    shared.log({"x": 2}, 1)
    hub.current_run().log({"y": 3}, 1)
    shared.finish()
    id = lifecycle.run.id
    assert (fakes.points(id), fakes.points(id, name="shared", dir="own")) == ([(1, 2)], [])
    assert fakes.points(id, "y", "shared", "own") == [(1, 3)]


def test_an_adapter_gives_a_row_to_an_sdk_itself_and_hub_to_the_rest(fakes):
    lifecycle = Lifecycle("toy")
    lifecycle.begin(Setup())
    sdk = native_run(lifecycle.run, "shared")
    with lifecycle.already_in(["shared"]), own_calls:
        lifecycle.log({"x": 1}, 1, section=None)
        sdk.log({"x": 10}, 1)
    lifecycle.log({"x": 2}, 2, section=None)
    lifecycle.finish()
    id = lifecycle.run.id
    assert (fakes.points(id), fakes.points(id, name="shared")) == ([(1, 1), (2, 2)], [(2, 2)])
    assert hub.read_run(id).summary == {"x": 2}


def test_a_trainer_adds_the_tracker_of_the_sdk_that_opened_the_run(fakes, monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    shared.init()
    shared.log({"x": 1}, 0)
    lifecycle = Lifecycle("toy", report_to="shared")
    lifecycle.begin(Setup())
    lifecycle.log({"x": 2}, 1, section=None)
    shared.finish()
    assert fakes.points(lifecycle.run.id, name="shared") == [(1, 2)]


def test_after_a_training_an_sdks_run_joins_it_unless_it_names_another_project():
    lifecycle = Lifecycle("toy", project="p", report_to="none")
    lifecycle.begin(Setup())
    lifecycle.end()
    for project in ("next", "p"):
        shared.init(project=project, disabled=True)
        shared.log({project: 1}, 0)
        shared.finish()
    lifecycle.finish()
    assert [(r.project, r.summary) for r in hub.list_runs()] == [
        ("p", {"p": 1}),
        ("next", {"next": 1}),
    ]


def test_what_a_mirror_keeps_back_is_logged_before_the_hub_run_ends(fakes):
    kept = [{"x": 1}]
    with hub.init() as run:
        followed = shared.mirror.start(
            store=None, before_end=lambda: kept and followed.log(kept.pop(), 3)
        )
    assert fakes.points(run.id) == [(3, 1)]


def test_finishing_a_native_run_that_was_never_opened_ends_a_finished_training(fakes):
    lifecycle = Lifecycle("toy")
    lifecycle.begin(Setup())
    lifecycle.log({"x": 1}, 1)
    stand_in(["shared"], run := lifecycle.run)
    lifecycle.end()
    shared.mirror.finish_native_run("failed")
    assert (hub.read_run(run.id).status, shared.followed) == ("failed", None)


@pytest.mark.parametrize("grid_first", [True, False])
def test_a_batch_given_to_one_sdk_as_a_grid_and_to_another_as_a_list_arrives_once(
    monkeypatch, grid_first
):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    image = hub.Media("image", b"GIF89a")
    shared.init()
    single.init()
    calls = [(shared, image), (single, [image, image])]
    for sdk, value in calls if grid_first else reversed(calls):
        sdk.log({"samples": value}, 1)
    shared.finish()
    single.finish()
    (run,) = hub.list_runs()
    images = [event for event in run.events() if isinstance(event, hub.Image)]
    assert [each.key for each in images] == (
        ["samples"] if grid_first else ["samples/0", "samples/1"]
    )
    assert all({*each.origin} == {"shared", "single"} for each in images)


def test_a_tracker_whose_sdk_is_imported_waits_for_the_scripts_run_there(fakes, monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "notebook,shared,single")
    monkeypatch.setattr(target, "SETTLE_SECONDS", 0)
    shared.init("a")
    shared.log({"x": 1}, 0)
    id = hub.current_run().id
    native_run(hub.current_run(), "notebook")
    wait_until(lambda: fakes.points(id) == [(0, 1)])
    single.init("b")
    single.log({"y": 1}, 0)
    wait_until(lambda: fakes.points(id, "shared/x", "single", "b") == [(0, 1)])
    single.finish()
    shared.finish()
    assert fakes.calls(id, name="single") == []


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_trainer_fills_the_built_ins_folder_though_a_writer_has_opened_the_run(
    fakes, monkeypatch, has_begun
):
    fakes.add("board", "fake_sdk:Board")
    monkeypatch.setenv("HUB_REPORT_TO", "board")
    for folder in ("own", "built-in"):
        os.mkdir(folder)
    writer = Mirror("board").start(store="own", options={"run_dir": "own"})
    writer.log({"early": 1}, 0)
    if has_begun:
        hub.current_run().flush()
    lifecycle = Lifecycle("toy", options={"board": {"run_dir": "built-in"}})
    lifecycle.begin(Setup())
    lifecycle.log({"x": 2}, 1, section=None)
    id = lifecycle.run.id
    lifecycle.finish()
    Lifecycle("toy", options={"board": {"run_dir": "next"}}).begin(Setup())
    writer.finish()
    assert len(Destination.all(hub.read_run(id).folder)) == 1 + has_begun
    assert fakes.points(id, name="board", dir="built-in") == [(1, 2)]
    assert fakes.points(id, "early", "board", "built-in") == []
    assert all(backlog_of(each).delivered for each in Destination.all(hub.read_run(id).folder))


def test_a_trainer_gives_its_project_and_name_though_a_writer_has_opened_the_run(
    fakes, monkeypatch
):
    fakes.add("board", "fake_sdk:Board")
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    os.mkdir("p")
    shared.init()
    shared.log({"early": 1}, 0)
    lifecycle = Lifecycle("toy", report_to="board", project="p", name="n")
    lifecycle.begin(Setup())
    lifecycle.log({"x": 2}, 1, section=None)
    shared.finish()
    (run,) = hub.list_runs()
    assert (run.name, fakes.points(run.id, name="board", dir="p")) == ("n", [(1, 2)])


def test_what_exit_hooks_and_daemon_threads_log_goes_to_the_run_that_has_ended(fakes, tmp_path):
    (tmp_path / "train.py").write_text(
        textwrap.dedent("""
        import atexit, importlib.util, itertools, threading, time
        atexit.register(lambda: shared.log({"x": 2}, 1))
        importlib.util.find_spec("wandb")  # What enables hub.
        from fake_sdk import shared
        def monitor():
            for step in itertools.count():
                shared.log({"gpu": 1}, step)
                time.sleep(0.01)
        shared.init()
        shared.log({"x": 1}, 0)
        threading.Thread(target=monitor, daemon=True).start()
        """)
    )
    command = ["-m", "hub", "run", "--report-to=notebook", sys.executable, "train.py"]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    (run,) = hub.list_runs()
    assert (run.status, fakes.status(run.id)) == ("finished", "finished")
    assert fakes.points(run.id) == [(0, 1), (1, 2)], done.stderr
    assert "hub sync" not in done.stderr


def test_what_is_remembered_to_find_twins_does_not_grow_with_the_keys(monkeypatch):
    monkeypatch.setattr(twins, "REMEMBERED_IN_ALL", 1_000)
    with hub.init(report_to="none") as run:
        shared.init()
        for step in range(200):
            run.log({f"layer {n}": step for n in range(50)})
        (found,) = run._recorder.inline
        assert sum(len(key.values) for key in found.twins._keys.values()) <= 2_000


def test_rows_in_quick_succession_all_reach_the_journal_while_the_run_goes_on(monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    monkeypatch.setattr("hub.mirror.intake.BURST_SECONDS", 3600)
    shared.init()
    for step in range(50):
        shared.log({"x": step}, step)
    (run,) = hub.list_runs()
    wait_until(lambda: len(run.history("x")) == 50)
    for step in range(50, 100):
        shared.log({"x": step} | ({"note": "hi"} if step == 60 else {}), step)
    shared.finish()
    assert [point.step for point in run.history("x")] == list(range(100))


@pytest.fixture
def burst(monkeypatch):
    """An SDK's run with the steps 0 to 4, of which the last three wait in memory."""
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    monkeypatch.setattr(intake, "BURST_SECONDS", 3600)
    monkeypatch.setattr(target.keeper, "keep", lambda kept: None)
    shared.init()
    for step in range(5):
        shared.log({"x": step}, step)
    assert len(hub.list_runs()[0].history("x")) == 2
    return open_runs()[-1]


def steps_of_x():
    return [row.step for row in hub.list_runs()[0].rows() if "x" in row.values]


def test_an_inline_tracker_that_joins_late_gets_the_rows_that_waited(fakes, burst):
    point_tracker(burst, "notebook", {"inline": True}, named=True)
    shared.finish()
    assert fakes.points(burst.run.id) == [(step, step) for step in range(5)]


@pytest.mark.parametrize("second", ["single", "run"])
def test_rows_from_before_a_second_source_stay_as_they_were(burst, second):
    if second == "single":
        single.init()
    (single if second == "single" else burst.run).log({"x": 9}, 9)
    burst.run.finish()
    rows = sorted((row.step, row.values, row.origin) for row in hub.list_runs()[0].rows())
    assert rows[:5] == [(step, {"x": step}, ("shared",)) for step in range(5)]
    assert rows[5][:2] == (9, {"x": 9})


@pytest.mark.parametrize("handler", ["logs", "flushes", "interrupts"])
@pytest.mark.parametrize("place", [(intake, "encode_all"), (twins.Twins, "parts")])
def test_a_signal_amid_a_burst_doubles_and_loses_nothing(burst, monkeypatch, place, handler):
    owner, name = place
    original, calls = getattr(owner, name), []

    def with_signal(*arguments):
        calls.append(result := original(*arguments))
        if len(calls) == 1 and handler == "interrupts":
            raise KeyboardInterrupt
        if len(calls) == 1:
            shared.log({"y": 1}, 0) if handler == "logs" else burst.run.flush()
        return result

    if name == "parts":
        burst.run.log({"z": 1})
    for step in range(5, 8):
        shared.log({"x": step}, step)
    monkeypatch.setattr(owner, name, with_signal)
    with contextlib.suppress(KeyboardInterrupt):
        burst.run.flush()
    shared.finish()
    assert steps_of_x() == list(range(8))


def test_a_row_that_another_thread_logs_as_the_run_ends_is_delivered(fakes):
    run_python(
        """
        import threading
        from fake_sdk import shared
        from hub.mirror import intake
        from hub.start.registry import open_runs
        from hub.testing import wait_until

        intake.BURST_SECONDS = 3600
        shared.init()
        for step in range(3):
            shared.log({"x": step}, step)
        session = open_runs()[-1].session
        (waiting,) = session.recorder.inline
        begin, ended = waiting.begin_burst, threading.Event()
        waiting.begin_burst = lambda: (ended.wait(), begin())
        waiting.tend = lambda tend=waiting.tend: ended.is_set() and tend()
        thread = threading.Thread(target=shared.log, args=({"x": 3}, 3))
        session.before_end += [thread.start, lambda: wait_until(lambda: waiting.fresh)]
        shared.finish()
        ended.set()
        thread.join()
        """
    )
    assert fakes.points(hub.list_runs()[0].id) == [(step, step) for step in range(4)]


def test_an_sdks_other_value_is_kept_when_the_run_takes_its_key_over():
    with hub.init(report_to="none") as run:
        shared.init()
        shared.log({"x": 1.0}, 0)
        run.log({"x": 2.0}, 0)
        shared.finish()
    assert hub.read_run(run.id).summary == {"x": 2, "shared/x": 1}


@pytest.mark.parametrize("second", ["single", "run", "adapter"])
def test_a_key_that_had_one_source_for_long_finds_its_twins_later(fakes, monkeypatch, second):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    with hub.init() as run:
        shared.init()
        single.init()
        for step in range(3):
            shared.log({"x": step}, step)
            run._recorder.flush_inline()
        shared.log({"x": 3}, 3)
        if second == "single":
            single.log({"x": 2}, 2)  # Its twin was written long ago.
        key = "train/x" if second == "adapter" else "x"
        (single if second == "single" else run).log({key: 3}, 3)
        shared.finish()
        single.finish()
    rows = [(row.step, row.values, row.origin) for row in hub.read_run(run.id).rows()]
    origin = ("shared", "single") if second == "single" else ()
    assert sorted(rows)[2:] == [(2, {"x": 2}, ("shared",)), (3, {key: 3}, origin)]
