"""Picks runs out of many, and puts them in order."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

from hub import notices
from hub.errors import JournalError, UsageError
from hub.events import Status
from hub.names import suggest
from hub.query.conditions import Condition
from hub.query.fields import ABSENT, Field, Fields, Source, as_number, as_text
from hub.query.latest import Latest, read_latest
from hub.query.record import RunRecord

T = TypeVar("T")

SORTED_BY: Sequence[Source] = ("metrics", "run", "params")
"""Where a key to sort by is looked for."""

_HIGHER_IS_BETTER = re.compile(
    r"(acc|accuracy|accuracies|ap|au(c|roc|prc|cpr)|(sacre)?bleu|chrf|cider|corr|correlation|dice|em"
    r"|exact|f1|hits?|iou|kappa|map|matthews|mcc|meteor|miou|mrr|ndcg|pearsonr?|precision|psnr|r2"
    r"|recall|returns?|rew|rewards?|rouge\w*|(f1|f|bert)?score|spearmanr?|ssim|success|win(rate)?)\d*"
    r"|(top|pass)\d+"
)
_LOWER_IS_BETTER = re.compile(r"loss|err|errors?|fid|brier|std|kl|mae|r?mse")


@dataclass(kw_only=True, frozen=True)
class Filters:
    """Which runs are wanted, and in what order."""

    where: Sequence[str] = ()
    project: str | None = None
    group: str | None = None
    tag: str | None = None
    status: str | None = None
    sort: str | None = None
    reverse: bool = False
    top: int | None = None
    """The best so many by ``sort``, or without it the newest."""

    def __post_init__(self) -> None:
        if self.status not in (None, *(statuses := get_args(Status))):
            raise UsageError(
                f"A status is one of {', '.join(statuses)}, not {self.status!r}."
                + suggest(str(self.status), statuses)
            )
        if self.top is not None and not (isinstance(self.top, int) and self.top > 0):
            raise UsageError(f"top must be a count of 1 or more, not {self.top!r}.")

    @property
    def narrows(self) -> bool:
        """Whether any run could be left out."""
        given = self.project, self.group, self.tag, self.status, self.top
        return bool(self.where) or any(each is not None for each in given)

    def admits(self, record: RunRecord) -> bool:
        """As far as the header tells."""
        return (
            self.project in (None, record.project)
            and self.group in (None, record.group)
            and self.tag in (None, *record.tags)
        )


@dataclass(frozen=True)
class Order:
    """What things are sorted by, and which end comes first."""

    field: Field
    descending: bool

    @classmethod
    def of(cls, filters: Filters, known: Fields) -> "Order | None":
        if filters.sort is None:
            return None
        field = known.find(filters.sort, SORTED_BY)
        # The top runs by an accuracy are not those with the lowest.
        best = bool(filters.top) and field.source == "metrics" and _is_score(field.key)
        return cls(field, filters.reverse or field.source == "max" or best)

    def describe(self, count: int, among: int) -> str:
        end = "highest" if self.descending else "lowest"
        return f"The {count:,} {end} of {among:,} by {self.field.title}."

    def sort(self, items: Sequence[T], value_of: Callable[[T], Any]) -> list[T]:
        """Numbers, then texts; last, in either direction, whatever has NaN or no value."""
        numbers: list[tuple[Any, T]] = []
        texts: list[tuple[Any, T]] = []
        rest = []
        for item in items:
            number = as_number(value := value_of(item))
            if not _has_rank(value):
                rest.append(item)
            elif number is None:
                texts.append((as_text(value), item))
            else:
                numbers.append((number, item))
        for pairs in (numbers, texts):
            pairs.sort(key=lambda pair: pair[0], reverse=self.descending)
        return [item for _, item in (*numbers, *texts)] + rest


@dataclass
class Selection:
    """The runs that fit some filters."""

    runs: list[Latest]
    known: Fields
    """Of all the runs that were read, so that an empty result is no misspelt key."""
    asked: list[Field] = field(default_factory=list)
    """What the conditions are about."""
    order: Order | None = None
    fitting: int = 0
    """How many there were before the top ones were taken."""
    unknown_tags: list[str] = field(default_factory=list)
    """Those that a condition names, and no run has."""


def select(records: Sequence[RunRecord], filters: Filters) -> Selection:
    """Of records that are oldest first. Each run is read once, or not at all."""
    enough = None if filters.where or filters.sort is not None else filters.top
    runs: list[Latest] = []
    others: list[RunRecord] = []
    for record in filter(filters.admits, reversed(records)):
        if len(runs) != enough and (run := _read(record, filters.status)):
            runs.append(run)
        else:
            others.append(record)
    runs.reverse()
    # The newest run, or all that failed, may well lack a metric.
    known = Fields(runs, lambda: [run for each in others if (run := _read(each, None))])
    conditions = [Condition(text, known) for text in filters.where]
    for condition in conditions:
        # Of a run that cannot be read, even `not` tells nothing.
        runs = [run for run in runs if run.status != "unreadable" and condition.holds(run)]
    fitting = len(runs)
    if order := Order.of(filters, known):
        newest_first = runs[::-1] if filters.reverse else runs
        runs = order.sort(newest_first, order.field.of)
        if filters.top:  # A run that diverged, or never got to log the key, is not among the best.
            runs = [run for run in runs[: filters.top] if _has_rank(order.field.of(run))]
    else:
        runs = runs[-(filters.top or 0) :][:: -1 if filters.reverse else 1]
    asked = [each for condition in conditions for each in condition.fields]
    unknown_tags = [each for condition in conditions for each in condition.unknown_tags]
    return Selection(runs, known, asked, order, fitting, unknown_tags)


def _read(record: RunRecord, wanted: str | None) -> Latest | None:
    try:
        if wanted is not None and record.status != wanted:
            return None
        return read_latest(record)
    except JournalError:  # It was removed after it was listed.
        return None
    except OSError as error:
        notices.warn(f"Cannot read {error.filename or record.dir}: {error.strerror}.")
        return None if wanted else Latest(record, "unreadable")


def _has_rank(value: Any) -> bool:
    number = as_number(value)
    return not (value is ABSENT or value is None or (type(number) is float and math.isnan(number)))


def _is_score(key: str) -> bool:
    # As in `valAcc` and `pass@1`, but not `mAP` or `IoU`.
    key = re.sub(r"(?<=[a-z]{3})(?=[A-Z])", "_", key).replace("@", "")
    words = re.split(r"[\W_]+", key.lower())
    higher, lower = (any(map(e.fullmatch, words)) for e in (_HIGHER_IS_BETTER, _LOWER_IS_BETTER))
    return higher and not lower
