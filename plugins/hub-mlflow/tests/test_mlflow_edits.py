"""``hub tag`` and ``hub rename``, against a real SQLite store."""

import hub
from hub.testing import wait_until


def plain_tags(native):
    return {k: v for k, v in native.data.tags.items() if not k.startswith(("mlflow.", "hub."))}


def test_they_change_nothing_else_and_outlast_a_resume(mlflow_store, cli):
    options = {"mlflow": {"run_name": "given", "tags": {"team": "vision"}}}
    script = {"id": "r", "tags": ["draft"], "report_to": "mlflow", "options": options}
    run = hub.init(**script, config={"lr": 1})
    run.log({"x": 1})
    cli("tag", "r", "--add", "live")
    wait_until(lambda: mlflow_store.runs("r") and "live" in mlflow_store.run("r").data.tags)
    assert mlflow_store.status("r") == "RUNNING"
    run.finish("failed")
    before = mlflow_store.run("r")
    mlflow_store.client.set_tag(before.info.run_id, "by-hand", "true")

    cli("rename", "r", "new")
    cli("tag", "r", "-d", "draft", "-a", "best", "-a", "team", "-a", "hub.run_id")
    cli("sync")
    after = mlflow_store.run("r")
    tags = {"team": "vision", "live": "true", "by-hand": "true", "best": "true"}
    assert (dict(after.info), plain_tags(after)) == (dict(before.info) | {"run_name": "new"}, tags)
    assert (after.info.status, after.data.params) == ("FAILED", {"lr": "1"})
    assert mlflow_store.metrics("r") == {"x": [(0, 1)]}

    cli("tag", "r", "--remove", "team")
    hub.init(**script, resume=True).finish()
    after = mlflow_store.run("r")
    assert (after.info.run_name, plain_tags(after)) == ("new", tags)
    cli("sync", "--dry-run")


def test_a_tag_stays_off_an_imported_run_and_its_origin_is_left_alone(mlflow_store, cli):
    client = mlflow_store.client
    id = client.create_run("0", tags={"draft": "true"}, run_name="old").info.run_id
    client.set_terminated(id)
    hub.import_runs(mlflow_store.uri)
    cli("tag", "old", "--remove", "draft", "--add", "best")
    client.log_metric(id, "x", 1)
    client.set_terminated(id)
    assert [each.outcome for each in hub.import_runs(mlflow_store.uri)] == ["grown"]
    cli("sync")
    assert hub.read_run("old").tags == ["best"]
    assert plain_tags(client.get_run(id)) == {"draft": "true"}
