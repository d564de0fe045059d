"""The use of NVIDIA GPUs, through NVML, which needs no CUDA context and is safe before a fork."""

import contextlib
import os
import sys
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any

GIB = 2**30
_DRIVERS = ("/dev/nvidiactl", "/dev/dxg")
"""Linux's own, and that of WSL."""


def read_gpus() -> dict[str, float]:
    """For each GPU that this process may use, under the number that ``nvidia-smi`` gives it."""
    if (nvml := _library()) is None:
        return {}
    values: dict[str, float] = {}
    with contextlib.suppress(nvml.NVMLError):
        for index, card, share in _visible(nvml):
            for key, value in _figures(nvml, card, share):
                values.setdefault(f"gpu/{index}/{key}", value)
    return values


@cache
def _library() -> ModuleType | None:
    # The binding takes long to import, which a machine without a GPU is spared.
    if sys.platform != "win32" and not any(map(os.path.exists, _DRIVERS)):
        return None
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    nvml: ModuleType = pynvml
    return nvml


def _visible(nvml: Any) -> Iterator[tuple[int, Any, Any]]:
    """Each GPU's number, its handle, and that of the process's share of it, as under MIG."""
    cards = {}
    for index in (every := range(nvml.nvmlDeviceGetCount())):
        with contextlib.suppress(nvml.NVMLError):  # One that is lost must not hide the others.
            cards[index] = nvml.nvmlDeviceGetHandleByIndex(index)
    # Read each time: scripts and Ray set it late.
    named = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, every)))
    for name in map(str.strip, named.split(",")):
        share = None
        if name.startswith("MIG-"):
            share = nvml.nvmlDeviceGetHandleByUUID(name)
            card = nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(share)
            index = nvml.nvmlDeviceGetIndex(card)
        elif name.startswith("GPU-"):
            uuids = ((i, nvml.nvmlDeviceGetUUID(card)) for i, card in cards.items())
            index = next((i for i, uuid in uuids if uuid.startswith(name)), -1)
        else:
            index = int(name) if name.isdecimal() else -1
        if index not in every:  # CUDA also stops at the first that it does not know.
            return
        if index in cards:
            yield index, cards[index], share or cards[index]


def _figures(nvml: Any, card: Any, share: Any) -> Iterator[tuple[str, float]]:
    """Each may be unsupported, as the use of a GPU under MIG is."""
    unsupported = contextlib.suppress(nvml.NVMLError)
    with unsupported:
        yield "percent", nvml.nvmlDeviceGetUtilizationRates(share).gpu
    with unsupported:
        memory = nvml.nvmlDeviceGetMemoryInfo(share)
        yield "memory_gib", memory.used / GIB
        yield "memory_percent", 100 * memory.used / max(1, memory.total)
    with unsupported:
        yield "power_watts", nvml.nvmlDeviceGetPowerUsage(card) / 1_000
    with unsupported:
        yield "celsius", nvml.nvmlDeviceGetTemperature(card, nvml.NVML_TEMPERATURE_GPU)
