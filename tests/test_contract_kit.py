"""The conformance suite passes a correct tracker, and fails those that lose or invent data."""

import json
import site
from pathlib import Path

import pytest

from hub.events import KINDS
from hub.plugins import file_name, read_table
from hub.testing import TrackerContract, install_plugin, run_python

TRACKERS = """
import json
import os

import hub
import msgspec
from hub.plugins import file_name


class Minimal:
    @hub.hookimpl
    def hub_open(self, run, settings):
        self.path = os.path.join(settings["dir"], f"{file_name(run.id)}.jsonl")
        self.open()

    @hub.hookimpl
    def hub_log_metrics(self, batch):
        points = [(key, row.step, value) for row in batch for key, value in row.values.items()]
        with open(self.path, "a") as file:
            file.writelines(json.dumps(point) + "\\n" for point in self.store(points))

    def open(self):
        pass

    def store(self, points):
        return points


class KeepsAll(Minimal):
    def keep(self, event, path=None):
        fields = msgspec.to_builtins(event) | {"file": path and str(path)}
        with open(self.path + ".kinds", "a") as file:
            file.write(json.dumps(fields) + "\\n")

    hub_log_table = hub.hookimpl(lambda self, table, path: self.keep(table, path))
    hub_log_audio = hub.hookimpl(lambda self, audio, path: self.keep(audio, path))
    hub_log_video = hub.hookimpl(lambda self, video, path: self.keep(video, path))
    hub_log_html = hub.hookimpl(lambda self, html, path: self.keep(html, path))
    hub_log_diff = hub.hookimpl(lambda self, diff, path: self.keep(diff, path))
    hub_log_system = hub.hookimpl(lambda self, system: self.keep(system))
    hub_log_console = hub.hookimpl(lambda self, console: self.keep(console))
    hub_log_git = hub.hookimpl(lambda self, git: self.keep(git))
    hub_log_versions = hub.hookimpl(lambda self, versions: self.keep(versions))
    hub_log_traceback = hub.hookimpl(lambda self, traceback: self.keep(traceback))


class ReplacesRowsOfOneStep(KeepsAll):
    seen = set()

    def keep(self, event, path=None):
        if (place := (event.key, event.step)) not in self.seen:
            self.seen.add(place)
            super().keep(event, path)


class DropsStderr(KeepsAll):
    def keep(self, event, path=None):
        if event.subject != "stderr":
            super().keep(event, path)


class DropsOnePoint(Minimal):
    def store(self, points):
        return [point for point in points if point[1] != 777]


class DropsStepsThatGoBack(Minimal):
    last = 0

    def store(self, points):
        for point in points:
            if point[1] >= self.last:
                self.last = point[1]
                yield point


class MergesOddKeys(Minimal):
    def store(self, points):
        return [(key.replace("@", "_"), step, value) for key, step, value in points]


class RepeatsPoints(Minimal):
    def store(self, points):
        return points + points[-1:]


class Rounds(Minimal):
    def store(self, points):
        return [(key, step, round(value, 4)) for key, step, value in points]


class ForgetsEarlierAttempts(Minimal):
    def open(self):
        open(self.path, "w").close()
"""


def install(monkeypatch, folder, name):
    (folder / "kit_trackers.py").write_text(TRACKERS)
    install_plugin(monkeypatch, folder, "minimal", f"kit_trackers:{name}")


class TestMinimal(TrackerContract):
    tracker = "minimal"

    @pytest.fixture(autouse=True)
    def _installed(self, monkeypatch, tmp_path_factory):
        install(monkeypatch, tmp_path_factory.mktemp("plugin"), "Minimal")

    def options(self):
        return {"dir": str(Path.cwd())}

    def read_metrics(self, run_id):
        found = {}
        for line in Path(f"{file_name(run_id)}.jsonl").read_text().splitlines():
            key, step, value = json.loads(line)
            found.setdefault(key, []).append((step, value))
        return found


