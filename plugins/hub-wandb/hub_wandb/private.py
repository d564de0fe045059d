"""All uses of the SDK's private names, and of the settings that it calls internal (``x_``)."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hub.plugins import private_api

_LONGEST_PAUSE = 8.0
"""Between the SDK's tries. With its own 60 s, a run could end before it noticed an outage's end."""
_TRIES = 100_000

_RUN_QUERY = """
query HubStoredRun($project: String, $entity: String, $name: String!, $tail: Boolean!) {
  model(name: $project, entityName: $entity) {
    bucket(name: $name, missingOk: true) {
      summaryMetrics
      historyLineCount
      historyTail @include(if: $tail)
    }
  }
}
"""
"""Fields that the SDK asks for when it resumes. ``Api.run`` would fetch the whole config too."""

_LABELS_QUERY = """
query HubRunLabels($project: String, $entity: String, $name: String!) {
  model(name: $project, entityName: $entity) {
    bucket(name: $name, missingOk: true) { id tags }
  }
}
"""
_LABELS_MUTATION = """
mutation HubSetLabels($id: String!, $displayName: String, $tags: [String!]) {
  upsertBucket(input: {id: $id, displayName: $displayName, tags: $tags}) { bucket { id } }
}
"""
"""A part of what ``Run.update`` of the public API sends. That writes config and summary too."""


@private_api("wandb")
def sdk_settings(chosen: Mapping[str, Any]) -> Any:
    """``wandb.Settings``, without the values that are ``None``."""
    import wandb

    if unknown := chosen.keys() - wandb.Settings.model_fields.keys():
        raise KeyError(", ".join(sorted(unknown)))
    return wandb.Settings(**{name: value for name, value in chosen.items() if value is not None})


def offline_settings(*, flush_seconds: float) -> dict[str, Any]:
    return {"x_transaction_log_flush_interval": flush_seconds, "x_skip_transaction_log": False}


def online_settings() -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    for client in ("file_stream", "file_transfer", "graphql"):
        chosen[f"x_{client}_retry_wait_max_seconds"] = _LONGEST_PAUSE
        chosen[f"x_{client}_retry_max"] = _TRIES
    return chosen


def ending_settings(*, leaves_open: bool) -> dict[str, Any]:
    return {"x_update_finish_state": not leaves_open}


def process_settings(
    executable: str | None, *, describe: bool, watch: int | None
) -> dict[str, Any]:
    """Whether to ``describe`` this machine and its packages, and the pid for the system charts."""
    chosen: dict[str, Any] = {"x_executable": executable}
    chosen |= {"x_stats_pid": watch} if watch else {"x_disable_stats": True}
    if not describe:
        chosen |= {"x_disable_meta": True, "x_disable_machine_info": True}
        chosen |= {"x_save_requirements": False}
    return chosen


@private_api("wandb")
def start_service() -> int:
    """Start the process that does the SDK's writing and uploading. Returns its pid."""
    import wandb

    return int(wandb.setup().ensure_service()._proc._process.pid)


@private_api("wandb")
def api_failure() -> type[Exception]:
    """What a request through the service raises. It is no ``wandb.Error``."""
    from wandb.sdk.lib.service.service_connection import WandbApiFailedError

    failure: type[Exception] = WandbApiFailedError
    return failure


class StoredRun(NamedTuple):
    rows: int
    summary: dict[str, Any]
    last_row: dict[str, Any]


@private_api("wandb")
def stored_run(api: Any, entity: str | None, project: str, id: str, *, tail: bool) -> StoredRun:
    """What the server has of a run. The last row is left out unless ``tail`` is set."""
    given = {"entity": entity, "project": project, "name": id, "tail": tail}
    model = api._service_api.execute_graphql(_RUN_QUERY, given)["model"]
    if not (run := model and model["bucket"]):
        return StoredRun(0, {}, {})
    last_rows = (json.loads(run["historyTail"] or "[]") if tail else None) or ["{}"]
    summary = json.loads(run["summaryMetrics"] or "{}") or {}
    return StoredRun(run["historyLineCount"] or 0, summary, json.loads(last_rows[-1]))


