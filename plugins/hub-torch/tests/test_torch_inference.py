"""`predict` and `evaluate_inference_latency`."""

import io
import json
from pathlib import Path

import pytest
import torch
from torch import nn
from torch_toys import Net, loader, logged, sgd, trainer_for

import hub
from hub_torch import latency
from hub_torch.placement import Placement


class Counter(nn.Module):
    def forward(self, tokens):
        assert not self.training
        assert not torch.is_grad_enabled()
        return {"length": tokens.shape[1]}

    def predict(self, output, arguments):
        return f"{output['length']} {arguments['unit']}"


def tokenize(raw):
    text = raw if isinstance(raw, str) else f"{raw['context']} {raw['question']}"
    return {"tokens": torch.ones(1, len(text.split()))}


def test_predict_goes_through_the_models_method_and_opens_no_run():
    trainer = trainer_for(Counter())
    assert trainer.predict("a b c", tokenize, {"unit": "words"}) == "3 words"
    assert trainer.model.training
    assert hub.list_runs() == []


def test_predict_uses_the_average_and_without_a_method_returns_the_output():
    model, x = Net(), torch.ones(1, 4).double()
    trainer = trainer_for(model, exponential_moving_average=0.9)
    trainer.train(loader(), sgd(model))
    logits = trainer.predict([1.0] * 4, lambda raw: torch.tensor([raw]).double())["logits"]
    assert torch.equal(logits, trainer.evaluation_model(x)["logits"])
    assert not torch.equal(logits, model(x)["logits"])


@pytest.mark.parametrize(
    ("template", "typed", "expected"),
    [
        (None, "a b\n\nc\n", ["2 words", "1 words"]),
        (None, "", []),
        (
            {"context": "x y z", "question": None, "id": 1},
            "\nq\nk\nq\nhalf\n",
            ["4 words", "2 words"],
        ),
    ],
)
def test_the_prompt_loop_ends_with_the_input(template, typed, expected, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    trainer = trainer_for(Counter())
    assert trainer.predict(template, tokenize, {"unit": "words"}, interactive=True) == expected
    printed = capsys.readouterr().out
    assert all(f"> {each}\n" in printed for each in expected)


@pytest.fixture
def measure(monkeypatch):
    """Preprocessing takes 1 ms a token and the model 9, which pass only once the device is awaited.

    The first call takes five seconds more.
    """
    clock = {"now": 0, "queued": 5000}

    def synchronize(placement):
        clock.update(now=clock["now"] + clock["queued"], queued=0)

    def preprocess(raw):
        clock["now"] += len(raw.split())
        return tokenize(raw)

    def measure(lengths, *arguments, **options):
        model, cold = Counter(), [5000]

        def queue(module, inputs, output):
            clock["queued"] += 9 * output["length"] + (cold.pop() if cold else 0)

        model.register_forward_hook(queue)
        trainer = trainer_for(model)
        examples = ("w " * length for length in lengths)
        report = trainer.evaluate_inference_latency(examples, preprocess, *arguments, **options)
        return trainer, report

    monkeypatch.setattr(latency, "perf_counter", lambda: clock["now"] / 1000)
    monkeypatch.setattr(Placement, "synchronize", synchronize)
    return measure


def test_latency_is_measured_warm_up_to_the_limit_and_returned_logged_and_saved(measure):
    trainer, report = measure([5, 15, 12, 48, 99], "tokens", 400)
    assert [example["tokens"] for example in report["examples"]] == [5, 15, 12, 48]
    assert report["examples"][0] == pytest.approx(
        {"tokens": 5, "preprocess_ms": 5, "model_ms": 45, "end_to_end_ms": 50}
    )
    assert report["stopped_early"]
    assert report["average_ms"] == pytest.approx(
        {"preprocess": 20, "model": 180, "end_to_end": 200}
    )
    assert report["percentiles_ms"]["end_to_end"] == pytest.approx(
        {"p50": 135, "p90": 381, "p95": 430.5, "p99": 470.1}
    )
    assert report["max_tokens_within_ms"] == {"100": 5, "200": 15, "300": 15, "400": 15}
    assert json.loads(Path("out/Counter-cpu.json").read_text()) == report
    assert logged(trainer, "latency/end_to_end_ms") == [(0, pytest.approx(200))]
    assert logged(trainer, "latency/max_tokens_within_200_ms") == [(0, 15)]


def test_without_a_warm_up_the_cold_call_counts(measure):
    _, report = measure([5, 5], "tokens", warmup=0)
    assert [example["model_ms"] for example in report["examples"]] == [pytest.approx(5045)]
    assert report["max_tokens_within_ms"] == {str(ms): 0 for ms in range(100, 1001, 100)}


@pytest.mark.parametrize(("key", "tokens"), [("tokens", 3), ("context", 2), (None, None)])
def test_tokens_are_counted_in_the_batch_or_the_raw_example(key, tokens):
    raw = {"context": "a b", "question": "c"}
    report = trainer_for(Counter()).evaluate_inference_latency([raw] * 2, tokenize, key, 1e12)
    assert [example["tokens"] for example in report["examples"]] == [tokens] * 2
    assert not report["stopped_early"]
    assert report["average_ms"]["model"] > 0


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (([], "tokens"), "raw_examples is empty"),
        (([1], "ids"), r"Use one of \['tokens'\]"),
        (([1], "tokens", 0), "max_latency is 0"),
    ],
)
def test_a_measurement_that_cannot_work_says_why(measure, arguments, problem):
    with pytest.raises(hub.UsageError, match=problem):
        measure(*arguments)
