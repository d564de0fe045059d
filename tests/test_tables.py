"""`log_table`, a table's other forms, and reading one back."""

import collections
import dataclasses
import datetime
import enum
import itertools
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import PIL.Image
import pytest

import hub
from hub import limits
from hub.plugins import CellImage, Rows, table_html, table_markdown


@pytest.fixture
def run():
    return hub.init(report_to="none")


def stored(run, value, **arguments):
    run.log_table("t", value, **arguments)
    table = hub.read_run(run.id).table("t")
    return [table.columns, *table.rows]


Pair = collections.namedtuple("Pair", "a b")
Record = dataclasses.make_dataclass("Record", ["a", "b"])
PLAIN = [["a", "b"], [1, "x"], [2, "y"]]


@pytest.mark.parametrize(
    ("value", "columns"),
    [
        ([[1, "x"], (2, "y")], ["a", "b"]),
        (zip(np.array([1, 2]), "xy", strict=True), iter("ab")),
        ([{"a": 1, "b": "x"}, {"b": "y", "a": 2}], None),
        ([{"c": 0, "b": "x", "a": 1}, {"a": 2, "b": "y"}], ["a", "b"]),
        ({"a": np.array([1, 2]), "b": ("x", "y")}, None),
        ([Pair(1, "x"), Record(2, "y")], None),
        (np.array([(1, "x"), (2, "y")], [("a", int), ("b", "U1")]), None),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), None),
        (pd.DataFrame({"b": ["x", "y"], "c": 0, "a": [1, 2]}), ["a", "b"]),
        (pd.DataFrame({"a": [0, 1, 2], "b": ["w", "x", "y"]}).iloc[1:], None),
        (pd.Series(["x", "y"], pd.Index([1, 2], name="a"), name="b"), None),
    ],
)
def test_every_shape_gives_the_same_table(run, value, columns, warnings_of_hub):
    assert stored(run, value, columns=columns) == PLAIN
    assert warnings_of_hub() == []


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.eye(2, dtype=int), [["0", "1"], [1, 0], [0, 1]]),
        (["one", "two"], [["0"], ["one"], ["two"]]),
        ({"a": 1, "b": "x"}, PLAIN[:2]),
        ({"step": 5, "b": ["x", "y"]}, [["step", "b"], [5, "x"], [5, "y"]]),
        ([{"a": 1}, {"b": 2}], [["a", "b"], [1, None], [None, 2]]),
        ([], [[]]),
        (pd.DataFrame(columns=["a"]), [["a"]]),
        (
            pd.DataFrame([[1, 2, 3, 4]], columns=["a", "a", "a_2", 7]),
            [["a", "a_3", "a_2", "7"], [1, 2, 3, 4]],
        ),
        (pd.DataFrame({"n": [4]}, ["cat"]), [["index", "n"], ["cat", 4]]),
        (
            pd.DataFrame({"g": ["p"], "h": [3], "v": [1.0]})
            .groupby(["g", "h"])
            .agg(["min", "max"]),
            [["g", "h", "v/min", "v/max"], ["p", 3, 1.0, 1.0]],
        ),
    ],
)
def test_columns_get_names_that_differ_and_an_index_is_kept(run, value, expected):
    assert stored(run, value) == expected


def test_what_pandas_lacks_is_none_and_a_nan_among_floats_stays(run):
    frame = pd.DataFrame(
        {
            "text": ["a", None],
            "int": pd.array([2**60 + 1, None]),
            "when": pd.to_datetime(["2020-01-02 03:04", None], utc=True),
            "kind": pd.Categorical(["c", None]),
            "nullable": pd.array([0.5, None]),
            "float": [math.inf, math.nan],
        }
    )
    _, first, second = stored(run, frame)
    assert first == ["a", 2**60 + 1, "2020-01-02T03:04:00+00:00", "c", 0.5, math.inf]
    assert second[:-1] == [None] * 5
    assert math.isnan(second[-1])


CELLS = [
    (np.float32(0.5), 0.5),
    (np.longdouble(0.5), 0.5),
    (np.bool_(True), True),
    (np.array(3), 3),
    (np.str_("s"), "s"),
    (np.ma.masked, None),
    (Decimal("0.25"), 0.25),
    (10**30, str(10**30)),
    ("NaN", "NaN"),
    ("\ud800", "\\ud800"),
    (b"\xff", "\\xff"),
    (enum.Enum("Split", "TEST").TEST, "TEST"),
    (datetime.date(2020, 1, 2), "2020-01-02"),
    (np.datetime64("2020-01-02T00:00:00.000000001"), "2020-01-02T00:00:00.000000001"),
    (np.array([[1, 2]]), "[[1, 2]]"),
    ([{"role": "é", 1: np.int8(2)}], '[{"role": "é", "1": 2}]'),
    ({"$image": "AA=="}, '{"$image": "AA=="}'),
    (1j, "1j"),
]


