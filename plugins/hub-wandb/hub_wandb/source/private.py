"""The source's uses of the SDK's private names: its records, its folders and two queries."""

import base64
import json
from collections.abc import Callable, Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from hub.plugins import private_api
from hub_wandb.source import records

_SAMPLE_COUNT = """
query HubSampleCount($project: String, $entity: String, $name: String!) {
  model(name: $project, entityName: $entity) { bucket(name: $name) { eventsLineCount } }
}
"""
_SERVER_ID = """
query ClientIDMapping($clientID: ID!) { clientIDMapping(clientID: $clientID) { serverID } }
"""
_NO_PLACE = {
    "alert": "alerts",
    "use_artifact": "links to artifacts that a run used",
    "preempting": "marks of preemption",
}
_HOST_FIGURES: dict[str, tuple[str, float]] = {
    "host.memory.used_ratio": ("memory_percent", 100),
    "host.memory.available_bytes": ("proc.memory.availableMB", 2**-20),
    "host.network.sent_bytes": ("network.sent", 1),
    "host.network.recv_bytes": ("network.recv", 1),
    "process.cpu_ratio": ("cpu", 100),
    "process.rss_bytes": ("proc.memory.rssMB", 2**-20),
    "process.memory_ratio": ("proc.memory.percent", 100),
    "process.threads": ("proc.cpu.threads", 1),
}
_ACCELERATOR_FIGURES: dict[str, tuple[str, float]] = {
    "utilization_ratio": ("gpu", 100),
    "memory_used_ratio": ("memoryAllocated", 100),
    "memory_used_bytes": ("memoryAllocatedBytes", 1),
    "temperature_c": ("temp", 1),
    "power_w": ("powerWatts", 1),
}
"""Fields of a typed sample, each with its chart's key and the factor to that chart's unit."""


@private_api("wandb")
def read_record(data: bytes, kinds: Collection[str] | None = None) -> records.Content | None:
    """``None`` for the SDK's own bookkeeping, and for what is not of the ``kinds``.

    Raises ``ValueError`` for a record that makes no sense.
    """
    parse, failure = _parser()
    try:
        record = parse(data)
        kind = record.WhichOneof("record_type")
        if kinds is not None and kind not in kinds:
            return None
        if read := _READERS.get(kind):
            return read(getattr(record, kind))
    except (failure, RecursionError) as error:
        raise ValueError(str(error)) from error
    return records.Other(_NO_PLACE[kind]) if kind in _NO_PLACE else None


@cache
def _parser() -> tuple[Callable[[bytes], Any], type[Exception]]:
    from google.protobuf.message import DecodeError
    from wandb.proto import wandb_internal_pb2

    return wandb_internal_pb2.Record.FromString, DecodeError


def _path(item: Any) -> tuple[str, ...]:
    return tuple(item.nested_key) or (item.key,)


def _changes(items: Iterable[Any]) -> records.Changes:
    return [(_path(item), json.loads(item.value_json)) for item in items]


def _seconds(stamp: Any) -> float:
    return float(stamp.seconds + stamp.nanos / 1e9)


def _description(run: Any) -> records.Description:
    return records.Description(
        id=run.run_id,
        entity=run.entity,
        project=run.project,
        name=run.display_name,
        group=run.run_group or run.sweep_id,
        job_type=run.job_type,
        notes=run.notes,
        tags=list(run.tags),
        start=_seconds(run.start_time),
        offline=run.telemetry.feature.offline,
        resumes=run.resume,
        rewinds_to=run.branch_point.value if run.branch_point.run == run.run_id else None,
        commit=run.git.commit,
        remote=run.git.remote_url,
        config=_changes(run.config.update),
    )


def _row(history: Any) -> records.Row:
    step = [(("_step",), history.step.num)] if history.HasField("step") else []
    return records.Row([*step, *((_path(item), _value(item)) for item in history.item)])


def _value(item: Any) -> Any:
    if text := item.value_json or item.json:
        return json.loads(text)
    typed = (name for name in ("number", "integer", "boolean", "text") if item.HasField(name))
    return next((getattr(item, name) for name in typed), None)


def _summary(summary: Any) -> records.SummaryChange:
    own = (item for item in summary.update if not item.latest_from_history)
    return records.SummaryChange(_changes(own), list(map(_path, summary.remove)))


def _axis(metric: Any) -> records.Axis | None:
    name, step_metric = metric.name or metric.glob_name, metric.step_metric
    return records.Axis(name, step_metric) if step_metric else None


