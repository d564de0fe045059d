"""Secrets and their look-alikes. Every key here is made up."""

import json
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest

import hub
from hub.capture.secrets import mask, unmask
from hub.errors import describe
from hub.testing import run_python
from hub.training import Lifecycle, Setup

HEX = "3f9a1c7e5b2d4086af13c9e7d5b20468ace13579"
MIXED = "q7Rk2LmZ9xTb4VnC8sWd1YhF6gJp3AeU0oKi"
BASE_64 = "/Jalr7UtnFEMI/K7MDENG/bPxRfiCY3xAmPLEkeY"
JWT = f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{MIXED}"

SECRET_NAMES = """
    password db.passwd PGPASSWORD DB_PASSWORD_PROD password_for_replica adminPassword2 passphrase
    pass db_pass DBPASS smtp_pw pwd MYSQL_PWD secret client-secret secret_key_base s3_secret_key
    AWS_SECRET_ACCESS_KEY aws_access_key_id JWT_SECRET_STAGING secrets.prod credentials creds
    credentials/user apiKey APIKEY api_key_2 API_KEY_PROJECT_A x-api-key wandb_api_key wandb.key
    WANDBKEY openai_key openai_prod_key key_openai AZURE_OPENAI_KEY azure_storage_key KAGGLE_KEY
    private_key encryption_key s3_key token TOKEN_PROD hub_token HF_TOKEN HF_TOKEN_WRITE HFTOKEN
    token_hf slack_token use_auth_token accessToken AWS_SESSION_TOKEN github_token_for_releases
    push_to_hub_token telegram_token GITHUB_PAT SLURM_JWT jwt_prod SLACK_WEBHOOK_URL webhook
    Authorization basic_auth Cookie session_cookie AZURE_STORAGE_CONNECTION_STRING db_conn_str
"""

# A value, and what is stored of it. `...` means all of it.
TABLE = [
    *(({name: "hunter2"}, {name: "***"}) for name in SECRET_NAMES.split()),
    # Names that the value decides.
    ({"key": HEX, "DATADOG_KEY": MIXED}, {"key": "***", "DATADOG_KEY": "***"}),
    ({"s3_key": BASE_64}, {"s3_key": "***"}),
    ({"api_key_env": HEX}, {"api_key_env": "***"}),
    ({"password": 1234, "auth": ["me", "pw"]}, {"password": "***", "auth": "***"}),
    ({"api_keys": ["a", "b"], "api_tokens": ["a"]}, {"api_keys": "***", "api_tokens": "***"}),
    ({"wandb": {"key": "abc"}}, {"wandb": {"key": "***"}}),
    ({"s3_key": "data/train.parquet", "ssh_key": "~/.ssh/id_rsa", "PWD": "/home/ada"}, ...),
    ({"cache_key": HEX, "commit": HEX, "sort": {"key": "a"}}, ...),
    ({"model_key": "MobileNetV3LargeBackbone", "s3_key": "Data/TrainSet/PartOneFinal"}, ...),
    # Words of machine learning.
    ({"dataset.hf.text_key": "body", "dataset": {"hf": {"text_key": "body"}}}, ...),
    ({"metric_key": "loss", "token_key": "input_ids", "label_key": "y", "monitor_key": "f1"}, ...),
    ({"num_key_value_heads": 8, "key_dim": 64, "rng_key": 42, "ignore_keys": ["past"]}, ...),
    ({"eos_token": "END", "odd_token": "<|odd|>", "word_token": "|", "pool_token": "cls"}, ...),
    ({"initializer_token": "toy", "token_pooling": "attention", "stop_tokens": ["END"]}, ...),
    ({"max_new_tokens": 5, "pad_token_id": 0, "num_experts_per_token": 2, "tokens": "2T"}, ...),
    ({"tokenizer": "bert", "author": "me", "forward_pass": "fast", "secretary": "Bo"}, ...),
    ({"use_auth_token": True, "hub_token": None, "password": ""}, ...),
    ({"label2id": {"B-PASSWORD": 3, "cookie": 4, "secret": 5, "api_key": 6}}, ...),
    ({"secret_bits": 100, "lambda_secret": 1.5, "secret_encoder": {"act": "gelu"}}, ...),
    # Names that tell about a secret.
    ({"password_file": "pw.txt", "secret_name_prod": "db", "api_key_env": "MY_KEY"}, ...),
    ({"jwt_algorithm": "HS256", "auth_backend": "ldap", "webhook_timeout": 5}, ...),
    ({"token_url": "https://host/token", "HF_TOKEN_PATH": "/run/token"}, ...),
    # Records, pairs and command lines.
    ([{"name": "WANDB_API_KEY", "value": "abc"}], [{"name": "WANDB_API_KEY", "value": "***"}]),
    ([{"Key": "DB_PASSWORD", "Value": "abc"}], [{"Key": "DB_PASSWORD", "Value": "***"}]),
    ([{"name": "EPOCHS", "value": "3"}, {"key": "lr", "value": 0.1}], ...),
    ([["api_key", "abc"], ["lr", 1]], [["api_key", "***"], ["lr", 1]]),
    ([["X-Api-Key", "abc"], ["Cookie", "id=1"]], [["X-Api-Key", "***"], ["Cookie", "***"]]),
    (["api_key", "abc123"], ["api_key", "***"]),
    (["cookie", "country"], ...),
    (["password", "username"], ...),
    ([["token", "label"], ["cookie", "country"]], ...),
    (["--hub_token", "a b", "--lr", "1"], ["--hub_token", "***", "--lr", "1"]),
    (["--password", 1234], ["--password", "***"]),
    (["--password=a b", "+db.password=c"], ["--password=***", "+db.password=***"]),
    (["--options=wandb.api_key=abc"], ["--options=wandb.api_key=***"]),
    (["curl", "-u", "me:abc"], ["curl", "-u", "me:***"]),
    (["--use_auth_token", "--lr", "1", "--text_key", "body", "-u", "train.py"], ...),
    (["--use_auth_token", "True", "--use_auth_token=false"], ...),
    # A secret that a config repeats, as an interpolation does.
    ({"password": "s3cr3t-9", "x": ["me/s3cr3t-9"]}, {"password": "***", "x": ["me/***"]}),
    ({"password": "postgres", "engine": "postgres"}, {"password": "***", "engine": "postgres"}),
    ({"ftp://me:abc@a": 1, "ftp://me:xyz@a": 2}, {"ftp://me:***@a": 1, "ftp://me:***@a_2": 2}),
]  # fmt: skip

