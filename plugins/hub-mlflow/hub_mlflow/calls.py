"""Mirrors the calls of ``MlflowClient``, through which fluent calls and autolog go too.

The methods here have the arguments of the client's, after its result and the client itself.
"""

import posixpath
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import hub
from hub.plugins import Mirror
from hub_mlflow import translation
from hub_mlflow.active_run import ActiveRuns
from hub_mlflow.following import Following
from hub_mlflow.taken_params import is_deferred
from hub_mlflow.translation import Keyed

_MIRRORED = (
    *("create_run", "update_run", "set_terminated", "set_tag", "log_param", "log_metric"),
    *("log_batch", "log_image", "log_table", "log_artifact", "log_artifacts"),
    *("log_dict", "log_model_artifacts"),
)
_WRITE_MEDIA = ("log_text", "log_figure", "log_image")


class _Within(threading.local):
    method: str | None = None
    """The call under way that makes others, such as ``log_table``, which uploads files."""


class Calls:
    """Gives what the script has given MLflow to the hub run that follows its run."""

    def __init__(self, mirror: Mirror, following: Following, active_runs: ActiveRuns) -> None:
        self._mirror = mirror
        self._following = following
        self._active_runs = active_runs
        self._within = _Within()

    def patch(self, client: type) -> None:
        for name in (*_WRITE_MEDIA, "log_table", "log_dict"):
            self.mark(client, name)
        for name in _MIRRORED:
            self._mirror.after(client, name, getattr(self, name))

    def mark(self, owner: type, name: str) -> None:
        """Make a method known to the calls that it makes."""
        import wrapt

        def marked(call: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
            outer, self._within.method = self._within.method, name
            try:
                return call(*args, **kwargs)
            finally:
                self._within.method = outer

        wrapt.wrap_function_wrapper(owner, name, marked)

    def create_run(
        self,
        native: Any,
        client: Any,
        experiment_id: str,
        start_time: int | None = None,
        tags: Mapping[str, Any] | None = None,
        run_name: str | None = None,
        **_: Any,
    ) -> None:
        self._following.created(client, native, run_name or (tags or {}).get(translation.NAME_TAG))

    def update_run(
        self, _: None, client: Any, run_id: str, status: str | None = None, name: str | None = None
    ) -> None:
        if name:
            self._tag(run_id, {translation.NAME_TAG: name})
        if status:
            self.set_terminated(None, client, run_id, status)

    def set_terminated(
        self, _: None, client: Any, run_id: str, status: str | None = None, *__: Any, **___: Any
    ) -> None:
        word = status or "FINISHED"
        at_exit = self._active_runs.exiting and word == "FINISHED"
        self._following.status_set(run_id, word, at_exit=at_exit)

    def set_tag(
        self, _: Any, client: Any, run_id: str, key: str, value: Any, *__: Any, **___: Any
    ) -> None:
        self._tag(run_id, {key: value})

    def log_param(
        self, _: Any, client: Any, run_id: str, key: str, value: Any, *__: Any, **___: Any
    ) -> None:
        self._params(client, run_id, {key: value})

    def log_metric(
        self,
        _: Any,
        client: Any,
        run_id: str,
        key: str,
        value: Any,
        timestamp: int | None = None,
        step: int | None = None,
        *__: Any,
        **___: Any,
    ) -> None:
        if not translation.is_system_metric(key) and (
            run := self._following.for_data(client, run_id)
        ):
            run.log(
                {key: translation.from_number(value)}, step or 0, timestamp and timestamp / 1000
            )

    def log_batch(
        self,
        _: Any,
        client: Any,
        run_id: str,
        metrics: Iterable[Any] = (),
        params: Iterable[Any] = (),
        tags: Iterable[Any] = (),
        *__: Any,
        **___: Any,
    ) -> None:
        if self._within.method != "log":  # `Model.log` gives a run's metrics again, for its model.
            for row in translation.from_metrics(metrics):
                if run := self._following.for_data(client, run_id):
                    run.log(*row)
        if params:
            self._params(client, run_id, {param.key: param.value for param in params})
        if tags:
            self._tag(run_id, {tag.key: tag.value for tag in tags})

    def log_image(
        self,
        _: None,
        client: Any,
        run_id: str,
        image: Any,
        artifact_file: str | None = None,
        key: str | None = None,
        step: int | None = None,
        timestamp: int | None = None,
        synchronous: bool | None = None,
    ) -> None:
        """Only a deferred one is encoded here. The others' files pass through ``log_artifact``."""
        from mlflow import Image

        if key and is_deferred(synchronous):
            picture = (image if isinstance(image, Image) else Image(image)).to_pil()
            self._log(client, run_id, Keyed(key, hub.Media("image", picture), step or 0))

    def log_table(self, _: None, client: Any, run_id: str, data: Any, artifact_file: str) -> None:
        self._log(client, run_id, translation.from_table(data, artifact_file))

    def log_dict(
        self, _: None, client: Any, run_id: str, dictionary: Any, artifact_file: str
    ) -> None:
        """It is often a config, so the other trackers get it without its secrets."""
        folder, name = posixpath.split(posixpath.normpath(artifact_file))
        with tempfile.TemporaryDirectory() as place:
            (file := Path(place, name)).write_text(translation.from_dict(dictionary, name), "utf-8")
            if run := self._following.for_data(client, run_id):
                run.run.log_artifact(file, name=posixpath.join(folder, name))

    def log_artifact(
        self, _: None, client: Any, run_id: str, local_path: Any, artifact_path: Any = None
    ) -> None:
        file, within = Path(local_path), self._within.method
        path = posixpath.join(artifact_path or "", file.absolute().name)
        if within in ("log_table", "log_dict") or translation.is_thumbnail(path):
            return
        if within in _WRITE_MEDIA and (keyed := translation.from_file(file, path)):
            self._log(client, run_id, keyed)
        elif run := self._following.for_data(client, run_id):
            run.run.log_artifact(file, name=path)

    def log_artifacts(
        self, _: None, client: Any, run_id: str, local_dir: Any, artifact_path: Any = None
    ) -> None:
        if not artifact_path:
            for file in sorted(Path(local_dir).iterdir()):
                self.log_artifact(None, client, run_id, file)
        elif run := self._following.for_data(client, run_id):
            run.run.log_artifact(local_dir, name=str(artifact_path))

    def log_model_artifacts(
        self, _: None, client: Any, model_id: str, local_dir: Any, artifact_path: Any = None
    ) -> None:
        model = client.get_logged_model(model_id)
        if model.source_run_id and (run := self._following.for_data(client, model.source_run_id)):
            name = posixpath.join(model.name, artifact_path) if artifact_path else model.name
            run.run.log_artifact(local_dir, name=name, kind="model")

    def _log(self, client: Any, run_id: str, keyed: Keyed) -> None:
        if run := self._following.for_data(client, run_id):
            run.log({keyed.key: keyed.value}, keyed.step)

    def _params(self, client: Any, run_id: str, params: Mapping[str, object]) -> None:
        if run := self._following.for_params(client, run_id):
            run.log_params({key: translation.from_param(value) for key, value in params.items()})

    def _tag(self, run_id: str, tags: Mapping[str, object]) -> None:
        if (run := self._following.get(run_id)) is None:
            return
        labels = translation.from_tags(tags)
        if labels.name or labels.tags or labels.notes:
            run.describe(name=labels.name, tags=labels.tags, notes=labels.notes)
        if labels.params:
            run.log_params(labels.params)
