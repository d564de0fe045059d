"""Small tools for plugin authors. The hook specs and their types are in ``hub`` itself."""

import contextlib
import errno
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from hub.capture.secrets import mask_text
from hub.errors import RetryError, StopError
from hub.events import RunInfo
from hub.hookspecs.tracker import Unavailable
from hub.journal.codec import spell, to_json
from hub.names import file_name, rename
from hub.notices import say, warn
from hub.run.registry import open_run
from hub.settings import absolute, env_flag, env_text

__all__ = [
    "absolute",
    "env_flag",
    "env_text",
    "file_name",
    "mask_text",
    "open_run",
    "rename",
    "require",
    "run_folder",
    "say",
    "spell",
    "to_json",
    "warn",
    "writing",
]

_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ESTALE)


def require(module: str, distribution: str | None = None) -> Unavailable | None:
    """For ``hub_check``: ``None`` if a top-level module is installed. It is not imported."""
    spec = find_spec(module)
    # A bare folder of that name, such as the `wandb` that W&B writes, has no origin.
    if spec is not None and spec.origin is not None:
        return None
    return Unavailable(f"{module} is not installed", f"pip install {distribution or module}")


def run_folder(root: Path, run: RunInfo) -> Path:
    """A run's own folder under ``root``: ``name@id``, found again even if the name has changed."""
    id = file_name(run.id)
    for known in (root / id, *sorted(root.glob(f"*@{id}"))):
        if known.is_dir():
            return known
    name = file_name(run.name).encode()[: 250 - len(id.encode())].decode(errors="ignore")
    return root / (id if run.name == run.id else f"{name}@{id}")


@contextlib.contextmanager
def writing(path: Path, option: str) -> Iterator[None]:
    """Around file work: a full disk is retried, and other faults stop, naming the option."""
    try:
        yield
    except OSError as error:
        problem = f"cannot write {path}: {error.strerror}"
        if error.errno in _PASSING:
            raise RetryError(problem) from error
        raise StopError(f"{problem}. Mend that, or choose another {option}") from error
