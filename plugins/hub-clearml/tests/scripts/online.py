"""Several runs in one process, since the SDK is slow to import. It notes what it sees."""

import json
import math
import os
import random
import shutil
from pathlib import Path
from unittest import mock

import numpy as np

import hub
from hub.training import route, stand_in

hub.enable()

from clearml import Logger, Task  # noqa: E402
from clearml.utilities.check_updates import CheckPackageUpdates  # noqa: E402

CheckPackageUpdates.check_new_package_available = update_check = mock.Mock(return_value=None)
seen = {"routed": [route(["clearml"], ["clearml"])]}
Path("model").mkdir()
Path("model/weights.bin").write_bytes(b"123")


def log_every_kind(name):
    with hub.init("vision", name=name, tags=["a"], config={"lr": 0.1}, report_to="clearml") as run:
        run.log({"train/loss": 0.5, "notes/first": "héllo"}, 1)
        run.log_image("digit", np.eye(4), 1, caption="a one")
        run.log_table("answers", [["<a href=x>"]], 1, columns=["answer"])
        run.log_artifact("model", name="data")
        run.log({"train/loss": math.nan}, 2)
        run.alert("too hot")


log_every_kind("sent")

with mock.patch.dict(os.environ, CLEARML_OFFLINE_MODE="1", CLEARML_CACHE_DIR="sessions"):
    log_every_kind("imported")
(session,) = Path("sessions/offline").glob("*.zip")
shutil.rmtree(session.with_suffix(""))  # As on another machine.
Task.import_offline_session(str(session))

options = {"clearml": {"like": "transformers"}}
config = {"save_total_limit": 2}
with hub.init(name="models", config=config, report_to="clearml", options=options) as run:
    for step in (1, 2, 3):
        run.log_artifact("model", kind="model", aliases=[f"checkpoint-{step}"])
seen["last model"] = Task.get_task(task_name="models").models["output"][-1].name

run = hub.init(name="native", config={"lr": 0.1}, report_to="clearml")
stand_in(["clearml"], run)
run.log({"loss": 1.0}, 5)
run.flush()
state = random.getstate(), np.random.get_state()[1].tolist()
Logger.current_logger().report_scalar("own", "x", 2.0, 5)
seen["random state kept"] = state == (random.getstate(), np.random.get_state()[1].tolist())
seen["native id"] = Task.init(project_name="any", task_name="other").id
Task.current_task().connect({"depth": 3})
run.log({"loss": 0.5}, 6)
run.finish("failed")
stand_in(["clearml"], None)
seen["update checks"] = update_check.call_count

task = Task.init(
    "mine",
    "own",
    auto_connect_frameworks={"detect_repository": False},
    auto_resource_monitoring=False,
)
seen["seed of the script's task"] = task.get_random_seed()
seen["routed"].append(route(["clearml"], ["clearml"]))
task.connect({"lr": 0.1, "net": {"depth": 3}})
task.set_parameter("extra/amp", True)
task.connect_configuration({"name": "sgd"}, name="optimizer")
logger = task.get_logger()
logger.report_scalar("loss", "train", 0.5, iteration=1)
logger.report_image("digit", "digit", 1, image=np.eye(4))
logger.report_table("answers", "answers", 1, table_plot=[["answer"], ["yes"]])
logger.report_media("page", "page", 1, stream="<p>hi</p>", file_extension="html")
logger.report_scalar("diverged", "diverged", math.nan, 2)
logger.report_single_value("best", 0.9)
task.upload_artifact("w", "model/weights.bin")
hub.current_run().log({"from_hub": 1.0}, 2)
task.close()

Path("seen.json").write_text(json.dumps(seen))
