"""The names of hub's own plugins, to tell users what they could install. Data only."""

TRACKERS: dict[str, str | None] = {
    "clearml": "clearml",
    "comet": "comet_ml",
    "jsonl": None,
    "mlflow": "mlflow",
    "ray": "ray",
    "swanlab": "swanlab",
    "tensorboard": "tensorboard",
    "trackio": "trackio",
    "visualdl": "visualdl",
    "wandb": "wandb",
    "webhook": None,
}
"""Each name, and the module of the library that it serves."""

SWITCHES = {"webhook": "HUB_WEBHOOK_URL"}
"""Trackers that a variable turns on, beside any others. Without it, ``"all"`` passes them over."""

FRAMEWORKS: dict[str, str | None] = {
    "accelerate": "accelerate",
    "lightning": "lightning",
    "paddlenlp": "paddlenlp",
    "ray": None,
    "torch": "torch",
    "transformers": "transformers",
}


SOURCES = {"mlflow", "tensorboard", "trackio", "visualdl", "wandb"}
"""The trackers whose plugin has a source too."""

OTHER_MODULES = ("pytorch_lightning", "tensorboardX")
"""More that the shipped plugins act on."""


def install_hint(name: str) -> str:
    return f"Install hub-{name}: pip install ./plugins/hub-{name} in a clone of hub."
