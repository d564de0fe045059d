"""``hub ls``, ``show``, ``compare``, ``export`` and ``plugins``, and what they have in common."""

import csv
import io
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import typer
from command_line import ids, row, strict, train
from rich.cells import cell_len

import hub
import hub.cli
from hub.journal import reader
from hub.testing import run_python

HUB = [sys.executable, "-m", "hub"]
NASTY = "[red]\x1b[5m\x1b]0;t\x07\x9b2J\u202e\r\n损失"


@pytest.fixture
def pair():
    for id, lr in (("aaa1", 0.1), ("bbb2", 0.5)):
        rows = [{"epoch": s, "train/loss": (1 - lr) ** s, "eval/acc": lr * s} for s in range(3)]
        train(id, rows, name=f"lr-{lr}", project="p", config={"lr": lr, "depth": 2}, tags=[id])


class TestLs:
    def test_it_gives_status_step_and_key_metrics(self, cli, pair):
        text = cli("ls").text
        assert row(text, "ID")[4:] == ["STEP", "train/loss", "eval/acc", "epoch", "UNDELIVERED"]
        assert row(text, "aaa1")[:3] == ["lr-0.1", "p", "finished"]
        assert row(text, "bbb2")[4:] == ["2", "0.25", "1", "2", "-"]

    def test_a_trainers_closing_mean_does_not_take_the_place_of_its_losses(self, cli):
        train("r", [{"train/loss": 1}, {"eval/loss": 2, "eval/acc": 1}, {"train/train_loss": 3}])
        assert row(cli("ls").text, "ID")[5:8] == ["train/loss", "eval/acc", "eval/loss"]

    def test_filters_and_order(self, cli, pair):
        run = hub.init(id="c", group="g", report_to="none")
        run.log({"eval/acc": math.nan})
        run.finish("failed")
        for arguments, expected in {
            "": "aaa1 bbb2 c",
            "-r": "c bbb2 aaa1",
            "-n 2": "bbb2 c",
            "-n 1 --project p": "bbb2",
            "--status failed": "c",
            "--status running": "",
            "--group g": "c",
            "--tag aaa1": "aaa1",
            "--sort train/loss": "bbb2 aaa1 c",
            "--sort eval/acc -r": "bbb2 aaa1 c",
        }.items():
            assert ids(cli("ls", "--json", *arguments.split())) == expected.split(), arguments

    def test_a_sort_pattern_that_fills_the_columns_brings_no_others(self, cli):
        train("r", [{f"{section}/{key}": 1 for section in ("eval", "train") for key in "abcd"}])
        titles = row(cli("ls", "--sort", "eval/*").text, "ID")
        assert [title for title in titles if "/" in title] == [f"eval/{key}" for key in "abcd"]

    def test_a_file_that_was_held_back_shows_with_its_reason(self, cli, fakes):
        Path("model").write_text("weights")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HUB_OFFLINE", "1")
            with hub.init(id="r", report_to="notebook") as run:
                run.log_artifact("model", copy=False)
        cli("sync", code=1)
        assert cli("ls").text.endswith("notebook held data\n")
        assert "needs --outside-files" in cli("show", "r").text
        (tracker,) = strict(cli("ls", "--json"))[0]["trackers"]
        assert (tracker["delivered"], tracker["bytes_behind"]) == (False, 0)
        assert ["needs --outside-files" in reason for reason in tracker["held"]] == [True]

    def test_every_metric_has_its_last_value_and_a_journal_is_read_once(self, cli, monkeypatch):
        run = train("r", [{"early": 7, "nan": float("nan")}] + [{"loss": s} for s in range(20_000)])
        decoded, decode = [], reader.decode
        monkeypatch.setattr(reader, "decode", lambda *a: decoded.append(1) or decode(*a))
        (run.dir / "summary.index").write_text("damaged")
        for _ in range(2):
            decoded.clear()
            (listed,) = strict(cli("ls", "--json"))
            assert listed["metrics"] == {"loss": 19_999, "early": 7, "nan": "NaN"}
            assert (listed["step"], listed["dir"]) == (20_000, str(run.dir))
        assert len(decoded) < 50
        hub.init(id=run.id, resume=True, from_step=10, report_to="none").finish()
        assert strict(cli("ls", "--json"))[0]["metrics"]["loss"] == 9

    def test_no_runs_is_said_beside_the_output(self, cli):
        assert (cli("ls").raw, strict(cli("ls", "--json"))) == ("", [])
        assert "HUB_DIR" in cli("ls").errors

    def test_what_is_undelivered_shows_until_the_printed_sync_is_run(self, cli, fakes, monkeypatch):
        monkeypatch.setenv("HUB_OFFLINE", "1")
        train("r", [{"x": 1}], report_to="notebook")
        monkeypatch.delenv("HUB_OFFLINE")
        assert re.search(r"notebook \d+ B$", cli("ls").text)
        assert "1 run not fully delivered" in cli("ls", columns=80).text
        cli(*re.search(r"Send the rest: hub (.*)", cli("show", "r").text)[1].split())
        assert row(cli("ls").text, "r")[-1] == "-"
        assert row(cli("show", "r").text, "notebook")[:4] == ["up", "to", "date", "cat"]
        assert strict(cli("ls", "--json"))[0]["trackers"][0]["delivered"]


