"""What the SDK would find in its variables and files, found without importing it."""

import contextlib
import os
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

_FILES = (".comet.config", "/content/drive/MyDrive/.comet.config", "~/.comet.config")


def read_config() -> dict[str, str]:
    """Each setting by the name of its variable, less ``COMET_``. Earlier sources win."""
    given = os.path.expanduser(os.getenv("COMET_INI") or os.getenv("COMET_CONFIG") or "")
    given = os.path.join(given, ".comet.config") if os.path.isdir(given) else given
    found: dict[str, str] = {}
    for source in (os.environ, *map(_read_file, (".env", given, *_FILES))):
        for name, value in source.items():
            if name.startswith("COMET_") and value.strip():
                found.setdefault(name.removeprefix("COMET_"), value.strip())
    return found


def server_of(url: str | None, api_key: str | None) -> str | None:
    """The root of the URL, or of the one that a self-hosted server has put into its keys."""
    if not url and "*" in (api_key or ""):
        import base64

        with contextlib.suppress(ValueError, LookupError, TypeError, msgspec.DecodeError):
            attributes = base64.b64decode(str(api_key).partition("*")[2] + "==")
            url = str(msgspec.json.decode(attributes)["baseUrl"])
    return url and urlsplit(url)._replace(path="", query="", fragment="").geturl()


def _read_file(path: str) -> dict[str, str]:
    """A ``.env`` file, or an INI file in which ``online`` under ``[comet_start]`` is one name."""
    found, section = {}, ""
    with contextlib.suppress(OSError, UnicodeError):
        for line in Path(os.path.expanduser(path)).read_text("utf-8-sig").splitlines():
            name, _, value = (part.strip() for part in line.partition("="))
            if name.startswith("["):
                section = name[1:].partition("]")[0].strip() + "_"
            else:
                quoted = value.startswith(("'", '"'))
                value = value[1:].partition(value[0])[0] if quoted else value.partition(" #")[0]
                found[(section + name).upper()] = value
    return found
