"""Passes one claim's events on: metrics to its run, and hooks to its callbacks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hub.callbacks.specs import Request, TrainerState
from hub.discovery.plugin import Plugin
from hub.metric_names import EPOCH, metric_name
from hub.notices import Once
from hub.run.media import log_row
from hub.settings import is_url
from hub.training.claim import Claim


class Reporter:
    """Keeps the ``TrainerState`` of one claim. ``honours`` is what its framework can be asked."""

    def __init__(
        self, claim: Claim, framework: str, callbacks: list[Plugin], honours: Request
    ) -> None:
        self.claim = claim
        self._metrics: dict[str, float] = {}
        output_dir = claim.setup.output_dir
        self.state = TrainerState(
            run=claim.run,
            framework=framework,
            metrics=self._metrics,
            model=claim.setup.model,
            output_dir=None if output_dir is None or is_url(output_dir) else Path(output_dir),
            step=claim.step,
            rank=claim.rank,
        )
        self._callbacks = list({id(plugin.instance): plugin for plugin in callbacks}.values())
        self._honours = honours
        self._epoch_logged: tuple[int, float] | None = None
        self._once = Once()

    @property
    def has_callbacks(self) -> bool:
        return bool(self._callbacks)

    def go_on_from(self, earlier: "Reporter") -> None:
        """Take over where the training stands."""
        self.state.step, self.state.epoch = earlier.state.step, earlier.state.epoch
        self._metrics.update(earlier._metrics)
        if earlier.claim.run.id == self.claim.run.id:
            self._epoch_logged = earlier._epoch_logged

    def log(
        self, metrics: Mapping[str, Any], step: int, epoch: float | None, section: str | None
    ) -> None:
        values = {
            key if section is None else metric_name(str(key), section): value
            for key, value in metrics.items()
        }
        if epoch is not None:
            values.setdefault(EPOCH, epoch)
        session = self.claim.opened.session
        numbers, others = session.values.split(values, None)
        if section and EPOCH in numbers:  # A step's training and evaluation rows both bring it.
            if (step, numbers[EPOCH]) == self._epoch_logged:
                del numbers[EPOCH]
            else:
                self._epoch_logged = step, numbers[EPOCH]
        self._metrics.update(numbers)
        if self.claim.rank:  # Trainers report the same on every rank.
            if session.prefix:
                self.state.run.log(numbers | others, step)
        elif session.recorder:
            with self.claim.already_in():
                log_row(session, session.recorder, numbers, others, step)

    def fire(self, hook: str, **arguments: Any) -> Request:
        """Returns the requests that can be honoured; once training is over, hardly any can."""
        if not self._callbacks:  # Nothing was chosen, so no collective call slows the step.
            return Request.NONE
        claim, state = self.claim, self.state
        for plugin in self._callbacks:
            plugin.call(hook, state=state, **arguments)
        requests, state.requests = state.requests, Request.NONE
        # A stop on one rank alone would leave the others waiting. After training, one rank may
        # evaluate alone.
        if claim.training and claim.setup.gather:
            for theirs in claim.setup.gather(int(requests)):
                requests |= Request(theirs)
        over = not claim.training or hook == "hub_train_end"
        honoured = Request.FAIL | (Request.STOP if over else self._honours)
        for request in () if state.rank else requests & ~honoured:
            self._once(
                request,
                f"A callback asked to {str(request.name).lower()} in {hook}, which"
                f" {state.framework} cannot do there.",
            )
        return requests & honoured
