"""Importing event files, against TensorBoard's own loader: `import_tensorboard.py [POINTS]`.

Each side runs in a new process, and is timed in CPU seconds once its modules are imported.
"""

import shutil
import struct
import sys
from pathlib import Path

from harness import TEN, check, interleave, python, ratios, report
from torch.utils.tensorboard import SummaryWriter

from hub_tensorboard.records import frame

BEGAN = 1_700_000_000.0
IMPORT = """
    import time, hub, hub.importing.places, hub_tensorboard.folders
    began = time.process_time()
    (imported,) = hub.import_runs({folder!r}, source="tensorboard", dir="imported")
    seconds = time.process_time() - began
    assert imported.ok, imported
    peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
    print(seconds, imported.added["metrics"], int(peak.split()[1]) / 1024)
"""
LOAD = """
    import time
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    began = time.process_time()
    loaded = EventAccumulator({folder!r}, size_guidance={{"scalars": 0}}).Reload()
    seconds = time.process_time() - began
    print(seconds, sum(len(loaded.Scalars(tag)) for tag in loaded.Tags()["scalars"]), 0)
"""


def records(step: int) -> bytes:
    """Those of one step. torch itself would take minutes for ten million."""
    septets = [step >> shift & 0x7F for shift in range(0, step.bit_length(), 7)]
    step_field = bytes([0x10, *(each | 0x80 for each in septets[:-1]), septets[-1]])
    return b"".join(
        frame(
            struct.pack("<Bd", 0x09, BEGAN + step + index / 7_000)
            + step_field
            + bytes([0x2A, len(key) + 9, 0x0A, len(key) + 7, 0x0A, len(key)])
            + key.encode()
            + struct.pack("<Bf", 0x15, value / step)
        )
        for index, (key, value) in enumerate(TEN.items())
    )


def write(folder: str, points: int) -> None:
    """torch writes the first steps, which shows that the others are as it would write them."""
    with SummaryWriter(folder) as writer:
        for step in range(1, 201):
            for index, (key, value) in enumerate(TEN.items()):
                writer.add_scalar(key, value / step, step, BEGAN + step + index / 7_000)
    (path,) = Path(folder).iterdir()
    same = path.read_bytes().endswith(b"".join(map(records, range(1, 201))))
    check(same, "torch writes other bytes")
    with path.open("ab") as file:
        file.writelines(map(records, range(201, points // len(TEN) + 1)))


def measure(script: str, folder: str, points: int) -> tuple[float, float]:
    """CPU seconds, and the peak of memory in MiB."""
    seconds, found, memory = map(float, python(script.format(folder=folder))[1].split())
    shutil.rmtree("imported", ignore_errors=True)
    check(found == points, f"{found:,.0f} of {points:,} points were read")
    return seconds, memory


def main(points: int) -> None:
    write("small", points)
    results = interleave(
        {
            "hub": lambda: measure(IMPORT, "small", points),
            "peer": lambda: measure(LOAD, "small", points),
        },
        rounds=3,
    )
    (ours, memory), (theirs, _) = (zip(*results[name], strict=True) for name in ("hub", "peer"))
    report(f"Import {points:,} TensorBoard points", ours, unit="s")
    report("The same, loaded by `EventAccumulator`", theirs, unit="s")
    report("Import, times as fast as that", ratios(theirs, ours), "at least 4")
    write("large", 10 * points)
    seconds, peak = measure(IMPORT, "large", 10 * points)
    report("Ten times the points, times as long", [seconds / each for each in ours], "about 10")
    report("Ten times the points, times the memory", [peak / each for each in memory], "about 1")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
