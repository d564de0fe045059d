"""Writes hub's events into an open run of the SDK."""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hub
from hub.plugins import file_name, files_in, restart_courier, writing
from hub.training import own_calls
from hub_swanlab import private
from hub_swanlab.charts import Charts, check_step
from hub_swanlab.uploads import Uploads

_STATES = {"finished": "success", "failed": "crashed", "killed": "aborted"}


class Writer:
    """For one opening of a run. One that is ``borrowed`` uploads when its SDK sees fit."""

    def __init__(self, native: Any, *, borrowed: bool = False) -> None:
        self.native, self._core = native, private.Core.of(native)
        self._charts = Charts(self._core)
        self._uploads = Uploads(native) if native.mode == "online" and not borrowed else None
        self._opened, self._own = time.time(), private.settings_of(native)

    def rows(self, kind: str, rows: Iterable[tuple[Any, dict[str, Any]]]) -> None:
        """Each row is an event, for its step and time, and its values of the SDK's ``kind``."""
        rows, written = list(rows), []
        for event, _ in rows:
            check_step(event.step)
        try:
            with self._writing() as core:
                for event, values in rows:
                    placed = self._charts.place(values, kind, event.step)
                    core.row(placed, event.step, event.time)
                    written += [(name, event.step) for name in placed if core.has(name, event.step)]
                    if kind != "SCALAR" and not written:
                        raise hub.RejectError(self._why_dropped())
        except hub.RejectError:  # They come again, and are no repeats then.
            for name, step in written:
                self._core.forget(name, step)
            raise

    def params(self, values: dict[str, Any]) -> None:
        with own_calls, self._writing() as core:
            private.update_config(self.native, values)
            core.config()

    def files(self, path: Path, name: str) -> None:
        """A file, or all in a folder."""
        top = Path(*map(file_name, filter(None, name.split("/"))))
        named = {top / file.relative_to(path): file for file in files_in(path)}
        if not self._uploads:  # The SDK would keep only a link, and hub's copy may go.
            for inner, file in named.items():
                named[inner] = copy = self.native.dir.absolute() / "files" / inner
                with writing(copy, "log_dir"):
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.unlink(missing_ok=True)  # It may be the script's link to its own file.
                    shutil.copyfile(file, copy)
        with self._writing() as core:
            for inner, file in named.items():
                core.file(str(file), inner.as_posix())

    def system(self, system: hub.System, step: int) -> None:
        if not (self._own.probe.monitor and system.time >= self._opened):
            values = {key.replace("/", "."): value for key, value in system.values.items()}
            with self._writing() as core:
                core.system(values, step, system.time)

    def lines(self, text: str, time: float, *, error: bool, after: int) -> int:
        with self._writing() as core:
            return core.lines(text.splitlines(), time, error=error, after=after)

    def environment(self, name: str, content: str | dict[str, Any]) -> None:
        """Unless the SDK has recorded its own."""
        if not (self._own.probe.runtime if name == "metadata" else self._own.probe.requirements):
            with self._writing() as core:
                core.environment(name, content)

    def confirm(self) -> None:
        if self._uploads:
            self._uploads.confirm()

    def finish(self, status: hub.Status) -> None:
        error = None if status in ("finished", "running") else f"The run's status is {status}."
        with own_calls:
            if problem := self._core.finish(_STATES.get(status), error):
                raise hub.RetryError(problem)

    @contextmanager
    def _writing(self) -> Iterator[private.Core]:
        if not self.native.alive:
            raise hub.StopError(f"the script has finished the SwanLab run {self.native.id}")
        try:
            with writing(self.native.dir, "log_dir"), self._core.writing() as records:
                try:
                    yield self._core
                finally:
                    if self._uploads:
                        self._uploads.expected |= {record.num for record in records}
        except hub.RetryError:  # Half a record would hide all that follows it in this file.
            restart_courier()
        if self._uploads:
            self._uploads.check()

    def _why_dropped(self) -> str:
        return (
            "the SDK could not write it. It takes media of up to"
            f" {self._own.core.media_max_size // 2**20} MiB (SWANLAB_CORE_MEDIA_MAX_SIZE)"
        )
