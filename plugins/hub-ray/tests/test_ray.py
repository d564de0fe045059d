"""Real searches on one local Ray. Most reuse their worker, because starting one takes seconds."""

import contextlib
import functools
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path
from unittest import mock

import pytest
from mlflow_backend import Store, free_port

import hub
from hub.mirror.tune import has_own_run, search_of
from hub.settings import TYPED_IN, absolute
from hub.testing import wait_until
from hub.training import Lifecycle, Setup


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.mlflow = Store(f"sqlite:///{folder / 'mlflow.db'}")

    def search(self, trainable, cases, *, stop=None, **settings):
        """Run a trial for each case, one after another. Returns their results by case."""
        from ray import tune

        tuner = tune.Tuner(
            trainable,
            param_space={"case": tune.grid_search(list(cases))},
            tune_config=tune.TuneConfig(max_concurrent_trials=1, **settings),
            run_config=tune.RunConfig(uuid.uuid4().hex, str(self.folder / "results"), stop=stop),
        )
        return {result.config["case"]: result for result in tuner.fit()}

    def closed(self, id):
        """The run's status in MLflow, once it has ended."""
        wait_until(lambda: self.mlflow.status(id) not in (None, "RUNNING"), timeout=200)
        return self.mlflow.status(id)

    def steps(self, id, key):
        return [step for step, _ in self.mlflow.history(id, key)]

    def record(self, id):
        return hub.read_run(id, self.folder / "hub_runs")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, empty_mlflow_database):
    """Workers start in its folder, and so find hub_runs and mlflow.db there by default."""
    folder, home = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home")
    shutil.copy(empty_mlflow_database, folder / "mlflow.db")
    # Without this file, Ray asks the clouds' metadata addresses where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    # On a busy machine, a courier can take longer to import MLflow than hub waits by default.
    (folder / "hub.toml").write_text('project = "searches"\nfinish_timeout = 200\n')
    with (
        pytest.MonkeyPatch.context() as patch,
        # Sockets go in here, and their paths must be short.
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as short,
    ):
        patch.chdir(folder)
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_worker_niceness", "0")  # Or any other test starves the workers.
        patch.setenv("RAY_agent_register_timeout_ms", "300000")
        patch.setenv("RAY_worker_register_timeout_seconds", "300")
        patch.setenv("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "300")
        patch.setattr(sys, "excepthook", sys.excepthook)
        for name in [name for name in os.environ if name.startswith("HUB_")]:
            patch.delenv(name)
        import ray

        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)  # If imported before.
        # Agents that choose their own ports get 15 s to start, too little on a busy machine.
        agents = ("metrics_agent", "dashboard_agent_listen", "runtime_env_agent")
        ports = {f"{agent}_port": free_port() for agent in agents}
        parameter = ray._private.parameter
        patch.setattr(parameter, "RayParams", functools.partial(parameter.RayParams, **ports))
        ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(
                address="local",
                _node_ip_address="127.0.0.1",
                include_dashboard=False,
                object_store_memory=100 * 2**20,
                _temp_dir=short,
                num_cpus=2,
            )
            yield Cluster(folder)
        finally:
            ray.shutdown()
            signal.signal(signal.SIGTERM, on_sigterm)


def asha(metric):
    from ray.tune.schedulers import ASHAScheduler

    return ASHAScheduler(metric=metric, mode="min", grace_period=2, reduction_factor=2)


def reported(result, *keys):
    return [tuple(row) for row in result.metrics_dataframe[list(keys)].to_numpy().tolist()]


def test_a_scheduler_stops_trials_and_each_is_one_finished_run_in_the_projects_mlflow(cluster):
    losses = {"best": 1, "worse with": 2, "worst": 3}

    def trainable(config):
        case = config["case"]
        run = hub.init(id=case, report_to="ray,mlflow", config=config)
        with run if "with" in case else contextlib.nullcontext():
            for step in range(1, 41):
                run.log({"train/loss": 1 / step}, step)
                if step % 10 == 0:
                    run.log({"eval/loss": losses[case]}, step)

    results = cluster.search(trainable, losses, scheduler=asha("eval/loss"))
    for case, last in {"best": 40, "worse with": 20, "worst": 20}.items():
        evaluations = [(step, losses[case]) for step in range(10, last + 1, 10)]
        assert results[case].error is None
        assert reported(results[case], "step", "eval/loss") == evaluations
        assert cluster.closed(case) == "FINISHED"
        assert cluster.mlflow.metrics(case) == {
            "train/loss": [(step, 1 / step) for step in range(1, last + 1)],
            "eval/loss": evaluations,
        }
        record = cluster.record(case)
        assert (record.status, record.project) == ("finished", "searches")


