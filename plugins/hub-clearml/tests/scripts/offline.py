"""accelerate with hub in its built-in's place, then with the built-in, and a task left open."""

import json
import os
from pathlib import Path
from unittest import mock

from accelerate import Accelerator
from clearml import Task
from clearml_backend import keep_local

import hub

keep_local()
hub.enable()
QUIET = {"auto_connect_frameworks": {"detect_repository": False}, "auto_resource_monitoring": False}

with mock.patch.dict(os.environ, HUB_RUN_NAME="routed"):
    accelerator = Accelerator(log_with="clearml", cpu=True)
    accelerator.init_trackers("vision", {"lr": 0.1})
    accelerator.log({"loss": 1.0}, 1)
    task = accelerator.get_tracker("clearml", unwrap=True)
    task.get_logger().report_scalar("own", "x", 2.0, 1)
    task.connect({"depth": 3})
    accelerator.log({"loss": 0.5}, 2)
    accelerator.end_training()
Path("seen.json").write_text(json.dumps({"task": task.id}))

accelerator = Accelerator(log_with="clearml", cpu=True)
accelerator.init_trackers("vision", init_kwargs={"clearml": {"task_name": "kept", **QUIET}})
accelerator.log({"loss": 1.0}, 1)
accelerator.end_training()

Task.init("vision", "open", **QUIET)
hub.init(config={"from_hub": 1}, report_to="clearml").log({"loss": 1.0}, 1)
