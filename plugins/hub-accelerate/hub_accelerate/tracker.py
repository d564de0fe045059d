"""``HubTracker``."""

import os
import sys
import weakref
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

from accelerate.tracking import GeneralTracker

import hub
from hub.plugins import warn
from hub.training import (
    Lifecycle,
    RankFiles,
    Setup,
    checked_arguments,
    given_arguments,
    main_name,
    native_run,
    read_config,
    route,
    stand_in,
)
from hub_accelerate import loop, private
from hub_accelerate.arguments import merge, places


class HubTracker(GeneralTracker):
    """Reports an ``Accelerator`` to hub.

    Takes the arguments of ``hub.init``, and ``log_model``, ``watch`` and ``trial``. If a hub run is
    open, it logs there. Otherwise each ``init_trackers`` gets a run. That opens at the first update
    or the first thing logged, so that a ``load_state`` before then can name the run to go on with.
    """

    name = "hub"
    requires_logging_directory = False

    @checked_arguments
    def __init__(
        self,
        project: str | None = None,
        *,
        name: str | None = None,
        id: str | None = None,
        resume: bool | None = None,
        from_step: int | None = None,
        config: Any = None,
        tags: Iterable[str] | None = None,
        notes: str | None = None,
        group: str | None = None,
        parent: str | hub.Run | None = None,
        report_to: Any = None,
        options: Mapping[str, Mapping[str, Any]] | None = None,
        callbacks: Any = None,
        dir: str | os.PathLike[str] | None = None,
        rank: int | None = None,
        ranks: str | None = None,
        capture: bool | str | Mapping[str, Any] | None = None,
        finish_timeout: float | None = None,
        log_model: Literal["end", "checkpoint"] | bool | None = None,
        watch: Literal["gradients", "parameters", "all"] | bool | None = None,
        trial: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._arguments = given_arguments(locals())
        self._rank_files = RankFiles()
        self._lifecycle = Lifecycle(
            "accelerate", honours=hub.Request.STOP, hears_of_end=False, **self._arguments
        )
        self._routed: list[str] = []
        self._replaced: dict[str, str] = {}
        """The built-ins whose work this does, each with hub's name for its tracker."""
        self._owner: weakref.ref[Any] | None = None
        self._hook: Any = None
        self._project: str | None = None
        self._last: int | None = None
        self._highest: int | None = None
        """Where training stands. The last step may count something else, such as epochs."""
        self._reset()

    def _reset(self) -> None:
        self._started = self._began = self._stopping = False
        self._updated = self._update_unlogged = False
        self._row_is_open = False
        self._lent = False
        """The script may hold an SDK's run, which would end if this moved to another."""
        self._config: list[Any] = []
        self._saved: Mapping[str, str] | None = None
        self._written: Path | None = None
        self._model_step: int | None = None
        """The step of the checkpoint whose weights the model has gone back to."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_owner": None, "_hook": None, "_began": False, "_written": None}

    @property
    def run(self) -> hub.Run | None:
        """The run, once it has opened."""
        return self._lifecycle.run

    @property
    def tracker(self) -> hub.Run:
        """The run, which this opens if need be."""
        return self._open()

    def start(self) -> None:
        if self._began and self._started:
            self.finish()
        call = private.init_call()
        found = places(call.project, call.accelerator and call.accelerator.logging_dir)
        found = {name: place for name, place in found.items() if name in self._replaced.values()}
        arguments = merge(self._arguments, call.init_kwargs or {}, self.answers_to, found)
        if (own := arguments.get("report_to")) is not None:
            named = [name for name in self._routed if name != "hub"]
            arguments["report_to"] = [*(own if isinstance(own, list | tuple) else [own]), *named]
        elif self._routed:
            arguments["report_to"] = self._routed
        if not self._began:
            self._lifecycle.start_over(**arguments)
            self._lifecycle.check()
            if self._saved is None:
                self._last = self._highest = None
        self._project, self._started = call.project, True
        stand_in(self._replaced, self._lend)
        if (accelerator := call.accelerator) is not None:
            self.connect(accelerator)
            # Each `init_trackers` adds the same object once more, and each would be logged to.
            repeats = [index for index, each in enumerate(accelerator.trackers) if each is self]
            for index in reversed(repeats[1:]):
                del accelerator.trackers[index]
            self._hook = self._hook or loop.before_updates(accelerator, self._updating)

    def store_init_configuration(self, values: Any) -> None:
        if self._began:
            self._open().log_params(values)
        elif values is not None:
            self._config.append(read_config(values))

    def log(self, values: Mapping[str, Any], step: int | None = None, **kwargs: Any) -> None:
        """Log under the keys as given. Without ``step``, it is one more than the last."""
        self.log_row(values, step)

    def log_row(
        self,
        values: Mapping[str, Any],
        step: int | None,
        *,
        already_in: Iterable[str] = (),
        commit: bool = True,
    ) -> None:
        """``already_in`` names trackers that the caller serves. ``commit`` is as in W&B."""
        if self._only_evaluates and not loop.hides_updates(self._accelerator) and step is None:
            step = self._highest
        if self._only_evaluates and (step is None or step > (self._highest or 0)):
            self._begin()
        self._open()
        # Many loops save a step before they log it. That row belongs to the checkpoint.
        belongs, self._update_unlogged = self._update_unlogged, False
        if not belongs:
            self._notice_checkpoint()
        if step is None:
            step = 0 if self._last is None else self._last + (not self._row_is_open)
        with self._lifecycle.already_in([self._replaced.get(n, n) for n in already_in]):
            self._lifecycle.log(values, step, section=None)
        self._last, self._row_is_open = int(step), not commit
        if self._highest is None or self._last > self._highest:
            self._highest = self._last
            if self._written and self._written.is_dir():
                loop.write_state(self._written, self.state_dict())
            if self._began:
                self._honour(self._lifecycle.step_end(self._highest))
        elif self._lifecycle.state:
            self._lifecycle.state.step = self._highest
        self._notice_checkpoint()

    def log_images(self, values: Mapping[str, Any], step: int | None = None, **kwargs: Any) -> None:
        """Each value is an image, a list or a batch. Several become ``key/0``, ``key/1``, ..."""
        run = self._open()
        batched = str(kwargs.get("dataformats", "")).startswith("N")
        for key, value in values.items():
            if isinstance(value, list | tuple) or batched or getattr(value, "ndim", 0) == 4:
                for index, image in enumerate(value):
                    run.log_image(f"{key}/{index}", image, step)
            else:
                run.log_image(key, value, step)

    def log_table(
        self,
        table_name: str,
        columns: list[str] | None = None,
        data: list[list[Any]] | None = None,
        dataframe: Any = None,
        step: int | None = None,
        **kwargs: Any,
    ) -> None:
        """Log the rows in ``data``, or a DataFrame. Cells may be images."""
        if dataframe is not None:
            self._open().log_table(table_name, dataframe, step)
        elif data is not None:
            self._open().log_table(table_name, data, step, columns=columns)
        else:
            raise hub.UsageError(f"The table {table_name!r} needs data or a dataframe.")

    def finish(self, status: hub.Status | None = None) -> None:
        """End the run, unless it is the user's own. ``end_training`` calls this."""
        if self._started:
            stand_in(self._replaced, None)
        if (self._only_evaluates or self._trained_in_child) and self._started:
            self._open()
        elif self._started or self._began:
            self._open()
            self._notice_checkpoint()
            error = sys.exc_info()[1]  # `end_training` often stands in a `finally`.
            if error is None or (isinstance(error, SystemExit) and not error.code):
                save = partial(loop.save_model, self._accelerator)
                self._lifecycle.end(save, model_step=self._model_step)
            elif status is None:
                self._lifecycle.fail(error)
        self._lifecycle.finish(status)
        if self._stopping and self._accelerator and private.trigger_is_unread(self._accelerator):
            warn("A callback asked to stop, but the loop did not call check_trigger().")
        if self._hook:
            self._hook = self._hook.remove()
        self._reset()

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint carries. ``register_for_checkpointing`` takes a tracker too."""
        if self._started:
            self._open()
        identity = self._saved if self._saved and not self._began else self._lifecycle.identity()
        return {"run": dict(identity), "step": self._highest}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on with the checkpoint's run. Once training is under way, it only lends weights."""
        if not (saved := state.get("run")):
            return
        self._notice_checkpoint()
        own = self._began and self._lifecycle.identity().get("id") == saved.get("id")
        if not (self._updated or (own and self._highest is not None)):
            if not self._lent:
                self._saved, self._began = saved, False
            self._last = self._highest = state.get("step")
        elif own:
            self._model_step = state.get("step")

    def connect(self, accelerator: Any) -> None:
        """Follow ``save_state`` and ``load_state`` from now on. ``init_trackers`` does this too."""
        if self._accelerator is not accelerator:
            self._owner = weakref.ref(accelerator)
            accelerator.register_save_state_pre_hook(self._saving)
            accelerator.register_load_state_pre_hook(self._loading)

    def stand_in_for(self, report_to: list[str], built_ins: list[str]) -> None:
        """Report to what ``log_with`` has named, in the place of these built-ins."""
        self._routed, self._replaced = report_to, {name: main_name(name) for name in built_ins}

    def options(self, init_kwargs: Mapping[str, Any], built_ins: list[str]) -> dict[str, Any]:
        """The trackers' options, if this took the place of these built-ins."""
        return dict(merge(self._arguments, init_kwargs, built_ins.__contains__, {})["options"])

    def answers_to(self, name: str) -> bool:
        """Whether this has taken the place of the tracker ``name``."""
        of_all = "all" in self._routed and f"-{name}" not in self._routed
        return name in self._routed or (of_all and not route([name], [name]).built_in)

    def native_run(self, name: str) -> Any:
        """The SDK's own run or writer for the tracker ``name``, if the run reports to it."""
        name = self._replaced.get(name, name)
        return native_run(self._lend(), name) if name in self._open().trackers else None

    @property
    def _accelerator(self) -> Any:
        return self._owner and self._owner()

    @property
    def _only_evaluates(self) -> bool:
        """A checkpoint is loaded, but its run's later steps stay until training goes on."""
        return bool(self._saved) and not self._began

    @property
    def _trained_in_child(self) -> bool:
        return self._started and not self._began and self._lifecycle.trained_id is not None

    def _open(self) -> hub.Run:
        if self._only_evaluates:
            return self._lifecycle.attach(self._setup, saved=self._saved)
        if not (self._began or self._trained_in_child) and (self._started or self.run is None):
            # A loop that resumes by `id` alone may be at any step, so nothing is abandoned.
            self._lifecycle.attach(self._setup)
            self._config = []
            self._begin()
        return self._lifecycle.attach(self._setup)

    def _lend(self) -> hub.Run:
        """The run, for an SDK to open too. It stays this one until ``finish``."""
        self._open()
        if self._only_evaluates:  # Training may yet follow, or not: nothing is abandoned.
            self._begin(max(self._lifecycle.step, self._highest or 0))
        self._lent = self._began
        return self._open()

    def _begin(self, step: int | None = None) -> None:
        step = step or self._highest or 0
        requests = self._lifecycle.begin(self._setup(), step=step, saved=self._saved)
        self._began = True
        self._honour(requests)

    def _setup(self) -> Setup:
        setup = Setup(project=self._project, config=self._config)
        if accelerator := self._accelerator:
            setup.model = loop.model_of(accelerator)
            setup.output_dir, setup.log_dir = accelerator.project_dir, accelerator.logging_dir
            setup.chosen_dir = accelerator.project_dir
            setup.rank = accelerator.process_index if accelerator.num_processes > 1 else None
        return setup

    def _updating(self) -> None:
        if self._only_evaluates:
            self._begin()
        self._open()
        self._model_step = None
        self._notice_checkpoint()
        if not self._updated and self._lifecycle.state:  # It may have been prepared since.
            self._lifecycle.state.model = loop.model_of(self._accelerator)
        self._updated = self._update_unlogged = True
        self._lifecycle.gradients_ready((self._highest or 0) + 1)

    def _saving(self, models: Any, weights: Any, folder: str) -> None:
        self._notice_checkpoint()
        if (state := self.state_dict())["run"]:
            loop.write_state(Path(folder), state)
        if self._began:
            self._written = Path(folder).absolute()

    def _loading(self, models: Any, folder: str) -> None:
        self.load_state_dict(loop.read_state(Path(folder)))

    def _notice_checkpoint(self) -> None:
        """accelerate has a hook only before it saves, so this waits for the next event."""
        if (folder := self._written) is not None:
            self._written = None
            ranks = self._accelerator.num_processes if self._accelerator else 1
            wait = partial(self._rank_files.wait, folder, private.RANDOM_STATE, ranks)
            self._honour(self._lifecycle.checkpoint_saved(folder, wait=wait))

    def _honour(self, requests: hub.Request) -> None:
        if hub.Request.STOP in requests and (accelerator := self._accelerator):
            self._stopping = True
            accelerator.set_trigger()
