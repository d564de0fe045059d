"""The values of ``Run.log``, as numbers and texts."""

import operator
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from hub import limits
from hub.errors import UsageError, describe
from hub.names import encodable
from hub.notices import Once

_MOST_CACHED_KEYS = 20_000


def to_number(value: Any) -> float:
    """Any framework's scalar or one-element array as a float. Raises for everything else."""
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, str | bytes | bytearray | memoryview):
        raise TypeError("it holds text")
    return float(value)


def to_step(step: Any, name: str = "step") -> int:
    try:
        number = step.item() if hasattr(step, "item") else step
        whole = int(number) if isinstance(number, float) and number.is_integer() else number
        result = operator.index(whole)
    except (TypeError, ValueError, RuntimeError):
        raise UsageError(
            f"{name} must be a whole number, not {step!r}. Log a fractional epoch as a value."
        ) from None
    if abs(result) > limits.STEP:
        raise UsageError(f"{name} does not fit in 64 bits. Count in larger units.")
    return int(result)


def to_key(key: object, prefix: str | None = None) -> str:
    """A key as text, under its prefix. Raises ``UsageError`` if it is too long."""
    name = key.value if isinstance(key, Enum) and isinstance(key.value, str) else key
    name = encodable(name if isinstance(name, str) else str(name))
    if prefix and (stem := encodable(str(prefix)).strip("/")):
        name = f"{stem}/{name}"
    if len(name) > limits.KEY_LENGTH:
        raise UsageError(
            f"The key {name[:40]!r}... has {len(name):,} characters;"
            f" the limit is {limits.KEY_LENGTH:,}. Shorten it."
        )
    return name


def to_names(names: str | Iterable[object], argument: str) -> list[str]:
    """Tags or aliases, without repeats. A bare string is one name."""
    if isinstance(names, Mapping) or not isinstance(names, Iterable):
        raise UsageError(f"{argument} must be a list of strings, not a {type(names).__name__}.")
    return list(dict.fromkeys(map(to_key, [names] if isinstance(names, str) else names)))


def to_text(key: str, value: str, once: Once) -> str:
    if len(value) > limits.TEXT_LENGTH:
        once(
            ("long", key),
            f"The text {key!r} was cut to {limits.TEXT_LENGTH:,} characters."
            " Use log_artifact to keep all of it.",
        )
        value = f"{value[: limits.TEXT_LENGTH]}... [cut from {len(value):,} characters]"
    return encodable(value)


class Values:
    """Splits logged dicts into numbers and texts. What is neither is dropped, with one warning."""

    def __init__(self, once: Once) -> None:
        self._once = once
        # For each prefix, the full name of every string key that was checked before.
        self._names: dict[str | None, dict[str, str]] = {}
        self._cached = 0

    def split(
        self, values: Mapping[Any, Any], prefix: str | None
    ) -> tuple[dict[str, float], dict[str, str]]:
        numbers: dict[str, float] = {}
        texts: dict[str, str] = {}
        if type(values) is not dict and not isinstance(values, Mapping):
            raise UsageError(
                f"log takes a mapping of names to values, not {type(values).__name__}."
                " Write run.log({'loss': loss})."
            )
        self._collect(values, prefix, numbers, texts, ())
        return numbers, texts

    def _collect(
        self,
        values: Mapping[Any, Any],
        prefix: str | None,
        numbers: dict[str, float],
        texts: dict[str, str],
        parents: tuple[int, ...],
    ) -> None:
        if len(numbers) + len(texts) + len(values) > limits.KEYS_PER_CALL:
            self._once(
                ("wide", prefix),
                f"Dropped a dict of {len(values):,} keys: one call takes"
                f" {limits.KEYS_PER_CALL:,} at most. Use log_histogram or log_artifact.",
            )
            return
        names = self._names.get(prefix) or {}
        for key, value in values.items():
            # This loop is most of what `log` costs: a known key with a float takes three steps.
            name = names.get(key)
            if name is None and (name := self._learn(key, prefix)) is None:
                continue
            if type(value) is float:
                numbers[name] = value
            elif isinstance(value, str):
                texts[name] = to_text(name, value, self._once)
            elif value is None:
                continue
            elif hasattr(type(value), "item") or not isinstance(value, Mapping):
                try:
                    numbers[name] = to_number(value)
                except Exception as error:  # A foreign object may raise anything.
                    self._once(
                        ("odd", name),
                        f"Dropped {name!r}: this {type(value).__name__} is not one number or text"
                        f" ({describe(error)}). Use log_histogram or log_image for arrays.",
                    )
            elif len(parents) + 1 >= limits.NESTING or id(value) in (*parents, id(values)):
                self._once(
                    ("deep", name),
                    f"Dropped {name!r}: it contains itself or lies over {limits.NESTING} levels"
                    " deep. Flatten it.",
                )
            else:
                self._collect(value, name, numbers, texts, (*parents, id(values)))

    def _learn(self, key: object, prefix: str | None) -> str | None:
        try:
            name = to_key(key, prefix)
        except UsageError as error:
            self._once(("key", str(error)), f"Dropped a value. {error}")
            return None
        if type(key) is str:  # 1, 1.0 and True are one dict key, but three names.
            if self._cached >= _MOST_CACHED_KEYS:
                self._names, self._cached = {}, 0
            self._names.setdefault(prefix, {})[key] = name
            self._cached += 1
        return name