# In these texts, what stands «so» is masked and the rest is kept.
TEXTS = [
    "postgresql://me:«p@ss»@db/x",
    "postgresql://me:«a/b»@db/x",
    "redis://:«abc»@cache:6379",
    f"https://«{HEX}»@host",
    "https://h/x?a=1&token=«abc»&b=2",
    "https://h/x?key=«abc»&b=2",
    "https://h/x?sv=1&sig=«abc»",
    "https://h/x?X-Amz-Credential=«abc»&X-Amz-Signature=«abc»&X-Amz-Expires=60",
    f"https://h/api/f?code=«{MIXED}»",
    f"https://hooks.slack.com/services/«T01/B02/{MIXED}»",
    f"https://discord.com/api/webhooks/«123/{MIXED}»",
    f"https://api.telegram.org/bot«123:{MIXED}»/sendMessage",
    "AccountName=me;AccountKey=«abc+/==»;EndpointSuffix=core",
    "run --lr 1 --api-key «abc» --x",
    "api_key = «abc»",
    'api_key = «"a \\" b"» # mine',
    "export HF_TOKEN=«abc» && run",
    """os.environ["HF_TOKEN"] = «'abc'»""",
    "Client(password=«'a b'», port=1)",
    '{"hub_token": «"abc"», "lr": 1}',
    '{"name": "WANDB_API_KEY", "value": «"abc"»}',
    "- name: HF_TOKEN\n  value: «abc»\n- name: EPOCHS\n  value: 3",
    "lr: 1\napi_key: «abc»",
    "the password: «swordfish»",
    "use my token: «a1b2c3»",
    "curl -H 'X: Bearer «abc.def-1»'",
    "curl -u me:«abc» host",
    f"wandb login «{HEX}»",
    *(f"a «{prefix}{MIXED}» b" for prefix in ("hf_", "ghp_", "github_pat_", "glpat-", "wandb_v1_")),
    *(f"a «{prefix}{MIXED}» b" for prefix in ("sk-", "sk-proj-a_b-", "sk-ant-api03-", "xoxb-12-")),
    f"«AKIA{HEX[:16].upper()}» «AIza{MIXED[:35]}» «dapi{HEX[:32]}» «{JWT}»",
    f"-----BEGIN RSA PRIVATE KEY-----«\n{MIXED}\n{MIXED}\n»-----END RSA PRIVATE KEY-----",
    "runs/sk-resnet50-imagenet-lr0p1-bs256-seed42/best.pt",
    "hf_datasets_cache_for_the_second_experiment",
    "ssh://git@host/x",
    "https://host:8080/a@b",
    "https://h/x?key=data/train.parquet&code=de",
    "docker run -u 1000:1000 image",
    "sorted(rows, key=len)",
    "if token == eos: stop",
    "Predict the next token: a",
    "Here is the secret: patience.",
    "Bearer bonds are debt.",
    "Config(use_auth_token=True, hub_token=None, eos_token='</s>', max_tokens=5)",
    "model signature: tensor",
]


