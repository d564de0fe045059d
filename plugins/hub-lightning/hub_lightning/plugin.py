"""The entry points: hub's, and the one that Lightning calls for every ``Trainer``."""

from typing import Any

import hub
from hub.plugins import require
from hub_lightning.in_use import loggers

_enabled = False


class Lightning:
    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        return require("lightning")

    @hub.hookimpl
    def hub_enable(self) -> None:
        """Lightning has no ``report_to`` to opt in with, so ``always`` makes no difference."""
        global _enabled
        _enabled = True


def callbacks() -> list[Any]:
    """Nothing, unless hub is enabled or the program has made a ``HubLogger``."""
    if not (_enabled or loggers):
        return []
    from hub_lightning.connector import HubConnector, introduce

    introduce()
    return [HubConnector(adopts=_enabled)]
