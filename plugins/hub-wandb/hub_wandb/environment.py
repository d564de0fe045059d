"""The variables that the SDK finds in a courier."""

import os
import re

import hub
from hub_wandb import account, sagemaker
from hub_wandb.settings import SIGN_IN, Settings

_DECIDED = (
    *("DIR", "ROOT_DIR", "NAME", "NOTES", "TAGS", "RUN_NAME", "RUN_NOTES", "RUN_TAGS", "RUN_GROUP"),
    *("JOB_TYPE", "RUN_JOB_TYPE", "SWEEP_ID", "RESUME", "FORK_FROM", "RESUME_FROM"),
)
"""The settings have taken these in. A sync's own, or an earlier run's, must not reach this run."""
_FOR_THE_TRAINER = ("SERVICE", "RELOGIN", "SYNC_TENSORBOARD", "FINISH_TIMEOUT")
"""The trainer's service would die with it, and a courier neither prompts nor gives up early."""
_CONFIG = ("CONFIG_PATHS", "LAUNCH", "LAUNCH_CONFIG_PATH")


def environment_for(settings: Settings, *, live: bool) -> dict[str, str]:
    """This process's environment, as the SDK is to see it."""
    # hub reads SageMaker's files, since the SDK would let them overrule the options.
    from_job = sagemaker.variables()
    if account.has_own_credentials():
        from_job.pop("WANDB_API_KEY", None)
    environment = os.environ | from_job | {"WANDB_SAGEMAKER_DISABLE": "true"}
    unset = [*_DECIDED, *_FOR_THE_TRAINER, *(() if live else _CONFIG)]
    if not (live and settings.sweep_id):
        unset.append("SWEEP_PARAM_PATH")
    if not settings.offline:
        _check_sign_in(settings)
    for name in unset:
        environment.pop(f"WANDB_{name}", None)
    # Variables, because under W&B Launch the SDK overrules arguments.
    given = {"RUN_ID": settings.id, "PROJECT": settings.project, "ENTITY": settings.entity}
    given |= {"MODE": "offline"} if settings.offline else {"MODE": "online"}
    given |= {} if settings.offline else {"BASE_URL": settings.base_url}
    return environment | {f"WANDB_{name}": value for name, value in given.items() if value}


def set_environment(environment: dict[str, str]) -> None:
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


def _check_sign_in(settings: Settings) -> None:
    """hub leaves a courier its credentials only for a server that the user has named."""
    url = settings.base_url
    if url and not re.match(r"https?://[^/]", url):  # hub would not have seen a server in it.
        raise hub.StopError(f"{url!r} is no server's URL. Set WANDB_BASE_URL to one")
    if not (settings.api_key or account.has_credentials() or account.in_netrc(url)):
        raise hub.StopError(f"there are no credentials for {url or 'W&B'}. {SIGN_IN}")
