"""Posts JSON. No error names any part of the URL, or quotes the server, which may repeat it."""

import base64
import http.client
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import unquote, urlsplit

import hub
from hub.plugins import http_error, to_json
from hub_webhook.settings import VARIABLE, Format

TIMEOUT_SECONDS = 10
_REMEDY = f"Check {VARIABLE}, and that the webhook still exists"


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET, which succeeds and posts nothing."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def post(url: str, format: Format, payload: dict[str, Any]) -> None:
    """Raises hub's errors for trackers."""
    parts = urlsplit(url)
    # Discord refuses urllib's own User-Agent.
    headers = {"Content-Type": "application/json", "User-Agent": f"hub-webhook/{hub.__version__}"}
    user, _, server = parts.netloc.rpartition("@")
    if user:
        pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    # Unless it is told to wait, Discord answers before it knows that it will keep the message.
    query = "&".join(filter(None, (parts.query, "wait=true" if format == "discord" else "")))
    target = parts._replace(netloc=server, query=query, fragment="").geturl()
    request = urllib.request.Request(target, to_json(payload).encode(), headers)
    try:
        urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as error:
        with error:
            raise http_error(
                error.code,
                http.client.responses.get(error.code, "Unknown status"),
                retry_after=error.headers.get("Retry-After"),
                sign_in=_REMEDY,
                missing=_REMEDY,
            ) from None
    except OSError as error:
        cause = str(getattr(error, "reason", error)).replace(parts.hostname or server, "the host")
        raise hub.RetryError(f"cannot reach the endpoint: {cause}") from None
    except http.client.HTTPException as error:
        raise hub.RetryError(f"the endpoint's answer is no HTTP: {type(error).__name__}") from None
    except UnicodeError:
        raise hub.StopError(f"the host's name is not valid. {_REMEDY}") from None
