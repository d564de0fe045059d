"""Orders in which scripts call a trainer, and the runs that every framework must make of them.

A framework supplies a `Job`: a new model and trainer, on an adapter that may have served others.
It logs `train/loss` at each step, saves at every second, and evaluates only when told to.
"""

import multiprocessing
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import hub


class Job(ABC):
    rate_key: str
    """The param that holds the learning rate."""
    evaluates_checkpoint = True
    """Whether `evaluate` before a resume can see the checkpoint, or sees a model at step 0."""
    shares_adapters = True
    """Whether two trainers can use one adapter in turns."""

    def __init__(self, adapter, *, folder="out", steps=4, rate=0.5, start=None, crash_at=None):
        self.adapter, self.folder, self.steps, self.rate = adapter, folder, steps, rate
        self.start, self.crash_at = start, crash_at
        self.build()

    @staticmethod
    @abstractmethod
    def make_adapter(**arguments): ...

    @abstractmethod
    def build(self): ...

    @abstractmethod
    def train(self): ...

    @abstractmethod
    def evaluate(self): ...

    @abstractmethod
    def log(self, metrics):
        """As a script does, through the framework."""

    @abstractmethod
    def checkpoint(self, step): ...

    def child(self):
        """A process that trains."""
        return multiprocessing.get_context("fork").Process(target=self.train)

    def finish(self):
        self.adapter.finish()

    @property
    def run(self):
        return self.adapter.run


@dataclass
class Expected:
    losses: list = field(default_factory=lambda: [1, 2, 3, 4])
    evaluations: list = field(default_factory=list)
    scores: list = field(default_factory=list)
    rate: float = 0.5
    parent: int | None = None
    status: str = "finished"


CHECKPOINT = "the step at which the framework evaluates before a resume"
ORDERS = {}


def order(*expected):
    def register(script):
        ORDERS[script.__name__] = script, expected
        return script

    return register


def calls(job, *names):
    for name in names:
        job.log({"report/score": 1}) if name == "log" else getattr(job, name)()
    return job


def crashed(new, adapter):
    job = new(adapter(), crash_at=4)
    with pytest.raises(RuntimeError, match="the crash"):
        job.train()
    job.finish()
    return job.checkpoint(2)


def finished(new, adapter, **arguments):
    return calls(new(adapter(**arguments)), "train", "finish").checkpoint(2)


@order(Expected(evaluations=[0, 4], scores=[0, 4]))
def evaluate_and_log_around_training(new, adapter):
    calls(new(adapter()), "log", "evaluate", "train", "evaluate", "log", "finish")


@order(*(Expected(evaluations=[0, 4], scores=[0], rate=rate) for rate in (0.5, 0.25, 0.125)))
def folds(new, adapter):
    shared = adapter()
    for rate in (0.5, 0.25, 0.125):
        job = calls(new(shared, rate=rate), "log", "evaluate", "train", "evaluate")
    job.finish()


@order(Expected(losses=[1, 2, 3], status="failed"), Expected(evaluations=[0]))
def a_fold_after_one_that_crashed(new, adapter):
    shared = adapter()
    with pytest.raises(RuntimeError, match="the crash"):
        new(shared, crash_at=4).train()
    calls(new(shared), "evaluate", "train", "finish")


@order(Expected(evaluations=[4]), Expected(rate=0.25))
def a_fold_is_evaluated_after_the_next(new, adapter):
    shared = adapter()
    first = calls(new(shared), "train")
    if not first.shares_adapters:
        first.finish()
        shared = adapter()
    calls(new(shared, rate=0.25), "train", "finish")
    calls(first, "evaluate", "finish")


@order(Expected(evaluations=[CHECKPOINT, 4]))
def evaluations_around_a_resume(new, adapter):
    job = new(adapter(), start=crashed(new, adapter))
    calls(job, "evaluate", "train", "evaluate", "finish")