class TestShow:
    def test_it_gives_params_summary_and_curves(self, cli, pair):
        text = cli("show", "bbb2").text
        assert text.startswith("lr-0.5  finished  step 2")
        assert row(text, "lr") == ["0.5"]
        assert row(text, "train/loss") == ["0.25", "0.25", "1", "2", "3"]
        assert re.search(r"^train/loss +eval/acc$", text, re.MULTILINE)
        assert re.search(r"0\.25┤ +[\u2801-\u28ff]+│", text)

    def test_a_run_is_named_by_prefix_name_or_path_and_is_by_default_the_newest(self, cli, pair):
        for name in (["bb"], ["lr-0.5"], ["hub_runs/bbb2/"], []):
            assert strict(cli("show", *name, "--json"))["id"] == "bbb2"

    def test_json_agrees_with_read_run_after_a_resume(self, cli):
        train("r", [{"x": s} for s in range(9)], config={"lr": 1, "clip": math.inf})
        with hub.init(id="r", resume=True, from_step=3, config={"lr": 2}, report_to="none") as run:
            run.log({"x": math.nan}, 4)
            run.log({"x": -1, "note": "hi"}, 5)
        data = strict(cli("show", "r", "--json"))
        assert (data["attempts"], data["step"]) == (2, 5)
        assert data["params"] == {"lr": 2, "clip": "Infinity"}
        points = len(hub.read_run("r").history("x"))
        summary = {"last": -1, "step": 5, "min": -1, "max": 3, "points": points, "non_finite": 1}
        assert data["metrics"] == {"x": summary}
        assert [(o["kind"], o["key"], o["latest"]) for o in data["other"]] == [
            ("text", "note", "hi")
        ]
        assert "x is first NaN or infinite at step 4." in cli("show", "r").text

    def test_one_spike_in_a_long_run_is_drawn_where_it_was(self, cli):
        train("r", ({"loss": 50 if step == 15_000 else 1} for step in range(20_000)))
        top = re.search(r" 50\+(.*)\|", cli("show", "r", encoding="ascii").text)[1]
        assert top.count("*") <= 2
        assert top.index("*") / len(top) == pytest.approx(0.75, abs=0.03)

    @pytest.mark.parametrize(
        "values",
        [[1], [2, 2], [math.nan], [1.7e308, -1.7e308], [5e-324, 0], [1.797e308, 1], [1, 1 + 2e-16]],
    )
    def test_odd_curves_are_drawn(self, cli, values):
        with hub.init(id="r", report_to="none") as run:
            for step, value in zip((-(2**63) + 1, 2**63 - 1), values, strict=False):
                run.log({"x": value}, step)
        for scale in ([], ["--log"]):
            text = cli("show", "r", "-m", "x", *scale, columns=80).text
            assert re.search("Nothing" if math.isnan(values[0]) else "[\u2801-\u28ff]", text)

    def test_the_middle_of_a_log_scale_is_the_geometric_mean(self, cli):
        train("r", [{"loss": 100}, {"loss": 1}])
        assert re.findall(r"(\S+)┤", cli("show", "r", "--log").text) == ["100", "10", "1"]

    def test_a_terminal_gets_a_selection_and_all_and_a_pipe_get_everything(self, cli):
        config = {f"p{i}": i for i in range(30)} | {"long": "v" * 300}
        train("r", [{f"m{i}": 1 for i in range(20)} | {"loss": 1}], config=config)
        text = cli("show", "r", columns=80).text
        assert re.findall(r"and (\d+) more", text) == ["7", "9"]
        assert row(text, "loss")
        for text in (cli("show", "r").text, cli("show", "r", "--all", columns=80).text):
            assert row(text, "long") == ["v" * 300]
            assert row(text, "m19")

    @pytest.mark.parametrize("columns", [None, 80])
    def test_follow_keeps_up_across_a_resume_and_ends_with_the_run(self, cli, monkeypatch, columns):
        runs = [hub.init(id="r", report_to="none")]

        def resume():
            runs[0].finish("failed")
            runs.append(hub.init(id="r", resume=True, from_step=1, report_to="none"))
            runs[1].log({"loss": 3}, 2)

        script = [
            lambda: runs[0].log({"loss": 5}, 1),
            lambda: runs[0].log({"loss": 77}, 2),
            resume,
            lambda: (runs[1].log({"loss": 2}, 3), runs[1].finish()),
        ]
        monkeypatch.setattr("hub.cli.show.time", SimpleNamespace(sleep=lambda _: script.pop(0)()))
        text = cli("show", "r", "-f", "-m", "loss", columns=columns).text
        live, final = text.split("r  finished")
        assert row(final, "loss")[:5] == ["2", "2", "5", "3", "3"]
        if columns:
            assert re.findall(r"^loss +(\d+) ", live, re.MULTILINE) == ["5", "77", "3"]
            assert live.count("Following.") == 4
            assert "\x1b[?1049l" in live  # The terminal is given back.
        else:
            assert re.findall(r"step (\d) +loss=(\d+)", live) == [
                ("1", "5"),
                ("2", "77"),
                ("2", "3"),
                ("3", "2"),
            ]


