"""What a run recorded by itself, as it is shown."""

from collections import defaultdict
from typing import Any, TypeVar

import msgspec

from hub.events import Captured, Console, Git, System, Traceback, Versions
from hub.query.curve import Curve

C = TypeVar("C", bound=Captured)


class Parts:
    """System use and console of all attempts, and the other parts of each attempt."""

    def __init__(self) -> None:
        self.system: dict[str, Curve] = defaultdict(Curve)
        """In the place of steps, these have the seconds since the run was created."""
        self.console_lines = 0
        self.attempt: str | None = None
        """The latest."""
        self._sums: dict[str, float] = defaultdict(float)
        self._by_attempt: dict[tuple[str | None, type], Any] = {}

    def note(self, event: Captured, created: float) -> None:
        if isinstance(event, System):
            for key, value in event.values.items():
                self.system[key].extend([round(event.time - created)], [value])
                self._sums[key] += value
        elif isinstance(event, Console):
            self.console_lines += event.text.count("\n")
        else:
            # Of several ranks' exceptions, the first is the likely cause of the others.
            self._by_attempt.setdefault((event.segment.partition(".")[0], type(event)), event)

    def latest(self, kind: type[C]) -> C | None:
        """Of the latest attempt: an earlier one's commit or exception says nothing of this one."""
        return self._by_attempt.get((self.attempt, kind))

    def mean(self, key: str) -> float:
        return self._sums[key] / self.system[key].count

    def to_data(self) -> dict[str, Any]:
        """For ``--json``."""
        system = {
            key: {"last": curve.last, "mean": self.mean(key), "max": curve.highest}
            for key, curve in self.system.items()
        }
        return {
            "traceback": _fields(self.latest(Traceback)),
            "git": _fields(self.latest(Git)),
            "versions": _fields(self.latest(Versions)),
            "system": system,
            "console_lines": self.console_lines,
        }


def _fields(event: Captured | None) -> dict[str, Any] | None:
    if event is None:
        return None
    fields = msgspec.structs.asdict(event)
    return {name: fields[name] for name in fields if name not in Captured.__struct_fields__}
