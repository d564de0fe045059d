"""Routes the ``report_to`` of a ``ControlAdapter``'s framework, which has no way to register."""

import sys
from collections.abc import Callable, Iterable
from functools import wraps
from types import ModuleType
from typing import Any

from hub.settings import load_settings, split_names
from hub.training.routing import replaceable_names, route
from hub.training.transformers_style.built_ins import Asked
from hub.training.transformers_style.callback import ControlAdapter
from hub.training.transformers_style.placeholder import Placeholder, placeholder

_OPENING = ("on_log", "on_predict", "on_evaluate")
"""Before training, a built-in opens its run at the first of these."""
_ASKED = "hub_asked"
"""An attribute of the adapter that ``report_to`` has made, and then of its trainer's handler."""
_SETTLED = "hub_settled"


class ReportToRouter:
    """``adapter`` makes hub's callback, and ``default`` is the framework's ``report_to``.

    A trainer gets hub's callback, and a ``Placeholder`` for each built-in that hub has a tracker
    for. Who does what is settled only as the built-ins would open their runs: until then, scripts
    sign in, set variables, and add and remove callbacks.
    """

    def __init__(
        self, adapter: Callable[[], ControlAdapter], default: list[str] | None = None
    ) -> None:
        self.always = False
        self._adapter = adapter
        self._default = default
        self._known: dict[str, type] = {}
        self._expansions: list[tuple[list[str], list[str]]] = []
        """Each list that arguments were given for ``"all"``, and what it held then."""

    def patch(self, integrations: ModuleType, handler: Any) -> None:
        """``handler`` is the framework's class ``CallbackHandler``."""
        self._known = integrations.INTEGRATION_TO_CALLBACK
        available = integrations.get_available_reporting_integrations
        built_ins = integrations.get_reporting_integration_callbacks
        add_callback, call_event = handler.add_callback, handler.call_event

        @wraps(available)
        def expand_all() -> list[str]:
            names: list[str] = available()
            self._expansions.append((names, [*names]))
            return names

        @wraps(built_ins)
        def callbacks(report_to: Any) -> list[Any]:
            asked = self._ask(report_to, available)
            names = [name for name in asked.names if name in self._known]
            placeholders = asked.placeholders = replaceable_names(names)
            theirs = built_ins([name for name in names if name not in placeholders])
            if not (self.always or placeholders or {*asked.names} - {*names}):
                return list(theirs)
            adapter = self._adapter()
            vars(adapter)[_ASKED] = asked
            return [
                adapter,
                *theirs,
                *(placeholder(name, self._known[name]) for name in placeholders),
            ]

        @wraps(add_callback)
        def add_once(handler: Any, callback: Any) -> None:
            """The user's own adapter takes the place of the one that ``report_to`` made."""
            if isinstance(callback, type) and issubclass(callback, ControlAdapter):
                callback = callback()
            if isinstance(callback, ControlAdapter):
                handler.callbacks[:] = [c for c in handler.callbacks if not _is_made(c)]
            if _is_made(callback):
                vars(handler)[_ASKED] = vars(callback)[_ASKED]
            vars(handler).pop(_SETTLED, None)
            add_callback(handler, callback)

        @wraps(call_event)
        def settle_first(handler: Any, event: str, *arguments: Any, **given: Any) -> Any:
            if event == "on_train_begin" or event in _OPENING:
                self.settle(handler, *arguments, anew=event == "on_train_begin")
            return call_event(handler, event, *arguments, **given)

        _replace_everywhere(available, expand_all)
        _replace_everywhere(built_ins, callbacks)
        handler.add_callback, handler.call_event = add_once, settle_first

    def settle(self, handler: Any, args: Any, state: Any, control: Any, *, anew: bool) -> None:
        """Tell a trainer's adapters their trackers, and restore the built-ins that must stay."""
        if not anew and (_SETTLED in vars(handler) or _is_training(handler.callbacks)):
            return
        vars(handler)[_SETTLED], callbacks = True, handler.callbacks
        placeholders = {each.hub_name: each for each in callbacks if isinstance(each, Placeholder)}
        real = [each for each in callbacks if not isinstance(each, Placeholder)]
        at_work = [n for n, kind in self._known.items() if any(isinstance(c, kind) for c in real)]
        adapters = _adapters(callbacks)
        stay = (
            {*at_work}
            if adapters
            else {n for n, each in placeholders.items() if not each.hub_serves}
        )
        for adapter in adapters:
            if asked := vars(handler).get(_ASKED):
                stay.update(self._divide(adapter, asked, args, [*placeholders], at_work))
            else:
                adapter.replace_built_ins([], None, at_work)
        for name, each in placeholders.items():
            if name in stay:
                each.restore().on_init_end(args, state, control)
            else:
                each.hub_serves = True
        # The run must be open when a built-in starts its SDK's, for the mirror to join it.
        for adapter in adapters:
            kinds = tuple(self._known[name] for name in stay)
            first = next(i for i, c in enumerate(callbacks) if c is adapter or isinstance(c, kinds))
            callbacks.insert(first, callbacks.pop(callbacks.index(adapter)))

    def _divide(
        self,
        adapter: ControlAdapter,
        asked: Asked,
        args: Any,
        placeholders: list[str],
        at_work: list[str],
    ) -> list[str]:
        """Returns the built-ins that stay."""
        present = [
            name for name in asked.names if name in placeholders or name not in asked.placeholders
        ]
        implied = [name for name in present if name in asked.implied]
        needed = {*adapter.needs_built_ins(args)} & {*present} - {*implied}
        routed = route(
            [name for name in present if name not in implied],
            self._known,
            always=self.always,
            keep=[*at_work, *needed],
            available=implied,
            options=adapter.options(args),
        )
        # A tracker whose built-in the script has removed comes back only if the user names it.
        standing = split_names(load_settings().report_to)
        removed = {*asked.placeholders, *asked.implied} - {*present, *standing}
        report_to = [*routed.to_hub, *(f"-{name}" for name in sorted(removed))]
        replaced = [name for name in placeholders if name in routed.to_hub and name not in at_work]
        adapter.replace_built_ins(replaced, report_to, at_work)
        if isinstance(args.report_to, list):  # Libraries call the SDK of each name that is there.
            unserved = {*implied} - {*routed.to_hub, *routed.built_in}
            args.report_to[:] = [name for name in args.report_to if name not in unserved]
        return [] if adapter.names_trackers else routed.built_in

    def _ask(self, report_to: Any, available: Callable[[], list[str]]) -> Asked:
        names = [name for name in dict.fromkeys(_names(report_to)) if name != "none"]
        for expansion, original in reversed(self._expansions):
            if report_to is expansion or (names and names == original):  # Arguments get copied.
                return Asked(["all", *names], original)
        if "all" in names:
            implied = [name for name in available() if name not in names]
            return Asked([*names, *implied], implied)
        if self.always and names == self._default:  # The script has named no tracker.
            names.append("hub")
        return Asked(names, [])


def _adapters(callbacks: Iterable[object]) -> list[ControlAdapter]:
    return [each for each in callbacks if isinstance(each, ControlAdapter)]


def _is_made(callback: object) -> bool:
    return isinstance(callback, ControlAdapter) and _ASKED in vars(callback)


def _is_training(callbacks: Iterable[object]) -> bool:
    return any(adapter.is_training for adapter in _adapters(callbacks))


def _replace_everywhere(function: Any, replacement: object) -> None:
    """Trainers of other libraries may have imported it by name already."""
    for module in [each for each in [*sys.modules.values()] if issubclass(type(each), ModuleType)]:
        names = object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module.
        if names.get(function.__name__) is function:
            names[function.__name__] = replacement


def _names(report_to: Any) -> list[str]:
    """The arguments wrap a tuple in a list."""
    if isinstance(report_to, str):
        return split_names(report_to)
    return [name for item in report_to or () for name in _names(item)]
