"""The adapters' shared lifecycle, driven as a framework would drive it."""

import math
import os
import pickle
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from callbacks_for_tests import StopAt, Witness

import hub
from hub import Request
from hub.journal import uploads
from hub.plugins import claim_run_id, to_path
from hub.testing import run_python, wait_until
from hub.training import (
    Lifecycle,
    RankFiles,
    Setup,
    enabling,
    metric_name,
    opener,
    rank_files,
    when_imported,
)


def adapter(**arguments):
    return Lifecycle("loop", **{"report_to": "none", **arguments})


def train(lifecycle, steps, key="loss"):
    for step in steps:
        lifecycle.log({key: 1 / step}, step)
        lifecycle.step_end(step)


def trained(lifecycle, **setup):
    lifecycle.begin(Setup(**setup))
    train(lifecycle, [1, 2])
    lifecycle.end()
    return lifecycle.run


def steps(run, key="train/loss"):
    return [point.step for point in hub.read_run(run.dir).history(key)]


def status(run):
    return hub.read_run(run.dir).status


def checkpoint(step):
    folder = Path(f"out/checkpoint-{step}")
    (folder / "adapter").mkdir(parents=True)
    (folder / "adapter" / "weights").write_text(str(step))
    return folder


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("loss", "train/loss"),
        ("eval_loss", "eval/loss"),
        ("val_acc", "eval/acc"),
        ("test_f1_macro", "test/f1_macro"),
        ("rewards/chosen", "rewards/chosen"),
        ("eval_rewards/chosen", "eval/rewards/chosen"),
        ("value_loss", "train/value_loss"),
        ("eval_", "train/eval_"),
        ("train_loss", "train/train_loss"),
    ],
)
def test_metric_names(key, name):
    assert metric_name(key) == name


