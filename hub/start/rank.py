"""Which rank of a distributed job this process is, and which job."""

import os
import platform
import sys

from hub.errors import SettingsError
from hub.names import digest
from hub.settings import env_text

_LAUNCHERS = {"RANK": "WORLD_SIZE", "PADDLE_TRAINER_ID": "PADDLE_TRAINERS_NUM"}
_SCHEDULERS = {
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
    "PMIX_RANK": "SLURM_NTASKS",
    "PMI_RANK": "PMI_SIZE",
    "SLURM_PROCID": "SLURM_NTASKS",
}
"""Slurm and MPI also number tasks that have nothing to do with each other."""
_LOCAL_RANKS = {
    "LOCAL_RANK": None,
    "PADDLE_RANK_IN_NODE": None,
    "OMPI_COMM_WORLD_LOCAL_RANK": "OMPI_COMM_WORLD_RANK",
    "SLURM_LOCALID": "SLURM_PROCID",
}
_MEETING_POINTS = ("MASTER_ADDR", "WORLD_SIZE", "JAX_COORDINATOR_ADDRESS")
_MPI_USERS = ("mpi4py", "horovod")
_RENDEZVOUS = ("MASTER_ADDR", "PADDLE_MASTER", "PADDLE_TRAINER_ENDPOINTS")
_LAUNCH = ("MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "SLURM_JOB_ID")
_STEP = ("SLURM_STEP_ID", "PMIX_NAMESPACE")
RANK_VARIABLES = {
    *(name for pair in (_LAUNCHERS | _SCHEDULERS).items() for name in pair),
    *_LOCAL_RANKS,
    "NODE_RANK",
    "LOCAL_WORLD_SIZE",
    *_MEETING_POINTS,
    *_RENDEZVOUS,
    *_LAUNCH,
    *_STEP,
}


def job_rank() -> int | None:
    """``None`` in a process that works alone. A rank counts only with a world of several."""
    distributed = sys.modules.get("torch.distributed")
    if getattr(distributed, "is_initialized", bool)():
        assert distributed is not None
        return int(distributed.get_rank()) if distributed.get_world_size() > 1 else None
    for name, world in _LAUNCHERS.items():
        if (rank := _rank(name, world)) is not None:
            return rank
    local, node = _rank("LOCAL_RANK", "WORLD_SIZE"), _rank("NODE_RANK", "WORLD_SIZE")
    # A Ray worker has the variables of the task that started its node.
    together = any(map(env_text, _MEETING_POINTS)) or any(map(sys.modules.get, _MPI_USERS))
    for name, world in _SCHEDULERS.items() if together and not env_text("RAY_RAYLET_PID") else ():
        if (rank := _rank(name, world)) is not None and (rank or not local):
            return rank
    if local is None and node is None:
        return None
    # Without the size of a node, the number only tells ranks apart.
    return (node or 0) * (_number("LOCAL_WORLD_SIZE") or 1_000) + (local or 0)


def global_rank() -> int:
    return job_rank() or 0


def leads_node(rank: int) -> bool:
    """Whether the launcher says that this rank is the first on its machine."""
    for name, rank_name in _LOCAL_RANKS.items():
        # One task of a scheduler may start many ranks, which all inherit its variables.
        if (local := env_text(name)) and (not rank_name or env_text(rank_name) == str(rank)):
            return local == "0"
    return False


def job_key() -> str:
    """The same on all ranks of a job, and if at all possible another in any other job."""
    multiprocessing = sys.modules.get("multiprocessing")
    spawned = multiprocessing and multiprocessing.parent_process()
    if any(map(env_text, _RENDEZVOUS)):
        local = env_text("MASTER_ADDR") in ("localhost", "127.0.0.1", "::1")
        parts = [*map(env_text, _RENDEZVOUS + _LAUNCH), platform.node() if local else None]
    elif any(map(env_text, _STEP)) and not spawned:
        parts = [*map(env_text, _STEP + _LAUNCH)]
    else:  # As under `mp.spawn`: the ranks are one process's children.
        parts = [platform.node(), str(os.getppid())]
    return digest(repr(parts))


def _rank(name: str, world: str) -> int | None:
    if (_number(world) or _number("WORLD_SIZE") or 1) < 2 or (rank := _number(name)) is None:
        return None
    return rank if rank >= 0 else None  # -1 is the convention for "not distributed".


def _number(name: str) -> int | None:
    try:
        return None if (text := env_text(name)) is None else int(text)
    except ValueError:
        raise SettingsError(
            f"{name} is {text!r}, which is no number. Unset it, or pass rank= to hub.init."
        ) from None
