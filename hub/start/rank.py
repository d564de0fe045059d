"""Which rank of a distributed job this process is."""

from hub import notices
from hub.errors import SettingsError
from hub.settings import env_text

_LAUNCHERS = ("RANK", "PADDLE_TRAINER_ID")
# Slurm and MPI also number tasks that have nothing to do with each other.
_SCHEDULERS = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")
# Some launchers set only these. A zero in one of them does not make rank 0.
_PARTS = ("LOCAL_RANK", "NODE_RANK")
RANK_VARIABLES = (*_LAUNCHERS, *_PARTS, *_SCHEDULERS)

_once = notices.Once(notices.say)


def global_rank() -> int:
    for name in RANK_VARIABLES:
        if (text := env_text(name)) is None:
            continue
        try:
            rank = max(0, int(text))  # -1 is the convention for "not distributed".
        except ValueError:
            raise SettingsError(
                f"{name} is {text!r}, which is no rank. Unset it, or pass rank= to hub.init."
            ) from None
        if rank and name in _SCHEDULERS:
            _once(name, f"Not recording, as {name} is {rank}. For a run per task, pass rank=0.")
        if rank or name not in _PARTS:
            return rank
    return 0
