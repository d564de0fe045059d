"""The folders that are one training, such as ``exp/train`` and ``exp/val``, and its hub run."""

import os
import re
import sys
import weakref
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import takewhile
from time import time as now
from typing import Any

from hub.capture.secrets import mask_text
from hub.events import RunInfo, Status
from hub.journal import disk
from hub.metric_names import SPLIT
from hub.mirror import tune
from hub.mirror.description import Description
from hub.mirror.mirrored import MirroredRun
from hub.mirror.recorder import Shortcut
from hub.mirror.target import Target
from hub.query.search import list_runs

_SPLIT = re.compile(rf"[/\\_.-]({SPLIT})$", re.IGNORECASE)


class Stream:
    """What the script writes in one folder."""

    def __init__(self, group: "FolderGroup", folder: str) -> None:
        self.group, self.folder = group, folder
        self.writers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._prefix: str | None = None
        self._shortcuts: dict[str, tuple[str, Shortcut]] = {}
        """For a key that the run has: its name there, and what takes its next value."""

    def open(self, writer: Any) -> None:
        self.writers.add(writer)
        self.group.start()

    def close(self, writer: Any) -> None:
        self.writers.discard(writer)
        self.group.closed()

    def log(self, values: Mapping[str, Any], step: int | None, time: float | None) -> None:
        """As ``MirroredRun.log``."""
        if self.group.is_a_copy():
            return
        if self._prefix is None:
            self._prefix = self.group.prefix_of(self.folder)
        if prefix := self._prefix:
            values = {prefix + key: value for key, value in values.items()}
        self.group.for_data().log(values, step, time)

    def log_number(self, key: str, value: float, step: int, time: float) -> None:
        """As ``log``, and the key's later values can take the shortcut of ``around``."""
        self.log({key: value}, step, time)
        run, name = self.group.run, f"{self._prefix}{key}"
        if run and (shortcut := run._shortcut(name)):
            self._shortcuts[key] = name, shortcut

    def log_hparams(
        self, params: Mapping[str, Any], results: Mapping[str, Any], step: int | None
    ) -> None:
        """Results for other values than the training has had are a trial's, which nests in it."""
        if (group := self.group).is_a_copy():
            return
        run = group.for_data()
        if results and any(group.params.get(key, new) != new for key, new in params.items()):
            trial = MirroredRun(group.describe(disk.token(12)), run, "", None)
            trial.log_params(params)
            trial.log(results, step)
            trial.finish("finished")
            return
        group.params.update(params)
        run.log_params(params)
        if results:
            self.log(results, step, None)

    def purge(self, step: int) -> None:
        """What the folder has from this step on is abandoned."""
        self.group.resume_at(step)


