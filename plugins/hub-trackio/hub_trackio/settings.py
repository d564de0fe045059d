"""Where a run goes, decided without the SDK."""

import os
import re
from typing import Annotated
from urllib.parse import parse_qs, urlsplit

from msgspec import Struct

import hub
from hub.plugins import Variable, absolute, env_text, rename

_RESERVED = r"^registry-|._(system|configs|traces|artifacts|artifact_(versions|aliases|links))$"
"""Names that Trackio keeps from projects."""


class Options(Struct, kw_only=True):
    project: str | None = None
    id: str | None = None
    """Of a Trackio run to add to. Only ``hub rename`` changes its name, and it gets no captures."""
    dir: str | None = None
    """A local folder. It wins over a server and a Space."""
    server_url: Annotated[str | None, Variable("TRACKIO_SERVER_URL")] = None
    write_token: Annotated[str | None, Variable("TRACKIO_WRITE_TOKEN")] = None
    space_id: Annotated[str | None, Variable("TRACKIO_SPACE_ID")] = None


class Settings(Struct, kw_only=True, omit_defaults=True):
    project: str
    id: str | None = None
    name: str | None = None
    """Of the script's own run, which Trackio does not know before its first row."""
    dir: str | None = None
    server_url: str | None = None
    write_token: str | None = None

    @property
    def store(self) -> str:
        return self.server_url or self.dir or ""


def default_dir() -> str:
    """The SDK's own."""
    cache = os.path.join(env_text("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    home = os.path.expandvars(os.path.expanduser(env_text("HF_HOME") or cache))
    return absolute(env_text("TRACKIO_DIR") or os.path.join(home, "trackio"))


def file_stem(project: str) -> str:
    """What the SDK calls a project's database and folders."""
    return re.sub(r"[^\w-]", "", project) or "default"


def why_not(options: Options) -> hub.Unavailable | None:
    if options.dir:
        return None
    if options.space_id:
        return hub.Unavailable(
            "a Space is asked for, which Trackio would create and make public",
            "Name trackio in a trainer's report_to, and its built-in logs there. Or unset"
            " TRACKIO_SPACE_ID, and upload later with `trackio sync`.",
        )
    if options.server_url and not _token(options):
        return hub.Unavailable(
            "its server needs a write token",
            "Set TRACKIO_WRITE_TOKEN, or use the URL with a token that `trackio show` prints.",
        )
    if not options.server_url and env_text("SYSTEM") == "spaces":
        return hub.Unavailable(
            "within a Space, only one process can open Trackio's database",
            "Name trackio in a trainer's report_to, or call trackio.init.",
        )
    return None


def resolve(run: hub.RunInfo, options: Options) -> Settings:
    project = options.project or run.project
    stem = file_stem(project)
    if re.search(_RESERVED, stem) or len(stem.encode()) > 200:
        project = rename(project, re.sub("^registry-", "registry_", stem) + "-", 60)
    settings = Settings(project=project, id=options.id)
    if options.dir or not options.server_url:
        settings.dir = absolute(options.dir) if options.dir else default_dir()
        return settings
    url = urlsplit(options.server_url.strip())
    if url.scheme not in ("http", "https") or not url.netloc:
        raise hub.OptionError("server_url (TRACKIO_SERVER_URL) must begin with http:// or https://")
    settings.server_url = f"{url.scheme}://{url.netloc}{url.path}".rstrip("/")
    settings.write_token = _token(options)
    return settings


def _token(options: Options) -> str | None:
    query = parse_qs(urlsplit(options.server_url or "").query)
    return query.get("write_token", [options.write_token])[-1]
