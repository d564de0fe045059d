"""Routes the ``report_to`` of a ``ControlAdapter``'s framework, which has no way to register."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from hub.settings import split_names
from hub.training.routing import route
from hub.training.transformers_style.callback import ControlAdapter


class ReportToRouter:
    """``adapter`` makes the callback from its ``report_to``; ``default`` is the framework's."""

    def __init__(
        self, adapter: Callable[[list[str]], ControlAdapter], default: list[str] | None = None
    ) -> None:
        self.always = False
        self._adapter = adapter
        self._default = default

    def route_all(self, integrations: ModuleType, *aliases: ModuleType) -> None:
        """The arguments expand ``"all"`` at once: to hub, and the built-ins that hub lacks."""
        available = integrations.get_available_reporting_integrations
        known = integrations.INTEGRATION_TO_CALLBACK

        def with_hub() -> list[str]:
            return ["hub", *route(available(), known).built_in]

        for module in (integrations, *aliases):
            vars(module)["get_available_reporting_integrations"] = with_hub

    def route_names(self, trainer: ModuleType, integrations: ModuleType) -> None:
        """Have the trainer build hub's callback in place of the built-ins that hub covers."""
        built_in = trainer.get_reporting_integration_callbacks
        known = integrations.INTEGRATION_TO_CALLBACK
        add_callback = trainer.CallbackHandler.add_callback

        def callbacks(report_to: Any) -> list[Any]:
            names = _names(report_to)
            if "all" in names:
                names += integrations.get_available_reporting_integrations()
            if self.always and names == self._default:  # The script has named no tracker.
                names.append("hub")
            routed = route(names, known, always=self.always)
            ours = [self._adapter(routed.to_hub)] if routed.to_hub else []
            for adapter in ours:
                vars(adapter)["_stands_in"] = True
            return [*built_in(routed.built_in), *ours]

        def add_once(handler: Any, callback: Any) -> None:
            """The user's own adapter takes the place of the one that ``report_to`` made."""
            if isinstance(callback, type) and issubclass(callback, ControlAdapter):
                callback = callback()
            if isinstance(callback, ControlAdapter):
                for made in [c for c in handler.callbacks if hasattr(c, "_stands_in")]:
                    callback.take_over(made)
                    handler.callbacks.remove(made)
            add_callback(handler, callback)

        vars(trainer)["get_reporting_integration_callbacks"] = callbacks
        trainer.CallbackHandler.add_callback = add_once


def _names(report_to: Any) -> list[str]:
    """The arguments wrap a tuple in a list."""
    if isinstance(report_to, str):
        return split_names(report_to)
    return [name for item in report_to or () for name in _names(item)]