class Trials:
    """Each method is a trial. Tune stops one that reports an `eval/loss` of 0."""

    def stopped(run):
        for loss in (2, 0, 9):
            run.log({"eval/loss": loss})

    def logs_while_stopping(run):
        try:
            run.log({"eval/loss": 0})
        finally:
            run.log({"eval/loss": 7})

    def returns(run):
        run.log({"eval/loss": 1, "done": 1, "train/loss": 5})
        run.log({"train/loss": 4})
        run.log({"val_accuracy": 0.5, "eval/loss": 2})

    def beside_a_built_in(run):
        lifecycle = Lifecycle("toy")
        lifecycle.begin(Setup())
        with lifecycle.already_in(["wandb"]):
            lifecycle.log({"eval_loss": 1}, 1)
        lifecycle.finish()

    def reports_itself(run):
        from ray import tune

        tune.report({"eval/loss": 3})
        run.log({"eval/loss": 3})
        run._session.default_status = "failed"  # As an adapter has it in mid-training.
        tune.report({"eval/loss": 0})

    def reports_itself_afterwards(run):
        from ray import tune

        for loss in (3, 0):
            run.log({"val_loss": loss})
            tune.report({"eval/loss": loss})

    def reports_itself_from_a_helper(run):
        from ray import tune

        def tell(loss):
            tune.report({"eval/loss": loss})

        for loss in (3, 0):
            tell(loss)
            run.log({"val_loss": loss})

    def evaluates_on_a_thread(run):
        thread = threading.Thread(target=run.log, args=[{"eval/loss": 0}])
        thread.start()
        thread.join()
        run.log({"train/loss": 1})
        run.log({"train/loss": 2})

    def names_its_metrics(run):
        for step in (1, 2):
            run.log({"reward": step}, step)
            run.log({"other": 9}, step)
            run.log({"eval/loss": 5}, step)
        run.log({"eval/loss": 0}, 3)

    def names_its_metrics_and_stops_itself(run):
        from ray import tune

        try:
            tune.report({"eval/loss": 0})
        finally:
            run.log({"reward": 1, "eval/loss": 7})

    def ends_with_several_sets(run):
        run.log({"eval/a_loss": 1, "eval/a_runtime": 1}, 1)
        run.log({"eval/b_loss": 2, "eval/b_runtime": 1}, 1)

    def returns_without_ray_among_the_trackers(run):
        run.log({"eval/loss": 1})

    def raises(run):
        run.log({"eval/loss": 1})
        raise ZeroDivisionError


@pytest.fixture(scope="module")
def trials(cluster):
    def trainable(config):
        case = config["case"]
        options = {"ray": {"metrics": ["reward", "eval_loss"]}} if "names" in case else {}
        trackers = ["mlflow"] if "without_ray" in case else ["AutoNLP", "mlflow"]
        run = hub.init(id=case, report_to=trackers, options=options)
        getattr(Trials, case)(run)

    cases = [name for name in vars(Trials) if not name.startswith("_")]
    results = cluster.search(
        trainable, cases, reuse_actors=True, stop=lambda _, result: result.get("eval/loss") == 0
    )
    for case in cases:
        cluster.closed(case)
    return results


def test_runs_on_a_reused_worker_end_with_their_trials(cluster, trials):
    assert len({result.metrics["pid"] for result in trials.values()}) == 1
    expected = dict.fromkeys(trials, "FINISHED") | {"raises": "FAILED"}
    assert {case: cluster.closed(case) for case in trials} == expected
    assert [case for case, result in trials.items() if result.error] == ["raises"]
    assert cluster.mlflow.history("stopped", "eval/loss") == [(0, 2), (1, 0)]


def test_what_is_logged_while_a_trial_stops_is_kept_and_not_reported(cluster, trials):
    assert reported(trials["logs_while_stopping"], "eval/loss") == [(0,)]
    assert reported(trials["names_its_metrics_and_stops_itself"], "eval/loss") == [(0,)]
    assert cluster.mlflow.history("names_its_metrics_and_stops_itself", "eval/loss") == [(0, 7)]
    assert cluster.mlflow.history("logs_while_stopping", "eval/loss") == [(0, 0), (1, 7)]


