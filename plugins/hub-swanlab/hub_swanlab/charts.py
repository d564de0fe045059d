"""Finds each value a chart. One of SwanLab's has one kind, and one value for a step."""

import itertools
import re
from functools import cache
from typing import Any

import hub
from hub.plugins import rename, warn
from hub_swanlab import private

NUMBERS_FOR_A_STEP = 10
"""A loop that logs each batch under its epoch would otherwise make a chart for each batch."""
_KEY_LENGTH = 500


class Charts:
    """A value that the SDK would drop goes to ``KEY (2)``, or ``KEY (3)``, and so on."""

    def __init__(self, core: private.Core) -> None:
        self._core = core
        self._latest: dict[str, tuple[int, str]] = {}
        """Trainers log some numbers again at one step, such as the epoch."""
        self._has_warned = False

    def place(self, values: dict[str, Any], kind: str, step: int) -> dict[str, Any]:
        """The values by their charts' names."""
        placed: dict[str, Any] = {}
        for key, value in values.items():
            point = (step, repr(value)) if kind == "SCALAR" else None
            for number in itertools.count(1):
                name = _name(key) if number == 1 else f"{_name(key)} ({number})"
                if not self._core.fits(name, kind):
                    continue
                if not self._core.has(name, step):
                    placed[name] = value
                    self._latest |= {name: point} if point else {}
                    break
                if point and self._latest.get(name) == point:
                    break
                if point and number >= NUMBERS_FOR_A_STEP:
                    self._warn(key, step)
                    break
        return placed

    def _warn(self, key: str, step: int) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"swanlab gets only the first {NUMBERS_FOR_A_STEP} values of a key at one step, and"
                f" {key!r} has more at step {step}. Give each value a step of its own."
            )


def check_step(step: int) -> None:
    if not 0 <= step <= private.LAST_STEP:
        raise hub.RejectError(f"SwanLab's steps go from 0 to 2**48, and this one is {step}")


@cache
def _name(key: str) -> str:
    cleaned = re.sub(r"[\x00-\x1f\x7f]", "_", key).strip(" ./")
    cleaned = re.sub(r" \((\d+)\)$", r"_\1", cleaned)  # Or it might share another key's chart.
    return rename(key, re.sub(f"^{private.SYSTEM_PREFIX}", "swanlab.", cleaned), _KEY_LENGTH)
