"""Callbacks that know no framework, so that every adapter is tested with the same ones."""

import hub


class StopAt:
    """Asks to stop after `step`; with `rank`, only on that rank."""

    def __init__(self, step, rank=None):
        self.step, self.rank = step, rank

    @hub.hookimpl
    def hub_step_end(self, state):
        if state.step == self.step and self.rank in (None, state.rank):
            state.request_stop()
