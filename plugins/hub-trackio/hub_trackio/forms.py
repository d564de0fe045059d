"""The forms in which Trackio stores keys, times and values, and the way back from them."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import hub
from hub.plugins import rename

OWN = "_Hub"
"""The config's entry for the hub run's id, name, tags and notes."""
SDKS_CONFIG = {"_Username", "_Created", "_Group", "_Command", "_Code", "_Environment", "_Job", OWN}
TRAINERS_STEP = "train/global_step"
LEVELS = {"info": "info", "warning": "warn", "error": "error"}
_RESERVED_KEYS = {"project", "run", "timestamp", "step", "time", "metrics"}


def stored_key(key: str) -> str:
    """As the SDK renames it."""
    return f"__{key}" if key in _RESERVED_KEYS or key.startswith("__") else key


def logged_key(key: str) -> str:
    return key[2:] if stored_key(key[2:]) == key else key


def stored_params(params: Mapping[str, Any]) -> dict[str, Any]:
    return {f"_{key}" if key in SDKS_CONFIG else key: value for key, value in params.items()}


def logged_params(config: Mapping[str, Any]) -> dict[str, Any]:
    """The built-ins pass W&B's ``allow_val_change`` to what is a plain dict here."""
    return {k: v for k, v in config.items() if k not in SDKS_CONFIG and k != "allow_val_change"}


def hubs_level(level: str) -> Any:
    return next((ours for ours, theirs in LEVELS.items() if theirs == level), "warning")


def artifact_name(name: str) -> str:
    return rename(name, re.sub(r"[^A-Za-z0-9._-]", "_", name))


def stamp(time: float) -> str:
    """Trackio sorts these as text."""
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="microseconds")


def seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def console_file(session: str, run_id: str, index: str) -> str:
    return f"console-{session}-{hashlib.sha256(run_id.encode()).hexdigest()}-{index}.log"


def table(rows: Iterable[Mapping[Any, Any]], *, append: bool = False) -> hub.Media:
    """A cell of hub's holds one image, so a list of them gets a column for each."""
    spread: list[dict[str, Any]] = []
    for row in rows:
        cells: dict[str, Any] = {}
        spread.append(cells)
        for column, cell in row.items():
            if isinstance(cell, list) and all(isinstance(c, hub.Media) for c in cell):
                cells |= {f"{column}/{n}" if n else str(column): c for n, c in enumerate(cell)}
            else:
                cells[str(column)] = cell
    return hub.Media("table", spread, {"append": append})


def traces_table(traces: Iterable[Mapping[str, Any]]) -> hub.Media:
    """A row for each trace, with its metadata in columns."""
    return table(
        {name: json.dumps(trace[name], ensure_ascii=False, default=str) for name in parts}
        | {key: value for key, value in trace["metadata"].items() if key not in parts}
        for trace in traces
        for parts in [("messages", "spans") if trace["spans"] else ("messages",)]
    )
