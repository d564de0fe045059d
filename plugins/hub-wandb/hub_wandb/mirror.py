"""Patches the SDK so that each of the script's runs has a ``Follower``."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from hub_wandb import files, private
from hub_wandb.config import give_way
from hub_wandb.follower import MIRROR, Follower
from hub_wandb.open_runs import global_run

_TRAINERS = ("transformers", "paddlenlp", "lightning", "pytorch_lightning", "accelerate")

followers: WeakKeyDictionary[Any, Follower] = WeakKeyDictionary()
_disabled: list[Any] = []


def install(wandb: ModuleType) -> None:
    seams = private.seams()
    for seam in seams.started:
        MIRROR.after(*seam, _started)
    MIRROR.after(*seams.logged, _logged)
    seams.disabled_run.log = wraps(seams.disabled_run.log)(_log_disabled)
    MIRROR.before(*seams.finishing, _finishing)
    MIRROR.before(seams.disabled_run, "finish", _finishing)
    MIRROR.before(seams.disabled_run, "__exit__", _leaving_block)
    MIRROR.before(*seams.logging_artifact, _logging_artifact)
    MIRROR.before(seams.disabled_run, "log_artifact", _logging_artifact)
    MIRROR.before(seams.disabled_run, "log_model", _logging_model)
    for owner in (wandb.Run, seams.disabled_run):
        MIRROR.after(owner, "define_metric", _passed_to(Follower.defined))
        MIRROR.after(owner, "alert", _passed_to(Follower.alerted))
        MIRROR.after(owner, "save", _passed_to(Follower.saved))
    for name in ("name", "notes", "tags"):
        _after_setting(wandb.Run, name)
    MIRROR.before(*seams.checking_config_value, give_way)
    MIRROR.after(*seams.config_updated, _config_updated)
    MIRROR.after(wandb.Config, "setdefaults", _config_defaulted)
    for name in ("__setitem__", "__setattr__"):
        MIRROR.after(wandb.Config, name, _config_set)
    MIRROR.after(*seams.summary_updated, _summary_updated)
    MIRROR.after(*seams.found_tensorboard, _passed_to(Follower.found_tensorboard))
    _follow_disabled_summary(seams.disabled_summary)
    MIRROR.after(wandb.Run, "__getstate__", _pickled)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_forking)
    for native in {*private.active_runs(), global_run()} - {None}:
        MIRROR.guarded(_started)(native)
        # The module's functions are the run's methods as they were before the patch.
        if native is global_run():
            names = ["alert", "define_metric", "save", *(["log"] if native.disabled else [])]
            vars(wandb).update({name: getattr(native, name) for name in names})


def _open(native: Any) -> Follower | None:
    """The follower of a run that the script has not finished."""
    follower = followers.get(native)
    if follower is None and not native.disabled and private.is_attached(native):
        follower = followers[native] = Follower(native)
    return follower if follower and follower.exit_code is None else None


def _started(native: Any, *_: object, **__: object) -> None:
    if native in followers:  # `wandb.init` has returned the run that was open.
        return
    if native.disabled and native.settings.reinit != "create_new":
        while _disabled:  # The SDK just forgets the one that this replaces.
            _finishing(_disabled.pop(), 0)
        _disabled.append(native)
    followers[native] = Follower(native)


def _logged(
    _: None, native: Any, data: Any, step: int | None = None, commit: bool | None = None
) -> None:
    if follower := _open(native):
        follower.logged(data, step, commit)


_pass_on = MIRROR.guarded(Follower.logged)


def _log_disabled(
    native: Any, data: Any, step: int | None = None, commit: bool | None = None, **_: object
) -> None:
    """All that the SDK does is to put the row in the summary, which is not the script's doing."""
    dict.update(native.summary, data)
    if (follower := followers.get(native)) and follower.exit_code is None:
        _pass_on(follower, data, step, commit)


def _finishing(native: Any, exit_code: int | None = None, *_: object, **__: object) -> None:
    if follower := _open(native):
        follower.finish(exit_code)


def _leaving_block(native: Any, *_: object) -> None:
    _finishing(native)


def _logging_artifact(
    native: Any,
    artifact_or_path: Any,
    name: str | None = None,
    type: str | None = None,
    aliases: list[str] | None = None,
    *_: object,
    **__: object,
) -> None:
    if files.is_users(artifact_or_path) and (follower := _open(native)):
        files.log_artifact(follower.mirrored.run, artifact_or_path, name, type, aliases)


def _logging_model(
    native: Any, path: Any, name: str | None = None, aliases: list[str] | None = None
) -> None:
    _logging_artifact(native, path, name, "model", aliases)


def _passed_to(method: Callable[..., None]) -> Callable[..., None]:
    @wraps(method)
    def call(_: object, native: Any, *args: Any, **kwargs: Any) -> None:
        if follower := _open(native):
            method(follower, *args, **kwargs)

    return call


def _after_setting(owner: type, name: str) -> None:
    original = vars(owner)[name]

    @MIRROR.guarded
    def describe(native: Any) -> None:
        if follower := _open(native):
            follower.mirrored.describe(**{name: getattr(native, name)})

    def set_(native: Any, value: object) -> None:
        original.fset(native, value)
        describe(native)

    setattr(owner, name, original.setter(set_))


def _config_updated(changed: Any, config: Any, *_: object, **__: object) -> None:
    for follower in list(followers.values()):
        if follower.config is config and follower.exit_code is None:
            follower.config_changed(changed)


def _config_set(_: None, config: Any, key: str, *__: object) -> None:
    _config_updated([key.strip("-")], config)


def _config_defaulted(_: None, config: Any, d: object) -> None:
    _config_updated(list(sys.modules["wandb"].helper.parse_config(d)), config)


def _summary_updated(_: None, native: Any, summary_record: Any) -> None:
    if follower := followers.get(native):
        follower.summary_changed({"/".join(each.key): each.value for each in summary_record.update})


def _follow_disabled_summary(owner: Any) -> None:
    @MIRROR.guarded
    def changed(summary: Any, items: dict[str, Any]) -> None:
        for follower in list(followers.values()):
            if follower.summary is summary and follower.exit_code is None:
                follower.summary_changed(items)

    def update(summary: Any, *args: Any, **kwargs: Any) -> None:
        dict.update(summary, items := dict(*args, **kwargs))
        changed(summary, items)

    def set_(summary: Any, key: str, value: Any) -> None:
        dict.__setitem__(summary, key, value)
        if not isinstance(value, owner):  # Reading a dict stores it again, as one of these.
            changed(summary, {key: value})

    owner.update, owner.__setitem__, owner.__setattr__ = update, set_, set_


def _pickled(_: object, native: Any) -> None:
    if follower := followers.get(native):
        follower.copied(opens_run=not _trainer_may_follow())


@MIRROR.guarded
def _forking() -> None:
    for follower in list(followers.values()):
        follower.copied(opens_run=not _trainer_may_follow())


def _trainer_may_follow() -> bool:
    """Its adapter knows better which hub run this is, and datasets fork before it begins."""
    return any(name in sys.modules for name in _TRAINERS)
