"""Credentials go only to servers that the user has named, and a run's folder can name any."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

from hub.capture.secrets import is_secret
from hub.errors import JournalError
from hub.journal.destinations import Destination
from hub.journal.folder import RunFolder

_URL = re.compile(r"([a-z][\w+.-]*)://([^/?#]+)", re.IGNORECASE)
_LINK = re.compile(r"::(?![^\[]*\])")
"""Chains fsspec's file systems, as in ``simplecache::s3://``. Not so in an IPv6 address."""
_LOCAL_SCHEMES = ("file", "memory", "sqlite")
_ADDRESS_KEY = re.compile(r"(\A|_)(address|endpoint|host|hostname|server)\Z", re.IGNORECASE)
_LABELS = ("name", "notes", "tags")
"""Settings that describe the run. A link among them is never opened."""
_PLAIN_VARIABLE = re.compile(
    r"PATH|LANG|LC_\w+|TZ|TMPDIR|SYSTEMROOT|PYTHON\w+|(DY)?LD_\w+|\w+_PROXY|SSL_CERT_\w+"
    r"|(REQUESTS|CURL)_CA_BUNDLE",
    re.IGNORECASE,
)
_SWITCH = re.compile(r"true|false|offline|\d{1,3}", re.IGNORECASE)


def servers_in(settings: Any, key: str = "") -> set[str]:
    """The servers that a tracker's settings name, each as ``scheme://host:port``."""
    if isinstance(settings, dict):
        settings = {name: value for name, value in settings.items() if name not in _LABELS}
    return set(_servers(settings, key))


def answers_strangers(server: str) -> bool:
    """Whether it can be tried without credentials. Other clients find theirs in too many ways."""
    return server.startswith(("http://", "https://"))


def sync_arguments(folder: RunFolder) -> list[str]:
    """The ``hub`` command for a run of the user's own. It names the servers, as a sync asks."""
    servers: set[str] = set()
    for destination in Destination.all(folder):
        with contextlib.suppress(JournalError):
            servers |= servers_in(destination.address().settings)
    flags = [word for server in sorted(servers) for word in ("--server", server)]
    return ["sync", str(folder.path), *flags]


def environment_without_credentials(home: str) -> dict[str, str]:
    """Only what a process needs to run, and switches such as those that turn telemetry off."""
    import site

    kept = {
        name: value
        for name, value in os.environ.items()
        if _PLAIN_VARIABLE.fullmatch(name)
        or (_SWITCH.fullmatch(value) and not is_secret(name, "?"))
    }
    return kept | {"HOME": home, "USERPROFILE": home, "PYTHONUSERBASE": site.getuserbase()}


def _servers(data: Any, key: str) -> Iterator[str]:
    if isinstance(data, dict):
        for name, value in data.items():
            yield from _servers(value, str(name))
    elif isinstance(data, list | tuple):
        for value in data:
            yield from _servers(value, key)
    elif isinstance(data, str):
        # Clients drop control characters and leading spaces.
        text = re.sub(r"[\x00-\x1f]", "", data).strip()
        urls = list(filter(None, (_URL.match(part.strip()) for part in _LINK.split(text))))
        for scheme, authority in (url.groups() for url in urls):
            # They differ over where the host starts after a backslash or a space.
            host = authority if re.search(r"[\\\s]", authority) else authority.rpartition("@")[2]
            if scheme.lower() not in _LOCAL_SCHEMES:
                yield f"{scheme}://{host}".lower()
        if text and not urls and _ADDRESS_KEY.search(key):
            yield text.lower()
