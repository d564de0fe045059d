import pytest
from wandb.errors import AuthenticationError, CommError, UsageError

import hub
from hub_wandb.failures import translated

VERIFY = "Failed to verify credentials with http://w: Failed to execute API request"
RESUME = "Failed to get resume status for run"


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
        (UsageError("Run (r) already exists"), hub.StopError),
        (TimeoutError(), hub.RetryError),
    ],
)
def test_an_outage_is_retried_and_only_a_refusal_stops_delivery(error, meant):
    with pytest.raises(meant), translated():
        raise error
