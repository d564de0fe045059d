"""``hub export`` as Parquet, read back with pyarrow."""

import math

import pyarrow.parquet as pq
from command_line import train

import hub


def test_points_summaries_and_tables_keep_their_values_and_types(cli):
    train("a", [{"=x": 0.1 + 0.2}, {"y": math.inf}], config={"seed": 2**62 + 1, "mixed": 1})
    train("b", [{"=x": -1}], config={"seed": 3, "mixed": "auto", "flag": True})
    with hub.init(id="t", report_to="none") as run:
        run.log_table("t", [[1, "a\n=b"], [2.5, None]], columns=["n", "text"])

    def read(*arguments):
        cli("export", *arguments, "-o", "out.parquet")
        return pq.read_table("out.parquet").to_pydict()

    long = read("a", "b", "-p", "seed")
    assert (long["key"], long["value"]) == (["=x", "y", "=x"], [0.1 + 0.2, math.inf, -1])
    assert long["params.seed"] == [2**62 + 1, 2**62 + 1, 3]
    assert read("a", "--wide")["y"] == [None, math.inf]
    assert read("t") == {"step": [], "time": [], "key": [], "value": []}
    summary = read("--summary")
    assert summary["params.mixed"] == ["1", "auto", None]
    assert summary["params.flag"] == [None, True, None]
    assert read("t", "--table", "t") == {"step": [0, 0], "n": [1, 2.5], "text": ["a\n=b", None]}
    assert "--output" in cli("export", "a", "--format", "parquet", columns=80, code=2).errors
