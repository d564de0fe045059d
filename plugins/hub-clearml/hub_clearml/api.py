"""ClearML's REST API. The SDK's client retries for hours, and hides which events were refused."""

import json
import os
import re
from pathlib import Path
from typing import Any

import requests

import hub
from hub.plugins import http_error, mask_text
from hub_clearml import config
from hub_clearml.translation import Json

_TIMEOUT_SECONDS = (10, 300)
_SIGN_IN = "Run clearml-init, or check CLEARML_API_ACCESS_KEY and CLEARML_API_SECRET_KEY"
_TASK_IS_GONE = re.compile("invalid task id", re.IGNORECASE)


class Api:
    """A signed-in connection. Each failure is one of hub's three errors."""

    def __init__(self, server: str) -> None:
        # A run's folder may be someone else's, so it does not choose who gets the credentials.
        if server != (own := config.api_server()):
            raise hub.StopError(
                f"the run is meant for {server}, but ClearML is set up for {own}. Set"
                " CLEARML_API_HOST, or send it there with hub sync --to clearml"
            )
        self._server, self._http, self._token = server, requests.Session(), ""

    def call(self, action: str, **fields: Any) -> Json:
        return self._signed(action, json.dumps(fields), "application/json")

    def add_events(self, events: list[Json]) -> None:
        """The server answers 200 if it has stored any one of them."""
        lines = "\n".join(map(json.dumps, events))
        answer = self._signed("events.add_batch", lines, "application/json-lines")
        if answer.get("added") != len(events):
            raise hub.RejectError(f"ClearML refused events: {answer.get('errors_info')}")

    def _signed(self, action: str, body: str, type: str) -> Json:
        if self._token:
            response = self._post(action, body, type, self._token)
            if response.status_code != 401:  # Tokens expire.
                return _data(response)
        login = self._post("auth.login", "{}", "application/json", config.setting("AUTH_TOKEN"))
        self._token = _data(login)["token"]
        return _data(self._post(action, body, type, self._token))

    def _post(self, action: str, body: str, type: str, token: str | None) -> requests.Response:
        if not (token or (keys := config.key_pair())):
            raise hub.StopError(f"ClearML has no credentials. {_SIGN_IN}")

        def bearer(request: Any) -> Any:  # A plain header would lose to an entry in ~/.netrc.
            request.headers["Authorization"] = f"Bearer {token}"
            return request

        try:
            return self._http.post(
                f"{self._server}/{action}",
                data=body.encode(),
                headers={"Content-Type": type},
                auth=bearer if token else keys,
                verify=config.certificates(),
                timeout=_TIMEOUT_SECONDS,
            )
        except requests.RequestException as error:
            if isinstance(error, ValueError) or "CERTIFICATE_VERIFY_FAILED" in str(error):
                remedy = "Check ClearML's api_server and verify_certificate"
                raise hub.StopError(f"{mask_text(str(error))}. {remedy}") from error
            raise hub.RetryError(f"cannot reach {mask_text(self._server)}") from error


def upload(file: Path, key: str, destination: str | None) -> str:
    """Through the SDK, which has the drivers and credentials of the file server and of buckets."""
    os.environ.pop("CLEARML_PROC_MASTER_ID", None)  # The SDK would join the trainer's task.
    from clearml import StorageManager
    from clearml.backend_api import Session

    url = f"{(destination or Session.get_files_server_host()).rstrip('/')}/{key}"
    try:
        return str(StorageManager.upload_file(str(file), url, retries=1))
    except Exception as error:  # Each driver has errors of its own.
        problem = mask_text(f"cannot upload to {url}: {error}")
        if status := re.search(r" \((\d{3})\): ", str(error)):
            raise http_error(int(status[1]), problem, sign_in=_SIGN_IN) from error
        if isinstance(error, AttributeError | PermissionError):  # The first: it found no driver.
            raise hub.StopError(f"{problem}. Check the storage's driver and credentials") from error
        raise hub.RetryError(problem) from error


def _data(response: requests.Response) -> Json:
    try:
        answer = response.json()
        message, data = str(answer["meta"].get("result_msg")), answer.get("data") or {}
    except (ValueError, KeyError, TypeError):
        if response.ok:
            raise hub.StopError(
                f"{mask_text(response.url)} is not ClearML's API. Check its api_server"
            ) from None
        message, data = response.reason, {}
    if response.ok:
        return dict(data)
    if _TASK_IS_GONE.search(message):  # It comes as a 400, like bad content.
        raise hub.StopError(f"{message}. The task was deleted or published")
    wait = response.headers.get("Retry-After")
    raise http_error(response.status_code, message, retry_after=wait, sign_in=_SIGN_IN)
