"""What one W&B run of the script's is given, passed on to hub."""

import os
import time
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import hub
from hub.plugins import Mirror, mask
from hub_wandb import files, names, private, values
from hub_wandb.alerts import Repeats
from hub_wandb.axes import Axes, longest_glob
from hub_wandb.settings import store
from hub_wandb.step_guard import StepGuard, definitions
from hub_wandb.steps import Steps, ends_row, has_own_axis, next_step

MIRROR = Mirror("wandb")

_RECOUNT_SECONDS = 1.0
_FLOATS = {float}
_DEFINE_METRIC = ("step_metric", "step_sync", "hidden", "summary")


class Follower:
    """Follows one run of the SDK. ``run`` is the hub run, if hub opened this one for the script."""

    def __init__(self, native: Any, run: hub.RunInfo | None = None) -> None:
        settings, disabled = native.settings, native.disabled
        self.config, self.summary = native.config, native.summary
        self.exit_code: int | None = None
        """Once the script has finished the run."""
        self._has_copies = private.is_attached(native)
        self._native, self._pid = weakref.ref(native), os.getpid()
        self._counts = not disabled and settings.mode != "shared" and run is None
        is_first = self._counts and not self._has_copies
        self._steps, self._recount_at = Steps(next_step(native) if is_first else 0), 0.0
        self._axes, self._saved = Axes(), files.SavedFiles()
        self._alerts = Repeats()
        self._definitions: dict[str, dict[str, Any]] = {}
        self._hub_run: hub.Run | None = None
        self._keys: set[str] = set()
        self._summary_keys: set[str] = set()
        self._step: int | None = None
        self._rows_seen: dict[str, tuple[weakref.ref[Any], int]] = {}
        if is_first:
            definitions[native] = self._definition_of
            if native.resumed:  # An earlier attempt's rows of hub's may have taken steps.
                StepGuard.of(native)
        where = store(offline=native.offline, dir=settings.root_dir, base_url=settings.base_url)
        self.mirrored = MIRROR.start(
            store=None if disabled else where,
            options={"id": native.id},
            id=native.id,
            project=None if native.project in ("dummy", "uncategorized") else native.project,
            name=None if native.name == f"dummy-{native.id}" else native.name,
            group=native.group or None,
            tags=native.tags,
            notes=native.notes,
            run=run,
            before_end=self._log_the_rest,
            on_sharing=self._expect_hubs_rows if is_first else None,
        )
        if run is None and not self._has_copies:
            self.config_changed(native.config.keys())

    def logged(self, data: Mapping[str, Any], step: int | None, commit: bool | None) -> None:
        mirrored, steps = self.mirrored, self._steps
        if not data and self._hub_run is None:  # Not worth opening a hub run for.
            steps.place(data, step, commit, None)
            return
        if (run := mirrored.run) is not self._hub_run:
            self._hub_run, steps.on_trainers_axis = run, has_own_axis(run.info)
        if self._has_copies and step is None:
            self._recount(commit)
        if step is not None and step > steps.next and self._axes.defined:
            self._log_ready(row_ends=True)
        self._step = at = steps.place(data, step, commit, mirrored.trainer_step)
        if not (is_usual := self._keys.issuperset(data)):
            self._keys.update(data.keys() - names.SDKS_KEYS)
        if is_usual and (types := set(map(type, data.values()))) <= values.PLAIN:
            axes = self._axes
            own = axes.step_of(data, at, row_ends=ends_row(step, commit)) if axes.defined else at
            if own is not None:
                if types == _FLOATS:
                    mirrored.log_floats({**data}, own, time.time())
                else:
                    run.log(data, own)
                return
        self._axes.take(self._translated(data), at)
        self._log_ready(row_ends=ends_row(step, commit), time=data.get("_timestamp"))

    def defined(self, name: str, *arguments: Any, **options: Any) -> None:
        given = dict(zip(_DEFINE_METRIC, arguments, strict=False)) | options
        given = {key: value for key, value in given.items() if value is not None}
        self._definitions.setdefault(name, {}).update(given)
        if step_metric := given.get("step_metric"):
            self._axes.define(name, getattr(step_metric, "name", step_metric))

    def alerted(self, title: str, text: str, level: Any = None, wait_duration: Any = None) -> None:
        if self._alerts.admit(title, wait_duration):
            self.mirrored.run.alert(title, text, level or "info")

    def config_changed(self, keys: Iterable[str]) -> None:
        changed = {key: self.config[key] for key in keys if key in self.config and key != "_wandb"}
        if changed:
            self.mirrored.log_params(changed)

    def summary_changed(self, changed: Mapping[str, Any]) -> None:
        """A best value would be a wrong point on its key's curve, so it gets a key of its own."""
        self._summary_keys.update(changed)
        named = {f"summary/{key}" if key in self._keys else key: changed[key] for key in changed}
        if row := {key: value for key, (_, value) in self._translated(named).items()}:
            # A summary describes the run, as its config does.
            texts = {key: value for key, value in row.items() if isinstance(value, str)}
            row |= zip(texts, mask(texts).values(), strict=True)
            trainers = self.mirrored.trainer_step
            self.mirrored.log(row, max(self._step or 0, trainers or 0))

    def found_tensorboard(self, *_: object, **__: object) -> None:
        """With ``sync_tensorboard``, the script has made a writer whose files the SDK will read."""
        if (native := self._native()) and not native.disabled:
            self.mirrored.reads("tensorboard")

    def has_set(self, key: str) -> bool:
        """Whether the script has given W&B a value for the key."""
        return key in self._keys or key in self._summary_keys

    def saved(self, *arguments: Any, **options: Any) -> None:
        self._log_files(self._saved.add(*arguments, **options))

    def copied(self, *, opens_run: bool) -> None:
        """Another process may now log to the run too. It can join only a hub run that is open."""
        self._has_copies, self._recount_at = True, 0.0
        if opens_run and self.exit_code is None:
            self.mirrored.run  # noqa: B018

    def finish(self, exit_code: int | None) -> None:
        self.exit_code = exit_code or 0
        self.mirrored.finish(status_of(exit_code))

    def _definition_of(self, name: str) -> dict[str, Any]:
        given = self._definitions
        return given.get(name) or given.get(longest_glob(name, given), {})

    def _expect_hubs_rows(self) -> None:
        if (native := self._native()) and (guard := StepGuard.of(native)):
            guard.shares = True

    def _recount(self, commit: bool | None) -> None:
        """Asking the SDK's service takes longer than logging, so a busy logger asks seldom."""
        native = self._native()
        if native and self._counts and time.monotonic() > self._recount_at:
            self._steps.next = max(self._steps.next, native.step - ends_row(None, commit))
            self._recount_at = time.monotonic() + _RECOUNT_SECONDS

    def _translated(self, data: Mapping[str, Any]) -> dict[str, tuple[str, Any]]:
        row = {}
        for path, given in values.flattened(data):
            if path[0] in names.SDKS_KEYS:
                continue
            name = ".".join(path)
            for key, value in values.translated("/".join(path), self._new_part(name, given)):
                if isinstance(value, Path):
                    file_name = f"{key}/step-{self._step or 0:08d}{''.join(value.suffixes[-2:])}"
                    self._log_files([(value, file_name)])
                else:
                    row[key] = name, value
        return row

    def _new_part(self, name: str, value: Any) -> Any:
        """Of an incremental table, the rows that were added since it was last logged."""
        if type(value) is float or getattr(value, "log_mode", None) != "INCREMENTAL":
            return value
        table, seen = self._rows_seen.get(name, (None, 0))
        self._rows_seen[name] = weakref.ref(value), len(value.data)
        rows = value.data[seen if table and table() is value else 0 :]
        return values.of_table(value.columns, rows, append=True) if rows else None

    def _log_ready(self, *, row_ends: bool, time: object = None) -> None:
        for row, step in self._axes.ready(row_ends=row_ends):
            self.mirrored.log(row, step, time if isinstance(time, int | float) else None)

    def _log_files(self, found: Iterable[tuple[Path, str]]) -> None:
        for path, name in found:
            self.mirrored.run.log_artifact(path, name=name)

    def _log_the_rest(self) -> None:
        self._log_ready(row_ends=True)
        if self._pid == os.getpid():
            self._log_files(self._saved.at_end())


def status_of(exit_code: int | None) -> hub.Status | None:
    if exit_code is None:
        return None
    return "finished" if not exit_code else "killed" if exit_code == 255 else "failed"
