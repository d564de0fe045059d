"""Makes the ``report_to`` of transformers go through hub."""

from types import ModuleType

import hub
from hub.plugins import require
from hub.training import ControlAdapter, ReportToRouter, when_imported
from hub_transformers import private


class Transformers:
    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        return require("transformers")

    @hub.hookimpl
    def hub_enable(self, always: bool) -> None:
        _router.always |= always
        when_imported(private.INTEGRATIONS, _route_all)
        when_imported(private.TRAINER, _route_names)


def _callback(report_to: list[str]) -> ControlAdapter:
    from hub_transformers.callback import HubCallback

    return HubCallback(report_to=report_to)


def _route_all(integrations: ModuleType) -> None:
    private.route_all(_router, integrations)


def _route_names(trainer: ModuleType) -> None:
    private.route_names(_router, trainer)


_router = ReportToRouter(_callback)
