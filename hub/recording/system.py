"""Samples of the machine's use."""

import contextlib
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from hub.events import System
from hub.recording.cgroup import Memory, memory_limits
from hub.recording.gpus import GIB, read_gpus

MIB = 2**20
_SHORTEST_SECONDS = 0.1
"""The kernel counts in hundredths of a second, so a rate over less than this is noise."""

Figures = dict[str, float]


def pauses() -> Iterator[float]:
    """Between samples: a short run gets one soon, and a long one stays small."""
    yield 1
    yield from [10] * 360
    while True:
        yield 60


class Sampler:
    """Takes samples. A rate is the mean since the sample before."""

    def __init__(self, folder: Path, prefix: str = "") -> None:
        self._folder = folder
        self._prefix = prefix
        self._counted_at = time.monotonic()
        self._counts = _gather(_cpu_counts, _disk_counts, _network_counts) | _processes()[1]

    def sample(self) -> System:
        values, counts = _processes()
        counts |= _gather(_cpu_counts, _disk_counts, _network_counts)
        if (seconds := time.monotonic() - self._counted_at) >= _SHORTEST_SECONDS:
            shared = (key for key in counts if key in self._counts)
            rates = {key: max(0, counts[key] - self._counts[key]) / seconds for key in shared}
            if total := rates.pop("cpu/total", 0):
                rates["cpu/percent"] = min(100, 100 * rates["cpu/busy"] / total)
            rates.pop("cpu/busy", None)
            values |= rates
            self._counted_at, self._counts = self._counted_at + seconds, counts
        values |= _gather(_memory, self._disk, read_gpus)
        rounded = {self._prefix + key: round(float(values[key]), 3) for key in sorted(values)}
        return System(time=time.time(), values=rounded)

    def _disk(self) -> Figures:
        _, used, free = shutil.disk_usage(self._folder)
        share = 100 * used / max(1, used + free)
        return {"disk/free_gib": free / GIB, "disk/used_gib": used / GIB, "disk/percent": share}


def _gather(*readers: Callable[[], Figures]) -> Figures:
    figures: Figures = {}
    for read in readers:
        # Sandboxes hide or garble parts of /proc in many ways. The other figures still count.
        with contextlib.suppress(Exception):
            figures |= read()
    return figures


def _processes() -> tuple[Figures, Figures]:
    """The memory of this process and of its children, and the CPU time of them all."""
    import psutil

    own, seconds, memory = psutil.Process(), 0.0, {"process/memory_gib": 0.0}
    for process in (own, *own.children(recursive=True)):
        with contextlib.suppress(psutil.Error, OSError):  # It has ended, or is another user's.
            # Children that have ended are counted with their parent.
            seconds += sum(process.cpu_times()[:4])
            key = "process/memory_gib" if process is own else "process/children_memory_gib"
            memory[key] = memory.get(key, 0) + process.memory_info().rss / GIB
    return memory, {"process/cpu_percent": 100 * seconds}


def _memory() -> Figures:
    import psutil

    machine = psutil.virtual_memory()
    total, used = min([Memory(machine.total, machine.total - machine.available), *memory_limits()])
    return {"memory/used_gib": used / GIB, "memory/percent": 100 * used / total}


def _cpu_counts() -> Figures:
    import psutil

    times = psutil.cpu_times()._asdict()
    # A guest's time is in the user's too.
    total = sum(seconds for name, seconds in times.items() if not name.startswith("guest"))
    return {"cpu/total": total, "cpu/busy": total - times["idle"] - times.get("iowait", 0)}


def _disk_counts() -> Figures:
    import psutil

    # With `nowrap`, psutil keeps state under a lock, which a fork could copy while it is held.
    if (disks := psutil.disk_io_counters(nowrap=False)) is None:
        return {}
    return {
        "disk/read_mib_per_s": disks.read_bytes / MIB,
        "disk/written_mib_per_s": disks.write_bytes / MIB,
    }


def _network_counts() -> Figures:
    import psutil

    every = psutil.net_io_counters(pernic=True, nowrap=False)
    cards = [card for name, card in every.items() if name not in ("lo", "lo0")]
    return {
        "network/received_mib_per_s": sum(card.bytes_recv for card in cards) / MIB,
        "network/sent_mib_per_s": sum(card.bytes_sent for card in cards) / MIB,
    }
