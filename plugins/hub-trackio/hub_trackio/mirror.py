"""Follows the script's Trackio runs, and opens hub's own for a script that looks for one."""

import tempfile
import time
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import trackio

import hub
from hub.plugins import Mirror, absolute, open_run
from hub_trackio import forms, private, values
from hub_trackio.settings import Options, Settings
from hub_trackio.writer import sdk_run

MIRROR = Mirror("trackio")
_followers: WeakKeyDictionary[Any, "Follower"] = WeakKeyDictionary()
_scripts_current = private.variables.current_run
_hidden: dict[str, Any] = {}


class Follower:
    """Passes one run of the SDK on to hub. ``run`` is given if hub has opened it for the script."""

    def __init__(self, native: Any, run: hub.RunInfo | None = None) -> None:
        self._config, self._run = native.config, run and open_run(run.id)
        self._told = forms.logged_params(native.config) if run else {}
        self.has_logged, self.is_taken = False, run is not None
        self.borrower = ""
        """The hub run that ``scripts_run`` last gave this one to."""
        self.folder_before: Path | None = None
        """The SDK's, if hub's run has moved it."""
        space, url, token = private.remote_of(native)
        self.settings = Settings(project=native.project, id=native.id, name=native.name)
        self.settings.server_url, self.settings.write_token = url, token
        self.settings.dir = None if url or space else absolute(private.folder())
        store = f"hf://spaces/{space}" if space else self.settings.store
        _followers[native] = self
        self.mirrored = MIRROR.start(
            store=f"{store.rstrip('/')}/{native.id}",
            options={"space_id": space} if space else {"id": native.id},
            id=native.id,
            project=native.project,
            name=native.name,
            group=native.group,
            run=run,
            before_end=self._ending,
        )
        self._log_config()

    def default_step(self) -> int | None:
        """Among hub's rows, a count of the script's own calls would be a wrong step."""
        return self.mirrored.trainer_step if self._run else None

    def logged(self, native: Any, metrics: Mapping[str, Any], step: int | None) -> None:
        mirrored = self.mirrored
        if not self.has_logged:  # The SDK stores the config now.
            self._log_config()
            self.has_logged = True
        if step is None and mirrored.run.info.start.framework == "transformers":
            step = metrics.get(forms.TRAINERS_STEP, mirrored.trainer_step)
        step = private.last_step(native) if step is None else step
        if {*map(type, metrics.values())} == {float} and type(step) is int:
            mirrored.log_floats(dict(metrics), step, time.time())
            return
        row = {key: values.logged(value) for key, value in metrics.items()}
        for key in [key for key, value in row.items() if isinstance(value, trackio.Object3D)]:
            file, _ = private.contents(row.pop(key))
            mirrored.run.log_artifact(file, name=f"{key}/step-{step:08d}{file.suffix}")
        mirrored.log(row, step)

    def _log_config(self) -> None:
        config, told = forms.logged_params(self._config), self._told
        if changed := {k: v for k, v in config.items() if k not in told or told[k] is not v}:
            # The courier writes the config of hub's own run, so it must get these too.
            (self._run or self.mirrored).log_params(changed)
        self._told = config

    def _ending(self) -> None:
        self.is_taken = True
        self._log_config()


class _OrHubs:
    """One of the SDK's context variables. Where the built-in would have set it, hub's run does."""

    def __init__(self, variable: Any, of_run: Callable[[Any], Any]) -> None:
        self._variable, self._of_run = variable, of_run
        self.set, self.reset = variable.set, variable.reset

    def get(self, *default: Any) -> Any:
        return self._of_run(native) if (native := _hubs_run()) else self._variable.get(*default)


@MIRROR.guarded
def _hubs_run() -> Any:
    """Unless the script has an open one. ``Run.finish`` leaves a run in the SDK's variable."""
    own = _scripts_current.get()
    return None if own is not None and own in _followers else MIRROR.native_run()


def install(sdk: ModuleType) -> None:
    variables, run = private.variables, sdk.Run
    if current := variables.current_run.get():
        MIRROR.guarded(Follower)(current)
    else:
        _hide_config()
    vars(sdk)["__getattr__"] = _attribute
    variables.current_run = _OrHubs(variables.current_run, lambda native: native)
    variables.current_project = _OrHubs(variables.current_project, lambda native: native.project)
    run.log = _with_mirror(run.log)
    # Not `init`, which the script may have imported by name already.
    MIRROR.after(run, "__init__", lambda _, native, *args, **given: Follower(native))
    MIRROR.after(run, "alert", _alerted)
    MIRROR.after(run, "log_artifact", _logged_artifact)
    MIRROR.after(run, "finish", _finished)


def scripts_run(run: hub.RunInfo, options: Options) -> Settings | None:
    """The script's open run, if ``run`` is to be one with it."""
    for follower in reversed([*_followers.values()]):
        settings = follower.settings
        if options.id:
            if options.id == settings.id and not options.dir:
                return settings
        elif settings.store and not (options.dir or options.project or options.space_id):
            is_lent = follower.borrower != run.id and open_run(follower.borrower)
            if not (follower.has_logged or follower.is_taken or is_lent):
                follower.borrower = run.id
                return settings
    return None


def open_native(run: hub.RunInfo, settings: Settings, name: str) -> hub.Native:
    usual = private.folder()
    private.use_folder(Path(settings.dir or usual))
    native = sdk_run(settings, settings.id or run.id, name, group=run.group)
    native.config.update(forms.stored_params(hub.read_run(run.dir).params))
    Follower(native, run).folder_before = usual

    def end(status: hub.Status) -> None:
        native.finish()
        _finished(None, native)

    return hub.Native(native, end)


def _hide_config() -> None:
    """So that a look at it reaches ``_attribute``. The next ``init`` puts its own there."""
    _hidden["config"] = vars(trackio).pop("config")


def _attribute(name: str) -> Any:
    if name not in _hidden:
        raise AttributeError(f"module 'trackio' has no attribute {name!r}")
    return native.config if (native := _hubs_run()) else _hidden[name]


def _with_mirror(log: Callable[..., None]) -> Callable[..., None]:
    logged = MIRROR.guarded(Follower.logged)

    @wraps(log)
    def patched(native: Any, metrics: Any, step: int | None = None) -> None:
        if (follower := _followers.get(native)) and step is None:
            step = follower.default_step()
        log(native, metrics, step)
        if follower and metrics:
            logged(follower, native, metrics, step)

    return patched


def _alerted(
    _: None,
    native: Any,
    title: str,
    text: str | None = None,
    level: Any = "warn",
    *a: Any,
    **k: Any,
) -> None:
    if follower := _followers.get(native):
        follower.mirrored.run.alert(title, text or "", forms.hubs_level(level))


def _logged_artifact(artifact: Any, native: Any, *args: Any, **given: Any) -> None:
    files = [each for each in artifact.manifest if "ref" not in each]
    if (follower := _followers.get(native)) and files:
        with tempfile.TemporaryDirectory() as folder:
            for file in files:
                (link := Path(folder, file["path"])).parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(private.blob_path(native.project, file["digest"]).absolute())
            follower.mirrored.run.log_artifact(
                folder,
                name=artifact.name,
                kind=artifact.type,
                aliases=[each for each in artifact.aliases if each != "latest"],
                metadata=artifact.metadata,
            )


def _finished(_: None, native: Any) -> None:
    if vars(trackio).get("config") is native.config:
        _hide_config()
    if follower := _followers.get(native):
        try:
            follower.mirrored.finish()
        finally:
            _followers.pop(native, None)
            if follower.folder_before:
                private.use_folder(follower.folder_before)
