"""Makes the ``report_to`` of PaddleNLP go through hub."""

from functools import wraps
from importlib import import_module
from types import ModuleType
from typing import Any

import hub
from hub.plugins import require
from hub.training import ControlAdapter, ReportToRouter, when_imported

_INTEGRATIONS = "paddlenlp.trainer.integrations"


class PaddleNLP:
    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        return require("paddlenlp") or require("paddle", "paddlepaddle")

    @hub.hookimpl
    def hub_enable(self, always: bool) -> None:
        _router.always |= always
        when_imported("paddlenlp.trainer.trainer", _route)


def _callback(report_to: list[str]) -> ControlAdapter:
    from hub_paddlenlp.callback import HubCallback

    return HubCallback(report_to=report_to)


def _route(trainer: ModuleType) -> None:
    integrations = import_module(_INTEGRATIONS)
    _router.route_all(integrations)
    _router.route_names(trainer, integrations)
    predict = trainer.Trainer.predict

    @wraps(predict)
    def predict_and_report(self: Any, *arguments: Any, **keywords: Any) -> Any:
        """PaddleNLP tells no callback of a prediction's metrics."""
        output = predict(self, *arguments, **keywords)
        for callback in self.callback_handler.callbacks:
            if isinstance(callback, ControlAdapter):
                callback.on_predict(
                    self.args, self.state, self.control, output.metrics, model=self.model
                )
        return output

    trainer.Trainer.predict = predict_and_report


_router = ReportToRouter(_callback, default=["visualdl"])
