"""The source `files`. Files of the real trainers are read in tests/frameworks and the plugins."""

import csv
import json
import math
import os
import tracemalloc
from pathlib import Path

import pytest
import yaml

import hub
from hub import limits
from hub.importing.files import search
from hub.testing import SourceContract


def write(path, text, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode(encoding))
    return path


def imported(place, **options):
    (report,) = hub.import_runs(place, source="files", source_options=options)
    return report, report.id and hub.read_run(report.id)


def points(run, **arguments):
    return [(r.step, *point) for r in run.rows(**arguments) for point in r.values.items()]


def save_state(folder, history, **fields):
    state = {"global_step": history[-1]["step"], "max_steps": 9, "log_history": history} | fields
    path = write(f"{folder}/trainer_state.json", json.dumps(state, indent=2, sort_keys=True))
    os.utime(path, (moment := 1e9 + len(list(Path().rglob("trainer_state.json"))), moment))


def losses(*steps, value=1.0):
    return [{"loss": value, "step": step} for step in steps]


class TestTrainerState(SourceContract):
    source = "files"
    keeps = ("name", "params")
    survives_a_move = False

    def write_run(self, run):
        names = {"train/loss": "loss", "eval/f1": "eval_f1"}
        history = [{names[k]: v for k, v in r.values.items()} | {"step": r.step} for r in run.rows]
        save_state(f"store/{run.name}", history, max_steps=0, trial_params=run.params)

    def grow_run(self, run, rows):
        run.rows += rows
        self.write_run(run)

    def cut_run(self, run):
        path = Path("store", run.name, "trainer_state.json")
        path.write_text(path.read_text().partition('"step": 7')[0])


class TestLightningCsv(SourceContract):
    source = "files"
    keeps = ("name", "params")
    survives_a_move = False
    sdk = "yaml"

    def write_run(self, run):
        write(f"store/{run.name}/hparams.yaml", yaml.dump(run.params))
        write(f"store/{run.name}/metrics.csv", "step,train_loss,val_f1\r\n")
        self.grow_run(run, run.rows)

    def grow_run(self, run, rows):
        with open(f"store/{run.name}/metrics.csv", "a", newline="") as file:
            cells = ([r.step, r.values["train/loss"], r.values.get("eval/f1")] for r in rows)
            csv.writer(file).writerows(cells)

    def cut_run(self, run):
        path = Path("store", run.name, "metrics.csv")
        path.write_bytes(path.read_bytes()[:-3])


def test_the_checkpoints_of_one_training_are_one_run():
    history = [
        {"loss": math.nan, "epoch": 0.5, "step": 1},
        {"eval_loss": 2, "epoch": 0.5, "eval_text": "hi", "eval_list": [1], "step": 1},
        *losses(2, 3),
    ]
    save_state("out/checkpoint-1", history[:2])
    report, run = imported("out/checkpoint-1/trainer_state.json")
    assert (run.name, run.status, run.text("eval/text")) == ("out", "killed", "hi")
    assert report.left_out == {"values that are neither a number nor a text": 1}
    save_state("out/checkpoint-3", history, max_steps=3)
    write("out/checkpoint-3/config.json", '{"hidden_size": 4}')
    write("out/checkpoint-3/training_args.bin", "never opened")
    report, _ = imported("out")
    assert (report.id, report.added["metrics"], run.status) == (run.id, 2, "finished")
    assert report.left_out["files of pickled training arguments"] == 1
    assert run.params == {"max_steps": 3, "hidden_size": 4}
    assert math.isnan(run.history("train/loss")[0].value)
    assert [points(run)[0], *points(run)[2:]] == [
        (1, "train/epoch", 0.5),
        (1, "eval/loss", 2),
        (2, "train/loss", 1),
        (3, "train/loss", 1),
    ]


def test_a_resume_from_an_earlier_checkpoint_and_another_training_in_one_folder():
    save_state("out/checkpoint-4", losses(1, 2, 3, 4))
    save_state("out/checkpoint-3", losses(1, 2) + losses(3, value=0.5))
    save_state("out/checkpoint-1", losses(1, value=7))
    save_state("same_seed", losses(1, 2))
    assert len(hub.import_runs(".")) == 3
    resumed, other, _ = hub.list_runs()
    assert [(step, value) for step, _, value in points(resumed)] == [(1, 1), (2, 1), (3, 0.5)]
    assert (len(points(resumed, abandoned=True)), len(points(other))) == (5, 1)


def test_a_state_without_a_history_is_named():
    write("out/trainer_state.json", '{"global_step": 5, "log_history": []}')
    assert "is empty" in imported("out")[0].problems[0]


@pytest.mark.parametrize("field", ["stateful_callbacks", "trial_params"])
def test_a_training_that_hub_tracked_is_not_imported_beside_itself(field):
    hub.init(id="r", report_to=[]).finish()
    save_state("out", losses(1), **{field: {"hub": {"id": "r"}}})
    assert imported("out")[0].outcome == "hub's own"


