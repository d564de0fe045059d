"""The variables that trainers' built-in W&B callbacks read. As there, no value is an error."""

from collections.abc import Sequence
from typing import TypeVar, get_args

import hub
from hub.plugins import env_choice, env_text, warn

Word = TypeVar("Word", bound=str)


def log_model() -> hub.LogModel | None:
    if (env_text("WANDB_LOG_MODEL") or "").lower() == "all":  # Lightning's word for it.
        return "checkpoint"
    return _choice("WANDB_LOG_MODEL", get_args(hub.LogModel), "end")


def watch() -> hub.Watch | None:
    return _choice("WANDB_WATCH", get_args(hub.Watch), "gradients")


def _choice(name: str, choices: Sequence[Word], if_true: Word) -> Word | None:
    try:
        return env_choice(name, choices, if_true=if_true)
    except hub.SettingsError as error:
        warn(f"{error} Until then, it counts as false.")
        return None
