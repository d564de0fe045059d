"""Databricks: a notebook's own experiment, and the credentials that live in its process."""

import os
import sys
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import msgspec

import hub
from hub.plugins import env_text
from hub_mlflow import private

SIGN_IN = "Set DATABRICKS_HOST and DATABRICKS_TOKEN, or run `databricks auth login`"


class Notebook(msgspec.Struct):
    id: str
    path: str


def is_databricks(uri: str) -> bool:
    return uri == "databricks" or uri.startswith("databricks://")


def check(uri: str) -> hub.Unavailable | None:
    profiles = os.path.expanduser(env_text("DATABRICKS_CONFIG_FILE") or "~/.databrickscfg")
    if os.path.exists(profiles) or workspace_url(uri):
        return None
    return hub.Unavailable("there are no credentials for Databricks", f"{SIGN_IN}.")


def notebook() -> Notebook | None:
    found = private.databricks_notebook() if _on_a_cluster() else None
    return Notebook(*found) if found else None


def workspace_url(uri: str) -> str | None:
    """The workspace, with any token that only this process has as the URL's password.

    As one value, the token is masked when saved, and can never be paired with another host.
    """
    found = private.databricks_variables(uri) if _on_a_cluster() else {}
    token = found.get("DATABRICKS_TOKEN")
    if not (address := found.get("DATABRICKS_HOST") or env_text("DATABRICKS_HOST")):
        return None
    scheme, _, host = address.rstrip("/").rpartition("://")
    user = f"token:{quote(token, safe='')}@" if token else ""
    return f"{scheme or 'https'}://{user}{host}"


def variables(url: str | None) -> dict[str, str]:
    """For the courier. A saved URL has no token, and then the user's own settings name the host."""
    parts = urlsplit(url or "")
    if not parts.password:
        return {}
    others = ("CONFIG_PROFILE", "USERNAME", "PASSWORD", "CLIENT_ID", "CLIENT_SECRET")
    return {f"DATABRICKS_{name}": "" for name in others} | {
        "MLFLOW_TRACKING_URI": "databricks",  # The courier cannot read a secret scope.
        "DATABRICKS_AUTH_TYPE": "pat",
        "DATABRICKS_HOST": parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(),
        "DATABRICKS_TOKEN": unquote(parts.password),
    }


def require_path(experiment_name: str, error: type[hub.HubError]) -> None:
    if not experiment_name.startswith("/"):
        raise error(
            f"On Databricks an experiment's name is a path in the workspace, and"
            f" {experiment_name!r} is none. Set the option experiment_name or"
            " MLFLOW_EXPERIMENT_NAME to one such as '/Users/you@example.com/vision'."
        )


def notebook_experiment(client: Any, notebook: Notebook) -> str:
    """A notebook in a repo has an experiment made for it. Any other is its own experiment."""
    from mlflow.exceptions import MlflowException

    tags = {"mlflow.experiment.sourceId": notebook.id}
    if notebook.path.startswith("/Repos"):
        tags["mlflow.experiment.sourceType"] = "REPO_NOTEBOOK"
    try:
        return str(client.create_experiment(notebook.path, tags=tags))
    except MlflowException as error:
        if error.error_code != "INVALID_PARAMETER_VALUE":
            raise
        return notebook.id


def _on_a_cluster() -> bool:
    """Only there is MLflow imported into the training process."""
    names = ("DATABRICKS_RUNTIME_VERSION", "DATABRICKS_ENV_VERSION")
    return "dbruntime" in sys.modules or any(map(env_text, names))
