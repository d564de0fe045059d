"""Finds where a training went back to a checkpoint, in the logs of a backend without attempts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter

from hub.events import Metrics, Stepped
from hub.hookspecs.source import Restart, SourceItem, SourceMedia

_ROWS_AHEAD, _ITEMS_AHEAD = 5_000, 200
_STEP, _TIME = attrgetter("step"), attrgetter("time")


class Restarts:
    """For one run. Pass it what each writer wrote, with rows in lists, in the order they opened.

    A restart abandons the later steps of every key, so in doubt there is none, and all is kept.
    """

    def __init__(self) -> None:
        self._first: dict[str, int] = {}
        self._last: dict[str, int] = {}
        self._counts: Counter[str] = Counter()
        self._furthest: int | None = None
        self._latest = 0.0
        self._said: dict[str, int] = {}
        """The folders that have told of the last restart, with its step."""

    def follow(
        self, items: Iterable[SourceItem], began: float, folder: str, *, infer: bool, last: bool
    ) -> Iterator[SourceItem]:
        """One writer's items, with its own restarts where they apply.

        With ``infer``, one is added if its curves begin in the midst of those before. Nothing
        needs to be remembered of the ``last`` writer.
        """
        others_until = self._latest
        if infer and self._last and began >= others_until:
            ahead = _look_ahead(items := iter(items))
            items = chain(ahead, items)
            if (step := self._inferred(ahead)) is not None:
                items = chain([Restart(step, began)], items)
        for item in items:
            if isinstance(item, Restart):
                # A writer that ran beside this one has gone on from there already.
                time = item.time or began
                if time >= others_until and self._abandons(item.step, folder):
                    yield Restart(item.step, time)
                continue
            if isinstance(item, list) and item:
                self._reach(max(map(_STEP, item)))
                if not last:
                    self._remember(item)
            elif isinstance(item, Stepped | SourceMedia):
                self._reach(item.step)
            yield item

    def _reach(self, step: int) -> None:
        self._furthest = step if self._furthest is None else max(self._furthest, step)

    def _remember(self, rows: list[Metrics]) -> None:
        self._latest = max(self._latest, *map(_TIME, rows))
        self._counts.update(chain.from_iterable(map(attrgetter("values"), rows)))
        self._last |= {key: row.step for row in rows for key in row.values}
        if len(self._first) < len(self._last):
            self._first = _first_steps(rows) | self._first

    def _abandons(self, step: int, folder: str) -> bool:
        again = folder not in self._said and step in self._said.values()
        self._said = (self._said if again else {}) | {folder: step}
        if again or self._furthest is None or self._furthest <= step:
            return False
        self._furthest = step
        self._last = {key: min(last, step) for key, last in self._last.items()}
        return True

    def _inferred(self, ahead: list[SourceItem]) -> int | None:
        if any(isinstance(item, Restart) for item in ahead):
            return None
        starts = _first_steps([row for item in ahead if isinstance(item, list) for row in item])
        last = self._last
        # A curve that begins from its start again is another training, or a constant.
        back = {k: s for k, s in starts.items() if k in last and self._first[k] < s <= last[k]}
        if not back:
            return None
        # Curves that count epochs end before those that count batches go on.
        lead = max(back, key=last.__getitem__)
        step = min(start for key, start in back.items() if last[key] >= back[lead]) - 1
        lost = [key for key in last if last[key] > step]
        # Not for a script that only evaluates again, nor beside a curve that counts something else.
        most = max(self._counts[key] for key in lost)
        goes_on = any(self._counts[key] * 2 > most for key in lost if key in back)
        return step if goes_on and max(last.values()) <= 2 * last[lead] else None


def _look_ahead(items: Iterator[SourceItem]) -> list[SourceItem]:
    ahead, rows = [], 0
    for item in items:
        ahead.append(item)
        rows += len(item) if isinstance(item, list) else 0
        if rows >= _ROWS_AHEAD or len(ahead) >= _ITEMS_AHEAD:
            break
    return ahead


def _first_steps(rows: list[Metrics]) -> dict[str, int]:
    return {key: row.step for row in reversed(rows) for key in row.values}
