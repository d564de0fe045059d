"""The variables that the SDK finds in a courier, and so the credentials that it can send."""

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
_CREDENTIALS = ("API_KEY", "IDENTITY_TOKEN_FILE", "X_EXTRA_HTTP_HEADERS", "_EXTRA_HTTP_HEADERS")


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
    if not settings.offline and not _may_sign_in(settings):
        unset += _CREDENTIALS
    for name in unset:
        environment.pop(f"WANDB_{name}", None)
    # Variables, because under W&B Launch the SDK overrules arguments.
    given = {"RUN_ID": settings.id, "PROJECT": settings.project, "ENTITY": settings.entity}
    given |= {"MODE": "offline"} if settings.offline else {"MODE": "online"}
    given |= {} if settings.offline else {"BASE_URL": settings.base_url}
    return environment | {f"WANDB_{name}": value for name, value in given.items() if value}


def _may_sign_in(settings: Settings) -> bool:
    """A run's folder can name any server, and this environment's credentials are for its own.

    Raises if there are no credentials for the run's server.
    """
    url = settings.base_url
    if url in (None, account.base_url()):
        if settings.api_key or account.has_credentials():
            return True
        raise hub.StopError(f"there are no credentials for {url or 'W&B'}. {SIGN_IN}")
    if re.match(r"https?://", url or "") and (settings.api_key or account.in_netrc(url, own=False)):
        return False
    raise hub.StopError(
        f"there are no credentials for {url}. If you trust that server, name it in WANDB_BASE_URL,"
        " and run `wandb login` or set WANDB_API_KEY."
    )
