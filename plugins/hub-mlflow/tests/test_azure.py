"""Azure ML's limits, enforced by a stand-in on loopback in front of a real MLflow server."""

import http.client
import json
import threading
import uuid
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

import hub
from hub.testing import install_plugin
from hub_mlflow.limits import Limits
from hub_mlflow.params import fit_params
from hub_mlflow.tracker import CONFIG_FILE

MATTER = [
    *("learning_rate", "per_device_train_batch_size", "per_device_eval_batch_size"),
    *("gradient_accumulation_steps", "optim", "adam_beta1", "adam_beta2", "adam_epsilon"),
    *("weight_decay", "max_grad_norm", "lr_scheduler_type", "warmup_steps", "num_train_epochs"),
    *("max_steps", "bf16", "fp16", "seed", "eval_strategy", "eval_steps", "save_strategy"),
    *("save_steps", "metric_for_best_model", "greater_is_better", "load_best_model_at_end"),
]


class Workspace(ThreadingHTTPServer):
    """Refuses what Azure ML is reported to refuse, in its words, and passes the rest on."""

    def __init__(self, backend):
        super().__init__(("127.0.0.1", 0), Request)
        self.backend = backend
        self.uri = f"http://127.0.0.1:{self.server_port}"
        self.most_params = 200
        self.refusals = []
        self.throttled = set()
        """Which batches, counted from 1, get a 429."""
        self.batches = 0
        self.passed = Counter()
        """MLflow's store ignores a repeat, so only this can show one."""

    def verdict(self, action, body):
        """The status and message of a refusal, or None."""
        single = {"log-parameter": "params", "log-metric": "metrics", "set-tag": "tags"}
        items = {single[action]: [body]} if action in single else body
        params, metrics, tags = (items.get(kind, []) for kind in ("params", "metrics", "tags"))
        sizes = [("MetricV2Dto.Value/Count", 250, len(metrics))]
        sizes += [("Parameters.Value", 500, len(param["value"])) for param in params]
        sizes += [("Tags.Key", 100, len(tag["key"])) for tag in tags]
        sizes += [("Tags.Value", 1000, len(tag["value"])) for tag in tags]
        if params or tags:
            held = self.backend.client.get_run(body["run_id"]).data if "run_id" in body else None
            for field, limit, new, old in (
                ("Parameters", self.most_params, params, held.params if held else ()),
                ("Tags", 50, tags, held.tags if held else ()),
            ):
                sizes.append((field, limit, len({*old, *(item["key"] for item in new)})))
        for field, limit, size in sizes:
            if size > limit:
                self.refusals.append(field)
                where = f"FieldName={field}, Limit={limit}, Size={size}"
                return 400, f"A field of the entity is over the size limit. {where}."
        self.batches += action == "log-batch"
        if action == "log-batch" and self.batches in self.throttled:
            return 429, "Too many requests."
        self.passed.update((item["key"], item.get("step")) for item in (*params, *metrics))
        return None


