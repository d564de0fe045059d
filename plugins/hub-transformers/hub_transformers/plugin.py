"""Makes the ``report_to`` of transformers go through hub."""

import sys
from importlib import import_module
from types import ModuleType

import hub
from hub.plugins import require
from hub.training import ControlAdapter, ReportToRouter, when_imported

_INTEGRATIONS = "transformers.integrations.integration_utils"


class Transformers:
    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        return require("transformers")

    @hub.hookimpl
    def hub_enable(self, always: bool) -> None:
        _router.always |= always
        when_imported(_INTEGRATIONS, _route_all)
        when_imported("transformers.trainer", _route_names)


def _callback(report_to: list[str]) -> ControlAdapter:
    from hub_transformers.callback import HubCallback

    return HubCallback(report_to=report_to)


def _route_all(integrations: ModuleType) -> None:
    _router.route_all(integrations, sys.modules["transformers.integrations"])


def _route_names(trainer: ModuleType) -> None:
    _router.route_names(trainer, import_module(_INTEGRATIONS))


_router = ReportToRouter(_callback)
