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


class Witness:
    """Notes each hook with its step, and calls the state's method `ask[hook, step]`."""

    def __init__(self, ask=None):
        self.ask, self.seen, self.metrics, self.paths = ask or {}, [], {}, []

    def note(self, hook, state):
        self.seen.append((hook, state.step))
        self.metrics[hook, state.step] = dict(state.metrics)
        if method := self.ask.get((hook, state.step)):
            getattr(state, method)()

    def steps(self, hook):
        return [step for name, step in self.seen if name == hook]

    @hub.hookimpl
    def hub_train_begin(self, state):
        self.note("train_begin", state)

    @hub.hookimpl
    def hub_step_end(self, state):
        self.note("step_end", state)

    @hub.hookimpl
    def hub_epoch_end(self, state):
        self.note("epoch_end", state)

    @hub.hookimpl
    def hub_evaluate(self, state):
        self.note("evaluate", state)

    @hub.hookimpl
    def hub_checkpoint_saved(self, state, path):
        self.paths.append(path)
        self.note("checkpoint_saved", state)

    @hub.hookimpl
    def hub_train_end(self, state):
        self.note("train_end", state)
