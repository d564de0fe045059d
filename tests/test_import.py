"""`hub import` and `hub verify`. The real sources are tested with their plugins."""

import json
import math
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from fake_source import SHELF
from msgspec.structs import replace

import hub
from hub.importing.differences import Comparison
from hub.plugins import copy_within, read_within

T = 1e9


@pytest.fixture(autouse=True)
def sources(fakes):
    fakes.add("shelf", "fake_source:Shelf", group="hub.sources")
    fakes.add("notebook", "fake_source:Calls", group="hub.sources", distribution="calls")
    SHELF.clear()


def shelve(key, items=list, **fields):
    SHELF[key] = fields, items


def rows(*steps, key="x"):
    return [hub.Metrics(time=T + step, step=step, values={key: step / 2}) for step in steps]


def hub_command(*words):
    return subprocess.run([sys.executable, "-m", "hub", *words], capture_output=True, text=True)


def test_a_run_keeps_its_own_steps_times_and_names_and_is_masked():
    token = "hf_" + "a1B2" * 9
    shelve("parent", list, ended=T + 5)
    shelve(
        "child",
        lambda: [
            hub.Params(time=0, values={"net": {"depth": 3}, "api_key": "hunter22"}),
            rows(1, 2),
            hub.Metrics(time=math.nan, step=3, values={"x": math.inf, token: 1.0, "k" * 2000: 1.0}),
            hub.Metrics(time=T, step=2**64, values={"x": 1.0}),
            hub.Text(time=T, step=1, key="note", value=f"use {token}"),
            hub.Console(time=T, stream="stdout", text=f"{token}\n"),
            hub.LeftOut("embeddings", 2),
        ],
        project="p",
        parent="parent",
        group="g",
        tags=["a"],
        status="failed",
        command=["train.py", "--token", token],
    )
    parent, child = hub.import_runs("shelf:")
    run = hub.read_run(child.id)
    assert (run.name, run.project, run.parent, run.group) == ("child", "p", parent.id, "g")
    assert (run.tags, run.status, run.created, run.params["net/depth"]) == (["a"], "failed", T, 3)
    assert run.history("x") == [(1, 0.5, T + 1), (2, 1, T + 2), (3, math.inf, T)]
    assert hub.read_run(parent.id).summarize().as_of == T + 5
    assert child.left_out == {
        "embeddings": 2,
        "values whose steps do not fit in 64 bits": 1,
        "values with keys of over 1,000 characters": 1,
    }
    stored = b"".join(path.read_bytes() for path in run.dir.rglob("*") if path.is_file())
    assert token.encode() not in stored
    assert b"hunter22" not in stored


def test_importing_again_adds_only_what_is_new_wherever_it_stands():
    loads = []

    def image(step):
        load = lambda: loads.append(step) or hub.Media("image", [[0.5]])  # noqa: E731
        return hub.SourceMedia("image", "i", step, T, load)

    nan = partial(hub.Metrics, time=T, step=0)
    shelve("r", lambda: [rows(1, 3, 3), image(1), nan(values={"n": math.nan})], status="running")
    assert [each.outcome for each in (*hub.import_runs("shelf:"), *hub.import_runs("shelf:"))] == [
        "new",
        "unchanged",
    ]
    (run,) = hub.list_runs()
    assert (run.status, len(run.folder.attempts())) == ("running", 1)
    shelve(
        "r", lambda: [rows(1, 2, 3, 3, 3), image(1), image(2), nan(values={"n": math.nan, "m": 1})]
    )
    (report,) = hub.import_runs("shelf:")
    assert (report.outcome, report.added, loads) == ("grown", {"metrics": 3, "image": 1}, [1, 2])
    assert sorted(point.step for point in run.history("x")) == [1, 2, 3, 3, 3]
    assert run.status == "finished"


def test_a_child_of_one_of_hubs_own_runs_has_that_run_as_its_parent():
    hub.init(id="mine", report_to="none").finish()
    shelve("child", parent="sweep")
    shelve("sweep", hub_id="mine")
    own, child = hub.import_runs("shelf:")
    assert (own.outcome, hub.read_run(child.id).parent) == ("hub's own", "mine")


