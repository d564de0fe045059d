"""Importing files that the SDK wrote, and verifying offline runs."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import wandb
import wandb_backend as backend
from wandb.proto.wandb_internal_pb2 import Record

import hub
from hub.testing import run_python
from hub_wandb import names, run_file

SCRIPT = """
    import os, pathlib, sys
    import numpy as np, wandb

    def image(caption=None, **more):
        return wandb.Image(np.zeros((4, 4, 3), "uint8"), caption=caption, **more)

    settings = {"console": "wrap", "git_commit": "c" * 40, "git_remote_url": "https://g.test/r"}
    given = {"id": "a", "project": "p", "settings": settings}
    run = wandb.init(config={"net": {"depth": 1}, "lr": 1}, group="g", notes="n", **given)
    print("10%\\r100%\\ndone", end="")
    run.define_metric("val/*", step_metric="epoch")
    run.define_metric("loss", summary="min")
    run.log({"loss": 3, "n": {"a": float("nan"), "b": True}, "list": [1, 2], "none": None})
    run.log({"epoch": 7, "loss": 2})
    run.log({"val/acc": 0.5, "loss": 4})
    run.config.update({"lr": 2}, allow_val_change=True)
    mask = {"m": {"mask_data": np.zeros((4, 4), "uint8")}}
    cloud = wandb.Object3D(np.zeros((2, 3)))
    run.log({"ims": [image("one"), image("two", masks=mask)], "cloud": cloud})
    run.log({"cells": wandb.Table(["i"], [[image("c")]])})
    run.log({"long": wandb.Table(["n"], [[n] for n in range(10_001)])})
    grows = wandb.Table(["n"], [[1]], log_mode="INCREMENTAL")
    run.log({"grows": grows})
    grows.add_data(2)
    run.log({"grows": grows})
    run.summary.update({"best": 9, "gone": 1, "epoch": 5})
    del run.summary["gone"]
    run.name = "renamed"
    run.alert("a", "b")
    pathlib.Path(run.dir, "own.txt").write_text("own")
    weights = pathlib.Path("w.txt")
    for text in "12":
        weights.write_text(text)
        run.log_artifact(weights, name="model", type="model")
    run.save("w.txt")
    run.finish(1)
    with wandb.init(resume="allow", **given) as run:
        run.log({"loss": 1})
    with wandb.init(id="b", project="p") as run:
        for step in range(600):
            run.log({"x": step, "_timestamp": 1e9 + step})
