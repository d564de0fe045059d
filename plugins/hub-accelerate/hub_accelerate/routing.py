"""Shares one ``Accelerator``'s ``log_with`` between hub and accelerate's own trackers."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from accelerate.tracking import GeneralTracker

import hub
from hub.training import main_name, own_calls, read_config, route
from hub_accelerate import arguments, private
from hub_accelerate.stand_ins import StandIn, stand_in_for, write_hparams_file
from hub_accelerate.tracker import HubTracker
from hub_accelerate.values import NEEDS_SDK

_NEED_NO_SDK = {"wandb": {"commit"}, "mlflow": {"synchronous"}}
"""The ``log_kwargs`` with which hub stores a row just as the built-in would."""


class Routing(list[Any]):
    """``accelerator.log_with``: what it would hold without hub, and the part that hub has.

    hub's own tracker is listed only if the script has asked for it, so that code which goes through
    ``accelerator.trackers`` meets no name that it does not know.
    """

    def __init__(
        self, choose: Callable[..., list[Any]], log_with: Any, logging_dir: Any, *, always: bool
    ) -> None:
        """``choose`` is accelerate's own way from ``log_with`` to that list."""
        classes = private.tracker_classes()
        given = log_with if isinstance(log_with, list | tuple) else [log_with]
        given = [each for each in given if each is not None]
        objects = [each for each in given if isinstance(each, GeneralTracker)]
        names = [str(each) for each in given if each not in objects]
        # accelerate's names are case-sensitive, and `route` would lower these.
        self._names = [name for name in names if name not in classes or name == name.lower()]
        users = next((each for each in objects if isinstance(each, HubTracker)), None)
        self._always, self._is_users = always and not users, bool(users)
        self.hub = users or HubTracker()
        theirs = [each for each in given if each in objects or str(each) in (*classes, "all")]
        if (
            logging_dir is None
            and "tensorboard" in route({"tensorboard"} & {*names}, classes).to_hub
        ):
            logging_dir = ""  # hub has a folder of its own.
        super().__init__(choose(theirs, logging_dir))
        if not users and (len(theirs) < len(given) or ("all" in names and not self)):
            self.append(self.hub)
        self._stand_ins: dict[str, StandIn] = {}
        self._kept: list[str] = []
        self.started = False
        """Whether hub has a part in the latest ``init_trackers``."""

    def start(
        self,
        accelerator: Any,
        init_trackers: Callable[..., None],
        project: str,
        config: Any,
        init_kwargs: Mapping[str, Any],
    ) -> None:
        """Have accelerate start the trackers that stay, and put stand-ins among them."""
        report_to, replaced, staying = self._divide(init_kwargs)
        self.started = bool(report_to or self._is_users)
        self.hub.stand_in_for([*report_to, "hub"] if self._is_users else report_to, replaced)
        earlier = [t for t in accelerator.trackers if not isinstance(t, StandIn | HubTracker)]
        accelerator.trackers[:] = earlier
        accelerator.log_with = [*staying, self.hub] if self.started else staying
        try:
            init_trackers(accelerator, project, config, init_kwargs)
        finally:
            accelerator.log_with = self
        made = dict(zip(map(id, staying), accelerator.trackers[len(earlier) :], strict=False))
        made[id(self.hub)] = self.hub
        self._make_stand_ins(accelerator, replaced, project, init_kwargs)
        listed = [self._stand_ins.get(str(each)) or made.get(id(each)) for each in self]
        accelerator.trackers[len(earlier) :] = [each for each in listed if each is not None]
        if (board := self._stand_ins.get("tensorboard")) and accelerator.logging_dir:
            board.logging_dir = os.path.join(accelerator.logging_dir, project)
            if config is not None:
                write_hparams_file(board.logging_dir, read_config(config))

    def log(
        self, trackers: list[Any], values: Any, step: int | None, log_kwargs: Mapping[str, Any]
    ) -> None:
        """hub gets a row once, however many built-ins it stands in for."""
        direct = [
            name
            for name, given in log_kwargs.items()
            if name in self._stand_ins
            and given.keys() - _NEED_NO_SDK.get(name, set())
            and self.hub.native_run(name) is not None
        ]
        for_sdks = {name: self._for_sdk(name, values) for name in NEEDS_SDK if name not in direct}
        taken = {key for found in for_sdks.values() for key in found}
        row = {k: v for k, v in values.items() if k not in taken} if taken else values
        wandb = log_kwargs.get("wandb", {})
        has_wandb = "wandb" in self._stand_ins or "wandb" in self._kept
        commit = wandb.get("commit") is not False or not has_wandb
        # First, so that the mirror knows the values that a built-in then gives its SDK.
        self.hub.log_row(row, step, already_in=direct, commit=commit)
        for tracker in trackers:
            given = log_kwargs.get(tracker.name, {})
            if not isinstance(tracker, StandIn):
                if tracker is not self.hub:
                    tracker.log(values, step=step, **given)
            elif tracker.name in direct:
                with own_calls:
                    tracker.log(values, step=step, **given)
            elif for_sdk := for_sdks.get(tracker.name):
                tracker.log(for_sdk, step=step, **given)

    def _divide(self, init_kwargs: Mapping[str, Any]) -> tuple[list[str], list[str], list[Any]]:
        """hub's ``report_to``, the built-ins whose place it takes, and the entries that stay."""
        classes = private.tracker_classes()
        entries = [each for each in self if each is not self.hub]
        named = [str(each) for each in entries if not isinstance(each, GeneralTracker)]
        open_run = hub.current_run()
        able = [
            name
            for name in named
            if _is_accelerates(classes[name])
            and arguments.are_known(name, init_kwargs.get(name, {}))
            and (open_run is None or main_name(name) in open_run.trackers)
        ]

        def backend(entry: Any) -> str:
            return _backend(classes.get(str(entry), entry))

        routed = route(
            # accelerate passes over a built-in whose SDK is not installed.
            [name for name in self._names if name in named or name not in classes],
            classes,
            always=self._always,
            keep=[backend(each) for each in entries if str(each) not in able],
            available=named,
            options=self.hub.options(init_kwargs, able),
        )
        staying = [e for e in entries if str(e) not in able or str(e) in routed.built_in]
        self._kept = [backend(each) for each in staying]
        # The open run gets the rows even if every built-in stays.
        only_open_run = ["none", *(f"-{name}" for name in self._kept)] if open_run else []
        return (
            routed.to_hub or only_open_run,
            [name for name in able if name in routed.to_hub],
            staying,
        )

    def _make_stand_ins(
        self, accelerator: Any, names: list[str], project: str, init_kwargs: Mapping[str, Any]
    ) -> None:
        unfinished = {*names, *self._kept}
        self._stand_ins = {}
        for name in names:
            built_in = private.tracker_classes()[name]
            folder = [accelerator.logging_dir] if built_in.requires_logging_directory else []
            given = dict(init_kwargs.get(name, {}))
            # Only hub takes MLflow's first argument by name.
            first = given.pop("experiment_name", project) if name == "mlflow" else project
            self._stand_ins[name] = stand_in_for(
                built_in, self.hub, unfinished, first, *folder, **given
            )

    def _for_sdk(self, name: str, values: Mapping[str, Any]) -> dict[str, Any]:
        """The SDK gets these as they are, masks and all. The mirror passes on what it can."""
        if name not in self._stand_ins and name not in self._kept:
            return {}
        found = {key: value for key, value in values.items() if NEEDS_SDK[name](value)}
        lacks_run = found and name in self._stand_ins and self.hub.native_run(name) is None
        return {} if lacks_run else found


def _is_accelerates(tracker: Any) -> bool:
    return bool(tracker.__module__ == GeneralTracker.__module__)


def _backend(tracker: Any) -> str:
    """The name of the built-in that a tracker or its class derives from, or else its own."""
    bases = (tracker if isinstance(tracker, type) else type(tracker)).__mro__
    built_ins = (base for base in bases if _is_accelerates(base) and hasattr(base, "name"))
    return str(next(built_ins, tracker).name)
