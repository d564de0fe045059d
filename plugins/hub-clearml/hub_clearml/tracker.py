"""``ClearMLTracker``: the hooks. The training process imports this, so the rest loads late."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hub
from hub.plugins import captured_text, read_table, require, table_html
from hub_clearml import config, translation
from hub_clearml.settings import Options, Settings, prepare

if TYPE_CHECKING:
    from hub_clearml.files import Sample
    from hub_clearml.task import StoredTask

_MOST_PLOT_BYTES = 4 * 2**20
"""Well within what the server takes in one request, which the import sends whole."""


class ClearMLTracker:
    """Fills one ClearML task for each run. A hook returns once the task holds its data."""

    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        if missing := require("clearml"):
            return missing
        try:
            if config.offline_folder() or config.setting("AUTH_TOKEN") or config.key_pair():
                return None
        except hub.OptionError as error:
            return hub.Unavailable(str(error), "Or run clearml-init.")
        return hub.Unavailable(
            "ClearML has no credentials",
            "Run clearml-init, or set CLEARML_OFFLINE_MODE=1.",
            turned_off=config.is_on(config.setting("IGNORE_MISSING_CONFIG")),
        )

    @hub.hookimpl
    def hub_prepare(self, run: hub.RunInfo, options: Options) -> hub.Prepared:
        return prepare(run, options)

    @hub.hookimpl
    def hub_mirror(self) -> None:
        from hub.training import when_imported

        when_imported("clearml", _follow)

    @hub.hookimpl
    def hub_native_run(
        self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]
    ) -> hub.Native:
        from hub_clearml import in_script

        if "task_id" not in state:  # There is no courier, or it has not reached the server yet.
            self.hub_open(run, settings, state)
        return in_script.open_native(run, settings, state["task_id"])

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> str:
        self._run, self._settings, self._state = run, settings, state
        self._task = _stored_task(run, settings)
        self._task.open()
        if settings.entry:
            self._task.edit({"script": settings.entry})
        state["task_id"] = self._task.id
        return self._task.link

    @hub.hookimpl
    def hub_apply_edits(self, run: hub.RunInfo, settings: Settings) -> None:
        _stored_task(run, settings).apply_edits()

    @hub.hookimpl
    def hub_log_params(self, params: hub.Params) -> None:
        like = self._settings.like
        self._task.edit(translation.params(params.values, "Transformers" if like else "General"))
        if like and "save_total_limit" in params.values:
            self._state["checkpoints"] = params.values["save_total_limit"]

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        like = self._settings.like
        self._task.add([each for row in batch for each in translation.scalars(row, like)])

    @hub.hookimpl
    def hub_log_text(self, text: hub.Text) -> None:
        from hub_clearml import files

        files.add_text(self._task, text, text.value)

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        self._add_sample(image, path)

    @hub.hookimpl
    def hub_log_audio(self, audio: hub.Audio, path: Path) -> None:
        self._add_sample(audio, path)

    @hub.hookimpl
    def hub_log_video(self, video: hub.Video, path: Path) -> None:
        self._add_sample(video, path)

    @hub.hookimpl
    def hub_log_html(self, html: hub.Html, path: Path) -> None:
        self._add_sample(html, path)

    @hub.hookimpl
    def hub_log_table(self, table: hub.Table, path: Path) -> None:
        from hub_clearml import files

        rows = read_table(path)
        plot = translation.table(table, rows)
        if fits := len(plot["plot_str"]) <= _MOST_PLOT_BYTES:
            self._task.add([plot])
        if not fits or rows.has_images():
            files.add_text(self._task, table, table_html(rows), ".html")

    @hub.hookimpl
    def hub_log_histogram(self, histogram: hub.Histogram) -> None:
        self._task.add([translation.histogram(histogram)])

    @hub.hookimpl
    def hub_log_artifact(self, artifact: hub.Artifact, path: Path) -> None:
        from hub_clearml import files

        files.add_artifact(self._task, artifact, path, self._run.dir)
        if isinstance(count := self._state.get("checkpoints"), int) and count > 0:
            self._task.keep_checkpoints(count)

    @hub.hookimpl
    def hub_log_alert(self, alert: hub.Alert) -> None:
        text = f"Alert: {alert.title}\n{alert.text}"
        self._task.add([translation.log(text, alert.level, alert.time)])

    @hub.hookimpl
    def hub_log_system(self, system: hub.System) -> None:
        if events := list(translation.system(system, self._run.created)):
            self._task.add(events)

    @hub.hookimpl
    def hub_log_console(self, console: hub.Console) -> None:
        level = "error" if console.stream == "stderr" else "info"
        self._task.add([translation.log(console.text, level, console.time)])

    @hub.hookimpl
    def hub_log_traceback(self, traceback: hub.Traceback) -> None:
        self._task.add([translation.log(captured_text(traceback)[1], "error", traceback.time)])

    @hub.hookimpl
    def hub_log_git(self, git: hub.Git) -> None:
        """An earlier attempt's diff does not belong to this commit."""
        script = {"repository": git.remote or "", "branch": git.branch or "", "diff": ""}
        self._task.edit({"script": script | {"version_num": git.commit}})

    @hub.hookimpl
    def hub_log_diff(self, diff: hub.Diff, path: Path) -> None:
        self._task.edit({"script": {"diff": captured_text(diff, path)[1]}})

    @hub.hookimpl
    def hub_log_versions(self, versions: hub.Versions) -> None:
        binary = "python" + ".".join(versions.python.split(".")[:2])
        packages = {"pip": captured_text(versions)[1]}
        self._task.edit({"script": {"binary": binary, "requirements": packages}})

    @hub.hookimpl
    def hub_close(self, status: hub.Status) -> None:
        self._task.close(None if status == "running" or self._settings.task_id else status)

    def _add_sample(self, about: "Sample", path: Path) -> None:
        from hub_clearml import files

        files.add_sample(self._task, about, path)


def _stored_task(run: hub.RunInfo, settings: Settings) -> "StoredTask":
    if settings.offline:
        from hub_clearml.offline import OfflineTask

        return OfflineTask(run, settings)
    from hub_clearml.online import OnlineTask

    return OnlineTask(run, settings)


def _follow(clearml: Any) -> None:
    from hub_clearml import in_script

    in_script.patch(clearml)
