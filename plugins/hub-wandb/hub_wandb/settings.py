"""From options, W&B's variables and the user's open run to where the data goes."""

import re
from typing import Annotated, Any, Literal, get_args

import msgspec

import hub
from hub.plugins import Variable, absolute, claim_run_id, env_flag
from hub_wandb import account, init_arguments, names, sagemaker
from hub_wandb.open_runs import open_run

Resume = Literal["allow", "must", "never"]

SIGN_IN = "Run `wandb login`, set WANDB_API_KEY, or set WANDB_MODE=offline."

_MODES = {"run": "online", "dryrun": "offline"} | {m: m for m in ("online", "offline", "disabled")}
_LEFT_TO_THE_ID = re.compile(r"|auto|none|[01]|t(rue)?|f(alse)?|y(es)?|no?|on|off")
"""Values of resume under which the id alone says which run this is."""
_RUN_MOMENT = re.compile(r"([^/?#]+)\?_step=\d+(\.\d*)?")


class Options(msgspec.Struct, kw_only=True):
    """What the user can give. The id's variable serves once, and the key's stays where it is."""

    project: Annotated[str | int | None, Variable("WANDB_PROJECT")] = None
    entity: Annotated[str | None, Variable("WANDB_ENTITY")] = None
    id: str | int | None = None
    name: Annotated[str | int | None, Variable("WANDB_NAME")] = None
    dir: Annotated[str | None, Variable("WANDB_DIR")] = None
    resume: Annotated[bool | str | None, Variable("WANDB_RESUME")] = None
    mode: Annotated[str | None, Variable("WANDB_MODE")] = None
    api_key: str | None = None
    group: str | None = None
    job_type: str | None = None
    notes: str | None = None
    tags: list[str] | None = None
    config: dict[str, Any] | None = None
    save_code: bool | None = None
    settings: dict[str, Any] | None = None
    fork_from: str | None = None
    resume_from: str | None = None
    allow_val_change: bool | None = None
    reinit: bool | str | None = None
    force: bool | None = None
    """hub always does what the last three ask for. They are here since ``wandb.init`` has them."""


