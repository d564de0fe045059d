"""The values of ``Run.log``, as numbers, texts and media."""

import math
import operator
from collections.abc import Iterable, Mapping
from enum import Enum
from itertools import takewhile
from typing import Any

from hub import limits
from hub.capture.devices import fetch, is_stackable
from hub.capture.media import Convert, advice, recognise
from hub.capture.omegaconf import readable
from hub.capture.secrets import mask_certain, mask_text
from hub.errors import UsageError, describe
from hub.hookspecs.tracker import Media
from hub.names import KeepAll, encodable, truncated
from hub.notices import Once

_MOST_CACHED_KEYS = 20_000
_TEXT = (str, bytes, bytearray, memoryview)
Others = dict[str, str | Media]


def to_number(value: Any) -> float:
    """Any framework's scalar or one-element array as a float. Raises for everything else."""
    if hasattr(value, "item"):
        value = _item(value)
    if isinstance(value, _TEXT):
        raise TypeError("it holds text")
    return float(value)


def _item(array: Any) -> Any:
    """``item`` gives what lies under NumPy's mask, and 0 for the mean of nothing."""
    item = array.item()
    hidden = getattr(array, "recordmask", None)
    return math.nan if hidden is not None and hidden.any() else item


def to_step(step: Any, name: str = "step") -> int:
    try:
        number = _item(step) if hasattr(step, "item") else step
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
    """A key as text, under its prefix and masked. Raises ``UsageError`` if it is too long."""
    name = key.value if isinstance(key, Enum) and isinstance(key.value, str) else key
    name = encodable(name if isinstance(name, str) else str(name))
    if prefix and (stem := encodable(str(prefix)).strip("/")):
        name = f"{stem}/{name}"
    name = mask_certain(name)
    if len(name) > limits.KEY_LENGTH:
        raise UsageError(
            f"The key {name[:40]!r}... has {len(name):,} characters;"
            f" the limit is {limits.KEY_LENGTH:,}. Shorten it."
        )
    return name


def to_label(label: object) -> str:
    """A name that describes a run or an artifact, masked like a config's value."""
    return mask_text(to_key(label))


def to_names(names: str | Iterable[object], argument: str) -> list[str]:
    """Tags or aliases, without repeats. A bare string is one name."""
    names = readable(names)
    if isinstance(names, Mapping) or not isinstance(names, Iterable):
        raise UsageError(f"{argument} must be a list of strings, not a {type(names).__name__}.")
    return list(dict.fromkeys(map(to_label, [names] if isinstance(names, str) else names)))


def to_text(key: str, value: str, once: Once) -> str:
    """A text to store: without what is surely a secret, and cut to the limit."""
    value = mask_certain(encodable(value))
    if len(value) > limits.TEXT_LENGTH:
        once(
            ("long", key),
            f"The text {key!r} was cut to {limits.TEXT_LENGTH:,} characters."
            " Use log_artifact to keep all of it.",
        )
        value = truncated(value, limits.TEXT_LENGTH)
    return value


def to_notes(notes: str) -> str:
    """A run's notes. They describe it, so they are masked like a config's value."""
    return mask_text(to_text("notes", notes, Once()))


