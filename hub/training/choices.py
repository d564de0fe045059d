"""Checks an adapter's argument that names a mode."""

from typing import Any

from hub.errors import UsageError


def choice(name: str, value: Any, allowed: tuple[str, ...], if_true: str) -> Any:
    """``value`` if it is allowed, ``None`` or ``False``, and ``if_true`` for ``True``."""
    if value is None or value is False or value in allowed:
        return value
    if value is True:
        return if_true
    raise UsageError(f"{name} is {value!r}. Use {', '.join(map(repr, allowed))} or False.")
