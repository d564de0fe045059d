import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import wandb_backend as backend

import hub
from hub.testing import run_python, wait_until
from hub_wandb import names


def sync(*arguments):
    command = [sys.executable, "-m", "hub", "sync", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_one_courier_serves_runs_that_share_nothing():
    about = {"name": "first", "group": "g", "notes": "why", "tags": ["a", "t" * 70]}
    with hub.init("vision/2d", report_to="wandb", **about) as first:
        first.log({"x": 1}, 5)
        assert first.flush(90)
        assert backend.scalars(first.id) == {"x": [(5, 1)]}
        courier = backend.service().ppid()
    options = {"dir": "out", "project": "p", "id": "given", "name": "second", "resume": False}
    args = {"enable_wandb": True} | {f"wandb_{key}": value for key, value in options.items()}
    with hub.MetricManager(args) as manager:
        manager.log("train", 2, {"loss": 0.5})
        assert manager.run.flush(90)
        assert backend.service().ppid() == courier
    assert backend.service() is None

    stored = backend.records(first.id, "run")[0]
    assert (stored.display_name, stored.run_group, stored.notes) == ("first", "g", "why")
    assert stored.project.startswith("vision_2d--")
    assert [(tag[:3], len(tag)) for tag in stored.tags] == [("a", 1), ("ttt", 64)]
    axes = {m.glob_name: m.step_metric for m in backend.records(first.id, "metric")}
    assert axes["*"] == "hub/step"
    assert first.links()["wandb"] == f"wandb sync {backend.files(first.id)[0].parent.resolve()}"
    stored = backend.records(None, "run", "out", "given")[0]
    assert (stored.project, stored.display_name, stored.run_group) == ("p", "second", "")
    assert (stored.notes, list(stored.tags)) == ("", [])
    assert backend.scalars(None, "out", "given") == {"train/loss": [(2, 0.5)]}


def test_what_wandb_would_take_for_its_own_arrives_as_data(warnings_of_hub):
    keys = ["_step", "_timestamp", "_runtime", "_wandb", "hub/step", "_hub_mark", "a*", "a", "a.b"]
    media_keys = ["../../up", "损" * 300, "a[0]*?", "nul\0"]
    config = {"--lr": 1, "lr": 2, "_wandb": 3, "base": "wandb-artifact://a/b/c", "clip": math.inf}
    Path("weights.bin").write_bytes(b"w")
    Path("broken.png").write_bytes(b"\x89PNG\r\n\x1a\n and no more")
    with hub.init(config=config, report_to="wandb") as run:
        run.log({key: index for index, key in enumerate(keys)}, 2**62)
        for key in media_keys:
            run.log_text(key, "<script>&", 1)
        run.log_image("broken", "broken.png", 1)
        run.log_image("good", np.eye(2), 1)
        run.log_params({"lr": 4})
        metadata = {"loss": math.nan} | {f"m{index}": index for index in range(120)}
        aliases = ["best", "v1", "a:b"]
        run.log_artifact("weights.bin", name="a b", kind="job", aliases=aliases, metadata=metadata)

    assert backend.scalars(run.id) == {names.metric(k): [(2**62, i)] for i, k in enumerate(keys)}
    for key in media_keys:
        assert backend.texts(run.id, names.media(key)) == [(1, "<script>&")]
        assert b"<script>" not in backend.media(run.id, names.media(key))[0][1]["data"]
    assert len(backend.media(run.id, "good")) == 1
    assert {"rejected 'broken'" in warning for warning in warnings_of_hub()} == {True}
    assert backend.config(run.id) == {
        names.param("--lr"): 1,
        "lr": 4,
        "hub/earlier/lr": [2],
        names.param("_wandb"): 3,
        "base": '"wandb-artifact://a/b/c"',
        "clip": "Infinity",
    }
    (artifact,) = backend.artifacts(run.id)
    assert [name[:4] for name in (artifact.name, artifact.type)] == ["a_b-", "user"]
    assert sorted(alias[:4] for alias in artifact.aliases) == ["_v1-", "a_b-", "best", "late"]
    stored = json.loads(artifact.metadata)
    assert (stored["loss"], stored["m0"], stored["hub/more"]["m119"]) == ("NaN", 0, 119)
    assert backend.contents(artifact) == {"weights.bin": b"w"}


def test_an_uncaught_exception_fails_the_run_and_no_secret_is_stored(tmp_path):
    script = """
        import sys, hub
        run = hub.init(id="r", report_to="wandb", config={"wandb_api_key": sys.argv[2], "lr": 1},
                       options={"wandb": {"api_key": sys.argv[2]}})
        run.log({"x": 1})
        run.flush(90)
        print("wandb" in sys.modules)
        raise RuntimeError
    """
    secret = "f00d" * 10
    assert run_python(script, "--hub_token", secret, exit_code=1).stdout == "False\n"
    assert backend.exit_code("r") == 1
    assert backend.scalars("r") == {"x": [(0, 1)]}
    assert backend.config("r") == {"wandb_api_key": "***", "lr": 1}
    assert backend.files_with(secret, tmp_path, Path.home()) == []


def test_the_sdk_is_given_the_trainers_masked_command():
    """Tests keep the SDK's metadata off, so this reads what its service is told."""
    script = """
        import json, os, sys, wandb, hub
        from hub_wandb.session import Session
        from hub_wandb.settings import Options, resolve

        run = hub.init(report_to="none")
        sys.argv[:] = ["-c"]  # As in a courier.
        told, to_proto = [], wandb.Settings.to_proto
        wandb.Settings.to_proto = lambda self: told.append(to_proto(self)) or told[-1]
        session = Session(run.info, resolve(run.info, Options(mode="offline")), {}, live=True)
        session.start(bool, leaves_open=False)
        session.release()
        (given,) = [each for each in told if each.run_id.value]
        assert given.x_disable_stats.value and given.x_disable_meta.value
        print(json.dumps([os.path.basename(given.program.value), *given._args.value]))
    """
    done = run_python(script, "--lr", "1", "--hub_token", "hunter2")
    assert json.loads(done.stdout) == ["train.py", "--lr", "1", "--hub_token", "***"]


def test_the_users_own_run_gets_the_data_and_stays_open():
    script = """
        import os, numpy, wandb, hub
        native = wandb.init(id="mine", name="my name", config={"lr": 1})
        del os.environ["WANDB_MODE"]  # An open run needs no credentials.
        with hub.init(id="r", report_to="wandb", config={"lr": 2}) as run:
            for step in (5, 10, 7):
                run.log({"x": step}, step)
            run.log_image("image", numpy.eye(2))
            os.mkdir("model")
            open("model/w", "w").write("w")
            run.log_artifact("model", kind="model")
            assert run.flush()
        assert wandb.run is native
        native.log({"after": 1})
        with hub.init(report_to="wandb") as late:
            native.finish(3)
            late.log({"x": 0})
    """
    done = run_python(script)
    assert done.stderr.count("hub: wandb failed") == 1
    assert [path.name for path in Path("wandb").glob("offline-*/*.wandb")] == ["run-mine.wandb"]
    assert backend.scalars("mine") == {"x": [(5, 5), (10, 10), (7, 7)]}
    assert backend.rows("mine")[-1]["after"] == 1
    assert backend.exit_code("mine") == 3
    assert backend.config("mine") == {"lr": 2, "hub/earlier/lr": [1]}
    assert backend.records("mine", "run")[-1].display_name == "my name"
    assert {metric.name for metric in backend.records("mine", "metric")} == {"x", "image"}
    assert backend.contents(backend.artifacts("mine")[0]) == {"w": b"w"}


def test_the_users_own_steps_are_kept_however_hubs_rows_fall_between_them():
    script = """
        import wandb, hub
        native = wandb.init(id="mine")
        log = wandb.log
        with hub.init(report_to="wandb") as run:
            log({"same": -1}, step=0)
            run.log({"same": 1}, 0)
            for epoch in (1, 2):
                for batch in range(3):
                    run.log({"x": batch}, 3 * epoch + batch)
                log({"epoch_loss": epoch}, step=epoch)
                native.log({"nested": {"a": epoch}}, step=epoch)
        with hub.init(report_to="wandb") as run:
            run.log({"x": 9}, 9)
        log({"epoch_loss": 3}, step=3)
        log({"epoch_loss": 4}, step=4)
        log({"went_back": 1}, step=1)
        log({"far": 1}, step=100)
        native.finish()
    """
    run_python(script)
    rows = backend.rows("mine")

    def users(key):
        return [(row[names.USERS_STEP], row[key]) for row in rows if key in row]

    assert users("epoch_loss") == [(step, step) for step in (1, 2, 3, 4)]
    assert users("nested.a") == [(1, 1), (2, 2)]
    assert users("went_back") == []  # As without hub.
    assert [row["same"] for row in rows if "same" in row] == [-1, 1]
    assert [step for step, _ in backend.scalars("mine")["x"]] == list(range(3, 10))
    assert (rows[-1]["_step"], rows[-1]["far"]) == (100, 1)
    axes = {m.name or m.glob_name: m.step_metric for m in backend.records("mine", "metric")}
    assert axes["epoch_loss"] == axes["nested.*"] == names.USERS_STEP
    assert (axes["x"], axes.get("far")) == (names.STEP, None)


def test_a_text_that_stays_the_same_is_one_file():
    phases = ["train"] * 30 + ["eval"] * 2 + ["train"]
    with hub.init(report_to="wandb") as run:
        for step, phase in enumerate(phases):
            run.log({"x": step, "phase": phase}, step)
    assert backend.texts(run.id, "phase") == list(enumerate(phases))
    assert len(list(Path("wandb").glob("offline-*/files/media/html/*"))) == 3
    sync(run.dir, "--from-start")
    assert backend.texts(run.id, "phase") == list(enumerate(phases))


def test_killing_the_courier_or_its_service_loses_and_repeats_nothing():
    Path("w").write_text("w")
    with hub.init(report_to="wandb") as run:
        run.log_artifact("w")
        assert run.flush(90)
        for start, victim in ((0, lambda p: p.parent()), (600, lambda p: p)):
            service, file = backend.service(), backend.files(run.id)[-1]
            size = file.stat().st_size
            for step in range(start, start + 600):
                run.log({"x": step, "phase": "train"}, step)
            wait_until(lambda: file.stat().st_size > size + 20_000)  # noqa: B023
            victim(service).kill()
            wait_until(lambda: backend.files(run.id)[-1] != file and run.flush(90))  # noqa: B023
    assert len(backend.files(run.id)) == 3
    assert backend.scalars(run.id) == {"x": [(step, step) for step in range(1200)]}
    assert backend.texts(run.id, "phase") == [(step, "train") for step in range(1200)]
    assert len(backend.artifacts(run.id)) == 1
    assert backend.status(run.id) == "finished"


def test_a_file_that_ends_between_a_rows_summary_and_the_row_is_completed():
    with hub.init(report_to="wandb") as run:
        for step in range(5):
            run.log({"x": step}, step)
    (file,) = backend.files(run.id)
    third = [record for record in backend.read(file) if record.HasField("history")][2]
    data = file.read_bytes()
    file.write_bytes(data[: data.index(third.history.SerializeToString()) + 9])
    sync(run.dir, "--from-start")
    assert backend.scalars(run.id) == {"x": [(step, step) for step in range(5)]}


def test_a_sync_leaves_a_running_run_open_and_later_sends_held_files(monkeypatch):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    Path("big").write_text("b")
    with hub.init(report_to="wandb") as run:
        run.log({"x": 1})
        sync(run.dir)
        assert backend.status(run.id) == "running"
        run.log_artifact("big", copy=False)
        run.log({"x": 2})
    subprocess.run([sys.executable, "-m", "hub", "sync", run.dir], capture_output=True, check=False)
    assert (backend.status(run.id), backend.artifacts(run.id)) == ("finished", [])
    sync(run.dir, "--outside-files")
    assert backend.scalars(run.id) == {"x": [(0, 1), (1, 2)]}
    assert [artifact.name for artifact in backend.artifacts(run.id)] == ["big"]


def test_an_unwritable_folder_stops_it_rather_than_scatter_files(warnings_of_hub):
    Path("out").write_text("a file, which not even root can write into")
    with hub.init(report_to="wandb", options={"wandb": {"dir": "out"}}) as run:
        run.log({"x": 1})
    assert "cannot write" in warnings_of_hub()[0]
    assert "choose another dir" in warnings_of_hub()[0]


def test_a_service_that_stops_writing_is_reported_and_a_sync_makes_up_for_it(warnings_of_hub):
    with hub.init(report_to="wandb") as run:
        run.log({"x": 0}, 0)
        assert run.flush(90)
        service = backend.service()
        service.suspend()
        try:
            run.log({"x": 1}, 1)
            assert not run.flush(90)
        finally:
            service.kill()
    assert "has stopped writing" in warnings_of_hub()[0]
    sync(run.dir)
    assert backend.scalars(run.id) == {"x": [(0, 0), (1, 1)]}


def test_tables_grow_by_their_new_rows_and_the_sdks_objects_keep_their_captions():
    script = """
        import numpy, wandb, hub
        pixels = numpy.eye(2, dtype="uint8")
        with hub.init(id="r", report_to="wandb") as run:
            run.log({"image": wandb.Image(pixels, caption="c")}, 1)
            run.log({"t": wandb.Table(["a"], [[1], ["x"]], allow_mixed_types=True)}, 1)
            run.log_table("t", [{"a": 2, "b": wandb.Image(pixels, caption="d")}], 2, append=True)
        with hub.init(id="r", report_to="wandb", resume=True) as run:
            run.log_table("t", [{"b": None}], 3, append=True)
            raise MemoryError("out of it")
    """
    env = {"WANDB_ALLOW_OFFLINE_ARTIFACTS": "true", "HUB_CAPTURE": "console,traceback"}
    run_python(script, env=env, exit_code=1)
    assert backend.media("r", "image")[0][1]["caption"] == "c"
    pieces = [[{"a": 1}, {"a": "x"}], [{"a": 2, "b": "Image"}], [{"a": None, "b": None}]]
    assert backend.tables("r", "t") == pieces
    whole, second, third = (fields for _, fields in backend.media("r", "t"))
    assert (third["_type"], third["increment_num"]) == ("incremental-table-file", 2)
    assert third["previous_increments_paths"] == [whole["artifact_path"], second["artifact_path"]]
    assert any(name.endswith(".png") for name in backend.contents(backend.artifacts("r")[1]))
    assert backend.console("r").count("MemoryError: out of it") == 1