@private_api("wandb")
def tags_of(api: Any, entity: str | None, project: str, id: str) -> tuple[str, list[str]] | None:
    """The server's key for a run, and its tags."""
    given = {"entity": entity, "project": project, "name": id}
    model = api._service_api.execute_graphql(_LABELS_QUERY, given)["model"]
    run = model and model["bucket"]
    return (run["id"], run["tags"] or []) if run else None


@private_api("wandb")
def set_labels(api: Any, key: str, name: str | None, tags: list[str]) -> None:
    given = {"id": key, "tags": tags} | ({"displayName": name} if name else {})
    api._service_api.execute_graphql(_LABELS_MUTATION, given)


class Record:
    """A record of a ``.wandb`` file."""

    @private_api("wandb")
    def __init__(self, data: bytes) -> None:
        from wandb.proto import wandb_internal_pb2

        record = wandb_internal_pb2.Record.FromString(data)
        kind = record.WhichOneof("record_type")
        self.is_exit = kind == "exit"
        self.run = (record.run.entity, record.run.project) if kind == "run" else None
        """The entity and the project, in the record that opens a run."""
        self.name: str = record.run.display_name
        self.tags: list[str] = list(record.run.tags)
        self.exit_code: int | None = None if record.exit.not_complete else record.exit.exit_code
        self._row, self._summary = record.history.item, record.summary.update

    @private_api("wandb")
    def values(self, *, row_key: str, summary_key: str) -> list[str]:
        """What it has under these keys, if it is a row or a change of the summary."""
        return [
            item.value_json or item.text
            for items, key in ((self._row, row_key), (self._summary, summary_key))
            for item in items
            if (item.key or "".join(item.nested_key)) == key
        ]


class UploadFailure(NamedTuple):
    what: Literal["rows", "config", "files"]
    status: int | None
    message: str


def upload_failure(line: bytes) -> UploadFailure | None:
    """What a line of the service's log says of a failed upload. No call of the SDK reports one."""
    try:
        entry = json.loads(line)
    except ValueError:
        return None
    message = entry.get("msg", "")
    if message in ("api: HTTP error", "api: retrying HTTP error"):
        if entry.get("url", "").endswith("/file_stream"):
            return UploadFailure("rows", entry.get("status"), entry.get("body", ""))
    elif message.startswith("filestream: fatal error"):
        return UploadFailure("rows", None, message)
    elif message.startswith("runupserter: failed to upload"):
        return UploadFailure("config", None, entry.get("error", ""))
    elif message.startswith("runfiles: CreateRunFiles returned error") or (
        message.startswith("file transfer: upload") and "Name: media" in entry.get("task", "")
    ):
        return UploadFailure("files", None, message)
    return None


@private_api("wandb")
def is_finished(native: Any) -> bool:
    return bool(native._is_finished)


@private_api("wandb")
def own_service() -> int | None:
    """The pid of the running service, unless another process has started it."""
    import wandb

    process = wandb.setup().ensure_service()._proc
    return process and int(process._process.pid)


@private_api("wandb")
def active_runs() -> list[Any]:
    """Those that this process has started or attached to. Disabled ones are not among them."""
    from wandb.sdk import wandb_setup

    setup = wandb_setup._singleton
    return list(setup._active_runs) if setup and setup._pid == os.getpid() else []


@private_api("wandb")
def intercept_rows(native: Any, replacement: Callable[..., None]) -> Callable[..., None]:
    """Have the run's ``log`` call ``replacement(data, step, commit)``. Returns the original.

    ``log`` itself cannot be replaced: ``wandb.log`` and others hold the bound method already.
    """
    original: Callable[..., None] = native._partial_history_callback
    native._partial_history_callback = replacement
    return original


@private_api("wandb")
def send_config(native: Any, entries: dict[str, Any]) -> None:
    """As ``config.update``, past the config object."""
    native._config_callback(data=entries)


@private_api("wandb")
def forget_config_key(config: Any, key: str) -> None:
    config._items.pop(key, None)


