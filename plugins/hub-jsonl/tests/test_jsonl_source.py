import json
import math
import time
from datetime import datetime
from pathlib import Path

import hub
from hub.testing import SourceContract

FILE = "training_logs.jsonl"


class TestContract(SourceContract):
    """Writes as the services do whose format this is."""

    source = "jsonl"
    keeps = ("times",)
    recognises = knows_hub_runs = False

    def write_run(self, run):
        Path("store", run.name).mkdir(parents=True)
        self.grow_run(run, run.rows)

    def grow_run(self, run, rows):
        with Path("store", run.name, FILE).open("a") as file:
            for row in rows:
                data = {"epoch": None, "step": row.step}
                data["timestamp"] = datetime.fromtimestamp(row.time).isoformat()
                for key, value in row.values.items():
                    name = key.replace("train/loss", "training_loss")
                    print(json.dumps({"data": data | {"value": value}, "name": name}), file=file)

    def cut_run(self, run):
        path = Path("store", run.name, FILE)
        path.write_bytes(path.read_bytes()[:-9])

    def tracker_options(self):
        return {"dir": "store/first", "all_metrics": True}

    def delete_point(self, run_id, key, step):
        lines = (path := Path("store/first", FILE)).read_text().splitlines(keepends=True)
        lines.remove(next(x for x in lines if f'"step": {step},' in x and "training_loss" in x))
        path.write_text("".join(lines))


def test_runs_that_share_a_file_verify_in_any_zone_and_the_file_imports(monkeypatch):
    for id in ("one", "two"):
        with hub.init(id=id, report_to="jsonl", options={"jsonl": {"dir": "out"}}) as run:
            run.log({"train/loss": math.nan, "train/epoch": 0.5, "acc": 1}, 1)
            run.log({"eval/loss": 2, "eval/news/loss": 3}, 1)
            run.log({"train/train_loss": 4, "train/train_runtime": 9}, 1)
    run = hub.read_run(hub.import_runs("out")[0].id)
    assert repr(run.summary) == repr(
        {"train/loss": math.nan, "train/epoch": 0.5, "eval/loss": 2.0, "eval/news_loss": 3.0}
    )
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("TZ", "IST-5:30")
        time.tzset()
        verdicts = [*hub.verify("one"), *hub.verify("two")]
    time.tzset()
    assert [(each.compared, each.differences) for each in verdicts] == [(3, [])] * 2
    Path("out", FILE).unlink()
    assert hub.verify("one")[0].differences == ["the run is not there"]
