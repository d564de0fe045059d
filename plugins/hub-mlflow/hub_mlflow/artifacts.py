"""Uploads files to a run's artifact store."""

import contextlib
import filecmp
import itertools
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import hub
from hub.plugins import files_in
from hub_mlflow import private
from hub_mlflow.connection import Connection
from hub_mlflow.failures import distrust
from hub_mlflow.settings import Settings

UPLOAD_TRIES = 6
_TO_ANY_HOST = ("http", "https", "ftp", "sftp", "hdfs", "viewfs", "r2", "b2", "azureml")
"""For these schemes, MLflow shows the user's credentials to whichever host the URI names."""


class Upload(NamedTuple):
    """A file that goes into ``folder``, or a folder whose contents do."""

    source: Path
    folder: str

    def files(self) -> dict[str, Path]:
        """Each file, by its path in the store."""
        if not self.source.is_dir():
            return {posixpath.join(self.folder, self.source.name): self.source}
        found = files_in(self.source)
        return {f"{self.folder}/{path.relative_to(self.source).as_posix()}": path for path in found}


@contextlib.contextmanager
def as_files(contents: Mapping[str, bytes | Path]) -> Iterator[list[Upload]]:
    """The uploads that give each content its path in the store."""
    with tempfile.TemporaryDirectory() as scratch:
        uploads = []
        for index, (path, content) in enumerate(contents.items()):
            folder, name = posixpath.split(path)
            (file := Path(scratch, str(index), name)).parent.mkdir()
            if isinstance(content, Path):
                shutil.copyfile(content, file)
            else:
                file.write_bytes(content)
            uploads.append(Upload(file, folder))
        yield uploads


class ArtifactStore:
    """One run's files. ``versions`` counts how often each name was stored where none overwrites."""

    def __init__(
        self, connection: Connection, native: Any, settings: Settings, versions: dict[str, int]
    ) -> None:
        self._connection = connection
        self._client = connection.client
        self._run = native.info
        self._settings = settings
        self._versions = versions
        self._failures = 0
        self.overwrites = not settings.azure

    def put_files(self, contents: Mapping[str, bytes | Path], name: str | None = None) -> None:
        """As ``put``, for contents by their paths in the store."""
        with as_files(contents) as uploads:
            self.put(uploads, name)

    def paths_in(self, folder: str) -> list[str]:
        with self._reading(folder):
            found = self._client.list_artifacts(self._run.run_id, folder)
        return [file.path for file in found if not file.is_dir]

    def read(self, path: str) -> bytes:
        with self._reading(path), tempfile.TemporaryDirectory() as scratch:
            stored = self._client.download_artifacts(self._run.run_id, path, scratch)
            return Path(stored).read_bytes()

    def put(self, uploads: Sequence[Upload], name: str | None = None) -> None:
        """Store things that belong together. What may be logged again has a ``name``."""
        files = {path: source for upload in uploads for path, source in upload.files().items()}
        if not self._connection.trusted:
            self._refuse_stray_store(list(files))
        with self._storing(sum(source.stat().st_size for source in files.values())):
            if self._settings.azure:
                self._put_beside(files, name)
                return
            for source, folder in uploads:
                log = self._client.log_artifacts if source.is_dir() else self._client.log_artifact
                log(self._run.run_id, str(source), folder or None)
                # MLflow does not follow a link to a folder.
                for file in sorted({*files_in(source)} - {source, *source.rglob("*")}):
                    place = posixpath.join(folder, file.parent.relative_to(source).as_posix())
                    self._client.log_artifact(self._run.run_id, str(file), place)

    def _put_beside(self, files: dict[str, Path], name: str | None) -> None:
        """Azure ML writes a path once, even if that upload broke off. Later ones go in ``vN/``."""
        last = self._versions.get(name or "", 0)
        # Several files never join an earlier version, lest two checkpoints be mixed.
        for version in itertools.count(last + 1 if len(files) > 1 else max(last, 1)):
            top = f"v{version}" if version > 1 else ""
            if all(
                self._put_new(source, path := posixpath.join(top, target))
                or (version > last and self._holds(source, path))
                for target, source in files.items()
            ):
                break
        if name:
            self._versions[name] = version

    def _put_new(self, source: Path, path: str) -> bool:
        """File by file, since Azure ML's client gives a whole folder only five minutes."""
        try:
            self._client.log_artifact(
                self._run.run_id, str(source), posixpath.dirname(path) or None
            )
        except Exception as error:  # Azure ML's client raises a bare one.
            if "already exists" not in str(error):
                raise
            return False
        return True

    def _holds(self, source: Path, path: str) -> bool:
        """Whether this very file is there, as after an upload whose answer was lost."""
        with tempfile.TemporaryDirectory() as scratch:
            try:
                stored = self._client.download_artifacts(self._run.run_id, path, scratch)
                return filecmp.cmp(source, stored, shallow=False)
            except Exception:  # A broken-off upload leaves a name with nothing behind it.
                return False

    def _refuse_stray_store(self, paths: Sequence[str]) -> None:
        """A store says where a run's files go, and a local one may have come with the run."""
        uri, settings = self._run.artifact_uri, self._settings
        if (folder := private.local_artifact_folder(uri)) is not None:
            top = Path(os.path.realpath(folder))
            usual = top.name == "artifacts" and re.fullmatch("[0-9a-f]{32}", top.parent.name)
            if not (usual and all((top / path).resolve().is_relative_to(top) for path in paths)):
                raise distrust(f"the store would have files written in or beyond {top}")
        elif urlsplit(uri).scheme in _TO_ANY_HOST and settings.is_local():
            named = settings.artifact_location
            if not (named and uri.startswith(f"{named}/")):
                raise distrust(f"only the store's file says that artifacts go to {uri}")

    def _reading(self, path: str) -> contextlib.AbstractContextManager[None]:
        if not self._connection.trusted:
            self._refuse_stray_store([path])
        return self._connection.calling()

    @contextlib.contextmanager
    def _storing(self, size: int) -> Iterator[None]:
        """A server that answers, yet fails at every upload, has a broken store and no outage."""
        try:
            with self._connection.calling(size):
                yield
        except hub.RetryError as error:
            if error.after is not None:
                raise
            failures, self._failures = self._failures + 1, 0
            with self._connection.calling():
                self._client.get_experiment(self._run.experiment_id)
            if failures == UPLOAD_TRIES:
                raise hub.StopError(f"{error}. Check the server's artifact store") from error
            self._failures = failures
            raise
        self._failures = 0
