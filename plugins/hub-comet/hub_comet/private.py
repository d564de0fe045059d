"""All that hub uses of the SDK's private names."""

import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

from hub.plugins import private_api, with_variables

UNKNOWN_API_KEY, NO_WRITE_ACCESS, EXPERIMENT_EXISTS = 90212, 90210, 90999
UPLOADED_ALREADY = (7000005, 7000006)
"""These are values of ``sdk_error_code`` in the server's answers."""

QUIET = {"COMET_ERROR_TRACKING_ENABLE": "false", "COMET_INTERNAL_REPORTING": "false"}
"""With these, the SDK reports no errors or usage to its makers from what it sets up."""


class Seams(NamedTuple):
    """The methods of ``CometExperiment`` through which its public ones go."""

    metric: str = "_log_metric"
    metrics: str = "_log_metrics"
    param: str = "_log_parameter"
    params: str = "_log_parameters"
    step: str = "_set_step"
    message: str = "_enqueue_message"
    error: str = "_report_experiment_error"
    end: str = "_on_end"


@private_api("comet_ml")
def stop_reporting(experiment: Any) -> None:
    """An online experiment reads this setting again for each report."""
    if connection := vars(experiment).get("connection"):
        connection.config["comet.internal.reporting"] = False


@private_api("comet_ml")
def seams() -> Seams:
    for name in Seams():
        getattr(sys.modules["comet_ml"].CometExperiment, name)
    return Seams()


@private_api("comet_ml")
def hide_hubs_frames() -> None:
    """The SDK uploads the file that has called it, which would otherwise be one of hub's."""
    module = sys.modules["comet_ml.env_logging"]
    inspect = module.inspect

    def stack(context: int) -> list[Any]:
        named = ((each, each.frame.f_globals.get("__name__")) for each in inspect.stack(context))
        return [each for each, name in named if not str(name).startswith(("hub.", "hub_comet."))]

    vars(module)["inspect"] = SimpleNamespace(**vars(inspect) | {"stack": stack})


@private_api("comet_ml")
def server_url(experiment: Any) -> str:
    return str(experiment.connection.server_address)


@private_api("comet_ml")
def contents(message: Any) -> tuple[str, dict[str, Any], str | bytes | None]:
    """A queued message's type, its fields, and the path or the data of its file."""
    fields = message.to_message_dict()
    data = fields.get("file_like")
    data = data.getvalue() if hasattr(data, "getvalue") else data
    file = data.encode() if isinstance(data, str) else data if isinstance(data, bytes) else None
    return message.type, fields, fields.get("file_path", file)


@private_api("comet_ml")
def find_api_key(given: str | None) -> str | None:
    """In a courier. The key may be in a file, or be a reference to a secret manager."""
    with with_variables(QUIET | {"COMET_DISABLE_AUTO_LOGGING": "1"}):
        from comet_ml.config import get_api_key, get_config

    key: str | None = get_api_key(given, get_config())
    return key


@private_api("comet_ml")
def http_session(api_key: str) -> Any:
    """It makes no retries of its own."""
    from comet_ml.config import get_check_tls_certificate, get_config
    from comet_ml.connection.http_session import get_comet_http_session

    return get_comet_http_session(api_key, verify_tls=get_check_tls_certificate(get_config()))
