"""What a script gives to wandb reaches the other trackers, and W&B keeps what it would have."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import wandb_backend as backend
from wandb_server import KEY, Server

import hub
from hub.plugins import CellImage, read_table
from hub.testing import run_python

SCRIPT = """
import argparse, io, os, pathlib, wave
import matplotlib.pyplot as plt, numpy, pandas, torch, wandb

about = {"project": "p", "name": "n", "group": "g", "tags": ["a"], "notes": "why"}
run = wandb.init(id="all", config=argparse.Namespace(lr=0.1), **about)
wandb.config.update({"net": {"depth": 3}})
wandb.config.seed = 7
wandb.config.update({"lr": 0.2}, allow_val_change=True)
wandb.config.setdefaults({"lr": 9, "decay": 1})
wandb.log({"x": 0})
wandb.log({"x": torch.tensor(1.0)}, commit=False)
wandb.log({"nested": {"y": numpy.float32(2)}, "phase": "train"})
wandb.log({"x": 5}, step=5)
wandb.log({"z": 5})
wandb.log({"x": 6})
wandb.log({"late": 1}, step=2)
run.tags += ("b",)

wandb.define_metric("val/*", step_metric="epoch")
wandb.define_metric("part", step_metric="fraction")
wandb.log({"val/a": 1}, commit=False)
wandb.log({"epoch": 100, "other": 1})
wandb.log({"val/a": 2, "part": 1, "fraction": 0.5})
wandb.log({"val/a": 3, "epoch": 101})

pixels, sound = numpy.eye(4, dtype="uint8") * 255, io.BytesIO()
with wave.open("a.wav", "wb") as file:
    file.setparams((1, 2, 8000, 0, "NONE", ""))
    file.writeframes(bytes(80))
image = wandb.Image(pixels, caption="c")
image.image.save("a.gif")
plt.imshow(pixels)
table = wandb.Table(["n", "picture"], [[1, wandb.Image(pixels)]])
wandb.log({
    "image": image, "images": [wandb.Image(pixels), wandb.Image(pixels.T)], "table": table,
    "bins": wandb.Histogram([1, 2, 2]), "array": numpy.arange(40), "short": [1, 2],
    "audio": wandb.Audio("a.wav", caption="hush"), "video": wandb.Video("a.gif"),
    "page": wandb.Html("<b>hi</b>"), "figure": plt, "frame": pandas.DataFrame({"a": [1, 2]}),
    "chart": wandb.plot.line(wandb.Table(["u", "v"], [[1, 2]]), "u", "v"),
    "cloud": wandb.Object3D(numpy.ones((2, 3))),
}, step=20)
grown = wandb.Table(["n"], log_mode="INCREMENTAL")
for step in (21, 22):
    grown.add_data(step)
    wandb.log({"grown": grown}, step=step)
model = torch.nn.Linear(2, 1)
wandb.watch(model, log_freq=1)
model(torch.ones(3, 2)).sum().backward()
for _ in range(3):
    wandb.alert("Diverged", "at once", wandb.AlertLevel.WARN, wait_duration=600)
run.alert(title="Note", text="plain")
wandb.summary["x"] = 99
wandb.summary.update({"best": 3, "api_key": "hunter2", "db": {"password": "hunter3"}})

pathlib.Path("w.bin").write_text("first")
artifact = wandb.Artifact("net", "model", metadata={"k": 1})
artifact.add_file("w.bin", "sub/w.bin")
wandb.log_artifact(artifact, aliases=["best"])
wandb.save("*.bin")
pathlib.Path("w.bin").write_text("second")
wandb.finish(exit_code=1)

with wandb.init(id="one", reinit="create_new") as one:
    two = wandb.init(id="two", reinit="create_new")
    for step in range(2):
        one.log({"x": 1})
        two.log({"x": 2}, step=10 * step)
    two.finish()
