"""What is particular to Trackio: names, the inbox, Spaces, a server, and runs from before."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from trackio_backend import Readers

import hub
from hub.testing import run_python, wait_until

OTHERS = "clearml,comet,swanlab"
STORE = Readers()
PICTURE = np.eye(8, 6)


@pytest.fixture(autouse=True)
def _own_folder(monkeypatch):
    monkeypatch.setenv("TRACKIO_DIR", str(STORE.folder))
    monkeypatch.setenv("HUB_DISABLE_PLUGINS", OTHERS)


def command(*arguments):
    done = subprocess.run([sys.executable, "-m", "hub", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def log_a_bit_of_all(run):
    run.log({"loss": 0.5, "step": 7, "time": float("nan"), "note": "NaN"}, 1)
    run.log_image("digit", PICTURE, 1, caption="one")
    run.log_table("samples", [["a", hub.Media("image", PICTURE)]], 1, columns=["text", "image"])
    Path("weights.bin").write_bytes(b"1")
    run.log_artifact("weights.bin", name="best model", aliases=["v1", "top 1"])


def test_a_sync_fills_it_from_runs_made_before_it_was_installed(monkeypatch):
    with monkeypatch.context() as before:
        before.setenv("HUB_DISABLE_PLUGINS", f"{OTHERS},trackio")
        config = {"lr": 0.5, "_Group": "mine", "seed": 2**70}
        with hub.init("my_system", name="../up", config=config, report_to="all") as run:
            log_a_bit_of_all(run)
            run.log({"train/global_step": 50}, 2)
    assert "trackio" not in run.trackers
    assert not STORE.folder.exists()
    command("sync", "--to", "trackio")
    command("verify", run.id)
    points = STORE.read_metrics(run.id)
    assert (points["loss"], points["__step"]) == ([(1, 0.5)], [(1, 7)])
    (logged,) = hub.read_run(run.id).history("loss")
    assert STORE.read_times(run.id, "loss") == [pytest.approx(logged.time, abs=1e-5)]
    stored = STORE.read_params(run.id)
    assert (stored["lr"], stored["_Group"], stored["__Group"]) == (0.5, None, "mine")
    assert str(stored["seed"]) == str(2**70)
    assert STORE.file(STORE.read_tables(run.id, "samples")[0]["image"]).startswith(b"\x89PNG")
    (database,) = STORE.folder.glob("*.db")
    assert database.stem.startswith("my_system-")  # Trackio keeps that ending for its own files.
    assert len([*STORE.folder.glob("media/*/*/1/*.png")]) == 2


def test_a_name_follows_hubs_and_one_from_the_dashboard_stays():
    def attempt(**given):
        with hub.init("p", id="r", resume=True, report_to="trackio", **given) as run:
            run.log_image("digit", PICTURE)
            Path("f").write_text(str(given))
            run.log_artifact("f", kind=given["name"])
        return STORE.runs()

    assert attempt(name="first") == [("first", "r")]
    assert attempt(name="second", tags=["best"]) == [("second", "r")]
    assert STORE.read_params("r")["_Hub"]["tags"] == ["best"]
    run_python("import trackio; trackio.SQLiteStorage.rename_run('p', 'second', 'mine', 'r')")
    assert attempt(name="second") == [("mine", "r")]
    assert len(STORE.read_images("r", "digit")) == 3
    assert STORE.select("select count(*) from artifact_versions") == [(3,)]


def test_a_rename_and_tags_arrive_by_a_sync_and_the_data_stays():
    with hub.init(
        "p", id="r", name="old", tags=["a"], config={"lr": 1}, report_to="trackio"
    ) as run:
        log_a_bit_of_all(run)
    rows = STORE.select("select step, timestamp from metrics")
    command("rename", "r", "new")
    command("tag", "r", "--add", "best", "--remove", "a")
    command("sync")
    assert STORE.runs() == [("new", "r")]
    assert (STORE.read_params("r")["_Hub"]["tags"], STORE.read_params("r")["lr"]) == (["best"], 1)
    assert STORE.select("select step, timestamp from metrics") == rows
    assert STORE.read_images("r", "digit")[0][1].startswith(b"\x89PNG")
    assert [verdict.differences for verdict in hub.verify("r")] == [[]]


def test_a_rename_reaches_the_scripts_own_run():
    script = """
        import hub, trackio
        hub.enable()
        trackio.init("p", name="old")
        trackio.log({"loss": 1.0}, 1)
        trackio.finish()
    """
    run_python(script, env={"HUB_REPORT_TO": "trackio"})
    ((_, id),) = STORE.runs()
    command("rename", "old", "new")
    command("sync")
    assert (STORE.runs(), STORE.read_metrics(id)) == ([("new", id)], {"loss": [(1, 1)]})


def test_on_a_network_file_system_rows_go_to_the_inbox(monkeypatch):
    monkeypatch.setenv("TRACKIO_STORAGE_MODE", "jsonl")
    for step, config in enumerate([{"lr": 0.5}, {"depth": 3}]):
        with hub.init(id="r", resume=True, config=config, report_to="trackio") as run:
            run.log({"loss": step}, step)
    assert not [*STORE.folder.glob("*.db")]
    (verdict,) = hub.verify("r")
    assert (verdict.differences, verdict.compared) == ([], 4)
    (imported,) = hub.import_runs(STORE.folder, dir="elsewhere")
    assert hub.read_run(imported.id, "elsewhere").params == {"lr": 0.5, "depth": 3}
    command("rename", "r", "new")
    early = subprocess.run([sys.executable, "-m", "hub", "sync"], capture_output=True, text=True)
    assert (early.returncode, "waits in Trackio's inbox" in early.stdout + early.stderr) == (
        1,
        True,
    )
    run_python("from trackio import fragments; fragments.import_inbox_dir()")
    monkeypatch.delenv("TRACKIO_STORAGE_MODE")
    command("sync")
    assert STORE.runs() == [("new", "r")]
    assert STORE.read_metrics("r") == {"loss": [(0, 0), (1, 1)]}
    assert STORE.read_params("r").items() >= {"lr": 0.5, "depth": 3}.items()


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("TRACKIO_SPACE_ID", "me/space", "public"),
        ("TRACKIO_SERVER_URL", "http://127.0.0.1:9", "write token"),
        ("SYSTEM", "spaces", "only one process"),
    ],
)
def test_it_is_not_ready_where_it_cannot_deliver(monkeypatch, variable, value, reason):
    monkeypatch.setenv(variable, value)
    with hub.init(report_to=["all", "-jsonl"]) as run:
        assert reason in str(run.skipped["trackio"])
    with pytest.raises(hub.SelectionError, match=reason):
        hub.init(report_to="trackio")


def test_the_trainer_imports_no_sdk_and_knows_its_folder(monkeypatch):
    monkeypatch.delenv("TRACKIO_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", "cache")
    script = """
        import os, sys, hub
        hub.enable()
        hub.init(report_to="trackio").finish()
        assert "trackio" not in sys.modules
        import trackio
        from hub_trackio.settings import default_dir
        assert default_dir() == os.path.abspath(trackio.TRACKIO_DIR)
    """
    run_python(script, env={"HUB_OFFLINE": "1"})


def test_a_renamed_private_name_fails_with_the_version():
    script = "import trackio; del trackio.Run._get_username; import hub_trackio.private"
    assert "a private name that trackio 0." in run_python(script, exit_code=1).stderr


@pytest.fixture
def server(monkeypatch):
    """Trackio's own, on loopback. It keeps its data in `STORE`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = f"import trackio; trackio.show(server_port={port}, open_browser=False, share=False)"
    variables = os.environ | {"TRACKIO_WRITE_TOKEN": "s3cret-token"}
    with subprocess.Popen([sys.executable, "-c", script], env=variables) as process:

        def answers():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(answers)
        monkeypatch.setenv("TRACKIO_DIR", "unused")
        yield f"http://127.0.0.1:{port}"
        process.kill()


