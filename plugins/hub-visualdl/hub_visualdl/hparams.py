"""The run's row on the Hyper Parameters page.

VisualDL shows the first record that is tagged ``hparam``, and only the metrics that it lists. Both
can grow during a run, so a new record is added and the one before it is blanked.
"""

import math
from collections.abc import Mapping
from typing import Any

from hub.plugins import to_json
from hub_visualdl.record_file import RecordFile

TAG = "hparam"
METRICS = 100
"""The page reloads the logs once for each metric that it lists."""


class HParams:
    def __init__(self, file: RecordFile, name: str) -> None:
        self._file, self._name = file, name
        self._params: dict[str, tuple[str, Any]] = {}
        self._metrics: list[str] = []
        self._changed_at: int | None = None
        file.replaceable.clear()

    def found(self, place: int, value: Any) -> None:
        """Take in a record that the file has already."""
        if self._file.replaceable:  # A courier died between adding one and blanking the other.
            self._changed_at = value.timestamp
        self._file.replaceable.append(place)
        for info in value.hparam.hparamInfos:
            field = info.WhichOneof("type")
            self._params[info.name] = field, getattr(info, field)
        for info in value.hparam.metricInfos:
            if info.name not in self._metrics:
                self._metrics.append(info.name)

    def add_params(self, values: Mapping[str, Any], timestamp: int) -> None:
        params = self._params | {key: _typed(value) for key, value in values.items()}
        if params != self._params:
            self._params, self._changed_at = params, timestamp

    def add_metric(self, tag: str, timestamp: int) -> None:
        if len(self._metrics) < METRICS and tag not in self._metrics:
            self._metrics.append(tag)
            self._changed_at = timestamp

    def write(self) -> None:
        if self._changed_at is None or not self._params:
            return
        hparam = {
            "name": self._name,
            "hparamInfos": [{"name": key, field: v} for key, (field, v) in self._params.items()],
            "metricInfos": [{"name": tag, "float_value": 0} for tag in self._metrics],
        }
        self._file.replace(id=1, tag=TAG, timestamp=self._changed_at, hparam=hparam)
        self._changed_at = None


def _typed(value: Any) -> tuple[str, Any]:
    """The record has a field for 64-bit integers, one for floats and one for text."""
    if type(value) is int and abs(value) < 2**63:
        return "int_value", value
    if type(value) is float and math.isfinite(value):
        return "float_value", value
    return "string_value", value if isinstance(value, str) else to_json(value).strip('"')