class Request(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        _, to_runs, action = self.path.partition("/mlflow/runs/")
        if to_runs and body and (refusal := self.server.verdict(action, json.loads(body))):
            status, message = refusal
            code = "INVALID_PARAMETER_VALUE" if status == 400 else "REQUEST_LIMIT_EXCEEDED"
            error = {"Code": "ValidationError", "Message": message}
            reply, kind = json.dumps({"Error": error, "error_code": code}).encode(), None
        else:
            backend = http.client.HTTPConnection("127.0.0.1", self.server.backend.port)
            headers = {key: value for key, value in self.headers.items() if key != "Host"}
            backend.request(self.command, self.path, body, headers)
            response = backend.getresponse()
            status, reply, kind = response.status, response.read(), response.headers["Content-Type"]
            backend.close()
        self.send_response(status)
        self.send_header("Content-Type", kind or "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def azure(mlflow_server, monkeypatch):
    """A workspace, and the variables of a job in it."""
    with Workspace(mlflow_server) as workspace:
        threading.Thread(target=workspace.serve_forever, args=[0.05], daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", workspace.uri)
        monkeypatch.setenv("AML_CloudName", "AzureCloud")
        yield workspace
        workspace.shutdown()


def numbered(count):
    return {f"p{index}": index for index in range(count)}


def saved_config(server, run):
    return json.loads(server.files(run.id)[CONFIG_FILE])


def test_the_stand_in_refuses_what_is_one_over_a_limit(azure):
    client = MlflowClient(azure.uri)
    id = client.create_run("0").info.run_id
    client.log_batch(id, params=[Param(key, "x" * 500) for key in numbered(200)])
    client.log_batch(id, metrics=[Metric("x", 1, 0, step) for step in range(250)])
    for field, batch in {
        "Parameters": {"params": [Param("another", "x")]},
        "Parameters.Value": {"params": [Param("p0", "x" * 501)]},
        "MetricV2Dto.Value/Count": {"metrics": [Metric("x", 1, 0, step) for step in range(251)]},
        "Tags": {"tags": [RunTag(key, "x") for key in numbered(51)]},
        "Tags.Key": {"tags": [RunTag("x" * 101, "x")]},
        "Tags.Value": {"tags": [RunTag("x", "x" * 1001)]},
    }.items():
        with pytest.raises(MlflowException, match=f"FieldName={field},"):
            client.log_batch(id, **batch)


def test_210_params_and_699_metrics_meet_no_refusal(azure, mlflow_server, warnings_of_hub):
    config = {"prompt": "é" * 7000, **numbered(208), "learning_rate": 0.5}
    with hub.init(report_to="mlflow", config=config | {"api_key": "hunter2"}) as run:
        run.log({f"m{index}": index for index in range(699)}, 3)
        run.log_params({"late": 1, "learning_rate": 0.25})
    stored = mlflow_server.run(run.id)
    assert azure.refusals == []
    assert stored.data.metrics == {f"m{index}": index for index in range(699)}
    assert len(stored.data.params) == 200
    assert stored.data.params["learning_rate"] == "0.5"
    assert stored.data.params["prompt"] == "é" * 470 + "... [cut from 7000 characters]"
    saved = saved_config(mlflow_server, run)
    assert saved.pop("api_key") != "hunter2"
    assert saved == config | {"late": 1, "learning_rate": 0.25}
    (warning,) = warnings_of_hub()
    assert all(part in warning for part in ("200 params", "11 are", CONFIG_FILE, "p198, p199"))


def test_a_trainers_hyperparameters_go_first_within_the_variables_budget(
    azure, mlflow_server, monkeypatch, warnings_of_hub
):
    import torch
    from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

    from hub_transformers import HubCallback

    azure.most_params = 100
    monkeypatch.setenv("MLFLOW_MAX_LOG_PARAMS", "100")
    labels = {index: f"decay {index}" for index in range(150)}
    sizes = {"hidden_size": 4, "num_attention_heads": 1, "num_hidden_layers": 1, "vocab_size": 8}
    model = BertForSequenceClassification(BertConfig(id2label=labels, **sizes))
    model.config.label2id = {label: index for index, label in labels.items()}
    args = TrainingArguments("out", max_steps=1, learning_rate=3e-4, save_strategy="no")
    data = [{"input_ids": torch.tensor([1, 2]), "labels": 1}]
    callback = HubCallback(report_to="mlflow")
    Trainer(model, args, train_dataset=data, callbacks=[callback]).train()
    callback.finish()

    params = mlflow_server.run(callback.run.id).data.params
    assert azure.refusals == []
    assert len(params) == 100
    assert {key: params.get(key) for key in MATTER} == {k: str(args.to_dict()[k]) for k in MATTER}
    assert (params["hidden_size"], params["model_type"]) == ("4", "bert")
    saved = saved_config(mlflow_server, callback.run)
    assert saved == hub.read_run(callback.run.id).params
    assert (saved["id2label/149"], saved["ddp_timeout"]) == ("decay 149", args.ddp_timeout)
    assert len(warnings_of_hub()) == 1


def test_the_options_budget_holds_across_attempts(azure, mlflow_server, warnings_of_hub):
    azure.most_params = 100
    given = {"report_to": "mlflow", "options": {"mlflow": {"max_params": 100}}, "resume": True}
    id = uuid.uuid4().hex
    for config in (numbered(98) | {"lr": 0.5}, {"extra": 1, "lr": 0.25}):
        with hub.init(id=id, config=config, **given) as run:
            run.log({"loss": 1})
    params = mlflow_server.run(id).data.params
    assert azure.refusals == []
    assert (len(params), params["lr"], params["lr.v2"]) == (100, "0.5", "0.25")
    assert saved_config(mlflow_server, run) == numbered(98) | {"extra": 1, "lr": 0.25}
    (warning,) = warnings_of_hub()
    assert warning.endswith("extra")


def test_a_lower_limit_is_learnt_from_the_refusal(azure, mlflow_server, warnings_of_hub):
    azure.most_params = 100
    config = numbered(150) | {"seed": 7}
    with hub.init(report_to="mlflow", config=config) as run:
        run.log({"loss": 1})
    params = mlflow_server.run(run.id).data.params
    assert azure.refusals == ["Parameters"]
    assert (len(params), params["seed"]) == (100, "7")
    assert saved_config(mlflow_server, run) == config
    (warning,) = warnings_of_hub()
    assert "100 params" in warning


def test_a_jobs_run_is_used_with_the_params_it_has_and_later_runs_nest(
    azure, mlflow_server, monkeypatch
):
    job = mlflow_server.client.create_run("0", run_name="job").info.run_id
    mlflow_server.client.log_batch(job, params=[Param(f"input{i}", "x") for i in range(30)])
    monkeypatch.setenv("MLFLOW_RUN_ID", job)
    runs = []
    for loss in (1, 2):
        with hub.init(report_to="mlflow", config=numbered(190) | {"lr": 0.5}) as run:
            run.log({"loss": loss})
        runs.append(mlflow_server.run(run.id))
    first, second = runs
    assert azure.refusals == []
    assert (first.info.run_id, first.info.run_name, first.data.metrics) == (job, "job", {"loss": 1})
    assert (len(first.data.params), first.data.params["lr"]) == (200, "0.5")
    assert second.data.tags["mlflow.parentRunId"] == job
    assert (len(second.data.params), second.data.metrics) == (191, {"loss": 2})


def test_a_retry_in_the_middle_of_a_batch_repeats_nothing(azure, mlflow_server):
    azure.throttled = {2, 5, 7}  # The second request of params; the second and third of metrics.
    with hub.init(report_to="mlflow", config=numbered(150)) as run:
        run.log({f"m{index}": index for index in range(699)}, 3)
    stored = mlflow_server.run(run.id).data
    assert azure.batches == 2 + 3 + len(azure.throttled)
    assert (len(stored.params), len(stored.metrics)) == (150, 699)
    assert Counter(azure.passed.values()) == {1: 150 + 699}


def test_an_azureml_uri_is_enough_and_tags_are_made_to_fit(
    azure, mlflow_server, monkeypatch, tmp_path
):
    # In place of azureml-mlflow, which gives MLflow a REST store for this scheme.
    (tmp_path / "azure_store.py").write_text(
        "from mlflow.store.tracking.rest_store import RestStore\n"
        "from mlflow.utils.rest_utils import MlflowHostCreds\n"
        f"def store(**_): return RestStore(lambda: MlflowHostCreds({azure.uri!r}))\n"
    )
    install_plugin(
        monkeypatch, tmp_path, "azureml", "azure_store:store", group="mlflow.tracking_store"
    )
    monkeypatch.delenv("AML_CloudName")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", azure.uri.replace("http:", "azureml:"))
    tags = ["x" * 150, *numbered(60)]
    with hub.init(report_to="mlflow", tags=tags, notes="n" * 2000) as run:
        run.log({f"m{index}": index for index in range(251)})
    stored = mlflow_server.run(run.id)
    assert azure.refusals == []
    assert (stored.info.status, len(stored.data.metrics)) == ("FINISHED", 251)
    assert len(stored.data.tags["mlflow.note.content"]) == 1000
    assert stored.data.tags["p0"] == "true"


def test_a_negative_budget_is_refused():
    with pytest.raises(hub.OptionError, match="max_params"):
        hub.init(report_to="mlflow", options={"mlflow": {"max_params": -1}})


@pytest.mark.parametrize(
    "key",
    [
        *("trainer/optim/lr", "model.lr", "learningRate", "data/batch-size", "grad_accum", "betas"),
        *("trainer/max_epochs", "max_iters", "trainer/precision", "gradient_clip_val", "amp"),
        *("warmup_ratio", "evaluation_strategy", "fp16_opt_level", "peft_config/default/r"),
    ],
)
def test_what_matters_is_known_in_other_frameworks_spellings(key):
    crowd = numbered(3) | {"scheduler/milestone": 1, "label2id/decay": 1, "data_seed": None}
    assert fit_params(crowd | {key: 1}, {}, Limits(params=1)).params == {key: "1"}


def test_the_rest_goes_by_use_and_label_tables_go_last():
    config = {"id2label/0": "a", "unset": None, "net/depth": 2, "width": 3, "optimizer/eps": 4}
    fitted = fit_params(config, {}, Limits(params=4))
    assert list(fitted.params) == ["optimizer/eps", "width", "net/depth", "unset"]
    assert fitted.left_out == ["id2label/0"]
