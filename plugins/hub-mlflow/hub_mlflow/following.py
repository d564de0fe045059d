"""Which of MLflow's runs the script is working on, and the hub run of each."""

import os
import threading
import time
from dataclasses import dataclass
from typing import Any

import hub
from hub.plugins import Mirror, MirroredRun, open_run
from hub_mlflow import private, translation
from hub_mlflow.runs import ENDS, ID_TAG, PARENT_TAG
from hub_mlflow.settings import absolute_uri, store_of


@dataclass
class _Followed:
    run: MirroredRun
    has_hub_run: bool = False
    ended_as: hub.Status | None = None
    """Set if it had ended already. Autolog adds a model's scores to such a run."""


class Following:
    """MLflow's calls name their run by its id, from any thread or process. This finds it.

    A run is followed from its creation. Any other is followed from its first data, unless it was
    over before the script began and has not been resumed: the script is then only editing it.
    """

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._runs: dict[str, _Followed] = {}
        self._old: set[str] = set()
        self._began = time.time()
        self._lock = threading.RLock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)

    def get(self, run_id: str) -> MirroredRun | None:
        """For what labels a run, which is no reason to follow it."""
        followed = self._runs.get(run_id)
        return followed.run if followed else None

    def for_data(self, client: Any, run_id: str) -> MirroredRun | None:
        if (followed := self._runs.get(run_id) or self._take_up(client, run_id)) is None:
            return None
        followed.has_hub_run = True
        return followed.run

    def for_params(self, client: Any, run_id: str) -> MirroredRun | None:
        """Params alone open no hub run yet."""
        followed = self._runs.get(run_id) or self._take_up(client, run_id)
        return followed.run if followed else None

    def created(self, client: Any, native: Any, name: str | None) -> None:
        """``name`` is the script's, where MLflow may have made one up."""
        with self._lock:
            parent_id = native.data.tags.get(PARENT_TAG)
            parent = self.for_data(client, parent_id) if parent_id else None
            self._end_late_runs(but=parent_id)
            followed = self._start(client, native, native.info.run_id, name, parent)
            followed.has_hub_run = parent is not None

    def opened_by_hub(self, run_id: str, run: hub.RunInfo, uri: str) -> None:
        with self._lock:
            if run_id not in self._runs:  # Otherwise hub is logging into the script's own.
                mirrored = self._mirror.start(store=store_of(uri), id=run.id, run=run)
                self._runs[run_id] = _Followed(mirrored, has_hub_run=True)

    def forget(self, run_id: str) -> None:
        self._runs.pop(run_id, None)

    def status_set(self, run_id: str, word: str, *, at_exit: bool) -> None:
        """At exit, MLflow calls a run finished whatever the script died of."""
        self._old.discard(run_id)
        if word in ENDS and (followed := self._runs.pop(run_id, None)):
            followed.run.finish(None if at_exit else ENDS[word])

    def _take_up(self, client: Any, run_id: str) -> _Followed | None:
        if run_id in self._old and not private.is_active(run_id):
            return None
        with self._lock:
            if followed := self._runs.get(run_id):  # Another thread was faster.
                return followed
            native = client.get_run(run_id)
            earlier = _status_in_hub(id := native.data.tags.get(ID_TAG, run_id))
            ended_as = ENDS.get(native.info.status)
            # A worker's `end_run` ends the run that its parent and the others still log to.
            in_use = earlier == "running" or (native.info.end_time or 0) >= self._began * 1000
            if ended_as and not in_use:
                self._old.add(run_id)
                return None
            self._end_late_runs()
            followed = self._start(client, native, id, None if earlier else native.info.run_name)
            if not earlier:
                params = native.data.params.items()
                followed.run.log_params({k: translation.from_param(v) for k, v in params})
            if ended_as:
                followed.ended_as = ended_as
                followed.run.release(ended_as)
            return followed

    def _start(
        self, client: Any, native: Any, id: str, name: str | None, parent: MirroredRun | None = None
    ) -> _Followed:
        info, labels = native.info, translation.from_tags(native.data.tags)
        uri = absolute_uri(client.tracking_uri)
        in_default = info.experiment_id == "0"
        mirrored = self._mirror.start(
            store=store_of(uri),
            options={"tracking_uri": uri, "run_id": info.run_id, "data_only": True},
            id=id,
            project=None if in_default else client.get_experiment(info.experiment_id).name,
            name=name,
            tags=labels.tags,
            notes=labels.notes,
            parent=parent,
            run=run.info if (run := open_run(id)) else None,
        )
        if labels.params:
            mirrored.log_params(labels.params)
        self._runs[info.run_id] = followed = _Followed(mirrored)
        return followed

    def _end_late_runs(self, but: str | None = None) -> None:
        for run_id, followed in list(self._runs.items()):
            if followed.ended_as and run_id != but and not private.is_active(run_id):
                del self._runs[run_id]
                followed.run.finish(followed.ended_as)

    def _forked(self) -> None:
        """A run that has no hub run yet is taken up anew, so that all workers meet in one."""
        self._lock = threading.RLock()
        self._runs = {id: each for id, each in self._runs.items() if each.has_hub_run}


def _status_in_hub(id: str) -> hub.Status | None:
    try:
        return hub.read_run(id).status
    except hub.HubError:
        return None
