"""Makes a new SQLite store, beside other jobs and scripts that want the same one.

MLflow builds a store in place, table by table, which survives neither a race nor a kill. So hub
builds a draft, and puts it there in one step if nobody else has begun. If someone has, hub waits.
"""

import contextlib
import glob
import os
import sqlite3
import time
from pathlib import Path

import hub
from hub.plugins import Lock, atomic_write, report_progress
from hub_mlflow.failures import distrust

QUIET_SECONDS = 30.0
"""A builder that writes nothing for so long has died or hangs, and is not waited for."""


def ensure_database(uri: str, *, trusted: bool = True) -> None:
    """Return once MLflow can open the store without getting in another builder's way."""
    from sqlalchemy import make_url

    url = make_url(uri)
    if "uri" in url.query and not trusted:
        raise distrust(f"{uri} does not plainly name a file")
    if url.database in (None, "", ":memory:") or "uri" in url.query:
        return
    database = Path(os.path.realpath(str(url.database)))
    try:
        if not trusted:
            _refuse_other_files(database)
        _build_or_wait(database)
    except OSError as error:
        raise hub.StopError(
            f"cannot create {database}: {error.strerror}. Choose another tracking_uri"
        ) from error
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise hub.RetryError(f"{database}: {error}") from error
        raise hub.StopError(f"{database}: {error}. Choose another tracking_uri") from error


def _refuse_other_files(database: Path) -> None:
    """A run's folder must not have a shell's profile made, or tables added to a browser's file."""
    if _is_blank(database):
        if database.suffix not in (".db", ".sqlite", ".sqlite3"):
            raise distrust(f"{database} is an odd name for a new store")
        return
    with contextlib.closing(sqlite3.connect(database)) as connection:
        if (names := _tables(connection)) and names.isdisjoint({"experiments", "runs"}):
            raise distrust(f"{database} is another program's database")


def _build_or_wait(database: Path) -> None:
    lock_path = database.with_name(f".{database.name}.lock")
    written, since = None, 0.0
    while not _is_built(database):
        if written != (written := _last_writes(database)):
            since = time.monotonic()
        abandoned = time.monotonic() - since > QUIET_SECONDS
        if not _is_blank(database):
            if abandoned:
                break
        elif abandoned:
            _build(database)
        else:
            database.parent.mkdir(parents=True, exist_ok=True)
            if (lock := Lock(lock_path)).acquire():  # It saves work; building is safe without it.
                try:
                    _remove(*_drafts(database))
                    _build(database)
                finally:
                    lock.release()
        report_progress()
        time.sleep(0.1)
    _remove(lock_path)


def _is_blank(database: Path) -> bool:
    return not (database.exists() and database.stat().st_size)


def _is_built(database: Path) -> bool:
    """MLflow makes the table of experiments first, and the default experiment last."""
    if _is_blank(database):
        return False
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.execute("BEGIN")  # A migration must not drop the table between the two reads.
        return "experiments" in _tables(connection) and bool(
            connection.execute("SELECT 1 FROM experiments LIMIT 1").fetchall()
        )


def _tables(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}


def _drafts(database: Path) -> list[Path]:
    return list(database.parent.glob(f".{glob.escape(database.name)}.draft-*"))


def _last_writes(database: Path) -> set[int]:
    times = set()
    for path in (database, *_drafts(database)):
        with contextlib.suppress(FileNotFoundError):
            times.add(path.stat().st_mtime_ns)
    return times


def _build(database: Path) -> None:
    from mlflow import MlflowClient
    from sqlalchemy import URL

    if not _is_blank(database):
        return
    existed = database.exists()
    draft = database.with_name(f".{database.name}.draft-{os.urandom(4).hex()}")
    try:
        MlflowClient(URL.create("sqlite", database=str(draft)).render_as_string())
        if existed:  # If it is still empty after these seconds, no script is building it.
            _fill(database, draft)
        else:
            _create(database, draft)
    finally:
        _remove(draft)


def _create(database: Path, draft: Path) -> None:
    """Make the database a copy of the draft, unless it exists by now."""
    with contextlib.suppress(FileExistsError):
        try:
            with atomic_write(database, overwrite=False) as file:
                file.write(draft.read_bytes())
        except OSError:  # Only where the folder has no hard links does this get any further.
            database.touch(exist_ok=False)
            _fill(database, draft)


def _fill(database: Path, draft: Path) -> None:
    """Copy the draft in, if the database is empty, under one lock that makes other users wait."""
    with contextlib.closing(sqlite3.connect(database, isolation_level=None)) as target:
        target.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
        if not _tables(target):
            with contextlib.closing(sqlite3.connect(draft)) as source:
                source.backup(target)


def _remove(*paths: Path) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            path.unlink()