def test_what_hub_has_mirrored_is_not_imported_but_the_rest_of_its_folder_is():
    hub.init(id="mine", report_to="none").finish()
    folder = hub.read_run("mine").folder
    opened = folder.header.created - 600  # The writer's first data came much later.
    header = replace(folder.header, origins={"shelf": ["/exp/train"]}, followed=[opened])
    folder.create(header, resume=True)
    own = [("/exp/train", opened), ("/exp/val", opened + 5)]
    shelve("same", writers=own)
    shelve("older", writers=[("/exp/train", opened - 60), *own])
    shelve("resumed", writers=[*own, ("/exp/train", opened + 9_000)])
    shelve("elsewhere", writers=[("/other", opened)])
    assert [each.outcome for each in hub.import_runs("shelf:")] == ["hub's own", *["new"] * 3]


def test_a_damaged_folder_of_an_earlier_import_stops_no_other_run(fakes):
    for key in ("edited", "emptied", "good"):
        shelve(key, lambda: rows(1), version="1")
    edited, emptied, _ = (hub.read_run(each.id) for each in hub.import_runs("shelf:"))
    (edited.dir / "run.json").write_text("{")
    (emptied.dir / "run.json").write_text("")
    reports = hub.import_runs("shelf:", verify=True)
    assert [(each.outcome, each.ok) for each in reports] == [
        ("failed", False),
        *[("unchanged", True)] * 2,
    ]
    assert "run.json" in reports[0].problems[0]
    assert len(hub.read_run("emptied").history("x")) == 1


def test_a_part_that_the_settings_hold_back_does_not_move_with_its_run(monkeypatch):
    monkeypatch.setenv("HUB_CAPTURE", "console=journal,system=off,git")
    shelve("r")
    capture = hub.read_run(hub.import_runs("shelf:")[0].id).folder.info().start.capture
    assert [capture[part] for part in ("console", "system", "git")] == [[], False, ["all"]]


def test_a_run_is_not_read_while_its_version_stays():
    shelve("r", lambda: [rows(1), hub.Damage("its end is cut")], version="1")
    hub.import_runs("shelf:")
    shelve("r", lambda: [AssertionError()], version="1")
    (report,) = hub.import_runs("shelf:")
    assert (report.outcome, report.problems) == ("unchanged", ["its end is cut"])


def test_a_bad_run_stops_no_other_and_an_interrupted_import_goes_on():
    def whole():
        return [rows(1, 2, 3), hub.Restart(1, T + 9), rows(2, 4)]

    shelve("bad", lambda: [rows(1, 2), OSError("gone")], version="1")
    shelve("cut", lambda: [*whole()[:2], KeyboardInterrupt()], version="1", created=T + 2)
    shelve("good", whole, created=T + 1)
    with pytest.raises(KeyboardInterrupt):
        hub.import_runs("shelf:")
    assert [run.status for run in hub.list_runs()] == ["killed", "finished", "killed"]
    for key in ("bad", "cut"):
        shelve(key, whole, version="1")
    assert all(report.ok for report in hub.import_runs("shelf:"))
    for run in hub.list_runs():
        assert [point.step for point in run.history("x")] == [1, 2, 4]
        assert (len(run.history("x", abandoned=True)), run.status) == (5, "finished")


def test_a_run_of_which_nothing_can_be_read_is_not_listed():
    shelve("r", lambda: [OSError("gone")])
    assert ([each.outcome for each in hub.import_runs("shelf:")], hub.list_runs()) == (
        ["failed"],
        [],
    )
    shelve("r", lambda: rows(1))
    assert [each.outcome for each in hub.import_runs("shelf:")] == ["new"]


def test_a_text_from_a_source_is_never_taken_for_a_path():
    Path("private.html").write_text("<p>private</p>")
    page = hub.SourceMedia("html", "h", 0, T, lambda: hub.Media("html", "private.html"))
    shelve("r", lambda: [page])
    hub.import_runs("shelf:")
    (run,) = hub.list_runs()
    assert [run.file(each).read_text() for each in run.logged(hub.Html)] == ["private.html"]


def test_a_patch_is_masked_and_imported_once():
    shelve("r", lambda: [hub.SourceDiff(T, lambda: b"+\xff\n+password = 'hunter22'\n")])
    assert [hub.import_runs("shelf:")[0].added for _ in range(2)] == [{"diff": 1}, {}]
    (run,) = hub.list_runs()
    (patch,) = (run.file(each).read_bytes() for each in run.logged(hub.Diff))
    assert patch.startswith(b"+\xff\n+password = ")
    assert b"hunter22" not in patch