def _sample(stats: Any) -> records.Sample:
    time, sample = _seconds(stats.timestamp) or _seconds(stats.sample.timestamp), stats.sample
    if stats.item:
        return records.Sample(time, {item.key: json.loads(item.value_json) for item in stats.item})
    host = _figures(sample.host, "host.") | _figures(sample.process, "process.")
    groups = [("", host, _HOST_FIGURES)]
    for each in sample.accelerators:
        groups.append((f"gpu.{each.index}.", _figures(each, ""), _ACCELERATOR_FIGURES))
    values = {
        prefix + name: figures[field] * factor
        for prefix, figures, known in groups
        for field, (name, factor) in known.items()
        if field in figures
    }
    return records.Sample(time, values, sum(len(group[1]) for group in groups) - len(values))


def _figures(message: Any, prefix: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for field, value in message.ListFields():
        if hasattr(value, "ListFields"):
            found |= _figures(value, f"{prefix}{field.name}.")
        elif isinstance(value, int | float) and field.name not in ("type", "index"):
            found[prefix + field.name] = value
    return found


def _output(output: Any, end: str = "") -> records.Output:
    text = output.line.removesuffix(end) + end
    is_stdout = output.output_type == output.STDOUT
    return records.Output("stdout" if is_stdout else "stderr", _seconds(output.timestamp), text)


def _metadata(environment: Any) -> records.Metadata:
    names = ("os", "python", "program", "executable")
    git = {"commit": environment.git.commit, "remote": environment.git.remote_url}
    values = {name: getattr(environment, name) for name in names}
    values |= {"args": list(environment.args), "git": git if git["commit"] else None}
    return records.Metadata({name: value for name, value in values.items() if value})


def _artifact(artifact: Any) -> records.LoggedArtifact:
    entries = {
        entry.path: records.Entry(entry.digest, entry.local_path, bool(entry.ref))
        for entry in artifact.manifest.contents
    }
    return records.LoggedArtifact(
        client_id=artifact.client_id,
        name=artifact.name,
        type=artifact.type,
        aliases=list(artifact.aliases),
        metadata=json.loads(artifact.metadata or "{}"),
        entries=None if artifact.manifest.manifest_file_path else entries,
    )


_READERS: dict[str, Callable[[Any], records.Content | None]] = {
    "run": _description,
    "history": _row,
    "config": lambda config: records.ConfigChange(_changes(config.update)),
    "summary": _summary,
    "metric": _axis,
    "telemetry": lambda used: records.GivesSteps() if used.feature.set_step_log else None,
    "stats": _sample,
    "output": lambda output: _output(output, end="\n"),
    "output_raw": _output,
    "output_logger": lambda out: records.Output("stdout", 0, out.line.removesuffix("\n") + "\n"),
    "environment": _metadata,
    "artifact": _artifact,
    "exit": lambda exit: None if exit.not_complete else records.Exit(exit.exit_code),
}


def stored_axes(raw_config: dict[str, Any]) -> list[records.Axis]:
    """A server has the ``define_metric`` calls in the config, under their fields' numbers."""
    metrics = (raw_config.get("_wandb") or {}).get("m") or []
    names = [str(each.get("1") or each.get("2") or "").replace("\\.", ".") for each in metrics]
    by_number = dict(enumerate(names, 1))
    axes = (each.get("4") or by_number.get(each.get("5")) for each in metrics)
    return [records.Axis(name, axis) for name, axis in zip(names, axes, strict=True) if axis]


@private_api("wandb")
def kept_copies(entry: records.Entry) -> list[Path]:
    """Where this user's SDK keeps an artifact's file: until it is uploaded, and afterwards."""
    from wandb import env

    digest, objects = base64.b64decode(entry.digest).hex(), Path(env.get_cache_dir(), "artifacts")
    return [
        Path(env.get_data_dir(), "artifacts", "staging", Path(entry.local_path).name),
        *(objects / "obj" / name / digest[:2] / digest[2:] for name in ("md5", "xxh128")),
    ]


@private_api("wandb")
def has_digest(path: Path, digest: str) -> bool:
    from wandb.sdk.lib import hashutil

    return any(of(path) == digest for of in (hashutil.md5_file_b64, hashutil.xxh128_file_b64))


@private_api("wandb")
def is_set_up() -> bool:
    """Whether this process has used the SDK, which then has a service or settings of its own."""
    from wandb.sdk import wandb_setup

    return wandb_setup._singleton is not None


@private_api("wandb")
def sample_count(api: Any, entity: str, project: str, id: str) -> int:
    given = {"entity": entity, "project": project, "name": id}
    run = api._service_api.execute_graphql(_SAMPLE_COUNT, given)["model"]["bucket"]
    return int(run["eventsLineCount"] or 0)


@private_api("wandb")
def server_id(api: Any, client_id: str) -> str | None:
    """A row names a table's artifact by the id that the SDK made up for it."""
    found = api._service_api.execute_graphql(_SERVER_ID, {"clientID": client_id})["clientIDMapping"]
    return str(found["serverID"]) if found else None
