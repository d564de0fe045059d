"""Many runs at once: means across seeds, other axes, and exports."""

import csv
import io
import json
import math
import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from command_line import row, strict, train
from rich.cells import cell_len

import hub
from hub.events import End, Metrics, Start
from hub.journal.codec import encode
from hub.journal.folder import Header, RunFolder
from hub.query.traces import Trace, mean_of, read_trace, smoothed

LOSSES = {0.1: [1, 2, 3], 0.2: [0.5, 0.5, math.nan], 0.3: [0.1, 4, 4.9]}


@pytest.fixture
def sweep():
    for lr, losses in LOSSES.items():
        for seed, loss in enumerate(losses):
            id = f"lr{lr}-{seed}"
            # As an import leaves it.
            config = {"lr": str(lr) if seed == 2 else lr, "seed": seed, "output_dir": id}
            rows = [{"loss": 9, "epoch": 0.0}, {"loss": loss, "epoch": 0.5}]
            train(id, rows, group="g", config=config)


def means(cli, *arguments):
    return strict(cli("compare", *arguments, "--json"))["means"]


class TestMeans:
    def test_a_group_is_averaged_across_its_seeds(self, cli, sweep):
        text = cli("compare", "--group", "g").text
        assert text.split()[:3] == ["lr=0.1", "lr=0.2", "lr=0.3"]
        assert " ".join(row(text, "loss")) == "2 ± 1 0.5 ± 0 (2 of 3) 3 ± 2.6"
        assert {"*", "o", "+", "."} <= set("".join(re.findall(r"[│┤](.*?)│", text)))
        for columns in (50, 80):
            lines = cli("compare", "--group", "g", "--smooth", 0.5, columns=columns).text
            assert max(map(cell_len, lines.splitlines())) <= columns

    def test_runs_that_are_named_or_ranked_are_not(self, cli, sweep):
        for arguments in ("lr0.1-0 lr0.1-1", "--sort loss --top 3", "--group g --each"):
            assert "±" not in cli("compare", *arguments.split()).text

    def test_runs_without_seeds_are_not_and_a_terminal_gets_ten(self, cli):
        for number in range(12):
            train(f"r{number}", [{"loss": number}], group="g")
        text = cli("compare", "--group", "g", columns=200).text
        assert row(text, "loss") == list(map(str, range(10)))
        assert "and 2 more runs" in text
        (only,) = means(cli, "--by", "group")
        assert (only["by"], only["metrics"]["loss"]["mean"]) == ({"group": "g"}, 5.5)

    def test_settings_are_ranked_by_all_their_seeds(self, cli, sweep):
        first, second = means(cli, "--mean", "--sort", "loss", "--top", 2)
        assert (first["by"], second["by"]) == ({"lr": 0.1}, {"lr": 0.3})
        assert first["runs"] == ["lr0.1-0", "lr0.1-1", "lr0.1-2"]
        assert first["metrics"]["loss"] == {"mean": 2, "std": 1, "min": 1, "max": 3, "runs": 3}

    def test_a_sweep_that_was_run_again_is_another_setting(self, cli):
        for group, loss in (("before", 4), ("after", 2)):
            for seed in (0, 1):
                config = {"seed_everything": seed}
                train(f"{group}{seed}", [{"loss": loss + seed}], group=group, config=config)
        found = {m["by"]["group"]: m["metrics"]["loss"]["mean"] for m in means(cli, "--mean")}
        assert found == {"before": 4.5, "after": 2.5}
        assert len(means(cli, "--mean", "before0", "after1")) == 1

    def test_a_mean_is_of_the_runs_that_reach_there(self):
        mean = mean_of([Trace([0, 2, 4], [0, 2, 4]), Trace([0, 1, 2], [2, 5, 4])])
        assert (mean.xs, mean.ys) == ([0, 1, 2, 4], [1, 3, 3, 4])
        assert mean.band == ([0, 1, 2, 4], [2, 5, 4, 4])

    def test_a_mean_of_long_noisy_runs_is_no_envelope(self):
        noisy = Trace(range(20_000), [step % 10 == 0 for step in range(20_000)])
        assert mean_of([noisy, noisy]).ys[1:-1] == pytest.approx([0.1] * 511, abs=0.03)


