"""``MetricManager``: for loops that are driven by a config dict."""

from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self

from hub.capture.config import fields_of
from hub.discovery.catalog import TRACKERS
from hub.discovery.entries import by_name, installed
from hub.errors import UsageError
from hub.settings import load_settings, to_flag
from hub.start.init import start
from hub.start.plan import RunPlan
from hub.start.registry import Holder

_RUN_KEYS = (
    "project",
    "name",
    "id",
    "resume",
    "tags",
    "notes",
    "group",
    "dir",
    "capture",
    "finish_timeout",
)


class MetricManager:
    """Chooses and configures trackers from flat keys.

    ``enable_<tracker>: true`` selects, and ``<tracker>_<option>`` configures. ``hub_<argument>``
    is passed to ``hub.init``, as in ``hub_project``. Other keys are ignored. A tracker that cannot
    be set up is warned about, and the others go on.
    """

    def __init__(self, log_args: object, config: object = None) -> None:
        fields = {} if log_args is None else fields_of(log_args)
        if fields is None:
            raise UsageError(f"log_args must be a mapping, not a {type(log_args).__name__}.")
        given = {
            str(key).lower(): value
            for key, value in fields.items()
            if value is not None and not (isinstance(value, str) and not value)
        }
        switches = _switches(given)
        options: dict[str, dict[str, Any]] = {name: {} for name, on in switches.items() if on}
        for key, value in given.items():
            # The longest name wins, if one tracker's name begins with another's.
            name = max((n for n in switches if key.startswith(f"{n}_")), key=len, default="")
            if name in options:
                options[name][key.removeprefix(f"{name}_")] = value
        plan = RunPlan(
            **{key: given[f"hub_{key}"] for key in _RUN_KEYS if f"hub_{key}" in given},
            config=config,
            report_to=list(options),
            options={name: values for name, values in options.items() if values},
            strict=False,
        )
        self.run = start(plan, Holder.USER).run

    def log(self, prefix: str | None, global_step: int, scalar_dict: Any) -> None:
        """Log a dict under ``prefix``, or a bare number as ``prefix``."""
        prefix = (prefix or "").strip("/")
        if isinstance(scalar_dict, Mapping):
            values = {str(key).strip("/"): value for key, value in scalar_dict.items()}
            self.run.log(values, global_step, prefix=prefix)
        else:
            self.run.log({prefix or "value": scalar_dict}, global_step)

    def stop(self) -> None:
        """Finish the run."""
        self.run.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        type_: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.run.__exit__(type_, error, traceback)


def _switches(given: Mapping[str, Any]) -> dict[str, bool]:
    """An ``enable_`` key that is neither a flag nor a tracker's is the engine's own."""
    trackers = {*by_name(installed("tracker", load_settings())), *TRACKERS}
    switches = {}
    for key, value in given.items():
        if (name := key.removeprefix("enable_")) != key:
            try:
                switches[name] = to_flag(key, str(value), UsageError)
            except UsageError:
                if name in trackers:
                    raise
    return switches
