"""What an adapter knows of its trainer, and the run that follows from it."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hub.capture.config import to_params
from hub.notices import Once
from hub.start.plan import RunPlan, unclaimed_run_id


@dataclass(kw_only=True)
class Setup:
    """What an adapter knows of its trainer. The user's own arguments win over all of it."""

    project: str | None = None
    name: str | None = None
    config: list[Any] = field(default_factory=list)
    """Anything that ``log_params`` takes; later ones win."""
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    model: Any = None
    output_dir: str | os.PathLike[str] | None = None
    log_dir: str | os.PathLike[str] | None = None
    """Where the framework was told to put trackers' files."""
    rank: int | None = None
    trial: Mapping[str, Any] | None = None
    """In a hyperparameter search, this trial's params."""
    gather: Callable[[int], Iterable[int]] | None = None
    """A collective call that gives every rank's number to all; ``None`` in a single process."""

    def params(self, users_config: object) -> dict[str, Any]:
        """All the params at once, because some backends show only the first that they get."""
        params: dict[str, Any] = {}
        once = Once()
        for part in (*self.config, users_config, self.trial):
            params |= {} if part is None else to_params(part, once)
        return params

    def plan(
        self,
        framework: str,
        arguments: Mapping[str, Any],
        defaults: Mapping[str, Any],
        saved: Mapping[str, str] | None,
        step: int | None,
    ) -> RunPlan:
        """The user's ``arguments`` win over ``HUB_RUN_ID``, and that over a checkpoint's run."""
        given = {key: value for key, value in arguments.items() if value is not None}
        given.pop("config", None)
        fields = {"project": self.project, "name": self.name, **defaults}
        saved = saved or {}
        anew = given.get("resume") is False
        wanted = given.get("id", unclaimed_run_id() or saved.get("id"))
        if "id" in saved and wanted == saved["id"] and not anew:
            fields |= {k: saved[k] for k in ("id", "project", "name", "group") if k in saved}
            given["resume"] = True
        plan = RunPlan(**fields | given)
        plan.resume = plan.resume or bool(step and plan.id and not anew)
        if plan.from_step is None and (plan.resume or (plan.id is None and unclaimed_run_id())):
            plan.from_step = step
        options = plan.options or {}
        # Options of another shape are left for `start` to refuse.
        if isinstance(options, Mapping) and all(isinstance(o, Mapping) for o in options.values()):
            plan.options = dict(options) | {
                name: {**values, **options.get(name, {})} for name, values in self.options.items()
            }
        folders = {"output_dir": self.output_dir, "log_dir": self.log_dir}
        plan.trainer = {key: os.path.abspath(path) for key, path in folders.items() if path}
        plan.trainer["framework"] = framework
        return plan
