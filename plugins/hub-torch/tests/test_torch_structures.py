"""Batches and outputs of any nesting are counted, moved and joined by their structure."""

from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence
from torch.utils.data import DataLoader
from torch_toys import trainer_for

import hub
from hub_torch.batches import BatchCounter, to_device
from hub_torch.structure import parts_of

Pair = namedtuple("Pair", "a b")


@dataclass(frozen=True, slots=True)
class Both:
    a: Any
    b: Any


FORMS = {
    "list": lambda a, b: [a, b],
    "tuple": lambda a, b: (a, b),
    "named tuple": Pair,
    "dict": lambda a, b: {"a": a, "b": b},
    "dataclass": Both,
    "namespace": lambda a, b: SimpleNamespace(a=a, b=b),
    "nested": lambda a, b: [{"a": (a, None)}, Both([b], "text")],
}


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def joined(function, data, **options):
    """What `compute_metrics` gets."""
    given = []
    options |= {"compute_metrics": lambda *both: given.extend(both) or {}}
    trainer_for(Applying(function), loss_fn=lambda *_: torch.ones(()), **options).evaluate(data)
    return given


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    return [tensor for part in (parts_of(value) or {}).values() for tensor in tensors_in(part)]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("size", [2, 3, 7])
def test_two_heads_and_two_labels_are_joined_field_by_field(form, size):
    data = [(x, form(x + 10, x + 20)) for x in torch.arange(7).split(size)]
    predictions, targets = joined(lambda x: form(x, -x), data)
    assert type(predictions) is type(targets) is type(form(0, 0))
    whole = torch.arange(7)
    assert [each.tolist() for each in tensors_in([predictions, targets])] == [
        each.tolist() for each in (whole, -whole, whole + 10, whole + 20)
    ]


@pytest.mark.parametrize("size", [2, 3])
def test_labels_that_the_default_collation_made_a_list_are_fields(size):
    data = DataLoader([((n, n), (n, f"#{n}")) for n in range(6)], size)
    _, (numbers, names) = joined(lambda x: x[0], data)
    assert (numbers.tolist(), names) == ([*range(6)], [f"#{n}" for n in range(6)])


@pytest.mark.parametrize("form", [list, tuple])
def test_an_item_for_each_example_stays_a_row(form):
    rows = [(torch.ones(3, 4, 4), {"boxes": torch.ones(n, 4)}) for n in (3, 3, 1, 2)]
    data = DataLoader(rows, 2, collate_fn=lambda batch: tuple(map(form, zip(*batch, strict=True))))
    predictions, targets = joined(lambda images: [{"top": each[0]} for each in images], data)
    assert [each["top"].shape for each in predictions] == [(4, 4)] * 4
    assert [len(each["boxes"]) for each in targets] == [3, 3, 1, 2]


def test_a_packed_sequence_is_counted_and_joined_by_its_sequences():
    batch = pack_sequence([torch.ones(1), torch.ones(2)], enforce_sorted=False)
    predictions, _ = joined(lambda x: x, [(batch, None)] * 2)
    assert [len(row) for row in predictions] == [1, 2, 1, 2]


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda x: [x, x], "its list of 2 could hold fields, or one item for each example"),
        (lambda x: {"a": x, "b": x} if x[0] else {"a": x}, "'a' is in several batches"),
        (lambda x: (x, x if x[0] else None), r"predictions\[1\] .* give None and an array"),
    ],
)
def test_outputs_that_are_ambiguous_or_differ_are_an_error(function, problem):
    with pytest.raises(hub.UsageError, match=problem):
        joined(function, [(x, x) for x in torch.arange(4).split(2)])


X = torch.ones(5, 3)


@pytest.mark.parametrize(
    ("batch", "size"),
    [
        (Both(X, X), 5),
        ([Pair(X, X), {"y": [X, X]}], 5),
        (([X, X], [X, X, X]), 5),
        ({"text": ["a", "b"], "inputs": Both({"x": X}, None)}, 5),
        (([X, torch.ones(4, 3)], [X, X]), 2),
        (([X, X], ["a", "b"]), 2),
        ((["a", "b", "c"],), 3),
    ],
)
def test_a_nested_batch_is_counted_by_what_its_parts_agree_on(batch, size):
    assert BatchCounter([], None).samples(batch) == size


def test_a_batch_that_reads_both_ways_goes_by_its_loader_or_is_an_error():
    batch = ([X, X], [X, X])
    assert BatchCounter(DataLoader([0], 8), None).samples(batch) == 5
    assert BatchCounter(DataLoader([0], 2, collate_fn=list), None).samples(batch) == 2
    counter = BatchCounter([], None)
    with pytest.raises(hub.UsageError, match=r"holds 5 samples or 2.*Pass count_samples"):
        counter.samples(batch)
    assert [counter.samples(each) for each in (([X, X[1:]], [X, X]), batch)] == [2, 2]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_is_moved_and_the_original_stays(form):
    batch = form(X, X)
    moved = to_device(batch, torch.device("meta"))
    assert type(moved) is type(batch)
    assert [each.is_meta for each in tensors_in([moved, batch])] == [True, True, False, False]


def test_a_dataclass_has_a_target_and_a_list_may_lead_with_the_loss():
    trainer = trainer_for(
        Applying(lambda batch: [batch.a.mean(), batch.a]),
        label_key="b",
        compute_metrics=lambda predictions, targets: {"gap": (targets - predictions).sum()},
    )
    data = [Both(x, x + 1) for x in torch.arange(5.0).split(3)]
    assert trainer.evaluate(data) == {"eval/loss": 2, "eval/gap": 5}


def test_a_sample_prediction_shows_its_own_row_of_each_head():
    model = Applying(lambda x: [x, Both(-x, None)])
    trainer = trainer_for(model, loss_fn=lambda *_: torch.ones(()))
    trainer.evaluate(DataLoader([(n, (n, n + 1)) for n in range(3)], 3))
    (text,) = [e.value for e in hub.read_run(trainer.run.id).events() if isinstance(e, hub.Text)]
    assert text.endswith("Example 2\nprediction: [2, a=-2, b=None]\ntarget: [2, 3]")
