"""What the sources of TensorBoard and VisualDL must both do, besides their contract."""

import math
import os
import shutil
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

import hub
from hub.events import Diff, Git, System, Versions
from hub.testing.samples import BEGAN, Sample, other_kinds, rows
from hub.testing.tools import run_python

KINDS = ("text", "image", "histogram", "table", "audio", "video", "html")


def steps(run, key, **arguments):
    return [point.step for point in run.history(key, **arguments)]


def curve(key, over, value=0.5):
    return [(key, step, value) for step in over]


class FileSource:
    """A subclass has `write_points(folder, points)`, which opens a writer of the SDK's,
    `remove_last(folder, key, step)`, and in `imports_writer` a line that defines `Writer`."""

    def only_run(self):
        (report,) = self.import_runs()
        assert report.problems == []
        return hub.read_run(report.id)

    def start(self, options=None, **arguments):
        options = {self.source: options or self.tracker_options()}
        return hub.init(report_to=self.source, options=options, finish_timeout=120, **arguments)

    def test_names_come_from_the_tree(self):
        for folder in ("a", "vision/b", "vision/sweep/c", "nlp/d/logs", "nlp/runs/e", "test"):
            self.write_points(f"store/{folder}", curve(folder, [1]))
        self.import_runs()
        assert sorted((run.name, run.project, run.group) for run in hub.list_runs()) == [
            ("a", "store", None),
            ("b", "vision", None),
            ("c", "vision", "sweep"),
            ("d", "nlp", None),
            ("e", "nlp", None),
            ("test", "store", None),
        ]

    def test_a_run_stays_the_same_as_folders_come_and_from_any_place(self):
        self.write_points("store/exp/train", curve("loss", [1, 2]))
        first = self.only_run()
        self.write_points("store/exp/validation", curve("loss", [2]))
        os.rename("store/exp", "store/renamed")
        (report,) = hub.import_runs("store/renamed")
        assert (report.id, report.added) == (first.id, {"metrics": 1})
        assert (steps(first, "train/loss"), steps(first, "validation/loss")) == ([1, 2], [2])

    def test_a_copied_folder_that_went_on_is_another_run(self):
        self.write_points("store/z", curve("loss", [1, 2]))
        first = self.only_run()
        shutil.copytree("store/z", "store/a")
        self.write_points("store/a", curve("loss", [3]))
        self.import_runs()
        assert {run.id == first.id: steps(run, "loss") for run in hub.list_runs()} == {
            True: [1, 2],
            False: [1, 2, 3],
        }

    def test_an_overlapping_restart_abandons_what_it_replaces_also_in_a_later_import(self):
        constant = curve("hp_metric", [0])
        self.write_points("store/r", constant + curve("loss", range(9)) + curve("f1", [4, 8]))
        run = self.only_run()
        self.write_points("store/r", constant + curve("loss", range(6, 8), 0.25))
        assert self.only_run().id == run.id
        assert [point.value for point in run.history("loss")] == [0.5] * 6 + [0.25] * 2
        assert (steps(run, "f1"), steps(run, "f1", abandoned=True)) == ([4], [4, 8])
        (run.dir / "import.json").unlink()
        assert self.import_runs()[0].outcome == "unchanged"

    @pytest.mark.parametrize(
        "later",
        [curve("f1", [8]), curve("loss", [0, 1]), curve("by_epoch", [2, 3])],
        ids=["evaluates again", "begins anew", "counts epochs"],
    )
    def test_an_overlap_that_may_be_no_restart_abandons_nothing(self, later):
        earlier = curve("loss", range(20)) + curve("f1", [4, 8]) + curve("by_epoch", range(3))
        self.write_points("store/r", earlier)
        self.write_points("store/r", later)
        assert len(list(self.only_run().rows())) == len(earlier + later)

    def test_links_out_of_the_place_are_named_and_pipes_are_not_opened(self):
        self.write_points("outside", curve("secret", [1]))
        self.write_points("store/r", curve("loss", [1]))
        (file,) = Path("outside").iterdir()
        Path("store/linked").symlink_to(file.parent.resolve())
        Path("store/r", f"{file.name}.link").symlink_to(file.resolve())
        Path("store/loop").symlink_to(".")
        os.mkfifo(f"store/r/{file.name}.pipe")
        *links, run = self.import_runs()
        assert ["is a link" in each.problems[0] for each in links] == [True, True]
        assert (run.added, run.problems) == ({"metrics": 1}, [])

    def test_a_remote_folder_is_read_and_verified(self, s3):
        self.write_points("store/r", curve("loss", [1, 2]))
        (file,) = Path("store/r").iterdir()
        s3.client.upload_file(file, s3.bucket, f"old/r/{file.name}")
        options = {self.source: {"log_dir": f"{s3.url}/new"}}
        (report,) = hub.import_runs(
            f"{s3.url}/old", source=self.source, to=self.source, options=options, verify=True
        )
        assert (report.name, report.added, report.problems) == ("r", {"metrics": 2}, [])
        assert [(each.differences, each.compared) for each in report.verdicts] == [([], 2)]
        assert self.import_runs()[0].outcome == "unchanged"

    def test_what_the_tracker_wrote_verifies_and_reads_back_as_it_was_logged(self, tmp_path):
        config = {"n": 3, "sizes": [1, 2], "none": None, "amp": True, "big": 2**60 + 1}
        other = other_kinds(KINDS, 2, tmp_path)
        recorded = [
            System(time=BEGAN, values={"cpu/percent": 0.1}),
            Git(time=BEGAN, commit="abc", branch="main", dirty=True),
            Versions(time=BEGAN, python="3.11", platform="Linux", packages={"numpy": "2"}),
        ]
        capture = {part: [self.source] for part in ("system", "git", "versions", "diff")}
        with self.start(name="own", id="r", config=config, capture=capture) as run:
            run.log({"w": 1, "top 5% pct": 2, "config": 3, "huge": 1e300, "nan": math.nan}, 1)
            run.log_histogram("w", np.arange(10.0), 1)
            run.log_image("w", other["image"].value, 1, caption="a *b* <c>")
            run.log_image("moving", other["video"].value, 1)
            for kind, logged in other.items():
                getattr(run, f"log_{kind}")(logged.key, logged.value, 2)
            for _ in range(2):
                run.log_table("rows", [{"a": 1}], 2, append=True)
            run._session.recorder.record(*recorded)
            run.log_params({"n": 4})
        (verdict,) = hub.verify("r")
        assert (verdict.differences, set(verdict.not_compared) - {"console"}) == ([], set())

        (report,) = self.import_runs(dir="elsewhere")
        assert (report.name, report.problems, report.left_out) == ("own", [], {})
        copy, original = hub.read_run(report.id, "elsewhere"), hub.read_run("r")
        assert repr(sorted(copy.params.items())) == repr(sorted((config | {"n": 4}).items()))
        assert [copy.history(key)[0].value for key in ("w", "top 5% pct", "config")] == [1, 2, 3]
        (image,) = (each for each in copy.logged(hub.Image) if each.key == "w")
        assert image.caption == "a *b* <c>"
        assert [each.key for each in copy.logged(hub.Histogram)] == ["w", "samples/histogram"]
        assert ("abc", "main", True) in [(g.commit, g.branch, g.dirty) for g in copy.logged(Git)]
        for kind in (Versions, Diff):
            assert len(list(copy.logged(kind))) == len(list(original.logged(kind)))

    def test_a_resumed_run_of_hubs_reads_back_as_one_curve(self):
        with self.start(id="r", config={"lr": 1}) as run:
            for step in range(1, 6):
                run.log({"loss": 0.5}, step)
            run.log_params({"lr": [2]})
        with self.start(id="r", resume=True, from_step=2) as run:
            run.log({"loss": 0.25}, 3)
        (report,) = self.import_runs(dir="elsewhere")
        copy = hub.read_run(report.id, "elsewhere")
        assert [point.value for point in copy.history("loss")] == [0.5, 0.5, 0.25]
        assert copy.params == {"lr": [2]}

    def test_an_imported_run_is_delivered_to_both_and_verified(self, tmp_path):
        other = other_kinds(set(KINDS) & set(self.keeps), 3, tmp_path)
        self.write_run(
            sample := Sample(name="r", rows=rows(range(9)), params={"a": 1}, other=other)
        )
        self.grow_run(sample, rows(range(5, 12), 1))
        to = {name: {"log_dir": name} for name in ("tensorboard", "visualdl")}
        (report,) = self.import_runs(to=to, options=to, verify=True)
        assert steps(hub.read_run(report.id), "train/loss") == list(range(12))
        assert report.problems == []
        found = [(each.differences, each.compared, each.not_compared) for each in report.verdicts]
        assert found == [([], 12 + 6 + 1 + len(other), [])] * 2

    def test_a_run_in_a_shared_folder_is_verified_by_its_own_records(self):
        self.write_points("store", curve("loss", range(1, 4)))
        for id in ("earlier", "r"):
            with self.start({"run_dir": "store"}, id=id, config={"id": id}) as run:
                for step in range(1, 4):
                    run.log({"loss": 0.5}, step)
        assert [(each.differences, each.compared) for each in hub.verify("r")] == [([], 4)]
        self.remove_last("store", "loss", 2)
        assert hub.verify("earlier")[0].ok
        assert hub.verify("r")[0].differences == ["'loss' lacks 1 of the journal's 3: step 2 (0.5)"]
        shutil.rmtree("store")
        assert hub.verify("r")[0].differences == ["the run is not there"]

    def test_a_run_is_verified_beside_the_scripts_own_writer(self):
        script = f"""
            import hub
            {self.imports_writer}
            hub.enable()
            with Writer("store") as writer:
                writer.add_scalar("loss", 0.1, 1)
                hub.current_run().log({{"loss": 0.2, "mine": 1}}, 2)
        """
        run_python(f"import os; os.environ['HUB_REPORT_TO'] = {self.source!r}\n{dedent(script)}")
        (run,) = hub.list_runs()
        assert steps(run, "loss") == [1, 2]
        assert [(each.differences, each.compared) for each in hub.verify(run)] == [([], 2)]
        self.remove_last("store", "loss", 2)
        assert not hub.verify(run)[0].ok
