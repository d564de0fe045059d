"""Many runs as one table, with a row for each: for pandas, and for ``hub export --summary``."""

import re
from collections.abc import Sequence
from typing import Any

from hub.errors import HubError
from hub.events import Status
from hub.query.fields import ABSENT, OWN, Field, Fields, Source, as_number
from hub.query.latest import Latest
from hub.query.search import StrPath, list_runs
from hub.query.selection import Filters, select

_SPELT = re.compile(r"\A\W?0\d|\.\d+0\Z")
"""A text such as ``007`` or ``3.10`` says more than its number."""
_METRIC_SOURCES: Sequence[Source] = ("metrics", "min", "max")


def runs_frame(
    dir: StrPath | None = None,
    *,
    where: str | Sequence[str] = (),
    project: str | None = None,
    group: str | None = None,
    tag: str | None = None,
    status: Status | None = None,
    sort: str | None = None,
    reverse: bool = False,
    top: int | None = None,
) -> Any:
    """A pandas DataFrame with a row for each run in ``dir`` (default: ``HUB_DIR``), oldest first.

    After the runs' own fields come ``params.KEY``, ``metrics.KEY`` with each metric's last value,
    ``min(KEY)`` and ``max(KEY)``. The arguments are as the options of ``hub ls``.
    """
    try:
        import pandas as pd
    except ImportError:
        raise HubError("runs_frame needs pandas: pip install pandas.") from None
    filters = Filters(
        where=[where] if isinstance(where, str) else where,
        project=project,
        group=group,
        tag=tag,
        status=status,
        sort=sort,
        reverse=reverse,
        top=top,
    )
    columns = runs_table(select(list_runs(dir), filters).runs)
    frame = pd.DataFrame({name: pd.Series(v, dtype=_dtype(v)) for name, v in columns.items()})
    extremes = [name for name in frame if name.startswith(("min(", "max("))]
    frame = frame.astype(dict.fromkeys(extremes, "float64"))  # Also where no value is finite.
    frame["created"] = pd.to_datetime(frame["created"], unit="s", utc=True)
    return frame


def runs_table(
    runs: Sequence[Latest],
    params: Sequence[Field] | None = None,
    metrics: Sequence[Field] | None = None,
) -> dict[str, list[Any]]:
    """Columns by their names, with all params and metrics unless given. ``None`` is no value."""
    known = Fields(runs)
    if params is None:
        params = [Field("params", key) for key in known.params]
    if metrics is None:
        metrics = [Field(source, key) for source in _METRIC_SOURCES for key in known.metrics]
    columns = {name: column(Field("run", name), runs) for name in OWN}
    columns["duration"] = [_duration(run) for run in runs]
    return columns | {field.full_name: column(field, runs) for field in (*params, *metrics)}


def column(field: Field, runs: Sequence[Latest]) -> list[Any]:
    """A param whose values are all numbers has them as numbers, also where they are text."""
    values = [None if (value := field.of(run)) is ABSENT else value for run in runs]
    if field.source == "params" and any(isinstance(value, str) for value in values):
        given = [value for value in values if value is not None]
        has_numbers = not all(isinstance(value, str) for value in given)
        is_plain = has_numbers or not any(map(_SPELT.search, given))
        if is_plain and all(as_number(value) is not None for value in given):
            return list(map(as_number, values))
    return values


def type_of(values: Sequence[Any]) -> type:
    """``bool``, ``int``, ``float`` or ``str`` if that holds each value exactly, else ``object``."""
    types = {type(value) for value in values if value is not None}
    largest = max((abs(value) for value in values if type(value) is int), default=0)
    if types <= {int, float} and types != {int}:
        return float if largest <= 2**53 else object
    only = types.pop() if len(types) == 1 and largest < 2**63 else object
    return only if only in (bool, int, str) else object


def _dtype(values: Sequence[Any]) -> str | None:
    """With a gap, pandas would make floats of whole numbers, and round a large seed."""
    has_gap = any(value is None for value in values)
    if all(value is None for value in values):
        return "object"
    nullable = {int: "Int64", bool: "boolean"} if has_gap else {}
    return ({float: "float64", object: "object"} | nullable).get(type_of(values))


def _duration(run: Latest) -> float | None:
    """From the run's creation to its end, or to now."""
    if run.status == "unreadable":
        return None
    return max(0.0, run.record.folder.outcome().time - run.record.created)
