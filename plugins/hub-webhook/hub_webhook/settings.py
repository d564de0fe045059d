"""The options, and the URL.

The URL is no option. As a secret variable's value, it is masked wherever the run records it; in a
script or in ``hub.toml`` it would be in the diff, in tracebacks and in a trainer's checkpoints.
"""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

import hub
from hub.plugins import Variable, env_text

VARIABLE = "HUB_WEBHOOK_URL"

Format = Literal["slack", "discord", "json"]
Amount = Annotated[float, Meta(ge=0, le=1e6)]


class Options(Struct, forbid_unknown_fields=True, kw_only=True):
    format: Annotated[Format | None, Variable("HUB_WEBHOOK_FORMAT")] = None
    on_finish: Annotated[bool, Variable("HUB_WEBHOOK_ON_FINISH")] = False
    silence_minutes: Annotated[Amount | None, Variable("HUB_WEBHOOK_SILENCE_MINUTES")] = None
    interval_seconds: Annotated[Amount, Variable("HUB_WEBHOOK_INTERVAL_SECONDS")] = 60.0


def why_unusable() -> hub.Unavailable | None:
    """It never quotes the URL."""
    if (url := env_text(VARIABLE)) is None:
        return hub.Unavailable("it has no URL", f"Set {VARIABLE}.")
    try:
        parts = urlsplit(url)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if is_url and re.fullmatch(r"[!-~]+", url):
        return None
    return hub.Unavailable(
        f"{VARIABLE} is no URL", "It starts with https://, and is ASCII without spaces."
    )


def format_of(url: str) -> Format:
    host = urlsplit(url).hostname or ""
    if re.fullmatch(r"hooks\.slack(-gov)?\.com", host):
        return "slack"
    return "discord" if re.fullmatch(r"(\w+\.)?discord(app)?\.com", host) else "json"
