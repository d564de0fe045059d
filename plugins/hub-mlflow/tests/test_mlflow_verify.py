"""What the tracker wrote, read back by `hub verify` and by an import elsewhere."""

import contextlib
import math
import sqlite3
import subprocess
import sys
from pathlib import Path

from mlflow.entities import Metric
from PIL import Image

import hub


def delete(rows):
    with contextlib.closing(sqlite3.connect("mlflow.db")) as connection, connection:
        assert connection.execute(f"DELETE FROM {rows}").rowcount == 1


def test_every_kind_verifies_and_reads_back_as_it_was_logged(mlflow_store):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    Path("code.py").write_text("one\n")
    for words in (["init", "-q"], ["add", "code.py"], ["commit", "-qm", "first"]):
        subprocess.run([*git, *words], check=True)
    red, long = Image.new("RGB", (2, 2), "red"), "x" * 7_000
    given = {"id": "r", "report_to": "mlflow", "finish_timeout": 120, "group": "g", "tags": ["t"]}
    with hub.init(config={"lr": 0.1, "wd": 1, "amp": True}, **given) as run:
        for changed in ({"lr": 0.2, "wd": 2}, {"lr": 0.1}):
            run.log_params(changed)
        for step in range(1, 5):
            run.log({"flat": 1, "up": math.inf, "phase": "warm" if step < 3 else "hot"}, step)
        for _ in range(50):
            run.log({"again": 1, "system/cpu_utilization_percentage": 5}, 2)
        for key in ("shots", "shots", "shots", "shots@1", "shots@1"):
            run.log_image(key, red, 2, caption="red")
        run.log_table("t", [{"a": 1, "shot": red}], 1, append=True)
        run.log_table("t", [{"a": 2, "shot": None}], 2, append=True)
        for alias in ("first", "second"):
            run.log_artifact("code.py", name="net", kind="model", aliases=[alias])
    hub_ids = [each.id for each in hub.import_runs("mlflow.db", dir="elsewhere", artifacts=True)]
    back = hub.read_run(*hub_ids, "elsewhere")
    assert (back.group, back.tags, back.params["wd"], back.params["amp"]) == ("g", ["t"], 2, True)
    assert [point.value for point in back.history("up")] == [math.inf] * 4
    assert [(each.step, each.value) for each in back.logged(hub.Text)] == [(1, "warm"), (3, "hot")]
    assert [(e.step, e.caption) for e in back.logged(hub.Image, "shots")] == [(2, "red")] * 3
    assert back.table("t") == hub.read_run("r").table("t")
    models = [(each.name, each.kind, each.aliases) for each in back.logged(hub.Artifact)]
    assert models == [("net", "model", ["first"]), ("net", "model", ["second"])]

    Path("code.py").write_text("two\n")
    script = f"""if True:
        import time, hub
        parts = ["system", "console", "git", "diff", "versions", "traceback"]
        capture = dict.fromkeys(parts, ["mlflow"])
        run = hub.init(resume=True, from_step=3, capture=capture, **{given})
        run.log({{"flat": 1}}, 4)
        run.log_params({{"long": "x" * 7_000}})
        print("one", "two", sep="\\n")
        while not list(hub.read_run("r").logged(hub.System)):
            time.sleep(0.05)
        raise ValueError("too: much")
    """
    Path("train.py").write_text(script)
    subprocess.run([sys.executable, "train.py"], capture_output=True)
    (verdict,) = hub.verify("r")
    assert (verdict.differences, verdict.not_compared) == ([], [])
    (report,) = hub.import_runs("mlflow.db", dir="elsewhere")
    assert report.added.keys() >= {"system", "console", "git", "diff", "versions", "traceback"}
    assert (back.status, hub.read_run(back.id, "elsewhere").params["long"]) == ("failed", long)
    assert [(e.type, e.message) for e in back.logged(hub.Traceback)] == [
        ("ValueError", "too: much")
    ]

    delete("metrics WHERE key = 'flat' AND step = 2")
    next(Path("mlruns").rglob("text/phase/3.txt")).unlink()
    next(Path("mlruns").rglob("shots~3+*.png")).unlink()
    next(Path("mlruns").rglob("hub_config.json")).unlink()
    delete("params WHERE key = 'wd.v2'")
    assert sorted(line.partition(" of the")[0][:40] for line in hub.verify("r")[0].differences) == [
        "'flat' lacks 1",
        "the image 'shots' lacks 1",
        "the param 'long' is 'xxxxxxxxxxxxxxxxxxx",
        "the param 'wd' is 1, not 2",
        "the text 'phase' lacks 1",
    ]


def test_a_run_of_the_scripts_own_may_hold_more_but_not_less(mlflow_store):
    id = mlflow_store.client.create_run("0").info.run_id
    mlflow_store.client.log_batch(id, [Metric("x", 9, 1, 0), Metric("x", 1, 1, 1)])
    mlflow_store.client.log_param(id, "lr", "theirs")
    options = {"mlflow": {"run_id": id, "data_only": True}}
    with hub.init(config={"lr": 1}, report_to="mlflow", options=options, finish_timeout=120) as run:
        run.log({"x": 1}, 1)
        run.log({"x": 2}, 2)
    assert hub.verify(run.id)[0].differences == []
    delete("metrics WHERE step = 2")
    assert hub.verify(run.id)[0].differences == ["'x' lacks 1 of the journal's 2: step 2 (2.0)"]
    mlflow_store.client.delete_run(id)
    assert hub.verify(run.id)[0].differences == ["the run is not there"]
