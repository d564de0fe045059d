"""Hears what is written to ``sys.stdout`` and ``sys.stderr``, and leaves both as they are.

The streams are not replaced. Each gets a ``write`` attribute of its own that calls the real one, so
terminals, pipes and handlers that hold the stream notice nothing. Descriptors are left alone: with
a pipe in their place, a child process would lose its terminal, and a crash its last words.
"""

import contextlib
import io
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Literal
from weakref import WeakKeyDictionary

Stream = Literal["stdout", "stderr"]
Writes = deque[tuple[Stream, str]]

_STREAMS: tuple[Stream, ...] = ("stdout", "stderr")
_listeners: tuple[Writes, ...] = ()
_tapped: dict[int, tuple[Stream, Any]] = {}
"""The streams, by their ``id``."""
_taps: WeakKeyDictionary[Callable[..., Any], Any] = WeakKeyDictionary()
"""For each of hub's ``write`` functions, the attribute that it replaced, if there was one."""
_lock = threading.RLock()


class _Heard(threading.local):
    by: tuple[Stream, int] | None = None
    """The tap that last passed on a write of this thread's."""


_heard = _Heard()


def listen(writes: Writes) -> None:
    """Append every write from now on."""
    global _listeners
    with _lock:
        # IPython wraps `write` for each cell, and afterwards puts back what it found.
        if not _listeners and (shell := _shell()):
            shell.events.register("pre_run_cell", _tap_again)
        _listeners += (writes,)
        for name in _STREAMS:
            stream = getattr(sys, name)
            # A notebook's stream may echo to the original, later and from another thread.
            if not hasattr(stream, "pub_thread"):
                _tap(name, getattr(sys, f"__{name}__"))
            if not isinstance(stream, io.StringIO):  # What is redirected there is not printed.
                _tap(name, stream)


def keep_listening() -> None:
    """A script may open its descriptors anew, and a library may put the plain ``write`` back."""
    with _lock:
        for descriptor, name in enumerate(_STREAMS if _listeners else (), 1):
            stream = getattr(sys, name)
            with contextlib.suppress(OSError, ValueError):
                is_new = id(stream) not in _tapped and type(stream) is io.TextIOWrapper
                if is_new and stream.fileno() == descriptor:
                    _tap(name, stream)
        for name, stream in list(_tapped.values()):
            if getattr(stream.write, "__self__", None) is stream:
                _tap(name, stream)


def stop_listening(writes: Writes) -> None:
    global _listeners
    with _lock:
        _listeners = tuple(each for each in _listeners if each is not writes)
        if not _listeners and (shell := _shell()):
            with contextlib.suppress(ValueError):
                shell.events.unregister("pre_run_cell", _tap_again)
        while _tapped and not _listeners:
            _untap(_tapped.popitem()[1][1])


def _shell() -> Any:
    return getattr(sys.modules.get("IPython"), "get_ipython", bool)()


def _tap_again(_cell: object) -> None:
    with _lock:
        for name, stream in list(_tapped.values()):
            _tap(name, stream)


def _tap(name: Stream, stream: Any) -> None:
    try:
        earlier = vars(stream).get("write")
        if earlier not in _taps:
            write = _wrap(name, stream.write, bool(earlier) or type(stream) is not io.TextIOWrapper)
            # Not `setattr`, which a proxy would pass on to the very stream that it calls.
            object.__setattr__(stream, "write", write)
            _taps[write] = earlier
    except (AttributeError, TypeError):  # No stream, or one that takes no attributes.
        return
    _tapped.setdefault(id(stream), (name, stream))


def _untap(stream: Any) -> None:
    """A tap that another library has wrapped since has to stay."""
    if (write := vars(stream).get("write")) not in _taps:
        return
    if (earlier := _taps[write]) is None:
        object.__delattr__(stream, "write")
    else:
        object.__setattr__(stream, "write", earlier)


def _wrap(name: Stream, original: Callable[..., Any], may_forward: bool) -> Callable[..., Any]:
    """Where a write passes several taps, as through a tee, the innermost one counts."""
    silent = False

    def write(text: str, *more: Any, **options: Any) -> Any:
        nonlocal silent
        if may_forward:
            _heard.by = None
        written = original(text, *more, **options)
        if may_forward and (inner := _heard.by) and inner is not this:
            silent = silent or inner[0] == name  # For good: a tee may hold text back for a while.
        elif not silent:
            _heard.by = this
            for writes in _listeners:
                writes.append((name, text))
        return written

    this = name, id(write)
    return write


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for writes in _listeners:
        stop_listening(writes)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
