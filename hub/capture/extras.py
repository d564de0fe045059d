"""The libraries of the extra ``media``."""

from importlib import import_module
from typing import Any

from hub.errors import UsageError


def import_extra(module: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise UsageError(
            f"{purpose} needs {module.partition('.')[0]} ({error}). pip install 'hub-core[media]'"
        ) from error