def test_filters_and_a_dry_run():
    shelve("a[1]", project="vision", created=1.7e9)
    shelve("b", project="speech", created=1.8e9)

    def names(**filters):
        return [each.name for each in hub.import_runs("shelf:", dry_run=True, **filters)]

    assert names(project="vis*") == names(name="a[1]") == names(until="2025-01-01") == ["a[1]"]
    assert names(since="2025-01-01") == ["b"]
    assert not Path("hub_runs").exists()
    with pytest.raises(hub.UsageError, match="2025-03-01"):
        names(since="yesterday")


def test_artifacts_come_on_request_and_no_path_leads_out(tmp_path):
    Path("store/model").mkdir(parents=True)
    Path("store/model/w").write_text("weights")
    Path("private").write_text("private")
    Path("store/linked").mkdir()
    Path("store/linked/w").symlink_to(tmp_path / "private")

    def artifact(name):
        return hub.SourceArtifact(
            name=name, time=T, fetch=partial(copy_within, Path("store"), name)
        )

    page = lambda: hub.Media("html", read_within(Path("store"), "../private"))  # noqa: E731
    items = [
        *map(artifact, ["model", "linked", "../private"]),
        hub.SourceMedia("html", "h", 0, T, page),
    ]
    shelve("r", lambda: items, version="1")
    assert hub.import_runs("shelf:")[0].left_out == {"artifacts, which --artifacts would bring": 3}
    for added in ({"artifact": 1}, {}):
        (report,) = hub.import_runs("shelf:", artifacts=True)
        assert (report.added, ["leads out" in each for each in report.problems]) == (
            added,
            [True] * 3,
        )
    assert [p.read_text() for p in Path("hub_runs").glob("*/files/**/*") if p.is_file()] == [
        "weights"
    ]


def test_an_unknown_place_source_or_tracker_is_refused():
    with pytest.raises(hub.SourceError, match="no file or folder nowhere"):
        hub.import_runs("nowhere")
    with pytest.raises(hub.SourceError, match="--from"):
        hub.import_runs("ftp://x")
    with pytest.raises(hub.SelectionError, match="Did you mean 'shelf'"):
        hub.import_runs("shelf:", source="shelv")
    with pytest.raises(hub.SelectionError, match="Did you mean 'notebook'"):
        hub.import_runs("shelf:", to="notebok")


def test_an_import_is_delivered_and_verified_and_never_goes_back(fakes):
    fakes.add("other", "fake_source:Shelf", group="hub.sources", distribution="twin")
    shelve("r", lambda: rows(1, 2), store=str(Path.cwd()))
    (report,) = hub.import_runs("shelf:", source="other", to="notebook,other", verify=True)
    assert report.ok
    assert [(each.tracker, each.compared) for each in report.verdicts] == [("notebook", 2)]
    assert fakes.points(report.id) == [(1, 0.5), (2, 1)]
    assert fakes.calls(report.id, name="other") == []


def test_verify_names_what_differs_in_any_run(fakes):
    with hub.init(id="r", report_to="notebook,other", config={"lr": 0.5, "wd": 1}) as run:
        for step in range(5):
            run.log({"x": -1.0, "y": step, "note": "hi"}, step)
        run.log_histogram("h", [1, 2])
    with hub.init(id="r", resume=True, from_step=3, report_to="notebook,other") as run:
        run.log({"x": -1.0}, 4)
    done = hub_command("verify")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "r notebook has all 15 items" in done.stdout
    assert "r other: not compared" in done.stdout

    assert hub_command("verify", "--tracker", "notebok").returncode == 1

    path = Path("notebook-r.calls")
    text = path.read_text().replace('[1, {"x": -1.0', '[1, {"x": -2.0').replace(', "wd": 1', "")
    text = text.replace('"finished"', '"failed"').replace('"note", 2, "hi"', '"note", 2, "ho"')
    path.write_text(text + json.dumps(["metrics", [[0, {"y": 0, "theirs": 1}]]]) + "\n")
    done = hub_command("verify", "r", "--tracker", "notebook", "--json")
    assert done.returncode == 1
    assert sorted(json.loads(done.stdout)["r"][0]["differences"]) == [
        "'x' has 1 besides the journal's 5: step 1 (-2.0)",
        "'x' lacks 1 of the journal's 5: step 1 (-1.0)",
        "'y' has 1 besides the journal's 4: step 0 (0)",
        "its status is failed, not finished",
        "the param 'wd' is missing",
        "the text 'note' has 1 besides the journal's 4: step 2 ('ho')",
        "the text 'note' lacks 1 of the journal's 4: step 2 ('hi')",
    ]
    path.unlink()
    assert hub.verify("r", trackers=["notebook"])[0].differences == ["the run is not there"]


