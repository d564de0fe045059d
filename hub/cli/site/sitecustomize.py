"""What ``hub run`` puts on ``PYTHONPATH``: enables hub once a framework or an SDK is imported.

Every Python that the command starts loads this, also one that is old or lacks hub. So it imports
nothing slow, and its annotations are never evaluated.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec

_at_exit: list[Callable[[], None]] = []
"""Called after all the script's exit hooks, even those that are older than hub's import."""


class HubTrigger:
    """An import finder that finds nothing itself, and only waits for one of ``modules``."""

    def __init__(self, modules: list[str]) -> None:
        self._modules = set(modules)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        self._modules.clear()
        _enable(trains=True)
        from importlib.util import find_spec

        return find_spec(name)  # From the top again, for the import hooks that were just added.


def _enable(*, trains: bool) -> None:
    """Only a process that has imported a framework, and so ``trains``, is told of a failure."""
    try:
        from importlib.util import find_spec

        # Looked at before it is imported: the script may have a `hub.py` of its own.
        spec = find_spec("hub")
        folders = (spec and spec.submodule_search_locations) or ()
        if not any(os.path.isdir(os.path.join(folder, "hookspecs")) for folder in folders):
            raise ImportError("hub-core is not installed there, or another `hub` hides it")
        import hub
        from hub.start.registry import finish_last

        atexit.unregister(finish_last)
        _at_exit.append(finish_last)
        hub.enable(always=True)
    except Exception as error:  # The user's program must start, whatever is wrong with hub.
        if trains and sys.stderr is not None:
            sys.stderr.write(f"hub: Nothing is tracked in {sys.executable}: {error}\n")


def _say_if_untracked(marker: str, pid: int) -> None:
    """See ``hub.cli.untracked``. From here, the message comes before the shell's prompt."""
    try:
        if os.getpid() == pid:
            with open(marker) as file:
                message = file.read()
            os.unlink(marker)
            print(message, file=sys.stderr)
    except (OSError, ValueError):
        return


def _install() -> None:
    if any(word.startswith("hub-courier:") for word in getattr(sys, "orig_argv", ())):
        return
    if any(type(finder).__name__ == HubTrigger.__name__ for finder in sys.meta_path):
        return
    marker = os.environ.get("HUB_UNTRACKED", "")
    if os.path.basename(marker).startswith(f"hub-untracked-{os.getpid()}-"):
        atexit.register(_say_if_untracked, marker, os.getpid())
    atexit.register(lambda: [call() for call in _at_exit])
    modules = os.environ.get("HUB_ENABLE_ON_IMPORT", "").replace(",", " ").split()
    if not modules or any(name in sys.modules for name in modules):
        _enable(trains=bool(modules))
    else:
        sys.meta_path.insert(0, HubTrigger(modules))


def _chain() -> None:
    """Import the ``sitecustomize`` that this one hides, as if this one were not there."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    own = sys.modules.pop("sitecustomize", None)
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        if own is not None:
            sys.modules.setdefault("sitecustomize", own)


if __name__ == "sitecustomize":
    try:
        _chain()  # First, since it may set up the path on which hub lies.
    finally:
        _install()
