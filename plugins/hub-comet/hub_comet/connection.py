"""Requests to a Comet server, and what its answers mean for delivery."""

import gzip
from typing import Any

import hub
from hub.plugins import http_error, is_anonymous, to_json
from hub_comet import private
from hub_comet.config import server_of
from hub_comet.settings import CLOUD, Settings

_TIMEOUT_SECONDS = (10, 120)


class Connection:
    """One session of the SDK's, which knows its proxies, certificates and ways to sign in."""

    def __init__(self, settings: Settings) -> None:
        if is_anonymous():  # The SDK would find a key in Colab's drive all the same.
            raise hub.StopError(f"{settings.url} takes no data without an API key")
        api_key = private.find_api_key(settings.api_key)
        if not api_key:
            raise hub.StopError("Comet has no API key. Run `comet login`, or set COMET_API_KEY")
        self.api_key = api_key
        # A key that is kept in a secret manager tells its server only now.
        self._url = (settings.url == CLOUD and server_of(None, api_key)) or settings.url
        self._session = private.http_session(api_key)

    def post(self, path: str, body: dict[str, Any], *, packed: bool = False) -> Any:
        data = to_json(body).encode()
        headers = {"Content-Type": "application/json;charset=utf-8"}
        if packed:
            data, headers["Content-Encoding"] = gzip.compress(data), "gzip"
        return self.request("POST", path, data=data, headers=headers)

    def request(self, method: str, path: str, **arguments: Any) -> Any:
        """Returns the JSON of the answer. An error carries Comet's own ``code``, if it gave one."""
        import requests

        try:
            response = self._session.request(
                method,
                f"{self._url}/{path}",
                timeout=_TIMEOUT_SECONDS,
                allow_redirects=False,  # A sign-in page would answer 200, and store nothing.
                **arguments,
            )
        except requests.RequestException as error:
            raise hub.RetryError(f"cannot reach {self._url}: {type(error).__name__}") from None
        try:
            answer = response.json()
        except ValueError:
            answer = None
        is_page = "html" in response.headers.get("Content-Type", "") and answer is None
        if response.status_code in (200, 204) and not is_page:
            return answer
        details = answer if isinstance(answer, dict) else {}
        text = "a web page came in the place of Comet's answer" if is_page else response.text
        # Without its own header, the SDK takes a throttle to last a minute.
        pause = response.headers.get("Retry-After-Custom") or response.headers.get("Retry-After")
        pause = pause or ("60" if response.status_code == 429 else None)
        whole, _, fraction = (pause or "").partition(".")
        failure = http_error(
            401
            if details.get("sdk_error_code") == private.UNKNOWN_API_KEY
            else response.status_code,
            str(details.get("msg") or text).replace(self.api_key, "***"),
            retry_after=str(int(whole) + 1) if fraction and whole.isdecimal() else pause,
            sign_in="Check the API key and the workspace",
        )
        vars(failure)["code"] = details.get("sdk_error_code")
        raise failure


def code_of(error: BaseException) -> int | None:
    return vars(error).get("code")