class TestCompare:
    def test_it_gives_differing_params_last_metrics_and_overlaid_curves(self, cli, pair):
        text = cli("compare", "aaa1", "lr-0.5").text
        assert row(text, "lr") == ["0.1", "0.5"]
        assert "depth" not in text
        assert row(text, "train/loss") == ["0.81", "0.25"]
        assert text.endswith("* lr-0.1   o lr-0.5\n")
        curves = "".join(re.findall(r"[│┤](.*?)│", text))
        assert {"*", "o"} <= set(curves)
        coloured = cli("compare", "aaa1", "bbb2", columns=80).raw
        assert len(set(re.findall("(\x1b\\[[\\d;]*m)[\u2801-\u28ff]", coloured))) == 2

    def test_params_differ_by_type_and_presence_and_nan_equals_nan(self, cli):
        train("a", config={"nan": math.nan, "text": "1", "flag": True, "null": None})
        train("b", config={"nan": math.nan, "text": 1, "flag": 1})
        differing = strict(cli("compare", "a", "b", "--json"))["differing_params"]
        assert differing == ["text", "flag", "null"]
        text = cli("compare", "a", "b").text
        assert (row(text, "text"), row(text, "null")) == (['"1"', "1"], ["null", "-"])

    def test_many_runs_of_one_name_all_appear(self, cli):
        runs = [train(f"trial-number-{i}", [{"x": 0}, {"x": i}], name="same") for i in range(12)]
        text = cli("compare", *(run.dir for run in runs), columns=80).text
        assert max(map(cell_len, text.splitlines())) <= 80
        assert all(f"● {run.id} " in text for run in runs)
        last = [
            word for line in re.findall(r"^x  (.*)", text, re.MULTILINE) for word in line.split()
        ]
        assert last == [str(i) for i in range(12)]


