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
        when_imported(private.INTEGRATIONS, _route)


def _callback() -> ControlAdapter:
    from hub_transformers.callback import HubCallback

    return HubCallback()


def _route(integrations: ModuleType) -> None:
    private.route(_router, integrations)


_router = ReportToRouter(_callback)
