"""Scripts that call the SDK themselves. One process runs them all, each in a project of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from trackio_backend import Readers

import hub


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    variables = {k: v for k, v in os.environ.items() if not k.startswith("HUB_")}
    variables |= {"HOME": str(folder), "TRACKIO_DIR": "store", "HUB_CAPTURE": "none"}
    variables["HUB_DISABLE_PLUGINS"] = "clearml,comet,swanlab"
    script = Path(__file__).with_name("scripts.py")
    command = [sys.executable, "-m", "hub", "run", "--report-to", "trackio", "--"]
    with open(log := folder / "log", "w") as output:
        code = subprocess.call(
            [*command, sys.executable, script],
            cwd=folder,
            env=variables,
            stdout=output,
            stderr=output,
        )
    assert code == 0, log.read_text()
    assert "could not" not in log.read_text()
    return folder


@pytest.fixture
def store(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return Readers()


def points(name, key):
    return [(point.step, point.value) for point in hub.read_run(name).history(key)]


def only(store, name):
    (id,) = [id for its, id in store.runs() if its == name]
    return id


def test_a_script_that_knows_only_trackio_is_mirrored_and_nothing_is_sent_back(store):
    run, id = hub.read_run("plain"), only(store, "plain")
    assert (run.id, run.project, run.group, run.status) == (id, "own", "g", "finished")
    assert run.params == {"lr": 0.5, "net/depth": 3, "late": 1}
    loss = [(0, 1.0), (1, 0.5), (10, 0.25), (12, 0.125)]  # The last is after a resume.
    assert points("plain", "loss") == store.read_metrics(id)["loss"] == loss
    assert run.text("report") == "# Done"
    assert run.table("rollouts").columns == ["messages", "reward"]
    table = run.table("completions")
    assert table.columns == ["text", "image", "image/1"]
    assert table.rows[0][2].data.startswith(b"\x89PNG")
    assert [each.caption for each in run.logged(hub.Image)] == ["a digit"]
    assert [sum(each.counts) for each in run.logged(hub.Histogram)] == [3]
    assert [len([*run.logged(kind)]) for kind in (hub.Audio, hub.Html)] == [1, 1]
    assert [(each.title, each.level) for each in run.logged(hub.Alert)] == [("Look", "error")]
    assert len(store.read_alerts(id)) == len(store.read_images(id, "digit")) == 1
    (artifact,) = run.logged(hub.Artifact)
    assert (artifact.name, artifact.kind, artifact.aliases) == ("net", "model", ["best"])
    assert (run.file(artifact) / "weights.bin").read_bytes() == b"1"
    assert "_Hub" not in store.read_params(id)


def test_what_was_mirrored_is_not_imported_beside_its_journal(store):
    assert {each.outcome for each in hub.import_runs("store", dry_run=True)} == {"hub's own"}


def test_importing_the_scripts_run_gives_what_the_mirror_gave(store, tmp_path):
    (report,) = hub.import_runs("store/own.db", dir=tmp_path, name="plain", artifacts=True)
    assert (report.problems, report.left_out) == ([], {})
    imported, mirrored = hub.read_run(report.id, tmp_path), hub.read_run("plain")
    assert (imported.params, imported.summary) == (mirrored.params, mirrored.summary)
    for key in ("rollouts", "completions"):
        assert imported.table(key) == mirrored.table(key)
    assert [each.title for each in imported.logged(hub.Alert)] == ["Look"]
    assert [each.aliases for each in imported.logged(hub.Artifact)] == [["best"]]


def test_a_hub_run_that_opens_within_the_scripts_is_one_with_it(store):
    id = only(store, "shared")
    assert store.read_metrics(id) == {"from_hub": [(5, 1)], "from_sdk": [(0, 2)]}
    assert store.read_params(id).items() >= {"hubs": 1, "sdks": 2}.items()
    assert points("within", "from_sdk") == [(0, 2)]
    assert "within" not in dict(store.runs())


def test_accelerates_tracker_is_the_run_that_hub_fills(store):
    run, id = hub.read_run("looks"), only(store, "looks")
    assert id == run.id
    expected = {"loss": [(1, 1), (2, 0.5), (3, 0.25)], "extra": [(2, 7)], "direct": [(9, 8)]}
    assert store.read_metrics(id) == expected
    assert {key: points("looks", key) for key in expected} == expected
    assert store.read_params(id).items() >= {"lr": 0.5, "late": 1, "_Group": "g"}.items()
    assert store.read_text(id, "report") == [(3, "**bold**")]
    assert len(store.read_images(id, "digit")) == len([*run.logged(hub.Image)]) == 1
    assert Path("store/media/loop/files/weights.bin").exists()


def test_the_built_in_stays_for_an_argument_that_hub_lacks(store):
    id = only(store, "stays")
    assert store.read_metrics(id) == {"loss": [(4, 1)]}
    assert "_Hub" not in store.read_params(id)
    assert points("stays", "loss") == [(4, 1)]


def test_a_trainer_keeps_its_project_and_has_all_there_when_it_returns(store):
    assert Path("store/chosen.db").exists()
    assert len(store.read_metrics(only(store, "trainer"))["eval/loss"]) == 1


def test_only_a_built_in_that_is_named_may_make_a_space(store):
    assert "_Hub" not in store.read_params(only(store, "named"))
    assert "_Hub" in store.read_params(only(store, "all"))
    assert [step for step, _ in points("named", "train/loss")] == [1, 2]


def test_a_run_that_is_never_finished_ends_with_the_process(store):
    assert hub.read_run("crashed").status == "failed"
    assert points("left open", "loss") == store.read_metrics(only(store, "left open"))["loss"]
