"""Scripts of transformers and TRL do no less under `hub run`."""

import os
import subprocess
import sys
from pathlib import Path

import parity
import pytest
from wandb_server import KEY, Server

import hub

SCRIPT = Path(__file__).parent / "scripts" / "trainers.py"

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def both(tmp_path_factory, empty_mlflow_database):
    folder = tmp_path_factory.mktemp("parity")
    return parity.run(
        [sys.executable, SCRIPT], folder, report_to="jsonl", copy=[empty_mlflow_database]
    )


@pytest.fixture(scope="module")
def journals(both):
    """What every other tracker would get, by the run's name."""
    runs = hub.list_runs(both.hub.folder / "hub_runs")
    assert sorted(run.name for run in runs) == ["disabled", "grpo", "own", "sdks", "subclasses"]
    assert {run.status for run in runs} == {"finished"}
    return {run.name: run for run in runs}


def steps(journal, key):
    return [point.step for point in journal.history(key)]


def test_each_backend_keeps_all_that_it_had(both):
    both.check()
    assert [run.place for run in both.hub.runs["wandb"]] == [*["huggingface"] * 2, "trl", "mine"]
    assert [run.place for run in both.hub.runs["mlflow"]] == [*["Default"] * 3, "mine"]


def test_what_a_callback_gives_one_sdk_reaches_the_others_at_the_trainers_step(both):
    for backend in ("wandb", "mlflow", "tensorboard"):
        stored = both.hub.runs[backend][0]
        assert stored.points("to_wandb") == [(2, 1), (4, 2)]
        assert stored.points("to_mlflow") == [(2, 0.5), (4, 1)]
        assert stored.points("to_board") == [(2, 0.25), (4, 0.5)]
    assert both.hub.runs["tensorboard"][0].steps("picture", "image") == [2, 4]


def test_mlflow_has_the_system_figures_that_its_variable_asks_for(both):
    for outcome in (both.plain, both.hub):
        assert outcome.runs["mlflow"][0].points("system/system_memory_usage_megabytes")
        assert not [key for _, key in outcome.runs["mlflow"][1].series if key.startswith("system/")]


def test_the_model_has_the_built_ins_aliases(both):
    stored = both.hub.runs["wandb"][0]
    assert {"base_model", "checkpoint_global_step_4", "final_model", "final"} <= {*stored.aliases}
    assert stored.params["model/num_parameters"] > 0


def test_what_subclasses_of_built_ins_add_reaches_the_others_and_nothing_twice(both):
    stored = both.hub.runs["tensorboard"][1]
    assert len(stored.points("from_wandb")) == 4
    assert {*stored.steps("from_mlflow")} == {1, 2, 3, 4}
    assert stored.steps("train/loss") == [1, 2, 3, 4]
    scalars = {key for kind, key in stored.series if kind == "scalar"}
    plain = {key for kind, key in both.plain.runs["tensorboard"][1].series if kind == "scalar"}
    assert scalars - plain == {"from_wandb", "from_mlflow", "train/global_step"}
    assert not [key for key in stored.params if key.startswith(("wandb/", "mlflow/"))]


def test_trl_keeps_its_completions_and_its_profile(both, journals):
    for outcome in (both.plain, both.hub):
        assert len(outcome.runs["wandb"][2].points("completions", "table")) == 4
    assert any("completions" in file for file in both.hub.runs["mlflow"][2].files)
    assert len(steps(journals["grpo"], "profiling/Time taken: GRPOTrainer.compute_loss")) == 2
    assert steps(journals["grpo"], "train/reward") == [1, 2]


def test_runs_that_the_script_opens_are_the_trainings(both, journals):
    for backend in ("wandb", "mlflow"):
        stored = both.hub.runs[backend][3]
        assert (stored.steps("train/loss"), stored.steps("eval/loss")) == ([1, 2, 3, 4], [4])
    assert len(steps(journals["own"], "baseline")) == 1


def test_a_disabled_wandb_still_reaches_the_others(both, journals):
    assert len(both.hub.runs["tensorboard"][3].points("unheard")) == 4
    assert steps(journals["disabled"], "train/loss") == [1, 2, 3, 4]


def test_the_model_card_links_to_wandbs_run_as_without_hub(monkeypatch):
    monkeypatch.delenv("HUB_DISABLE_PLUGINS", raising=False)
    script = """
import sys, tiny_transformers
trainer = tiny_transformers.make_trainer(report_to="wandb", output_dir=sys.argv[1], max_steps=2)
trainer.train()
trainer.create_model_card()
"""
    launchers = {"plain": [], "hub": [sys.executable, "-m", "hub", "run", "--"]}
    with Server() as server:
        env = os.environ | {"WANDB_MODE": "online", "WANDB_BASE_URL": server.url}
        env |= {"WANDB_API_KEY": KEY, "WANDB_LOG_MODEL": "end"}
        processes = [
            subprocess.Popen(
                [*launcher, sys.executable, "-c", script, name], env=env | {"WANDB_RUN_ID": name}
            )
            for name, launcher in launchers.items()
        ]
        assert [process.wait() for process in processes] == [0, 0]
    plain, under_hub = (
        [line for line in Path(name, "README.md").read_text().splitlines() if "badge" in line]
        for name in launchers
    )
    assert under_hub == [line.replace("/runs/plain", "/runs/hub") for line in plain]
    assert under_hub[0].endswith(f"]({server.url}/team/huggingface/runs/hub)")
    assert len(hub.list_runs()) == 1
