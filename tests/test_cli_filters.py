"""Picking runs: ``--where``, ``--sort`` and ``--top``."""

import math
import os

import pytest
from command_line import ids, row, strict, train
from hypothesis import given, settings
from hypothesis import strategies as st

import hub
from hub.journal import reader
from hub.query.conditions import Condition
from hub.query.fields import Fields
from hub.query.latest import read_latest

SWEEP = {
    "a": ({"lr": 0.1, "opt": {"name": "sgd"}, "amp": True, "n": 2**62 + 1}, [3, 0.1, 2]),
    "b": ({"lr": "1e-3", "opt": {"name": "adam w"}, "amp": "True", "name": "x"}, [3, 1]),
    "c": ({"lr": 0.1 * 3e-3, "opt": {"name": "adam"}, "amp": False, "n": 2**62}, [0.5, math.nan]),
    "d": ({"lr": "auto"}, []),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    dir = tmp_path_factory.mktemp("sweep")
    for id, (config, losses) in SWEEP.items():
        rows = [{"loss": loss, "eval/acc": 1 / loss, "lr": 7} for loss in losses]
        about = {"tags": ["best", "x"], "group": "g"} if id == "b" else {}
        train(id, rows, config=config, dir=dir, name=f"try-{id}", capture=False, **about)
    hub.init(id="d", resume=True, dir=dir, report_to="none", capture=False).finish("failed")
    return dir


@pytest.fixture
def ls(cli, folder, monkeypatch):
    monkeypatch.setenv("HUB_DIR", str(folder))
    return lambda *arguments, **how: cli("ls", *arguments, **how)


@pytest.mark.parametrize(
    ("condition", "expected"),
    {
        "lr>5e-4": "ab",
        "lr = 0.001": "b",
        "lr == 3e-4": "c",
        "lr > 3e-4": "ab",
        "lr = '0.001'": "",
        "lr != 0.1": "bcd",
        "1e-4 < lr <= 1e-3": "bc",
        "metrics.lr = 7": "abc",
        f"n = {2**62}": "c",
        "amp = true": "ab",
        "amp != true": "c",
        "opt/name = 'adam w'": "b",
        "opt/name ~ adam*": "bc",
        "opt/name !~ adam*": "a",
        "opt/name in (sgd, adam)": "ac",
        "lr not in [0.1, auto]": "bc",
        "loss < 1.5": "b",
        "not loss < 1.5": "acd",
        "loss = nan": "c",
        "min(loss) < 1": "ac",
        "max(eval/acc) >= 10": "a",
        "has loss": "abc",
        "not has group": "acd",
        "group = none": "acd",
        "tag = best": "b",
        "tag != best": "acd",
        "status = failed": "d",
        "name = try-a or params.name = x": "ab",
        "step >= 2": "a",
        "created > 2020-01-01": "abcd",
        "2020-01-01 < created < 2021-01-01T12:00": "",
        "id = a or id = b AND loss > 5": "a",
        "(id = a or id = b) and loss > 1": "a",
    }.items(),
)
def test_conditions(ls, condition, expected):
    assert "".join(ids(ls("--where", condition, "--json"))) == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    {
        "--sort loss": "bacd",
        "--sort loss -r": "abdc",
        "--sort loss -n 1": "b",
        "--sort loss --top 4": "ba",
        "--sort loss --top 4 -r": "ab",
        "--sort min(loss) --top 2": "ac",
        "--sort eval/acc": "abcd",
        "--sort eval/acc --top 1": "b",
        "--sort eval/acc --top 1 -r": "b",
        "--sort last(eval/acc) --top 1": "a",
        "--sort max(eval/acc)": "acbd",
        "--sort params.lr": "cbad",
        "--sort opt/name -r": "abcd",
        "-w lr>1e-4 -w amp=true -n 1": "b",
    }.items(),
)
def test_order(ls, arguments, expected):
    assert "".join(ids(ls(*arguments.split(), "--json"))) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    {
        ("-w", "los<1"): "No param or metric 'los'. Did you mean 'loss'?",
        ("-w", "acc>1"): "Did you mean 'eval/acc'?",
        ("-w", "min(amp)>1"): "No metric 'amp'.",
        ("-w", "lr"): "the shell takes > and <",
        ("-w", "lr >"): "at its end, it needs a value",
        ("-w", "lr > big"): "lr needs a number here, not 'big'",
        ("-w", "lr>1 && amp=true"): "Write 'and'",
        ("-w", "lr>1 amp=true"): "at 'amp=true', it needs 'and' or 'or'",
        ("-w", "(lr>1"): "it needs ')'",
        ("-w", "name = 'a"): "Close the quote",
        ("-w", "status = faild"): "Did you mean 'failed'?",
        ("-w", "created > monday"): "is no date",
        ("-w", "(" * 5000): "nested too deeply",
        ("-w", "open('made')"): "No param or metric 'open(made)'",
        ("--param", "opt.name"): "No param 'opt.name'. Did you mean 'opt/name'?",
        ("--sort", "max(los)"): "No metric 'los'. Did you mean 'loss'?",
        ("--top", "3"): "--top needs --sort",
    }.items(),
)
def test_mistakes(ls, arguments, message):
    assert message in ls(*arguments, code=2).errors
    assert not os.path.exists("made")


