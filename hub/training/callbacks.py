"""Fires trainer hooks on the chosen callbacks, and agrees on their requests across ranks."""

from collections.abc import Callable, Iterable
from typing import Any

from hub.discovery.plugin import Plugin
from hub.hookspecs.trainer import Request, TrainerState
from hub.notices import Once


class Callbacks:
    def __init__(self, plugins: list[Plugin], honours: Request) -> None:
        self._plugins = list({id(plugin.instance): plugin for plugin in plugins}.values())
        self._honours = honours
        self._once = Once()

    def fire(
        self,
        hook: str,
        state: TrainerState,
        gather: Callable[[int], Iterable[int]] | None,
        over: bool,
        **arguments: Any,
    ) -> Request:
        """Returns the requests that can be honoured; once training is ``over``, hardly any can."""
        if not self._plugins:  # Nothing was chosen, so no collective call slows the step.
            return Request.NONE
        for plugin in self._plugins:
            plugin.call(hook, state=state, **arguments)
        requests, state.requests = state.requests, Request.NONE
        # A stop on one rank alone would leave the others waiting for it.
        for theirs in gather(int(requests)) if gather else ():
            requests |= Request(theirs)
        honoured = Request.FAIL | (Request.STOP if over else self._honours)
        for request in () if state.rank else requests & ~honoured:
            self._once(
                request,
                f"A callback asked to {str(request.name).lower()} in {hook}, which"
                f" {state.framework} cannot do there.",
            )
        return requests & honoured
