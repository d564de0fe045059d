"""What the docs of a release show keeps working. Plugins' entries are tested where they are
installed: in `tests/frameworks` and in hub-paddlenlp's tests."""

import pytest
from promises import Product, assert_kept, promises

import hub
from hub.hookspecs.tracker import TrackerSpecs
from hub.query.record import RunRecord


@pytest.fixture
def product(fakes, monkeypatch):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    for name in ("one", "two"):
        with hub.init(name=name, config={"name": name}, report_to="notebook") as run:
            run.log({"x": 1})
    samples = {
        "hub.Run": run,
        "hub.RunRecord": hub.read_run("one"),
        "hub.RunInfo.start": run.info.start,
        "hub.MetricManager": hub.MetricManager({"hub_dir": "elsewhere"}),
    }
    return Product(samples, needs={"hub.training.Lifecycle": ["loop"]})


def broken(product):
    return [fault.partition("  <- ")[2] for fault in product.broken(promises()["hub-core"])]


def test_the_core_keeps_its_promises(product):
    assert_kept(product, "hub-core")


def test_additions_break_no_promise(product, monkeypatch):
    describe = RunRecord.describe
    monkeypatch.setattr(hub, "novelty", object(), raising=False)
    monkeypatch.setattr(hub.Run, "flush", lambda self, timeout=30, trackers=None: None)
    monkeypatch.setattr(hub.Run, "log", lambda self, values, step=None, prefix=None, *, at=0: None)
    monkeypatch.setattr(hub.Run, "log_params", lambda self, mapping=None: None)
    monkeypatch.setattr(TrackerSpecs, "hub_rewind", lambda self, attempt, step: None)
    monkeypatch.setattr(RunRecord, "describe", lambda self: describe(self) | {"novelty": 1})
    assert broken(product) == []


@pytest.mark.parametrize(
    ("changed", "fault"),
    [
        (lambda self, metrics, step=None, *, prefix=None: 0, "values is not the argument at 0"),
        (lambda self, values, prefix=None, step=None: 0, "step is not the argument at 1"),
        (lambda self, values, *, step=None, prefix=None: 0, "step cannot be given by position"),
        (lambda self, values, /, step=None, *, prefix=None: 0, "values is not the argument at 0"),
        (lambda self, values, step=None, *, section=None, **more: 0, "no prefix"),
        (lambda self, values, step, *, prefix=None: 0, "needs step"),
        (lambda self, values, step=None, *, prefix=None, at: 0, "needs at"),
    ],
)
def test_a_call_that_would_fail_breaks_a_promise(monkeypatch, changed, fault):
    monkeypatch.setattr(hub.Run, "log", changed)
    entry = "hub.Run.log(values, step=, *, prefix=)"
    assert entry in promises()["hub-core"]
    assert Product().broken([entry]) == [f"{entry}  <- {fault}"]


def test_renames_in_the_code_break_promises(product, monkeypatch):
    run, describe = product.samples["hub.Run"], RunRecord.describe
    run.run_id = vars(run).pop("id")
    monkeypatch.setattr(TrackerSpecs, "hub_rewind", lambda self, to_step: None)
    monkeypatch.setattr(
        RunRecord,
        "describe",
        lambda self: {key.replace("notes", "about"): v for key, v in describe(self).items()},
    )
    assert broken(product) == ["no id", "no notes", "no notes", "no step"]
