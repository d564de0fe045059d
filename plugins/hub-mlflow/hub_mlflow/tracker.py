"""The hooks. Every call names its run, so nothing depends on MLflow's active one."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import hub
from hub.plugins import env_text, file_name, read_table, require, to_json, warn
from hub_mlflow import captured, databricks, runs, translation
from hub_mlflow.artifacts import ArtifactStore, Upload, as_files
from hub_mlflow.connection import Connection
from hub_mlflow.limits import BATCH_PARAMS, fit_key, fit_value, stated_param_limit
from hub_mlflow.media import IMAGES_TAG, MediaFiles
from hub_mlflow.params import fit_params
from hub_mlflow.settings import (
    Options,
    Settings,
    imported_mlflow,
    is_on,
    resolve,
    store_of,
    tracking_uri,
)
from hub_mlflow.tables import TABLES_TAG, Tables, with_table
from hub_mlflow.training import Training

CONFIG_FILE = "hub_config.json"
_STORE_PACKAGES = {"azureml": "azureml-mlflow", "arn": "sagemaker-mlflow"}


class MlflowTracker:
    """Sends a run to an MLflow store: a SQLite file, a server, or a platform that acts as one."""

    @hub.hookimpl
    def hub_check(self, options: Options) -> hub.Unavailable | None:
        if is_on(env_text("DISABLE_MLFLOW_INTEGRATION")):
            return hub.Unavailable("DISABLE_MLFLOW_INTEGRATION is set", "Unset it.")
        return require("mlflow", "mlflow-skinny") or check_platform(tracking_uri(options))

    @hub.hookimpl
    def hub_prepare(self, run: hub.RunInfo, options: Options) -> hub.Prepared:
        settings = resolve(run, options, _scripts_own_run() if imported_mlflow() else None)
        self._training = Training(run, settings)
        if run.start.framework or settings.run_id:
            from hub_mlflow.in_script import prepared

            prepared(self._training)
        return hub.Prepared(
            destination=settings.destination(),
            settings=settings,
            log_model="checkpoint" if is_on(env_text("HF_MLFLOW_LOG_ARTIFACTS")) else None,
            captures=settings.captures(),
            store=store_of(settings.tracking_uri),
            shared=settings.leave_open,
        )

    @hub.hookimpl
    def hub_mirror(self) -> None:
        from hub_mlflow.in_script import follow

        follow()

    @hub.hookimpl
    def hub_convert(self, value: Any) -> hub.Media | None:
        return translation.from_image(value)

    @hub.hookimpl
    def hub_native_run(self, state: dict[str, Any]) -> hub.Native:
        from hub_mlflow.in_script import open_native

        return open_native(self._training, state)

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> str:
        self._run, self._settings, self._state = run, settings, state
        self._limits = settings.limits()
        connection = Connection(settings)
        self._client, self._calling = connection.client, connection.calling
        with self._calling():
            native = runs.find_or_create(
                self._client, run, settings, state.get("run_id"), self._limits
            )
            self._id = state["run_id"] = native.info.run_id
            self._experiment = native.info.experiment_id
            self._nested = run.parent is None or settings.run_id is not None
            self._nest()
        self._files = ArtifactStore(connection, native, settings, state.setdefault("versions", {}))
        self._media = MediaFiles(self._files, state.setdefault("latest", {}))
        self._tables = Tables(self._files, state.setdefault("tables", {}), self._list_as_table)
        self._console = captured.ConsoleFiles(self._files)
        self._shows_images = False
        self._params: dict[str, str] = dict(native.data.params)
        self._last_params: dict[str, str] = {}
        self._last_texts: dict[str, str] = {}
        self._last_config: str | None = None
        self._config_problem: Exception | None = None
        self._sent: set[tuple[str, int, str]] = set()
        return connection.link(native)

    @hub.hookimpl
    def hub_log_params(self, params: hub.Params) -> None:
        texts = {key: str(value) for key, value in params.values.items()}
        if texts.items() <= self._last_params.items():
            return
        try:
            self._send_params(params.values)
        except hub.RejectError as error:
            # The script may have logged params itself, and Azure ML's refusal states its limit.
            before = self._params, self._limits
            with self._calling():
                self._params = dict(self._client.get_run(self._id).data.params)
            if limit := stated_param_limit(str(error)):
                self._limits = dataclasses.replace(self._limits, params=limit)
            if before == (self._params, self._limits):
                raise
            self._send_params(params.values)
        self._last_params |= texts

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
            with self._calling():
                self._client.log_batch(self._id, metrics=metrics, synchronous=True)
            if start + size < len(points):
                self._sent.update((row.segment, row.offset, key) for row, key in chunk)

    @hub.hookimpl
    def hub_log_text(self, text: hub.Text) -> None:
        # Each is a file, so a label such as {"phase": "warm"} is stored only when it changes.
        if self._last_texts.get(text.key) != text.value:
            self._media.put("text", text, ".txt", text.value.encode())
            self._last_texts[text.key] = text.value

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        self._media.put_image(image, path)
        if not self._shows_images:
            self._set_tags({IMAGES_TAG: "True"})
            self._shows_images = True

    @hub.hookimpl
    def hub_log_table(self, table: hub.Table, path: Path) -> None:
        self._tables.put(table, read_table(path))

    @hub.hookimpl
    def hub_log_audio(self, audio: hub.Audio, path: Path) -> None:
        self._media.put("audio", audio, path.suffix, path)

    @hub.hookimpl
    def hub_log_video(self, video: hub.Video, path: Path) -> None:
        self._media.put("video", video, path.suffix, path)

    @hub.hookimpl
    def hub_log_html(self, html: hub.Html, path: Path) -> None:
        self._media.put("html", html, ".html", path)

    @hub.hookimpl
    def hub_log_artifact(self, artifact: hub.Artifact, path: Path) -> None:
        # MLflow has no versions, so the first alias keeps checkpoints from overwriting each other.
        target = "/".join(file_name(part) for part in (artifact.name, *artifact.aliases[:1]))
        at_top = path.is_file() and artifact.name == path.name and not artifact.aliases
        beside = {}
        if artifact.metadata or artifact.aliases:
            about = {"kind": artifact.kind, "aliases": artifact.aliases, **artifact.metadata}
            beside[f"{target}.metadata.json"] = to_json(about, indent=2).encode()
        with as_files(beside) as uploads:
            self._files.put([Upload(path, "" if at_top else target), *uploads], target)

    @hub.hookimpl
    def hub_log_system(self, system: hub.System) -> None:
        from mlflow.entities import Metric

        if self._settings.monitored:
            return
        totals = self._state.setdefault("totals", {})
        values = captured.system_metrics(system, totals, self._settings.node_id)
        # MLflow counts its samples. Seconds keep their order too, and are the same in a repeat.
        time, step = int(system.time * 1000), max(0, round(system.time - self._run.created))
        metrics = [Metric(fit_key(key), value, time, step) for key, value in values.items()]
        with self._calling():
            self._client.log_batch(self._id, metrics=metrics, synchronous=True)

    @hub.hookimpl
    def hub_log_console(self, console: hub.Console) -> None:
        self._console.add(console)

    @hub.hookimpl
    def hub_log_git(self, git: hub.Git) -> None:
        self._set_tags(captured.git_tags(git))

    @hub.hookimpl
    def hub_log_diff(self, diff: hub.Diff, path: Path) -> None:
        self._files.put_files({captured.log_path("diff", diff.time, ".patch"): path})

    @hub.hookimpl
    def hub_log_versions(self, versions: hub.Versions) -> None:
        path = captured.log_path("requirements", versions.time, ".txt")
        self._files.put_files({path: captured.requirements(versions)})

    @hub.hookimpl
    def hub_log_traceback(self, traceback: hub.Traceback) -> None:
        path = captured.log_path("traceback", traceback.time, f"-rank-{traceback.rank}.txt")
        self._files.put_files({path: traceback.text.encode()})

    @hub.hookimpl
    def hub_apply_edits(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> None:
        connection = Connection(settings)
        with connection.calling():
            runs.apply_edits(connection.client, run, settings, state.get("run_id"))

    @hub.hookimpl
    def hub_flush(self) -> None:
        self._sent.clear()

    @hub.hookimpl
    def hub_close(self, status: hub.Status, time: float) -> None:
        self._tables.complete()
        with self._calling():
            self._nest()
            if status != "running" and not self._settings.leave_open:
                self._client.set_terminated(self._id, runs.STATUSES[status], int(time * 1000))

    def _set_tags(self, tags: Mapping[str, str]) -> None:
        from mlflow.entities import RunTag

        fitted = [RunTag(k, fit_value(v, self._limits.tag_length)) for k, v in tags.items()]
        with self._calling():
            self._client.log_batch(self._id, tags=fitted, synchronous=True)

    def _list_as_table(self, path: str) -> None:
        with self._calling():  # Read each time, since the script may add its own.
            listed = self._client.get_run(self._id).data.tags.get(TABLES_TAG)
        if (changed := with_table(listed, path, self._limits.tag_length)) != listed:
            self._set_tags({TABLES_TAG: changed})

    def _send_params(self, values: Mapping[str, Any]) -> None:
        from mlflow.entities import Param

        fitted = fit_params(values, self._params, self._limits)
        items = list(fitted.params.items())
        for start in range(0, len(items), BATCH_PARAMS):
            chunk = items[start : start + BATCH_PARAMS]
            with self._calling():
                self._client.log_batch(
                    self._id, params=[Param(*i) for i in chunk], synchronous=True
                )
            self._params.update(chunk)
        incomplete = fitted.cut or fitted.left_out
        if (incomplete or self._state.get("has_config_file")) and not self._config_problem:
            self._save_config()
        if incomplete and self._config_problem:
            raise hub.RejectError(f"it fits only in {CONFIG_FILE}: {self._config_problem}")
        if fitted.left_out and not self._state.get("warned_of_budget"):
            self._state["warned_of_budget"] = True
            names = ", ".join(fitted.left_out[:10]) + ", ..." * (len(fitted.left_out) > 10)
            warn(
                f"mlflow takes {self._limits.params} params a run here, so {len(fitted.left_out)}"
                f" are only in the artifact {CONFIG_FILE}: {names}"
            )

    def _save_config(self) -> None:
        try:
            config = to_json(hub.read_run(Path(self._run.dir)).params, indent=2)
            if config != self._last_config:
                self._files.put_files({CONFIG_FILE: config.encode()}, CONFIG_FILE)
        except hub.RetryError:
            raise
        except Exception as error:  # A store's own client may raise anything; metrics matter more.
            self._config_problem = error
            warn(f"mlflow could not store {CONFIG_FILE}: {error}. The journal has the config.")
        else:
            self._state["has_config_file"], self._last_config = True, config

    def _nest(self) -> None:
        """Tried at both ends, since the parent's own courier may be the slower one."""
        if self._nested or self._run.parent is None:
            return
        if parent := runs.find(self._client, self._experiment, self._run.parent):
            self._client.set_tag(self._id, runs.PARENT_TAG, parent.info.run_id, synchronous=True)
            self._nested = True


def _scripts_own_run() -> Any:
    from hub_mlflow.in_script import active_runs  # Late, since a plain `init` would feel it.

    return active_runs.scripts_own()


def check_platform(uri: str) -> hub.Unavailable | None:
    if databricks.is_databricks(uri):
        return databricks.check(uri)
    if package := _STORE_PACKAGES.get(scheme := uri.partition(":")[0]):
        from importlib.metadata import entry_points

        if not entry_points(group="mlflow.tracking_store", name=scheme):
            return hub.Unavailable(f"MLflow has no store for {scheme}:", f"pip install {package}")
    return None