class TestExport:
    def test_csv_reads_back_exactly(self, cli):
        values = [0.1 + 0.2, -1e-300, math.inf, -math.inf, math.nan]
        train("r", [{'损失, "a"': value} for value in values])
        text = cli("export", "r", encoding="cp1252").raw
        frame = pd.read_csv(io.StringIO(text), converters={"time": float, "value": float})
        assert pd.read_csv(io.StringIO(text))["value"].dtype == float
        frame["time"] = pd.to_datetime(frame["time"], unit="s", utc=True)
        pd.testing.assert_frame_equal(frame, hub.read_run("r").to_pandas(), check_exact=True)

    def test_wide_joins_a_steps_calls_and_overwrites_nothing(self, cli):
        with hub.init(id="r", report_to="none") as run:
            for step, values in ((0, {"a": 1}), (0, {"time": 2}), (0, {"a": 3}), (1, {"a": 4})):
                run.log(values, step)
        lines = [
            [s, *rest] for s, _, *rest in csv.reader(cli("export", "r", "--wide").raw.splitlines())
        ]
        assert lines == [
            ["step", "a", "time (metric)"],
            ["0", "1.0", "2.0"],
            ["0", "3.0", ""],
            ["1", "4.0", ""],
        ]

    @pytest.mark.parametrize("shape", [[], ["--wide"]])
    def test_no_key_is_a_formula(self, cli, shape):
        keys = ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "a;=1+1", 'a;"=1"', "\uff1d1"]
        train("r", [dict.fromkeys(keys, 1)])
        text = cli("export", "r", *shape).raw
        assert "'=1+1" in text
        for delimiter in ",;":
            for line in csv.reader(text.splitlines(), delimiter=delimiter):
                assert not any(cell.strip().startswith(tuple("=+-@\uff1d")) for cell in line)

    def test_json_lines_keep_keys_and_can_be_narrowed(self, cli):
        train("r", [{NASTY: math.nan, "x[0]": 1}, {"x[0]": 2}])
        train("r", resume=True, from_step=0)

        def values(*arguments):
            lines = cli("export", "r", "--format", "jsonl", *arguments).raw.splitlines()
            return [json.loads(line)["values"] for line in lines]

        assert values() == [{NASTY: "NaN", "x[0]": 1}]
        assert values("--abandoned", "-m", "x[0]") == [{"x[0]": 1}, {"x[0]": 2}]


class TestPlugins:
    def test_each_is_ready_or_says_why_not(self, cli, fakes):
        fakes.add("broken", source="print('noise'); raise ImportError('no [b]sdk')")
        source = """
            class Plugin:
                @hub.hookimpl
                def hub_check(self):
                    return hub.Unavailable("no key \\x1b[2J", "Log in.")
        """
        fakes.add("locked", source=source)
        rows = {each["name"]: each for each in strict(cli("plugins", "--json"))}
        assert (rows["notebook"]["ready"], rows["notebook"]["distribution"]) == (
            True,
            "hub-notebook",
        )
        assert (rows["nan_guard"]["kind"], rows["nan_guard"]["ready"]) == ("callback", True)
        assert (rows["locked"]["ready"], rows["locked"]["remedy"]) == (False, "Log in.")
        for columns in (None, 80):
            text = cli("plugins", columns=columns).text
            assert re.search(r"locked +hub-locked +0 +not ready\s+no key \\x1b\[2J. Log in.", text)
            assert "[b]sdk" in text

    def test_a_library_without_its_plugin_is_listed_with_the_remedy(self, cli, fakes, monkeypatch):
        catalog = {"tables": "pandas", "absent": "no_such_library"}
        monkeypatch.setattr("hub.discovery.catalog.TRACKERS", catalog)
        text = cli("plugins").text
        assert re.search(r"tables .* no plugin +pandas is installed.*pip install", text)
        assert "absent" not in text


