"""What the SDK would find of settings and credentials, found without importing it."""

import contextlib
import netrc
import os
from pathlib import Path
from urllib.parse import urlsplit

from hub.plugins import absolute, env_text
from hub_wandb import sagemaker

_CLOUD_HOSTS = ("api.forge.coreweave.com", "api.wandb.ai")
"""The default server's two names. The SDK takes a key that is stored under the older one."""


def data_folder(root: str) -> Path:
    hidden = Path(root, ".wandb")
    return hidden if hidden.exists() else Path(root, "wandb")


def variable(name: str) -> str | None:
    """The variable ``WANDB_NAME``. As in the SDK, SageMaker's ``secrets.env`` comes first."""
    return sagemaker.variables().get(f"WANDB_{name}") or env_text(f"WANDB_{name}")


def setting(name: str) -> str | None:
    """From its variable, else from the files that ``wandb offline`` and ``wandb init`` write."""
    if value := variable(name.upper()):
        return value
    home = Path(os.path.expanduser(env_text("WANDB_CONFIG_DIR") or "~/.config/wandb"))
    files = [data_folder(absolute(".")) / "settings", home / "settings"]
    for path in filter(os.path.isfile, files):
        import configparser  # Most people have no such file, and `init` would feel it.

        parser = configparser.ConfigParser()
        with contextlib.suppress(configparser.Error, UnicodeError):  # The SDK passes it over too.
            parser.read(path)
            if value := parser.get("default", name, fallback=None):
                return value
    return None


def base_url() -> str | None:
    url = setting("base_url")
    return url and url.rstrip("/")


def server_name(url: str | None) -> str:
    """One name for a server, however it was given."""
    host = urlsplit(url or "").netloc
    return _CLOUD_HOSTS[0] if host in ("", *_CLOUD_HOSTS) else host


def has_credentials() -> bool:
    return has_own_credentials() or bool(setting("api_key") or setting("identity_token_file"))


def has_own_credentials() -> bool:
    """Whether there are any that the SDK prefers to those of SageMaker and the settings files."""
    given = env_text("WANDB_API_KEY") or env_text("WANDB_IDENTITY_TOKEN_FILE")
    return bool(given) or in_netrc(base_url())


def in_netrc(url: str | None) -> bool:
    host = urlsplit(url).netloc if url else _CLOUD_HOSTS[0]
    hosts = _CLOUD_HOSTS if host == _CLOUD_HOSTS[0] else (host,)
    given = env_text("NETRC")
    for path in [given] if given else ["~/.netrc", "~/_netrc"]:
        with contextlib.suppress(OSError, netrc.NetrcParseError, UnicodeError):
            entries = netrc.netrc(os.path.expanduser(path))
            names = (*hosts, "default")
            return any(entries.hosts[name][2] for name in names if name in entries.hosts)
    return False
