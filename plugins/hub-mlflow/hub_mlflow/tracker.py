"""The hooks. Every call names its run, so nothing depends on MLflow's global state."""

import contextlib
import dataclasses
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import hub
from hub.plugins import env_flag, file_name, require, to_json, warn
from hub_mlflow import runs
from hub_mlflow.failures import translated
from hub_mlflow.limits import AZURE, BATCH_PARAMS, Limits, fit_key, stated_param_limit
from hub_mlflow.params import fit_params
from hub_mlflow.settings import Options, Settings, resolve

CONFIG_FILE = "hub_config.json"
UPLOAD_TRIES = 6
_STATUSES = {"finished": "FINISHED", "failed": "FAILED", "killed": "KILLED"}


class MlflowTracker:
    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        if env_flag("DISABLE_MLFLOW_INTEGRATION"):
            return hub.Unavailable("DISABLE_MLFLOW_INTEGRATION is set", "Unset it.")
        return require("mlflow", "mlflow-skinny")

    @hub.hookimpl
    def hub_prepare(self, run: hub.RunInfo, options: Options) -> hub.Prepared:
        settings = resolve(run, options)
        return hub.Prepared(
            destination=settings.destination(),
            settings=settings,
            log_model="checkpoint" if env_flag("HF_MLFLOW_LOG_ARTIFACTS") else None,
        )

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> str:
        # hub does the retrying. MLflow's own would hide an outage for minutes.
        os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "60")
        self._run, self._settings, self._state = run, settings, state
        self._limits = AZURE if settings.azure else Limits()
        if settings.max_params is not None:
            self._limits = dataclasses.replace(self._limits, params=settings.max_params)
        with translated():
            self._client = runs.connect(settings.tracking_uri)
            native = runs.find_or_create(
                self._client, run, settings, state.get("run_id"), self._limits
            )
            self._id = state["run_id"] = native.info.run_id
            self._experiment = native.info.experiment_id
            self._params: dict[str, str] = dict(native.data.params)
            self._nested = run.parent is None or settings.run_id is not None
            self._nest()
        self._last_texts: dict[str, str] = {}
        self._failed_uploads = 0
        self._sent: set[tuple[str, int, str]] = set()
        return runs.link(settings.tracking_uri, native)

    @hub.hookimpl
    def hub_log_params(self, params: hub.Params) -> None:
        try:
            self._send_params(params)
        except hub.RejectError as error:
            # Workspaces differ, and a refusal says what this one allows.
            limit = stated_param_limit(str(error))
            if limit is None or limit == self._limits.params:
                raise
            self._limits = dataclasses.replace(self._limits, params=limit)
            self._send_params(params)

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        from mlflow.entities import Metric

        # A batch may take several requests. If it comes again, those that succeeded are skipped.
        points = [
            (row, key)
            for row in batch
            for key in row.values
            if not self._sent or (row.segment, row.offset, key) not in self._sent
        ]
        size = self._limits.batch_metrics
        for start in range(0, len(points), size):
            chunk = points[start : start + size]
            metrics = [
                Metric(fit_key(key), row.values[key], int(row.time * 1000), row.step)
                for row, key in chunk
            ]
            with translated():
                self._client.log_batch(self._id, metrics=metrics, synchronous=True)
            if start + size < len(points):
                self._sent.update((row.segment, row.offset, key) for row, key in chunk)

    @hub.hookimpl
    def hub_log_text(self, text: hub.Text) -> None:
        # Each is a file, so a label such as {"phase": "warm"} is stored only when it changes.
        if self._last_texts.get(text.key) != text.value:
            with self._naming("text", text) as (folder, stem), self._storing():
                self._client.log_text(self._id, text.value, f"{folder}/{stem}.txt")
            self._last_texts[text.key] = text.value

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch, self._naming("images", image) as names:
            folder, stem = names
            named = shutil.copyfile(path, Path(scratch, stem + path.suffix))
            with self._storing():
                self._client.log_artifact(self._id, str(named), folder)

    @hub.hookimpl
    def hub_log_artifact(self, artifact: hub.Artifact, path: Path) -> None:
        # MLflow has no versions, so the first alias keeps checkpoints from overwriting each other.
        target = "/".join(file_name(part) for part in (artifact.name, *artifact.aliases[:1]))
        with self._storing():
            if path.is_dir():
                self._client.log_artifacts(self._id, str(path), target)
            else:
                at_top = artifact.name == path.name and not artifact.aliases
                self._client.log_artifact(self._id, str(path), None if at_top else target)
            if artifact.metadata or artifact.aliases:
                about = {"kind": artifact.kind, "aliases": artifact.aliases, **artifact.metadata}
                self._client.log_text(self._id, to_json(about, indent=2), f"{target}.metadata.json")

    @hub.hookimpl
    def hub_flush(self) -> None:
        self._sent.clear()

    @hub.hookimpl
    def hub_close(self, status: hub.Status, time: float) -> None:
        with translated():
            self._nest()
            if status != "running" and not self._settings.leave_open:
                self._client.set_terminated(self._id, _STATUSES[status], int(time * 1000))

    def _send_params(self, params: hub.Params) -> None:
        from mlflow.entities import Param

        fitted = fit_params(params.values, self._params, self._limits)
        items = list(fitted.params.items())
        for start in range(0, len(items), BATCH_PARAMS):
            chunk = items[start : start + BATCH_PARAMS]
            with translated():
                self._client.log_batch(
                    self._id, params=[Param(*i) for i in chunk], synchronous=True
                )
            self._params.update(chunk)
        if fitted.cut or fitted.left_out or self._state.get("has_config_file"):
            self._save_config()
        if fitted.left_out and not self._state.get("warned_of_budget"):
            self._state["warned_of_budget"] = True
            names = ", ".join(fitted.left_out[:10]) + ", ..." * (len(fitted.left_out) > 10)
            warn(
                f"mlflow takes {self._limits.params} params a run here, so {len(fitted.left_out)}"
                f" are only in the artifact {CONFIG_FILE}: {names}"
            )

    def _nest(self) -> None:
        """Tried at both ends, since the parent's own courier may be the slower one."""
        if self._nested or self._run.parent is None:
            return
        if parent := runs.find(self._client, self._experiment, self._run.parent):
            self._client.set_tag(self._id, runs.PARENT_TAG, parent.info.run_id, synchronous=True)
            self._nested = True

    def _save_config(self) -> None:
        config = to_json(hub.read_run(Path(self._run.dir)).params, indent=2)
        try:
            with self._storing():
                self._client.log_text(self._id, config, CONFIG_FILE)
        except hub.RetryError:
            raise
        except Exception as error:  # A store's own client may raise anything; metrics matter more.
            warn(f"mlflow could not store {CONFIG_FILE}: {error}. The journal has the config.")
        else:
            self._state["has_config_file"] = True

    @contextlib.contextmanager
    def _naming(self, shelf: str, event: hub.Text | hub.Image) -> Iterator[tuple[str, str]]:
        """A folder and a file's stem: ``7``, then ``7-2`` for the key's next one at that step."""
        folder = "/".join([shelf, *map(file_name, event.key.split("/"))])
        latest = self._state.setdefault("latest", {})
        step, count = latest.get(folder, (None, 0))
        count = count + 1 if step == event.step else 1
        yield folder, f"{event.step}-{count}" if count > 1 else str(event.step)
        latest[folder] = event.step, count

    @contextlib.contextmanager
    def _storing(self) -> Iterator[None]:
        """A server that answers, yet fails at every upload, has a broken store and no outage."""
        try:
            with translated():
                yield
        except hub.RetryError as error:
            failed, self._failed_uploads = self._failed_uploads + 1, 0
            with translated():
                self._client.get_experiment(self._experiment)
            if failed == UPLOAD_TRIES:
                raise hub.StopError(f"{error}. Check the server's artifact store") from error
            self._failed_uploads = failed
            raise
        self._failed_uploads = 0
