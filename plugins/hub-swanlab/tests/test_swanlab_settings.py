import sys
from pathlib import Path

import pytest

import hub
from hub.testing import run_python
from hub_swanlab import configuration
from hub_swanlab.settings import Options, recorded_parts, why_not_ready

LOGIN = "machine https://lab.invalid\n\tlogin https://lab.invalid\n\tpassword saved\n"


def write(path, text):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text)


def test_without_credentials_nothing_is_sent_or_imported():
    script = """
        import sys, hub
        hub.enable()
        with hub.init(report_to="all,-mlflow,-tensorboard,-visualdl,-wandb") as run:
            assert "no credentials" in str(run.skipped["swanlab"]), run.skipped
        assert "swanlab" not in sys.modules
    """
    run_python(script)
    assert not Path("swanlog").exists()


@pytest.mark.parametrize(
    ("files", "variables"),
    [
        ({}, {}),
        ({}, {"MODE": "'offline'", "PROJ_NAME": "short", "WORKSPACE": "team", "LOGDIR": "a"}),
        ({}, {"PROJ_NAME": "short", "PROJECT_NAME": "full", "LOGDIR": "a", "LOG_DIR": "b"}),
        ({"swanlab.yaml": "mode: local\nproject: {name: filed}"}, {"MODE": "offline"}),
        ({".swanlab/config.yaml": "mode: disabled\nlog_dir: c"}, {"MODE": "offline"}),
        ({".env": "SWANLAB_API_KEY=dotted"}, {"API_KEY": "set"}),
        ({".swanlab/.netrc": LOGIN}, {}),
        ({".swanlab/.netrc": LOGIN}, {"API_HOST": "lab.invalid/api"}),
        ({".swanlab/.netrc": LOGIN}, {"API_HOST": "other.invalid"}),
        ({".swanlab/.netrc": LOGIN}, {"API_KEY": "set"}),
    ],
)
def test_settings_are_read_as_the_sdk_reads_them(files, variables, monkeypatch):
    import swanlab

    for path, text in files.items():
        write(path, text)
    for name, value in variables.items():
        monkeypatch.setenv(f"SWANLAB_{name}", value)
    sdk, ours = swanlab.Settings(), configuration.configured()
    assert (ours.get("mode", "online"), ours.get("api_key")) == (sdk.mode, sdk.api_key)
    assert ours["api_host"] == sdk.api_host
    assert ours.get("project_name") == sdk.project.name
    assert ours.get("project_workspace") == sdk.project.workspace
    assert Path(ours.get("log_dir", "swanlog")).absolute() == sdk.log_dir.absolute()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mode": "ofline"}, "online, offline, local or disabled"),
        ({"project": "my project"}, "does not take the project 'my project'"),
        ({"id": "a/b"}, "does not take the id 'a/b'"),
        ({"resume": "must"}, "no run is named"),
    ],
)
def test_what_swanlab_would_refuse_is_refused_at_once(options, words):
    with pytest.raises(hub.OptionError, match=words):
        hub.init(report_to="swanlab", options={"swanlab": {"mode": "offline", **options}})


def test_a_damaged_settings_file_is_named_and_not_quoted():
    write("swanlab.yaml", "api_key: [hunter22")
    with pytest.raises(hub.OptionError, match=r"swanlab\.yaml cannot be read") as raised:
        why_not_ready(Options())
    assert "hunter22" not in str(raised.value)


def test_the_sdks_switches_keep_parts_from_it(monkeypatch):
    monkeypatch.setenv("SWANLAB_TERMINAL_PROXY_TYPE", "none")
    write("swanlab.yaml", "probe: {git: false}")
    assert recorded_parts() == ["system", "traceback", "versions"]


def test_a_private_name_that_is_gone_fails_loudly(monkeypatch):
    import swanlab

    from hub_swanlab import private

    monkeypatch.delattr(sys.modules[swanlab.Run.__module__].Run, "_log_impl")
    with pytest.raises(hub.PluginError, match=f"swanlab {swanlab.__version__} lacks"):
        private.seams()
