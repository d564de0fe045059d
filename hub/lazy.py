"""For a public module to import some of its names only when they are first used."""

from collections.abc import Callable
from importlib import import_module


def on_first_use(package: str, modules: dict[str, str]) -> Callable[[str], object]:
    """A module's ``__getattr__``. ``modules`` has each one's names, with spaces between."""
    places = {name: module for module, names in modules.items() for name in names.split()}

    def find(name: str) -> object:
        if name not in places:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(places[name]), name)

    return find
