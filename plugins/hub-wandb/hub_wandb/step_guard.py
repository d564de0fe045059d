"""Keeps the user's rows at their steps, in a run that hub logs to as well.

Each of hub's rows may take up one of W&B's steps. That shifts the user's later rows, and W&B drops
a row for a step that has passed.
"""

import operator
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakKeyDictionary, ref

from hub.training import own_calls
from hub_wandb import names, private
from hub_wandb.steps import ends_row, next_step, whole_number

_of_runs: WeakKeyDictionary[Any, ref["StepGuard"]] = WeakKeyDictionary()
definitions: WeakKeyDictionary[Any, Callable[[str], dict[str, Any]]] = WeakKeyDictionary()
"""For a mirrored run, gives the arguments that ``define_metric`` had for a name, or with a star."""


class StepGuard:
    """Stands in the run's ``log`` for as long as that run lasts, which may be longer than hub's.

    Until hub has rows to add, it changes nothing. From then on, a column holds the step that each
    of the user's rows was meant for. A row whose step hub has taken goes to the next free one, and
    the column becomes its keys' axis.
    """

    @classmethod
    def of(cls, native: Any) -> "StepGuard | None":
        """The run's own, which that keeps alive. In shared mode, the server counts the steps."""
        if native.settings.mode == "shared":
            return None
        known = _of_runs.get(native)
        if (guard := known() if known else None) is None:
            guard = cls(native)
            _of_runs[native] = ref(guard)
        return guard

    def __init__(self, native: Any) -> None:
        self._definition_of = definitions.get(native)
        """Without it, only rows with ``step=`` are moved, since they would otherwise be dropped."""
        self.on_trainers_axis, self.trainers_step = False, 0
        """A trainer's built-in would have set every key's axis, or at least W&B's step."""
        self._native, self._pid = native, os.getpid()
        self._lock = threading.RLock()
        self._actual = next_step(native)
        earlier = native.summary.keys() if self._actual else ()
        last = whole_number(native.summary.get(names.USERS_STEP)) if earlier else None
        self._users = self._actual if last is None else last + 1
        """What W&B's step would be without hub's rows."""
        self.shares = last is not None or self._definition_of is None
        """Whether hub has rows in the run, or is expected to."""
        self._settled: set[str] = set(earlier) if last is None else set()
        """Keys whose axis stays: it has moved, or they have rows that a move would hide."""
        self._open_keys: set[str] = set()
        """What was logged at W&B's step, and is not written yet."""
        self._user_gives_steps = False
        self._open_hub_step: int | None = None
        self._log = private.intercept_rows(native, self._log_users_row)

    def log_hubs_row(self, row: dict[str, Any], *, is_extra: bool) -> None:
        """Where the user's own rows set the pace, it joins the open one and takes up no step.

        A row ``is_extra`` if the script gave it to another SDK, and W&B would not have had it.
        """
        with self._lock:
            self.shares = True
            values = row.keys() - {names.STEP, "_timestamp"}
            other_step = self._open_hub_step not in (None, row[names.STEP])
            if other_step or not self._open_keys.isdisjoint(values):  # One would replace the other.
                self._write({}, None, commit=True)
            joins = is_extra or self._user_gives_steps
            self._write(row, None, commit=not joins)
            if joins:
                self._open_hub_step = row[names.STEP]

    def _log_users_row(self, data: Any, step: Any = None, commit: bool | None = None) -> None:
        # A forked worker has a stale copy of the counts, and the SDK judges what is no step.
        if os.getpid() != self._pid or not (step is None or hasattr(step, "__index__")):
            self._log(data, step, commit)
            return
        with self._lock:
            if step is None:
                self._log_at_the_next_step(data, commit)
            elif (step := operator.index(step)) < self._users:  # A tensor may yet be changed.
                self._log(data, step, commit)  # The SDK refuses it, as it would without hub.
            else:
                self._user_gives_steps = True
                at = max(step, self._actual + (bool(self._open_keys) and step > self._users))
                self._write(self._marked(data, step, at), at, commit=ends_row(step, commit))
                self._users = step + ends_row(step, commit)

    def _log_at_the_next_step(self, data: Mapping[str, Any], commit: bool | None) -> None:
        if self._definition_of and not self.on_trainers_axis:
            self._users = max(self._users, self.trainers_step)
            data = self._marked(data, self._users, self._actual)
        self._write(data, None, commit=ends_row(None, commit))
        self._users += ends_row(None, commit)

    def _marked(self, data: Mapping[str, Any], meant: int, at: int) -> Mapping[str, Any]:
        """The row that was ``meant`` for one step, as it is to be written ``at`` another."""
        if not (self.shares and data):
            self._settled.update(data)
            return data
        if names.USERS_STEP not in self._settled:
            self._settled.add(names.USERS_STEP)
            self._define(names.USERS_STEP, hidden=True)
        if at != meant:
            self._move_axis(data)
        return {**data, names.USERS_STEP: meant}

    def _write(self, data: Mapping[str, Any], step: int | None, *, commit: bool) -> None:
        self._log(data, step, commit)
        if step is not None and step > self._actual:
            self._begin_row(step)
        if commit:
            self._begin_row(self._actual + 1)
        else:
            self._open_keys.update(data)

    def _begin_row(self, step: int) -> None:
        self._actual, self._open_keys, self._open_hub_step = step, set(), None

    def _move_axis(self, data: Mapping[str, Any]) -> None:
        for key in data.keys() - self._settled:
            if isinstance(key, str) and key and "*" not in key:
                name = f"{key}.*" if isinstance(data[key], Mapping) else key
                # The key's own definition hides the user's with a star, so it repeats that one.
                options = self._definition_of(name) if self._definition_of else {}
                if "step_metric" not in options:
                    self._define(name, step_metric=names.USERS_STEP, **options)
            self._settled.add(key)

    def _define(self, name: str, **options: Any) -> None:
        with own_calls:
            self._native.define_metric(name, **options)
