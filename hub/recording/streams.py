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

Stream = Literal["stdout", "stderr"]
Writes = deque[tuple[Stream, str]]

_STREAMS: tuple[Stream, ...] = ("stdout", "stderr")
_listeners: tuple[Writes, ...] = ()
_undo: dict[int, Callable[[], None]] = {}
"""For each stream that is tapped, by its ``id``."""
_lock = threading.RLock()


class _Heard(threading.local):
    count = 0
    """How many of this thread's writes were passed on."""


_heard = _Heard()


def listen(writes: Writes) -> None:
    """Append every write from now on."""
    global _listeners
    with _lock:
        _listeners += (writes,)
        for name in _STREAMS:
            stream = getattr(sys, name)
            # A notebook's stream may echo to the original, later and from another thread.
            if not hasattr(stream, "pub_thread"):
                _tap(name, getattr(sys, f"__{name}__"))
            if not isinstance(stream, io.StringIO):  # What is redirected there is not printed.
                _tap(name, stream)


def follow_reopened() -> None:
    """A script may open its descriptors anew, for another encoding or buffering."""
    with _lock:
        for descriptor, name in enumerate(_STREAMS if _listeners else (), 1):
            stream = getattr(sys, name)
            with contextlib.suppress(OSError, ValueError):
                if type(stream) is io.TextIOWrapper and stream.fileno() == descriptor:
                    _tap(name, stream)


def stop_listening(writes: Writes) -> None:
    global _listeners
    with _lock:
        _listeners = tuple(each for each in _listeners if each is not writes)
        while _undo and not _listeners:
            _undo.popitem()[1]()


def _tap(name: Stream, stream: Any) -> None:
    if id(stream) in _undo:
        return
    try:
        original, earlier = stream.write, vars(stream).get("write")
    except (AttributeError, TypeError):  # No stream, or one that takes no attributes.
        return
    may_wrap, silent = type(stream) is not io.TextIOWrapper, False

    def write(text: str, *more: Any, **options: Any) -> Any:
        nonlocal silent
        before = _heard.count
        written = original(text, *more, **options)
        if may_wrap and _heard.count != before:  # A tee: the stream behind it is heard already.
            silent = True
        if not silent:
            _heard.count = before + 1
            for writes in _listeners:
                writes.append((name, text))
        return written

    def undo() -> None:
        nonlocal silent
        silent = True  # If another library has wrapped it since, it has to stay.
        if vars(stream).get("write") is not write:
            return
        if earlier is None:
            object.__delattr__(stream, "write")
        else:
            object.__setattr__(stream, "write", earlier)

    # Not `setattr`, which a proxy would pass on to the very stream that it calls.
    with contextlib.suppress(AttributeError, TypeError):
        object.__setattr__(stream, "write", write)
        _undo[id(stream)] = undo


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for writes in _listeners:
        stop_listening(writes)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
