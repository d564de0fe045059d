"""What is installed, read from entry points without importing any plugin."""

import os
import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from hub.settings import Settings, split_names

if TYPE_CHECKING:
    from importlib_metadata import EntryPoint

Kind = Literal["tracker", "framework", "callback", "source"]
_ALIASES = "hub.aliases"
RESERVED = ("all", "none", "hub")
"""These mean something else in ``report_to``, and so name no plugin."""


@dataclass(frozen=True)
class Entry:
    """An installed plugin, which is not imported yet."""

    kind: Kind
    name: str
    point: "EntryPoint"
    aliases: tuple[str, ...] = ()
    blocked: bool = False
    """Named by ``HUB_DISABLE_PLUGINS``."""
    clash: str | None = None
    """Why this entry cannot have its name."""

    @property
    def target(self) -> str:
        """``module:Class``."""
        return self.point.value

    @property
    def distribution(self) -> str:
        return self.point.dist.name if self.point.dist else ""

    @property
    def version(self) -> str:
        return self.point.dist.version if self.point.dist else ""


def installed(kind: Kind, settings: Settings) -> list[Entry]:
    """Every entry of one kind, by name; of those that share a name, the one that has it first."""
    points = _entry_points(path_state())
    disabled = set(split_names(settings.disable_plugins))
    entries: list[Entry] = []
    holders: dict[str, Entry] = {}
    for point in sorted((p for p in points if p.group == f"hub.{kind}s"), key=_precedence):
        name = point.name.lower()
        holder = holders.get(name)
        aliases = tuple(
            p.name.lower() for p in points if p.group == _ALIASES and p.value == point.value
        )
        # Reading a distribution's name parses its metadata, which is slow.
        distribution = point.dist.name.lower() if disabled and point.dist else name
        blocked = not disabled.isdisjoint({name, distribution, "all", *aliases})
        clash = None
        if name in RESERVED:
            clash = f"the name {name!r} is reserved"
        elif holder:
            clash = f"the name {name!r} is taken by {holder.distribution}"
        entries.append(Entry(kind, name, point, aliases, blocked, clash))
        if not blocked:
            holders.setdefault(name, entries[-1])
    return entries


def path_state() -> tuple[tuple[str, int], ...]:
    """Each folder on ``sys.path`` and when it changed, as it does when a package is installed."""
    return tuple((path, _modified(path)) for path in sys.path)


def by_name(entries: list[Entry]) -> dict[str, Entry]:
    """The entry that answers to each name and alias."""
    usable = sorted((entry for entry in entries if not entry.clash), key=lambda e: not e.blocked)
    aliases = {alias: entry for entry in usable for alias in entry.aliases}
    return aliases | {entry.name: entry for entry in usable}


def _precedence(point: "EntryPoint") -> tuple[str, bool, str]:
    """A name goes to the package that is called after it, whatever the order on disk."""
    name = point.name.lower()
    return name, point.module.partition(".")[0] != f"hub_{name}", point.value


@lru_cache(maxsize=1)
def _entry_points(_paths: tuple[tuple[str, int], ...]) -> list["EntryPoint"]:
    """Cached until a folder on ``sys.path`` changes."""
    import importlib_metadata

    # Only the few distributions that mention hub have their entry points parsed.
    found = (
        distribution.entry_points
        for distribution in importlib_metadata.distributions()
        if "[hub." in (distribution.read_text("entry_points.txt") or "")
    )
    # A folder can be on the path twice.
    unique = {(point.group, point.name, point.value): point for points in found for point in points}
    return [point for point in unique.values() if point.group.startswith("hub.")]


def _modified(path: str) -> int:
    try:
        return os.stat(path or ".").st_mtime_ns
    except OSError:
        return 0