@pytest.fixture
def nasty():
    for index in (1, 2):
        rows = [{NASTY: step, "loss" + NASTY * 9: step, "text" + NASTY: NASTY} for step in (1, 2)]
        texts = dict.fromkeys(("name", "project", "group", "notes"), f"{NASTY * 5}{index}")
        train(f"r{index}", rows, config={NASTY: [NASTY, index]}, tags=[NASTY], **texts)
    return [["ls"], ["show", "r1"], ["compare", "r1", "r2"]]


@pytest.mark.parametrize("columns", [None, 80])
@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_users_text_stays_text(cli, nasty, columns, encoding):
    commands = [*nasty, ["export", "r1"], ["export", "r1", "--wide"], ["show", "r1", "--all"]]
    for command in [*commands, *([*each, "--json"] for each in nasty)]:
        result = cli(*command, columns=columns, encoding=encoding)
        assert "[red]" in result.text, command
        assert "\x1b[5m" not in result.raw
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", result.text), command
        assert columns or result.raw == result.text


@pytest.mark.parametrize("columns", [60, 80, 120, 200])
def test_output_fits_the_terminal(cli, nasty, columns):
    for command in nasty:
        lines = cli(*command, columns=columns).text.splitlines()
        assert max(map(cell_len, lines)) <= columns, command


@pytest.mark.parametrize("variable", [("NO_COLOR", "1"), ("TERM", "dumb")])
def test_colour_can_be_turned_off(cli, pair, monkeypatch, variable):
    assert "\x1b[" in cli("show", columns=80).raw
    monkeypatch.setenv(*variable)
    assert "\x1b" not in cli("show", columns=80).raw


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("show aaa2", "Did you mean 'aaa1'?"),
        ("show .", "No run '.'"),
        ("show aaa1 -m train/los", "Did you mean 'train/loss'?"),
        ("show aaa1 --follow --json", "do not go together"),
        ("ls --sort nothing", "Logged: epoch, train/loss, eval/acc, lr, depth."),
        ("ls --status done", "finished"),
        ("compare aaa1 lr-0.1", "two different runs"),
        ("export aaa1 -m nothing", "No metric 'nothing'"),
        ("export aaa1 --format xlsx", "jsonl"),
        ("export aaa1 --format jsonl --wide", "--wide is for CSV"),
        ("new-plugin a --dir hub_runs/aaa1/run.json/a", "Not a directory"),
    ],
)
def test_a_mistake_gets_a_message_and_no_output(cli, pair, command, message):
    result = cli(*command.split(), code=2)
    assert message in result.errors
    assert result.raw == ""


@pytest.mark.parametrize(
    ("path", "contents", "code", "sign"),
    [
        ("run.json", b"{", 2, "Cannot read"),
        ("run.json", b'{"format": 99}', 2, "Upgrade hub-core"),
        ("run.json", b'{"tool": "another"}', 2, "Cannot read"),
        ("journal", b"", 2, "Not a directory"),
        ("journal", None, 0, "No metrics"),
        ("journal/*", b'\xff\0\n{"event":"metrics"}\n{"torn', 0, "2 damaged lines"),
        ("delivery/x-1/route.json", b"[]", 0, "Cannot read"),
    ],
)
def test_a_damaged_folder_is_explained_and_hides_no_other(cli, pair, path, contents, code, sign):
    folder = Path("hub_runs/aaa1")
    target = next(folder.glob(path), folder / path)
    shutil.rmtree(target, ignore_errors=True)
    if contents is not None:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(contents)
    assert "bbb2" in cli("ls", columns=80).text
    assert ids(cli("ls", "--json"))[-1] == "bbb2"
    shown = cli("show", "aaa1", columns=80, code=code)
    assert sign in shown.text + shown.errors
    cli("compare", "aaa1", "bbb2", code=code)
    cli("export", "aaa1", code=code)


def test_a_folder_that_cannot_be_opened_is_named(pair, monkeypatch, warnings_of_hub):
    def stat(path, real=os.stat, **arguments):
        if "aaa1/" in str(path):  # Permissions would not stop root.
            raise PermissionError(13, "Permission denied")
        return real(path, **arguments)

    Path("hub_runs/notes.txt").write_text("no run")
    monkeypatch.setattr(os, "stat", stat)
    assert [run.id for run in hub.list_runs()] == ["bbb2"]
    (warning,) = warnings_of_hub()
    assert "aaa1, which cannot be opened: Permission denied" in warning


