"""Readiness, and the SDK's variables and files."""

import base64
from pathlib import Path

import msgspec
import pytest

import hub
from hub.delivery.servers import servers_in
from hub.testing import run_python
from hub.training import route
from hub_comet import CometTracker
from hub_comet.config import read_config
from hub_comet.settings import Options


@pytest.fixture(autouse=True)
def _online(monkeypatch):
    monkeypatch.delenv("COMET_START_ONLINE")


def prepare(**options):
    start = hub.events.Start(time=0, host="", pid=0, process_start=0)
    run = hub.RunInfo(id="r", project="p", name="n", created=0, dir="r", start=start)
    return CometTracker().hub_prepare(run, Options(**options))


def test_without_a_key_nothing_is_sent_asked_or_imported():
    run_python("""
        import sys, hub, pytest
        hub.enable()
        with hub.init(report_to="all") as run:
            assert "comet" not in run.trackers
        with pytest.raises(hub.SelectionError, match="COMET_API_KEY"):
            hub.init(report_to="comet_ml")
        assert "comet_ml" not in sys.modules
    """)
    assert not Path(".cometml-runs").exists()


def test_settings_are_found_where_the_sdk_finds_them(monkeypatch):
    from comet_ml import get_config

    Path.home().joinpath(".comet.config").write_text(
        "[comet]\napi_key = home # mine\nworkspace = home\n# project_name = no\n"
        "[comet_start]\nexperiment_name = a b\n"
    )
    Path(".comet.config").write_text("[comet]\nworkspace=here\noffline_directory = here\n")
    Path(".env").write_text('OTHER=1\nCOMET_OFFLINE_DIRECTORY="dotted"\nCOMET_URL_OVERRIDE=x\n')
    monkeypatch.setenv("COMET_URL_OVERRIDE", "https://comet.example/clientlib/")
    names = ["api_key", "workspace", "project_name", "start.experiment_name"]
    for name in [*names, "offline_directory", "url_override"]:
        assert read_config().get(name.replace(".", "_").upper()) == get_config(f"comet.{name}")
    assert CometTracker().hub_check(Options()) is None
    assert prepare().destination == "https://comet.example here/p"
    assert prepare(online=False).store == str(Path("dotted").resolve())


def test_a_self_hosted_key_names_its_server_and_is_not_saved(monkeypatch):
    attributes = base64.b64encode(b'{"baseUrl":"https://comet.example"}').decode().rstrip("=")
    monkeypatch.setenv("COMET_API_KEY", f"secret*{attributes}")
    assert prepare().store == "https://comet.example"
    assert "secret" not in repr(prepare())


def test_comets_own_server_is_named_so_that_a_sync_gives_it_no_other_servers_key(monkeypatch):
    monkeypatch.delenv("COMET_URL_OVERRIDE", raising=False)
    assert servers_in(msgspec.to_builtins(prepare().settings)) == {"https://www.comet.com"}


def test_the_sdks_variables_describe_the_experiment_and_limit_what_is_captured(monkeypatch):
    variables = {"PROJECT_NAME": "q", "START_EXPERIMENT_TAGS": "a, b", "LOG_OTHER_TEAM": "vision"}
    for name, value in (variables | {"AUTO_LOG_GIT_PATCH": "0"}).items():
        monkeypatch.setenv(f"COMET_{name}", value)
    settings = prepare().settings
    assert (settings.project, settings.tags, settings.notes) == (
        "q",
        ["a", "b"],
        {"team": "vision"},
    )
    assert prepare().captures == ["console", "git", "traceback"]
    assert prepare(project="given").settings.project == "given"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("COMET_EXPERIMENT_KEY", "../" + "x" * 32),
        ("COMET_START_ONLINE", "maybe"),
        ("COMET_START_MODE", "get"),
        ("COMET_START_MODE", "append"),
        ("COMET_URL_OVERRIDE", "comet.example"),
    ],
)
def test_a_bad_variable_is_refused(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(hub.OptionError):
        prepare()


@pytest.mark.parametrize("variable", [None, "COMET_LOG_ASSETS", "COMET_AUTO_LOG_DISABLE"])
def test_the_built_in_stays_where_hub_cannot_do_its_work(monkeypatch, variable):
    monkeypatch.setenv("COMET_START_ONLINE", "0")
    if variable:
        monkeypatch.setenv(variable, "1")
    assert route(["comet_ml"], ["comet_ml"]).built_in == ["comet_ml"] * bool(variable)
