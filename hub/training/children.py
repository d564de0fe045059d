"""What an adapter and its copies in child processes tell each other.

A launcher such as ``ddp_spawn`` trains with a copy, and the script goes on with the original.
"""

import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hub.hookspecs.tracker import LogModel
from hub.training.claim import Bookmark

_BYTES = 16 * 1024


class Loan(NamedTuple):
    """A run of the parent's that a child's training belongs in."""

    id: str
    root: Path | None
    is_users: bool
    takes_models: dict[str, LogModel | None]


class ChildLink:
    """A ``Loan`` goes down as a child starts, and a ``Bookmark`` comes back in shared memory.

    A copy that is made in any other way, as by ``pickle``, has no link to its original.
    """

    def __init__(self, offer: Callable[[], Loan | None]) -> None:
        from multiprocessing.sharedctypes import RawArray  # `hub.enable()` need not pay for it.

        self.offer = weakref.WeakMethod(offer)
        self.loan: Loan | None = None
        self._pid = os.getpid()
        self._memory: Any = RawArray("c", _BYTES)
        _links.add(self)

    def __getstate__(self) -> dict[str, Any]:
        return {"loan": self._loan_now(), "_pid": self._pid, "_memory": self._memory}

    @property
    def in_child(self) -> bool:
        return os.getpid() != self._pid

    def tell_parent(self, bookmark: Bookmark) -> None:
        if len(data := msgspec.json.encode(bookmark)) < _BYTES:
            self._memory.value = data

    def peek(self) -> Bookmark | None:
        """What a child has told its parent, and the parent has not taken yet."""
        if self.in_child or self._memory[0] == b"\0":
            return None
        try:
            return msgspec.json.decode(self._memory.value, type=Bookmark)
        except msgspec.DecodeError:  # The child is writing just now.
            return None

    def take(self) -> Bookmark | None:
        if bookmark := self.peek():
            self._memory.value = b""
        return bookmark

    def borrow(self, *, resuming: bool) -> Loan | None:
        """The user's run serves every training. Another serves one, unless that has its own."""
        loan = self.loan if self.in_child else None
        if loan is None or loan.is_users:
            return loan
        self.loan = None
        return None if resuming else loan

    def _loan_now(self) -> Loan | None:
        offer = None if self.in_child else self.offer()
        return offer() if offer else self.loan


def is_spawning() -> bool:
    """Whether objects are being pickled for a child process that is about to start."""
    from multiprocessing.context import get_spawning_popen

    return get_spawning_popen() is not None


def _before_fork() -> None:
    for link in list(_links):
        link.loan = link._loan_now()


_links: weakref.WeakSet[ChildLink] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
