"""What a run recorded by itself, as it is shown."""

from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any, TypeVar

import msgspec

from hub.events import Captured, Console, Git, Metrics, System, Traceback, Versions, kind_of
from hub.journal.attempt import attempt_of
from hub.journal.codec import decode, encode
from hub.query.columns import columns
from hub.query.curve import Curve

C = TypeVar("C", bound=Captured)


class Parts(msgspec.Struct, array_like=True):
    """System use and console of all attempts, and the other parts of the latest."""

    system: dict[str, Curve] = {}
    """In the place of steps, these have the seconds since the run was created."""
    console_lines: int = 0
    attempt: str | None = None
    """The latest."""
    _sums: dict[str, float] = {}
    _lines: dict[str, tuple[str, bytes]] = {}
    """For each other kind: the last attempt that has it, and the line of its first there."""

    def add(self, events: Iterable[Captured], created: float) -> None:
        samples = []
        for event in events:
            if isinstance(event, System):
                seconds = round(event.time - created)
                samples.append(Metrics(time=event.time, step=seconds, values=event.values))
            elif isinstance(event, Console):
                self.console_lines += event.text.count("\n")
            else:
                kind, attempt = kind_of(event), attempt_of(event.segment)
                # Of several ranks' exceptions, the first is the likely cause of the others.
                if kind not in self._lines or self._lines[kind][0] != attempt:
                    self._lines[kind] = attempt, encode(event)
        for key, column in columns(samples).items():
            self.system.setdefault(key, Curve()).extend(column.steps, column.values)
            # Not `sum`, whose rounding would depend on the batches.
            self._sums[key] = reduce(add, column.values, self._sums.get(key, 0.0))

    def latest(self, kind: type[C]) -> C | None:
        """Of the latest attempt: an earlier one's commit or exception says nothing of this one."""
        attempt, line = self._lines.get(kind_of(kind), ("", b""))
        event = decode(line, 0.0)
        return event if attempt == self.attempt and isinstance(event, kind) else None

    def mean(self, key: str) -> float:
        return self._sums.get(key, 0.0) / max(1, self.system[key].count)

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