class TestAxes:
    def test_smoothing_is_pandas_adjusted_average_but_spares_short_curves(self):
        values = [float(step % 7) for step in range(200)]
        assert smoothed(values, 0.9) == pytest.approx(list(pd.Series(values).ewm(alpha=0.1).mean()))
        assert smoothed(values[:10], 0.99) == values[:10]
        assert set(smoothed([0.1] * 200, 0.9)) == {0.1}

    def test_a_metric_as_x_has_its_latest_value(self, cli):
        train("r", [{"y": 1}, {"y": 2, "tokens": 1e3}, {"y": 3}, {"y": 4, "tokens": 5e3}])
        trace = read_trace(hub.read_run("r"), "y", ("metric", "tokens"))
        assert (list(trace.xs), list(trace.ys)) == ([1e3, 1e3, 5e3], [2, 3, 4])
        text = cli("show", "-x", "tokens").text
        assert "y (by tokens)" in text
        assert row(text, "1k") == ["2k", "3k", "4k", "5k"]

    def test_time_leaves_out_the_wait_between_attempts(self, cli):
        folder = RunFolder(Path("hub_runs/r"))
        folder.create(Header(id="r", project="p", name="r", created=1000), resume=False)
        for step, start in enumerate((1000, 90_000)):
            events = [
                Start(time=start, host="h", pid=1, process_start=0),
                Metrics(time=start + 300, step=step, values={"y": step}),
                End(time=start + 400, status="finished"),
            ]
            path = folder.journal / f"2025010{step + 1}T000000000000Z-a.main.jsonl"
            path.write_bytes(b"".join(map(encode, events)))
        assert list(read_trace(hub.read_run("r"), "y", "time").xs) == [300, 700]
        assert "y (by minutes)" in cli("show", "-x", "time").text

    @pytest.mark.parametrize("xs", [(-1.7e308, 1.7e308), (1e-320, 2e-320), (5, 5), (1, 1 + 1e-15)])
    def test_any_numbers_can_be_drawn(self, cli, xs):
        for id in "ab":
            train(id, [{"x": x, "y": x} for x in xs] * 20, group="g")
        assert "┌" in cli("compare", "--by", "group", "-x", "x", "-m", "y", "--smooth", 0.5).text

    def test_mistakes(self, cli, sweep):
        for arguments, message in {
            "show -x epoc": "Did you mean 'epoch'?",
            "show --smooth 10": "from 0 up to 1",
            "show --smooth nan": "from 0 up to 1",
            "show --smooth 0.5 --system": "not for --system",
            "compare": "Name the runs",
            "compare --by lrr": "Did you mean 'lr'?",
            "compare --group g -x *": "one metric",
            "export": "Name the runs",
            "export --summary --wide": "does not go with",
            "export --summary -o no/such.csv": "no folder",
            "export --summary -o runs.xlsx": "no .xlsx files",
            "export --group g --table t": "No table 't'",
        }.items():
            result = cli(*arguments.split(), code=2)
            assert (message in result.errors, result.raw) == (True, ""), arguments


