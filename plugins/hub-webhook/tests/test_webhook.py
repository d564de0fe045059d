"""Real trainers and couriers, posting to a server on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest

import hub
from hub.testing import run_python, wait_until
from hub_webhook.endpoint import post

SECRET = "T7qLx0Zr9mWc4Kd2"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server = self.server
        status = server.statuses.pop(0) if server.statuses else server.status
        server.requests.append((self.path, self.headers))
        if status == 200:
            server.posts.append(body)
        self.send_response(status, f"Cannot POST {self.path}")
        self.send_header("Retry-After", server.retry_after)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(self.path.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, hub_sandbox):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.requests, server.statuses = [], [], []
        server.status, server.retry_after = 200, "1"
        server.url = f"http://127.0.0.1:{server.server_port}/hook/{SECRET}"
        monkeypatch.setenv("HUB_WEBHOOK_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fakes(fakes, monkeypatch):
    others = set(os.environ["HUB_DISABLE_PLUGINS"].split(",")) - {"webhook"}
    monkeypatch.setenv("HUB_DISABLE_PLUGINS", ",".join(others))
    return fakes


def start(**options):
    return hub.init(id="r", resume=True, report_to="webhook", options={"webhook": options})


def events(server):
    return [each["event"] for each in server.posts]


def command(*arguments):
    words = [sys.executable, "-m", "hub", *arguments]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def files_with(text):
    return [p for p in Path().rglob("*") if p.is_file() and text.encode() in p.read_bytes()]


def test_a_failure_is_posted_with_its_facts_and_the_url_is_nowhere(server, fakes):
    script = """
        import os, hub
        url = os.environ["HUB_WEBHOOK_URL"]
        run = hub.init("digits", id="r", name="wide", report_to="notebook", config={"to": url})
        print(url)
        run.log_text("note", url)
        run.log({"lr": 0.5, "train/loss": 2.0}, 6)
        run.log({"train/loss": float("nan")}, 7)
        raise ValueError(f"cannot use {url}")
    """
    done = run_python(script, env={"HUB_CAPTURE": "system=off"}, exit_code=1)
    (posted,) = server.posts
    assert (posted["event"], posted["title"]) == ("failed", "ValueError: cannot use ***")
    assert "raise ValueError" in posted["detail"]
    assert posted["run"] == {
        "id": "r",
        "name": "wide",
        "project": "digits",
        "host": hub.read_run("r").folder.info().start.host,
        "step": 7,
        "metrics": {"train/loss": "NaN", "lr": 0.5},
        "links": {"notebook": f"cat {Path('notebook-r.calls').absolute()}"},
    }
    assert "step 7" in posted["text"]
    assert "no place" not in done.stderr
    assert files_with(SECRET) == files_with(f":{server.server_port}") == []
    assert SECRET not in json.dumps(posted) + command("plugins")


def test_a_kill_is_posted_also_if_the_run_is_resumed_before_its_courier_looks(server):
    script = """
        import os, psutil, signal, hub
        run = hub.init(id="r", report_to="webhook")
        run.log({"loss": 3}, 40)
        assert run.flush(90)
        for each in psutil.process_iter(["cmdline", "cwd"]):
            if each.info["cwd"] == os.getcwd() and "hub-courier:webhook" in each.info["cmdline"]:
                each.suspend()
                print(each.pid, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    courier = psutil.Process(int(run_python(script, exit_code=-signal.SIGKILL).stdout))
    with start(on_finish=True) as run:
        run.log({"loss": 2}, 41)
        courier.resume()
        wait_until(lambda: server.posts)
    assert [(each["event"], each["run"]["step"]) for each in server.posts] == [
        ("killed", 40),
        ("finished", 41),
    ]
    assert server.posts[0]["run"]["metrics"] == {"loss": 3}


def test_a_silence_and_its_end_are_posted_and_a_clean_finish_is_not(server):
    with start(silence_minutes=0.02) as run:
        wait_until(lambda: server.posts)
        run.log({"loss": 1})
        assert run.flush(90)
    assert events(server)[:2] == ["silent", "active"]
    assert "finished" not in events(server)


def test_the_rate_limit_merges_and_the_end_takes_along_what_waits(server):
    with start(interval_seconds=1e5) as run:
        for index in range(5):
            run.alert(f"Alert {index}")
            assert run.flush(90)
        for index in range(300):
            run.alert("Spike", f"number {index}")
        assert not run.flush(90)
        run.alert("Last word", level="info")
    *first, last = server.posts
    assert [each["title"] for each in first] == [f"Alert {index}" for index in range(5)]
    assert last["title"] == "Last word"
    assert [(e["count"], e["detail"]) for e in last["earlier"]] == [(300, "number 299")]


def test_the_end_does_not_wait_behind_a_message_that_was_told_to_pause(server):
    server.statuses, server.retry_after = [429], "250"
    with start() as run:
        run.alert("Early")
        assert not run.flush(90)
        server.statuses, server.retry_after = [503], "0"
        run.finish("failed")
    (posted,) = server.posts
    assert (posted["event"], posted["earlier"][0]["title"]) == ("failed", "Early")


def test_a_courier_that_takes_over_has_the_metrics_and_the_alerts_that_waited(server):
    server.statuses, server.retry_after = [429], "250"
    with start() as run:
        run.log({"loss": float("inf")}, 3)
        assert run.flush(90)
        run.alert("Waited")
        assert not run.flush(90)
        for each in psutil.process_iter(["cmdline", "cwd"]):
            if each.info["cwd"] == os.getcwd() and "hub-courier:webhook" in each.info["cmdline"]:
                each.kill()
        wait_until(lambda: server.posts)
    (posted,) = server.posts
    assert (posted["title"], posted["run"]["metrics"]) == ("Waited", {"loss": "Infinity"})


def test_nothing_is_replayed_and_nothing_is_owed(server, monkeypatch, warnings_of_hub):
    server.status = 404
    with start() as run:
        run.alert("Refused")
        run.finish("failed")
    assert "Check HUB_WEBHOOK_URL" in warnings_of_hub()[-1]
    assert not [each for each in warnings_of_hub() if "hub sync" in each or SECRET in each]
    server.status = 200
    with monkeypatch.context() as patch:
        patch.setenv("HUB_OFFLINE", "1")
        with start() as run:
            run.alert("Offline")
    assert (run.trackers, list(run.skipped)) == ([], ["webhook"])
    assert "only takes data from a live training" in command("sync", "r", "--to", "webhook")
    assert json.loads(command("ls", "--json"))[0]["trackers"] == []
    start().finish()
    assert server.posts == files_with(SECRET) == []


def test_without_the_variable_a_run_says_nothing_of_it(fakes, monkeypatch, caplog):
    monkeypatch.delenv("HUB_WEBHOOK_URL")
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with hub.init() as run:
        assert "webhook" not in (*run.trackers, *run.skipped, *caplog.text.split())
    with pytest.raises(hub.SelectionError, match="Set HUB_WEBHOOK_URL"):
        start()


@pytest.mark.parametrize("report_to", ["none", [], "all,-webhook"])
def test_a_run_can_do_without_it(fakes, monkeypatch, report_to):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with hub.init(report_to=report_to) as run:
        assert "webhook" not in (*run.trackers, *run.skipped)


@pytest.mark.parametrize(
    "url", ["file:///{}", "127.0.0.1/{}", "http://[/{}", "http://a:b/{}", "http://a/ {}"]
)
def test_a_bad_url_is_refused_and_not_quoted(monkeypatch, url):
    monkeypatch.setenv("HUB_WEBHOOK_URL", url.format(SECRET))
    with pytest.raises(hub.SelectionError, match="HUB_WEBHOOK_URL is no URL") as caught:
        start()
    assert SECRET not in str(caught.value)


def test_a_url_that_is_only_a_host_is_masked_too(monkeypatch):
    monkeypatch.setenv("HUB_WEBHOOK_URL", url := f"https://{SECRET}.invalid")
    with hub.init(report_to="none", config={"to": url}) as run:
        run.log_text("note", url)
    assert files_with(SECRET) == []


@pytest.mark.parametrize(
    ("status", "error"),
    [(302, hub.StopError), (400, hub.RejectError), (403, hub.StopError), (429, hub.RetryError)],
)
def test_an_error_has_the_status_and_nothing_that_the_server_said(server, status, error):
    server.status = status
    with pytest.raises(error, match=f"HTTP {status}") as caught:
        post(server.url, "json", {})
    assert (SECRET in str(caught.value), len(server.requests)) == (False, 1)


def test_an_endpoint_that_is_down_is_tried_again():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(hub.RetryError, match="refused"):
            post(f"http://127.0.0.1:{deaf.getsockname()[1]}/{SECRET}", "json", {})


def test_a_request_has_the_urls_password_and_what_discord_needs(server):
    post(server.url.replace("//", "//me:p%40ss@") + "?thread_id=1", "discord", {})
    ((path, headers),) = server.requests
    assert path == f"/hook/{SECRET}?thread_id=1&wait=true"
    assert headers["Authorization"] == "Basic bWU6cEBzcw=="
    assert headers["User-Agent"].startswith("hub-webhook/")
