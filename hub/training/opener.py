"""Opens the run that an adapter needs, or borrows the one that is open."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from msgspec.structs import replace as replace_struct

from hub import notices
from hub.capture.values import to_label
from hub.discovery.entries import RESERVED
from hub.discovery.selection import parse_plugins, tracker_names
from hub.journal.disk import token
from hub.mirror.target import Target
from hub.run import Run
from hub.settings import env_text, load_settings
from hub.start import registry
from hub.start.init import start
from hub.start.plan import unclaimed_run_id
from hub.start.rank import global_rank
from hub.start.registry import Holder, Opened
from hub.start.trackers import point_tracker
from hub.training.arguments import NAMES, refuse_unknown
from hub.training.children import Loan
from hub.training.claim import Claim, model_takers
from hub.training.places import place
from hub.training.planning import Saved, plan_run
from hub.training.provisional import DELAY_SECONDS
from hub.training.setup import Setup

_SEARCH = f"search-{token()}"
"""The group of this process's trials that each have an adapter of their own."""


class Opener:
    """Makes one adapter's claims.

    ``arguments`` are those of ``hub.init``, and ``trial`` the params of the adapter's one trial.
    """

    trainings = 0
    """How many have begun in this process."""

    def __init__(
        self, framework: str, arguments: dict[str, Any], trial: Mapping[str, Any] | None
    ) -> None:
        refuse_unknown(arguments, NAMES)
        self.framework = framework
        self.arguments = arguments
        self._trial = trial
        # Made here, so that copies pickled to a search's workers share it.
        self._search = f"search-{token()}" if trial is None else _SEARCH

    def __getstate__(self) -> dict[str, Any]:
        """A copy may work in another folder, so it is told where runs go."""
        root = load_settings().root(self.arguments.get("dir"))
        return vars(self) | {"arguments": self.arguments | {"dir": root}}

    def with_trial(self, setup: Setup) -> Setup:
        return replace(setup, trial=self._trial) if setup.trial is None else setup

    def open(
        self,
        setup: Setup,
        saved: Saved,
        step: int | None,
        *,
        again: Mapping[str, Any] | None = None,
        loan: Loan | None = None,
        provisional: bool = False,
    ) -> Claim:
        """A claim on the user's run, a parent process's ``loan``, or what ``saved`` calls for.

        With ``again``, the arguments that it was opened with, it is the very run ``saved``.
        """
        ranks = (self.arguments.get("rank"), setup.rank)
        rank = next((rank for rank in ranks if rank is not None), None)
        rank = global_rank() if rank is None else rank
        users = registry.users_run()
        if users and setup.trial is None:
            if users.mirrored:
                self._add_trackers(users, setup)
            if not rank:
                self._explain_borrowing(users.run, saved if step else None)
            claim = Claim(users, False, users, setup, rank, step, takes_models=model_takers(users))
            claim.left_out = self._left_out(users)
            return claim

        for each in reversed(registry.open_runs()):
            if each.holder is Holder.NOBODY:
                each.finish()
        # Rank 0 alone may log before a training, or reopen a run. All begin the same trainings.
        upcoming = provisional or step is not None
        arguments = self.arguments | {"rank": rank}
        # These name one attempt of one run, and a framework's own search makes many.
        if again is not None or loan or setup.trial is not self._trial:
            arguments |= dict.fromkeys(("id", "resume", "from_step"))
        if loan:
            arguments |= {"id": loan.id, "resume": True, "dir": loan.root or arguments.get("dir")}
            saved = step = None
        elif again is not None and saved:
            arguments["id"] = saved["id"]
        named = bool(arguments.get("id") or unclaimed_run_id())
        defaults = dict(users.arguments if users else again or {})
        if setup.trial is not None:
            parent = users.run if users else None
            defaults |= {"group": parent.id if parent else self._search, "parent": parent}
        plan = plan_run(self.framework, setup, arguments, defaults, saved, step)
        layout = place(plan, setup.places, saved)
        plan.meeting = f"{'before' if upcoming else 'after'}-training-{Opener.trainings}"
        if provisional and not named and setup.trial is None:
            plan.delay = DELAY_SECONDS
        opened = start(plan, Holder.ADAPTER)
        if any(name[0] == "-" for name in parse_plugins(plan.report_to, "report_to")[0]):
            Target.of(opened)  # A built-in will log the same, and the mirror must recognise that.
        base = saved.get("id") if saved else None
        if base and again is None and not rank:
            _explain_checkpoint(opened.run.id, base, plan.from_step)
        takers = model_takers(opened) or (loan.takes_models if loan else {})
        return Claim(opened, True, users, setup, rank, step, base, named, takers, layout=layout)

    def _add_trackers(self, opened: Opened, setup: Setup) -> None:
        """A run that an SDK's call has opened knows nothing of what the trainer was asked for."""
        plan = plan_run(self.framework, setup, self.arguments, {}, None, None)
        place(plan, setup.places, None)
        info = opened.session.info
        info = replace_struct(
            info, start=replace_struct(info.start, mirrored=False, **plan.trainer)
        )
        names = tracker_names(load_settings())
        asked, _ = parse_plugins(self.arguments.get("report_to"), "report_to")
        named, options = [names[name] for name in asked if name in names], plan.options or {}
        # A built-in shares the script's run in an SDK, but never the folder of the script's writer.
        with_folder = [name for name in options if {"log_dir", "run_dir"} & options[name].keys()]
        project = to_label(env_text("HUB_RUN_PROJECT") or plan.project or info.project)
        (target := Target.of(opened)).offer_name(plan.name)
        for name in dict.fromkeys([*named, *with_folder]):
            has_project = name in plan.projects or project != info.project
            has_place = name in with_folder or (has_project and name not in opened.pointed)
            point_tracker(
                opened,
                name,
                options.get(name, {}),
                named=name in named,
                info=replace_struct(info, project=plan.projects.get(name, project)),
                beside=has_place and name not in target.asked_for,
            )
        opened.pointed.update(with_folder)
        target.ask_for([*named, *with_folder])

    def _left_out(self, opened: Opened) -> tuple[str, ...]:
        """The trackers with a ``-`` in ``report_to`` that write into a run of the script's own."""
        inline = {each.name for each in opened.session.selection.chosen if each.inline}
        return tuple(
            name for name in self._trackers(left_out=True) if opened.mirrored or name in inline
        )

    def _trackers(self, *, left_out: bool = False) -> list[str]:
        """The main names of those that ``report_to`` chooses, or else has ``left_out``."""
        given, _ = parse_plugins(self.arguments.get("report_to"), "report_to")
        names = [name.removeprefix("-") for name in given if name.startswith("-") == left_out]
        known = tracker_names(load_settings()) if names else {}
        return [known.get(name, name) for name in names]

    def _explain_borrowing(self, run: Run, saved: Saved) -> None:
        if missing := sorted({*self._trackers()} - {*run.trackers, *RESERVED}):
            notices.warn(
                f"The trainer logs to the open run {run.id}, which does not report to"
                f" {', '.join(missing)}. Name trackers in hub.init."
            )
        if saved and saved.get("id", run.id) != run.id:
            notices.say(
                f"The checkpoint is from the run {saved['id']}, but {run.id} is open and is used."
                " To go on with the former, give hub.init its id, resume=True and from_step."
            )


def _explain_checkpoint(id: str, base: str, step: int | None) -> None:
    if id != base:
        notices.say(
            f"The run {id} branches from {base}, which stays as it is."
            " To go on with that run instead, pass resume=True."
        )
    elif step is not None:
        notices.say(
            f"Resuming the run {base} at step {step}. Any later steps of it are abandoned."
            " To branch from it instead, give this training a name of its own."
        )