@pytest.mark.parametrize("command", ["ls", "export aaa1"])
def test_a_closed_pipe_ends_it_quietly(pair, command):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*HUB, *command.split()], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


def test_ctrl_c_ends_following_quietly():
    with hub.init(report_to="none") as run:
        run.log({"x": 1})
        with subprocess.Popen(
            [*HUB, "show", "--follow"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # A shell starts background jobs, as these tests may be, with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            assert process.stdout.readline() == b"step 0  x=1\n"
            process.send_signal(signal.SIGINT)
            assert (process.stderr.read().strip(), process.wait()) == (b"", 130)


def test_listing_imports_nothing_heavy(pair):
    script = """
        import atexit, sys, typer  # Its older versions bring rich along.
        heavy = {"rich", "numpy", "pandas", "importlib_metadata"} - sys.modules.keys()
        from hub.cli import main
        atexit.register(lambda: print(heavy & sys.modules.keys()))
        main()
    """
    assert run_python(script, "ls").stdout.endswith("set()\n")


def test_version(cli):
    assert cli("--version").raw == f"hub {hub.__version__}\n"


def test_every_command_and_option_has_help_and_is_in_the_manual(cli):
    manual = (Path(__file__).parents[1] / "docs" / "cli.md").read_text("utf-8")
    for name, command in typer.main.get_command(hub.cli.make_app()).commands.items():
        section = manual.split(f"\n## hub {name}\n")[1].split("\n## ")[0]
        if "#picking-runs" in section:
            section += manual.split("\n## Picking runs\n")[1].split("\n## ")[0]
        help = cli(name, "--help").text
        for option in (o for p in command.params for o in p.opts if o.startswith("-")):
            assert option in help
            assert f"`{option}" in section, (name, option)


TRACE = """\
Traceback (most recent call last):
  File "train.py", line 9, in step
    loss.backward()
torch.OutOfMemoryError: CUDA out of memory
"""


@pytest.fixture
def every_kind():
    """A failed run, with hostile text wherever a user's can stand."""
    with hub.init(id="r", report_to="none") as run:
        run.log({"loss": 1.0, "note": "first"}, 1)
        run.log_text("note", NASTY, 2)
        run.log_table("t", [{"step": 7, "say": "=1+1\n-2"}], 1, append=True)
        run.log_table("t", [{"say": NASTY, NASTY: math.nan}], 2, append=True)
        run.log_table("t", [{"say": "abandoned"}], 9, append=True)
        run.log_video("clip", b"GIF89a", 1, caption=NASTY)
        run.log_html("page", "<p>", 2)
        run._recorder.record(hub.Git(time=run.info.created, commit="0" * 40))
    with hub.init(id="r", resume=True, from_step=2, report_to="none") as run:
        now = run.info.created
        run._recorder.record(
            hub.Git(time=now, commit="5f0c1e9a" * 5, branch=NASTY, dirty=True),
            hub.Versions(time=now, python="3.11.1", platform="Linux", packages={"torch": "2"}),
            hub.System(time=now, values={"cpu/percent": 10.0}),
            hub.System(time=now + 60, values={"cpu/percent": 40.0}),
            hub.Console(time=now, stream="stdout", text=f"epoch\t1\n{NASTY}\n"),
            hub.Traceback(
                time=now, type="torch.OutOfMemoryError", message="CUDA out of memory", text=TRACE
            ),
        )
        run.finish("failed")
    return run


def test_show_gives_the_failure_the_commit_and_system_use(cli, every_kind):
    text = cli("show", columns=100).text
    assert 'torch.OutOfMemoryError: CUDA out of memory\n  File "train.py", line 9' in text
    assert re.search(r"commit +5f0c1e9a5f on .*, with changes", text)
    assert re.search(r"cpu/percent +40 +25 +40", text)
    assert re.search(r"t +table +2 +2 rows", text)
    assert TRACE in cli("show", "--all").text
    assert "by seconds" in cli("show", "--system", columns=80).text
    data = json.loads(cli("show", "--json").text)
    assert data["system"] == {"cpu/percent": {"last": 40, "mean": 25, "max": 40}}
    assert (data["versions"]["packages"], data["console_lines"]) == ({"torch": "2"}, 3)
    record = hub.read_run("r")
    assert (record.git.dirty, record.traceback.text, record.console[:5]) == (True, TRACE, "epoch")
    hub.init(id="r", resume=True, report_to="none").finish()
    assert "OutOfMemory" not in cli("show").text
    assert record.traceback is None


def test_show_prints_the_console_a_text_a_table_and_the_files(cli, every_kind):
    assert cli("show", "--console", "--follow").text.startswith("epoch   1\n[red]\\x1b")
    assert cli("show", "--text", "note", "--step", 1).text == "first\n"
    titles, *rows = cli("show", "--table", "t").text.splitlines()
    assert (titles.split()[:2], rows[0].split(), len(rows)) == (
        ["step", "say"],
        ["7", r"=1+1\n-2"],
        2,
    )
    assert "say: =1+1\n  -2\n" in cli("show", "--table", "t", "--all").text
    _, line = cli("show", "--media", "-m", "p*", "--step", 2, columns=30).text.splitlines()
    assert line.split()[:3] == ["page", "2", "html"]
    assert Path(line.split()[3]).read_text() == "<p>"
    Path(line.split()[3]).unlink()
    assert "Cannot read" in cli("show", "--media").text


def test_export_reaches_every_kind(cli, every_kind):
    table = pd.read_csv(io.StringIO(cli("export", "r", "--table", "t").text))
    assert table.iloc[0, :3].tolist() == [1, 7, "'=1+1\n'-2"]
    assert (list(table)[:3], len(table)) == (["logged_step", "step", "say"], 2)
    lines = cli("export", "r", "--table", "t", "--format", "jsonl", "--abandoned").text.splitlines()
    assert [json.loads(line)["say"] for line in lines] == ["=1+1\n-2", NASTY, "abandoned"]
    system = pd.read_csv(io.StringIO(cli("export", "r", "--kind", "system", "-m", "cpu/*").text))
    assert system["value"].tolist() == [10, 40]
    (page,) = csv.DictReader(io.StringIO(cli("export", "r", "--kind", "html").text))
    assert (page["step"], Path(page["path"]).read_text()) == ("2", "<p>")
    lines = cli("export", "r", "--kind", "all", "--format", "jsonl").text.splitlines()
    logged = {hub.events.kind_of(event) for event in hub.read_run("r").logged(hub.events.Data)}
    assert {json.loads(line)["event"] for line in lines} == logged
    assert len(logged) == 10


@pytest.mark.parametrize("columns", [None, 60])
def test_no_kind_can_steer_the_terminal(cli, every_kind, columns):
    shown = ["", "--all", "--console", "--text note", "--table t", "--table t --all", "--media"]
    exported = ["--table t", *(f"--kind {kind}" for kind in hub.events.KINDS)]
    for command in [f"show r {each}" for each in shown] + [f"export r {each}" for each in exported]:
        result = cli(*command.split(), columns=columns)
        assert not re.search("[\x00-\x09\x0b-\x1f\x9b\u202e]", result.text), command
        assert "\x1b[5m" not in result.raw, command


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("show --text notes", "Did you mean 'note'"),
        ("show --table note", "No table 'note'"),
        ("show --media -m none", "No file 'none'"),
        ("show --console --json", "do not go together"),
        ("show --step 1", "--step goes with"),
        ("export r --kind sytem", "Did you mean 'system'"),
        ("export r --kind all", "--format jsonl"),
        ("export r --kind text -m none", "No key 'none'"),
        ("export r --kind text --wide", "for metrics"),
        ("export r --table t -m a", "does not go with"),
    ],
)
def test_a_mistake_about_a_kind_names_the_remedy(cli, every_kind, command, words):
    result = cli(*command.split(), code=2)
    assert (result.text, words in result.errors) == ("", True)