@order(Expected())
def a_resume_in_another_folder(new, adapter):
    calls(new(adapter(), start=crashed(new, adapter), folder="again"), "train", "finish")


@order(Expected(losses=[1, 2, 3, 4, 5, 6]))
def a_finished_run_is_extended(new, adapter):
    calls(new(adapter(), start=finished(new, adapter), steps=6), "train", "finish")


@order(Expected(), Expected(losses=[3, 4], evaluations=[CHECKPOINT], parent=0))
def a_branch_by_its_name(new, adapter):
    job = new(adapter(name="variant"), start=finished(new, adapter, name="base"))
    calls(job, "evaluate", "train", "finish")


@order(Expected(), Expected(losses=[3], parent=0))
def a_branch_by_its_folder(new, adapter):
    job = new(adapter(), start=finished(new, adapter), folder="variant", steps=3)
    calls(job, "train", "finish")


@order(Expected(), Expected(losses=[3, 4], evaluations=[CHECKPOINT], parent=0))
def a_branch_by_its_id(new, adapter):
    job = new(adapter(id="variant"), start=finished(new, adapter))
    calls(job, "evaluate", "train", "finish")


@order(Expected(losses=[1, 2, 3]))
def a_resume_under_a_new_name(new, adapter):
    start = finished(new, adapter, resume=True)
    job = new(adapter(name="other", resume=True), start=start, steps=3)
    calls(job, "train", "finish")


def in_a_child(job):
    child = job.child()
    child.start()
    try:
        child.join(200)
        assert child.exitcode == 0
    finally:
        child.kill()


@order(Expected(scores=[4]))
def training_in_a_child_process(new, adapter):
    in_a_child(job := new(adapter()))
    job.run.log({"report/score": 1}, 4)
    job.finish()


@order(Expected())
def the_users_run_in_a_child_process(new, adapter):
    with hub.init(report_to="none"):
        in_a_child(new(adapter()))


def check(name, kind, fakes):
    """Run one order under the framework `kind`, and compare the journals and a tracker."""
    script, expected = ORDERS[name]
    tracked = name == "evaluations_around_a_resume"  # Each courier takes a second to start.
    report_to = "notebook" if tracked else "none"
    script(kind, lambda **arguments: kind.make_adapter(report_to=report_to, **arguments))

    def steps(run, key):
        return [point.step for point in run.history(key)]

    runs = hub.list_runs()
    ids = [run.id for run in runs]
    found = [
        Expected(
            losses=steps(run, "train/loss"),
            evaluations=steps(run, "eval/loss"),
            scores=steps(run, "report/score"),
            rate=run.params[kind.rate_key],
            parent=run.parent and ids.index(run.parent),
            status=run.status,
        )
        for run in runs
    ]
    before = 2 if kind.evaluates_checkpoint else 0
    assert [vars(each) for each in found] == [
        vars(each) | {"evaluations": [before if s is CHECKPOINT else s for s in each.evaluations]}
        for each in expected
    ]
    if tracked:
        assert [path.name for path in Path().glob("*.calls")] == [f"notebook-{ids[0]}.calls"]
        assert [step for step, _ in fakes.points(ids[0], "eval/loss")] == found[0].evaluations


class ControlJob(Job):
    """For transformers and PaddleNLP. `tiny` is the module that makes the trainer."""

    rate_key = "learning_rate"
    evaluates_checkpoint = False

    def build(self):
        settings = {"output_dir": self.folder, "max_steps": self.steps, "learning_rate": self.rate}
        crash = self.tiny.CrashAt(self.crash_at)
        self.trainer = self.tiny.make_trainer(self.adapter, crash, save_steps=2, **settings)

    def train(self):
        self.trainer.train(self.start)

    def evaluate(self):
        self.trainer.evaluate()

    def log(self, metrics):
        self.trainer.log(metrics)

    def checkpoint(self, step):
        return f"{self.folder}/checkpoint-{step}"
