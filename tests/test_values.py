import enum
import json
import math
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import hub
from hub import limits


@pytest.fixture
def run():
    return hub.init(report_to="none")


def summary(run):
    return hub.read_run(run.id).summary


def steps(run, key="x"):
    return [point.step for point in hub.read_run(run.id).history(key)]


def texts(run):
    events = hub.read_run(run.id).events()
    return [(e.key, e.step, e.value) for e in events if isinstance(e, hub.Text)]


@pytest.mark.parametrize(
    ("value", "number"),
    [
        (True, 1),
        (-3, -3),
        (np.float16(0.5), 0.5),
        (np.float32(1.5), 1.5),
        (np.float64(2.5), 2.5),
        (np.longdouble(2.5), 2.5),
        (np.int64(2**40), 2**40),
        (np.bool_(True), 1),
        (np.array(3), 3),
        (np.array([[4.0]]), 4),
        (Decimal("0.25"), 0.25),
        (Fraction(1, 4), 0.25),
    ],
)
def test_scalars_arrive_as_their_number(run, value, number):
    run.log({"x": value})
    assert summary(run) == {"x": number}


@pytest.mark.parametrize(
    "value",
    [
        np.ma.masked_invalid([math.nan]).mean(),
        np.ma.array([7], mask=True),
        np.ma.array(7.0, mask=True),
    ],
    ids=["mean of nothing", "one element", "no dimension"],
)
def test_a_masked_number_is_nan_and_no_step(run, value):
    run.log({"x": value, "shown": np.ma.array([7], mask=False)})
    assert math.isnan(summary(run)["x"])
    assert summary(run)["shown"] == 7
    with pytest.raises(hub.UsageError, match="step"):
        run.log({"x": 1}, value)


def test_keys_that_come_to_one_name_are_all_kept_with_one_warning(run, warnings_of_hub):
    for _ in range(2):
        run.log({"a/b": 1, "a": {"b": 2, "b_2": 3, "none": None}, 1: "one", "1": "two"})
    assert summary(run) == {"a/b": 1, "a/b_3": 2, "a/b_2": 3}
    assert texts(run)[2:] == [("1", 1, "one"), ("1_2", 1, "two")]
    assert [warning.split("'")[1::2] for warning in warnings_of_hub()] == [
        ["1", "1_2"],
        ["a/b", "a/b_3"],
    ]


def test_nested_dicts_flatten_under_the_prefix(run):
    run.log({"a": {"b": 1, 2: {"c": 2}}, "d": 3}, prefix="/train/")
    assert summary(run) == {"train/a/b": 1, "train/a/2/c": 2, "train/d": 3}


def test_keys_of_other_types_become_text(run):
    run.log({enum.Enum("Key", {"LOSS": "loss"}).LOSS: 1, 1: 2, "\ud800": 3})
    run.log({True: 4})
    assert summary(run) == {"loss": 1, "1": 2, "\\ud800": 3, "True": 4}


class Hostile:
    def item(self):
        raise RuntimeError("no")


@pytest.mark.parametrize(
    "odd", [object(), [1, 2], np.ones(3), 1j, b"1", 10**400, Hostile()], ids=type
)
def test_an_odd_value_is_dropped_with_one_warning_and_its_neighbours_kept(
    run, odd, warnings_of_hub
):
    for _ in range(3):
        run.log({"odd": odd, "none": None, "text": "hi", "x": 1})
    assert summary(run) == {"x": 1}
    assert texts(run) == [("text", step, "hi") for step in range(3)]
    (warning,) = warnings_of_hub()
    assert "Dropped 'odd'" in warning


def test_non_finite_values_are_exact_and_the_journal_is_strict_json(run):
    run.log({"nan": math.nan, "up": math.inf, "down": -np.inf, "null": 1.0})
    run.log_params({"clip": math.inf, "word": "Infinity", "list": [None, -math.inf]})
    stored = summary(run)
    assert math.isnan(stored.pop("nan"))
    assert stored == {"up": math.inf, "down": -math.inf, "null": 1}
    params = {"clip": math.inf, "word": "Infinity", "list": [None, -math.inf]}
    assert hub.read_run(run.id).params == params
    (segment,) = run.dir.glob("journal/*")
    for line in segment.read_text().splitlines():
        json.loads(line, parse_constant=pytest.fail)


def test_log_counts_on_from_the_last_step_and_other_calls_stay_on_it(run):
    for step in (None, None, 10, 7, None, np.int64(20), 21.0):
        run.log({"x": 1}, step)
    run.log_text("t", "hi")
    assert steps(run) == [0, 1, 10, 7, 8, 20, 21]
    assert texts(run) == [("t", 21, "hi")]


@pytest.mark.parametrize("step", [1.5, "3", math.nan, 2**63, [1]])
def test_a_step_that_is_no_64_bit_integer_is_refused_and_forgotten(run, step):
    with pytest.raises(hub.UsageError, match="step"):
        run.log({"x": 1}, step)
    run.log({"x": 1})
    assert steps(run) == [0]


def test_log_without_a_mapping_shows_the_right_call(run):
    with pytest.raises(hub.UsageError, match=r"run\.log\(\{'loss': loss\}\)"):
        run.log("loss", 1)


def test_limits_refuse_the_excess_and_keep_the_rest(run, warnings_of_hub):
    cycle, deep = {"a": 1}, {"leaf": 1}
    cycle["self"] = cycle
    for _ in range(1_000):
        deep = {"d": deep}
    run.log({"k" * (limits.KEY_LENGTH + 1): 1, "cycle": cycle, "deep": deep, "x": 1})
    run.log({"wide": dict.fromkeys(range(limits.KEYS_PER_CALL + 1), 1.0), "y": 2})
    run.log({"text": "t" * (limits.TEXT_LENGTH + 5)})
    run.log({f"{index:0900d}": 1.0 for index in range(20_000)})
    run.log({"z": 3})
    assert summary(run) == {"cycle/a": 1, "x": 1, "y": 2, "z": 3}
    assert texts(run)[0][2].endswith("[cut from 1,000,005 characters]")
    expected = ["limit is 1,000", "itself", "32 levels", "100,000 at most", "was cut", "16 MiB"]
    for warning, words in zip(warnings_of_hub(), expected, strict=True):
        assert words in warning


def test_ids_do_not_come_from_random():
    ids = set()
    for _ in range(2):
        random.seed(0)
        before = random.getstate()
        with hub.init(report_to="none") as run:
            ids.add(run.id)
        assert random.getstate() == before
    assert len(ids) == 2


def test_messages_cannot_steer_the_terminal(warnings_of_hub):
    with hub.init("\x1b[2J", id="r", report_to="none") as run:
        run.log_image("k", "\x1b]0;title\x07.png")
    (warning,) = warnings_of_hub()
    assert "title" in warning
    assert "\x1b" not in warning


def test_a_known_key_is_logged_alike_whatever_its_value_and_its_kind_of_string(run):
    class Key(str):
        pass

    values = {"x": 1.0}
    for step, value in enumerate([1.0, 2.0, math.inf, 3, np.float32(4), None]):
        values["x"] = value
        run.log(values, step)
    for step, key in enumerate([Key("x"), np.str_("x"), enum.StrEnum("Keys", ["x"]).x], 6):
        run.log({key: 5.0}, step)
    run.log({}, 9)
    history = [(point.step, point.value) for point in hub.read_run(run.id).history("x")]
    assert history == [(0, 1), (1, 2), (2, math.inf), (3, 3), (4, 4), (6, 5), (7, 5), (8, 5)]
    assert len(list(hub.read_run(run.id).rows())) == 8