class FolderGroup:
    """Starts a mirrored run when a writer opens, and ends it when the last one closes.

    If a writer opens again, the run is resumed and then stays open until another training begins:
    some scripts open a writer for each value, and ending a run waits for its trackers.
    """

    def __init__(
        self,
        tracker: str,
        folder: str,
        options: Mapping[str, Any] | None,
        lock: AbstractContextManager[object],
        *,
        earlier: Sequence["FolderGroup"] = (),
        native: RunInfo | None = None,
    ) -> None:
        """Without ``options``, the writers store nothing."""
        self._tracker, self._folder, self._options = tracker, folder, options
        self.lock, self.native, self.shares = lock, native, False
        self.params: dict[str, Any] = {}
        self.run: MirroredRun | None = None
        self._ended: MirroredRun | None = None
        self._streams: list[Stream] = []
        self._id: str | None = None
        self._has_data = self._reopened = False
        self._rows = 0
        self._search, self._began = tune.search_of(folder), now()
        """Tune's trials run side by side, and it closes the writer of each."""
        self._is_a_copy: bool | None = None if self._search else False
        self._earlier = [(each, each._rows) for each in earlier if each.run and not each._search]
        for each, _ in self._earlier:  # Their next rows must be counted.
            each._close_shortcuts()

    def takes(self, folder: str) -> bool:
        """Whether a new folder is of this training, rather than a sweep's next."""
        folders = [stream.folder for stream in self._streams]
        if self._search or tune.search_of(folder):
            return False
        if _stem(folder) in map(_stem, folders):
            return True
        nested = any(_is_within(folder, each) or _is_within(each, folder) for each in folders)
        return self._has_writers() and (nested or not self._has_data)

    def is_a_copy(self) -> bool:
        """Whether this is what a trial reports of the hub run that it has itself."""
        if self._is_a_copy is None:
            self._is_a_copy = tune.has_own_run(self._folder, self._began)
            if self._is_a_copy:
                self._finish("finished")
        return self._is_a_copy

    def add(self, folder: str) -> Stream:
        self._streams.append(stream := Stream(self, folder))
        return stream

    def prefix_of(self, folder: str) -> str:
        """What tells the folder from the others that the training has by now."""
        folders = [stream.folder for stream in self._streams]
        if len(folders) == 1:
            return ""
        if len(set(map(_stem, folders))) == 1:
            return f"{split[1]}/" if (split := _SPLIT.search(folder)) else ""
        paths = [[*re.split(r"[/\\]", each), ""] for each in (folder, *folders)]
        common = takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
        return "/".join(paths[0][len(list(common)) :])

    def describe(self, id: str) -> Description:
        return Description(
            tracker=self._tracker,
            store=None if self._options is None else self._folder,
            options=dict(self._options or {}),
            id=id,
            project=None,
            name=None,
            group=self._search,
            tags=[],
            notes=None,
            shares=self.shares,
            reads=(),
            default_name=os.path.basename(_stem(self._folder)),
        )

    def start(self) -> MirroredRun:
        with self.lock:
            if self.run is None:
                self._id = self._next_id()
                self._reopened = self._has_data
                self.run = MirroredRun(self.describe(self._id), None, "", self.native)
            return self.run

    def for_data(self) -> MirroredRun:
        self._rows += 1
        if not self._has_data:
            with self.lock:
                run, self._has_data = self.start(), True
                earlier, self._earlier = self._earlier, []
                for group, rows in earlier:  # A sweep that never closes its writers.
                    if not group._has_writers() or (group._rows == rows and not group._reopened):
                        group._finish("finished")
            return run
        return self.run or self.start()

    def closed(self) -> None:
        with self.lock:
            if not (self.native or self._has_writers() or (self._reopened and self._is_alone())):
                self._finish(None)

    def resume_at(self, step: int) -> None:
        with self.lock:
            about = self.start()._about
            if self.native or (about.from_step == step - 1 and not self._has_data):
                return
            if self._has_data and (opened := self.start()._opened) and not opened.mirrored:
                return  # A trainer's run, or the user's, knows better where it is.
            had_data, self._has_data = self._has_data, False
            self._finish("finished")
            if step <= 0:
                self._ended = self._id = None
            elif not had_data:
                self._id = self._last_run_here() or self._id
            self.start()._about.from_step = step - 1

    def _finish(self, status: Status | None) -> None:
        if run := self.run:
            self.run, self._ended = None, run if run._opened else self._ended
            self._close_shortcuts()
            run.finish(status)

    def _close_shortcuts(self) -> None:
        for stream in self._streams:
            stream._shortcuts.clear()

    def _next_id(self) -> str:
        ended, self._ended = self._ended, None
        opened = ended._opened if ended else None
        if opened and not opened.session.is_open:
            return opened.run.id if Target.of(opened).is_only_for(self._tracker) else disk.token(12)
        # A worker that was sent a writer opens the folder anew.
        workers = sys.modules.get("multiprocessing")
        sent = self._id is None and workers and workers.parent_process()
        return self._id or (sent and self._last_run_here(of=os.getppid())) or disk.token(12)

    def _last_run_here(self, of: int | None = None) -> str | None:
        for record in reversed(list_runs()):
            if mask_text(self._folder) in record.folder.header.origins.get(self._tracker, ()):
                return record.id if of in (None, record.folder.info().start.pid) else None
        return None

    def _has_writers(self) -> bool:
        return any(stream.writers for stream in self._streams)

    def _is_alone(self) -> bool:
        opened = self.run._opened if self.run else None
        return opened is None or Target.of(opened).is_only_for(self._tracker)


def _stem(folder: str) -> str:
    return _SPLIT.sub("", folder)


def _is_within(folder: str, parent: str) -> bool:
    return folder.startswith((f"{parent}/", parent + os.sep))