wandb.init(id="first").log({"x": 1})
wandb.init(id="last", reinit="finish_previous").log({"x": 2})
raise KeyboardInterrupt
"""


def run_script(folder, script, *command, **variables):
    folder.mkdir(exist_ok=True)
    (folder / "train.py").write_text(textwrap.dedent(script))
    env = os.environ | {"HUB_DIR": str(folder / "runs"), "MPLBACKEND": "agg"} | variables
    words = [*([sys.executable, "-m", "hub", "run", *command, "--"] if command else ())]
    done = subprocess.run(
        [*words, sys.executable, "train.py"], cwd=folder, env=env, capture_output=True, text=True
    )
    assert "hub could not" not in done.stderr
    assert "Dropped" not in done.stderr
    return done


def points(run, key):
    return [(row.step, row.values[key]) for row in run.rows() if key in row.values]


def events(run, kind):
    return [event for event in run.events() if isinstance(event, kind)]


@pytest.mark.parametrize("mode", ["offline", "disabled"])
def test_all_that_a_script_gives_to_wandb_is_journaled(tmp_path, monkeypatch, mode):
    done = run_script(tmp_path, SCRIPT, "--report-to", "jsonl,wandb", WANDB_MODE=mode)
    assert done.stderr.count("Traceback") == 1, done.stderr
    monkeypatch.setenv("HUB_DIR", str(tmp_path / "runs"))
    run = hub.read_run("all")
    assert (run.project, run.name, run.group, run.tags) == ("p", "n", "g", ["a", "b"])
    assert run.status == "failed"
    assert run.params == {"lr": 0.2, "net/depth": 3, "seed": 7, "decay": 1}
    expected = {
        "x": [(0, 0), (1, 1), (5, 5), (6, 6)],
        "nested/y": [(1, 2)],
        "z": [(5, 5)],
        "late": [(2, 1)],
        "val/a": [(100, 1), (100, 2), (101, 3)],
        "other": [(7, 1)],
        "part": [(8, 1)],
        "summary/x": [(22, 99)],
        "best": [(22, 3)],
    }
    assert {key: points(run, key) for key in expected} == expected
    texts = {text.key: text.value for text in events(run, hub.Text)}
    assert texts == {"phase": "train", "short": "[1, 2]", "api_key": "***", "db/password": "***"}
    images = {(each.key, each.step, each.caption) for each in events(run, hub.Image)}
    assert images == {("image", 20, "c")} | {
        (k, 20, None) for k in ("images/0", "images/1", "figure")
    }
    tables = [
        (each.key, each.step, each.append, read_table(Path(run.dir, each.path)).rows)
        for each in events(run, hub.Table)
    ]
    assert isinstance(tables[0][3][0][1], CellImage)
    assert tables[1:] == [
        ("frame", 20, False, [[1], [2]]),
        ("chart", 20, False, [[1, 2]]),
        ("grown", 21, True, [[21]]),
        ("grown", 22, True, [[22]]),
    ]
    counts = {each.key: sum(each.counts) for each in events(run, hub.Histogram)}
    watched = {"gradients/weight": 2, "gradients/bias": 1} if mode == "offline" else {}
    assert counts == {"bins": 3, "array": 40, **watched}
    assert [each.caption for each in events(run, hub.Audio | hub.Video)] == ["hush", None]
    assert "<b>hi</b>" in Path(run.dir, events(run, hub.Html)[0].path).read_text()
    assert [(each.title, each.text, each.level, each.step) for each in events(run, hub.Alert)] == [
        ("Diverged", "at once", "warning", 22),
        ("Note", "plain", "info", 22),
    ]
    cloud, net, *saved = events(run, hub.Artifact)
    assert cloud.name == "cloud/step-00000020.pts.json"
    assert (net.name, net.kind, net.aliases, net.metadata) == ("net", "model", ["best"], {"k": 1})
    assert Path(run.dir, net.path, "sub/w.bin").read_text() == "first"
    assert [Path(run.dir, each.path).read_text() for each in saved] == ["first", "second"]

    others = {id: hub.read_run(id) for id in ("one", "two", "first", "last")}
    assert {id: (each.status, points(each, "x")) for id, each in others.items()} == {
        "one": ("finished", [(0, 1), (1, 1)]),
        "two": ("finished", [(0, 2), (10, 2)]),
        "first": ("finished", [(0, 1)]),
        "last": ("killed", [(0, 2)]),
    }
    if mode == "offline":
        run_script(tmp_path / "plain", SCRIPT)
        for id in ("all", *others):
            assert stored(id, tmp_path) == stored(id, tmp_path / "plain")


def stored(id, folder):
    """A run's rows, config, axes and exit code, without what differs from one time to the next."""
    rows = [
        {
            k: v
            for k, v in row.items()
            if not k.endswith(("_timestamp", "_runtime", "path", "paths", "sha256"))
        }
        for row in backend.rows(id, folder)
    ]
    axes = [(m.name, m.glob_name, m.step_metric) for m in backend.records(id, "metric", folder)]
    return rows, backend.config(id, folder), axes, backend.exit_code(id, folder)