class Settings(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Where a run goes and how it is opened. They are saved in the run's folder."""

    id: str
    borrowed: bool = False
    """The user opened the run, and will end it. The settings only say where it is."""
    offline: bool = False
    dir: str = ""
    base_url: str | None = None
    api_key: str | None = None
    entity: str | None = None
    project: str = ""
    resume: Resume = "allow"
    fork_from: str | None = None
    resume_from: str | None = None
    name: str | None = None
    group: str | None = None
    job_type: str | None = None
    notes: str | None = None
    tags: list[str] = []
    sweep_id: str | None = None
    config: dict[str, Any] = {}
    sdk: dict[str, Any] = {}
    """Further ``wandb.Settings``. They can name files to upload, so a sync passes them over."""

    def destination(self) -> str:
        if self.borrowed:
            return f"the open run {self.id}"
        where = f"offline in {self.dir}" if self.offline else self.base_url or "W&B"
        return f"{where} run {'/'.join(filter(None, (self.entity, self.project, self.id)))}"


def store(*, offline: bool, dir: str, base_url: str | None) -> str:
    """What holds a run: a folder of offline files, or a server."""
    return absolute(dir) if offline else account.server_name(base_url)


def borrowed_run(options: Options) -> Any:
    """The user's open run that hub is to log into, if any."""
    return open_run(_text(options.id))


def why_disabled(options: Options) -> hub.Unavailable | None:
    if env_flag("WANDB_DISABLED"):
        return hub.Unavailable("WANDB_DISABLED is set", "Unset it.")
    if native := borrowed_run(options):
        if native.disabled:
            remedy = "Open it in another mode."
            return hub.Unavailable("the open wandb.run is disabled", remedy, turned_off=True)
    elif mode(options) == "disabled":
        remedy = "Change WANDB_MODE or the option mode, or run `wandb enabled`."
        return hub.Unavailable("its mode is 'disabled'", remedy, turned_off=True)
    return None


def mode(options: Options) -> str:
    given = _text(options.mode) or account.setting("mode") or "online"
    if given.lower() not in _MODES:
        raise hub.OptionError(
            f"W&B's mode is {given!r}. Set the option mode or WANDB_MODE to online, offline or"
            " disabled. For another mode, call wandb.init first: hub logs into that run."
        )
    return _MODES[given.lower()]


def _beside(native: Any, options: Options, run: hub.RunInfo) -> Options:
    """For a run of hub's own, in the place where the script's open one is."""
    return msgspec.structs.replace(
        options,
        mode=options.mode or ("offline" if native.offline else None),
        dir=options.dir or native.settings.root_dir,
        entity=options.entity or native.entity or None,
        project=options.project or (native.project if run.project == "uncategorized" else None),
    )


def resolve(run: hub.RunInfo, options: Options) -> Settings:
    # A borrowed run uses these up too, or a later one would take its id.
    from_environment = claim_run_id("WANDB_RUN_ID", run)
    rewind = claim_run_id("WANDB_RESUME_FROM", run)
    native = borrowed_run(options)
    if native and run.start.mirrored and not options.id:
        options = _beside(native, options, run)
    elif native:
        url = native.settings.base_url
        is_cloud = account.server_name(url) == account.server_name(None)
        return Settings(
            id=native.id,
            borrowed=True,
            offline=native.offline,
            dir=absolute(native.settings.root_dir),
            base_url=None if native.offline or is_cloud else url,
            entity=native.entity or None,
            project=native.project,
        )
    fork_from = options.fork_from or account.variable("FORK_FROM")
    resume_from = options.resume_from or rewind
    id = _branched_id(_text(options.id) or from_environment, fork_from, resume_from)
    id = _checked("id", id, names.NOT_IN_ID)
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
    further_tags = options.tags or (account.variable("TAGS") or "").split(",")
    tags = [tag.strip() for tag in (*run.tags, *further_tags)]
    group = options.group or account.variable("RUN_GROUP")
    return Settings(
        id=id or names.run_id(run.id),
        offline=offline,
        dir=absolute(options.dir or account.variable("DIR") or "."),
        base_url=None if offline else account.base_url(),
        api_key=None if offline else _text(options.api_key),
        entity=_text(options.entity) or account.setting("entity"),
        project=project or names.project(run.project),
        resume=resume,
        fork_from=fork_from,
        resume_from=resume_from,
        name=_text(options.name) or account.variable("NAME") or name,
        group=group or run.group or run.parent or sagemaker.job_name(),
        job_type=options.job_type or account.variable("JOB_TYPE"),
        notes=options.notes or account.variable("NOTES") or run.notes,
        tags=[names.tag(tag) for tag in dict.fromkeys(tags) if tag],
        sweep_id=account.variable("SWEEP_ID") if from_environment else None,
        config=init_arguments.config(options.config),
        sdk=init_arguments.sdk_settings(options.settings, save_code=options.save_code),
    )


def _resume(options: Options) -> Resume:
    given = account.variable("RESUME") if options.resume is None else options.resume
    text = str(given).strip().lower()
    choices: tuple[Resume, ...] = get_args(Resume)
    for choice in choices:
        if choice == text:
            return choice
    if _LEFT_TO_THE_ID.fullmatch(text):
        return "allow"
    raise hub.OptionError(
        f"W&B's resume is {given!r}. Set the option resume or WANDB_RESUME to allow, must, never,"
        " auto, true or false."
    )


def _branched_id(id: str | None, fork_from: str | None, resume_from: str | None) -> str | None:
    """The id that goes with these. The SDK would refuse a clash too, but only in the courier."""
    if fork_from and resume_from:
        raise hub.OptionError("WANDB_FORK_FROM and WANDB_RESUME_FROM are both set. Unset one.")
    if fork_from and id == _run_in("WANDB_FORK_FROM", fork_from):
        raise hub.OptionError(
            f"The W&B run {id!r} cannot be a fork of itself. Give the fork another id, or rewind"
            " the run with WANDB_RESUME_FROM."
        )
    if resume_from and id not in (None, rewound := _run_in("WANDB_RESUME_FROM", resume_from)):
        raise hub.OptionError(
            f"WANDB_RESUME_FROM names the run {rewound!r}, but W&B's id is {id!r}. Leave the id"
            " out, or start a new run from that point with WANDB_FORK_FROM."
        )
    return rewound if resume_from else id


def _run_in(variable: str, moment: str) -> str:
    if found := _RUN_MOMENT.fullmatch(moment):
        return found[1]
    raise hub.OptionError(f"{variable} is {moment!r}. Write it as RUN_ID?_step=NUMBER.")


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