def test_a_key_that_only_other_runs_have_is_no_mistake(ls):
    assert ids(ls("--status", "failed", "-w", "not has loss", "--json")) == ["d"]
    assert ids(ls("-n", 1, "-m", "loss", "-p", "amp", "--json")) == ["d"]
    assert not ls("--status", "failed", "-w", "tag != best").errors
    assert "Did you mean 'loss'?" in ls("--status", "killed", "-w", "los<1", code=2).errors
    assert "None has the tag 'bets'. Did you mean 'best'?" in ls("--tag", "bets").errors


def test_a_number_is_compared_with_the_key_that_has_numbers(cli):
    for id, loss in (("a", 1), ("b", 3)):
        train(id, [{"loss": loss, "metrics/mAP50(B)": loss}], config={"loss": "focal"})
    for condition, expected in {
        "loss < 2": "a",
        "2 < loss": "b",
        "loss = 3": "b",
        "loss = focal": "ab",
        "params.loss < 2": "",
        "metrics/mAP50(B) < 2": "a",
        "max(metrics/mAP50(B)) > 2": "b",
    }.items():
        assert "".join(ids(cli("ls", "-w", condition, "--json"))) == expected, condition


def test_the_best_by_a_score_is_its_highest(cli):
    scores = (
        "metrics/mAP50(B) bbox/AP75 eval/exact_match eval/matthews_correlation eval/pearson pass@1"
        " ndcg@10 rollout/ep_rew_mean valAcc val/mIoU eval/sacrebleu bleu4 win_rate top5 val_acc@1"
    )
    others = "top1_error reward_kl score_mse dice_loss eval/wer forward_pass_ms"
    keys = dict.fromkeys(scores.split(), "high") | dict.fromkeys(others.split(), "low")
    for id, value in (("low", 1), ("high", 2)):
        train(id, [dict.fromkeys(keys, value)])
    for key, best in keys.items():
        assert ids(cli("ls", "--sort", key, "--top", 1, "--json")) == [best], key
    said = cli("tag", "--sort", "valAcc", "--top", 1, "--add", "best").errors
    assert "The 1 highest of 2 by valAcc." in said


WORDS = "lr loss tag created step min has not and or in ( ) [ , = < >= ~ 1 nan 1e999 ' x *"


def test_any_text_is_a_condition_or_a_clear_mistake(folder):
    runs = [read_latest(record) for record in hub.list_runs(folder)]

    @settings(max_examples=300, deadline=None, database=None)
    @given(st.lists(st.sampled_from(WORDS.split()), max_size=6).map(" ".join) | st.text(max_size=9))
    def check(text):
        try:
            condition = Condition(text, Fields(runs))
        except hub.UsageError:
            return
        assert {condition.holds(run) for run in runs} <= {True, False}

    check()


def test_the_keys_that_are_named_are_shown(ls):
    arguments = "-w", "lr>5e-4", "-p", "opt/*", "--sort", "min(loss)", "-m", "lr"
    text = ls(*arguments).text
    assert row(text, "ID")[5:-1] == ["opt/name", "params.lr", "metrics.lr", "min(loss)"]
    assert row(text, "a")[5:-1] == ["sgd", "0.1", "7", "0.1"]
    first, _ = strict(ls(*arguments, "--json"))
    assert first["params"] == {"opt/name": "sgd", "lr": 0.1}
    assert first["metrics"] == {"lr": 7, "min(loss)": 0.1}
    differing = strict(ls("-w", "id in (a, b)", "--differing", "--json"))[0]["params"]
    assert list(differing) == ["lr", "opt/name", "n"]
    assert "The 2 highest of 4 by eval/acc." in ls("--sort", "eval/acc", "-n", 2, columns=80).text
    assert "Did you mean 'best'?" in ls("-w", "tag != bets").errors


def test_filters_read_no_more_than_a_plain_list(ls, monkeypatch):
    decoded, decode = [], reader.decode
    ls()
    monkeypatch.setattr(reader, "decode", lambda *a: decoded.append(1) or decode(*a))
    ls()
    plain = len(decoded)
    ls("-w", "lr>0 or min(loss)<1", "-d", "--sort", "max(loss)", "--top", 2)
    assert len(decoded) <= 2 * plain
