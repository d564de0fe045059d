"""The SDK's own settings, from its variables and files, read without importing it."""

import netrc
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import hub
from hub_swanlab import private

CLOUD = "https://api.swanlab.cn"

_SHORT_NAMES = {
    "proj_name": "project_name",
    "workspace": "project_workspace",
    "logdir": "log_dir",
    "exp_name": "experiment_name",
    "description": "experiment_description",
    "tags": "experiment_tags",
    "group": "experiment_group",
    "job_type": "experiment_job_type",
    "resume": "run_resume",
}
"""Variables that count only if nothing sets the full name."""


def configured() -> dict[str, Any]:
    """Each setting by its variable's name, such as ``project_name`` for SWANLAB_PROJECT_NAME."""
    variables = _unprefixed(os.environ)
    found = {full: variables[short] for short, full in _SHORT_NAMES.items() if short in variables}
    home = Path(variables.get("root") or variables.get("save_dir") or Path.home() / ".swanlab")
    for source in reversed([*_sources(variables, home)]):
        found |= source
    if "api_key" not in found:
        login = _login(Path(".swanlab/.netrc")) or _login(home / ".netrc")
        if login and address(found.get("api_host", login["api_host"])) == login["api_host"]:
            found |= login
    if "swanlab" in sys.modules:
        found |= _flat(private.settings_made_in_script())
    if "project" in found:  # Only transformers knows this variable.
        found["project_name"] = found["project"]
    return found | {"api_host": address(found.get("api_host", CLOUD))}


def address(host: str) -> str:
    """A server as the SDK spells it."""
    parts = urlsplit(host if "://" in host else f"https://{host}")
    server = parts.netloc.rpartition("@")[2].lower()
    return CLOUD if server == urlsplit(CLOUD).netloc else f"{parts.scheme}://{server}"


def _sources(variables: dict[str, Any], home: Path) -> Iterator[dict[str, Any]]:
    """In the SDK's order: the first wins."""
    system = Path(variables.get("config_dir", "/etc/swanlab"))
    yield from map(_read, sorted(Path().glob("swanlab.y*ml")))
    yield from map(_read, sorted(system.glob("*.y*ml"), reverse=True))
    if (env := Path(".env")).is_file() and b"swanlab_" in env.read_bytes().lower():
        from dotenv import dotenv_values

        yield _unprefixed(dotenv_values(env))
    if secrets := variables.get("secrets_dir"):
        yield {file.name: file.read_text().strip() for file in Path(secrets).glob("api_*")}
    yield variables
    for folder in (Path(".swanlab"), home):
        yield from map(_read, sorted(folder.glob("config.y*ml")))


def _unprefixed(variables: Mapping[str, str | None]) -> dict[str, Any]:
    ours = ((name.lower().partition("_"), value) for name, value in variables.items())
    return {
        name: text
        for (prefix, _, name), value in ours
        if prefix == "swanlab" and (text := (value or "").strip().strip("\"'"))
    }


def _read(path: Path) -> dict[str, Any]:
    import yaml

    try:
        return _flat(dict(yaml.safe_load(path.read_bytes()) or {}))
    except (OSError, TypeError, ValueError, yaml.YAMLError) as error:
        # The parser's message quotes the line, which may be the key's.
        raise hub.OptionError(f"SwanLab's {path} cannot be read as settings. Mend it.") from error


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            found |= _flat(value, f"{prefix}{name}_")
        elif value not in (None, "", []):
            found[f"{prefix}{name}"] = value if isinstance(value, list) else str(value)
    return found


def _login(path: Path) -> dict[str, str] | None:
    """What ``swanlab login`` has saved."""
    try:
        hosts = netrc.netrc(path).hosts
    except (OSError, netrc.NetrcParseError):
        return None
    logins = ({"api_host": address(host), "api_key": key} for host, (*_, key) in hosts.items())
    return next((login for login in logins if login["api_key"]), None)
