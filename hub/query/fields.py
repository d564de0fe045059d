"""What runs are filtered, sorted and grouped by: their own fields, their params and metrics."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple

from hub.errors import UsageError
from hub.journal.codec import spell, to_json
from hub.names import matches, suggest
from hub.query.latest import Latest

Source = Literal["run", "params", "metrics", "last", "min", "max"]

ABSENT: Any = object()
"""The value of a param or metric that a run does not have."""

OWN: dict[str, Callable[[Latest], Any]] = {
    "id": lambda run: run.record.id,
    "name": lambda run: run.record.name,
    "project": lambda run: run.record.project,
    "group": lambda run: run.record.group,
    "parent": lambda run: run.record.parent,
    "tags": lambda run: run.record.tags,
    "notes": lambda run: run.record.notes,
    "status": lambda run: run.status,
    "created": lambda run: run.record.created,
    "step": lambda run: run.step,
}

_VALUES = {"params": "params", "min": "lowest", "max": "highest"}
_QUALIFIED = re.compile(r"(params|metrics)\.(.+)|(last|min|max)\((.+)\)", re.DOTALL)
_WHOLE = re.compile(r"[-+]?[0-9]{1,100}")
_NUMBER = re.compile(r"(?i)[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf(inity)?|nan)")


class Field(NamedTuple):
    """One value of each run."""

    source: Source
    key: str

    def of(self, run: Latest) -> Any:
        if self.source == "run":
            return OWN[self.key](run)
        return getattr(run, _VALUES.get(self.source, "metrics")).get(self.key, ABSENT)

    @property
    def is_metric(self) -> bool:
        return self.source not in ("run", "params")

    @property
    def title(self) -> str:
        return f"{self.source}({self.key})" if self.source in ("min", "max") else self.key

    @property
    def full_name(self) -> str:
        """The name that no other field has."""
        return f"{self.source}.{self.key}" if self.source in ("params", "metrics") else self.title


class Fields:
    """The fields that some runs have, by the names that users give them.

    A name that they lack is no mistake if one of the ``others`` has it. Only then are those read.
    """

    def __init__(
        self, runs: Sequence[Latest], others: Callable[[], Sequence[Latest]] | None = None
    ) -> None:
        self._runs, self._others = runs, others

    @cached_property
    def _wider(self) -> "Fields | None":
        return Fields([*self._runs, *self._others()]) if self._others else None

    @cached_property
    def params(self) -> Collection[str]:
        return dict.fromkeys(key for run in self._runs for key in run.params)

    @cached_property
    def metrics(self) -> Collection[str]:
        """By how many runs have each, so that one odd run does not come first."""
        return dict(Counter(chain.from_iterable(run.metrics for run in self._runs)).most_common())

    @cached_property
    def tags(self) -> Collection[str]:
        return {tag for run in self._runs for tag in run.record.tags}

    def has_tag(self, text: str, *, is_pattern: bool) -> bool:
        if text in self.tags or (is_pattern and any(matches(tag, text) for tag in self.tags)):
            return True
        return self._wider is not None and self._wider.has_tag(text, is_pattern=is_pattern)

    def with_numbers(self, field: Field) -> Field:
        """Of a param ``loss`` that names a function and a metric ``loss``, the metric."""
        if field.source != "params" or field.key not in self.metrics:
            return field
        has_numbers = any(as_number(field.of(run)) is not None for run in self._runs)
        return field if has_numbers else Field("metrics", field.key)

    def find(self, name: str, order: Sequence[Source]) -> Field:
        return self.select(name, order)[0]

    def select(self, pattern: str, order: Sequence[Source]) -> list[Field]:
        """Those of the first source in ``order`` that has any. ``*`` stands for any text.

        Raises if there are none, unless there is no run to tell by.
        """
        places = [(source, pattern) for source in order]
        if pattern == "tag" and "run" in order:
            places.insert(order.index("run"), ("run", "tags"))
        if qualified := _QUALIFIED.fullmatch(pattern):
            source: Any
            source, key = filter(None, qualified.groups())
            if ("params" if source == "params" else "metrics") in order:
                places.append((source, key.strip()))
        for source, key in places:
            if found := [Field(source, each) for each in self._keys(source) if matches(each, key)]:
                return found
        if self._wider:
            return self._wider.select(pattern, order)
        if not self._runs:
            return [Field(*places[-1])]
        raise UsageError(self._unknown(places[-1][1], places[-1:] if qualified else places))

    def _keys(self, source: Source) -> Collection[str]:
        return OWN if source == "run" else self.params if source == "params" else self.metrics

    def _unknown(self, name: str, places: Sequence[tuple[Source, str]]) -> str:
        known = list(dict.fromkeys(key for source, _ in places for key in self._keys(source)))
        nouns = {"param" if s == "params" else "metric" for s, _ in places if s != "run"}
        logged = [key for key in known if key not in OWN]
        # Configs are flattened, so `lr` is most likely meant for `optimizer/lr`.
        nested = [key for key in known if key.lower().endswith((f"/{name}", f".{name}"))]
        hint = f" Did you mean {' or '.join(map(repr, nested[:3]))}?" if nested else ""
        return (
            f"No {' or '.join(sorted(nouns, reverse=True))} {name!r}.{hint or suggest(name, known)}"
            f" Logged: {', '.join(logged[:12]) or 'none'}{', ...' * (len(logged) > 12)}."
        )


def as_number(value: Any) -> int | float | None:
    """Many stores keep params as text, so an imported ``"1e-4"`` is a number too."""
    if isinstance(value, str):
        if _WHOLE.fullmatch(text := value.strip()):
            return int(text)
        return float(text) if len(text) < 100 and _NUMBER.fullmatch(text) else None
    return value if type(value) in (int, float) else None


def as_text(value: Any) -> str:
    if isinstance(value, float):
        return str(spell(value))
    return value if isinstance(value, str) else to_json(value)


def canonical(value: Any) -> object:
    """Equal for values that are one setting, whether or not a store has made text of them."""
    if value is ABSENT:
        return ABSENT
    if (number := as_number(value)) is not None and number == number:
        return number
    text = as_text(value)
    return {"true": "true", "false": "false", "none": "null", "null": "null", "nan": "nan"}.get(
        text.lower(), text
    )


def differing_params(runs: Sequence[Latest]) -> list[Field]:
    fields = [Field("params", key) for key in Fields(runs).params]
    return [field for field in fields if len({canonical(field.of(run)) for run in runs}) > 1]
