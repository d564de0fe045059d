import pytest
import wandb
from wandb.errors import AuthenticationError, CommError, UsageError

import hub
from hub_wandb import private
from hub_wandb.failures import translated

VERIFY = "Failed to verify credentials with http://w: Failed to execute API request"
RESUME = "Failed to get resume status for run"
RETRYING = "context deadline exceeded\nwhile retrying: HTTP"


@pytest.mark.parametrize(
    ("error", "meant"),
    [
        (AuthenticationError(f"{VERIFY}: the service did not respond in time."), hub.RetryError),
        (AuthenticationError(f"{VERIFY}: EOF"), hub.RetryError),
        (AuthenticationError(f"{VERIFY}: returned error 401"), hub.StopError),
        (AuthenticationError("API key must have 40+ characters, has 5."), hub.StopError),
        (CommError(f"{RESUME} r-401: dial tcp: connect: connection refused"), hub.RetryError),
        (CommError(f"{RESUME} r: returned error 503"), hub.RetryError),
        (CommError(f"{RESUME} r-500: returned error 401"), hub.StopError),
        (CommError("returned error 409: run r was previously created and deleted"), hub.StopError),
        *(
            (CommError(f"{RESUME} r: returned error {status}: {{}}"), hub.StopError)
            for status in (400, 413, 422)
        ),
        (CommError(f"{RESUME} r: {RETRYING} 405: {{}}"), hub.StopError),
        (CommError(f"{RESUME} r: {RETRYING} 429: no permission yet"), hub.RetryError),
        (CommError('<HTTP status 403 "Forbidden">'), hub.StopError),
        (CommError("input: upsertBucket permission denied"), hub.StopError),
        (UsageError("Run (r) already exists"), hub.StopError),
        (TimeoutError(), hub.RetryError),
    ],
)
def test_an_outage_is_retried_and_only_a_refusal_stops_delivery(error, meant):
    with pytest.raises(meant), translated():
        raise error


def test_only_content_is_rejected():
    with pytest.raises(hub.RejectError), translated(content=True):
        raise CommError("returned error 413: {}")


@pytest.mark.parametrize(
    "use",
    [
        lambda: private.sdk_settings({"x_renamed": None}),
        lambda: private.is_finished(object()),
        lambda: private.intercept_rows(object(), print),
        lambda: private.stored_run(object(), "e", "p", "r", tail=False),
    ],
)
def test_a_private_name_that_the_sdk_lacks_is_reported_with_its_version(use):
    with pytest.raises(hub.PluginError, match=f"wandb {wandb.__version__} lacks"):
        use()
