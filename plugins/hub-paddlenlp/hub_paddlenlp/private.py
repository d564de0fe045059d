"""All that this plugin patches in PaddleNLP, or uses of its private names."""

from functools import wraps
from importlib import import_module
from types import ModuleType
from typing import Any

from hub.plugins import private_api
from hub.training import ControlAdapter, ReportToRouter

TRAINER = "paddlenlp.trainer.trainer"


@private_api("paddlenlp")
def route(router: ReportToRouter, trainer: ModuleType) -> None:
    integrations = import_module("paddlenlp.trainer.integrations")
    router.route_all(integrations)
    router.route_names(trainer, integrations)


@private_api("paddlenlp")
def report_predictions(trainer: ModuleType) -> None:
    """PaddleNLP tells no callback of a prediction's metrics."""
    predict = trainer.Trainer.predict

    @wraps(predict)
    def predict_and_report(self: Any, *arguments: Any, **keywords: Any) -> Any:
        output = predict(self, *arguments, **keywords)
        for callback in _callbacks(self):
            if isinstance(callback, ControlAdapter):
                callback.on_predict(
                    self.args, self.state, self.control, output.metrics, model=self.model
                )
        return output

    trainer.Trainer.predict = predict_and_report


@private_api("paddlenlp")
def _callbacks(trainer: Any) -> list[Any]:
    return list(trainer.callback_handler.callbacks)
