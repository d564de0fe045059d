"""Signs in to a server, for reading."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import hub
from hub_wandb import account
from hub_wandb.environment import environment_for, set_environment
from hub_wandb.failures import translated
from hub_wandb.settings import Settings
from hub_wandb.source import private

_CLOUD_PAGES = ("wandb.ai", "www.wandb.ai", "app.wandb.ai", "forge.coreweave.com")
_PATH = re.compile(r"/?([^/]+)/([^/]+)(?:/runs/([^/]+))?(?:/.*)?")
_TIMEOUT = 60


def is_project(place: str) -> bool:
    if place.startswith("wandb://"):
        return True
    host = urlsplit(place).netloc if re.match(r"https?://[^\[/]+/", place) else ""
    return bool(host) and (host in _CLOUD_PAGES or "wandb" in host or _is_configured(host))


def settings_for(place: str, api_key: str | None) -> Settings:
    """Of a project, or of one run. A URL never chooses the server that gets the credentials."""
    url = urlsplit(place)
    if url.scheme == "wandb":
        path = re.sub(r"\A([^/]+/[^/]+)/(?!runs/)(?=.)", r"\1/runs/", url.netloc + url.path)
    elif not _is_configured(url.netloc):
        raise hub.SourceError(
            f"{url.hostname} is not the W&B server that your credentials are for. To read from it,"
            " set WANDB_BASE_URL to its API's address and sign in there."
        )
    else:
        path = url.path.removeprefix("/wandb") if "forge." in url.netloc else url.path
    if not (found := _PATH.fullmatch(path)):
        raise hub.SourceError(f"{place} names no project. Write it as wandb://ENTITY/PROJECT.")
    entity, project, id = (unquote(each or "") for each in found.groups())
    base_url = account.base_url()
    return Settings(entity=entity, project=project, id=id, base_url=base_url, api_key=api_key)


@contextlib.contextmanager
def signed_in(settings: Settings) -> Iterator[tuple[Any, Path]]:
    """Gives a ``wandb.Api``, and a folder for downloads. Neither outlasts the block.

    The SDK's service reads its variables once, and keeps every history that it has downloaded.
    """
    import wandb

    url = settings.base_url
    if not (settings.api_key or account.has_credentials() or account.in_netrc(url)):
        raise _no_credentials(settings)
    before, was_set_up = dict(os.environ), private.is_set_up()
    with tempfile.TemporaryDirectory(prefix="hub-wandb-") as folder:
        quiet = {"WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
        folders = dict.fromkeys(("WANDB_DIR", "WANDB_CACHE_DIR"), folder)
        try:
            set_environment(environment_for(settings, live=False) | quiet | folders)
            with translated():
                api = wandb.Api(timeout=_TIMEOUT, api_key=_api_key(settings))
                yield api, Path(folder)
        except hub.TrackerError as error:
            raise hub.SourceError(f"W&B cannot be read: {error}") from error
        finally:
            if not was_set_up:
                wandb.teardown()
            set_environment(before)


def _api_key(settings: Settings) -> str | None:
    """``None`` only where the SDK finds credentials by itself. Otherwise it would prompt."""
    if settings.api_key or account.has_own_credentials():
        return settings.api_key
    if key := account.setting("api_key"):
        return key
    raise _no_credentials(settings)


def _no_credentials(settings: Settings) -> hub.SourceError:
    return hub.SourceError(
        f"There are no credentials for {settings.base_url or 'W&B'}. Run `wandb login`, or set"
        " WANDB_API_KEY. Local .wandb files need neither."
    )


def _is_configured(host: str) -> bool:
    """Whether it serves the pages or the API of the user's server."""
    url = account.base_url()
    api = urlsplit(url or "").netloc
    if account.server_name(url) == account.server_name(None) or api in _CLOUD_PAGES:
        return host in _CLOUD_PAGES
    return host in (api, re.sub(r"\Aapi\.", "", api), re.sub(r"\Aapi\.", "app.", api))
