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
    router.patch(import_module("paddlenlp.trainer.integrations"), trainer.CallbackHandler)


@private_api("paddlenlp")
def report_predictions(router: ReportToRouter, trainer: ModuleType) -> None:
    """PaddleNLP tells no callback of a prediction's metrics."""
    predict = trainer.Trainer.predict

    @wraps(predict)
    def predict_and_report(self: Any, *arguments: Any, **keywords: Any) -> Any:
        output = predict(self, *arguments, **keywords)
        handler = _handler(self)
        router.settle(handler, self.args, self.state, self.control, anew=False)
        for callback in list(handler.callbacks):
            if isinstance(callback, ControlAdapter):
                callback.on_predict(
                    self.args, self.state, self.control, output.metrics, model=self.model
                )
        return output

    trainer.Trainer.predict = predict_and_report


@private_api("paddlenlp")
def _handler(trainer: Any) -> Any:
    return trainer.callback_handler