def whole(text):
    return text.replace("«", "").replace("»", "")


def masked(text):
    first, *rest = text.split("«")
    return first + "".join(f"***{part.partition('»')[2]}" for part in rest)


TABLE += [(whole(text), masked(text)) for text in TEXTS]


def holders(secret):
    return [
        path
        for path in Path().rglob("*")
        if path.is_file() and secret.encode() in path.read_bytes()
    ]


def logged(*texts):
    with hub.init(report_to="none") as run:
        for text in texts:
            run.log({"sample": text})
    return [event.value for event in hub.read_run(run.id).events() if isinstance(event, hub.Text)]


@pytest.mark.parametrize(("value", "stored"), TABLE, ids=[str(row[0])[:50] for row in TABLE])
def test_secrets_are_masked_and_look_alikes_kept(value, stored):
    stored = value if stored is ... else stored
    assert mask(value) == stored
    assert mask(stored) == stored  # An adapter's params are masked twice.


def test_the_table_holds_for_a_config_and_for_metadata_at_any_depth():
    Path("file").touch()
    with hub.init(report_to="none") as run:
        for value, _ in TABLE:
            run.log_params({"x": [{"y": value}]})
            run.log_artifact("file", metadata={"x": value})
    events = list(hub.read_run(run.id).events())
    expected = [value if stored is ... else stored for value, stored in TABLE]
    assert [e.values["x"][0]["y"] for e in events if isinstance(e, hub.Params)] == expected
    assert [e.metadata["x"] for e in events if isinstance(e, hub.Artifact)] == expected


def test_a_logged_text_loses_only_what_is_surely_a_secret():
    guesses = [
        "Set api_key = YOUR_KEY, then pass --password hunter2.",
        "The password: swordfish. Send `Authorization: Bearer abc.def-1`.",
        "postgresql://user:password@localhost/db or https://me:${PW}@host",
        '["http://localhost:8080","ada@example.org"]',
    ]
    sure = ["see postgresql://me:«abc»@db/x", f"I found «hf_{MIXED}» and «{JWT}»"]
    assert logged(*guesses, *map(whole, sure)) == [*guesses, *map(masked, sure)]


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("WANDB_API_KEY", HEX, f"x«{HEX}»x"),
        ("WANDB_API_KEY", f" {HEX}\n", f"«{HEX}»"),
        ("AWS_SECRET_ACCESS_KEY", BASE_64, f"«{BASE_64}» «{quote(BASE_64, '')}»"),
        ("DB_PASSWORD_PROD", "hunter2", "«hunter2», not hunter25"),
        ("DB_PASSWORD", 'é"a\\b-12', '"«' + json.dumps('é"a\\b-12')[1:-1] + '»"'),
        ("DB_PASSWORD", "correct horse battery", "a «correct horse battery» staple"),
        ("DATABASE_URL", "postgresql://me:p%40ss-123@db/x", "«p@ss-123» at db/x"),
        ("ALERT_WEBHOOK_URL", "https://chat.example/h/1a2b", "to «https://chat.example/h/1a2b»"),
        ("HF_TOKEN", "1", "step 1"),
        ("USE_AUTH_TOKEN", "true", "it is true"),
        ("OPENAI_API_KEY", "not-needed", "a key is not-needed"),
        ("DB_PASSWORD", "postgres", "we use postgres"),
        ("DB_PASSWORD", "12345678", "12345678 tokens"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/ada/key-1.json", "read /home/ada/key-1.json"),
        ("PWD", "/home/ada/work (old)", "in /home/ada/work (old)"),
        ("ALERT_WEBHOOK_URL", "http://localhost:5000", "open http://localhost:5000/runs"),
        ("SECRETS_BUCKET", "team-data-01", "s3://team-data-01/x"),
        ("EOS_TOKEN", "<|endoftext|>", "done<|endoftext|>"),
        ("GIT_COMMIT", HEX, f"at {HEX}"),
    ],
)  # fmt: skip
def test_what_a_secret_variable_holds_is_masked_if_it_is_distinctive(
    monkeypatch, name, value, text
):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # It quotes this test's URLs.
    assert logged(whole(text)) == [whole(text)]
    monkeypatch.setenv(name, value)
    assert logged(whole(text)) == [masked(text)]


