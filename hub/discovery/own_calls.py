"""Tells hub's own use of an SDK from the script's, which alone is mirrored."""

import threading
from types import TracebackType


class _OwnCalls(threading.local):
    """Within ``with own_calls``, whatever this thread does is hub's doing."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(
        self,
        type_: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.depth -= 1


own_calls = _OwnCalls()
