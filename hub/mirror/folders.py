"""``FolderMirror``: for an SDK that has no runs, only writers that each fill a folder."""

import inspect
import os
import threading
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any
from weakref import ref

from hub.discovery.own_calls import own_calls
from hub.events import RunInfo, Status
from hub.hookspecs.tracker import Native
from hub.mirror import tune
from hub.mirror.folder_group import FolderGroup, Stream
from hub.mirror.mirror import Mirror
from hub.settings import absolute, is_url

Options = Callable[[str], Mapping[str, Any]]
ReadPoint = Callable[[Any, Any], tuple[float, int, float]]


class _Call(threading.local):
    held: list[Any] | None = None


class FolderMirror(Mirror):
    """Decides which writers are one training, and gives each the ``Stream`` to log to.

    ``options`` gives, for a folder, those that make the tracker write into it.
    """

    def __init__(self, tracker: str, options: Options) -> None:
        super().__init__(tracker)
        self.enabled = False
        """Until ``hub_mirror`` sets this, only native writers are followed."""
        self._call = _Call()
        self._options = options
        self._groups: list[FolderGroup] = []
        self._by_folder: dict[str, Stream] = {}
        self._by_writer: dict[ref[Any], Stream] = {}
        self._native: str | None = None
        """The native writer's folder, until a training of the script's own has joined it."""
        self._lock = threading.RLock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)

    def stream(self, writer: Any, stores: bool = True) -> Stream | None:
        """The stream of a file writer, which has ``get_logdir``. Call it as the writer opens."""
        if stream := self._by_writer.get(ref(writer)):
            return stream
        folder = _location(writer.get_logdir())
        if tune.search_of(folder) and tune.has_other_logger():
            return None
        with self._lock:
            if (stream := self._by_folder.get(folder)) is None and self.enabled:
                stream = self._by_folder[folder] = self._group_for(folder, stores).add(folder)
            if stream:
                self._by_writer[ref(writer, self._forget)] = stream
                stream.open(writer)
        return stream

    def closed(self, writer: Any) -> None:
        """The script has closed a file writer."""
        if stream := self._forget(ref(writer)):
            stream.close(writer)

    def share_with_forks(self, writer: Any) -> None:
        """Before a fork: open the writer's hub run, so that the children have none of their own."""
        if (stream := self._by_writer.get(ref(writer))) and stream.group.run:
            _ = stream.group.run.run

    def native(self, run: RunInfo, folder: str, writer: Any) -> Native:
        """For ``hub_native_run`` to return. It makes all writers in ``folder`` the run's."""
        folder = _location(folder)
        with self._lock:
            group = FolderGroup(self._tracker, folder, {}, self._lock, native=run)
            stream = self._by_folder[folder] = group.add(folder)
            group.start()
            self._native = folder

        def end(status: Status) -> None:
            with self._lock:
                if self._by_folder.get(folder) is stream:
                    del self._by_folder[folder]
                if self._native == folder:
                    self._native = None
            writer.close()

        return Native(writer, end)

    def is_filling(self, folder: str) -> bool:
        """Whether a writer of the script's own is open in this folder."""
        stream = self._by_folder.get(folder)
        return bool(stream and stream.writers and not stream.group.native)

    @property
    def is_holding(self) -> bool:
        """Whether this thread is within a method that was given to ``around``."""
        return self._call.held is not None

    def on_write(self, owner: type, name: str, function: Callable[[Any, Any], object]) -> None:
        """Patch the file writer's method that takes each event or record.

        ``function`` gets the writer and that item, except within a method given to ``around``.
        """
        original, guarded, call = getattr(owner, name), self.guarded(function), self._call
        bind = inspect.signature(original).bind

        @wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            if len(args) < 2:
                args = bind(*args, **kwargs).args
            if (held := call.held) is None:
                guarded(args[0], args[1])
            else:
                held.append((args[0], args[1]))
            return result

        setattr(owner, name, patched)

    def around(
        self,
        owner: type,
        name: str,
        function: Callable[..., object],
        *,
        point: ReadPoint | None = None,
    ) -> None:
        """As ``after``, for a method that knows more than what it writes shows.

        In the result's place, ``function`` gets each file writer and item that it wrote. ``point``
        is for a method that takes a tag and a number: from its item and that number, it gives the
        value, step and time. It replaces ``function`` once ``Stream.log_number`` has had the tag.
        """
        original, guarded, call = getattr(owner, name), self.guarded(function), self._call
        streams = self._by_writer

        @wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            if call.held is not None:
                return original(*args, **kwargs)
            held: list[Any] = []
            call.held = held
            try:
                return original(*args, **kwargs)
            finally:
                call.held = None
                is_taken = False
                try:  # Not in a function: each Python call here adds about 1% to the script's.
                    if point and not own_calls.depth:
                        ((writer, item),) = held
                        key, log = streams[ref(writer)]._shortcuts[args[1]]
                        value, step, time = point(item, args[2])
                        is_taken = True  # What `log` raises, it raises once it has the row.
                        is_taken = log({key: value}, step, time)
                except Exception as error:  # There is no shortcut, or it is the plugin boundary.
                    if is_taken:
                        self._report(function, error)
                if held and not is_taken:
                    guarded(held, *args, **kwargs)

        setattr(owner, name, patched)

    def _forget(self, writer: ref[Any]) -> Stream | None:
        return self._by_writer.pop(writer, None)

    def _group_for(self, folder: str, stores: bool) -> FolderGroup:
        if group := next((each for each in reversed(self._groups) if each.takes(folder)), None):
            return group
        options = self._options(folder) if stores else None
        group = FolderGroup(self._tracker, folder, options, self._lock, earlier=self._groups)
        group.shares, self._native = self._native is not None, None
        self._groups.append(group)
        return group

    def _forked(self) -> None:
        self._lock = threading.RLock()
        for stream in self._by_folder.values():
            stream.group.lock = self._lock


def _location(folder: Any) -> str:
    text = os.fsdecode(folder).removeprefix("file://")
    return absolute(text).rstrip("/") if is_url(text) else os.path.abspath(text)


def exact_number(given: Any) -> float | None:
    """A script's scalar with all its digits, for an SDK that stores only float32.

    It is ``None`` where reading it again could cost, as for a tensor on a GPU.
    """
    if isinstance(given, (float, int)):
        return float(given)
    is_tensor = getattr(given, "is_cpu", False)
    if not (is_tensor or type(given).__module__ == "numpy"):
        return None
    if given.ndim:
        return float(given.item())
    return float(given.tolist() if is_tensor else given)  # torch's `item` would give up the GIL.
