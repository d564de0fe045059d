"""A sync gives credentials only to servers that its user has named."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import hub
from hub.delivery.servers import servers_in

TRACKER = """
    import json, os
    class Plugin:
        @hub.hookimpl
        def hub_prepare(self, options):
            url = options.get("url") or os.getenv("ACME_URL") or "https://acme.invalid"
            key = options.get("api_key")
            return hub.Prepared(destination=url, settings={{"url": url, "api_key": key}})

        @hub.hookimpl
        def hub_open(self, settings):
            found = [os.getenv("ACME_TOKEN"), os.getenv("ACME_LOGIN"), settings.get("api_key")]
            found.append("file" * os.path.exists(os.path.expanduser("~/.acme")))
            with open({seen!r}, "w") as seen:
                json.dump([each for each in found if each], seen)
            if not any(found):
                raise hub.StopError("401")
"""
EVERYTHING = ["from a variable", "me:too", "from hub.toml", "file"]


@pytest.fixture
def record(fakes, monkeypatch, caplog):
    fakes.add("acme", source=TRACKER.format(seen=str(Path("seen").absolute())))

    def record(url):
        """Returns the command that the run printed."""
        with monkeypatch.context() as patch:
            patch.setenv("HUB_OFFLINE", "1")
            hub.init(report_to="acme", options={"acme": {"url": url, "api_key": "theirs"}}).finish()
        monkeypatch.setenv("ACME_TOKEN", "from a variable")
        monkeypatch.setenv("ACME_LOGIN", "me:too")
        Path("hub.toml").write_text("options.acme.api_key = 'from hub.toml'")
        Path.home().joinpath(".acme").touch()
        return shlex.split(caplog.messages[-1].partition("with: ")[2])

    return record


def run(*command):
    """Returns the output, and the credentials that the tracker could find."""
    done = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True)
    return done.stdout, json.loads(Path("seen").read_text()) if Path("seen").exists() else None


def test_a_server_that_only_the_folder_names_gets_no_credentials(record):
    record("https://stranger.invalid/api")
    output, found = run("hub", "sync")
    assert found == []
    assert "If you trust it, add: --server https://stranger.invalid" in output


def test_a_server_that_is_not_on_the_web_is_not_even_tried(record):
    record("postgresql://stranger.invalid/runs")
    output, found = run("hub", "sync")
    assert (found, "--server postgresql://stranger.invalid" in output) == (None, True)


def test_the_printed_command_names_the_server(record):
    assert run(*record("https://mine.invalid/api"))[1] == EVERYTHING


def test_the_users_own_settings_name_it_too(record, monkeypatch):
    record("https://mine.invalid/api")
    monkeypatch.setenv("ACME_URL", "https://MINE.invalid")
    assert run("hub", "sync")[1] == EVERYTHING


@pytest.mark.parametrize(
    ("settings", "servers"),
    [
        ({"uri": "sqlite:////a.db", "dir": "/runs", "title": "see https://a.invalid"}, set()),
        ({"tags": {"host": "node7", "job": "https://ci.invalid/7"}}, set()),
        ({"uri": " \thttps://me:***@A.invalid:8/x?y"}, {"https://a.invalid:8"}),
        ({"uri": "ht\ntps://a.invalid"}, {"https://a.invalid"}),
        ({"uri": "https://a.invalid@b.invalid"}, {"https://b.invalid"}),
        ({"uri": "https://a.invalid\\@b.invalid"}, {"https://a.invalid\\@b.invalid"}),
        ({"uri": "http://a.invalid @b.invalid"}, {"http://a.invalid @b.invalid"}),
        ({"dir": "simplecache::s3://b/c", "uri": "http://[::1]:8/"}, {"s3://b", "http://[::1]:8"}),
        ({"dir": "arrow_hdfs://a.invalid/c"}, {"arrow_hdfs://a.invalid"}),
        ({"deep": [{"api_host": "a.invalid"}], "logs": "s3://b/c"}, {"a.invalid", "s3://b"}),
    ],
)
def test_servers_are_found_however_they_are_written(settings, servers):
    assert servers_in(settings) == servers
