"""The configs of real libraries are stored whole and readable."""

import pytest
from omegaconf import OmegaConf

import hub

UNSET = {
    "lr": 0.1,
    "resume": "???",
    "out": "${hydra:runtime.output_dir}",
    "data": {"path": "${nowhere}", "home": "${oc.env:NO_SUCH_VARIABLE}", "rate": "${lr}"},
    "sizes": [1, "???", "${lr}", "${resume}", {"deep": ["${nowhere}"]}],
    "loop": "${loop}",
}
STORED = {
    "lr": 0.1,
    "resume": "???",
    "out": "${hydra:runtime.output_dir}",
    "data/path": "${nowhere}",
    "data/home": "${oc.env:NO_SUCH_VARIABLE}",
    "data/rate": 0.1,
    "sizes": [1, "???", 0.1, "${resume}", {"deep": ["${nowhere}"]}],
    "loop": "${loop}",
}


def params(config):
    with hub.init(config=config, report_to="none") as run:
        return hub.read_run(run.id).params


def test_omegaconf_values_that_cannot_be_resolved_stand_as_written(warnings_of_hub):
    config = OmegaConf.create(UNSET)
    assert params(config) == STORED
    assert params({"a": config}) == {f"a/{key}": value for key, value in STORED.items()}
    assert params({"sizes": config.sizes}) == {"sizes": STORED["sizes"]}
    assert warnings_of_hub() == []


def test_such_a_config_can_be_logged_and_can_drive_a_metric_manager():
    config = OmegaConf.create({"hub_id": "r", "later": "???", "inner": {"x": 1, "y": "${no}"}})
    with hub.MetricManager(config, config=config) as metrics:
        metrics.run.log(config)
        metrics.run.log({"a": config})
    assert hub.read_run("r").summary == {"inner/x": 1, "a/inner/x": 1}


def test_a_secret_that_omegaconf_reads_from_the_environment_is_masked(monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "made-up-0123456789")
    config = OmegaConf.create({"a": "${oc.env:WANDB_API_KEY}", "b": ["x-${a}"]})
    assert params(config) == {"a": "***", "b": ["x-***"]}


@pytest.mark.parametrize(
    "name", ["BertConfig", "LlamaConfig", "WhisperConfig", "GenerationConfig", "TrainingArguments"]
)
def test_nothing_of_transformers_ordinary_params_is_masked(name):
    import transformers

    stored = params(getattr(transformers, name)())
    assert len(stored) > 10
    assert [key for key, value in stored.items() if "***" in f"{key}{value}"] == []
