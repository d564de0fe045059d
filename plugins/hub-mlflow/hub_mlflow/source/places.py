"""From a tracking URI or a path to the stores there."""

import contextlib
import re
from pathlib import Path
from urllib.parse import urlsplit

import hub
from hub.plugins import require
from hub_mlflow import databricks
from hub_mlflow.connection import Connection, refuse_hidden_host
from hub_mlflow.settings import SQLITE, Settings, absolute_uri, local_path
from hub_mlflow.source.file_store import FileStore, is_file_store
from hub_mlflow.source.server import ServerStore
from hub_mlflow.source.store import Store
from hub_mlflow.tracker import check_platform

_SQL = re.compile(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?:")
_PLATFORMS = ("azureml:", "arn:aws")
_SQLITE_HEADER = b"SQLite format 3\0"


def recognises(place: str) -> bool:
    if place.startswith(("http://", "https://")):
        return "wandb" not in "/".join(place.split("/")[2:4])
    if _SQL.match(place) or place.startswith(_PLATFORMS) or databricks.is_databricks(place):
        return True
    path = local_path(absolute_uri(place))
    return path is not None and any(
        each.is_dir() or _has_tables(each) for each in _stores_at(Path(path))
    )


def open_place(place: str) -> list[Store]:
    """A project's folder may have both an old ``mlruns`` and the ``mlflow.db`` that followed."""
    if place.startswith(("http://", "https://")):
        place = place.partition("#")[0]  # As copied from the browser.
    uri = absolute_uri(place)
    path = local_path(uri)
    if path is None or _SQL.match(uri):
        return [open_store(Settings(tracking_uri=uri), trusted=True)]
    if not Path(path).exists():
        raise hub.SourceError(f"There is no file or folder {path}.")
    if not (found := _stores_at(Path(path))):
        raise hub.SourceError(
            f"{path} is no store of MLflow's. Give the database, such as mlflow.db, or the whole"
            " mlruns folder of a file store. Beside a database, mlruns holds only artifacts."
        )
    return [FileStore(p) if p.is_dir() else _open_sqlite(f"{SQLITE}{p}", p) for p in found]


def open_store(settings: Settings, *, trusted: bool) -> Store:
    """``trusted`` says that the user named it, rather than a run's folder."""
    uri = settings.tracking_uri
    path = local_path(uri)
    if uri.startswith("sqlite"):
        return _open_sqlite(uri, Path(path or ""))
    if path is not None:
        return FileStore(Path(path))
    if _SQL.match(uri):
        from hub_mlflow.source.sql import SqlStore

        if not trusted:
            refuse_hidden_host(uri)
        return SqlStore(uri)
    if why := require("mlflow", "mlflow-skinny") or check_platform(uri):
        raise hub.SourceError(f"{uri} cannot be read: {why}")
    if uri.startswith("http") and not urlsplit(uri).hostname:
        raise hub.SourceError(f"{uri} names no host. Write it as http://localhost:5000.")
    return ServerStore(uri, Connection(settings, trusted=trusted))


def _open_sqlite(uri: str, file: Path) -> Store:
    from hub_mlflow.source.sql import SqlStore

    if not file.is_file():
        raise hub.SourceError(
            f"There is no file {file}. After sqlite: come three slashes, and then the path."
        )
    return SqlStore(uri, file.resolve())


def _stores_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if _is_sqlite(path) else []
    if is_file_store(path):
        return [path]
    old, new = path / "mlruns", path / "mlflow.db"
    return [old] * is_file_store(old) + [new] * _is_sqlite(new)


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _has_tables(file: Path) -> bool:
    import sqlite3

    query = "SELECT 1 FROM sqlite_master WHERE name = 'runs' AND sql LIKE '%run_uuid%'"
    uri = f"{file.as_uri()}?immutable=1"  # It waits for no lock, and makes no file.
    with (
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect(uri, uri=True)) as c,
    ):
        return bool(c.execute(query).fetchall())
    return False
