"""The entry point. The Trainer reports through hub by itself, so there is nothing to enable."""

import hub
from hub.plugins import require


class Torch:
    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        return require("torch")
