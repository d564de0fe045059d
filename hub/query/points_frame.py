"""Rows of metrics as a DataFrame of points, built in little more memory than it takes."""

from array import array
from collections.abc import Iterable
from typing import Any

from hub.errors import HubError
from hub.events import Metrics


def points_frame(rows: Iterable[Metrics]) -> Any:
    try:
        import numpy as np
        import pandas as pd
    except ImportError:
        raise HubError("to_pandas needs pandas: pip install pandas.") from None
    steps, times, counts = array("q"), array("d"), array("i")
    codes, values = array("i"), array("d")
    numbers: dict[str, int] = {}
    keys: list[str] = []
    their_codes = array("i")
    for row in rows:
        if list(row.values) != keys:
            keys = list(row.values)
            their_codes = array("i", [numbers.setdefault(key, len(numbers)) for key in keys])
        steps.append(row.step)
        times.append(row.time)
        counts.append(len(keys))
        codes += their_codes
        values.fromlist(list(row.values.values()))
    # What a column is made of goes before the next is made.
    time = pd.to_datetime(np.asarray(times), unit="s", utc=True).array
    del times
    time = time.repeat(np.asarray(counts))
    step = np.asarray(steps).repeat(np.asarray(counts))
    del steps, counts
    key = pd.Index(list(numbers)).take(np.asarray(codes)).array
    columns = {"step": step, "time": time, "key": key, "value": np.asarray(values)}
    return pd.DataFrame(columns, copy=False)
