"""The SDK in the training process: its task on demand, and the patches of the mirror."""

import inspect
import os
import random
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import hub
from hub.plugins import Mirror
from hub.training import own_calls, when_imported
from hub_clearml import config, offline, private
from hub_clearml.calls import FollowedTask
from hub_clearml.settings import Settings, native_ids

_mirror = Mirror("clearml")
_followed: dict[str, FollowedTask] = {}
_native: dict[int, Any] = {}
"""By process id: the task that hub has open for the script, or ``None`` while it opens."""


def open_native(run: hub.RunInfo, settings: Settings, id: str) -> hub.Native:
    from clearml import Task

    if own := Task.current_task():  # A process has one main task.
        return hub.Native(own)
    native_ids.add(id)
    _native[os.getpid()] = None
    try:
        task = _native[os.getpid()] = _continue(Task, id, settings)
    except BaseException:
        del _native[os.getpid()]
        raise

    def close(_: object = None) -> None:
        if task is _native.get(os.getpid(), False):
            _followed.pop(id, None)
            task.close()
            del _native[os.getpid()]

    # The SDK ends first, so that the status is the courier's, which knows how the run went.
    mirrored = _mirror.start(store=settings.store, id=run.id, run=run, before_end=close)
    _follow(task, mirrored).params_set(log=False)
    return hub.Native(task, close)


def patch(clearml: Any) -> None:
    task, logger = clearml.Task, clearml.Logger
    if isinstance(vars(task)["init"], _Look):
        return
    task.init, task.current_task = _Look(vars(task)["init"]), _Look(vars(task)["current_task"])
    private.follow_task(
        _mirror, task, started=_started, params_set=_params_set, saved_offline=_saved_offline
    )
    for name in ("connect_configuration", "upload_artifact"):
        _relay(task, name, lambda task: task)
    for name in ("report_scalar", "report_image", "report_table", "report_media"):
        _relay(logger, name, private.task_of)
    _mirror.after(task, "mark_failed", lambda _, task, *args, **given: _ended(task, "failed"))
    close, ended = task.close, _mirror.guarded(_ended)

    @wraps(close)
    def end_and_close(task: Any) -> None:
        ended(task)
        close(task)

    task.close = end_and_close
    _unmirrored(private.tensorboard_reader(), "add_event")  # TensorBoard has a mirror of its own.
    when_imported("accelerate.tracking", _patch_accelerate)


class _Look:
    """In the place of a class method that gives the main task. It adds no frame to the call."""

    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, instance: object, owner: type) -> Any:
        if not _native:  # The SDK's own threads look too, and must not wait for it to open.
            _open_on_demand()
        if task := _native.get(os.getpid()):
            return lambda *args, **given: task
        return self._method.__get__(instance, owner)


_open_on_demand = _mirror.guarded(_mirror.native_run)


class _NoOffset(int):
    """With a plain 0, the SDK continues the task too, but tells the user that it overwrites it."""

    def __bool__(self) -> bool:
        return True


def _continue(task_class: Any, id: str, settings: Settings) -> Any:
    """Open the task, without what the courier records, and without reseeding in mid-training."""
    seed, state = private.seed_of_new_tasks(task_class), random.getstate()
    task_class.set_random_seed(None)
    # Detecting the repository also asks ClearML's update server.
    unbound = ["detect_repository", *["tensorboard", "pytorch"] * bool(settings.like)]
    try:
        task = task_class.init(
            project_name=settings.project or "hub",  # Without both, it would search for names.
            task_name="hub",
            reuse_last_task_id=id,
            continue_last_task=_NoOffset(),
            output_uri=True if settings.like else None,
            auto_connect_frameworks=dict.fromkeys(unbound, False),
            auto_resource_monitoring=False,
            auto_connect_streams=False,
        )
        opened = task.id  # This waits if the SDK opens it in the background.
    finally:
        task_class.set_random_seed(seed)
        random.setstate(state)  # The SDK draws from it too.
    if opened != id:  # After any error, the SDK makes a new task.
        task.close()
        raise hub.StopError(f"the SDK could not continue the task {id}")
    return task


def _follow(task: Any, mirrored: Any) -> FollowedTask:
    if private.reads_tensorboard(task):
        mirrored.reads("tensorboard")
    followed = _followed[task.id] = FollowedTask(task, mirrored)
    return followed


def _started(_: None, task: Any) -> None:
    if task.id not in _followed and task.id not in native_ids:
        mirrored = _mirror.start(
            store=config.offline_folder() or config.api_server(),
            options={"task_id": task.id},
            id=task.id,
            project=task.get_project_name(),
            name=task.name,
            tags=task.get_tags() or (),
        )
        _follow(task, mirrored).params_set()


def _ended(task: Any, status: hub.Status | None = None) -> None:
    if (followed := _followed.get(task.id)) and followed.task.is_main_task():
        del _followed[task.id]
        if status is None and _native.get(os.getpid()) is task:
            del _native[os.getpid()]
        followed.mirrored.finish(status)


def _params_set(_: None, task: Any, /, *args: Any, **given: Any) -> None:
    if followed := _followed.get(task.id):
        followed.params_set()


def _saved_offline(_: None, task: Any, /, **fields: Any) -> None:
    if folder := task.get_offline_mode_folder():
        offline.restore_fields(Path(folder))


def _relay(owner: type, name: str, task_of: Callable[[Any], Any]) -> None:
    """After the SDK's method, call the ``FollowedTask``'s, with all arguments by name."""
    signature = inspect.signature(getattr(owner, name))

    def relay(_: object, self: Any, /, *args: Any, **given: Any) -> None:
        if followed := _followed.get(task_of(self).id):
            bound = signature.bind(self, *args, **given)
            bound.apply_defaults()
            del bound.arguments["self"]
            getattr(followed, name)(**bound.arguments)

    _mirror.after(owner, name, relay)


def _unmirrored(owner: type, name: str) -> None:
    original = getattr(owner, name)

    @wraps(original)
    def call(*args: Any, **given: Any) -> Any:
        with own_calls:
            return original(*args, **given)

    setattr(owner, name, call)


def _patch_accelerate(tracking: Any) -> None:
    """Its tracker makes ``loss`` the series ``train`` of a chart. hub keeps the script's key."""

    def logged(_: None, tracker: Any, values: Any, step: int | None = None, **given: Any) -> None:
        if (task := vars(tracker).get("task")) and (followed := _followed.get(task.id)):
            followed.mirrored.log(values, step)

    _unmirrored(tracking.ClearMLTracker, "log")
    _mirror.after(tracking.ClearMLTracker, "log", logged)
