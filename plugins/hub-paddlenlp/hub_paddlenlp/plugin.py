"""Makes the ``report_to`` of PaddleNLP go through hub."""

from types import ModuleType

import hub
from hub.plugins import require
from hub.training import ControlAdapter, ReportToRouter, when_imported
from hub_paddlenlp import private


class PaddleNLP:
    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        return require("paddlenlp") or require("paddle", "paddlepaddle")

    @hub.hookimpl
    def hub_enable(self, always: bool) -> None:
        _router.always |= always
        when_imported(private.TRAINER, _route)


def _callback() -> ControlAdapter:
    from hub_paddlenlp.callback import HubCallback

    return HubCallback()


def _route(trainer: ModuleType) -> None:
    private.route(_router, trainer)
    private.report_predictions(_router, trainer)


_router = ReportToRouter(_callback, default=["visualdl"])
