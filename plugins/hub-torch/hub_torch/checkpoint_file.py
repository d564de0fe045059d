"""One checkpoint: a file that is whole or absent, and that loads with ``weights_only=True``."""

import copy
import fnmatch
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import torch

from hub.plugins import names_in, warn, write_whole
from hub_torch.errors import CheckpointError

FORMAT = 1
DRAFT = ".partial"
"""Always the same name, so the next write clears away what a killed one left."""


class Stateful(Protocol):
    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> Any: ...


class Checkpoint:
    """A checkpoint's file, read and checked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = _read(path)

    def restore(self, parts: Mapping[str, Stateful | None]) -> None:
        """Load each part from its entry. One that has no entry starts afresh, with a warning."""
        for name, part in parts.items():
            saved = self.state.get(name)
            if part is None:
                continue
            if saved is None:
                warn(f"{self.path} holds no {name}, so that starts afresh.")
                continue
            kind = self.state["classes"].get(name)
            try:
                if kind not in (None, type(part).__name__):  # torch would take it, and fail later.
                    raise ValueError(f"it is of the class {kind}, not {type(part).__name__}")
                part.load_state_dict(saved)
            except (RuntimeError, ValueError, KeyError) as error:
                raise CheckpointError(
                    f"The {name} in {self.path} does not fit this one:"
                    f" {' '.join(str(error).split()).rstrip('.')}. Build it as it was built then."
                ) from error


def write(path: Path, state: dict[str, Any]) -> None:
    state = _plain(state) | {"hub_torch": FORMAT}
    try:
        with write_whole(path, draft=DRAFT) as file:
            torch.save(state, file)
    except (OSError, RuntimeError) as error:  # torch reports a full disk as a RuntimeError.
        raise CheckpointError(
            f"Could not write {path}: {error}. Earlier checkpoints are intact."
            " Make room there, or choose another log_dir."
        ) from error
    with path.open("rb") as file:
        foreign = torch.serialization.get_unsafe_globals_in_checkpoint(file)
    if foreign:
        warn(
            f"{path} holds {', '.join(foreign)}. To load it, first allow that with"
            " torch.serialization.add_safe_globals."
        )


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            # torch.load checks no checksum, and would take flipped bits for weights.
            with zipfile.ZipFile(file) as archive:
                if torch.serialization.get_crc32_options() and (member := archive.testzip()):
                    raise ValueError(f"{member} fails its checksum")
            file.seek(0)
            state = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise CheckpointError(
            f"{path} holds more than tensors and plain data, so it is not loaded. If you trust"
            " it, allow its classes with torch.serialization.add_safe_globals."
        ) from error
    except (FileNotFoundError, PermissionError) as error:
        raise CheckpointError(
            f"Cannot open the checkpoint {path}: {error.strerror or error}."
            " Every rank must be able to."
        ) from error
    except Exception as error:  # Damage can surface as almost any exception.
        others = fnmatch.filter(names_in(path.parent), "checkpoint-*.pt")
        others = [name for name in others if name != path.name]
        raise CheckpointError(
            f"The checkpoint {path} is damaged ({error}). Resume from another"
            + (f": beside it are {', '.join(others)}." if others else ", or start afresh.")
        ) from error
    if not isinstance(state, dict) or "hub_torch" not in state:
        raise CheckpointError(
            f"{path} is not a checkpoint of hub_torch's. Load plain weights with"
            " model.load_state_dict(torch.load(path))."
        )
    if state["hub_torch"] > FORMAT:
        raise CheckpointError(f"{path} is from a newer hub-torch. Upgrade to load it.")
    return state


def _plain(value: Any) -> Any:
    """Without NumPy's scalars, which ``weights_only`` refuses. A schedule's rate may be one."""
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        return value.item()
    if isinstance(value, dict):
        table = copy.copy(value)  # A module's state has its layers' versions in an attribute.
        for key, item in value.items():
            table[key] = _plain(item)
        return table
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value