def test_a_server_gets_every_kind_once_it_has_the_right_token(server, monkeypatch):
    monkeypatch.setenv("TRACKIO_SERVER_URL", f"{server}/?write_token=wrong")
    given = {"id": "r", "resume": True, "report_to": "trackio"}
    with hub.init(name="first", config={"lr": 0.5}, **given) as run:
        log_a_bit_of_all(run)
    assert not STORE.runs()
    monkeypatch.setenv("TRACKIO_SERVER_URL", f"{server}/?write_token=s3cret-token")
    with hub.init(name="first", **given) as run:
        run.alert("Diverged")
        run._recorder.record(hub.System(time=1, values={"cpu/percent": 1.5}))
    with hub.init(name="second", capture={"console": ["trackio"]}, **given) as run:
        run._recorder.record(hub.Console(time=1, stream="stdout", text="printed"))
        assert run.flush(60)
        assert run.links()["trackio"] == f"{server}/?project=uncategorized"
    assert STORE.runs() == [("second", "r")]
    assert STORE.read_metrics("r")["loss"] == [(1, 0.5)]
    assert STORE.read_params("r")["lr"] == 0.5
    assert STORE.read_images("r", "digit")[0][1].startswith(b"\x89PNG")
    assert STORE.file(STORE.read_tables("r", "samples")[0]["image"]).startswith(b"\x89PNG")
    ((name,),) = STORE.select("select name from artifacts")
    assert STORE.read_artifact("r", name) == {"weights.bin": b"1"}
    assert STORE.read_alerts("r") == ["warn: Diverged: "]
    assert "1970-01-01T00:00:01Z printed" in STORE.read_console("r")
    assert not Path("unused").exists()
    saved = [path.read_bytes() for path in run.dir.rglob("*") if path.is_file()]
    assert not [data for data in saved if b"s3cret-token" in data]
    (verdict,) = hub.verify("r", servers=[server])
    assert (verdict.differences, verdict.compared) == ([], 0)
    assert "metrics" in verdict.not_compared


