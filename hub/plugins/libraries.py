"""A plugin's dealings with the library that it serves."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec

from hub.errors import PluginError, describe
from hub.hookspecs.tracker import Unavailable


def require(module: str, distribution: str | None = None) -> Unavailable | None:
    """For ``hub_check``: ``None`` if a top-level module is installed. It is not imported."""
    spec = find_spec(module)
    # A bare folder of that name, such as the `wandb` that W&B writes, has no origin.
    if spec is not None and spec.origin is not None:
        return None
    return Unavailable(f"{module} is not installed", f"pip install {distribution or module}")


@contextmanager
def private_api(distribution: str) -> Iterator[None]:
    """Around uses of a library's private names: if one is gone, the error names the version.

    It works as a decorator too. Keep all such uses in one module of the plugin.
    """
    try:
        yield
    except (AttributeError, ImportError, KeyError) as error:
        from importlib.metadata import distributions

        found = (each.version for each in distributions(name=distribution))
        raise PluginError(
            f"hub relies on a private name that {distribution} {next(found, '(unknown version)')}"
            f" lacks ({describe(error)}). Upgrade hub's plugin for it, or install the version that"
            " the plugin's page names."
        ) from error


@contextmanager
def with_variables(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Environment variables for an SDK's import or call, and no longer. ``None`` hides one."""
    before = {name: os.getenv(name) for name in variables}
    _set(variables)
    try:
        yield
    finally:
        _set(before)


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
