"""OmegaConf's configs, which raise when a value is read that is not set yet."""

import sys
from typing import Any


def readable(value: Any) -> Any:
    """The top level of an OmegaConf config as a dict or list. Anything else stays as it is.

    A missing value and an interpolation that fails stand as they were written: ``???``, ``${x}``.
    """
    library = sys.modules.get("omegaconf")
    if library is None or not library.OmegaConf.is_config(value):
        return value
    items = library.OmegaConf.to_container(value, resolve=False)
    if isinstance(items, tuple):
        items = list(items)
    if isinstance(items, dict | list):
        for key in items if isinstance(items, dict) else range(len(items)):
            try:
                items[key] = value[key]
            except library.errors.OmegaConfBaseException:
                continue
    return items
