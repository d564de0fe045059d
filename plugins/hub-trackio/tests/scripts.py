"""Run under `hub run` by test_trackio_scripts.py."""

from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import trackio
from accelerate import Accelerator
from tiny_transformers import make_trainer
from trackio_backend import Readers
from transformers.integrations import integration_utils

import hub

PICTURE = np.zeros((4, 4, 3), np.uint8)
Path("weights.bin").write_bytes(b"1")
for other in ("clearml", "comet", "swanlab"):  # So that "all" starts none of their built-ins.
    mock.patch.object(integration_utils, f"is_{other}_available", return_value=False).start()


def knows_only_trackio():
    with pytest.raises(RuntimeError, match="init"):
        trackio.log({"loss": 1})
    trackio.init("own", "plain", "g", config={"lr": 0.5, "net": {"depth": 3}}, auto_log_cpu=False)
    trackio.config["late"] = 1
    trackio.log({"loss": 1.0})
    trackio.log({"loss": np.float32(0.5), "step": 3})
    trackio.log({"loss": 0.25}, step=10)
    images = [trackio.Image(PICTURE), trackio.Image(PICTURE)]
    trace = trackio.Trace([{"role": "user", "content": "hi"}], {"reward": 1})
    trackio.log(
        {
            "digit": trackio.Image(PICTURE, "a digit"),
            "voice": trackio.Audio(np.zeros(80, np.int16), sample_rate=8000),
            "page": trackio.Html("<b>hi</b>"),
            "weights": trackio.Histogram([1, 2, 3]),
            "report": trackio.Markdown("# Done"),
            "completions": trackio.Table(["text", "image"], [["a", images], ["b", []]]),
            "rollouts": [trace, trace],
        }
    )
    trackio.alert("Look", level=trackio.AlertLevel.ERROR)
    trackio.log_artifact("weights.bin", "net", "model", ["best"])
    trackio.finish()
    assert trackio.config["lr"] == 0.5
    trackio.init("own", "plain", resume="must", auto_log_cpu=False).log({"loss": 0.125})
    trackio.finish()


def opens_a_hub_run():
    trackio.init("own", "shared", config={"sdks": 2}, auto_log_cpu=False)
    with hub.init(name="within", config={"hubs": 1}) as run:
        run.log({"from_hub": 1}, 5)
        assert run.flush(120)
        trackio.log({"from_sdk": 2})
        trackio.finish()


def looks_for_accelerates_run():
    accelerator = Accelerator(log_with="trackio")
    accelerator.init_trackers("loop", {"lr": 0.5}, {"trackio": {"name": "looks", "group": "g"}})
    accelerator.log({"loss": 1.0}, 1)
    accelerator.log({"loss": 0.5, "digit": trackio.Image(PICTURE)}, 2)
    assert trackio.config["lr"] == 0.5
    trackio.config["late"] = 1
    trackio.log({"extra": 7})
    trackio.save("weights.bin")
    accelerator.get_tracker("trackio", unwrap=True).log({"direct": 8}, step=9)
    accelerator.log({"loss": 0.25, "report": trackio.Markdown("**bold**")}, 3)
    accelerator.end_training()


def keeps_accelerates_built_in():
    accelerator = Accelerator(log_with="trackio")
    given = {"name": "stays", "auto_log_cpu": False}
    accelerator.init_trackers("loop", init_kwargs={"trackio": given})
    accelerator.log({"loss": 1.0}, 4)
    accelerator.end_training()


def trains():
    trainer = make_trainer(report_to="trackio", project="chosen", run_name="trainer", max_steps=2)
    trainer.train()
    assert len(Readers().read_metrics(dict(Readers().runs())["trainer"])["train/loss"]) == 2
    trainer.evaluate()


def would_make_a_space():
    """It is made at a push, and nothing is pushed."""
    given = {"trackio_static_space_id": "me/space", "max_steps": 2}
    make_trainer(report_to="trackio", run_name="named", **given).train()
    make_trainer(report_to="all", run_name="all", **given).train()


def does_not_finish():
    try:
        trackio.init("own", "crashed", auto_log_cpu=False)
        trackio.log({"loss": 1 / 2})
        raise MemoryError
    except MemoryError:
        trackio.finish()
    trackio.init("own", "left open", auto_log_cpu=False)
    trackio.log({"loss": 1.0})


knows_only_trackio()
opens_a_hub_run()
keeps_accelerates_built_in()  # Its finished run stays the SDK's current one.
looks_for_accelerates_run()
trains()
would_make_a_space()
does_not_finish()