def loss_lines(*steps):
    return "".join(
        json.dumps({"data": {"epoch": None, "step": step, "value": at}, "name": "training_loss"})
        + "\n"
        for at, step in enumerate(steps)
    )


@pytest.mark.parametrize(
    ("steps", "kept"),
    [((1, 2, 3, 2, 3, 4), [0, 3, 4, 5]), ((5, 1, 6, 2, 7, 3), [0, 1, 2, 3, 4, 5])],
    ids=["a resume", "two runs in turns"],
)
def test_a_step_that_goes_back_in_a_loss_file(steps, kept):
    report, run = imported(write("losses.txt", loss_lines(*steps) + '{"foreign": 1}\n'))
    assert [point.value for point in run.history("train/loss")] == kept
    assert (report.problems, report.left_out) == ([], {"lines of another shape": 1})


PLAIN = "epoch,step,train_loss,val_é,note\n0,1,0.5,,\n0,1,,1234.5,=a\n1,2,-1e-05,NaN,\n"
GERMAN = PLAIN.replace(",", ";").replace(".", ",")
QUOTED = PLAIN.replace("0.5", '"0,5"').replace("1234.5", '"1234,5"')


@pytest.mark.parametrize(
    ("text", "encoding", "options"),
    [
        (PLAIN, "utf-8", {}),
        (PLAIN.replace("\n", "\r\n") + ",,,,\r\n\r\n", "utf-8-sig", {}),
        (PLAIN.replace(",", "\t"), "utf-16", {}),
        (PLAIN.replace("\n", "\r"), "utf-16-be", {}),
        (PLAIN.replace(",", ";"), "utf-8", {}),
        (PLAIN.replace(",,\n", "\n").replace("=a", "'=a").removesuffix("\n"), "utf-8", {}),
        (PLAIN.replace("0,1,", "0.0,1.0,"), "utf-8", {}),
        (GERMAN, "utf-8-sig", {}),
        (f"sep=;\n{GERMAN}", "cp1252", {"encoding": "cp1252"}),
        (QUOTED, "utf-8", {}),
        (PLAIN.replace(",", ":").replace("step", "n"), "utf-8", {"separator": ":", "step": "n"}),
    ],
    ids=range(11),
)
def test_csv_as_people_save_it_gives_the_same_run(text, encoding, options):
    report, run = imported(write("saved.csv", text, encoding), **options)
    assert (report.problems, run.name, run.text("note")) == ([], "saved", "=a")
    assert repr(points(run)) == repr(
        [
            *[(1, "train/epoch", 0.0), (1, "train/loss", 0.5), (1, "eval/é", 1234.5)],
            *[(2, "train/epoch", 1.0), (2, "train/loss", -1e-5), (2, "eval/é", math.nan)],
        ]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epoch,loss\n1,2\n", "from.step=NAME"),
        ("step,é\n1,2\n", "from.encoding=cp1252"),
        ("step,x\n1,0,5\n", "3 cells for 2 columns"),
        ("step;x\n1.000;0,5\n", "'1.000' is no plain whole number"),
        ("step;x\n1;0,5\n2;1.234\n", "'1.234' is no plain number"),
        ('step,x\n1,"1,234"\n', "from.decimal=,"),
        ("step,x\n1,50%\n", "without number formats"),
        ("step,x\n1,#NAME?\n", "no plain number"),
        ('step,x\n1,2\n2,"open\n', "no CSV"),
        ("step,x\n1,2\n2,0.12", "If it is whole, add one"),
        ("logged_step,step\n1,2\n", "from.table=KEY"),
        ("time,key,value\n1e9,a,1\n", "from.kind=params"),
        ("step" + ",x" * limits.KEYS_PER_CALL + "\n", "100,000 columns"),
    ],
    ids=range(13),
)
def test_csv_that_cannot_be_read_names_the_cause(text, cause):
    report, run = imported(write("saved.csv", text, "cp1252"))
    assert cause in report.problems[0]
    assert not run or len(points(run)) == 1


def test_a_column_time_is_a_metric_unless_it_holds_dates():
    _, run = imported(write("a.csv", "step,time,train_x,train/x,acc\n1,0.3,1,2,3\n"))
    assert run.summary == {"time": 0.3, "train_x": 1, "train/x": 2, "acc": 3}
    assert imported(write("ms.csv", "step,time\n1,1.7e12\n"))[1].summary == {"time": 1.7e12}
    _, run = imported(write("b.csv", "step,time,x\n1,2001-09-09T01:46:40Z,1\n"))
    assert run.history("x") == [(1, 1, 1e9)]


