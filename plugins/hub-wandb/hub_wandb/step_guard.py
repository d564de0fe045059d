"""Keeps the user's ``wandb.log(step=)`` from being dropped in a run that hub logs to as well.

Each of hub's rows takes up one of W&B's steps, and W&B drops a row for a step that has passed.
"""

import threading
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary, ref

from hub_wandb import names, private
from hub_wandb.steps import ends_row, next_step

_of_runs: WeakKeyDictionary[Any, ref["StepGuard"]] = WeakKeyDictionary()


class StepGuard:
    """Stands in the run's ``log`` for as long as that run lasts, which may be longer than hub's.

    Until hub has a row, it changes nothing. A row of the user's whose step hub has taken goes to
    the next free one. The step that it was meant for is in a column, which becomes its keys' axis.
    """

    @classmethod
    def of(cls, native: Any) -> "StepGuard":
        """The one of this run. The run keeps it alive."""
        known = _of_runs.get(native)
        if (guard := known() if known else None) is None:
            guard = cls(native)
            _of_runs[native] = ref(guard)
        return guard

    def __init__(self, native: Any) -> None:
        self._native = native
        self._lock = threading.RLock()
        self._actual = self._users = next_step(native)
        """W&B's step, and what it would be without hub's rows."""
        self._open_keys: set[str] = set()
        """What was logged at W&B's step, and is not written yet."""
        self._on_axis: set[str] = set()
        self._has_hubs_rows = self._user_gives_steps = False
        self._open_hub_step: int | None = None
        self._log = private.intercept_rows(native, self._log_users_row)

    def log_hubs_row(self, row: dict[str, Any], *, is_extra: bool) -> None:
        """Where the user's own rows set the pace, it joins the open one and takes up no step.

        A row ``is_extra`` if the script gave it to another SDK, and W&B would not have had it.
        """
        with self._lock:
            self._has_hubs_rows = True
            values = row.keys() - {names.STEP, "_timestamp"}
            other_step = self._open_hub_step not in (None, row[names.STEP])
            if other_step or not self._open_keys.isdisjoint(values):  # One would replace the other.
                self._write({}, None, commit=True)
            joins = is_extra or self._user_gives_steps
            self._write(row, None, commit=not joins)
            if joins:
                self._open_hub_step = row[names.STEP]

    def _log_users_row(
        self, data: Any, step: int | None = None, commit: bool | None = None
    ) -> None:
        with self._lock:
            if step is not None and step < self._users:
                self._log(data, step, commit)  # The SDK refuses it, as it would without hub.
                return
            ends = ends_row(step, commit)
            if step is None:
                self._write(data, None, commit=ends)
                self._users += ends
                return
            self._user_gives_steps = True
            free = self._actual + (bool(self._open_keys) and step > self._users)
            if step < free:
                self._move_axis(data)
            column = {names.USERS_STEP: step} if self._has_hubs_rows else {}
            self._write({**data, **column}, max(step, free), commit=ends)
            self._users = step + ends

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
        for key in data.keys() - self._on_axis:
            if isinstance(key, str) and key and "*" not in key:
                name = f"{key}.*" if isinstance(data[key], Mapping) else key
                self._native.define_metric(name, step_metric=names.USERS_STEP)
            self._on_axis.add(key)
