import argparse
import collections
import copy
import dataclasses
import enum
from pathlib import Path

import numpy as np
import pytest

import hub
from hub.capture.secrets import mask, unmask
from hub.testing import run_python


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


@pytest.mark.parametrize(
    "key",
    [
        "wandb_api_key",
        "s3_secret_key",
        "hub_token",
        "HF_TOKEN",
        "token",
        "password",
        "db.passwd",
        "apiKey",
        "APIKEY",
        "AWS_SECRET_ACCESS_KEY",
        "aws_access_key_id",
        "client-secret",
        "private_key",
        "Authorization",
        "credentials",
        "slack_token",
        "use_auth_token",
        "accessToken",
        "PGPASSWORD",
        "openai_key",
        "secret_key_base",
        "KAGGLE_KEY",
        "api_key_2",
        "db_pass",
        "token_hf",
    ],
)
def test_secrets_are_masked_at_any_depth(key):
    assert params({"a": {"b": [{key: "hunter2"}], key: "hunter2"}}) == {
        "a/b": [{key: "***"}],
        f"a/{key}": "***",
    }


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("eos_token", "END"),
        ("odd_token", "<|odd|>"),
        ("max_new_tokens", 5),
        ("pad_token_id", 0),
        ("num_experts_per_token", 2),
        ("tokenizer", "bert"),
        ("metric_key", "loss"),
        ("token_key", "input_ids"),
        ("num_key_value_heads", 8),
        ("use_auth_token", True),
        ("hub_token", None),
        ("author", "me"),
        ("forward_pass", "fast"),
        ("prompt", "Predict the next token: a"),
        ("repo", "ssh://git@host/x"),
        ("url", "https://host:8080/a@b"),
    ],
)
def test_look_alikes_are_not_masked(key, value):
    assert params({key: value}) == {key: value}


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgresql://me:p@ss@db/x", "postgresql://me:***@db/x"),
        ("https://h/x?a=1&token=abc&b=2", "https://h/x?a=1&token=***&b=2"),
        ("https://h/x?sv=1&sig=abc", "https://h/x?sv=1&sig=***"),
        ("run --lr 1 --api-key abc --x", "run --lr 1 --api-key *** --x"),
        ("Client(password='a b', port=1)", "Client(password=***, port=1)"),
        ('{"hub_token": "abc", "lr": 1}', '{"hub_token": ***, "lr": 1}'),
        ("postgresql://me:a/b@db/x", "postgresql://me:***@db/x"),
        ("https://0123456789abcdef0123@host", "https://***@host"),
        ("curl -H 'X: Bearer abc.def-1'", "curl -H 'X: Bearer ***'"),
        ("lr: 1\napi_key: abc", "lr: 1\napi_key: ***"),
        ([("api_key", "abc")], [["api_key", "***"]]),
        (
            {"wandb": {"key": "abc"}, "sort": {"key": "a"}},
            {"wandb": {"key": "***"}, "sort": {"key": "a"}},
        ),
        (["--hub_token", "a b", "--lr", "1"], ["--hub_token", "***", "--lr", "1"]),
        (["--password=a b", "db.password=c"], ["--password=***", "db.password=***"]),
        (["--use_auth_token", "--lr", "1"], ["--use_auth_token", "--lr", "1"]),
        (["--options=wandb.api_key=abc"], ["--options=wandb.api_key=***"]),
    ],
)
def test_secrets_inside_text_are_masked(text, masked):
    assert mask(text) == masked


def test_a_sync_fills_masks_from_its_own_environment_or_leaves_them_out():
    real = {"uri": "https://me:pw@host/a", "api_key": "k", "n": 1}
    assert unmask(mask(real), real) == real
    assert unmask(mask(real), {}) == {"uri": "https://host/a", "n": 1}


def test_a_secret_is_in_no_file_even_if_a_tracker_quotes_it(fakes):
    fakes.fault("stop")
    script = """
        import sys, hub
        config = {"wandb_api_key": "SECRET1", "s3": {"secret_key": "SECRET2"}, "argv": sys.argv}
        options = {"notebook": {"api_key": "SECRET3"}}
        with hub.init(id="r", config=config, report_to="notebook,other", options=options) as run:
            run.log({"x": 1})
    """
    done = run_python(script, "--hub_token", "SECRET4", "--password=SECRET5")
    assert "the key *** is refused" in done.stderr
    assert "Signing in with ***" in next(Path().rglob("notebook-*/courier.log")).read_text()
    assert fakes.calls("r", "open")[0][2] == len("SECRET3")
    assert fakes.calls("r", "params", "other")[0][0]["wandb_api_key"] == "***"
    assert [p for p in Path().rglob("*") if p.is_file() and b"SECRET" in p.read_bytes()] == []