def test_hparams_become_plain_values_and_nothing_is_called():
    write("v/metrics.csv", "step,x\n1,1\n")
    hparams = """
        lr: 1.0e-05
        betas: !!python/tuple [0.9, 0.99]
        act: !!python/name:torch.relu ''
        data: !!python/object/apply:pathlib.PosixPath [/, data]
        args: !!python/object:argparse.Namespace {depth: 3}
        made: !!python/object/apply:os.mkdir [made]
    """
    write("v/hparams.yaml", hparams)
    assert imported("v")[1].params == {
        "lr": 1e-5,
        "betas": [0.9, 0.99],
        "act": "torch.relu",
        "data": "/data",
        "args/depth": 3,
        "made": "<os.mkdir>",
    }
    assert not Path("made").exists()


def test_aliases_in_hparams_cannot_multiply(monkeypatch):
    monkeypatch.setattr(limits, "KEYS_PER_CALL", 500)
    write("v/metrics.csv", "step,x\n1,1\n")
    lines = [f"a{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 9}]}}" for n in range(1, 20)]
    write("v/hparams.yaml", "\n".join(["a0: &a0 {x: 1}", *lines]))
    assert imported("v")[1].params["a0/x"] == 1


@pytest.mark.parametrize(
    ("name", "text", "limit"),
    [
        ("hparams.yaml", "a: " + "[" * 5_000, "32 levels"),
        ("hparams.yaml", "#" * (limits.YAML_BYTES + 1), "256 KiB"),
        ("trainer_state.json", '{"log_history": [' + "[" * 10**5, "32 levels"),
        ("training_logs.jsonl", '{"a": ' * 10**5, "32 levels"),
        ("a.jsonl", '{"step": 1, "time": ' + '{"a": ' * 40 + "1" + "}" * 41, "32 levels"),
        ("trainer_state.json", None, "256 MiB"),
        ("training_logs.jsonl", None, "16 MiB"),
        ("metrics.csv", None, "16 MiB"),
    ],
    ids=range(8),
)
def test_huge_or_deep_input_is_refused_at_its_limit(name, text, limit):
    write("v/metrics.csv", "step,x\n1,1\n")
    write(path := f"v/{name}", text or "")
    if text is None:
        os.truncate(write(path, "sparse"), 2**33)
    (problem,) = (problem for report in hub.import_runs("v") for problem in report.problems)
    assert f"the limit of {limit}" in problem


def test_a_long_csv_takes_no_more_memory_than_a_short_one():
    def peak(rows):
        path = write(f"{rows}.csv", "step,x\n" + "".join(f"{n},0.5\n" for n in range(rows)))
        tracemalloc.start()
        try:
            assert imported(path)[0].added == {"metrics": rows}
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4_500) * 1.3 > peak(13_500)


def test_no_link_leads_out_of_the_place():
    write("private/metrics.csv", "step,x\n1,1\n")
    Path("tree/a").mkdir(parents=True)
    Path("tree/a/metrics.csv").symlink_to(Path("private/metrics.csv").absolute())
    Path("tree/b").symlink_to(Path("private").absolute())
    Path("tree/loop").symlink_to(".")
    report, run = imported("tree")
    assert (run, "leads out of" in report.problems[0]) == (None, True)


def test_a_tree_gives_its_runs_and_no_data_set():
    write("tree/a/version_0/metrics.csv", "step,x\n1,1\n")
    write("tree/b/version_0/metrics.csv", "step,x\n1,1\n")
    write("tree/b/training_logs.jsonl", "")
    write("tree/export.csv", "step,time,key,value\n1,1000000000.5,x,1\n")
    write("tree/data/train.csv", "step,label\n1,1\n")
    write("tree/data/train.jsonl", '{"text": "a"}\n')
    for _ in range(2):  # The second time, hub's own folder lies in the tree.
        names = [report.name for report in hub.import_runs("tree", dir="tree/hub_runs")]
        assert sorted(names) == ["a/version_0", "b/version_0", "export"]


def test_a_file_that_cannot_be_listed_stops_no_other():
    line = {"data": {"step": 1, "value": 1, "timestamp": "9999-12-31T23:59:59"}, "name": "x"}
    write("tree/a/training_logs.jsonl", json.dumps(line) + "\n")
    write("tree/b/trainer_state.json", "[]")
    write("tree/c/metrics.csv", "step,x\n1,1\n")
    assert "c" in [report.name for report in hub.import_runs("tree") if report.added]


def test_recognition_gives_up_on_a_large_tree_but_listing_does_not(monkeypatch):
    monkeypatch.setattr(search, "_QUICK_FOLDERS", 3)
    write("tree/a/b/c/metrics.csv", "step,x\n1,1\n")
    with pytest.raises(hub.SourceError, match="Name one with --from"):
        hub.import_runs("tree")
    assert imported("tree")[0].added == {"metrics": 1}


def test_a_place_that_two_sources_recognise_asks_for_a_choice(fakes):
    fakes.add("ledger", "ledger:Source", group="hub.sources")
    write("v/metrics.csv", "step,x\n1,1\n")
    write("v/r.ledger", "")
    with pytest.raises(hub.SourceError, match=r"files and ledger\. Choose with --from"):
        hub.import_runs("v")
