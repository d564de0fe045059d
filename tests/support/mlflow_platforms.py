"""In place of azureml-mlflow and sagemaker-mlflow: what they ask of the process that they run in.

The real ones need MLflow 3.15.0 or older, or take over every request of their environment.
"""

import os
from pathlib import Path
from urllib.parse import urlsplit

import mlflow
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.store.tracking.rest_store import RestStore
from mlflow.utils.rest_utils import MlflowHostCreds


class AzureStore(RestStore):
    """Uses the job's token only beside the job's other variables. It would sign in otherwise."""

    def __init__(self, store_uri, artifact_uri=None):
        names = os.environ.keys()
        in_job = {"MLFLOW_TRACKING_URI", "MLFLOW_TRACKING_TOKEN", "MLFLOW_RUN_ID"} <= names
        in_job &= bool({"MLFLOW_EXPERIMENT_ID", "MLFLOW_EXPERIMENT_NAME"} & names)
        token = os.environ["MLFLOW_TRACKING_TOKEN"] if in_job else None
        super().__init__(lambda: MlflowHostCreds(store_uri.replace("azureml", "http"), token=token))


class AzureArtifacts(LocalArtifactRepository):
    """Takes a path first, for good, and then sends the data. It finds its store by the process."""

    def __init__(self, artifact_uri, tracking_uri=None, registry_uri=None):
        assert mlflow.get_tracking_uri().startswith("azureml:")
        super().__init__(urlsplit(artifact_uri).path)

    def log_artifact(self, local_file, artifact_path=None):
        path = Path(self.artifact_dir, artifact_path or "", Path(local_file).name)
        if path.exists():
            raise Exception(f"UserError: Resource Conflict: ArtifactId {path} already exists.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        if (fault := Path(f"break off {path.name}")).exists():
            fault.unlink()
            raise ConnectionResetError
        path.write_bytes(Path(local_file).read_bytes())

    def log_artifacts(self, local_dir, artifact_path=None):
        raise AssertionError("The real one gives up on a folder after five minutes.")


class SageMakerStore(RestStore):
    def __init__(self, store_uri, artifact_uri=None):
        super().__init__(lambda: MlflowHostCreds(os.environ["SAGEMAKER_MLFLOW_CUSTOM_ENDPOINT"]))


class SageMakerHeaders:
    """Routes each request by the process's tracking URI, whatever the client's is."""

    def in_context(self):
        return True

    def request_headers(self):
        return {"x-mlflow-sm-tracking-server-arn": mlflow.get_tracking_uri()}