@private_api("wandb")
def amend_summary(native: Any, amend: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Pass the run's summary through ``amend`` whenever it is read."""
    fields = vars(native.summary)
    read = fields["_get_current_summary_callback"]
    fields["_get_current_summary_callback"] = lambda: amend(read())


@private_api("wandb")
def encoded_row(native: Any, data: Mapping[str, Any]) -> dict[str, Any]:
    """Saves a row's media, as ``log`` does. The result is plain, and can be logged later."""
    from wandb.sdk.data_types.utils import history_dict_to_json
    from wandb.util import json_dumps_safer_history

    row = native._serialize_custom_charts(dict(data))
    row = history_dict_to_json(native, row, step=native._local_step, ignore_copy_err=True)
    return dict(json.loads(json_dumps_safer_history(row)))


class Seams(NamedTuple):
    """Where the SDK's public calls meet, each as an owner and the name of its function."""

    started: list[tuple[Any, str]]
    logged: tuple[Any, str]
    finishing: tuple[Any, str]
    logging_artifact: tuple[Any, str]
    checking_config_value: tuple[Any, str]
    config_updated: tuple[Any, str]
    summary_updated: tuple[Any, str]
    found_tensorboard: tuple[Any, str]
    globals_unset: tuple[Any, str]
    disabled_run: Any
    disabled_summary: Any


@private_api("wandb")
def seams() -> Seams:
    from wandb import Config, Run
    from wandb.sdk.lib import disabled, module, noop_run
    from wandb.sdk.wandb_init import _WandbInit

    found = Seams(
        started=[(_WandbInit, "init"), (_WandbInit, "make_disabled_run")],
        logged=(Run, "_log"),
        finishing=(Run, "_finish"),
        logging_artifact=(Run, "_log_artifact"),
        checking_config_value=(Config, "_sanitize"),
        config_updated=(Config, "_update"),
        summary_updated=(Run, "_summary_update_callback"),
        found_tensorboard=(Run, "_tensorboard_callback"),
        globals_unset=(module, "unset_globals"),
        disabled_run=noop_run.NoopRun,
        disabled_summary=disabled.SummaryDisabled,
    )
    for owner, name in (*found.started, *(each for each in found if isinstance(each, tuple))):
        getattr(owner, name)
    return found


@private_api("wandb")
def is_attached(native: Any) -> bool:
    """Whether another process started the run."""
    return bool(native._init_pid != os.getpid())


@private_api("wandb")
def media_file(media: Any) -> tuple[Path | None, str | None]:
    """The file of a media object, unless it only has a URL, and its caption."""
    path = media._path
    return Path(path) if path and os.path.isfile(path) else None, media._caption


@private_api("wandb")
def media_base() -> type:
    from wandb.sdk.data_types.base_types.media import Media

    base: type = Media
    return base


@private_api("wandb")
def continue_table(table: Any, number: int, earlier: list[str]) -> None:
    """Make a new incremental table the next piece of one whose earlier pieces have these URLs."""
    table._increment_num, table._previous_increments_paths = number, list(earlier)


@private_api("wandb")
def table_pieces(table: Any) -> tuple[int, list[str]]:
    """What ``continue_table`` needs to go on from a table that has been logged."""
    own = list(filter(None, [table._get_artifact_entry_ref_url()]))
    if table.log_mode != "INCREMENTAL":
        return 1, own
    return table._increment_num + 1, [*table._previous_increments_paths, *own]


@private_api("wandb")
def log_system(native: Any, values: Mapping[str, float], time: float) -> None:
    interface = native._interface
    stats = interface._make_stats(dict(values))
    stats.timestamp.FromMicroseconds(int(time * 1e6))
    interface._publish(interface._make_record(stats=stats))


@private_api("wandb")
def log_git(native: Any, commit: str, remote: str | None) -> None:
    native._settings.git_commit, native._settings.git_remote_url = commit, remote
    native._interface.publish_run(native)


@private_api("wandb")
def records_by_itself(settings: Any) -> set[str]:
    """The parts that the SDK records of a run with these settings, by hub's names."""
    parts = {
        "system": not settings.x_disable_stats,
        "console": settings.console != "off",
        "versions": settings.x_save_requirements,
        "diff": settings.save_code and not (settings.disable_git or settings.x_disable_meta),
    }
    return {part for part, recorded in parts.items() if recorded}
