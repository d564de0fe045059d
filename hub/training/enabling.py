"""``hub.enable()``, and what framework plugins need to implement it."""

from collections.abc import Callable
from types import ModuleType

from hub import notices
from hub.discovery.broadcast import tell_plugins
from hub.discovery.plugin import FRAMEWORK, TRACKER
from hub.errors import describe
from hub.settings import load_settings

_hooks: set[tuple[str, Callable[[ModuleType], None]]] = set()


def enable(*, always: bool = False) -> None:
    """Route the frameworks' own ``report_to`` and ``log_with`` through hub.

    They then take ``"hub"`` and every hub tracker's name, and ``"all"`` goes through hub. With
    ``always``, a trainer that names no tracker is tracked too. What the script gives a tracker's
    SDK itself reaches the other trackers as well. No framework or SDK is imported.
    """
    settings = load_settings()
    tell_plugins(FRAMEWORK, settings, "hub_enable", always=always)
    tell_plugins(TRACKER, settings, "hub_mirror")


def when_imported(module: str, action: Callable[[ModuleType], None]) -> None:
    """Call ``action`` with the module once it is imported, or now; once, however often asked."""
    import wrapt

    def contained(imported: ModuleType) -> None:
        try:
            action(imported)
        except Exception as error:  # The plugin boundary: the user's import must go through.
            notices.warn(f"Could not enable hub for {module}: {describe(error)}")

    if (module, action) not in _hooks:
        _hooks.add((module, action))
        wrapt.register_post_import_hook(contained, module)
