import argparse
import collections
import copy
import dataclasses
import enum
import math
from pathlib import Path

import numpy as np
import pytest

import hub


def params(config):
    with hub.init(config=config, report_to="none") as run:
        return hub.read_run(run.id).params


@dataclasses.dataclass
class Data:
    lr: float = 0.5


class ToDict:
    def to_dict(self):
        return {"lr": 0.5}


class ModelDump:
    def model_dump(self):
        return {"lr": 0.5}


Tuple = collections.namedtuple("Tuple", "lr")


@pytest.mark.parametrize(
    "config", [{"lr": 0.5}, Data(), argparse.Namespace(lr=0.5), ToDict(), ModelDump(), Tuple(0.5)]
)
def test_a_config_may_be_any_usual_object_at_any_depth(config):
    assert params(config) == {"lr": 0.5}
    assert params({"optimizer": config}) == {"optimizer/lr": 0.5}


def test_anything_else_is_refused_before_a_folder_is_made():
    with pytest.raises(hub.UsageError, match="mapping, a dataclass"):
        hub.init(config="config.yaml", report_to="none")
    assert not Path("hub_runs").exists()


def test_awkward_values_are_kept_and_the_callers_object_is_unchanged():
    config = {
        "list": [1, (2, 3), {"api_key": "k"}],
        "none": None,
        "path": Path("a/b"),
        "enum": enum.Enum("Mode", "FAST").FAST,
        "long": "x" * 7000,
        "set": {2, 1},
        "numpy": [np.float32(0.5), np.arange(2), np.zeros((99, 99))],
        "class": Data,
        "empty": {},
        "huge": 10**30,
    }
    config["cycle"] = config
    before = repr(copy.deepcopy(config))
    assert params(config) == {
        "list": [1, [2, 3], {"api_key": "***"}],
        "none": None,
        "path": "a/b",
        "enum": "FAST",
        "long": "x" * 7000,
        "set": [1, 2],
        "numpy": [0.5, [0, 1], "<array of shape (99, 99)>"],
        "class": f"{__name__}.Data",
        "empty": {},
        "huge": str(10**30),
        "cycle": "<cycle>",
    }
    assert repr(config) == before


def test_a_value_that_cannot_be_read_costs_only_itself(warnings_of_hub):
    class Broken:
        def __str__(self):
            raise RuntimeError("no")

    assert params({"bad": Broken(), "good": 1}) == {"bad": "<unreadable>", "good": 1}
    assert len(warnings_of_hub()) == 1


def test_a_small_object_that_unfolds_without_end_is_cut_short(warnings_of_hub):
    bomb = [0]
    for _ in range(25):
        bomb = [bomb] * 9
    assert params({"lr": 1, "bomb": bomb})["lr"] == 1
    assert "100,000 values" in warnings_of_hub()[0]


def test_keys_that_come_to_one_name_are_all_kept():
    config = {"a/b": 1, "a": {"b": 2, "b_2": 3}, 1: "number", "1": "text", "list": [{2: 0, "2": 1}]}
    assert params(config) == {
        "a/b": 1,
        "a/b_3": 2,
        "a/b_2": 3,
        "1": "number",
        "1_2": "text",
        "list": [{"2": 0, "2_2": 1}],
    }


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (np.longdouble("0.1"), 0.1),
        (np.longdouble("-inf"), -math.inf),
        (np.array([1, 2], np.longdouble), [1, 2]),
        (np.array(2.5, np.longdouble), 2.5),
        (np.clongdouble(1j), "1j"),
        (np.ma.masked, None),
        (np.ma.array([1, 2], mask=[False, True]), [1, None]),
    ],
    ids=repr,
)
def test_numpy_values_without_a_python_type_keep_their_meaning(value, stored, warnings_of_hub):
    assert params({"x": value}) == {"x": stored}
    assert warnings_of_hub() == []
