"""The memory limit of a container or a Slurm job, which kills long before the machine is full."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_MEMBERSHIP = Path("/proc/self/cgroup")
_ROOT = Path("/sys/fs/cgroup")
_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
"""By controller: the first is that of version 2."""


class Memory(NamedTuple):
    total: int
    used: int


def memory_limits() -> Iterator[Memory]:
    """Those of this process's group and of the groups above it."""
    with contextlib.suppress(OSError, ValueError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            for each in (group, *group.parents) if controller in _FILES else ():
                with contextlib.suppress(OSError, ValueError, KeyError):  # No limit is "max".
                    yield _read(_ROOT / controller / each, *_FILES[controller])


def _read(folder: Path, limit: str, usage: str, cache: str) -> Memory:
    """Without the cache that the kernel would drop first, as ``docker stats`` counts it."""
    total, used = (int((folder / name).read_text()) for name in (limit, usage))
    figures = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    return Memory(total, max(0, used - int(figures[cache])))