def test_online_a_sweeps_trials_and_a_resumed_run_keep_their_steps():
    script = """
        import hub
        hub.enable()
        import wandb

        def trial():
            wandb.init()
            wandb.log({"loss": wandb.config.lr})

        for resume in (None, "must"):
            with wandb.init(id="r", resume=resume) as run:
                run.log({"x": 1}), run.log({"x": 2})
        grid = {"method": "grid", "parameters": {"lr": {"values": [1, 2]}}}
        wandb.agent(wandb.sweep(grid, project="p"), trial, count=2)
    """
    with Server() as server:
        server.trials = [{"lr": {"value": 1}}, {"lr": {"value": 2}}]
        env = {"WANDB_MODE": "online", "WANDB_BASE_URL": server.url, "WANDB_API_KEY": KEY}
        run_python(script, env=env | {"HUB_REPORT_TO": "wandb"})
    assert sorted(server.runs) == sorted(run.id for run in hub.list_runs())
    assert points(hub.read_run("r"), "x") == [
        (row["_step"], row["x"]) for row in server.runs["r"].rows
    ]
    assert [step for step, _ in points(hub.read_run("r"), "x")] == [0, 1, 2, 3]
    for lr in (1, 2):
        trial = hub.read_run(f"trial{lr}")
        assert (trial.status, trial.params, points(trial, "loss")) == (
            "finished",
            {"lr": lr},
            [(0, lr)],
        )


def test_workers_log_to_their_parents_run(tmp_path, monkeypatch):
    script = """
        import multiprocessing, wandb

        def work(run, name):
            run.log({name: 1})

        if __name__ == "__main__":
            run = wandb.init(id="r")
            for name in ("fork", "spawn"):
                worker = multiprocessing.get_context(name).Process(target=work, args=(run, name))
                worker.start(), worker.join()
                assert worker.exitcode == 0
            run.log({"parent": 1})
    """
    done = run_script(tmp_path, script, "--report-to", "jsonl,wandb")
    assert done.returncode == 0, done.stderr
    monkeypatch.setenv("HUB_DIR", str(tmp_path / "runs"))
    (run,) = hub.list_runs()
    keys = ["fork", "spawn", "parent"]
    assert [(row["_step"], *row.keys() & keys) for row in backend.rows("r", tmp_path)] == [
        *enumerate(keys)
    ]
    assert [points(run, key) for key in keys] == [[(step, 1)] for step in range(3)]
    assert (run.status, len(run.folder.attempts())) == ("finished", 1)


def test_what_wandb_takes_from_tensorboard_is_not_sent_to_it_again(tmp_path, monkeypatch):
    script = """
        import wandb
        from tensorboardX import SummaryWriter

        wandb.init(id="r").log({"own": 1})
        wandb.tensorboard.patch(root_logdir="events")
        with SummaryWriter("events") as writer:
            for step in (10, 20):
                writer.add_scalar("loss", step, step)
            wandb.log({"own": 2})
        wandb.finish()
    """
    done = run_script(tmp_path, script, "--report-to", "jsonl,wandb")
    assert done.returncode == 0, done.stderr
    monkeypatch.setenv("HUB_DIR", str(tmp_path / "runs"))
    (run,) = hub.list_runs()
    assert points(run, "loss") == [(10, 10), (20, 20)]
    rows = backend.rows("r", tmp_path)
    assert [(row["global_step"], row["loss"]) for row in rows if "loss" in row] == [
        (10, 10),
        (20, 20),
    ]
    assert "hub/" not in json.dumps(rows)
