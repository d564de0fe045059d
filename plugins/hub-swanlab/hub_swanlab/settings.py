"""From options, the SDK's settings and the script's open run to where the data goes."""

import json
import re
from typing import Any, Literal

import msgspec

import hub
from hub.plugins import absolute, claim_run_id, rename, require
from hub_swanlab import private
from hub_swanlab.configuration import configured

Mode = Literal["online", "offline", "local", "disabled"]

SIGN_IN = "Run `swanlab login`, set SWANLAB_API_KEY, or set SWANLAB_MODE=offline"

_MODES: dict[str, Mode] = {"online": "online", "cloud": "online", "offline": "offline"}
_MODES |= {"local": "local", "disabled": "disabled"}
_NAMES = {
    "project": (r"[^0-9A-Za-z_+.-]", 100, "letters, digits and any of _ + . -"),
    "workspace": (r"[^0-9A-Za-z_-]", 25, "letters, digits, _ and -"),
    "id": (r'[<>:"/\\|?*#%\x00-\x1f\x7f]', 512, 'characters, without any of <>:"/\\|?*#%'),
}
"""What SwanLab forbids in each, its greatest length, and the same in words."""
_SWITCHES = {
    "system": "probe_monitor",
    "console": "terminal_proxy_type",
    "traceback": "",
    "git": "probe_git",
    "versions": "probe_requirements",
}
"""What the SDK would record by itself, and the setting that turns it off."""
_OFF = ("0", "f", "false", "n", "no", "none", "off")


class Options(msgspec.Struct, kw_only=True):
    """What the user can give, named as in ``swanlab.init``. Each wins over the SDK's setting."""

    project: str | None = None
    workspace: str | None = None
    id: str | None = None
    name: str | None = None
    mode: str | None = None
    log_dir: str | None = None
    resume: bool | str | None = None
    job_type: str | None = None


class Settings(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Where a run goes and how it is opened. They are saved in the run's folder."""

    id: str
    mode: Mode
    log_dir: str
    project: str
    workspace: str | None = None
    host: str | None = None
    api_key: str | None = None
    """Only one that the script has given the SDK, which a courier would not find."""
    borrowed: bool = False
    """The script opened the run, and will end it."""
    must_exist: bool = False
    name: str | None = None
    notes: str | None = None
    group: str | None = None
    job_type: str | None = None
    tags: list[str] = []

    def store(self) -> str:
        return self.host or self.log_dir

    def destination(self) -> str:
        path = "/".join(filter(None, (self.workspace, self.project, self.id)))
        return f"{self.host or f'{self.mode} in {self.log_dir}'} run {path}"


def why_not_ready(options: Options) -> hub.Unavailable | None:
    if missing := require("swanlab"):
        return missing
    sdk, borrowed = configured(), _borrowed(options)
    mode = borrowed.mode if borrowed else _mode(options, sdk)
    if mode == "disabled":
        remedy = "Change SWANLAB_MODE, the option mode, or the mode of `swanlab.init`."
        return hub.Unavailable("its mode is 'disabled'", remedy, turned_off=True)
    if borrowed:
        return None
    if private.has_callbacks():
        reason = "the script has given the SDK callbacks, which only a run of its own would call"
        return hub.Unavailable(reason, "Call `swanlab.init` first: hub logs into that run.")
    if mode == "online" and "api_key" not in sdk:
        return hub.Unavailable("it has no credentials", f"{SIGN_IN}.")
    return require("swanboard", "'swanlab[dashboard]'") if mode == "local" else None


def resolve(run: hub.RunInfo, options: Options) -> Settings:
    from_environment = claim_run_id("SWANLAB_RUN_ID", run)  # Used up by a borrowed run too.
    borrowed = _borrowed(options)
    if borrowed and (options.id or not run.start.mirrored):
        return of_open_run(borrowed)
    sdk = configured()
    mode = borrowed.mode if borrowed and not options.mode else _mode(options, sdk)
    id = _checked("id", options.id or from_environment)
    must_exist = str(options.resume or sdk.get("run_resume")).lower() == "must"
    if must_exist and not (id or run.resumed):
        raise hub.OptionError(
            "SwanLab's resume is 'must', but no run is named. Give the option id or"
            " SWANLAB_RUN_ID, or resume the hub run."
        )
    project = _checked("project", options.project or sdk.get("project_name"))
    return Settings(
        id=id or run_id(run.id),
        mode=mode,
        log_dir=absolute(options.log_dir or sdk.get("log_dir", "swanlog")),
        project=project or _fitted("project", run.project, 100),
        workspace=_checked("workspace", options.workspace or sdk.get("project_workspace")),
        host=sdk["api_host"] if mode == "online" else None,
        api_key=private.settings_made_in_script().get("api_key") if mode == "online" else None,
        must_exist=must_exist,
        name=options.name or (sdk.get("experiment_name") if run.name == run.id else None),
        notes=sdk.get("experiment_description"),
        group=sdk.get("experiment_group"),
        job_type=options.job_type or sdk.get("experiment_job_type"),
        tags=_tags(sdk.get("experiment_tags", [])),
    )


def of_open_run(native: Any) -> Settings:
    own = private.settings_of(native)
    return Settings(
        id=native.id,
        mode=native.mode,
        log_dir=absolute(own.log_dir),
        project=own.project.name,
        workspace=own.project.workspace,
        host=own.api_host if native.mode == "online" else None,
        borrowed=True,
        name=native.name,
        notes=own.experiment.description,
        group=own.experiment.group,
        tags=own.experiment.tags,
    )


def recorded_parts() -> list[str]:
    sdk = configured()
    return [part for part, name in _SWITCHES.items() if sdk.get(name, "").lower() not in _OFF]


def run_id(hub_id: str) -> str:
    return _fitted("id", hub_id, 64)


def _borrowed(options: Options) -> Any:
    native = private.open_run()
    is_scripts = native is not None and native not in private.opened_by_hub
    return native if is_scripts and options.id in (None, native.id) else None


def _mode(options: Options, sdk: dict[str, Any]) -> Mode:
    given = options.mode or sdk.get("mode", "online")
    if given not in _MODES:
        raise hub.OptionError(
            f"SwanLab's mode is {given!r}. Set the option mode or SWANLAB_MODE to online, offline,"
            " local or disabled."
        )
    return _MODES[given]


def _checked(what: str, name: str | None) -> str | None:
    """A name that was given for SwanLab is meant exactly, so it is refused rather than changed."""
    forbidden, length, allowed = _NAMES[what]
    if name and (len(name) > length or re.search(forbidden, name)):
        raise hub.OptionError(
            f"SwanLab does not take the {what} {name!r}. Choose one of up to {length} {allowed}"
        )
    return name


def _fitted(what: str, name: str, length: int) -> str:
    return rename(name, re.sub(_NAMES[what][0], "_", name).strip(), length)


def _tags(given: str | list[Any]) -> list[str]:
    if isinstance(given, str):
        try:
            given = json.loads(given) if given.startswith("[") else given.split(",")
        except ValueError:
            given = str(given).split(",")
    return [text for tag in given if (text := str(tag).strip())]
