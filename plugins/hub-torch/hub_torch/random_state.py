"""Every random generator that decides a training, as data that ``weights_only`` loads."""

import contextlib
import random
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import torch


class RandomState:
    """The global generators of Python, NumPy and torch, those of ``devices``, and any others."""

    def __init__(
        self, devices: Iterable[torch.device], generators: Iterable[torch.Generator] = ()
    ) -> None:
        self._devices = [device for device in devices if device.type != "cpu"]
        self._generators = list(generators)

    def capture(self) -> dict[str, Any]:
        numpy = sys.modules.get("numpy")
        return {
            "python": random.getstate(),
            "numpy": numpy and _listed(numpy.random.get_state(legacy=False)),
            "torch": torch.get_rng_state(),
            "devices": [
                (d.type, torch.get_device_module(d).get_rng_state(d)) for d in self._devices
            ],
            "generators": [generator.get_state() for generator in self._generators],
        }

    def restore(self, state: dict[str, Any]) -> None:
        """A state from other devices or loaders restores what the two have in common."""
        random.setstate(state["python"])
        if state["numpy"] and (numpy := sys.modules.get("numpy")):
            numpy.random.set_state(state["numpy"])
        torch.set_rng_state(state["torch"])
        for device, (kind, saved) in zip(self._devices, state["devices"], strict=False):
            if kind == device.type:
                torch.get_device_module(device).set_rng_state(saved, device)
        for generator, saved in zip(self._generators, state["generators"], strict=False):
            generator.set_state(saved)

    @contextlib.contextmanager
    def preserved(self) -> Iterator[None]:
        state = self.capture()
        try:
            yield
        finally:
            self.restore(state)


def _listed(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _listed(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state
