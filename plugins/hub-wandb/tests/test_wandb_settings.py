"""What is decided in the trainer. No courier starts here."""

import os
from importlib.metadata import entry_points
from pathlib import Path

import msgspec
import pytest

import hub
from hub.testing import run_python
from hub.variables import with_variables
from hub_wandb import WandbTracker, names
from hub_wandb.settings import Options
from hub_wandb.trainer import trainer_settings

PARTS = ["console", "traceback", "git", "versions"]


@pytest.fixture
def online(monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.delenv("NETRC", raising=False)


def typed(options):
    return Options(**with_variables(options, Options))


def check(**options):
    return WandbTracker().hub_check(typed(options))


def prepare(options=None, **arguments):
    with hub.init(report_to="none", **arguments) as run:
        return WandbTracker().hub_prepare(run.info, typed(options or {}))


def test_without_credentials_all_skips_it_with_the_reason_and_imports_no_sdk(online):
    script = """
        import sys, hub
        run = hub.init(report_to="all")
        print(run.trackers, run.skipped["wandb"], "wandb" in sys.modules)
    """
    others = {entry.name for entry in entry_points(group="hub.trackers")} - {"wandb"}
    done = run_python(script, env={"HUB_DISABLE_PLUGINS": ",".join(others)})
    remedy = "Run `wandb login`, set WANDB_API_KEY, or set WANDB_MODE=offline."
    assert done.stdout == f"[] it has no credentials. {remedy} False\n"
    with pytest.raises(hub.SelectionError, match="no credentials"):
        hub.init(report_to="wandb")


@pytest.mark.parametrize(
    ("variables", "files", "ready"),
    [
        ({"WANDB_API_KEY": "k"}, {}, True),
        ({"WANDB_API_KEY": " "}, {}, False),
        ({"WANDB_IDENTITY_TOKEN_FILE": "jwt"}, {}, True),
        ({"WANDB_MODE": "dryrun"}, {}, True),
        ({}, {"wandb/settings": "[default]\nmode = offline"}, True),
        ({}, {"wandb/settings": "not ini"}, False),
        ({}, {"~/.netrc": "machine api.wandb.ai login user password k"}, True),
        ({}, {"~/.netrc": "machine example.org login user password k"}, False),
        ({}, {"~/.netrc": "broken"}, False),
        ({"NETRC": "n"}, {"n": "machine api.wandb.ai login user password k"}, True),
        ({"WANDB_BASE_URL": "http://w:1"}, {"~/.netrc": "machine w:1 login u password k"}, True),
        ({"WANDB_BASE_URL": "http://w"}, {"~/.netrc": "machine api.wandb.ai password k"}, False),
        ({"SM_TRAINING_ENV": "{}"}, {"secrets.env": "A=b\n\nWANDB_API_KEY=k\n"}, True),
        ({"SM_TRAINING_ENV": "{}"}, {"secrets.env": "WANDB_PROJECT=p"}, False),
        ({"SM_TRAINING_ENV": "{}"}, {"hyperparameters": '{"wandb_api_key": "\\"k\\""}'}, True),
        ({}, {"secrets.env": "WANDB_API_KEY=k"}, False),
        ({"WANDB_API_KEY": "k", "WANDB_DISABLED": "true"}, {}, False),
        ({"WANDB_API_KEY": "k", "WANDB_DISABLED": "False"}, {}, True),
        ({"WANDB_API_KEY": "k", "WANDB_MODE": "disabled"}, {}, False),
    ],
)
def test_it_is_ready_where_the_sdk_would_not_prompt(online, monkeypatch, variables, files, ready):
    monkeypatch.setattr("hub_wandb.sagemaker.HYPERPARAMETERS", Path("hyperparameters"))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for name, text in files.items():
        path = Path(name).expanduser()
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    assert (check() is None) == ready


def test_options_make_it_ready_or_not(online):
    assert check(api_key="k") is None
    assert check(mode="Offline") is None
    assert "disabled" in check(mode="disabled", api_key="k").reason


def test_an_option_wins_over_a_variable_and_that_over_hubs_own(monkeypatch):
    def chosen(options=None):
        settings = prepare(options, project="hubs", name="hub's").settings
        return settings.project, settings.name, settings.entity, Path(settings.dir).name

    assert chosen() == ("hubs", "hub's", None, Path.cwd().name)
    for name in ("PROJECT", "NAME", "ENTITY", "DIR"):
        monkeypatch.setenv(f"WANDB_{name}", "env")
    assert chosen() == ("env",) * 4
    assert chosen(dict.fromkeys(("project", "name", "entity", "dir"), "given")) == ("given",) * 4


def test_the_variables_id_is_for_the_first_run_only(monkeypatch):
    monkeypatch.setenv("WANDB_RUN_ID", "from-the-agent")
    monkeypatch.setenv("WANDB_SWEEP_ID", "s")
    first, second = prepare(id="a").settings, prepare(id="b").settings
    assert (first.id, first.sweep_id, first.name) == ("from-the-agent", "s", None)
    assert (second.id, second.sweep_id, second.name) == ("b", None, "b")
    assert prepare(id="a", resume=True).settings.id == "from-the-agent"


def test_only_the_first_run_rewinds_and_every_run_forks(monkeypatch):
    monkeypatch.setenv("WANDB_RESUME_FROM", "old?_step=4")
    first, second = prepare(id="a").settings, prepare(id="b").settings
    assert (first.id, first.resume_from, first.name) == ("old", "old?_step=4", None)
    assert (second.id, second.resume_from) == ("b", None)
    monkeypatch.delenv("WANDB_RESUME_FROM")
    monkeypatch.setenv("WANDB_FORK_FROM", "old?_step=4")
    assert [prepare().settings.fork_from for _ in range(2)] == ["old?_step=4"] * 2


@pytest.mark.parametrize(
    ("given", "meant"),
    [(True, "allow"), ("False", "allow"), ("auto", "allow"), ("MUST", "must"), ("never", "never")],
)
def test_resume_is_read_as_meant(given, meant):
    assert prepare({"resume": given, "id": 7}).settings.resume == meant


@pytest.mark.parametrize(
    ("variable", "text", "field", "meant"),
    [
        ("WANDB_LOG_MODEL", "checkpoint", "log_model", "checkpoint"),
        ("WANDB_LOG_MODEL", "TRUE", "log_model", "end"),
        ("WANDB_LOG_MODEL", "all", "log_model", "checkpoint"),
        ("WANDB_LOG_MODEL", "best", "log_model", None),
        ("WANDB_WATCH", "weights", "watch", None),
        ("WANDB_X_DISABLE_STATS", "0", "captures", ["system", *PARTS]),
        ("WANDB_CONSOLE", "off", "captures", ["git", "versions"]),
        ("WANDB_DISABLE_GIT", "true", "captures", ["console", "traceback", "versions"]),
        ("WANDB_LOG_MODEL", "false", "log_model", None),
        ("WANDB_WATCH", "all", "watch", "all"),
        ("WANDB_WATCH", "", "watch", None),
    ],
)
def test_variables_ask_trainers_for_the_model(monkeypatch, variable, text, field, meant):
    monkeypatch.setenv(variable, text)
    assert getattr(prepare(), field) == meant


@pytest.mark.parametrize(
    ("options", "variables", "message"),
    [
        ({"id": "a/b"}, {}, "does not take the id 'a/b'"),
        ({"project": "50%"}, {}, "does not take the project"),
        ({"resume": "perhaps"}, {}, "allow, must, never"),
        ({"resume": "must"}, {}, "no run is named"),
        ({"mode": "shared"}, {}, "online, offline or disabled"),
        ({"settings": {"mode": "shared"}}, {}, "with the settings mode"),
        ({"config": {"net": object()}}, {}, "only JSON's types"),
        ({"sync_tensorboard": True}, {}, "sync_tensorboard"),
        ({"projct": "p"}, {}, "projct"),
        ({}, {"WANDB_FORK_FROM": "a"}, "Write it as RUN_ID"),
        ({}, {"WANDB_RESUME_FROM": "a?step=1"}, "Write it as RUN_ID"),
        ({"id": "a"}, {"WANDB_FORK_FROM": "a?_step=1"}, "fork of itself"),
        ({"id": "b"}, {"WANDB_RESUME_FROM": "a?_step=1"}, "names the run 'a'"),
        ({}, {"WANDB_FORK_FROM": "a?_step=1", "WANDB_RESUME_FROM": "a?_step=2"}, "both set"),
    ],
)
def test_bad_options_are_refused_at_init(monkeypatch, options, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises((hub.OptionError, hub.SettingsError), match=message):
        hub.init(report_to="wandb", options={"wandb": options})
    assert not Path("hub_runs").exists()


def test_the_system_monitor_follows_a_live_trainer_and_no_other_process(monkeypatch):
    with hub.init(report_to="none") as run:
        live, synced = (trainer_settings(run.info, live=live) for live in (True, False))
        for change in ({"host": "elsewhere"}, {"process_start": 1e9}, {"pid": 2**22 + 1}):
            start = msgspec.structs.replace(run.info.start, **change)
            other = msgspec.structs.replace(run.info, start=start)
            assert "x_stats_pid" not in trainer_settings(other, live=True)
    assert live["x_stats_pid"] == os.getpid()
    assert not {"x_disable_stats", "x_disable_meta"} & live.keys()
    assert all(synced[name] for name in ("x_disable_stats", "x_disable_meta", "disable_git"))
    assert trainer_settings(run.info, live=True)["x_disable_stats"]  # The run is over.


def test_names_that_wandb_takes_stay_as_they_are():
    for key in ("train/loss", "acc@1", "top 5%", "损失", "a.b", "_mine", "global_step"):
        assert names.metric(key) == names.media(key) == names.param(key) == key
