"""The cells of ``hub compare``: a column for each run, or for each cohort of runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hub.cli import formats
from hub.cli.layout import MISSING
from hub.cli.screen import Span
from hub.journal.codec import to_json
from hub.query.cohorts import Cohort, Spread
from hub.query.fields import ABSENT, Field, canonical, differing_params
from hub.query.latest import Latest
from hub.query.summary import Summary

Rows = dict[str, list[Span]]
"""Under each label, a cell for each column."""

_LONGEST_LABEL = 40


class Comparison(NamedTuple):
    """Columns side by side."""

    labels: list[str]
    facts: Rows
    params: Rows
    metrics: Rows
    metrics_title: str


def of_runs(
    runs: Sequence[Latest], summaries: Sequence[Summary], metrics: Sequence[Field]
) -> Comparison:
    facts = {
        "id": [Span(s.info.id) for s in summaries],
        "status": [formats.status(s.status, s.doubt) for s in summaries],
        "step": [MISSING if s.step is None else Span(f"{s.step:,}") for s in summaries],
        "duration": [Span(formats.duration(s.as_of - s.info.created)) for s in summaries],
    }
    params = [summary.params for summary in summaries]
    return Comparison(
        _run_labels(summaries),
        facts,
        {name: _param_cells(name, params) for name in differing_exactly(params)},
        {field.title: [_metric_cell(field.of(run)) for run in runs] for field in metrics},
        "Last metrics",
    )


def of_cohorts(cohorts: Sequence[Cohort], metrics: Sequence[Field], sign: str) -> Comparison:
    """``sign`` stands between a mean and its standard deviation."""
    facts = {
        "runs": [Span(f"{len(each.runs):,}") for each in cohorts],
        "status": [_statuses(each.runs) for each in cohorts],
        "step": [_steps(each.runs) for each in cohorts],
    }
    differing = differing_params([run for each in cohorts for run in each.runs])
    return Comparison(
        cohort_labels(cohorts),
        facts,
        {field.key: [_values(field, each.runs) for each in cohorts] for field in differing},
        {f.title: [_spread_cell(c.spread(f), len(c.runs), sign) for c in cohorts] for f in metrics},
        f"Last metrics, mean {sign} std",
    )


def differing_exactly(params: Sequence[Mapping[str, Any]]) -> list[str]:
    """Compared as JSON, by which NaN equals NaN, and 1 is neither "1" nor true."""
    names = dict.fromkeys(name for each in params for name in each)
    return [n for n in names if len({to_json(p[n]) if n in p else None for p in params}) > 1]


def cohort_labels(cohorts: Sequence[Cohort]) -> list[str]:
    """What each one's runs share, unless that is too much to read at a glance."""
    labels = [
        " ".join(
            f"{field.key}={formats.param(value)}" if field.source != "run" else formats.param(value)
            for field, value in each.shared.items()
            if value is not ABSENT
        )
        or ("mean" if len(cohorts) == 1 else "-")
        for each in cohorts
    ]
    if max(map(len, labels)) <= _LONGEST_LABEL and len(set(labels)) == len(labels):
        return labels
    return [f"#{number}" for number in range(1, len(cohorts) + 1)]


def _run_labels(summaries: Sequence[Summary]) -> list[str]:
    """Names, unless it takes ids or even folders to tell the runs apart."""
    for labels in ([s.info.name for s in summaries], [s.info.id for s in summaries]):
        if len(set(labels)) == len(labels):
            return labels
    return [str(summary.folder.path) for summary in summaries]


def _param_cells(name: str, params: Sequence[Mapping[str, Any]]) -> list[Span]:
    values = [each[name] for each in params if name in each]
    # Text gets its quotes where it would look like another run's number.
    alike = len(set(map(formats.param, values))) < len(set(map(to_json, values)))
    spell = to_json if alike else formats.param
    return [Span(spell(each[name])) if name in each else MISSING for each in params]


def _metric_cell(value: Any) -> Span:
    return MISSING if value is ABSENT else formats.metric(value)


def _spread_cell(spread: Spread | None, runs: int, sign: str) -> Span:
    if spread is None:
        return MISSING
    text = formats.number(spread.mean, 4)
    text += "" if spread.std is None else f" {sign} {formats.number(spread.std, 2)}"
    return Span(text) if spread.runs == runs else Span(f"{text} ({spread.runs} of {runs})", "red")


def _statuses(runs: Sequence[Latest]) -> Span:
    if len(counts := Counter(run.status for run in runs)) == 1:
        return formats.status(runs[0].status)
    return Span(", ".join(f"{n} {status}" for status, n in counts.most_common()), "yellow")


def _steps(runs: Sequence[Latest]) -> Span:
    if not (steps := [run.step for run in runs if run.step is not None]):
        return MISSING
    return Span(" to ".join(f"{step:,}" for step in sorted({min(steps), max(steps)})))


def _values(field: Field, runs: Sequence[Latest]) -> Span:
    values = {canonical(value := field.of(run)): value for run in runs}.values()
    texts = ["-" if value is ABSENT else formats.param(value) for value in values]
    if len(texts) == 1:
        return Span(texts[0])
    return Span(listed if len(listed := ", ".join(texts)) <= 16 else f"{len(texts)} values", "dim")
