"""A client for one store, and the variables that MLflow and its plugins need around each call."""

import contextlib
import os
import shlex
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from hub.plugins import env_text, is_sync
from hub_mlflow import databricks, private
from hub_mlflow.database import ensure_database
from hub_mlflow.failures import distrust, translated
from hub_mlflow.settings import Settings, is_named_in_environment, sagemaker_url

UPLOAD_BYTES_PER_SECOND = 2**20
"""A server answers an upload once it has passed the file on to its own store, at least so fast."""
_DATABASE_SERVERS = ("postgresql", "mysql", "mssql")
_PLAIN_PARAMETERS = ("ssl", "charset", "options", "application_name", "connect_timeout")


class Connection:
    """Use ``client`` only within ``calling``."""

    def __init__(self, settings: Settings, *, trusted: bool | None = None) -> None:
        from mlflow import MlflowClient

        self._uri = uri = settings.tracking_uri
        scheme, named_here = urlsplit(uri).scheme, is_named_in_environment(uri)
        self.trusted = named_here or (not is_sync() if trusted is None else trusted)
        """Whether the user chose this store, rather than a folder that may be someone else's."""
        self._sign_in = "Check MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and _PASSWORD"
        self._variables = {
            # The plugins for SageMaker and Azure ML ask for the process's URI, not the client's.
            "MLFLOW_TRACKING_URI": uri,
            # hub does the retrying. MLflow's own would hide an outage for minutes.
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
            "MLFLOW_DATABRICKS_ENDPOINT_HTTP_RETRY_TIMEOUT": "5",
            # Printing the link costs a request at the end of each run.
            "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
        }
        if databricks.is_databricks(uri):
            self._sign_in = databricks.SIGN_IN
            self._variables |= databricks.variables(settings.server)
            private.keep_databricks_statuses()
        elif scheme == "arn":
            self._sign_in = "Check the AWS credentials, and their rights to the tracking server"
            if not self.trusted and settings.server != sagemaker_url(uri):
                raise distrust(f"only the run's folder names {uri}")
        elif scheme == "azureml" and named_here:
            # The job's token is used only beside this variable, which `start_run` deletes.
            job = env_text("MLFLOW_RUN_ID") or env_text("AZUREML_RUN_ID")
            if job := job or settings.run_id or settings.parent_run_id:
                self._variables["MLFLOW_RUN_ID"] = job
        elif not self.trusted and scheme.startswith(_DATABASE_SERVERS):
            refuse_hidden_host(uri)
        private.keep_responses()
        with self.calling():
            if scheme.partition("+")[0] == "sqlite":
                ensure_database(uri, trusted=self.trusted)
            self.client: Any = MlflowClient(self._variables["MLFLOW_TRACKING_URI"])

    @contextlib.contextmanager
    def calling(self, upload_bytes: int = 0, *, timeout: int | None = None) -> Iterator[None]:
        """Around calls to the store. Their errors come out as hub's."""
        from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_TIMEOUT as TIMEOUT

        timeout = (timeout or TIMEOUT.get()) + upload_bytes // UPLOAD_BYTES_PER_SECOND
        with _set(self._variables | {TIMEOUT.name: str(timeout)}), translated(self._sign_in):
            yield

    def link(self, native: Any) -> str:
        """The run's page, or how to get to it."""
        uri, page = self._uri, f"experiments/{native.info.experiment_id}/runs/{native.info.run_id}"
        if uri.startswith(("http://", "https://")):
            # Without the query, a new browser shows the run as a generative app's evaluation.
            return f"{uri}/#/{page}?workflowType=machine_learning"
        if uri.startswith(("azureml:", "databricks", "arn:")):
            return f"run {native.info.run_id} in {uri}"
        from importlib.metadata import distributions

        # mlflow-skinny, which is all that logging needs, has no pages to show.
        viewer = "" if any(distributions(name="mlflow")) else "pip install mlflow && "
        return f"{viewer}mlflow ui --backend-store-uri {shlex.quote(uri)}"


def refuse_hidden_host(uri: str) -> None:
    """A sync judges a URL by its host, and a database's driver also takes one from ``?host=``."""
    from sqlalchemy import make_url

    url = make_url(uri)
    plain = all(name.startswith(_PLAIN_PARAMETERS) for name in url.query)
    if not plain or (url.host or "").lower() != (urlsplit(uri).hostname or ""):
        raise distrust(f"{url} may lead to another server than it shows")


@contextlib.contextmanager
def _set(variables: Mapping[str, str]) -> Iterator[None]:
    """Only for a while, since the courier's next run may go to another store."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
