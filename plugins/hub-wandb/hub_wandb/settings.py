"""From options, W&B's variables and the user's open run to where the data goes."""

import os
import sys
from typing import Any, Literal, TypeVar, get_args

import msgspec

import hub
from hub.plugins import absolute, env_flag, env_text
from hub_wandb import account, names

T = TypeVar("T", bound=str)
Resume = Literal["allow", "must", "never"]

SIGN_IN = "Run `wandb login`, set WANDB_API_KEY, or set WANDB_MODE=offline."

_ON, _OFF = ("1", "true", "yes", "y", "on", "t"), ("0", "false", "no", "n", "off", "f", "none")
_MODES = {"run": "online", "dryrun": "offline"} | {m: m for m in ("online", "offline", "disabled")}

_claims: dict[str, str] = {}
"""For each ``WANDB_RUN_ID`` that this process has seen, the hub run that got it."""


class Options(msgspec.Struct, kw_only=True):
    project: str | int | None = None
    entity: str | None = None
    id: str | int | None = None
    name: str | int | None = None
    dir: str | None = None
    resume: bool | str | None = None
    mode: str | None = None
    api_key: str | None = None


class Settings(msgspec.Struct, kw_only=True, omit_defaults=True):
    id: str
    borrowed: bool = False
    """The user opened the run, and will end it. Nothing else is set."""
    live: bool = False
    """Prepared by the trainer for a courier of its own, rather than for or by a sync."""
    offline: bool = False
    dir: str = ""
    base_url: str | None = None
    api_key: str | None = None
    entity: str | None = None
    project: str = ""
    resume: Resume = "allow"
    name: str | None = None
    group: str | None = None
    job_type: str | None = None
    notes: str | None = None
    tags: list[str] = []
    sweep_id: str | None = None

    def destination(self) -> str:
        if self.borrowed:
            return f"the open run {self.id}"
        where = f"offline in {self.dir}" if self.offline else self.base_url or "W&B"
        return f"{where} run {'/'.join(filter(None, (self.entity, self.project, self.id)))}"


def open_run() -> Any:
    """The user's ``wandb.run``. There is none unless the user has imported the SDK."""
    return getattr(sys.modules.get("wandb"), "run", None)


def borrows(options: Options) -> bool:
    native = open_run()
    return native is not None and _text(options.id) in (None, native.id)


def why_disabled(options: Options) -> hub.Unavailable | None:
    if env_flag("WANDB_DISABLED"):
        return hub.Unavailable("WANDB_DISABLED is set", "Unset it.")
    if borrows(options):
        if open_run().settings.mode == "disabled":
            return hub.Unavailable("the open wandb.run is disabled", "Open it in another mode.")
    elif mode(options) == "disabled":
        remedy = "Change WANDB_MODE or the option mode, or run `wandb enabled`."
        return hub.Unavailable("its mode is 'disabled'", remedy)
    return None


def mode(options: Options) -> str:
    given = _text(options.mode) or account.setting("mode") or "online"
    if given.lower() not in _MODES:
        raise hub.OptionError(
            f"W&B's mode is {given!r}. Set the option mode or WANDB_MODE to online, offline or"
            " disabled. For another mode, call wandb.init first: hub logs into that run."
        )
    return _MODES[given.lower()]


def resolve(run: hub.RunInfo, options: Options) -> Settings:
    if borrows(options):
        return Settings(id=open_run().id, borrowed=True)
    from_environment = env_text("WANDB_RUN_ID")
    # It names one run, so it is for the process's first. A sweep's agent sets it anew each time.
    if from_environment and _claims.setdefault(from_environment, run.id) != run.id:
        from_environment = None
    id = _checked("id", _text(options.id) or from_environment, names.NOT_IN_ID)
    project = _text(options.project) or account.setting("project")
    project = _checked("project", project, names.NOT_IN_PROJECT)
    resume = _resume(options)
    if resume == "must" and not (id or run.resumed):
        raise hub.OptionError(
            "W&B's resume is 'must', but no run is named. Give the option id or WANDB_RUN_ID, or"
            " resume the hub run."
        )
    offline = mode(options) == "offline"
    # hub's id is no reason to rename a run that W&B knows already.
    name = None if run.name == run.id and (id or run.resumed) else run.name
    tags = [tag.strip() for tag in (*run.tags, *(env_text("WANDB_TAGS") or "").split(","))]
    return Settings(
        id=id or names.run_id(run.id),
        live=run.start.pid == os.getpid() and not env_flag("HUB_OFFLINE"),
        offline=offline,
        dir=absolute(options.dir or env_text("WANDB_DIR") or "."),
        base_url=None if offline else account.base_url(),
        api_key=None if offline else _text(options.api_key),
        entity=_text(options.entity) or account.setting("entity"),
        project=project or names.project(run.project),
        resume=resume,
        name=_text(options.name) or env_text("WANDB_NAME") or name,
        group=env_text("WANDB_RUN_GROUP") or run.group or run.parent,
        job_type=env_text("WANDB_JOB_TYPE"),
        notes=env_text("WANDB_NOTES") or run.notes,
        tags=[names.tag(tag) for tag in dict.fromkeys(tags) if tag],
        sweep_id=env_text("WANDB_SWEEP_ID") if from_environment else None,
    )


def wish(variable: str, choices: tuple[T, ...], if_true: T) -> T | None:
    """A variable that is off, on, or one of ``choices``."""
    text = env_text(variable) or "false"
    if text.lower() in _OFF:
        return None
    if text.lower() in _ON:
        return if_true
    for choice in choices:
        if choice == text.lower():
            return choice
    raise hub.OptionError(f"{variable} is {text!r}. Set it to {', '.join(choices)} or false.")


def _resume(options: Options) -> Resume:
    given = env_text("WANDB_RESUME") if options.resume is None else options.resume
    text = str(given).strip().lower()
    choices: tuple[Resume, ...] = get_args(Resume)
    for choice in choices:
        if choice == text:
            return choice
    if text in (*_ON, *_OFF, "auto", ""):  # The id alone says which run this is.
        return "allow"
    raise hub.OptionError(
        f"W&B's resume is {given!r}. Set the option resume or WANDB_RESUME to allow, must, never,"
        " auto, true or false."
    )


def _checked(what: str, name: str | None, forbidden: str) -> str | None:
    """A name that was given for W&B is meant exactly, so it is refused rather than changed."""
    if name and (len(name) > names.PROJECT_LENGTH or any(c in forbidden for c in name)):
        raise hub.OptionError(
            f"W&B does not take the {what} {name!r}. Choose one of up to {names.PROJECT_LENGTH}"
            f" characters, without any of {' '.join(forbidden)}"
        )
    return name


def _text(value: str | int | None) -> str | None:
    return None if value is None else str(value).strip() or None