def test_verify_allows_for_what_a_copy_declares_and_no_more():
    def differences(due, found, allowed=(), **declared):
        copy = hub.Copy(run=hub.SourceRun(key="", store="", name="", created=0), **declared)
        return Comparison(copy, due, allowed).differences(found)

    first, twin, later = (hub.Metrics(time=T + s, step=1, values={"x": 1}) for s in (0, 1e-4, 9))
    assert differences([later], [first, later], allowed=[first]) == []
    assert "times that are off" in differences([later], [first])[0]
    swapped = [replace(row, time=T + 3 - row.step) for row in rows(1, 2)]
    assert "times that are off" in differences(rows(1, 2), swapped)[0]
    table = hub.Table(time=T, step=1, key="t", path="", rows=3)
    for count, lines in {
        3: [],
        None: [],
        2: ["the table 't' lacks 1 of its rows at step 1"],
    }.items():
        found = hub.SourceMedia("table", "t", 1, T, list, lambda count=count: count)
        assert differences([table], [found], kinds=["table"]) == lines
    assert differences([first, twin, later], [first, later], ticks_per_second=1000) == []
    assert "lacks 1 of" in differences([first, later], [first], ticks_per_second=1000)[0]
    assert differences(rows(1), rows(1, 2), shared=True) == []
    assert "lacks 1 of" in differences(rows(1), rows(2), shared=True)[0]
    assert differences(rows(1), rows(2, 3), events=lambda _: rows(2, 3)) == []
    hubs, scripts = (hub.Params(time=T + n, values={"lr": n}) for n in (1, 2))
    assert differences([hubs], [scripts], [scripts], kinds=["params"]) != []
    scripts.origin = ("sdk",)  # The script has changed it in the backend itself.
    assert differences([hubs], [scripts], [scripts], kinds=["params"]) == []


def test_an_artifact_is_measured_only_once_hub_has_it():
    Path("w").write_text("one")
    sizes = [4, 3]
    fetch = partial(copy_within, Path(), "w")
    shelve("r", lambda: [hub.SourceArtifact(name="w", time=T, fetch=fetch, size=sizes.pop)])
    added = [hub.import_runs("shelf:", artifacts=True)[0].added for _ in range(3)]
    assert (added, sizes) == ([{"artifact": 1}, {}, {"artifact": 1}], [])


def test_the_command_reports_each_run_as_text(fakes):
    source = """
        class Plugin:
            @hub.hookimpl
            def hub_list_runs(self, place, options):
                yield hub.SourceRun(key=place, store="", name=options["name"], created=1e9)
                yield hub.Damage("one run is cut")
                yield from [hub.LeftOut("traces", 2), hub.LeftOut("traces"), hub.LeftOut("jobs", 0)]

            @hub.hookimpl
            def hub_read_run(self):
                return [hub.Metrics(time=0, step=0, values={"x": 1}), hub.LeftOut("graphs")]
    """
    fakes.add("toy", source=source, group="hub.sources")
    words = ["import", "x", "--from", "toy", "--to", "notebook", "--verify", "--option"]
    done = hub_command(*words, "from.name=\x1b[2J")
    assert done.returncode == 1
    for part in ("one run is cut", r"\x1b[2J: new, 1 point", "left out: graphs (1)", "has all 1"):
        assert part in done.stdout
    assert "\nleft out: traces (3)\nFrom toy: 1 failed, 1 new." in done.stdout
    assert re.search(r"imported +from toy", hub_command("show").stdout)
    shown = hub.list_runs()[0].summarize().to_data([])
    assert (shown["host"], shown["source"]) == (None, "toy: ")