"""


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("WANDB_DATA_DIR", str(folder / "data"))
        patch.setenv("HOME", str(folder))
        run_python(SCRIPT)
    return folder


@pytest.fixture
def tree(written, monkeypatch):
    monkeypatch.setenv("WANDB_DATA_DIR", str(written / "data"))
    return Path(shutil.copytree(written / "wandb", "old/wandb", symlinks=True))


@pytest.fixture
def file(tree):
    """That of the run with 600 rows."""
    return backend.files("b", "old")[0]


def imported(place, **arguments):
    (report,) = hub.import_runs(place, **arguments)
    return report, hub.read_run(report.id)


def points(run, key):
    return [(point.step, point.value) for point in run.history(key)]


def logged(run, kind):
    return list(run.logged(kind))


def row(**values):
    items = [{"key": key, "value_json": json.dumps(value)} for key, value in values.items()]
    return Record(history={"item": items})


def test_a_resumed_run_arrives_with_all_that_hub_has_a_place_for(tree):
    report, run = imported("old", name="renamed", artifacts=True)

    assert report.problems == []
    assert (run.project, run.group, run.notes, run.status) == ("p", "g", "n", "finished")
    assert points(run, "loss") == [(0, 3), (1, 2), (2, 4), (8, 1)]
    assert (points(run, "val/acc"), points(run, "n/b")) == ([(7, 0.5)], [(0, 1)])
    assert math.isnan(run.summary["n/a"])
    only_in_summary = {key: run.summary.get(key) for key in ("best", "summary/epoch", "gone")}
    assert only_in_summary == {"best": 9, "summary/epoch": 5, "gone": None}
    assert run.summary["summary/loss/min"] == 2
    changes = [each.values for each in logged(run, hub.Params)]
    assert changes == [{"net/depth": 1, "lr": 1}, {"lr": 2}]
    assert [(each.key, each.value) for each in logged(run, hub.Text)] == [("list", "[1, 2]")]
    images = [(each.key, each.step, each.caption) for each in logged(run, hub.Image)]
    assert images == [("ims/0", 3, "one"), ("ims/1", 3, "two")]
    assert run.table("cells").rows[0][0].caption == "c"
    assert (len(run.table("long").rows), run.table("grows").rows) == (10_001, [[1], [2]])
    printed = "".join(each.text for each in logged(run, hub.Console) if each.stream == "stdout")
    assert printed == "100%\ndone\n"
    assert [(g.commit, g.remote) for g in logged(run, hub.Git)] == [("c" * 40, "https://g.test/r")]
    assert logged(run, hub.Versions)[0].packages["wandb"] == wandb.__version__
    files = [(each.name, run.file(each).read_text()) for each in logged(run, hub.Artifact)]
    assert files == [("model", "1"), ("model", "2"), ("own.txt", "own")]
    assert report.left_out == {
        "alerts": 1,
        "masks and boxes of images": 1,
        "values of W&B's type 'object3D-file'": 1,
        "saved files that are links out of the run's folder": 1,
    }
    (run.dir / "import.json").unlink()
    assert imported("old", name="renamed", artifacts=True)[0].added == {}


def test_what_was_only_in_the_sdks_copies_is_named_once_they_are_gone(tree, monkeypatch):
    monkeypatch.delenv("WANDB_DATA_DIR")
    report, run = imported(tree, name="renamed", artifacts=True)

    assert len(run.table("long").rows) == 10_000
    assert report.left_out["ends of long tables whose artifact is gone"] == 1
    assert report.left_out["images in tables whose artifact is gone"] == 1
    assert ["neither in the run's folder" in each for each in report.problems] == [True, True]


def test_a_file_a_folder_a_link_and_a_copy_are_one_run(tree, file):
    report, run = imported(file)
    shutil.copytree(file.parent, "old/backup/run")

    for place in (file.parent, tree / "latest-run", tree, "old"):
        again, _ = imported(place, name="b")
        assert (again.id, again.outcome) == (report.id, "unchanged")
    assert points(run, "x") == [(step, step) for step in range(600)]
    assert run.created == 1e9


def test_a_run_without_an_exit_code_is_running_only_while_it_writes(file):
    records = [each for each in backend.read(file) if not each.HasField("exit")]
    backend.write(file, records)
    assert imported(file)[1].status == "killed"
    backend.write(file, [*records, row(x=1, _timestamp=file.stat().st_mtime)])
    assert imported(file)[1].status == "running"


def test_a_rewind_abandons_the_rows_after_its_step(file):
    start = backend.read(file)[1].run
    start.start_time.seconds += 1
    start.branch_point.run, start.branch_point.value = "b", 1
    later = Path(shutil.copytree(file.parent, file.parent.with_name("later")), file.name)
    backend.write(later, [Record(run=start), row(_step=2, x=9)])

    assert points(imported("old", name="b")[1], "x") == [(0, 0), (1, 1), (2, 9)]


@pytest.mark.parametrize("damage", [b"\x00" * 40, b"\xff" * 400])
def test_a_damaged_file_gives_the_records_before_and_after_the_damage(file, damage):
    with file.open("r+b") as opened:
        opened.seek(40_000)
        opened.write(damage)
    report, run = imported(file)

    (problem,) = report.problems
    assert "is damaged at byte" in problem
    found = points(run, "x")
    assert (found[0], found[-1], run.status) == ((0, 0), (599, 599), "finished")
    assert 450 < len(found) < 600
    assert all(step == value for step, value in found)


def test_records_that_are_huge_or_make_no_sense_are_refused(file, monkeypatch):
    monkeypatch.setattr(run_file, "LONGEST_RECORD", 50_000)
    histogram = {"_type": "histogram", "values": [1], "packedBins": {"min": 0, "size": 2}}
    histogram["packedBins"]["count"] = 10**15
    odd = [b"\xff\xff", row(h={"_type": "histogram"}), row(text="x" * 200_000), row(h=histogram)]
    backend.write(file, [*backend.read(file)[:2], *odd, row(_step=5, x=1)])
    (file.parent / "run-empty.wandb").touch()
    empty, report = hub.import_runs(file.parent)

    assert "has no whole record" in empty.problems[0]
    run = hub.read_run(report.id)
    assert (points(run, "x"), logged(run, hub.Text)) == ([(5, 1)], [])
    assert [each.edges for each in logged(run, hub.Histogram)] == [[0, 2]]
    assert len(report.problems) == 3


def test_no_path_in_a_record_leads_out_of_the_runs_folder(file):
    (secret := Path("private.html").absolute()).write_text("not the run's")
    (file.parent / "files/link.html").symlink_to(secret)
    paths = ["../../../../private.html", str(secret), "link.html"]
    rows = [row(page={"_type": "html-file", "path": path}) for path in paths]
    digest = wandb.sdk.lib.hashutil.md5_file_b64(secret)
    entries = [{"path": "a", "local_path": str(secret), "digest": digest}]
    (file.parent / "files/own").write_text("own")
    own = {"local_path": "files/own", "digest": wandb.sdk.lib.hashutil.md5_string("own")}
    artifacts = [
        Record(artifact={"name": name, "type": "t", "manifest": {"contents": contents}})
        for name, contents in {"in": entries, "out": [own | {"path": "../../../out"}]}.items()
    ]
    backend.write(file, [*backend.read(file)[:2], *rows, *artifacts])
    report, _ = imported(file, artifacts=True)

    assert len(report.problems) == 5
    assert backend.files_with("not the run's", "hub_runs") == []
    assert list(Path().rglob("out")) == []


def test_system_samples_of_both_forms_get_hubs_keys_and_units(file):
    items = {"gpu.1.gpu": 50, "proc.memory.rssMB": 2048, "disk.in": 3}
    older = {"item": [{"key": key, "value_json": str(value)} for key, value in items.items()]}
    typed = {"process": {"rss_bytes": 2**30}, "accelerators": [{"index": 1, "power_w": 70}]}
    samples = [Record(stats={"timestamp": {"seconds": 9}} | s) for s in (older, {"sample": typed})]
    backend.write(file, [*backend.read(file)[:2], *samples])

    assert [(each.time, each.values) for each in logged(imported(file)[1], hub.System)] == [
        (9, {"gpu/1/percent": 50, "process/memory_gib": 2, "disk/in": 3}),
        (9, {"process/memory_gib": 1, "gpu/1/power_watts": 70}),
    ]


def test_what_the_tracker_wrote_reads_back_as_it_was_logged():
    given = {"report_to": "wandb", "options": {"wandb": {"id": "other", "dir": "out"}}}
    with hub.init(config={"--lr": 1}, **given) as run:
        run.log({"a*b": 1, "_step": 2, "say": "<b> &amp;\r\n"}, 5)
        run.log({"a*b": 3}, 2)
        run.log_image("x:y", np.zeros((2, 2, 3)), 2)
        run.log_params({"--lr": 2})
    assert [each.differences for each in hub.verify(run.id)] == [[]]
    assert [each.outcome for each in hub.import_runs("out")] == ["hub's own"]
    (report,) = hub.import_runs("out", dir="elsewhere")
    copy = hub.read_run(report.id, "elsewhere")

    assert (copy.summary, points(copy, "a*b")) == ({"a*b": 3, "_step": 2}, [(5, 1), (2, 3)])
    assert [each.values for each in logged(copy, hub.Params)] == [{"--lr": 1}, {"--lr": 2}]
    assert [(t.key, t.value) for t in logged(copy, hub.Text)] == [("say", "<b> &amp;\r\n")]
    assert [each.key for each in logged(copy, hub.Image)] == ["x:y"]
    next(Path("out").rglob("*.png")).unlink()
    assert "there is no file" in hub.verify(run.id)[0].differences[0]
    shutil.rmtree("out")
    assert hub.verify(run.id)[0].differences == ["the run is not there"]


def test_runs_that_hub_shares_with_the_script_verify():
    run_python("""
        import hub, wandb
        from hub.training import Lifecycle, Setup, stand_in

        with wandb.init(id="own") as own, hub.init(id="borrowed", report_to="wandb") as run:
            for step in range(3):
                own.log({"own": step}, step=step)
                run.log({"loss": step}, step * 10)
        hub.enable()
        life = Lifecycle("transformers", id="native", report_to="wandb")
        life.begin(Setup(config=[{"lr": 1}]))
        stand_in(["wandb"], life.run)
        life.run.log({"loss": 1}, 1)
        wandb.log({"loss": 2})
        wandb.config.update({"lr": 2}, allow_val_change=True)
        life.run.finish()
    """)
    with hub.init(id="borrowed", resume=True, report_to="none") as run:
        run.log({"loss": 9}, 30)

    for id, count in {"borrowed": 3, "native": 1}.items():
        assert [(each.differences, each.compared) for each in hub.verify(id)] == [([], count)]
    (path,) = backend.files("own")
    backend.write(path, [r for r in backend.read(path) if '"20"' not in str(r.history)])
    assert "'loss' lacks 1 of" in hub.verify("borrowed")[0].differences[0]


@pytest.mark.parametrize("name", ["a*b*c", "_runtime", "hub/step", "x--0123abcd", ""])
def test_a_cleaned_key_is_restored(name):
    assert names.restored(names.metric(name)) == name
    assert names.restored("plain_--0123abcd") == "plain_--0123abcd"
