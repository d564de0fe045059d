"""The files of a run or a model. The store says where they are, and is not simply believed."""

import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import hub
from hub.plugins import read_within, within
from hub_mlflow import databricks, private
from hub_mlflow.settings import local_path
from hub_mlflow.source.store import Store

DEPTH = 64
_ID = re.compile("(m-)?[0-9a-f]{32}")
_BUCKET = re.compile(r"(s3|gs)://[\w.-]+/")
"""Their clients take the host from the user's settings. Others take it from the URI."""
_SERVED = "mlflow-artifacts:"


class Entry(NamedTuple):
    path: str
    is_dir: bool
    size: int | None


class OutOfReachError(hub.SourceError):
    """The files may well be whole, but hub does not go where they are."""


class OnlyServedError(OutOfReachError):
    """A server's database is read without the server, which alone knows where its files are."""


class Files:
    """Those below one artifact URI. This base has none."""

    def list(self, folder: str = "") -> list[Entry]:
        return []

    def copy(self, path: str, target: Path) -> None:
        raise hub.SourceError(f"there is no file {path}")

    def read(self, entry: Entry) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            self.copy(entry.path, Path(scratch, name := posixpath.basename(entry.path)))
            return read_within(Path(scratch), name)

    def walk(self, entry: Entry) -> Iterator[Entry]:
        """The files of a folder, or the file itself."""
        if not entry.is_dir:
            yield entry
        elif entry.path.count("/") >= DEPTH:
            raise hub.SourceError(f"its folders are over {DEPTH} deep")
        else:
            for each in self.list(entry.path):
                yield from self.walk(each)


class LocalFiles(Files):
    def __init__(self, root: Path) -> None:
        self._root = root

    def list(self, folder: str = "") -> list[Entry]:
        """A link counts as a file, and is read only if it stays within the folder."""
        entries = []
        for each in os.scandir(within(self._root, folder)):
            size = None if each.is_symlink() else each.stat().st_size
            is_dir = each.is_dir(follow_symlinks=False)
            entries.append(Entry(posixpath.join(folder, each.name), is_dir, size))
        return sorted(entries)

    def copy(self, path: str, target: Path) -> None:
        if not (source := within(self._root, path)).is_file():
            raise hub.SourceError(f"{path} is no plain file")
        shutil.copyfile(source, target)

    def read(self, entry: Entry) -> bytes:
        return read_within(self._root, entry.path)


class RemoteFiles(Files):
    def __init__(self, store: Store, uri: str) -> None:
        self._call = store.call
        self._repository: Any = store.call(partial(private.artifact_repository, uri, store.uri))

    def list(self, folder: str = "") -> list[Entry]:
        entries = []
        for each in self._call(partial(self._repository.list_artifacts, folder or None)):
            if (path := each.path.rstrip("/")) in (folder, "."):
                continue
            name = posixpath.basename(path)
            if path != posixpath.join(folder, name) or name in (".", "..") or "\\" in name:
                raise hub.SourceError(f"the name {path!r} leads out of its folder")
            entries.append(Entry(path, bool(each.is_dir), each.file_size))
        return sorted(entries)

    def copy(self, path: str, target: Path) -> None:
        self._call(partial(private.downloader(self._repository), path, str(target)))


def locate(store: Store, id: str, uri: str, trusted_root: str | None) -> Files:
    """``id`` is the run's or the model's. MLflow keeps their files in ``ID/artifacts``.

    Such a name, which nobody can guess, is what tells them from any other files of the user's.
    """
    parts = unquote(uri).replace("\\", "/").rstrip("/").split("/")
    is_plain = ".." not in parts and not re.search(r"[?#\\]", uri)
    is_named = trusted_root is not None and is_plain and _is_below(uri, trusted_root)
    is_own = parts[-2:] == [id, "artifacts"] and _ID.fullmatch(id) is not None
    if is_own and (moved := _beside(store, parts)):
        return _local(moved, id, trusted_root)
    if not uri:
        return Files()
    if (path := local_path(uri)) is not None and not uri.startswith("sqlite"):
        return _local(Path(store.folder or "", path), id, trusted_root)
    if uri.startswith(_SERVED) and not store.uri.startswith("http"):
        if store.folder and (store.folder / "mlartifacts").is_dir():
            return Files()
        raise OnlyServedError("only MLflow's server can give them. Import from its URL")
    if is_named or (is_plain and (_is_stores_own(store, uri) or (is_own and _BUCKET.match(uri)))):
        return RemoteFiles(store, uri)
    raise _distrust(uri)


def _beside(store: Store, parts: list[str]) -> Path | None:
    """A store that has moved still names its old place, and a server's names no place at all."""
    if store.folder is None:
        return None
    tail = parts[-4:] if parts[-3:-2] == ["models"] else parts[-3:]
    if ".." in tail:
        return None
    tops = store.folder, store.folder / "mlruns", store.folder / "mlartifacts"
    folders = (top.joinpath(*tail) for top in (*tops, store.folder.parent / "mlartifacts"))
    return next((each for each in folders if each.is_dir() and os.listdir(each)), None)


def _local(path: Path, id: str, trusted_root: str | None) -> Files:
    real = Path(os.path.realpath(path))
    root = trusted_root and local_path(trusted_root)
    is_named = root and real.is_relative_to(os.path.realpath(root))
    if not (is_named or (real.parts[-2:] == (id, "artifacts") and _ID.fullmatch(id))):
        raise _distrust(str(real))
    return LocalFiles(real) if real.is_dir() else Files()  # It is made with the first file.


def _is_stores_own(store: Store, uri: str) -> bool:
    """Whether a request for it goes to the tracking server itself."""
    if databricks.is_databricks(store.uri):
        return re.match(r"dbfs:/(?!/).*/artifacts/?\Z", uri) is not None
    server = urlsplit(store.uri)
    host = server.netloc.rpartition("@")[2]
    if server.scheme in ("http", "https") and uri.startswith(_SERVED):
        return urlsplit(uri).netloc in ("", host)
    return server.scheme in ("http", "https", "azureml") and _is_below(
        uri, f"{server.scheme}://{host}"
    )


def _is_below(uri: str, root: str) -> bool:
    return uri.startswith(f"{root.rstrip('/')}/")


def _distrust(location: str) -> OutOfReachError:
    return OutOfReachError(
        f"only the store says that they are in {location}. If you trust it, name that place or"
        " one above it with --option from.artifact_root=PLACE"
    )
