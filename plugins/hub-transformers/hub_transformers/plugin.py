"""Makes ``report_to`` go through hub. transformers has no way to register, so this wraps."""

import sys
from types import ModuleType
from typing import Any

import hub
from hub.plugins import require
from hub.training import route, when_imported

_always = False


class Transformers:
    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        return require("transformers")

    @hub.hookimpl
    def hub_enable(self, always: bool) -> None:
        global _always
        _always |= always
        when_imported("transformers.integrations.integration_utils", _route_all)
        when_imported("transformers.trainer", _route_names)


def _route_all(integrations: ModuleType) -> None:
    """``TrainingArguments`` expands ``"all"`` at once: to hub, and the built-ins that it lacks."""
    available = integrations.get_available_reporting_integrations

    def with_hub() -> list[str]:
        return ["hub", *route(available(), integrations.INTEGRATION_TO_CALLBACK).built_in]

    for module in (integrations, sys.modules["transformers.integrations"]):
        vars(module)["get_available_reporting_integrations"] = with_hub


def _route_names(trainer: ModuleType) -> None:
    from transformers.integrations import integration_utils

    from hub_transformers.callback import HubCallback, ReportTo

    built_in = trainer.get_reporting_integration_callbacks
    add_callback = trainer.CallbackHandler.add_callback

    def callbacks(report_to: str | list[str] | None) -> list[Any]:
        names = [report_to] if isinstance(report_to, str) else report_to or []
        names = [n for name in names for n in ([name] if isinstance(name, str) else name)]
        routed = route(names, integration_utils.INTEGRATION_TO_CALLBACK, always=_always)
        ours = [ReportTo(report_to=routed.to_hub)] if routed.to_hub else []
        return [*built_in(routed.built_in), *ours]

    def add_once(handler: Any, callback: Any) -> None:
        """The user's own ``HubCallback`` takes the place of the one that ``report_to`` made."""
        if issubclass(callback if isinstance(callback, type) else type(callback), HubCallback):
            handler.callbacks[:] = [c for c in handler.callbacks if not isinstance(c, ReportTo)]
        add_callback(handler, callback)

    vars(trainer)["get_reporting_integration_callbacks"] = callbacks
    trainer.CallbackHandler.add_callback = add_once