def test_only_evaluation_metrics_are_reported_in_both_spellings(trials):
    result = trials["returns"]
    assert reported(result, "step", "eval/loss", "eval_loss") == [(0, 1, 1), (2, 2, 2)]
    assert result.metrics["val_accuracy"] == 0.5
    assert "train/loss" not in result.metrics_dataframe


def test_an_evaluation_is_reported_though_a_built_in_has_it_too(trials):
    assert reported(trials["beside_a_built_in"], "eval/loss") == [(1,)]


@pytest.mark.parametrize("how", ["", "_afterwards", "_from_a_helper"])
def test_a_trial_that_reports_itself_is_not_reported_twice(trials, how):
    assert reported(trials[f"reports_itself{how}"], "eval/loss") == [(3,), (0,)]


def test_a_trial_that_yields_the_schedulers_metric_keeps_the_search_alive(cluster):
    def trainable(config):
        with hub.init(report_to="ray") as run:
            for loss in (2, 1):
                run.log({"val_loss": loss})
                yield {"score": loss}

    (result,) = cluster.search(trainable, ["only"], scheduler=asha("score")).values()
    assert reported(result, "score") == [(2,), (1,)]


def test_another_threads_evaluation_stops_the_trials_own_thread(cluster, trials):
    assert reported(trials["evaluates_on_a_thread"], "eval/loss") == [(0,)]
    assert cluster.mlflow.history("evaluates_on_a_thread", "train/loss") == [(1, 1)]


def test_a_report_waits_for_all_the_metrics_that_were_named(trials):
    result = trials["names_its_metrics"]
    assert reported(result, "step", "reward", "eval_loss") == [(1, 1, 5), (2, 2, 5)]


def test_an_evaluation_that_was_held_back_is_reported_when_the_trial_returns(trials):
    assert reported(trials["ends_with_several_sets"], "eval/a_loss", "eval/b_loss") == [(1, 2)]


def test_under_hub_run_a_trial_keeps_its_own_reports_and_is_known_by_its_folders(cluster):
    from ray import tune

    def trainable(config):
        with mock.patch.dict(os.environ, {TYPED_IN: str(cluster.folder)}):
            lifecycle = Lifecycle("toy", id="bare", report_to="all,-wandb,-mlflow")
            lifecycle.begin(Setup())
            lifecycle.log({"eval_loss": 1}, 1)
            lifecycle.finish()
        return {"score": 1}

    class Driver(tune.Callback):
        def on_trial_start(self, trial, **_):
            folders.append(trial.local_path)

    folders, began = [], time.time()
    (result,) = tune.Tuner(
        trainable,
        tune_config=tune.TuneConfig(metric="score", mode="max"),
        run_config=tune.RunConfig("rates", str(cluster.folder / "results"), callbacks=[Driver()]),
    ).fit()
    assert reported(result, "score") == [(1,)]
    (folder,) = folders
    assert cluster.record("bare").name == Path(folder).name
    with mock.patch.dict(os.environ, {"HUB_DIR": str(cluster.folder / "hub_runs")}):
        assert (search_of(folder), has_own_run(folder, began)) == ("rates", True)
    with mock.patch.dict(os.environ, {TYPED_IN: str(cluster.folder)}), contextlib.chdir(folder):
        assert absolute("mlflow.db") == str(cluster.folder / "mlflow.db")  # As in a logger's actor.


