"""What the built-in callbacks of transformers and PaddleNLP have in common."""

import os
import re
import socket
import time
from dataclasses import dataclass, field
from typing import Any

from hub.settings import env_text
from hub.training.places import Places
from hub.training.routing import main_name
from hub.training.setup import located

WRITERS = ("tensorboard", "visualdl")
"""Those that write files, which are complete once ``train()`` has returned."""
CLOSED_AT_END = ("clearml", "mlflow", "trackio", *WRITERS)
"""Those that end their SDK's run with the training."""

_LAUNCH = re.compile(r"\w+\d\d_\d\d-\d\d-\d\d_.*")


@dataclass
class Asked:
    """A trainer's ``report_to``."""

    names: list[str]
    implied: list[str]
    """The built-ins that ``"all"`` stood for."""
    placeholders: list[str] = field(default_factory=list)
    """The built-ins for which the trainer got a ``Placeholder``."""


@dataclass(frozen=True)
class BuiltInDefaults:
    """Where a framework's built-ins differ from those of transformers."""

    wandb_project: str = "huggingface"
    wandb_in_logging_dir: bool = False
    named_after_folder: bool = False
    """``run_name`` is ``output_dir`` if it was not given, and the built-ins then ignore it."""


def places(names: list[str], args: Any, state: Any, defaults: BuiltInDefaults) -> Places:
    """Of the built-ins ``names``."""
    parent, own_launch = _split(args)

    def folders(launch: str) -> dict[str, dict[str, str]]:
        folder = located(os.path.join(parent, launch) if own_launch else parent)
        found = {name: _writer(name, folder, state) for name in names if name in WRITERS}
        if defaults.wandb_in_logging_dir and "wandb" in names and not env_text("WANDB_DIR"):
            found["wandb"] = {"dir": folder}
        if "clearml" in names:
            found["clearml"] = {"like": "transformers"}
        return found

    projects = {"wandb": defaults.wandb_project, "mlflow": "Default", "comet": "general"}
    projects["swanlab"] = os.path.basename(os.getcwd())
    projects["clearml"] = "HuggingFace Transformers"
    if "trackio" in names:
        projects["trackio"] = args.project
    return Places(
        projects={name: projects[name] for name in map(main_name, names) if name in projects},
        name=None if defaults.named_after_folder else args.run_name,
        launch=own_launch or "given",
        folders=folders,
    )


def log_dir(args: Any) -> str | None:
    """The default ``logging_dir`` is new at each launch, which would split a resumed run."""
    return _split(args)[0] if getattr(args, "logging_dir", None) else None


def _split(args: Any) -> tuple[str, str | None]:
    """The writers' folder, with its last part apart if that is new at each launch."""
    if not (given := getattr(args, "logging_dir", None)):  # transformers 5 has no such argument.
        now = time.strftime("%b%d_%H-%M-%S")
        return os.path.join(args.output_dir, "runs"), f"{now}_{socket.gethostname()}"
    parent, name = os.path.split(given)
    is_default = os.path.basename(parent) == "runs" and _LAUNCH.fullmatch(name)
    return (parent, name) if is_default else (str(given), None)


def _writer(name: str, folder: str, state: Any) -> dict[str, str]:
    if state.trial_name:
        return {"run_dir": os.path.join(folder, state.trial_name)}
    folder = (name == "tensorboard" and env_text("TENSORBOARD_LOGGING_DIR")) or folder
    # The built-in would draw all trials as one curve. PaddleNLP has no searches.
    return {"log_dir" if getattr(state, "is_hyper_param_search", False) else "run_dir": folder}