class TestExport:
    def test_the_frame_has_a_typed_row_for_each_run(self, sweep):
        train("odd", config={"big": 2**62 + 1, "python": "3.10", "sizes": [1, 2]}, tags=["t"])
        frame = hub.runs_frame().set_index("id")
        assert frame.groupby("params.lr")["min(loss)"].min().to_dict() == {
            0.1: 1,
            0.2: 0.5,
            0.3: 0.1,
        }
        odd = frame.loc["odd", ["params.big", "params.python", "params.sizes", "tags"]]
        assert list(odd) == [2**62 + 1, "3.10", [1, 2], ["t"]]
        assert frame.loc["odd", "created"].timestamp() == pytest.approx(hub.read_run("odd").created)
        best = hub.runs_frame(where="lr < 0.3", sort="loss", reverse=True, top=2)
        assert list(best["metrics.loss"]) == [3, 2]
        assert list(hub.runs_frame("nowhere")["status"]) == []
        with pytest.raises(hub.UsageError, match="Did you mean 'failed'"):
            hub.runs_frame(status="faild")

    def test_the_summary_is_that_frame(self, cli, sweep):
        read, frame = pd.read_csv(io.StringIO(cli("export", "--summary").raw)), hub.runs_frame()
        assert list(read) == list(frame)
        same = ["id", "status", "step", *frame.columns[11:]]
        pd.testing.assert_frame_equal(read[same], frame[same])
        narrow = cli(
            "export", "--summary", "-p", "lr", "-m", "min(loss)", "-n", 1, "--format=jsonl"
        )
        assert list(strict(narrow).items())[11:] == [("params.lr", 0.3), ("min(loss)", 4.9)]

    def test_points_of_many_runs_say_whose_they_are(self, cli, sweep):
        cli("export", "-w", "seed=1", "-p", "lr", "-m", "loss", "-o", "all.csv")
        read = pd.read_csv("all.csv")
        assert list(read) == ["run_id", "run_name", "params.lr", "step", "time", "key", "value"]
        assert read.groupby("params.lr")["value"].last().to_dict() == {0.1: 2, 0.2: 0.5, 0.3: 4}
        cli("export", "lr0.1-0", "lr0.1-1", "-o", "two.jsonl")
        last = json.loads(Path("two.jsonl").read_text().splitlines()[-1])
        assert (last["run_id"], last["values"]) == ("lr0.1-1", {"loss": 2, "epoch": 0.5})
        for name in ("all.csv", "two.jsonl"):
            result = cli("import", name, code=1)
            assert "export of many runs" in " ".join((result.text + result.errors).split())

    def test_runs_may_differ_in_their_keys_and_tables(self, cli):
        for id, column in (("a", "p"), ("b", None), ("c", "run_id")):
            with hub.init(id=id, report_to="none") as run:
                run.log({id: 1})
                if column:
                    run.log_table("t", [[7]], columns=[column])
        wide = list(csv.reader(cli("export", *"abc", "--wide").raw.splitlines()))
        assert [line[4:] for line in wide[:3]] == [
            ["a", "b", "c"],
            ["1.0", "", ""],
            ["", "1.0", ""],
        ]
        assert cli("export", *"abc", "--table", "t").raw.splitlines() == [
            "run_id (run),run_name,step,p,run_id",
            "a,a,0,7,",
            "c,c,0,,7",
        ]

    def test_a_run_that_has_no_table_by_then_is_left_out(self, cli):
        for id, step in (("early", 1), ("late", 9), ("undone", 3)):
            with hub.init(id=id, report_to="none") as run:
                run.log_table("t", [[7]], columns=["c"], step=step)
        train("undone", resume=True, from_step=2)
        lines = cli("export", "-n", 3, "--table", "t", "--step", 5, "-o", "-").raw.splitlines()
        assert lines[1:] == ["early,early,1,7"]

    @pytest.mark.parametrize("shape", [["--summary"], ["r", "-p", "*"], ["r", "-p", "*", "--wide"]])
    def test_no_text_is_a_formula(self, cli, shape):
        text = "=1+1;@x\n+cmd\x1b"
        train("r", [{text: -1}], name=text, notes=text, tags=[text], config={text: text})
        raw = cli("export", *shape).raw
        assert "\x1b" not in raw
        for delimiter in ",;":
            cells = [
                cell for line in csv.reader(io.StringIO(raw), delimiter=delimiter) for cell in line
            ]
            assert not [cell for cell in cells if cell.strip().startswith(tuple("=+@"))]

    def test_a_file_that_cannot_be_made_is_named(self, cli, monkeypatch):
        def refuse(path, flags, mode):
            raise PermissionError(13, "Permission denied", path)

        train("r")
        monkeypatch.setattr("hub.journal.disk.opener", refuse)
        errors = cli("export", "r", "-o", "r.csv", code=2).errors
        assert "Cannot write r.csv: Permission denied." in errors

    def test_a_failed_export_leaves_the_file_as_it_was(self, cli, sweep, monkeypatch):
        monkeypatch.setitem(sys.modules, "pyarrow", None)
        Path("old.parquet").write_text("old")
        assert "hub-core[parquet]" in cli("export", "--summary", "-o", "old.parquet", code=2).errors
        assert Path("old.parquet").read_text() == "old"