class Values:
    """Splits logged dicts into numbers, and texts and media. All else is dropped with a warning."""

    def __init__(self, once: Once, convert: Convert) -> None:
        self._once = once
        self._convert = convert
        # For each prefix, the full name of every string key that was checked before.
        self._names: dict[str | None, dict[str, str]] = {}
        self._cached = 0
        self.unchanged: set[str] = set()
        """The keys that were logged without a prefix, and are their own names."""

    def is_ready(self, values: Mapping[Any, Any]) -> bool:
        """Whether this is a row as it stands, as most are: known keys, and finite floats."""
        if type(values) is not dict or not self.unchanged.issuperset(values):
            return False
        for value in values.values():  # Twice as fast as `all`.
            if type(value) is not float or value - value:
                return False
        return 0 < len(values) <= limits.KEYS_PER_CALL

    def split(
        self, values: Mapping[Any, Any], prefix: str | None
    ) -> tuple[dict[str, float], Others]:
        numbers: dict[str, float] = {}
        others: Others = {}
        if type(values) is not dict:
            values = readable(values)
            if not isinstance(values, Mapping):
                raise UsageError(
                    f"log takes a mapping of names to values, not {type(values).__name__}."
                    " Write run.log({'loss': loss})."
                )
        if self._collect(values, prefix, numbers, others, ()) > len(numbers) + len(others):
            numbers, others = self._split_keeping_all(values, prefix, {*numbers, *others})
        for number in numbers.values():
            if type(number) is not float:
                self._fetch(numbers)
                break
        return numbers, others

    def _fetch(self, numbers: dict[str, Any]) -> None:
        """Replace the tensors that ``_collect`` has left on their devices."""
        tensors = {name: value for name, value in numbers.items() if type(value) is not float}
        try:
            numbers.update(fetch(tensors))
        except Exception:  # Such as a dtype that cannot be stacked. Each tells its own fault.
            for name, tensor in tensors.items():
                try:
                    numbers[name] = to_number(tensor)
                except Exception as error:  # A foreign object may raise anything.
                    del numbers[name]
                    self._once(("odd", name), f"Dropped {name!r}: {describe(error)}")

    def _split_keeping_all(
        self, values: Mapping[Any, Any], prefix: str | None, names: set[str]
    ) -> tuple[dict[str, float], Others]:
        """For keys that come to one name, as in ``{"a/b": 1, "a": {"b": 2}}``."""
        numbers, others = KeepAll(reserved=names), KeepAll(reserved=names)
        self._collect(values, prefix, numbers, others, ())
        for name in sorted({*numbers, *others} - names):
            self._once(
                ("twice", name),
                f"Two keys of one call have the name {name.rpartition('_')[0]!r}."
                f" The later one is logged as {name!r}.",
            )
        return dict(numbers), dict(others)

    def _collect(
        self,
        values: Mapping[Any, Any],
        prefix: str | None,
        numbers: dict[str, float],
        others: Others,
        parents: tuple[int, ...],
    ) -> int:
        """Returns how many values it has put in, which shows if one has replaced another."""
        count = len(values)
        if (count + len(numbers) + len(others) if parents else count) > limits.KEYS_PER_CALL:
            self._once(
                ("wide", prefix),
                f"Dropped a dict of {count:,} keys: one call takes"
                f" {limits.KEYS_PER_CALL:,} at most. Use log_histogram or log_artifact.",
            )
            return 0
        names = self._names.get(prefix) or {}
        for key, value in values.items():
            name = names.get(key)
            if name is None and (name := self._learn(key, prefix)) is None:
                count -= 1
            elif type(value) is float:
                numbers[name] = value
            elif isinstance(value, str):
                others[name] = to_text(name, value, self._once)
            elif value is None:
                count -= 1
            elif hasattr(type(value), "item") or not isinstance(value, Mapping):
                try:
                    is_here = getattr(value, "is_cpu", True) or not is_stackable(value)
                    numbers[name] = to_number(value) if is_here else value
                except Exception as error:  # A foreign object may raise anything.
                    count += self._collect_media(name, value, others, error) - 1
            elif len(parents) + 1 >= limits.NESTING or id(value) in (*parents, id(values)):
                count -= 1
                self._once(
                    ("deep", name),
                    f"Dropped {name!r}: it contains itself or lies over {limits.NESTING} levels"
                    " deep. Flatten it.",
                )
            else:
                nested = value if type(value) is dict else readable(value)
                count += self._collect(nested, name, numbers, others, (*parents, id(values))) - 1
        return count

    def _collect_media(self, name: str, value: Any, others: Others, error: Exception) -> int:
        """For a value that ``error`` says is no number. A list of media gets a key for each."""
        try:
            if media := recognise(value, self._convert):
                others[name] = media
                return 1
            if isinstance(value, list | tuple):
                items = list(takewhile(bool, (recognise(item, self._convert) for item in value)))
                if len(items) == len(value):
                    return self._collect(dict(enumerate(items)), name, {}, others, ())
            remedy = advice(value)
        except Exception as other:  # A foreign object may raise anything.
            error, remedy = other, advice(None)
        # Of a list or a plain object, `float` says only that it is no number.
        cause = "" if type(error) is TypeError else f" ({describe(error)})"
        self._once(
            ("odd", name),
            f"Dropped {name!r}: this {type(value).__name__} is not one number, a text or"
            f" media{cause}. {remedy}",
        )
        return 0

    def _learn(self, key: object, prefix: str | None) -> str | None:
        try:
            name = to_key(key, prefix)
        except UsageError as error:
            self._once(("key", str(error)), f"Dropped a value. {error}")
            return None
        if type(key) is str:  # 1, 1.0 and True are one dict key, but three names.
            if self._cached >= _MOST_CACHED_KEYS:
                self._names, self._cached, self.unchanged = {}, 0, set()
            self._names.setdefault(prefix, {})[key] = name
            self._cached += 1
            if prefix is None and name == key:
                self.unchanged.add(name)
        return name
