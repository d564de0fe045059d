"""The conformance suite passes a correct source, and fails those that break a promise."""

import base64
import inspect
import json
from pathlib import Path

import ledger
import pytest

from hub.testing import SourceContract


@pytest.fixture(autouse=True)
def plugins(fakes, request):
    source = getattr(request.node, "callspec", None) and request.node.callspec.params["source"]
    fakes.add("ledger", "ledger:Tracker")
    fakes.add("ledger", f"ledger:{source or 'Source'}", group="hub.sources", distribution="reader")


class Least(SourceContract):
    source = "ledger"

    def write_run(self, run):
        head = {field: getattr(run, field) for field in ("name", "project", "status", "tags")}
        ledger.append(self.path(run.name), head, {"params": run.params}, *ledger.rows(run.rows))
        for kind, logged in run.other.items():
            value = logged.value
            if isinstance(value, Path):
                value = base64.b64encode(value.read_bytes()).decode()
            record = {"kind": kind, "key": logged.key, "step": logged.step, "value": value}
            ledger.append(self.path(run.name), record)

    def path(self, name):
        return Path("store", f"{name}.ledger")


class TestWhole(Least):
    keeps = (
        *("name", "project", "tags", "times", "params", "status"),
        *("text", "image", "histogram", "table", "audio", "video", "html", "artifact"),
    )
    sdk = "sqlite3"

    def grow_run(self, run, rows):
        ledger.append(self.path(run.name), *ledger.rows(rows))

    def cut_run(self, run):
        self.path(run.name).write_bytes(self.path(run.name).read_bytes()[:-9])

    def tracker_options(self):
        return {"dir": "store"}

    def delete_point(self, run_id, key, step):
        records = list(map(json.loads, self.path(run_id).read_text().splitlines()))
        next(each for each in records if each.get("step") == step)["values"].pop(key)
        self.path(run_id).unlink()
        ledger.append(self.path(run_id), *records)


def test_parts_that_are_not_overridden_are_left_out():
    def tests(suite):
        return {name for name in dir(suite) if name.startswith("test_") and getattr(suite, name)}

    assert (len(tests(Least)), tests(TestWhole)) == (3, tests(SourceContract))


@pytest.mark.parametrize(
    ("source", "test"),
    [
        ("LosesTimes", "test_runs_arrive"),
        ("LosesMedia", "test_runs_arrive"),
        ("LeavesNoTrace", "test_runs_arrive"),
        ("KeysBySize", "test_importing_again"),
        ("KeysByPath", "test_importing_again"),
        ("HidesDamage", "test_a_cut_run"),
        ("Greedy", "test_a_place_of_another_kind"),
        ("ComparesNothing", "test_a_delivered_run"),
    ],
)
def test_a_faulty_source_fails(source, test, request):
    (check,) = (getattr(TestWhole(), name) for name in dir(TestWhole) if name.startswith(test))
    with pytest.raises(AssertionError):
        check(*map(request.getfixturevalue, inspect.signature(check).parameters))
