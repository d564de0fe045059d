"""ClearML's variables and its file ``clearml.conf``, read as its SDK does but without it."""

import os
from functools import cache
from typing import Any

import hub
from hub.plugins import env_text

HOSTED = "https://api.clear.ml"


def setting(variable: str | None, key: str | None = None, default: Any = None) -> Any:
    """The variable ``CLEARML_<variable>``, or else the file's ``key``."""
    if variable and (text := env_text(f"CLEARML_{variable}") or env_text(f"TRAINS_{variable}")):
        return text
    given = setting("CONFIG_FILE") if key else None
    for name in () if not key else [given] if given else ["~/clearml.conf", "~/trains.conf"]:
        if os.path.isfile(path := os.path.expanduser(name)):
            value = _parse(path, os.stat(path).st_mtime_ns).get(key, None)
            if value not in (None, ""):
                return value
    return default


def is_on(value: object) -> bool:
    """As the SDK reads a switch: what it does not know is on."""
    return bool(value) and str(value).lower() not in ("0", "f", "false", "n", "no", "off")


def offline_folder() -> str | None:
    """Where sessions are stored, if the SDK is in its offline mode."""
    if not is_on(setting("OFFLINE_MODE")):
        return None
    folder = setting("CACHE_DIR", "sdk.storage.cache.default_base_dir", "~/.clearml/cache")
    return os.path.abspath(os.path.expandvars(os.path.expanduser(f"{folder}/offline")))


def api_server() -> str:
    server = setting("API_HOST", "api.api_server") or setting(None, "api.host", HOSTED)
    return str(server).rstrip("/")


def web_server() -> str:
    guess = api_server().replace("://api.", "://app.", 1).replace(":8008", ":8080", 1)
    return str(setting("WEB_HOST", "api.web_server", guess)).rstrip("/")


def key_pair() -> tuple[str, str] | None:
    key = setting("API_ACCESS_KEY", "api.credentials.access_key")
    secret = setting("API_SECRET_KEY", "api.credentials.secret_key")
    return (str(key), str(secret)) if key and secret else None


def certificates() -> bool | str:
    """Whether to verify the server's, or the file to verify it with."""
    value = setting("API_HOST_VERIFY_CERT", "api.verify_certificate", True)
    return value if isinstance(value, str) and os.path.exists(value) else is_on(value)


@cache
def _parse(path: str, modified: int) -> Any:
    from pyhocon import ConfigFactory

    try:
        return ConfigFactory.parse_file(path)
    except Exception as error:  # Its message may quote a secret.
        line = f" at line {error.lineno}" if hasattr(error, "lineno") else ""
        raise hub.OptionError(
            f"ClearML's file {path} cannot be read{line} ({type(error).__name__}). Correct it."
        ) from None
