"""A task on a ClearML server."""

import contextlib
import re
from pathlib import Path

import hub
from hub_clearml import api, config
from hub_clearml.settings import Settings, long_enough
from hub_clearml.task import StoredTask, edited, identity, labels, merged
from hub_clearml.translation import Json

_ENDS = {"finished": "tasks.completed", "failed": "tasks.failed", "killed": "tasks.stopped"}
_FIELDS = ["id", "project", "status", "tags", "runtime", "output.destination"]


class OnlineTask(StoredTask):
    """Finds the run's task, or creates it."""

    def __init__(self, run: hub.RunInfo, settings: Settings) -> None:
        self._api, self._run, self._settings = api.Api(settings.store), run, settings
        self._checkpoints: dict[str, str] = {}
        self.id = settings.task_id or self._find(run.id) or ""

    def open(self) -> None:
        run, settings = self._run, self._settings
        self.id = self.id or self._create(run)
        task = self._get(_FIELDS)
        self._project = task.get("project")
        self._output = (task.get("output") or {}).get("destination")
        self.link = f"{config.web_server()}/projects/{self._project}/experiments/{self.id}"
        if not settings.task_id:
            self._api.call("tasks.edit", task=self.id, force=True, **labels(task, run, settings))
            self._api.call("tasks.started", task=self.id, force=True)

    def apply_edits(self) -> None:
        if self.id:
            fields = edited(self._get(["status", "tags"]), self._run.edits)
            self._api.call("tasks.edit", task=self.id, force=True, **fields)

    def add(self, events: list[Json]) -> None:
        self._api.add_events([event | {"task": self.id} for event in events])

    def edit(self, fields: Json) -> None:
        """The server refuses the narrower calls for this once a script has ended the task."""
        task = self._get(["status", *fields])
        fields = {name: merged(task.get(name), value) for name, value in fields.items()}
        self._api.call("tasks.edit", task=self.id, force=True, **fields)

    def upload(self, file: Path, key: str, *, is_output: bool = False) -> str:
        return api.upload(file, key, self._output if is_output else None)

    def add_artifact(self, about: hub.Artifact, name: str, file: Json) -> None:
        if about.kind != "model":
            return super().add_artifact(about, name, file)
        # Found first, so that a repeat makes no second model.
        query = {"task": [self.id], "only_fields": ["id", "uri"]}
        found = self._api.call("models.get_all", **query)["models"]
        id = next((each["id"] for each in found if each["uri"] == file["uri"]), None)
        metadata = {
            key: {"key": key, "type": type(value).__name__, "value": str(value)}
            for key, value in about.metadata.items()
        }
        model = {
            "name": long_enough(name, "model"),
            "uri": file["uri"],
            "task": self.id,
            "project": self._project,
            "ready": False,
            "labels": {},
            "tags": about.aliases,
            "system_tags": ["package"] * (file["type"] == "archive"),
            "metadata": metadata,
        }
        id = id or self._api.call("models.create", **model)["id"]
        self._api.call("tasks.edit", task=self.id, force=True, models=self._models_with(name, id))
        if about.aliases == [name] and name.startswith("checkpoint-"):
            self._checkpoints[name] = id
        return None

    def keep_checkpoints(self, count: int) -> None:
        for name, id in list(self._checkpoints.items())[:-count]:
            with contextlib.suppress(hub.RejectError):  # Someone else has removed it.
                self._api.call("models.delete", model=id, force=True)
            del self._checkpoints[name]

    def close(self, status: hub.Status | None) -> None:
        if status:
            self._get(["status"])
            # An SDK that still has the task open kills its process, unless it reads "worker" here.
            reason = {"status_reason": status, "status_message": "set by hub's worker"}
            self._api.call(_ENDS[status], task=self.id, force=True, **reason)

    def _models_with(self, name: str, id: str) -> Json:
        models = self._get(["status", "models"]).get("models") or {}
        others = [each for each in models.get("output", ()) if each["name"] != name]
        return models | {"output": [*others, {"name": name, "model": id}]}

    def _get(self, fields: list[str]) -> Json:
        tasks = self._api.call("tasks.get_all", id=[self.id], only_fields=fields)["tasks"]
        if not tasks:
            raise hub.StopError(f"ClearML has no task {self.id}. Check that it was not deleted")
        if tasks[0]["status"] in ("publishing", "published"):
            raise hub.StopError(f"the task {self.id} is published, and so takes no more data")
        return dict(tasks[0])

    def _find(self, run_id: str) -> str | None:
        marks = identity(run_id, self._settings)
        query = {f"runtime.{key}": value for key, value in marks.items()}
        found = self._api.call("tasks.get_all", only_fields=["id", "runtime"], **query)["tasks"]
        # A server that does not know a filter ignores it.
        same = (task["id"] for task in found if marks.items() <= task.get("runtime", {}).items())
        return min(same, default=None)

    def _create(self, run: hub.RunInfo) -> str:
        project = self._find_project()
        if project is None:
            try:
                project = self._api.call("projects.create", name=self._settings.project)
            except hub.RejectError as error:  # Another run may have been faster.
                if (project := self._find_project()) is None:
                    raise hub.StopError(f"{error}. Choose another project") from error
        fields = {
            "parent": run.parent and self._find(run.parent),
            "output_dest": project.get("default_output_destination")
            or config.setting("DEFAULT_OUTPUT_URI", "sdk.development.default_output_uri"),
        }
        task = labels({}, run, self._settings) | {k: v for k, v in fields.items() if v}
        task |= {"type": "training", "project": project["id"], "system_tags": ["development"]}
        return str(self._api.call("tasks.create", **task)["id"])

    def _find_project(self) -> Json | None:
        found = self._api.call(
            "projects.get_all",
            name=f"^{re.escape(self._settings.project)}$",
            search_hidden=True,
            only_fields=["id", "default_output_destination"],
        )
        return next(iter(found["projects"]), None)
