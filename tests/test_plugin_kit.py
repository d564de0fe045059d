import errno
import io
import os
import time
import zipfile
from dataclasses import dataclass
from email.utils import formatdate
from pathlib import Path
from typing import Annotated

import pytest

import hub
from hub import plugins
from hub.plugins import Variable


@pytest.mark.parametrize(
    ("statuses", "error", "says"),
    [
        ((408, 429, 500, 502, 503), hub.RetryError, "no"),
        ((400, 413, 422), hub.RejectError, "no"),
        ((401, 403), hub.StopError, "no. Log in"),
        ((404, 409, 410), hub.StopError, "no. Check the address"),
    ],
)
def test_an_http_status_decides_the_error(statuses, error, says):
    for status in statuses:
        found = plugins.http_error(status, "no.\n", sign_in="Log in")
        assert type(found) is error
        assert str(found).startswith(f"HTTP {status}: {says}")


def test_retry_after_is_seconds_or_a_date():
    def after(header):
        return plugins.http_error(429, "slow down", retry_after=header).after

    assert (after(" 7"), after(None), after("soon"), after(formatdate(0))) == (7, None, None, 0)
    assert 3_000 < after(formatdate(time.time() + 3_600, usegmt=True)) <= 3_600


def test_a_flush_does_not_cut_short_the_pause_that_a_server_asks_for(fakes):
    source = """
        import time
        class Plugin:
            @hub.hookimpl
            def hub_log_metrics(self):
                with open("calls", "a") as calls:
                    print(time.monotonic(), file=calls, flush=True)
                if not hasattr(self, "asked"):
                    self.asked = True
                    raise hub.RetryError("slow down", after=1)
    """
    fakes.add("busy", source=source)
    with hub.init(report_to="busy") as run:
        run.log({"x": 1})
        while not run.flush(0.1):
            pass
    first, second = map(float, Path("calls").read_text().split())
    assert second - first >= 1


@dataclass
class Options:
    uri: Annotated[str | None, Variable("X_URI")] = None
    limit: Annotated[int, Variable("X_LIMIT", overrides=True)] = 0
    fast: Annotated[bool, Variable("X_FAST")] = False


class Configured:
    name = "x"

    @hub.hookimpl
    def hub_open(self, settings: Options):
        self.settings = settings


def test_options_meet_their_variables(monkeypatch):
    def settings(**options):
        hub.init(report_to=(tracker := Configured()), options={"x": options}).finish()
        return tracker.settings

    assert settings(limit=1) == Options(limit=1)
    for name, value in {"X_URI": " there ", "X_LIMIT": "7", "X_FAST": "Yes"}.items():
        monkeypatch.setenv(name, value)
    assert settings() == Options("there", 7, True)
    assert settings(uri="here", limit=1, fast=False) == Options("here", 7, False)
    monkeypatch.setenv("X_LIMIT", "many")
    with pytest.raises(hub.OptionError, match="X_LIMIT is 'many'"):
        settings()


@pytest.mark.parametrize(("text", "meant"), [("", None), ("No", None), ("1", "a"), ("B", "b")])
def test_a_choice_may_also_be_on_or_off(monkeypatch, text, meant):
    monkeypatch.setenv("X", text)
    assert plugins.env_choice("X", ("a", "b"), if_true="a") == meant
    monkeypatch.setenv("X", "c")
    with pytest.raises(hub.SettingsError, match="Set it to a, b or false"):
        plugins.env_choice("X", ("a", "b"), if_true="a")


def test_a_run_id_serves_one_run(monkeypatch):
    first, second = (hub.init(report_to="none").info for _ in range(2))
    monkeypatch.setenv("X_RUN_ID", "a")
    claims = [plugins.claim_run_id("X_RUN_ID", run) for run in (first, second, first)]
    assert claims == ["a", None, "a"]
    monkeypatch.setenv("X_RUN_ID", "b")
    assert plugins.claim_run_id("X_RUN_ID", second) == "b"


def test_an_append_that_cannot_reach_the_disk_leaves_nothing(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "full")

    with io.FileIO("data", "a+") as file:
        size = plugins.append_durably(file, b"one")
        with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):  # noqa: PT012
            patch.setattr(os, "fsync", full)
            plugins.append_durably(file, b"two")
        assert Path("data").read_bytes() == b"one"
        file.write(b"torn")
        assert plugins.append_durably(file, b"three", at=size) == 8
    assert Path("data").read_bytes() == b"onethree"


def test_an_atomic_write_is_whole_or_absent():
    def write(data, **how):
        with plugins.atomic_write(Path("data"), **how) as file:
            file.write(b"half")
            file.write(data)

    write(b" one")
    with pytest.raises(TypeError):
        write(None)
    with pytest.raises(FileExistsError):
        write(b" two", overwrite=False)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"data": "half one"}


def test_a_private_name_that_is_gone_names_the_version():
    said = rf"pytest {pytest.__version__} lacks .*_gone"
    with pytest.raises(hub.PluginError, match=said), plugins.private_api("pytest"):
        pytest._gone  # noqa: B018


def test_variables_are_as_before_once_the_sdk_has_seen_them(monkeypatch):
    monkeypatch.setenv("SDK_HIDDEN", "mine")
    with plugins.with_variables({"SDK_HIDDEN": None, "SDK_QUIET": "1"}):
        assert (os.getenv("SDK_HIDDEN"), os.getenv("SDK_QUIET")) == (None, "1")
    assert (os.getenv("SDK_HIDDEN"), os.getenv("SDK_QUIET")) == ("mine", None)


def test_a_temporary_file_stays_in_its_folder_and_can_be_zipped():
    with plugins.temporary_file("../a.json", b"{}") as path:
        plugins.write_zip(path.parent, buffer := io.BytesIO())
    assert not path.parent.exists()
    with zipfile.ZipFile(buffer) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == {"a.json": b"{}"}
