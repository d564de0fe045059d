"""``hub tag``, ``hub rename`` and ``hub rm``."""

import io
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from command_line import ids, row, strict, train

import hub
from hub.journal.edits import add_edits
from hub.testing import wait_until

EDITABLE = """
    import fake_trackers
    class Plugin(fake_trackers.Notebook):
        name = "editable"

        @hub.hookimpl
        def hub_apply_edits(self, run):
            if "refused" in run.tags:
                raise hub.StopError("no such tags here")
            with open("edits", "a") as file:
                print(run.name, run.tags, run.edits.removed, file=file)
"""
WITHOUT_THE_HOOK = """
    class Plugin:
        @hub.hookimpl
        def hub_open(self, run):
            self.run = run

        @hub.hookimpl
        def hub_log_metrics(self, batch):
            self.note("rows", len(batch))

        @hub.hookimpl
        def hub_close(self, status, time):
            self.note(self.run.name, self.run.tags, status, time)

        def note(self, *words):
            with open("calls", "a") as file:
                print(*words, file=file)
"""


def labels(id):
    record = hub.read_run(id)
    return record.name, record.tags


def lines(name):
    return Path(name).read_text().splitlines() if os.path.exists(name) else []


def files(folder):
    found = (path for path in Path(folder).rglob("*") if path.suffix != ".index")
    return {path: path.read_bytes() for path in found if path.is_file()}


class TestEdits:
    def test_they_leave_a_failed_run_as_it_was_and_outlast_a_resume(self, cli):
        script = {"id": "r", "name": "old", "tags": ["draft", "a"], "report_to": "none"}
        run = hub.init(**script)
        run.finish("failed")
        journal = files(run.dir / "journal")
        assert cli("tag", "old", "-a", "best", "-d", "draft").text == "r has the tags a, best\n"
        cli("rename", "old", "new")
        (listed,) = strict(cli("ls", "--json", "--tag", "best"))
        assert (listed["name"], listed["status"]) == ("new", "failed")
        assert files(run.dir / "journal") == journal

        with hub.init(**script | {"tags": ["draft", "b"]}, resume=True) as run:
            assert (run.info.name, run.info.tags) == ("new", ["a", "best", "b"])
            cli("tag", "new", "--add", "draft", "--remove", "best")
            assert hub.read_run("r").status == "running"
        assert labels("r") == ("new", ["a", "draft", "b"])

    def test_they_outlast_another_import(self, cli):
        Path("log.csv").write_text("step,loss\n0,1\n")
        (first,) = hub.import_runs("log.csv")
        cli("tag", first.id, "--add", "old")
        cli("rename", first.id, "mine")
        Path("log.csv").write_text("step,loss\n0,1\n1,2\n")
        assert [each.outcome for each in hub.import_runs("log.csv")] == ["grown"]
        assert labels(first.id) == ("mine", ["old"])

    def test_filters_pick_the_runs(self, cli):
        for id, loss in zip("abc", (2, 1, 3), strict=True):
            train(id, [{"loss": loss}])
        cli("tag", "--sort", "loss", "--top", "2", "--add", "best")
        assert ids(cli("ls", "--tag", "best", "--json")) == ["a", "b"]
        assert "Did you mean 'best'?" in cli("tag", "a", "--remove", "bets").errors

    def test_writers_side_by_side_lose_nothing(self):
        run, tags = train("r"), [f"t{number}" for number in range(8)]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda tag: add_edits(run.dir, add=[tag]), tags))
        assert sorted(labels("r")[1]) == tags

    def test_a_damaged_file_does_not_cost_the_run(self, cli):
        (train("r", tags=["a"]).dir / "edits.json").write_text("{")
        assert "edits.json" in cli("ls").errors
        train("r", resume=True)
        cli("tag", "r", "--add", "b")
        assert labels("r") == ("r", ["a", "b"])

    def test_mistakes(self, cli):
        train("r")
        for arguments, message in {
            ("tag", "r", "best"): "hub tag RUN --add TAG",
            ("tag", "--add", "x"): "Name the runs",
            ("tag", "r", "--add", " "): "cannot be empty",
            ("tag", "r", "--add", "x", "--remove", "x"): "both added and removed",
            ("tag", "--group", "g", "--add", "x"): "No run fits",
            ("rename", "r", ""): "cannot be empty",
        }.items():
            assert message in cli(*arguments, code=2).errors
        assert labels("r") == ("r", [])

    def test_a_tracker_with_the_hook_gets_them_live_or_alone(self, cli, fakes):
        fakes.add("editable", source=EDITABLE)
        with hub.init(id="r", tags=["a"], report_to="editable") as run:
            cli("rename", "r", "live")
            assert wait_until(lambda: lines("edits")) == ["live ['a'] []"]
            cli("tag", "r", "--add", "refused")
            run.log({"x": 1})
        calls = fakes.calls("r", name="editable")
        assert [call[0] for call in calls] == ["open", "metrics", "close"]
        assert "editable name or tags" in cli("ls").text
        assert "lacks the new name or tags: no such tags here" in cli("sync", code=1).text

        assert "sends this to editable" in cli("tag", "r", "-d", "refused", "-d", "a").errors
        cli("sync")
        cli("sync", "--dry-run")
        assert lines("edits")[1:] == ["live [] ['a', 'refused']"]
        assert fakes.calls("r", name="editable") == calls
        assert row(cli("ls").text, "r")[-1] == "-"

    def test_any_other_tracker_is_opened_and_closed_as_before(self, cli, fakes):
        fakes.add("plain", source=WITHOUT_THE_HOOK)
        run = hub.init(id="r", report_to="plain")
        run.log({"x": 1})
        run.finish("failed")
        cli("tag", "r", "--add", "best")
        cli("sync")
        cli("sync", "--dry-run")
        rows, first, second = lines("calls")
        assert (rows, second) == ("rows 1", first.replace("[]", "['best']"))


