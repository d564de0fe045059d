"""hub adds to a run that the script fills too, and the script's part stays as it would be."""

import textwrap

import pytest
import wandb_backend as backend
from wandb_server import KEY, Server

import hub
from hub.testing import run_python
from hub_wandb.names import USERS_STEP

BESIDE = """
    import hub, wandb
    from hub.plugins import Mirror
    from hub.training import Lifecycle, Setup, stand_in
    hub.enable()

    def start_other():
        return Mirror("other").start(store=None)

    def log_batches(other, first):
        for step in range(first, first + 3):
            other.log({"batch": step}, step)
        other.run.flush()
"""


def run(script, **variables):
    env = {"HUB_REPORT_TO": "wandb"} | variables
    return run_python(textwrap.dedent(BESIDE) + textwrap.dedent(script), env=env)


def axes():
    return {each.name: each.step_metric for each in backend.records("r", "metric")}


def test_another_sdks_values_join_the_scripts_rows_and_move_no_step():
    run("""
        wandb.init(id="r")
        other = start_other()
        for step in range(3):
            wandb.log({"loss": step}, step=step)
            other.log({"loss": step, "more": step}, step)
            hub.current_run().flush()
        other.finish()
        wandb.finish()
    """)
    each_step = [(0, 0), (1, 1), (2, 2)]
    assert [(row["_step"], row["loss"]) for row in backend.rows("r") if "loss" in row] == each_step
    assert backend.scalars("r")["other/more"] == each_step
    assert "loss" not in axes()


def test_a_chart_keeps_its_steps_unless_it_has_an_axis_or_would_lose_rows():
    run("""
        wandb.init(id="r")
        wandb.define_metric("val/*", step_metric="epoch")
        wandb.log({"early": 0})
        other = start_other()
        for epoch in (1, 2):
            log_batches(other, 3 * epoch)
            wandb.log({"early": epoch, "loss": epoch, "val/loss": epoch, "epoch": epoch})
    """)
    rows = [row for row in backend.rows("r") if "loss" in row]
    assert [(row[USERS_STEP], row["loss"]) for row in rows] == [(1, 1), (2, 2)]
    assert [axes().get(key) for key in ("loss", "early", "val/loss")] == [USERS_STEP, None, None]


def test_a_resumed_script_loses_no_row_to_the_steps_that_hub_took():
    script = """
        wandb.init(id="r", resume="allow")
        wandb.log({{"loss": {epoch}}}, step={epoch}) if {epoch} else None
        other = start_other()
        wandb.log({{"val": {epoch}}}, step={epoch})
        log_batches(other, 3 * {epoch})
    """
    with Server() as server:
        for epoch in (0, 1):
            online = {"WANDB_MODE": "online", "WANDB_BASE_URL": server.url, "WANDB_API_KEY": KEY}
            run(script.format(epoch=epoch), **online)
    rows = server.runs["r"].rows
    assert [(row[USERS_STEP], row["loss"]) for row in rows if "loss" in row] == [(1, 1)]
    assert [(row[USERS_STEP], row["val"]) for row in rows if "val" in row] == [(0, 0), (1, 1)]


def test_another_sdks_params_are_stored_and_the_scripts_config_does_not_show_them():
    run("""
        wandb.init(id="r", config={"own": 1})
        other = start_other()
        other.log_params({"own": 2, "metric": "['auc']", "depth": 3})
        log_batches(other, 0)
        assert dict(wandb.config) == {"own": 1}
        wandb.config.update({"metric": ["auc"]})
    """)
    config = backend.config("r")
    assert (config["own"], config["metric"], config["depth"]) == (1, ["auc"], 3)


@pytest.mark.parametrize("opened_by", ["wandb.init(id='r')", "pass"])
def test_the_script_can_set_a_param_that_hub_has_spelled_otherwise(opened_by):
    run(f"""
        {opened_by}
        life = Lifecycle("transformers", id="r")
        life.begin(Setup(config=[{{"api_key": "hunter2"}}]))
        stand_in(["wandb"], life.run)
        assert wandb.config.api_key == "***"
        wandb.config.update({{"api_key": "the script's"}})
        try:
            wandb.config.api_key = "changed"
        except Exception as error:
            assert "Attempted to change" in str(error)  # As without hub.
        life.finish()
    """)
    assert backend.config("r")["api_key"] == "the script's"


def test_a_moved_key_keeps_its_summary_and_still_finds_its_twin():
    run("""
        wandb.init(id="r")
        wandb.define_metric("val/*", summary="max")
        other = start_other()
        for epoch, value in enumerate((0.5, 0.9, 0.6)):
            log_batches(other, 3 * epoch)
            wandb.log({"val/acc": value}, step=epoch)
            other.log({"val/acc": value}, epoch)
        assert dict(wandb.summary["val/acc"]) == {"max": 0.9}
    """)
    assert axes()["val/acc"] == USERS_STEP
    assert sorted(hub.list_runs()[0].summary) == ["batch", "val/acc"]


def test_a_step_that_changes_in_place_and_forked_workers_rows_stay_where_they_were():
    run("""
        import multiprocessing, numpy
        native, step = wandb.init(id="r"), numpy.array(0)
        for _ in range(3):
            step += 1
            native.log({"x": 1}, step=step)
        log_batches(start_other(), 0)
        for _ in range(2):
            worker = multiprocessing.get_context("fork").Process(target=native.log, args=[{"y": 1}])
            worker.start(), worker.join()
    """)
    rows = backend.rows("r")
    assert [row["_step"] for row in rows if "x" in row] == [1, 2, 3]
    assert ([USERS_STEP in row for row in rows if "y" in row], axes().get("y")) == (
        [False] * 2,
        None,
    )


def test_beside_a_trainer_the_scripts_rows_count_on_and_another_sdks_are_apart():
    run("""
        wandb.init(id="r")
        life = Lifecycle("accelerate", id="r")
        life.begin(Setup())
        life.log({"loss": 1}, 10)
        log_batches(start_other(), 0)
        for value in range(3):
            wandb.log({"batch": -1 - value})
        life.finish()
    """)
    rows = backend.rows("r")
    assert [(row[USERS_STEP], row["batch"]) for row in rows if "batch" in row] == [
        (10, -1),
        (11, -2),
        (12, -3),
    ]
    assert backend.scalars("r")["other/batch"] == [(0, 0), (1, 1), (2, 2)]


def test_a_later_run_of_another_sdk_takes_the_scripts_project_and_not_its_id():
    script = """
        wandb.init(project="mine").log({"x": 1})
        for id in ("first", "second"):
            fold = Mirror("other").start(store=None, id=id)
            fold.log({"y": 1}, 0)
            fold.finish()
    """
    run(script, WANDB_RUN_ID="r")
    assert len(backend.files("r")) == 1
    assert backend.records("second", "run")[0].project == "mine"
    assert backend.scalars("second") == {"y": [(0, 1)]}
