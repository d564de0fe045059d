"""The real SDK in online mode, against a stand-in on loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import wandb_backend as backend
from wandb_server import KEY, Server

import hub
from hub.testing import run_python, wait_until
from hub_wandb import online
from hub_wandb.environment import environment_for
from hub_wandb.positions import Positions
from hub_wandb.private import StoredRun
from hub_wandb.settings import Settings


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with Server() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL", "1")
        monkeypatch.delenv("WANDB_MODE")
        yield server


def start(**arguments):
    return hub.init(report_to="wandb", options={"wandb": {"api_key": KEY}}, **arguments)


def command(*words, **variables):
    return subprocess.run(
        [sys.executable, "-m", *map(str, words)],
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )


def test_a_run_resumed_elsewhere_is_one_run_and_the_key_is_in_no_file(server, tmp_path):
    with pytest.raises(ZeroDivisionError), start(id="r", config={"lr": 0.5}) as run:  # noqa: PT012
        run.log({"loss": 3, "acc": 1}, 1)
        run.log({"loss": 1 / 0})
    stored = server.runs["r"]
    assert stored.exit_code == 1
    shutil.rmtree(run.dir)
    Path("w").write_text("weights")
    with start(id="r", resume=True, config={"lr": 0.25}) as run:
        run.log({"loss": 2}, 2)
        run.log_artifact("w", kind="model", aliases=["best"], metadata={"loss": 2})
        run.alert(long := "Loss " + "very " * 20 + "high", "see the chart")

    assert [(each["title"], each["text"], each["severity"]) for each in server.alerts] == [
        (long[:63], f"{long}\nsee the chart", "WARN")
    ]
    assert run.links() == {"wandb": f"{server.url}/team/{stored.fields['project']}/runs/r"}
    assert (stored.points("loss"), stored.exit_code) == ([(1, 3), (2, 2)], 0)
    assert {"loss": 2, "acc": 1}.items() <= json.loads(stored.summary).items()
    assert (stored.config["lr"], stored.config["hub/earlier/lr"]) == (0.25, [0.5])
    (artifact,) = server.artifacts
    assert {each["alias"] for each in artifact["aliases"]} == {"best", "latest"}
    assert (json.loads(artifact["metadata"]), artifact["committed"]) == ({"loss": 2}, True)
    assert server.files["artifact/w"] == b"weights"
    assert json.loads(next(run.dir.glob("delivery/*/cursor.json")).read_text())["rejected"] == 0
    assert backend.files_with(KEY, tmp_path, Path.home()) == []


@pytest.mark.parametrize("rows_stored", [None, 4])
def test_a_killed_courier_goes_on_from_what_the_server_has(server, rows_stored):
    """With four rows stored, the summary has overtaken the history, so it counts for nothing."""
    with start(id="r") as run:
        run.log({"x": -1}, -1)
    stored = server.runs["r"]
    server.history_limit, server.loses_files = rows_stored, True
    with start(id="r", resume=True, config={"lr": 1}) as run:
        wait_until(run.links)
        server.lags = True  # Else the cursor would move, and leave nothing to skip.
        run.log_image("image", np.eye(2), 0)
        for step in range(10):
            run.log({"x": step}, step)
        wait_until(lambda: json.loads(stored.summary)["x"] == 9)
        wait_until(lambda: len(stored.lines) == (rows_stored or 12))
        assert not run.flush(2)
        service = backend.service()
        service.suspend()
        service.parent().kill()
        service.kill()
        server.history_limit, server.loses_files, server.lags = None, False, False
        run.log({"x": 10}, 10)
        assert run.flush(90)
    assert stored.points("x") == [(step, step) for step in range(-1, 11)]
    assert len(stored.points("image")) == 1
    for _, image in stored.points("image"):
        assert server.files[f"r/{image['path']}"].startswith(b"\x89PNG")
    assert (stored.config["lr"], stored.exit_code) == (1, 0)


def test_a_sync_leaves_a_running_run_open(server, monkeypatch):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with start(id="r") as run:
        run.log({"x": 1})
        done = command("hub", "sync", "r", "--option", f"wandb.api_key={KEY}")
    assert done.returncode == 0, done.stderr
    assert (server.runs["r"].points("x"), server.runs["r"].exit_code) == ([(0, 1)], None)


def test_a_refused_key_stops_it_with_the_remedy(monkeypatch, warnings_of_hub):
    monkeypatch.setenv("WANDB_API_KEY", "b" * 40)
    with hub.init(report_to="wandb") as run:
        run.log({"x": 1})
    assert "Check the API key" in warnings_of_hub()[-1]
    assert "hub sync" in warnings_of_hub()[-1]


def test_a_journal_from_a_cluster_is_synced_as_the_trainers_and_only_to_a_known_server(server):
    script = """
        import hub
        with hub.init(id="r", name="job", report_to="wandb") as run:
            run.log({"x": 1}, 3)
    """
    run_python(script, env={"HUB_OFFLINE": "1"})
    with Server() as other:
        done = command("hub", "sync", "r", WANDB_API_KEY=KEY, WANDB_BASE_URL=other.url)
    assert f"no credentials for {server.url}" in " ".join((done.stdout + done.stderr).split())
    assert server.requests == other.requests == 0

    shell = {"WANDB_API_KEY": KEY, "WANDB_BASE_URL": "", "WANDB_NAME": "the login shell's"}
    done = command("hub", "sync", "r", "--server", server.url, **shell)
    assert done.returncode == 0, done.stderr
    stored = server.runs["r"]
    assert (stored.points("x"), stored.exit_code) == ([(3, 1)], 0)
    assert (stored.fields["displayName"], Path(stored.fields["program"]).name) == (
        "job",
        "train.py",
    )
    assert "r/requirements.txt" not in server.files


def test_wandb_sync_makes_one_run_of_offline_files_even_if_one_is_torn(server, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    for steps in ((1, 2, 3), (4, 5)):
        with hub.init(id="r", resume=True, report_to="wandb") as run:
            for step in steps:
                run.log({"x": step}, step)
        if 3 in steps:
            (file,) = backend.files("r")
            last = backend.records("r", "history")[-1].SerializeToString()
            data = file.read_bytes()
            file.write_bytes(data[: data.index(last) + len(last) + 40])
    words = run.links()["wandb"].split()
    done = command(*words, WANDB_API_KEY=KEY, WANDB_MODE="online")
    assert server.runs["r"].points("x") == [(step, step) for step in range(1, 6)], done.stderr
    assert server.runs["r"].exit_code == 0


def output(done):
    return " ".join((done.stdout + done.stderr).split())


def sync(*words, **variables):
    return command("hub", "sync", *words, WANDB_API_KEY=KEY, **variables)


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_a_run_arrives_whole_and_killed_when_every_process_gets_sigterm(server, mode):
    script = """
