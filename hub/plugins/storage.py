"""Files in a local folder, or at a URL that fsspec has a driver for.

An object store cannot append or rename, so a file there is changed in a local copy and uploaded
whole. fsspec is imported only when a URL is met.
"""

import contextlib
import io
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Literal, cast

from hub.errors import StopError
from hub.hookspecs.tracker import Unavailable
from hub.journal.disk import atomic_write
from hub.settings import absolute, is_url

# Not a chain, as in `simplecache::s3://`: a cache would hide what other writers have added.
_PLAIN_URL = re.compile(r"[a-z][a-z0-9+-]*://(?!.*::).*", re.IGNORECASE)
_GIVE_PLAIN = "Give one such as s3://bucket/runs"


def to_path(location: str | os.PathLike[str]) -> Path:
    """An absolute ``Path``, or for a URL a ``upath.UPath``, which has the same methods.

    A URL must be as ``absolute`` gives it, which is the form that ``hub sync`` checks for servers.
    """
    if is_url(location) and not isinstance(location, str | Path):
        return cast(Path, location)
    if not is_url(place := absolute(location)):
        return Path(place)
    if place != str(location) or not _PLAIN_URL.fullmatch(place):
        raise StopError(f"{location} is not a plain URL. {_GIVE_PLAIN}")
    from upath import UPath

    return cast(Path, UPath(place, use_listings_cache=False))  # Other processes write there too.


def check_storage(location: str | None) -> Unavailable | None:
    """For ``hub_check``: ``None`` unless this is a URL without a driver, which is not imported."""
    if not location or not is_url(place := absolute(location)):
        return None
    if not _PLAIN_URL.fullmatch(place):
        return Unavailable("its folder is not a plain URL", f"{_GIVE_PLAIN}.")
    from importlib.util import find_spec

    from fsspec.registry import known_implementations

    protocol = place.partition("://")[0]
    if (driver := known_implementations.get(protocol)) is None:
        remedy = "Install one, or give a local or mounted folder."
        return Unavailable(f"fsspec has no driver for {protocol}://", remedy)
    if find_spec(package := driver["class"].partition(".")[0]) is None:
        return Unavailable(f"{protocol}:// needs {package}", f"pip install {package}")
    return None


def is_in_memory(location: str) -> bool:
    """Whether a URL is of ``memory://``. Each process has its own, so write there ``inline``."""
    return location.startswith("memory://")


def names_in(folder: Path) -> list[str]:
    """The sorted names in a folder, or none if it is missing.

    A store's outage is raised, where ``exists`` and ``glob`` may report that nothing is there.
    """
    try:
        if not is_url(folder):
            return sorted(os.listdir(folder))
        fs, key = _driver(folder)
        found = {entry.rstrip("/") for entry in fs.ls(key, detail=False)} - {key.rstrip("/")}
        return sorted(PurePosixPath(entry).name for entry in found)
    except (FileNotFoundError, NotADirectoryError):
        return []


@contextlib.contextmanager
def updating(path: Path, mode: Literal["a+", "r+"] = "a+") -> Iterator[io.FileIO]:
    """A file, opened without a buffer. ``"a+"`` creates it and its folder.

    At a URL it is a copy, which is uploaded if the block has changed it.
    """
    if not is_url(path):
        if mode == "a+":
            path.parent.mkdir(parents=True, exist_ok=True)
        with io.FileIO(path, mode) as file:
            yield file
        return
    fs, key = _driver(path)
    with _scratch_file() as copy:
        try:
            fs.get_file(key, str(copy))
            os.utime(copy, (0, 0))
        except FileNotFoundError:
            if mode != "a+":
                raise
        with io.FileIO(copy, mode) as file:
            yield file
        if copy.stat().st_mtime:
            upload(copy, path)


@contextlib.contextmanager
def write_whole(path: Path, *, draft: str | None = None) -> Iterator[BinaryIO]:
    """``atomic_write`` for a local path or a URL. It creates the folder."""
    if not is_url(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path, draft=draft) as file:
            yield file
        return
    with _scratch_file() as copy:
        with copy.open("wb") as file:
            yield file
        upload(copy, path)


def upload(source: Path, target: Path) -> None:
    """Copy a local file to a URL. Missing folders are created, but never a bucket."""
    fs, key = _driver(target)
    try:
        fs.put_file(str(source), key)
    except FileNotFoundError:
        if not key.startswith("/"):  # Its first part is a bucket, whose name may be a typo.
            raise
        fs.makedirs(str(PurePosixPath(key).parent), exist_ok=True)
        fs.put_file(str(source), key)


def _driver(path: Any) -> tuple[Any, str]:
    """The file system of a ``UPath``, and its name for the path."""
    return path.fs, path.path


@contextlib.contextmanager
def _scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="hub-") as folder:
        yield Path(folder, "copy")