class Terminal(io.StringIO):
    def isatty(self):
        return True


class TestRm:
    def test_it_asks_first(self, cli, monkeypatch):
        run, _ = train("a"), train("b")
        monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
        assert "Add --yes" in cli("rm", "a", code=2).errors
        assert "Would remove 1 run" in cli("rm", "a", "--dry-run").text
        for answer in ("\n", "no\n", ""):
            monkeypatch.setattr("sys.stdin", Terminal(answer))
            assert "Remove 1 run" in cli("rm", "a", code=1).errors
        assert run.dir.exists()
        monkeypatch.setattr("sys.stdin", Terminal("y\n"))
        assert "No backend has a copy of 1 run" in cli("rm", "a").text
        assert os.listdir("hub_runs") == ["b"]

    def test_it_takes_only_what_is_surely_meant(self, cli):
        train("trial10", [{"loss": 9}])
        train("good", [{"loss": 1}])
        assert "Name the runs" in cli("rm", "--yes", "--sort", "loss", code=2).errors
        assert "whole id" in cli("rm", "--yes", "trial1", code=2).errors
        assert "No run 'hub_runs'" in cli("rm", "--yes", "good", "hub_runs", code=2).errors
        cli("tag", "good", "--add", "keep")
        assert "Did you mean 'keep'?" in cli("rm", "--yes", "-w", "tag != kepe", code=2).errors
        assert "must name tags" in cli("rm", "--yes", "-w", "tag !~ kepe*", code=2).errors
        cli("rm", "--yes", "--where", "tag != keep")
        assert os.listdir("hub_runs") == ["good"]

    def test_a_live_or_undelivered_run_stops_it(self, cli, fakes, monkeypatch):
        train("sent", [{"x": 1}], report_to="notebook")
        cli("tag", "sent", "--add", "bad")
        monkeypatch.setenv("HUB_OFFLINE", "1")
        train("unsent", [{"x": 1}], report_to="notebook")
        with hub.init(id="live", report_to="none"):
            errors = cli("rm", "sent", "unsent", "live", "--yes", code=2).errors
        assert "Removed nothing: unsent is not fully in notebook; live is running." in errors
        assert "notebook keeps 1 run" in cli("rm", "sent", "--yes").text
        assert "No backend has a copy" in cli("rm", "unsent", "--yes", "--force").text
        assert os.listdir("hub_runs") == ["live"]
        assert fakes.points("sent") == [(0, 1)]

    def test_it_promises_no_copy_that_is_gone_or_goes_too(self, cli, fakes, tmp_path):
        for store in ("gone", "kept"):
            os.mkdir(store)
        for id, store in {"in": "hub_runs/in", "gone": "gone", "kept": "kept"}.items():
            options = {"notebook": {"dir": str(tmp_path / store)}}
            train(id, [{"x": 1}], report_to="notebook", options=options)
        shutil.rmtree("gone")
        text = cli("rm", "-n", 3, "--dry-run").text
        assert [row(text, id)[-1] for id in ("in", "gone", "kept")] == [
            "nowhere",
            "nowhere",
            "notebook",
        ]

    def test_nor_does_it_promise_an_imported_file_that_is_gone(self, cli):
        Path("old.csv").write_text("step,loss\n1,3\n")
        cli("import", "old.csv")
        assert "files keeps 1 run" in cli("rm", "old", "--dry-run").text
        os.remove("old.csv")
        assert "No backend has a copy" in cli("rm", "old", "--dry-run").text

    def test_runs_within_its_folder_stop_it(self, cli):
        inner = train("inner", dir=train("outer").dir / "trials")
        assert "holds 1 other run" in cli("rm", "outer", "--yes", code=2).errors
        with hub.init(id="logs", report_to="none") as run:
            run.log_artifact(inner.dir)
        cli("rm", "logs", "--yes")
        assert os.listdir("hub_runs") == ["outer"]

    @pytest.mark.skipif(os.name != "posix", reason="needs links")
    def test_a_link_is_the_same_run_and_a_copy_is_another(self, cli):
        run = train("r", name="first")
        Path("hub_runs/latest").symlink_to("r")
        assert [each.dir for each in hub.list_runs()] == [run.dir]
        shutil.copytree(run.dir, "hub_runs/copy")
        assert "Give a folder" in cli("rm", "first", "--yes", code=2).errors
        assert row(cli("rm", "-n", 2, "--dry-run").text, "hub_runs/copy")[0] == "first"
        cli("rm", "r", "hub_runs/latest", "--yes")
        assert not run.dir.exists()

    def test_a_name_that_is_taken_is_pointed_out(self, cli):
        train("a"), train("b")
        assert "also names the run a" in cli("rename", "b", "a").errors

    def test_a_run_that_is_resumed_while_it_asks_stays(self, cli, monkeypatch):
        class Slow(Terminal):
            def readline(self):
                hub.init(id="r", resume=True, report_to="none")
                return "y\n"

        train("r")
        monkeypatch.setattr("sys.stdin", Slow())
        assert "r is running" in cli("rm", "r", code=2).errors

    @pytest.mark.skipif(os.name != "posix", reason="needs links")
    def test_it_follows_no_link(self, cli, tmp_path):
        far, run = train("far", dir="elsewhere"), train("r")
        Path("hub_runs/far").symlink_to(far.dir)
        (run.dir / "files").symlink_to(far.dir)
        (run.dir / "header").symlink_to(far.dir / "run.json")
        before = files("elsewhere")
        assert "only the link goes" in cli("rm", "--yes", "hub_runs/r/", "hub_runs/far/").text
        assert (os.listdir("hub_runs"), files("elsewhere")) == ([], before)
