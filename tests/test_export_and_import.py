"""What `hub export` prints is imported as the same run."""

import json
import math
import shutil
from pathlib import Path

import msgspec
import pytest

import hub
from hub.events import KINDS, HasFile
from hub.testing.kind_tests import _samples
from hub.testing.samples import other_kinds
from hub.testing.source_contract import _log

KEYS = ["train_loss", "=sum", "'=sum", "a;-b", "step", "time", "key", 'say "x", 损失', "epoch"]
OTHERS = ("text", "image", "histogram", "table", "audio", "video", "html", "artifact")


@pytest.fixture
def run(tmp_path_factory):
    config = {"lr": 1e-5, "net": {"depth": 3}, "sizes": [1, 2], "amp": True, "no": None, "o": "-O2"}
    with hub.init(id="r", report_to=[], config=config) as run:
        for step in (1, 2, 2):
            run.log({key: index / 3 - step for index, key in enumerate(KEYS)}, step)
        run.log({"nan": math.nan, "down": -math.inf}, 3)
        for kind, logged in other_kinds(OTHERS, 3, tmp_path_factory.mktemp("media")).items():
            _log(run, kind, logged)
        run.log_text("number", "5", 3)
        run.log_text("formula", "=1\n-2;+3", 3)
        run.log_image("captioned", [[0.5]], 3, caption="a dot")
        run.log_table("grown", [["=a", 1, True]], 3, columns=["step", "n", "ok"], append=True)
        run.log_table("grown", [["b", -0.5, None]], 4, columns=["step", "n", "ok"], append=True)
        run.log_table("images", [[hub.Media("image", [[0.5]])]], 4, columns=["image"])
        run.alert("=Loss", "two\nlines", "error")
        run.alert("5")
        run._recorder.record(*_samples(run))
    return hub.read_run("r")


@pytest.fixture
def again(run, cli):
    def again(format, options=None, into=".", **arguments):
        flags = [f"--{k}" if value is True else f"--{k}={value}" for k, value in arguments.items()]
        path = Path(into, f"{len(list(Path().iterdir()))}.{format}")
        cli("export", "r", "--output", path, *flags)
        (report,) = hub.import_runs(path, source_options=options, artifacts=True)
        return report.problems or hub.read_run(report.id)

    return again


def contents(run, kind):
    def plain(event):
        fields = msgspec.structs.asdict(event) | {"segment": "", "offset": 0, "origin": ()}
        return fields | (
            {"path": run.file(event).read_bytes()} if isinstance(event, HasFile) else {}
        )

    return repr(list(map(plain, run.logged(KINDS[kind]))))


@pytest.mark.parametrize("form", [("csv", {}), ("csv", {"wide": True}), ("jsonl", {})], ids=str)
def test_metrics(run, again, form):
    assert contents(again(form[0], **form[1]), "metrics") == contents(run, "metrics")


def test_every_kind_at_once_and_each_alone(run, again):
    whole = again("jsonl", kind="all")
    for kind in KINDS:
        assert (expected := contents(run, kind)) != "[]"
        assert contents(whole, kind) == expected, kind
        assert contents(again("jsonl", kind=kind), kind) == expected, kind
        assert contents(again("csv", {"kind": kind}, kind=kind), kind) == expected, kind


def test_tables(run, again):
    for format, key in [("csv", "grown"), ("jsonl", "grown"), ("jsonl", "images")]:
        copy = again(format, {"table": key}, table=key)
        assert repr(copy.table(key)) == repr(run.table(key))
        assert [part.step for part in copy.table_parts(key)] == [
            part.step for part in run.table_parts(key)
        ]


def test_media_come_only_from_a_runs_folder_nearby_or_the_one_named(run, again):
    Path("elsewhere").mkdir()
    (problem,) = again("jsonl", into="elsewhere", kind="html")
    assert "from.run_dir=FOLDER" in problem
    moved = shutil.copytree(run.dir, "copy")
    shutil.rmtree("elsewhere")
    Path("elsewhere").mkdir()
    copy = again("jsonl", {"run_dir": moved}, into="elsewhere", kind="html")
    assert contents(copy, "html") == contents(run, "html")

    Path("private.html").write_text("<p>private</p>")
    paths = [Path("private.html").absolute(), run.dir / "files/../../../private.html"]
    lines = [{"event": "html", "step": 0, "time": 1e9, "key": "k", "path": str(p)} for p in paths]
    Path("foreign.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    (report,) = hub.import_runs("foreign.jsonl")
    assert (report.added, len(report.problems)) == ({}, 2)
