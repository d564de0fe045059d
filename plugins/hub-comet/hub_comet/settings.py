"""From options and the SDK's own settings to where a run goes."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

import hub
from hub.plugins import absolute, claim_run_id, require
from hub_comet.config import read_config, server_of

Mode = Literal["get_or_create", "get", "create"]
CLOUD = "https://www.comet.com"

_KEY = r"\A[A-Za-z0-9]{32,50}\Z"
_TRUE, _FALSE = ("1", "t", "true", "y", "yes", "on"), ("0", "f", "false", "n", "no", "off")
_PARTS = {
    "system": ("ENV_DETAILS", "ENV_CPU"),
    "versions": ("ENV_DETAILS",),
    "console": ("OUTPUT_LOGGER",),
    "git": ("GIT_METADATA",),
    "diff": ("GIT_PATCH", "CODE"),
    "traceback": (),
}
"""What the SDK records by itself, unless one of these settings ``COMET_AUTO_LOG_*`` is off."""


class Options(Struct, kw_only=True):
    """``options={"comet": ...}``. What is left out comes from the SDK's variables and files."""

    project: str | None = None
    workspace: str | None = None
    online: bool | None = None
    offline_directory: str | None = None
    url: str | None = None
    api_key: str | None = None
    experiment_key: str | None = None
    borrowed: bool = False
    """The experiment is the script's own, which it names and ends itself."""
    metrics_per_minute: int = 12_000


class Settings(Struct, kw_only=True):
    project: str
    workspace: str | None
    folder: str | None
    """Where archives go, if the run is offline."""
    url: str
    """Even Comet's own, so that a sync gives it no key that is for another. Empty if offline."""
    api_key: str | None
    """Only if it was an option. The courier finds any other as the SDK does."""
    experiment: Annotated[str, Meta(pattern=_KEY)] | None
    """The experiment's key, if the user chose one. It names files, so saved ones are checked."""
    mode: Mode
    borrowed: bool
    metrics_per_minute: int
    name: str | None
    tags: list[str]
    notes: dict[str, str]
    """For the experiment's Other tab."""
    sends_script: bool
    sends_arguments: bool

    def experiment_key(self, run: hub.RunInfo) -> str:
        """The same on every machine, so that a resume needs no search."""
        return self.experiment or digest(self.workspace, self.project, run.id)


def digest(*parts: object) -> str:
    """32 hexadecimal digits, as Comet's own keys and ids are."""
    import hashlib  # Not at the top, which every `init` would feel.

    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:32]


def check(options: Options) -> hub.Unavailable | None:
    config = read_config()
    if _flag(config, "AUTO_LOG_DISABLE"):
        return hub.Unavailable("COMET_AUTO_LOG_DISABLE is set", "Unset it", turned_off=True)
    if _is_online(options, config) and not (options.api_key or "API_KEY" in config):
        remedy = "Run `comet login` or set COMET_API_KEY, or set COMET_START_ONLINE=false"
        return require("comet_ml") or hub.Unavailable("Comet has no API key", remedy)
    return require("comet_ml")


def prepare(run: hub.RunInfo, options: Options) -> hub.Prepared:
    config = read_config()
    # Routing asks about a run without a folder, and keeps the built-in if this raises.
    if not run.dir and config.get("LOG_ASSETS", "").lower() in ("1", "true"):
        raise hub.OptionError("COMET_LOG_ASSETS needs the framework's own callback.")
    if options.metrics_per_minute < 1:
        raise hub.OptionError("Comet's option metrics_per_minute must be at least 1.")
    api_key = options.api_key or config.get("API_KEY")
    url = server_of(options.url or config.get("URL_OVERRIDE"), api_key)
    if url is not None and urlsplit(url).scheme not in ("http", "https"):
        raise hub.OptionError("Comet's URL must begin with https:// or http://.")
    folder = options.offline_directory or config.get("OFFLINE_DIRECTORY", ".cometml-runs")
    online, (key, mode) = _is_online(options, config), _experiment(run, options, config)
    captures = [
        part
        for part, names in _PARTS.items()
        if not any(config.get(f"AUTO_LOG_{name}", "").lower() in _FALSE for name in names)
    ]
    has_built_in = run.start.framework in ("transformers", "accelerate") and not options.borrowed
    settings = Settings(
        project=options.project or config.get("PROJECT_NAME", run.project),
        workspace=options.workspace or config.get("WORKSPACE"),
        folder=None if online else absolute(folder),
        url=(url or CLOUD) if online else "",
        api_key=options.api_key if online else None,
        experiment=key,
        mode=mode,
        borrowed=options.borrowed,
        metrics_per_minute=options.metrics_per_minute,
        name=config.get("START_EXPERIMENT_NAME") or config.get("EXPERIMENT_NAME"),
        tags=[t.strip() for t in config.get("START_EXPERIMENT_TAGS", "").split(",") if t.strip()],
        notes={k[10:].lower(): v for k, v in config.items() if k.startswith("LOG_OTHER_")},
        sends_script=has_built_in and _flag(config, "AUTO_LOG_CODE") is not False,
        sends_arguments=has_built_in and _flag(config, "AUTO_LOG_CLI_ARGUMENTS") is not False,
    )
    store = settings.folder or settings.url
    place = "/".join(filter(None, [settings.workspace, settings.project, key]))
    return hub.Prepared(
        destination=f"{store} {place}",
        settings=settings,
        store=store,
        shared=options.borrowed,
        captures=[] if options.borrowed else captures,
    )


def _experiment(
    run: hub.RunInfo, options: Options, config: dict[str, str]
) -> tuple[str | None, Mode]:
    from_environment = claim_run_id("COMET_EXPERIMENT_KEY", run)  # Used up in any case.
    key = options.experiment_key or from_environment
    if key and not re.match(_KEY, key):
        raise hub.OptionError(f"A Comet experiment's key is 32 to 50 letters and digits: {key!r}.")
    mode = (config.get("MODE") or config.get("START_MODE", "get_or_create")).lower()
    if options.borrowed or mode == "get":
        if not key:
            raise hub.OptionError("To add to an experiment, set COMET_EXPERIMENT_KEY.")
        return key, "get"
    if mode not in ("create", "get_or_create"):
        raise hub.OptionError(f"Comet's mode is get_or_create, get or create, not {mode!r}.")
    return key, "create" if key and mode == "create" else "get_or_create"


def _is_online(options: Options, config: dict[str, str]) -> bool:
    return _flag(config, "START_ONLINE") is not False if options.online is None else options.online


def _flag(config: dict[str, str], name: str) -> bool | None:
    text = config.get(name, "").lower()
    if text and text not in (*_TRUE, *_FALSE):
        raise hub.OptionError(f"COMET_{name} is {config[name]!r}. Make it true or false.")
    return text in _TRUE if text else None
