"""Patches the SDK, so that hub follows its experiments, and a look finds the one that hub fills."""

from collections.abc import Callable
from functools import cache, partial, wraps
from types import ModuleType
from typing import Any

from hub.training import when_imported
from hub_comet import private
from hub_comet.follower import MIRROR, Follower, followers, store_of


@cache
def install() -> None:
    when_imported("comet_ml", _patch)


def _patch(sdk: ModuleType) -> None:
    seams, base = private.seams(), sdk.CometExperiment
    private.hide_hubs_frames()
    after: dict[str, Callable[..., None]] = {
        seams.step: Follower.set_step,
        seams.metric: Follower.metric,
        seams.metrics: Follower.metrics,
        seams.param: Follower.param,
        seams.params: Follower.flush_params,
        "log_parameter": Follower.flush_params,
        "log_other": Follower.other,
        "log_html": Follower.html,
        "set_name": Follower.rename,
        "add_tag": Follower.retag,
        "add_tags": Follower.retag,
    }
    for name, method in after.items():
        MIRROR.after(base, name, _after(method))
    MIRROR.before(base, "log_table", _following(Follower.table))
    MIRROR.before(base, seams.message, _following(Follower.message))
    for kind in (sdk.Experiment, sdk.OfflineExperiment):
        MIRROR.after(kind, "__init__", _started)
        MIRROR.after(kind, seams.error, _after(Follower.error))
        MIRROR.before(kind, seams.end, _ending)
    for kind in (sdk.Experiment, sdk.ExistingExperiment, sdk.OfflineExperiment):
        MIRROR.after(kind, "send_notification", _after(Follower.notification))

    look = partial(_look, sdk.get_running_experiment)
    for module in (sdk, sdk.config):
        MIRROR.before(module, "get_running_experiment", look)
        MIRROR.before(module, "get_global_experiment", look)
    MIRROR.before(sdk, "start", partial(_starting, sdk.get_running_experiment))
    MIRROR.before(sdk, "end", lambda: None if followers else MIRROR.finish_native_run())


def _following(method: Callable[..., None]) -> Callable[..., None]:
    @wraps(method)
    def call(experiment: Any, /, *args: Any, **kwargs: Any) -> None:
        if follower := followers.get(experiment):
            method(follower, *args, **kwargs)

    return call


def _after(method: Callable[..., None]) -> Callable[..., None]:
    call = _following(method)
    return wraps(method)(lambda _result, /, *args, **kwargs: call(*args, **kwargs))


def _started(_: None, experiment: Any, /, *args: Any, **kwargs: Any) -> None:
    store, key = store_of(experiment), experiment.get_key()
    # Where the script has disabled its experiment, hub must not make one on a server either.
    online = experiment.alive and "offline_directory" not in vars(experiment)
    options = {"experiment_key": key, "borrowed": True, "online": online}
    options |= {"project": experiment.project_name, "workspace": experiment.workspace}
    options |= (
        {"url": store, "api_key": experiment.api_key} if online else {"offline_directory": store}
    )
    mirrored = MIRROR.start(
        store=store or "nowhere",
        options=options,
        id=key,
        project=experiment.project_name,
        name=experiment.name,
    )
    followers[experiment] = Follower(experiment, mirrored, follows_trainer=False)
    mirrored.log_params(experiment.params)  # The SDK has read the command line.


def _ending(experiment: Any, /, *args: Any, **kwargs: Any) -> None:
    if follower := followers.pop(experiment, None):
        follower.finish()


def _look(running: Callable[[], Any]) -> None:
    if (experiment := running()) is None or experiment.ended:
        MIRROR.native_run()


def _starting(running: Callable[[], Any], /, *args: Any, **kwargs: Any) -> None:
    """With the built-in's experiment open, the SDK would return it, or end it for another."""
    if kwargs.get("mode") == "create":
        MIRROR.finish_native_run()
    else:
        _look(running)
