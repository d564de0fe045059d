"""The SDK's runs that the user has open, found without importing the SDK or opening one."""

import sys
from typing import Any
from weakref import WeakSet

from hub_wandb import private

natives: WeakSet[Any] = WeakSet()
"""Those that hub opened for the script. Each ends with its hub run, so no other may borrow it."""


def global_run() -> Any:
    """``wandb.run`` as it is. Read as an attribute, it may open a run."""
    return vars(sys.modules["wandb"]).get("run") if "wandb" in sys.modules else None


def open_run(id: str | None = None) -> Any:
    """The user's open run with this id, or without one, the user's ``wandb.run``."""
    runs = [global_run()]
    if id and "wandb.sdk.wandb_setup" in sys.modules:
        runs += private.active_runs()
    return next((run for run in runs if run and run not in natives and id in (None, run.id)), None)
