"""The run's row on the HParams page, which reads only the first record that it meets.

The first record waits for the first metrics, and goes where a running server will find it. Later
values go in a file that sorts before all others, which a server reads when it starts.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from hub.plugins import to_json
from hub_tensorboard.event_files import EventFiles
from hub_tensorboard.translation import HPARAMS_TAG, hparams_in

_FIELDS = {bool: "bool_value", str: "string_value"}


class HParams:
    def __init__(self, files: EventFiles, state: dict[str, Any]) -> None:
        self._files, self._state = files, state
        self._values: dict[str, Any] = state.setdefault("hparams", {})
        self._changed_at: float | None = None

    def found(self, value: Any) -> None:
        """Take in a summary's value that the files have already."""
        if (stored := hparams_in(value)) is not None:
            self._state["has_hparams"] = True
            self._values.update(stored | self._values)

    def add(self, values: Mapping[str, Any], time: float) -> None:
        typed = {key: _typed(value) for key, value in values.items()}
        if self._state.get("has_hparams") and not typed.items() <= self._values.items():
            self._changed_at = time
        self._values.update(typed)

    def show(self, time: float) -> None:
        """Add the first record, unless there is one."""
        if self._values and not self._state.get("has_hparams"):
            self._files.add(0, **self._event(time))
            self._state["has_hparams"] = True

    def write_changes(self) -> None:
        if self._changed_at is not None:
            self._files.put_in_front(**self._event(self._changed_at))
            self._changed_at = None

    def _event(self, time: float) -> dict[str, Any]:
        return {"wall_time": time, "summary": summary_of(self._values, time)}


def summary_of(values: Mapping[str, Any], time: float) -> dict[str, Any]:
    """What ``hparams_pb`` gives. Importing that takes longer than delivering most runs."""
    text = json.dumps(values, sort_keys=True, separators=(",", ":"))
    start = {
        "group_name": hashlib.sha256(text.encode()).hexdigest(),
        "start_time_secs": time,
        "hparams": {k: {_FIELDS.get(type(v), "number_value"): v} for k, v in values.items()},
    }
    content = HParamsPluginData(session_start_info=start).SerializeToString()
    metadata = {"plugin_data": {"plugin_name": "hparams", "content": content}}
    empty = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 0}]}}
    return {"value": [{"tag": HPARAMS_TAG, "metadata": metadata, "tensor": empty}]}


def _typed(value: Any) -> Any:
    """The record has a field for text, one for bools and one for finite floats."""
    fits = isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 1e308)
    return value if fits else to_json(value).strip('"')