@pytest.mark.parametrize(
    ("tracker", "test"),
    [
        ("DropsOnePoint", "test_a_wide_row_and_a_long_run_arrive_whole"),
        ("DropsStepsThatGoBack", "test_no_point_is_dropped_for_its_step"),
        ("MergesOddKeys", "test_odd_keys_each_arrive_under_a_name_of_their_own"),
        ("RepeatsPoints", "test_two_runs_stay_apart"),
        ("Rounds", "test_every_kind_of_number_arrives_beside_values_that_cannot"),
        ("ForgetsEarlierAttempts", "test_a_resumed_run_is_one_run_even_without_its_folder"),
    ],
)
def test_a_faulty_tracker_fails(monkeypatch, tmp_path_factory, warnings_of_hub, tracker, test):
    install(monkeypatch, tmp_path_factory.mktemp("plugin"), tracker)
    with pytest.raises(AssertionError):
        getattr(TestMinimal(), test)()
    assert not any("minimal" in each for each in warnings_of_hub())  # Only the suite noticed.


class WithEveryKind(TestMinimal):
    def kept(self, run_id, kind, key=None):
        lines = Path(f"{file_name(run_id)}.jsonl.kinds").read_text().splitlines()
        return [e for e in map(json.loads, lines) if (e["event"], e.get("key")) == (kind, key)]

    def files(self, run_id, kind, key):
        return [(e["step"], Path(e["file"]).read_bytes()) for e in self.kept(run_id, kind, key)]

    def read_tables(self, run_id, key):
        tables = [read_table(Path(each["file"])) for each in self.kept(run_id, "table", key)]
        return [dict(zip(t.columns, row, strict=True)) for t in tables for row in t.rows]

    def read_audio(self, run_id, key):
        return self.files(run_id, "audio", key)

    def read_video(self, run_id, key):
        return self.files(run_id, "video", key)

    def read_html(self, run_id, key):
        return [(step, data.decode()) for step, data in self.files(run_id, "html", key)]

    def read_system(self, run_id):
        return {"cpu": [each["values"].get("cpu/percent") for each in self.kept(run_id, "system")]}

    def read_console(self, run_id):
        return "".join(each["text"] for each in self.kept(run_id, "console"))

    def read_git(self, run_id):
        return self.kept(run_id, "git")[-1]["commit"]

    def read_diff(self, run_id):
        return Path(self.kept(run_id, "diff")[-1]["file"]).read_text()

    def read_versions(self, run_id):
        return str(self.kept(run_id, "versions"))

    def read_traceback(self, run_id):
        return self.kept(run_id, "traceback")[-1]["text"]


@pytest.mark.parametrize(
    ("tracker", "test"),
    [
        ("ReplacesRowsOfOneStep", "test_tables_and_media_arrive"),
        ("DropsStderr", "test_what_a_run_records_by_itself_arrives"),
    ],
)
def test_only_a_tracker_that_keeps_all_of_a_kind_passes(
    monkeypatch, tmp_path_factory, tracker, test
):
    folder = tmp_path_factory.mktemp("plugin")
    install(monkeypatch, folder, "KeepsAll")
    getattr(WithEveryKind(), test)()
    install(monkeypatch, folder, tracker)
    with pytest.raises(AssertionError, match=r"samples/grown|console"):
        getattr(WithEveryKind(), test)()


def test_the_kit_has_a_reader_for_every_kind():
    readers = {name[5:].rstrip("s") for name in dir(TrackerContract) if name.startswith("read_")}
    assert {kind.rstrip("s") for kind in KINDS} <= readers


def test_a_reader_brings_its_tests_with_it():
    class WithText(TestMinimal):
        def read_text(self, run_id, key):
            return []

    assert TestMinimal.test_text_arrives is None
    assert WithText.test_text_arrives is TrackerContract.test_text_arrives
    assert WithText.test_images_arrive is None


def test_the_empty_home_does_not_hide_the_users_packages_from_child_processes():
    assert not Path(site.getuserbase()).is_relative_to(Path.home())
    assert run_python("import site; print(site.getuserbase())").stdout == f"{site.getuserbase()}\n"
