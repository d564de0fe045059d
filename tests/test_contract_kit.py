"""The conformance suite passes a correct tracker, and fails those that lose or invent data."""

import json
import site
from pathlib import Path

import pytest

from hub.plugins import file_name
from hub.testing import TrackerContract, install_plugin, run_python

TRACKERS = """
import json
import os

import hub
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
