"""All uses of the SDK's private names."""

from collections.abc import Callable
from typing import Any

from hub.plugins import Mirror, private_api


def follow_task(
    mirror: Mirror,
    task: type,
    *,
    started: Callable[..., None],
    params_set: Callable[..., None],
    saved_offline: Callable[..., None],
) -> None:
    """Each is called as by ``Mirror.after``.

    ``Task.init`` cannot be wrapped: it takes its caller's file for the script, and would store
    that file's repository. ``started`` follows its last call instead.
    """
    with private_api("clearml"):
        mirror.after(task, "_set_startup_info", started)
        mirror.after(task, "_set_parameters", params_set)
        mirror.after(task, "_save_data_to_offline_dir", saved_offline)


@private_api("clearml")
def task_of(logger: Any) -> Any:
    return logger._task


@private_api("clearml")
def tensorboard_reader() -> type:
    """Its ``add_event`` reports what the script has given to TensorBoard."""
    from clearml.binding.frameworks.tensorflow_bind import EventTrainsWriter

    return EventTrainsWriter  # type: ignore[no-any-return]


@private_api("clearml")
def reads_tensorboard(task: Any) -> bool:
    from clearml.binding.frameworks.tensorflow_bind import PatchSummaryToEventTransformer

    return PatchSummaryToEventTransformer._current_task is task


@private_api("clearml")
def seed_of_new_tasks(task: Any) -> int | None:
    """What ``Task.set_random_seed`` has set on the class ``task``."""
    return task._random_seed  # type: ignore[no-any-return]