def test_cells_become_plain_data(run, warnings_of_hub):
    _, row = stored(run, [[given for given, _ in CELLS]])
    assert [(cell, type(cell)) for cell in row] == [(cell, type(cell)) for _, cell in CELLS]
    assert warnings_of_hub() == []


def test_cells_may_be_images_and_one_that_fails_spares_its_row(run, warnings_of_hub):
    loop = []
    loop.append(loop)
    array = hub.Media("image", np.eye(2), {"caption": "eye"})
    bad = [hub.Media("image", "absent.png"), hub.Media("audio", "a.wav"), loop]
    _, (pil, eye, *rest) = stored(run, [[PIL.Image.new("L", (1, 1)), array, *bad, 1]])
    assert (pil.data[:4], eye.data[:4], eye.caption) == (b"\x89PNG", b"\x89PNG", "eye")
    assert rest == ["[Media]", "[audio]", "[list]", 1]
    assert "Use log_audio" in " ".join(warnings_of_hub())


def test_secrets_are_masked_in_cells_and_names(run, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", secret := 'hunter2"hunter2')
    run.log_table("t", [{secret: secret, "nested": {secret: [secret]}}])
    (file,) = run.dir.glob("files/*")
    assert b"hunter2" not in file.read_bytes()


def test_rows_that_do_not_fit_their_columns_are_kept_with_a_warning(run, warnings_of_hub):
    assert stored(run, [[1], [2, 3]], columns="a") == [["a", "1"], [1, None], [2, 3]]
    assert stored(run, {"a": [1], "b": [2, 3]}) == [["a", "b"], [1, 2], [None, 3]]
    assert len(warnings_of_hub()) == 2


def test_limits_cut_a_table_and_say_so(run, monkeypatch, warnings_of_hub):
    monkeypatch.setattr(limits, "TABLE_CELLS", 4)
    monkeypatch.setattr(limits, "TEXT_LENGTH", 3)
    endless = ([index, "long"] for index in itertools.count())
    assert stored(run, endless)[1:] == [[n, "lon... [cut from 4 characters]"] for n in (0, 1)]
    assert ["cut to 2 rows" in each for each in warnings_of_hub()] == [True, False]


@pytest.mark.parametrize(
    ("value", "columns", "words"),
    [
        ("a,b", None, "is no table"),
        ([{"a": 1}, [1]], None, "only some"),
        ([{"a": 1}], ["b"], "none of the columns"),
        ([range(limits.TABLE_COLUMNS + 1)], None, "limit is 10,000"),
    ],
)
def test_what_is_no_table_is_dropped_with_its_cause(run, value, columns, words, warnings_of_hub):
    run.log_table("t", value, columns=columns)
    assert words in warnings_of_hub()[0]
    assert list(hub.read_run(run.id).logged(hub.Table)) == []


def test_an_append_writes_its_own_rows_and_reads_back_whole_without_the_abandoned():
    with hub.init(id="r", report_to="none") as run:
        run.log_table("t", [{"a": "replaced"}], 0)
        run.log_table("t", [{"a": 1}], 1)
        for step in (2, 3, 4):
            run.log_table("t", [{"a": step}], step, append=True)
    with hub.init(id="r", resume=True, from_step=3, report_to="none") as run:
        run.log_table("t", [{"b": "new", "a": 5}], 4, append=True)
    record = hub.read_run("r")
    assert len({record.file(part).stat().st_size for part in record.table_parts("t", 3)}) == 1
    assert record.table("t") == Rows(["a", "b"], [[1, None], [2, None], [3, None], [5, "new"]])
    assert record.table("t", abandoned=True).to_pandas()["a"].tolist() == [1, 2, 3, 4, 5]
    assert record.table("t", 0).rows == [["replaced"]]
    with pytest.raises(hub.UsageError, match="begins at step 0"):
        record.table("t", -1)
    with pytest.raises(hub.UsageError, match=r"No table 'tt'\. Did you mean 't'"):
        record.table("tt")
    record.file(record.table_parts("t")[0]).write_text('{"columns": [], "rows": [[1]]}')
    with pytest.raises(hub.JournalError, match="damaged"):
        record.table("t")


def test_users_text_stays_text_in_markdown_and_html():
    image = CellImage(b"\0", '"><script>', "<b>")
    table = Rows(["<a|b>", "n"], [["# *x*\n[y](z) &lt; `$~\\", -1.5], [image, None]])
    assert table_markdown(table).split("\n") == [
        r"| &lt;a\|b&gt; | n |",
        "| --- | --- |",
        r"| \# \*x\*<br>\[y\](z) &amp;lt; \`&#36;&#126;\\ | -1.5 |",
        r"| \[image: &lt;b&gt;\] |  |",
    ]
    page = table_html(table)
    assert "<th>&lt;a|b&gt;</th>" in page
    assert '<td><img src="data:image/png;base64,AA==">&lt;b&gt;</td>' in page
