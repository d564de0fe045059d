"""``hub.enable()``, and what framework plugins need to implement it."""

from collections.abc import Callable, Iterable
from types import ModuleType
from typing import NamedTuple

from hub import notices
from hub.discovery.broadcast import tell_plugins
from hub.discovery.entries import by_name, installed
from hub.discovery.plugin import FRAMEWORK, TRACKER
from hub.errors import describe
from hub.settings import env_text, load_settings, split_names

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


class Routed(NamedTuple):
    to_hub: list[str]
    """For the adapter's ``report_to``. Empty if hub has no part in this training."""
    built_in: list[str]
    """For the framework's own integrations."""


def route(
    names: Iterable[str], built_in: Iterable[str], *, always: bool = False, keep: Iterable[str] = ()
) -> Routed:
    """Divide a framework's ``report_to`` between hub and the framework's ``built_in`` names.

    hub gets what it has a tracker for, and what neither knows, for which it has the better error.
    The built-ins in ``keep`` are at work whatever hub does, so it leaves their trackers out.
    """
    covered = by_name(installed("tracker", load_settings()))
    theirs = {name for name in built_in if name not in covered or covered[name].blocked}
    given = [name for name in dict.fromkeys(split_names(list(names))) if name != "none"]
    kept = [name for name in keep if name in covered]
    theirs.update(kept)
    to_hub = [name for name in given if name not in theirs]
    if always and (not to_hub or env_text("HUB_REPORT_TO")):
        to_hub.append("hub")
    if to_hub:
        to_hub += [f"-{name}" for name in kept]
    return Routed(to_hub, [name for name in given if name in theirs])