import os, sys, time, hub
run = hub.init(id="r", report_to="wandb", finish_timeout=120)
run.log({"x": 0}, 0)
assert run.flush(120)
for step in range(1, 500):
    run.log({"x": step, "phase": "train"}, step)
print(flush=True)
time.sleep(600)
"""
    variables = os.environ | {"WANDB_MODE": mode, "WANDB_API_KEY": KEY}
    words = [sys.executable, "-c", script]
    with subprocess.Popen(words, env=variables, stdout=subprocess.PIPE) as trainer:
        trainer.stdout.readline()
        service = backend.service()
        courier = service.parent()
        for process in (service, courier, trainer):
            process.send_signal(signal.SIGTERM)
    (cursor,) = Path("hub_runs").glob("**/cursor.json")
    wait_until(lambda: json.loads(cursor.read_text())["closed"], timeout=120)
    if mode == "online":
        stored = server.runs["r"]
        points, texts, exit_code = stored.points("x"), stored.points("phase"), stored.exit_code
    else:
        points, texts = backend.scalars("r")["x"], backend.texts("r", "phase")
        exit_code = backend.exit_code("r")
    assert points == [(step, step) for step in range(500)]
    assert ([step for step, _ in texts], exit_code) == (list(range(1, 500)), 255)


@pytest.mark.parametrize(
    ("status", "only", "cause"),
    [
        (413, "RunResumeStatus", "413"),
        (413, "/file_stream", "WANDB_X_FILE_STREAM_MAX_BYTES"),
        (405, "/file_stream", "405"),
    ],
)
def test_a_gateways_refusal_stops_it_with_the_cause(server, warnings_of_hub, status, only, cause):
    server.fault, server.only = status, only
    with start(id="r") as run:
        run.log({"x": 1}, 1)
        assert not run.flush(120)
        assert ["stopped" in text and cause in text for text in warnings_of_hub()] == [True]


def test_a_file_that_did_not_arrive_holds_up_no_metric_and_a_sync_sends_it(server, warnings_of_hub):
    server.fault, server.only = 403, "/media/"
    with start(id="r") as run:
        run.log_image("image", np.eye(2), 0)
        wait_until(lambda: run.log({"tick": 1}, 0) or warnings_of_hub())
        run.log({"x": 1}, 1)
        assert not run.flush(120)
    assert "did not take the run's files" in warnings_of_hub()[0]
    assert "hub sync" in warnings_of_hub()[-1]
    stored = server.runs["r"]
    assert (stored.points("x"), stored.exit_code) == ([(1, 1)], 0)
    server.fault = None
    done = sync("r")
    assert done.returncode == 0, output(done)
    ((_, image),) = stored.points("image")
    assert server.files[f"r/{image['path']}"].startswith(b"\x89PNG")
    assert (stored.points("x"), stored.exit_code) == ([(1, 1)], 0)


def test_everything_arrives_once_after_an_outage(server):
    with start(id="r", finish_timeout=120) as run:
        run.log({"x": 0}, 0)
        assert run.flush(120)
        server.fault, before = 503, server.requests
        run.log({"x": 1}, 1)
        wait_until(lambda: not run.flush(0.1) and server.requests > before + 1)
        server.fault = None
    assert (server.runs["r"].points("x"), server.runs["r"].exit_code) == ([(0, 0), (1, 1)], 0)


def test_a_server_that_lags_at_the_end_is_asked_less_and_less_often(server, monkeypatch):
    clock, asked = [0.0], []
    monkeypatch.setattr(
        "hub_wandb.online.time",
        SimpleNamespace(monotonic=lambda: clock[0], sleep=lambda s: clock.append(clock.pop() + s)),
    )
    monkeypatch.setattr(
        online.Server, "_fetch", lambda *_, **__: asked.append(clock[0]) or StoredRun(0, {}, {})
    )
    lagging, sent = online.Server(Settings(id="r")), Positions()
    sent.move_to(hub.Event(time=0, segment="s", offset=1))
    sdk_settings = SimpleNamespace(log_internal="log", fork_from=None, resume_from=None)
    names = dict.fromkeys(("entity", "project", "id", "url"), "r")
    lagging.open(SimpleNamespace(settings=sdk_settings, resumed=False, **names))
    for _ in range(7):
        with pytest.raises(hub.RetryError, match="does not show"):
            lagging.wait_for(sent)
    assert asked == [0, 1, 3, 7, 15, 30, 45]


def test_a_fork_is_made_once_and_then_resumed(server, monkeypatch):
    monkeypatch.setenv("WANDB_FORK_FROM", "base?_step=9")
    with start(id="r") as run:
        run.log({"x": 10}, 10)
    stored = server.runs["r"]
    assert stored.config["_wandb"]["branch_point"] == {"run_id": "base", "step": 9}
    shutil.rmtree(run.dir)  # So that only the server knows of the fork.
    with start(id="r", resume=True) as run:
        run.log({"x": 11}, 11)
    assert [(row["_step"], row["x"]) for row in stored.rows] == [(10, 10), (11, 11)]


def test_a_rewind_is_made_once_and_by_a_sync_only_if_that_asks_too(server, monkeypatch):
    with start(id="base") as run:
        for step in range(5):
            run.log({"x": step}, step)
    stored = server.runs["base"]
    with monkeypatch.context() as job:
        job.setenv("WANDB_RESUME_FROM", "base?_step=2")
        with start(id="live") as run:
            run.log({"x": 30}, 3)
            assert run.flush(120)
            backend.service().kill()
            run.log({"x": 40}, 4)
        assert stored.points("x") == [(0, 0), (1, 1), (2, 2), (3, 30), (4, 40)]
        job.setenv("WANDB_RESUME_FROM", "base?_step=0")
        job.setenv("HUB_OFFLINE", "1")
        with start(id="later") as run:
            run.log({"x": 100}, 1)
    assert "set WANDB_RESUME_FROM to base?_step=0" in output(sync("later"))
    assert stored.rewinds == 1
    assert sync("later", WANDB_RESUME_FROM="base?_step=0").returncode == 0
    assert (stored.points("x"), stored.rewinds) == ([(0, 0), (1, 100)], 2)


def test_a_sagemaker_job_signs_in_from_its_secrets_file(server, monkeypatch):
    monkeypatch.delenv("WANDB_BASE_URL")
    monkeypatch.setenv("TRAINING_JOB_NAME", "job")
    given = {"hyperparameters": {"lr": 1, "hf_token": "hunter2"}}
    monkeypatch.setenv("SM_TRAINING_ENV", json.dumps(given))
    lines = [f"API_KEY={KEY}", f"BASE_URL={server.url}", "PROJECT=file", "NAME=named"]
    Path("secrets.env").write_text("".join(f"WANDB_{line}\n" for line in lines))
    with hub.init(id="r", report_to="wandb", options={"wandb": {"project": "given"}}) as run:
        run.log({"x": 1}, 1)
    stored = server.runs["r"]
    assert stored.points("x") == [(1, 1)]
    fields = [stored.fields[name] for name in ("project", "displayName", "groupName")]
    assert fields == ["given", "named", "job"]
    assert stored.config["hyperparameters"] == {"lr": 1, "hf_token": "***"}
    assert backend.files_with(KEY, ".", Path.home()) == [Path("secrets.env")]


def test_a_folder_from_elsewhere_cannot_have_other_files_uploaded(server, monkeypatch):
    with start(id="private") as run:
        run.log_text("note", "of another run")
    (others,) = Path("wandb").absolute().glob("run-*-private/files")
    with start(id="r") as run:
        run.log({"x": 1}, 1)
    (own,) = Path("wandb").absolute().glob("run-*-r/files")
    Path("secret.py").write_text("of the user")
    (own / "media").mkdir()
    (own / "media" / "link").symlink_to(Path("secret.py").absolute())
    (own / "media" / "folder").symlink_to(others)
    (own / "media" / "real").write_text("the run's own")

    def edit(pattern, change):
        (path,) = run.dir.glob(pattern)
        data = json.loads(path.read_text())
        change(data)
        path.write_text(json.dumps(data))

    # With the keys that the first release saved.
    state = {"files": [str(others), str(own), "/"], "service": ["host", [[1, 1.0]]]}
    edit("delivery/*/cursor.json", lambda cursor: cursor.update(closed=None, state=state))
    edit("delivery/*/route.json", lambda route: route["settings"].update(live=True))
    monkeypatch.setenv("HUB_OFFLINE", "1")
    monkeypatch.setattr(sys, "argv", ["secret.py"])
    (route,) = run.dir.glob("delivery/*/route.json")
    saved = route.read_bytes()
    with start(id="r", resume=True) as run:  # This process is alive, as a live trainer would be.
        route.write_bytes(saved)
        server.files.clear()
        latest = Path("wandb/latest-run").readlink()
        done = sync("r", WANDB_SAVE_CODE="true")
    assert done.returncode == 0, output(done)
    uploaded = {name for name in server.files if "media" in name or "code" in name}
    assert uploaded == {"r/media/real"}
    assert Path("wandb/latest-run").readlink() == latest


@pytest.mark.parametrize("url", ["https:/other", "other", "https:///other"])
def test_a_saved_server_must_be_one_that_hub_can_see(url):
    with pytest.raises(hub.StopError, match="no server's URL"):
        environment_for(Settings(id="r", base_url=url, api_key=KEY), live=False)


def test_a_users_run_in_shared_mode_gets_the_data(server):
    script = """
        import wandb, hub
        with wandb.init(id="mine", mode="shared"), hub.init(report_to="wandb") as run:
            run.log({"x": 1}, 5)
            wandb.log({"own": 2})
    """
    run_python(script, env={"WANDB_API_KEY": KEY})
    stored = server.runs["mine"]
    assert (stored.points("x"), stored.rows[-1]["own"]) == ([(5, 1)], 2)


@pytest.mark.parametrize("axis", ["hub/step", "train/global_step"], ids=["replaced", "beside"])
def test_each_trial_of_a_trainers_sweep_gets_its_data_once(server, axis):
    server.trials = [{"learning_rate": {"value": rate}} for rate in (0.1, 0.01)]
    script = """
        import sys, hub, wandb.agents.pyagent
        from tiny_transformers import make_trainer
        from hub_transformers import HubCallback

        wandb.agents.pyagent.Agent.HEARTBEAT_SLEEP_SECONDS = 0.2
        if replaced := sys.argv[1] == "hub/step":
            hub.enable()
        callback = HubCallback(report_to="wandb", config={"hubs": 1})
        trainer = make_trainer(callback, search=True, report_to="wandb" if replaced else "none")
        space = {"method": "grid", "metric": {}, "parameters": {"learning_rate": {"values": [0.1]}}}
        trainer.hyperparameter_search(lambda _: space, n_trials=2, backend="wandb", project="p")
    """
    done = run_python(script, axis, env={"WANDB_API_KEY": KEY})
    assert "wandb failed" not in done.stderr
    records = hub.list_runs()
    assert [record.params["learning_rate"] for record in records] == [0.01, 0.1]
    for id, record in zip(("trial2", "trial1"), records, strict=True):
        stored = server.runs[id]
        for key in ("train/loss", "eval/loss"):
            points = [(row[axis], row[key]) for row in stored.rows if key in row]
            assert points == [(p.step, p.value) for p in record.history(key)]
        assert (stored.config["hubs"], stored.exit_code) == (1, 0)
