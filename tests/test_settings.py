from pathlib import Path

import pytest

import hub
from hub.settings import load_settings

TOML = """\
# Réglages
project = "数字"
dir = "my runs"
report_to = ["notebook"]

[options.notebook]
dir = "."
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_hub_toml_reads_the_same_however_it_was_saved(encoding, newline):
    Path("hub.toml").write_bytes(TOML.replace("\n", newline).encode(encoding))
    settings = load_settings()
    assert (settings.project, settings.dir) == ("数字", "my runs")
    assert (settings.report_to, settings.options) == (["notebook"], {"notebook": {"dir": "."}})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'projet = "x"', "unknown key 'projet'. Did you mean 'project'"),
        (b"[mlflow]\nx = 1", r"unknown key 'mlflow'.*options"),
        (b"offline = 3", "Expected `bool`.*offline"),
        (b"finish_timeout = -1", "finish_timeout"),
        (b'project = ""', "length >= 1.*project"),
        ('project =\u00a0"x"'.encode(), "plain spaces"),
        (b"project = x", "not valid TOML.*line 1"),
        ("project = \u201cx\u201d".encode(), "straight quotes"),
        (b'project = "caf\xe9"', "not UTF-8"),
        (rb'dir = "C:\temp\runs"', "single quotes"),
        (rb'dir = "C:\Users"', "single ones"),
    ],
)
def test_a_bad_hub_toml_names_the_cause(content, message):
    Path("hub.toml").write_bytes(content)
    with pytest.raises(hub.SettingsError, match=message):
        hub.init()


def test_an_argument_beats_the_environment_which_beats_the_file(fakes, monkeypatch):
    Path("hub.toml").write_text(TOML, encoding="utf-8")
    run = hub.init()
    assert (run.info.project, run.dir.parent.name, run.trackers) == (
        "数字",
        "my runs",
        ["notebook"],
    )
    for name, value in {"PROJECT": "env", "DIR": "env runs", "REPORT_TO": "none"}.items():
        monkeypatch.setenv(f"HUB_{name}", value)
    run = hub.init()
    assert (run.info.project, run.dir.parent.name, run.trackers) == ("env", "env runs", [])
    run = hub.init("arg", dir="arg runs", report_to="other")
    assert (run.info.project, run.dir.parent.name, run.trackers) == ("arg", "arg runs", ["other"])


def test_hub_config_names_another_file(monkeypatch):
    monkeypatch.setenv("HUB_CONFIG", "elsewhere.toml")
    with pytest.raises(hub.SettingsError, match=r"Cannot read .*elsewhere\.toml"):
        load_settings()
    Path("elsewhere.toml").write_text("offline = true")
    assert load_settings().offline


@pytest.mark.parametrize(
    ("text", "offline"),
    [("False", False), ("0", False), ("", False), (" no ", False), ("TRUE", True), ("1", True)],
)
def test_flags_are_read_as_meant(monkeypatch, text, offline):
    monkeypatch.setenv("HUB_OFFLINE", text)
    assert load_settings().offline is offline


def test_a_flag_that_means_nothing_is_refused(monkeypatch):
    monkeypatch.setenv("HUB_OFFLINE", "maybe")
    with pytest.raises(hub.SettingsError, match="HUB_OFFLINE is 'maybe'"):
        hub.init()
