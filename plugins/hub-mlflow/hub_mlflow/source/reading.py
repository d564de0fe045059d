"""One MLflow run as hub's items."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace

import hub
from hub_mlflow import captured, translation
from hub_mlflow.limits import fit_key
from hub_mlflow.media import IMAGES_TAG
from hub_mlflow.runs import ENDS, GROUP_TAG, ID_TAG, PARENT_TAG, SCRIPT_TAG
from hub_mlflow.settings import store_of
from hub_mlflow.source.files import Entry, OnlyServedError, locate
from hub_mlflow.source.media import RunFiles, artifact
from hub_mlflow.source.rows import read_rows
from hub_mlflow.source.store import Store, StoredRun
from hub_mlflow.tables import TABLES_TAG

_MEDIA_TAGS = {TABLES_TAG, IMAGES_TAG}
_PLACED_TAGS = {
    *(translation.NAME_TAG, translation.NOTES_TAG, ID_TAG, GROUP_TAG, PARENT_TAG, SCRIPT_TAG),
    *_MEDIA_TAGS,
}
_VERSIONED = re.compile(r"(.+)\.v(\d{1,6})")


@dataclass
class Reading:
    """A ``SourceRun``'s handle."""

    store: Store
    run: StoredRun
    artifact_root: str | None = None
    image_keys: Mapping[str, str] | None = None
    with_files: bool = True

    def source_run(self) -> hub.SourceRun:
        run, labels = self.run, translation.from_tags(self.run.tags)
        parent, script = run.tags.get(PARENT_TAG), run.tags.get(SCRIPT_TAG)
        return hub.SourceRun(
            key=self._key(run.id),
            store=store_of(self.store.uri),
            name=labels.name or run.name or run.id,
            project=run.experiment,
            created=(run.start or 0) / 1000,
            ended=run.end / 1000 if run.end and run.status in ENDS else None,
            status=ENDS.get(run.status, "running"),
            group=run.tags.get(GROUP_TAG),
            parent=parent and self._key(parent),
            tags=labels.tags,
            notes=labels.notes,
            command=["python", script] if script else [],
            hub_id=run.tags.get(ID_TAG, run.id),  # The mirror gives a hub run MLflow's id.
            handle=self,
        )

    def items(self) -> Iterator[hub.SourceItem]:
        config, problem = {}, None
        try:
            config = self.files.config() if self.with_files else {}
        except Exception as error:  # A bucket's client may raise anything, and the rest is good.
            problem = error
        yield from self._params(config)
        if git := captured.from_git_tags(self.run.tags):
            yield git
        last_step = 0
        for item in read_rows(self.store.points(self.run)):
            if isinstance(item, list) and item:
                last_step = max(last_step, *(row.step for row in item))
            yield item
        if self.run.datasets:
            yield hub.LeftOut("datasets", self.run.datasets)
        try:
            if self.with_files and not problem:
                yield from self._file_items(last_step)
        except Exception as error:  # As above.
            problem = error
        if isinstance(problem, OnlyServedError):
            yield hub.LeftOut("folders of files, which an import from the server's URL would bring")
        elif problem:
            yield hub.Damage(f"Its files cannot be read: {' '.join(str(problem).split())}")

    @cached_property
    def files(self) -> RunFiles:
        found = locate(self.store, self.run.id, self.run.artifact_uri, self.artifact_root)
        return RunFiles(found, self.run.tags, self.image_keys)

    def _file_items(self, last_step: int) -> Iterator[hub.SourceItem]:
        files = self.files
        del self.files  # The handle outlives the reading.
        if not files.top and _MEDIA_TAGS & self.run.tags.keys():
            yield hub.Damage(f"Its images and tables are not in {self.run.artifact_uri}.")
        yield from files.items(last_step, by_hub=ID_TAG in self.run.tags)
        for model in self.store.models(self.run):
            found = locate(self.store, model.id, model.artifact_uri, self.artifact_root)
            whole = artifact(found, model.name, partial(found.walk, Entry("", True, None)), "")
            yield replace(whole, kind="model", aliases=[model.id])

    def _params(self, config: dict[str, Any]) -> Iterator[hub.Params]:
        """hub stores a changed one as ``KEY.v2``, and has in its ``config`` what did not fit."""
        stored, whole = self.store.params(self.run), set(map(fit_key, config))
        versions: dict[int, dict[str, Any]] = {1: self._tags()}
        for key, text in stored.items():
            later = _VERSIONED.fullmatch(key) if ID_TAG in self.run.tags else None
            name, version = (later[1], int(later[2])) if later and later[1] in stored else (key, 1)
            if name not in whole:
                versions.setdefault(version, {})[name] = translation.from_param(text)
        for values in (*map(versions.get, sorted(versions)), config):
            if values:
                yield hub.Params(time=0, values=values)

    def _tags(self) -> dict[str, Any]:
        """Those with a value that has no other place, also MLflow's own."""
        user = {"mlflow.user": self.run.user} if self.run.user not in (None, "", "unknown") else {}
        tags = user | self.run.tags
        has_git = captured.from_git_tags(self.run.tags) is not None
        placed = _PLACED_TAGS.union(captured.GIT_TAGS.values() if has_git else ())
        own = (key for key in tags if key.startswith(("mlflow.", "hub.")) and key not in placed)
        return translation.from_tags(tags).params | {f"tags/{key}": tags[key] for key in own}

    def _key(self, id: str) -> str:
        """A UUID is the same wherever the store moves. Azure ML's ids are names."""
        return id if re.fullmatch("[0-9a-f-]{32,36}", id) else f"{store_of(self.store.uri)} {id}"