def test_a_hostile_or_old_database_is_reported_and_leads_nowhere():
    script = """
        import sqlite3, trackio
        rows = [
            {"loss": 1, "train/global_step": 50},
            {"said": "hi"},
            {"leak": {"_type": "trackio.html", "file_path": "../../secret.html"}},
            {"odd": {"_type": "trackio.table"}},
            {"many": [1, 2], "nested": {"x": 2}},
        ]
        trackio.SQLiteStorage.bulk_log("new", "run", rows)
        trackio.SQLiteStorage.bulk_log("new", "bad", [{}], config={"_Created": "never"})
        sqlite3.connect("store/new.db").executescript("drop table traces; drop table artifacts")
        sqlite3.connect("store/old.db").execute("create table metrics (run_name, timestamp)")
    """
    run_python(script)
    Path("secret.html").write_text("secret")
    reports = hub.import_runs(STORE.folder)
    problems = json.dumps([each.problems for each in reports])
    for words in ("leads out of", "a row of metrics", "the run bad", "upgrades it"):
        assert words in problems
    assert "no such table" not in problems
    (run,) = hub.list_runs()
    assert [(point.step, point.value) for point in run.history("loss")] == [(50, 1)]
    assert [text.step for text in run.logged(hub.Text)] == [50]
    assert run.summary["nested/x"] == 2
    assert not [*run.logged(hub.Html)]


def test_a_server_that_is_down_is_tried_again():
    from hub_trackio.stores import Server

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(hub.RetryError, match="does not answer"):
            Server(f"http://127.0.0.1:{deaf.getsockname()[1]}", "token", "p", Path("staging"))
