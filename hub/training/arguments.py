"""For an adapter's constructor, which spells out the arguments of ``hub.init`` and its own."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import wraps
from typing import Any, ParamSpec

from hub.errors import UsageError
from hub.names import suggest
from hub.start.init import init

P = ParamSpec("P")
NAMES = (*inspect.signature(init).parameters, "log_model", "watch", "trial")


def checked_arguments(constructor: Callable[P, None]) -> Callable[P, None]:
    """Answer a misspelt keyword with the nearest one. The signature stays as it is."""
    known = list(inspect.signature(constructor).parameters)

    @wraps(constructor)
    def checked(*args: P.args, **kwargs: P.kwargs) -> None:
        refuse_unknown(kwargs, known)
        constructor(*args, **kwargs)

    return checked


def given_arguments(variables: Mapping[str, Any]) -> dict[str, Any]:
    """From a constructor's ``locals()``, what was given of the arguments of ``Lifecycle``."""
    return {name: variables[name] for name in NAMES if variables.get(name) is not None}


def refuse_unknown(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"hub takes no argument {name!r}.{suggest(name, list(known))}")