def make_trainer(learning_rate, callback, *, sets=None):
    """Its loss falls the faster the larger the learning rate."""
    import torch
    from transformers import Trainer, TrainingArguments

    class Constant(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.value = torch.nn.Parameter(torch.zeros(1))

        def forward(self, labels):
            return {"loss": (self.value - labels).square().mean()}

    data = [{"labels": 1.0}] * 2
    args = TrainingArguments(
        "out",
        learning_rate=learning_rate,
        per_device_train_batch_size=1,
        num_train_epochs=4,
        logging_steps=1,
        eval_strategy="epoch",
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
    )
    return Trainer(
        model_init=lambda: Constant(),
        args=args,
        train_dataset=data,
        eval_dataset=dict.fromkeys(sets, data) if sets else data,
        callbacks=[callback],
    )


def test_a_trainer_with_several_eval_sets_reports_each_evaluation_once(cluster):
    from hub_transformers import HubCallback

    def trainable(config):
        callback = HubCallback(id=f"lr {config['case']}", report_to="ray,mlflow")
        make_trainer(config["case"], callback, sets="ab").train()

    scheduler = asha("eval_b_loss")
    results = cluster.search(trainable, [0.1, 0.001], scheduler=scheduler, reuse_actors=True)
    for rate, last in {0.1: 8, 0.001: 4}.items():
        id, evaluations = f"lr {rate}", range(2, last + 1, 2)
        assert reported(results[rate], "step", "epoch") == [(s, s / 2) for s in evaluations]
        assert cluster.closed(id) == "FINISHED"
        assert cluster.steps(id, "train/loss") == list(range(1, last + 1))
        for key in ("eval/a_loss", "eval/b_loss"):
            stored = dict(cluster.mlflow.history(id, key))
            assert dict(reported(results[rate], "step", key)) == pytest.approx(stored)


def test_hyperparameter_search_reports_once_and_its_trials_are_runs_in_one_group(cluster):
    from ray import tune

    from hub_transformers import HubCallback

    trainer = make_trainer(1.0, HubCallback("hp", report_to="ray,mlflow"))
    best = trainer.hyperparameter_search(
        lambda _: {"learning_rate": tune.grid_search([0.1, 0.001])},
        n_trials=1,
        backend="ray",
        scheduler=asha("objective"),
        max_concurrent_trials=1,
        reuse_actors=True,
        storage_path=str(cluster.folder / "results"),
    )
    iterations = {
        trial.config["learning_rate"]: trial.last_result["training_iteration"]
        for trial in best.run_summary.trials
    }
    assert iterations == {0.1: 4, 0.001: 2}
    records = hub.list_runs()
    assert [record.params["learning_rate"] for record in records] == [0.1, 0.001]
    for record, last in zip(records, (8, 4), strict=True):
        assert cluster.closed(record.id) == "FINISHED"
        assert cluster.steps(record.id, "eval/loss") == list(range(2, last + 1, 2))
    (group,) = {cluster.mlflow.run(record.id).data.tags["hub.group"] for record in records}
    assert group == records[0].group


def test_a_pickled_run_logs_from_an_actor_into_the_drivers_run(cluster):
    import ray

    @ray.remote
    class Evaluator:
        def evaluate(self, run, step):
            run.log({"eval/loss": step / 10}, step)
            run.finish()  # Only the driver can.
            return os.getpid()

    options = {"mlflow": {"tracking_uri": cluster.mlflow.uri}}
    with hub.init(report_to="mlflow", options=options, finish_timeout=200) as run:
        evaluator = Evaluator.remote()
        (pid,) = set(ray.get([evaluator.evaluate.remote(run, step) for step in (1, 2)]))
        ray.kill(evaluator)
        assert pid != os.getpid()
        assert hub.read_run(run.id).status == "running"
        run.log({"train/loss": 3}, 3)
    assert cluster.mlflow.status(run.id) == "FINISHED"
    assert cluster.mlflow.metrics(run.id) == {
        "eval/loss": [(1, 0.1), (2, 0.2)],
        "train/loss": [(3, 3)],
    }


@pytest.mark.parametrize("workers", [1, 2])
def test_ray_train_hears_from_a_lone_worker_and_is_not_left_waiting_by_several(cluster, workers):
    from ray import train
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    heard, skipped, runs = (Path(name).absolute() for name in ("heard", "skipped", "hub_runs"))
    heard.touch()

    class Listener(train.UserCallback):
        def after_report(self, run_context, metrics, checkpoint):
            heard.write_text(f"{heard.read_text()}{metrics[0]['eval/loss']};")

    def train_loop():
        os.environ["HUB_DISABLE_PLUGINS"] = "jsonl,mlflow,tensorboard,visualdl,wandb"
        rank = train.get_context().get_world_rank()
        with hub.init(dir=runs, rank=rank) as run:
            run.log({"eval/loss": 2})
            run.log({"eval/loss": 1})
        if rank == 0:
            skipped.write_text(str(run.skipped.get("ray", "")))

    DataParallelTrainer(
        train_loop,
        scaling_config=train.ScalingConfig(num_workers=workers),
        run_config=train.RunConfig(storage_path=str(Path.cwd()), callbacks=[Listener()]),
    ).fit()
    assert heard.read_text() == ("2.0;1.0;" if workers == 1 else "")
    assert ("on every worker" in skipped.read_text()) == (workers == 2)
    (record,) = hub.list_runs()
    assert (record.status, record.summary) == ("finished", {"eval/loss": 1})
