"""Settings from the environment and ``hub.toml``. Arguments, applied by the caller, beat both."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from hub.errors import HubError, NoWorkingFolderError, SettingsError
from hub.names import printable, suggest

T = TypeVar("T")
Word = TypeVar("Word", bound=str)

UNTRACKED = "HUB_UNTRACKED"
"""Under ``hub run``, names a file that exists until a run has started."""
TYPED_IN = "HUB_TYPED_IN"
"""Under ``hub run``, the folder that the command started in. Hydra, for one, then leaves it."""
TUNE_DRIVERS, TUNE_WORKERS = "driver_artifacts", "working_dirs"
"""The temporary folders in which Ray Tune's driver and its workers have one for each trial."""

# pathlib leaves one slash of a URL's two. A scheme of one letter is a drive on Windows.
_URL = re.compile(r"([a-z][a-z0-9+:_-]*[a-z0-9]):/(/?)", re.IGNORECASE)
FLAGS = dict.fromkeys(("1", "true", "yes", "y", "on", "t"), True) | dict.fromkeys(
    ("0", "false", "no", "n", "off", "f", "none"), False
)


class Settings(msgspec.Struct, kw_only=True):
    """The keys of ``hub.toml``, with their defaults."""

    dir: Annotated[str, msgspec.Meta(min_length=1)] = "hub_runs"
    project: Annotated[str, msgspec.Meta(min_length=1)] = "uncategorized"
    report_to: str | list[str] = "all"
    offline: bool = False
    ranks: str = "merge"
    capture: Any = None
    disable_plugins: str | list[str] = []
    finish_timeout: Annotated[float, msgspec.Meta(ge=0)] = 30.0
    options: dict[str, dict[str, Any]] = {}

    def root(self, argument: str | os.PathLike[str] | None = None) -> Path:
        """The folder that holds the run folders."""
        place = absolute(self.dir if argument is None else argument)
        if is_url(place):
            raise SettingsError(
                "hub's own dir is a URL, but a journal needs a local or mounted folder."
                " Give such a folder, and the URL as a tracker's log_dir."
            )
        return Path(place)


def load_settings() -> Settings:
    named = env_text("HUB_CONFIG")
    path = Path(absolute(named or "hub.toml") if named or working_folder() else "hub.toml")
    home = None if not named and os.path.isfile(path) else _typed_in()
    if home and not os.path.isfile(path):
        path = Path(home, os.path.expanduser(named or "hub.toml"))
    settings = _read(path) if named or os.path.isfile(path) else Settings()
    for field in ("dir", "project", "report_to", "ranks", "disable_plugins"):
        if value := env_text(f"HUB_{field.upper()}"):
            setattr(settings, field, value)
    if home and not is_url(settings.dir) and not os.path.isdir(settings.dir):
        settings.dir = os.path.join(home, os.path.expanduser(settings.dir))
    settings.offline = env_flag("HUB_OFFLINE", default=settings.offline)
    return settings


def under_hub_run() -> bool:
    return TYPED_IN in os.environ


def _started_in() -> str | None:
    """Ray Tune moves trials and its loggers' actors to temporary folders, where nobody looks."""
    if started := env_text("TUNE_ORIG_WORKING_DIR"):
        return started
    is_loggers = under_hub_run() and Path(working_folder() or "").parent.name == TUNE_DRIVERS
    return _typed_in() if is_loggers else None


def _typed_in() -> str | None:
    """A launcher may have taken the variable to a machine that lacks the folder."""
    folder = os.environ.get(TYPED_IN)
    return folder if folder and os.path.isdir(folder) else None


def absolute(path: str | os.PathLike[str]) -> str:
    """A path from settings or options, where a relative one counts from where the job started.

    A URL stays one, except that ``file://`` becomes a path.
    """
    path = os.fspath(path).removeprefix("file://")
    if url := _URL.match(path):
        return f"{url[1]}://{path[url.end() :]}"
    path = os.path.join(_started_in() or "", os.path.expanduser(path))
    if not (os.path.isabs(path) or working_folder()):
        raise NoWorkingFolderError(
            f"The path {path!r} is relative, and the working folder has been deleted."
            " Give an absolute path, or change to another folder."
        )
    return os.path.abspath(path)


def working_folder() -> str | None:
    """``None`` if it has been deleted."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def is_url(path: str | os.PathLike[str]) -> bool:
    """Whether a folder or file is named by a URL, such as ``s3://bucket/runs``."""
    return _URL.match(str(path)) is not None


def env_text(name: str) -> str | None:
    """An environment variable without stray spaces; ``None`` if it is unset or empty."""
    return os.environ.get(name, "").strip() or None


def env_flag(name: str, *, default: bool = False) -> bool:
    """An on/off environment variable, in any of the usual spellings."""
    text = env_text(name)
    return default if text is None else to_flag(name, text, SettingsError)


def env_choice(name: str, choices: Sequence[Word], *, if_true: Word) -> Word | None:
    """An environment variable that is one of ``choices``, or on, or off, which gives ``None``."""
    text = env_text(name) or "false"
    meanings = {word: if_true if on else None for word, on in FLAGS.items()}
    meanings |= {choice: choice for choice in choices}
    if text.lower() not in meanings:
        raise SettingsError(f"{name} is {text!r}. Set it to {', '.join(choices)} or false.")
    return meanings[text.lower()]


def to_flag(name: str, text: str, error: type[HubError]) -> bool:
    try:
        return FLAGS[text.strip().lower()]
    except KeyError:
        raise error(f"{name} is {text!r}. Set it to true or false.") from None


def split_names(names: str | list[str]) -> list[str]:
    """``"MLflow, wandb"`` and ``["mlflow", "wandb"]`` as the same list."""
    text = names if isinstance(names, str) else ",".join(names)
    return text.replace(",", " ").lower().split()


def convert(data: Mapping[str, Any], type_: type[T], where: str, error: type[HubError]) -> T:
    """``data`` as a struct or dataclass, refusing unknown keys. Text is read as flag or number."""
    known = [field.encode_name for field in getattr(msgspec.inspect.type_info(type_), "fields", ())]
    for key in data:
        if key not in known:
            raise error(
                f"{where}: unknown key {key!r}.{suggest(str(key), known)}"
                f" Known keys: {', '.join(known) or 'none'}."
            )
    try:
        return msgspec.convert(data, type_, strict=False)
    except msgspec.ValidationError as problem:
        raise error(f"{where}: {str(problem).replace('`$.', '`')}.") from None


def _read(path: Path) -> Settings:
    import json
    import tomllib

    try:
        raw = path.read_bytes()
        data = tomllib.loads(io.TextIOWrapper(io.BytesIO(raw), json.detect_encoding(raw)).read())
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not UTF-8 (byte {error.start}). Save it so.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(
            f"{path} is not valid TOML: {error}. Use plain spaces, put text in straight quotes,"
            " and Windows paths in single ones."
        ) from None
    _refuse_escapes(data, path)
    return convert(data, Settings, str(path), SettingsError)


def _refuse_escapes(table: dict[str, Any], path: Path) -> None:
    r"""In double quotes, ``C:\temp\runs`` is valid TOML for a path with a tab in it."""
    for key, value in table.items():
        if isinstance(value, dict):
            _refuse_escapes(value, path)
        elif key.endswith(("dir", "uri", "location")) and printable(str(value)) != str(value):
            raise SettingsError(
                f"{path}: {key} = {value!r} holds a control character."
                " Put Windows paths in single quotes."
            )
