"""Hooks of a framework: a class named by an entry point in the group ``hub.frameworks``."""

from hub.events import RunInfo
from hub.hookspecs.markers import hookspec
from hub.hookspecs.tracker import Unavailable


class FrameworkSpecs:
    """Loading a framework plugin must not import its framework."""

    @hookspec(firstresult=True)
    def hub_check(self) -> Unavailable | None:
        """Say whether the framework is installed. In ``hub plugins``; ``None`` means ready."""

    @hookspec
    def hub_enable(self, always: bool) -> None:
        """Route the framework's own ``report_to`` through hub. In ``hub.enable()``, on every rank.

        It may fire more than once, before or after the framework is imported; see
        ``hub.training.when_imported``. ``always`` asks to track even a script that sets no
        ``report_to``, as ``hub run`` does. An exception is reported and harms no other plugin.
        """

    @hookspec
    def hub_thread_run(self, run: RunInfo) -> None:
        """A run has started on another thread than the main one. In ``hub.init``, on that thread.

        hub finishes an open run when its process exits. A framework that runs a training as a
        thread of a worker can have it end sooner, through ``hub.plugins.open_run``.
        """