def test_a_variable_that_changes_in_mid_run_is_masked_at_once(monkeypatch):
    with hub.init(report_to="none") as run:
        for secret in (HEX, MIXED):
            monkeypatch.setenv("HF_TOKEN", secret)
            run.log_text("t", secret)
    assert holders(HEX) == holders(MIXED) == []


CARELESS = """
    import os, subprocess

    class Plugin:
        @hub.hookimpl
        def hub_open(self, settings, state):
            state["signed in"] = self.secret = settings["label"]
            print("Python says", self.secret)
            subprocess.run(["echo", "A child says", self.secret])
            return f"https://host/{self.secret}"

        @hub.hookimpl
        def hub_log_text(self, text):
            raise hub.RejectError(f"{self.secret} may not")

        @hub.hookimpl
        def hub_close(self):
            raise hub.StopError(f"{self.secret} is refused")
"""


def test_a_secret_variable_is_in_no_stored_field(fakes, monkeypatch):
    fakes.add("careless", source=CARELESS)
    monkeypatch.setenv("WANDB_API_KEY", HEX)
    monkeypatch.setattr("sys.argv", ["train.py", HEX])
    work = Path(f"work-{HEX}").absolute()
    work.mkdir()
    Path(f"{HEX}.txt").write_text("1 2 3")
    about = dict.fromkeys(["id", "project", "name", "notes", "group", "parent"], f"a {HEX}")
    about |= {"tags": [HEX], "options": {"careless": {"label": HEX}}, "dir": Path.cwd() / "runs"}
    with monkeypatch.context() as inside:
        inside.chdir(work)
        training = Lifecycle("loop", report_to="careless", **about)
        training.begin(Setup(config=[{HEX: 1, "a": [HEX, Path(HEX)]}], output_dir=HEX, log_dir=HEX))
    run = training.run
    run.log({HEX: 1, "a": {HEX: 2}, "text": HEX}, prefix=HEX)
    run.log_text(HEX, HEX)
    run.log_image(HEX, np.eye(2))
    run.log_histogram(HEX, [1, 2])
    for copy in (True, False):
        run.log_artifact(f"{HEX}.txt", kind=HEX, aliases=[HEX], metadata={HEX: HEX}, copy=copy)
    training.finish()

    assert holders(HEX) == []
    assert [path for path in run.dir.rglob("*") if HEX in str(path)] == []
    record = hub.read_run(run.dir)
    assert (record.name, record.summary) == ("a ***", {"***/***": 1, "***/a/***": 2})
    artifacts = [event for event in record.events() if isinstance(event, hub.Artifact)]
    assert [(run.dir / each.path).read_text() for each in artifacts] == ["1 2 3"] * 2
    (delivery,) = run.dir.glob("delivery/*")
    assert (delivery / "courier.log").read_text() == "Python says ***\nA child says ***\n"
    cursor = json.loads((delivery / "cursor.json").read_text())
    assert (cursor["link"], cursor["problem"]) == ("https://host/***", "*** is refused")


def test_what_describes_a_run_is_masked_like_a_config():
    url = "postgresql://me:a/b@db/x"
    about = dict.fromkeys(["project", "name", "notes", "group"], url)
    Path("file").touch()
    with hub.init(tags=[url, "api_key=a/b"], report_to="none", **about) as run:
        run.log_artifact("file", name=url, aliases=[url])
    assert holders("a/b") == []
    assert hub.read_run(run.id).notes == "postgresql://me:***@db/x"


def test_a_long_error_is_not_cut_within_a_secret():
    for length in range(550, 600):
        assert describe(ValueError(f"{'x' * length} {HEX} and so on")).count(HEX[:4]) == (
            length + len(HEX) < 599
        )


@pytest.mark.parametrize("later", [{}, {"A_TOKEN": HEX}], ids=["unset", "set"])
@pytest.mark.parametrize("first", [{}, {"A_TOKEN": HEX}], ids=["unset", "set"])
def test_a_destination_keeps_its_cursor_however_it_is_masked(fakes, first, later):
    Path(HEX).mkdir()
    script = f"""
        import hub
        options = {{"notebook": {{"dir": {HEX!r}}}}}
        with hub.init(id="r", resume=True, report_to="notebook", options=options) as run:
            run.log({{"x": 1}})
    """
    for variables in (first, later):
        run_python(script, env=variables)
    assert fakes.points("r", dir=HEX) == [(0, 1), (1, 1)]
    (address,) = Path().glob("hub_runs/r/delivery/*/route.json")
    assert (HEX in address.read_text()) == (not later)


def test_settings_that_an_earlier_release_masked_are_filled_in():
    real = {"dir": "runs/sk-resnet50-imagenet-lr0p1-bs256-seed42/x"}
    assert unmask({"dir": "runs/***/x"}, real) == real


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
