"""The versions of Python and of the installed packages."""

import os
import platform
import re
import time
from functools import lru_cache
from pathlib import Path

from hub.discovery.entries import path_state
from hub.events import Versions
from hub.names import encodable


def read_versions() -> Versions:
    # Not `platform.platform()`, which starts a process and reads the whole interpreter.
    system = f"{platform.system()}-{platform.release()}-{platform.machine()}"
    packages = _packages(path_state())
    return Versions(
        time=time.time(), python=platform.python_version(), platform=system, packages=dict(packages)
    )


@lru_cache(maxsize=1)
def _packages(paths: tuple[tuple[str, int], ...]) -> list[tuple[str, str]]:
    """From the names of the metadata folders.

    Parsing each package's metadata, as ``importlib.metadata`` does, is a hundred times slower, and
    a short run would have to wait for it.
    """
    packages: dict[str, str] = {}
    for path, _ in paths:
        for name in _names_in(path or "."):
            stem, suffix = os.path.splitext(name)
            if suffix in (".dist-info", ".egg-info") and not stem.startswith("~"):
                package, _, version = stem.partition("-")
                version = version.partition("-")[0] or _declared(os.path.join(path, name))
                package = re.sub(r"[_.]+", "-", package).lower()
                packages.setdefault(encodable(package), encodable(version))
    return sorted(packages.items())


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (OSError, ValueError):
        return []


def _declared(metadata: str) -> str:
    """A package that setuptools installed in place has no version in its folder's name."""
    try:
        text = Path(metadata, "PKG-INFO").read_text(errors="replace")
    except OSError:
        return "unknown"
    return found[1] if (found := re.search(r"(?m)^Version: *(\S+)", text)) else "unknown"
