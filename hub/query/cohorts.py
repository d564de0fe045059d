"""Runs that are taken together, such as the seeds of one setting."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hub.query.fields import ABSENT, Field, as_number, canonical, differing_params
from hub.query.latest import Latest
from hub.query.traces import mean

_SEED = re.compile(r"(?i)(seed(_everything)?|random_state|rng_key)\Z")
_BOOKKEEPING = re.compile(
    r"(?i)(\A|[/.])(hub_model_id|job_id|output|(exp|experiment|job|run|trial)_(id|name)"
    r"|(checkpoint|ckpt|default_root|log|logging|out|output|run|save|work)_?(dir|folder|path))\Z"
)
"""Params that say what a run is called and where it writes, which differs with its seed."""


class Spread(NamedTuple):
    """One metric across runs."""

    mean: float
    std: float | None
    """Of a sample, so it takes two runs."""
    min: float
    max: float
    runs: int
    """Those with a finite value, of which the other fields tell."""


@dataclass
class Cohort:
    """Runs with the same value of each field that they were grouped by."""

    shared: dict[Field, Any]
    runs: list[Latest]

    def spread(self, field: Field) -> Spread | None:
        """``None`` if no run has a number there."""
        numbers = [n for run in self.runs if (n := as_number(field.of(run))) is not None]
        if not (finite := [float(n) for n in numbers if math.isfinite(n)]):
            return Spread(math.nan, None, math.nan, math.nan, 0) if numbers else None
        middle, count = mean(finite), len(finite)
        std = math.dist(finite, [middle] * count) / math.sqrt(count - 1) if count > 1 else None
        return Spread(middle, std, min(finite), max(finite), count)

    def rank_value(self, field: Field) -> Any:
        """NaN if a run diverged: a setting must not win by the seeds that were lucky."""
        if not field.is_metric:
            return field.of(self.runs[0])
        if (spread := self.spread(field)) is None:
            return ABSENT
        logged = sum(field.key in run.metrics for run in self.runs)
        return spread.mean if spread.runs == logged else math.nan


def group_by(runs: Sequence[Latest], fields: Sequence[Field]) -> list[Cohort]:
    """In the order of their first runs."""
    groups: dict[tuple[object, ...], list[Latest]] = defaultdict(list)
    for run in runs:
        groups[tuple(canonical(field.of(run)) for field in fields)].append(run)
    by_age = (sorted(each, key=lambda run: run.record.created) for each in groups.values())
    return [Cohort({field: field.of(each[0]) for field in fields}, each) for each in by_age]


def settings_of(runs: Sequence[Latest]) -> list[Field]:
    """The params in which the runs differ, apart from their seeds.

    With them comes the project or the group, if that alone tells two runs of one seed apart: the
    same sweep, run again after a change to the code, is another experiment.
    """
    differing = [field for field in differing_params(runs) if not _BOOKKEEPING.search(field.key)]
    places: list[Field] = []
    for place in (Field("run", "project"), Field("run", "group")):
        alike, apart = (len(group_by(runs, [*places, *more, *differing])) for more in ([], [place]))
        if apart > alike and len(group_by(runs, [place])) < len(runs):
            places.append(place)
    return [*places, *(field for field in differing if not _SEED.search(field.key))]


def has_seeds(runs: Sequence[Latest]) -> bool:
    """Whether some of the runs differ in nothing but a seed."""
    cohorts = group_by(runs, settings_of(runs))
    return any(_SEED.search(f.key) for each in cohorts for f in differing_params(each.runs))