def test_the_epoch_is_logged_once_for_a_step():
    lifecycle = adapter()
    lifecycle.begin(Setup())
    lifecycle.log({"loss": 1.0}, 1, 0.5)
    lifecycle.log({"eval_loss": 2.0, "epoch": 0.5}, 1, 0.5)
    lifecycle.log({"score": 3.0}, 2, 1.0, section="test")
    assert steps(lifecycle.run, "train/epoch") == [1, 2]
    assert hub.read_run(lifecycle.run.id).summary == {
        "train/loss": 1,
        "eval/loss": 2,
        "test/score": 3,
        "train/epoch": 1,
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"projcet": "x"}, "Did you mean 'project'"),
        ({"log_model": "always"}, "Use 'end', 'checkpoint' or False"),
        ({"watch": "weights"}, "Use 'gradients', 'parameters', 'all' or False"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(hub.UsageError, match=message):
        adapter(**arguments)


@pytest.mark.parametrize("options", [["wandb"], {"wandb": "key"}])
def test_options_of_the_wrong_shape_get_the_error_of_init(options):
    with pytest.raises(hub.OptionError, match="mapping"):
        adapter(options=options).begin(Setup(options={"wandb": {"api_key": "k"}}))


@pytest.mark.parametrize("arguments", [{"report_to": "notebok"}, {"callbacks": "nan_gard"}])
def test_check_finds_a_typo_without_opening_a_run(fakes, arguments):
    adapter(report_to="all,notebook", callbacks="nan_guard").check()
    with pytest.raises(hub.SelectionError, match="Did you mean"):
        adapter(**arguments).check()
    assert hub.list_runs() == []


def test_without_a_section_keys_stay_and_nan_guard_sees_them():
    lifecycle = adapter(callbacks="nan_guard")
    lifecycle.begin(Setup())
    lifecycle.log({"loss": math.inf, "val_acc": 1}, 1, section=None)
    assert hub.read_run(lifecycle.run.id).summary == {"loss": math.inf, "val_acc": 1}
    assert Request.STOP in lifecycle.step_end(1)


def test_the_users_arguments_win_over_the_trainers():
    lifecycle = adapter(name="mine", config={"b": 3})
    run = trained(lifecycle, project="p", name="theirs", config=[{"a": 0, "b": 1}, {"a": 2}])
    record = hub.read_run(run.id)
    assert (record.project, record.name, record.params) == ("p", "mine", {"a": 2, "b": 3})


class TestWhichRun:
    def test_a_run_stays_open_until_the_next_training(self):
        lifecycle = adapter()
        first = trained(lifecycle)
        assert (lifecycle.attach(Setup), status(first)) == (first, "running")
        second = trained(lifecycle)
        assert second.id != first.id
        assert status(first) == "finished"

    def test_an_evaluation_before_training_is_in_its_run(self):
        lifecycle = adapter()
        assert lifecycle.attach(Setup) is trained(lifecycle)

    def test_a_retry_of_the_first_step_is_the_same_run(self):
        lifecycle = adapter()
        lifecycle.begin(Setup(config=[{"batch": 8}]))
        run = trained(lifecycle, config=[{"batch": 4}])
        assert [record.params for record in hub.list_runs()] == [{"batch": 4}]
        assert steps(run) == [1, 2]

    def test_a_late_evaluation_reopens_a_run_that_another_trainer_ended(self):
        lifecycle = adapter()
        first = trained(lifecycle)
        trained(adapter())
        assert lifecycle.attach(Setup).id == first.id
        lifecycle.log({"eval_loss": 1.0}, 2)
        lifecycle.finish()
        assert (steps(first), steps(first, "eval/loss"), status(first)) == ([1, 2], [2], "finished")

    def test_reopening_abandons_nothing(self):
        lifecycle = adapter(id="a", resume=True, from_step=0)
        run = trained(lifecycle)
        lifecycle.finish()
        lifecycle.attach(Setup)
        assert steps(run) == [1, 2]

    def test_the_users_run_is_borrowed_and_left_open(self, warnings_of_hub):
        with hub.init(report_to="none") as run:
            lifecycle = adapter(report_to="mlflow")
            assert trained(lifecycle) is run
            lifecycle.fail(ValueError())
            assert run.is_open
        assert (steps(run), status(run)) == ([1, 2], "finished")
        assert "does not report to mlflow" in warnings_of_hub()[0]

    def test_an_alias_stands_for_its_tracker_in_a_borrowed_run(self, fakes, warnings_of_hub):
        class Rows:
            name = "notebook"

            def __init__(self):
                self.steps = []

            @hub.hookimpl
            def hub_log_metrics(self, batch):
                self.steps += [row.step for row in batch]

        fakes.add("jotter", "fake_trackers:Notebook", group="hub.aliases")
        tracker = Rows()
        with hub.init(report_to=[tracker]):
            trained(adapter(report_to="jotter"))
            trained(adapter(report_to="-jotter"))
        assert (tracker.steps, warnings_of_hub()) == ([1, 2], [])

    def test_a_run_that_the_user_opens_later_is_used_from_then_on(self):
        lifecycle = adapter()
        own = lifecycle.attach(Setup)
        with hub.init(report_to="none") as first:
            assert trained(lifecycle) is first
        with hub.init(report_to="none") as second:
            assert lifecycle.attach(Setup) is second
        assert status(own) == "finished"

    def test_other_ranks_record_nothing(self):
        lifecycle = adapter()
        trained(lifecycle, rank=1)
        assert (hub.list_runs(), lifecycle.identity()) == ([], {})

    def test_another_ranks_metrics_are_kept_only_if_all_ranks_are(self):
        for ranks in ("merge", "all"):
            trained(adapter(ranks=ranks, finish_timeout=0), rank=1).finish()
        assert [run.summary for run in hub.list_runs()] == [{"rank_1/train/loss": 0.5}]

    def test_a_pickled_copy_has_no_run(self):
        lifecycle = adapter(project="p")
        run = trained(lifecycle)
        copy = pickle.loads(pickle.dumps(lifecycle))
        assert copy.run is None
        assert trained(copy).id != run.id
        assert copy.run.info.project == "p"


class TestStatus:
    @pytest.mark.parametrize(("hears_of_end", "expected"), [(True, "failed"), (False, "finished")])
    def test_training_that_never_ends(self, hears_of_end, expected):
        lifecycle = adapter(hears_of_end=hears_of_end)
        lifecycle.begin(Setup())
        train(lifecycle, [1])
        lifecycle.finish()
        assert status(lifecycle.run) == expected
        lifecycle.attach(Setup)
        lifecycle.finish()
        assert status(lifecycle.run) == expected

    @pytest.mark.parametrize(
        ("error", "expected"),
        [(ValueError(), "failed"), (KeyboardInterrupt(), "killed"), (SystemExit(0), "finished")],
    )
    def test_an_exception_decides_it_and_a_later_evaluation_keeps_it(self, error, expected):
        lifecycle = adapter()
        lifecycle.begin(Setup())
        lifecycle.fail(error)
        assert status(lifecycle.run) == expected
        lifecycle.attach(Setup)
        lifecycle.finish()
        assert status(lifecycle.run) == expected


@pytest.mark.parametrize("same_adapter", [True, False])
def test_training_in_an_except_block_does_not_fail_the_earlier_run(same_adapter):
    lifecycle = adapter()
    earlier = trained(lifecycle)
    try:
        raise KeyError
    except KeyError:
        trained(lifecycle if same_adapter else adapter())
    assert status(earlier) == "finished"


class TestResume:
    @pytest.fixture
    def saved(self):
        lifecycle = adapter(project="p", name="n")
        lifecycle.begin(Setup())
        train(lifecycle, [1, 2, 3])
        lifecycle.fail(ValueError())
        return lifecycle.identity()

    def test_it_is_one_run_without_the_abandoned_rows(self, saved):
        lifecycle = adapter()
        lifecycle.begin(Setup(), step=2, saved=saved)
        train(lifecycle, [3, 4])
        lifecycle.end()
        lifecycle.finish()
        (record,) = hub.list_runs()
        assert (steps(record), record.status) == ([1, 2, 3, 4], "finished")

    def test_logging_may_come_between_the_checkpoints_load_and_begin(self, saved):
        lifecycle = adapter()
        run = lifecycle.attach(Setup, saved=saved, step=2)
        lifecycle.begin(Setup(), step=2, saved=saved)
        assert (lifecycle.run, run.id, steps(run)) == (run, saved["id"], [1, 2])

    def test_another_machine_learns_the_project_from_the_checkpoint(self, saved):
        lifecycle = adapter(dir="elsewhere")
        lifecycle.begin(Setup(), step=2, saved=saved)
        assert lifecycle.identity() == saved == {"id": saved["id"], "project": "p", "name": "n"}

    def test_an_evaluation_first_does_not_keep_abandoned_rows(self, saved, monkeypatch):
        monkeypatch.setenv("HUB_RUN_ID", saved["id"])
        lifecycle = adapter()
        lifecycle.attach(Setup)
        lifecycle.begin(Setup(), step=2, saved=saved)
        train(lifecycle, [3])
        assert steps(lifecycle.run) == [1, 2, 3]

    @pytest.mark.parametrize("arguments", [{"id": "branch"}, {"resume": False}])
    def test_the_user_can_branch_off(self, saved, arguments):
        lifecycle = adapter(**arguments)
        lifecycle.begin(Setup(), step=2, saved=saved)
        assert lifecycle.run.id != saved["id"]
        assert steps(hub.read_run(saved["id"])) == [1, 2, 3]


class TestBranch:
    @staticmethod
    def go_on(saved, folder, **arguments):
        lifecycle = adapter(**arguments)
        lifecycle.begin(Setup(chosen_dir=folder), step=1, saved=saved)
        return lifecycle.run

    @pytest.fixture
    def saved(self):
        lifecycle = adapter(project="p")
        trained(lifecycle, chosen_dir="out")
        lifecycle.finish()
        return lifecycle.identity()

    def test_each_says_what_it_is(self, saved, caplog):
        branch = self.go_on(saved, "other")
        assert (branch.info.parent, branch.info.project) == (saved["id"], "p")
        assert f"{branch.id} branches from {saved['id']}" in caplog.text
        assert self.go_on(saved, "out").id == saved["id"]
        assert f"Resuming the run {saved['id']} at step 1" in caplog.text

    @pytest.mark.parametrize(("folder", "resumes"), [("mounted/out", True), ("variant", False)])
    def test_on_another_machine_the_folders_last_name_decides(self, saved, folder, resumes):
        assert (self.go_on(saved, folder, dir="elsewhere").id == saved["id"]) == resumes

    def test_another_project_is_a_branch(self, saved):
        assert self.go_on(saved, "out", project="q").info.parent == saved["id"]

    def test_a_checkpoint_that_names_no_folder_resumes_in_any(self, saved):
        del saved["folder"]
        assert self.go_on(saved, "other").id == saved["id"]


class TestProvisionalRun:
    @staticmethod
    def evaluate(lifecycle, **setup):
        run = lifecycle.attach(lambda: Setup(trainer=object(), model=object(), **setup))
        lifecycle.log({"eval_loss": 1.0}, 0)
        return run

    def test_its_files_its_handle_and_the_backends_run_id_follow_a_resume(self, monkeypatch):
        trained(first := adapter())
        first.finish()
        monkeypatch.setenv("A_RUN_ID", "theirs")
        early = self.evaluate(lifecycle := adapter())
        assert claim_run_id("A_RUN_ID", early.info) == "theirs"
        early.log_image("sample", np.zeros((2, 2)))
        lifecycle.begin(Setup(), step=2, saved=first.identity())
        early.log({"late": 1}, 3)
        (run,) = hub.list_runs()
        (image,) = [event for event in run.events() if isinstance(event, hub.Image)]
        assert (run.dir / image.path).is_file()
        assert (steps(run, "eval/loss"), steps(run, "late")) == ([0], [3])
        assert claim_run_id("A_RUN_ID", early.info) == "theirs"

    def test_it_is_delivered_if_no_training_comes(self, fakes, monkeypatch):
        monkeypatch.setattr(opener, "DELAY_SECONDS", 0.1)
        run = self.evaluate(adapter(report_to="notebook"))
        wait_until(lambda: fakes.points(run.id, "eval/loss") == [(0, 1)])

    def test_it_is_delivered_if_the_process_dies(self, fakes):
        run_python("""
            import os
            from hub.training import Lifecycle, Setup
            lifecycle = Lifecycle("loop", report_to="notebook")
            lifecycle.attach(lambda: Setup(trainer=object(), model=object()))
            lifecycle.log({"eval_loss": 1.0}, 0)
            os._exit(0)
        """)
        (run,) = hub.list_runs()
        wait_until(lambda: fakes.status(run.id) == "killed")
        assert fakes.points(run.id, "eval/loss") == [(0, 1)]

    def test_no_tracker_hears_of_one_that_moves(self, fakes):
        trained(first := adapter())
        first.finish()
        id = self.evaluate(lifecycle := adapter(report_to="notebook")).id
        lifecycle.begin(Setup(), step=2, saved=first.identity())
        lifecycle.finish()
        (run,) = Path("hub_runs").glob("[!.]*")
        assert (fakes.calls(id), fakes.points(run.name, "eval/loss")) == ([], [(0, 1)])

    def test_once_delivered_it_stays(self):
        trained(first := adapter())
        lifecycle = adapter()
        assert self.evaluate(lifecycle).flush()
        lifecycle.begin(Setup(), step=2, saved=first.identity())
        assert [steps(run, "eval/loss") for run in hub.list_runs()] == [[], [0]]

    def test_a_reloaded_model_is_evaluated_in_its_trainings_run_between_folds(self):
        lifecycle = adapter()
        for fold in range(2):
            trained(lifecycle, trainer=object(), model=object(), config=[{"fold": fold}])
            self.evaluate(lifecycle, config=[{"fold": None}])
        lifecycle.finish()
        found = [(run.params, steps(run, "eval/loss"), run.status) for run in hub.list_runs()]
        assert found == [({"fold": fold}, [2], "finished") for fold in range(2)]

    def test_a_model_with_a_name_of_its_own_keeps_its_own_run(self):
        trained(lifecycle := adapter(), trainer=object(), model=object())
        self.evaluate(lifecycle, name="baseline")
        lifecycle.finish()
        assert [steps(run, "eval/loss") for run in hub.list_runs()] == [[], [0]]

    def test_it_falls_back_at_the_exit_too(self):
        run_python("""
            from hub.training import Lifecycle, Setup
            lifecycle = Lifecycle("loop", report_to="none")
            lifecycle.begin(Setup(trainer=1, model=1))
            lifecycle.step_end(5)
            lifecycle.end()
            lifecycle.attach(lambda: Setup(trainer=2, model=2)).log({"eval/loss": 1})
        """)
        assert [(steps(r, "eval/loss"), r.status) for r in hub.list_runs()] == [([5], "finished")]


def test_spawned_workers_train_in_the_run_that_their_parent_has_logged_to():
    Path("train.py").write_text(
        """
import multiprocessing, os
from hub.training import Lifecycle, Setup

def work(lifecycle, rank):
    os.environ.update(RANK=str(rank), WORLD_SIZE="2")
    lifecycle.begin(Setup())
    lifecycle.log({"loss": 1}, 1)
    lifecycle.run.log({f"rank{rank}": 1}, 1)
    lifecycle.end()

if __name__ == "__main__":
    lifecycle = Lifecycle("loop", report_to="none")
    for fold in range(2):
        if fold == 0:
            lifecycle.attach(Setup).log({"before": 1})
        spawn = multiprocessing.get_context("spawn")
        os.environ["MASTER_PORT"] = str(fold + 1)
        for rank in (0, 1)[: 2 - fold]:
            (child := spawn.Process(target=work, args=(lifecycle, rank))).start()
            child.join()
        lifecycle.run.log({"after": 1}, lifecycle.step)
"""
    )
    subprocess.run([sys.executable, "train.py"], check=True)
    keys = ("before", "train/loss", "rank1", "after")
    assert [[run.status, *(steps(run, key) for key in keys)] for run in hub.list_runs()] == [
        ["finished", [0], [1], [1], [1]],
        ["finished", [], [1], [], [1]],
    ]


@pytest.mark.parametrize("given", ["s3://bucket/out", Path("s3://bucket/out")])
def test_a_url_reaches_trackers_as_that_url(given):
    start = trained(adapter(), output_dir=given, log_dir=given).info.start
    assert start.output_dir == start.log_dir == "s3://bucket/out"


class TestRankFiles:
    @staticmethod
    def save(path):
        with zipfile.ZipFile(path, "w") as file:
            file.writestr("state", "random")

    def test_it_waits_for_a_file_that_is_missing_cut_short_or_the_last_saves(self, monkeypatch):
        path, files, stages = Path("rank1"), RankFiles(), []
        monkeypatch.setattr(rank_files, "time", SimpleNamespace(monotonic=time.monotonic))
        rank_files.time.sleep = lambda _: stages.pop()()
        for version in (1, 2):

            def complete(version=version):
                self.save(path)
                os.utime(path, (version, version))

            stages += [complete, lambda: path.write_bytes(b"PK"), lambda: None]
            files.wait(Path(), "rank{}", 2)
            assert stages == []

    def test_a_rank_on_another_disk_is_warned_of_once(self, monkeypatch, warnings_of_hub):
        monkeypatch.setattr(rank_files, "WAIT_SECONDS", 0)
        files = RankFiles()
        files.wait(Path(), "rank{}", 2)
        monkeypatch.setattr(rank_files, "WAIT_SECONDS", 1e9)
        files.wait(Path(), "rank{}", 2)
        assert ["all machines share" in warning for warning in warnings_of_hub()] == [True]


class TestSearch:
    def test_trials_are_runs_in_one_group_even_with_an_id(self):
        lifecycle = adapter(id="fixed")
        for rate in (1, 2):
            trained(lifecycle, config=[{"rate": 0}], trial={"rate": rate})
        first, second = hub.list_runs()
        assert first.group == second.group is not None
        assert [(r.params["rate"], r.status) for r in (first, second)] == [
            (1, "finished"),
            (2, "finished"),
        ]

    def test_trials_nest_under_the_users_run_and_go_to_its_trackers(self, fakes):
        with hub.init("p", report_to="notebook") as parent:
            run = trained(Lifecycle("loop"), trial={"rate": 1})
        assert (run.info.parent, run.info.group, run.info.project) == (parent.id, parent.id, "p")
        assert fakes.points(run.id, "train/loss") == [(1, 1), (2, 0.5)]


class TestCallbacks:
    def test_a_callback_given_twice_fires_once(self):
        witness = Witness()
        with hub.init(report_to="none", callbacks=[witness]):
            trained(adapter(callbacks=[witness]))
        assert witness.seen == [
            ("train_begin", 0),
            ("step_end", 1),
            ("step_end", 2),
            ("train_end", 2),
        ]

    def test_requests_are_joined_across_ranks(self):
        lifecycle = adapter(callbacks=[StopAt(1)])
        lifecycle.begin(Setup(gather=lambda mine: [mine, int(Request.SAVE)]))
        assert lifecycle.step_end(1) == Request.STOP | Request.SAVE
        assert lifecycle.step_end(2) == Request.SAVE

    @pytest.mark.parametrize(("callbacks", "expected"), [(None, 0), ([StopAt(9)], 4)])
    def test_ranks_meet_only_for_callbacks_and_only_in_training(self, callbacks, expected):
        calls = []
        lifecycle = adapter(callbacks=callbacks)
        trained(lifecycle, gather=lambda mine: calls.append(mine) or [mine])
        lifecycle.evaluated()
        assert len(calls) == expected

    def test_a_request_that_cannot_be_honoured_warns_once(self, warnings_of_hub):
        witness = Witness({("step_end", step): "request_save" for step in (1, 2)})
        lifecycle = adapter(honours=Request.STOP, callbacks=witness)
        lifecycle.begin(Setup())
        assert lifecycle.step_end(1) == lifecycle.step_end(2) == Request.NONE
        assert warnings_of_hub() == [
            "hub: A callback asked to save in hub_step_end, which loop cannot do there."
        ]

    @pytest.mark.parametrize(
        ("key", "loss"),
        [("loss", math.nan), ("train_loss", math.inf), ("train_loss_step", -math.inf)],
    )
    def test_nan_guard_stops_and_fails_the_run(self, key, loss):
        lifecycle = adapter(callbacks="nan_guard")
        lifecycle.begin(Setup())
        lifecycle.log({key: 1.0, "grad_norm": math.inf}, 1)
        assert lifecycle.step_end(1) == Request.NONE
        lifecycle.log({key: loss}, 2)
        assert Request.STOP in lifecycle.step_end(2)
        lifecycle.end()
        failed = lifecycle.run
        healthy = trained(lifecycle)
        lifecycle.finish()
        assert (status(failed), status(healthy)) == ("failed", "finished")

    def test_nan_guard_fails_a_borrowed_run_too(self):
        with hub.init(report_to="none", callbacks="nan_guard") as run:
            lifecycle = adapter()
            lifecycle.begin(Setup())
            lifecycle.log({"loss": math.nan}, 1)
            lifecycle.end()
        assert status(run) == "failed"


class TestModel:
    @staticmethod
    def save(folder):
        (folder / "weights").write_text("final")

    def test_nothing_is_uploaded_by_default(self, fakes):
        lifecycle = adapter(report_to="notebook")
        lifecycle.begin(Setup())
        lifecycle.checkpoint_saved(checkpoint(0))
        lifecycle.end(self.save)
        lifecycle.finish()
        assert fakes.calls(lifecycle.run.id, "artifact") == []

    def test_a_checkpoint_arrives_whole_but_for_private_files(self, fakes):
        lifecycle = adapter(report_to="notebook", log_model="checkpoint")
        lifecycle.begin(Setup())
        train(lifecycle, [2])
        folder = checkpoint(2)
        (folder / "keys").write_text("secret")
        lifecycle.checkpoint_saved(folder, private=["keys"])
        lifecycle.end(self.save)
        lifecycle.finish()
        name, about = f"model-{lifecycle.run.id}", {"step": 2, "epoch": None, "train/loss": 0.5}
        assert fakes.calls(lifecycle.run.id, "artifact") == [
            [name, {"adapter/weights": "2"}, ["checkpoint-2"], about],
            [name, {"weights": "final"}, ["final"], about],
        ]
        assert list(Path("out").iterdir()) == [folder]
        assert (folder / "keys").exists()
        assert not list(lifecycle.run.dir.rglob("weights"))

    @pytest.mark.parametrize(("room", "kept"), [(9, "12345"), (3, "145"), (0, "15")])
    def test_an_outage_keeps_every_copy_that_fits(
        self, room, kept, fakes, warnings_of_hub, monkeypatch
    ):
        def usage(folder):
            copies = len(list(folder.rglob("weights")))  # Each has one byte.
            return SimpleNamespace(total=2**40, free=uploads.SPARE_BYTES + 2 + room - copies)

        monkeypatch.setattr(shutil, "disk_usage", usage)
        fakes.fault("retry")
        lifecycle = adapter(report_to="notebook", log_model="checkpoint")
        lifecycle.begin(Setup())
        for step in range(1, 6):
            train(lifecycle, [step])
            lifecycle.checkpoint_saved(checkpoint(step))
        run = lifecycle.run
        assert sorted(path.read_text() for path in run.dir.rglob("weights")) == list(kept)
        fakes.fault(None)
        assert run.flush(120)
        aliases = [call[2] for call in fakes.calls(run.id, "artifact")]
        assert aliases == [[f"checkpoint-{step}"] for step in kept]
        wait_until(lambda: not any((run.dir / "uploads").iterdir()))
        assert any("passed over" in warning for warning in warnings_of_hub()) == (room < 5)

    def test_a_checkpoint_that_is_still_being_written_is_not_uploaded(self, fakes, warnings_of_hub):
        lifecycle = adapter(report_to="notebook", log_model="checkpoint")
        lifecycle.begin(Setup())
        lifecycle.checkpoint_saved(checkpoint(0), whole=False)
        lifecycle.finish()
        assert fakes.calls(lifecycle.run.id, "artifact") == []
        assert "asynchronous saving" in warnings_of_hub()[0]

    def test_a_model_that_cannot_be_saved_is_a_warning(self, fakes, warnings_of_hub):
        lifecycle = adapter(report_to="notebook", log_model=True)
        lifecycle.begin(Setup())
        lifecycle.end(lambda folder: 1 / 0)
        lifecycle.finish()
        assert "not uploaded: ZeroDivisionError" in warnings_of_hub()[0]
        assert status(lifecycle.run) == "finished"

    @pytest.mark.parametrize(
        ("watch", "kinds"),
        [
            (None, []),
            ("gradients", ["gradients"]),
            ("parameters", ["parameters"]),
            ("all", ["parameters", "gradients"]),
        ],
    )
    def test_histograms_come_at_most_every_100_steps(self, watch, kinds):
        class Parameter(np.ndarray):
            grad = np.ones(3)

        parameters = {"w": np.arange(3.0).view(Parameter), "shard": np.ones(0).view(Parameter)}
        lifecycle = adapter(watch=watch)
        lifecycle.begin(Setup(model=SimpleNamespace(named_parameters=parameters.items)))
        for step in range(1, 251):
            lifecycle.gradients_ready(step)
        events = hub.read_run(lifecycle.run.id).events()
        assert [(e.step, e.key) for e in events if isinstance(e, hub.Histogram)] == [
            (step, f"{kind}/w") for step in (1, 101, 201) for kind in kinds
        ]


class TestEnabling:
    def test_a_hook_runs_once_and_cannot_break_the_import(
        self, tmp_path, monkeypatch, warnings_of_hub
    ):
        monkeypatch.setattr(enabling, "_hooks", set())
        (tmp_path / "a_late_framework.py").write_text("value = 1")
        monkeypatch.syspath_prepend(tmp_path)
        calls = []

        def action(module):
            calls.append(module.value)
            raise AttributeError("it has changed")

        when_imported("a_late_framework", action)
        when_imported("a_late_framework", action)
        assert not calls
        __import__("a_late_framework")
        del sys.modules["a_late_framework"]
        assert calls == [1]
        assert "Could not enable hub for a_late_framework" in warnings_of_hub()[0]

    def test_enable_imports_no_framework(self):
        done = run_python("import sys, hub; hub.enable(); print(*sys.modules)")
        assert not {"torch", "transformers", "paddle", "lightning"} & {*done.stdout.split()}
        assert done.stderr == ""


def test_a_callback_can_read_a_checkpoint_at_a_url():
    class Reader:
        @hub.hookimpl
        def hub_checkpoint_saved(self, path):
            self.read = path.read_text()

    to_path("memory://bucket/last.ckpt").write_text("weights")
    (lifecycle := adapter(callbacks=[reader := Reader()])).begin(Setup())
    lifecycle.checkpoint_saved("memory://bucket/last.ckpt")
    assert reader.read == "weights"
