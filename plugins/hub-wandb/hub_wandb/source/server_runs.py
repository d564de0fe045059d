"""Lists a server's runs."""

import hashlib
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

from msgspec.structs import replace

import hub
from hub_wandb import account, names
from hub_wandb.positions import SUMMARY_KEY
from hub_wandb.settings import Settings
from hub_wandb.source.openings import hub_id
from hub_wandb.source.server import signed_in
from hub_wandb.source.server_run import find_run, read_run, seconds

_STATUSES: dict[str, hub.Status] = {
    "finished": "finished",
    "failed": "failed",
    "running": "running",
    "pending": "running",
    "preempting": "running",
}
"""Any other state, such as ``crashed``, is ``killed``."""


def list_runs(settings: Settings, wanted: hub.Wanted) -> Iterator[hub.SourceRun]:
    with signed_in(settings) as (api, _):
        if not settings.id:
            path = f"{settings.entity}/{settings.project}"
            runs = api.runs(path, _filters(wanted), lazy=False)
        elif not all(runs := [find_run(api, settings)]):
            raise hub.SourceError(f"{settings.entity}/{settings.project} has no run {settings.id}.")
        for run in runs:
            yield _describe(run, settings, None)


def find_copy(settings: Settings, hubs_column: str) -> hub.SourceRun | None:
    with signed_in(settings) as (api, _):
        run = find_run(api, settings)
        return run and _describe(run, settings, hubs_column)


def _describe(run: Any, settings: Settings, hubs_column: str | None) -> hub.SourceRun:
    server, summary = account.server_name(settings.base_url), run.summary_metrics
    described = run.name, run.tags, run.group, run.notes, run.config, summary
    version = repr((run.state, run.heartbeat_at, run.history_line_count, *described))
    own = replace(settings, entity=run.entity, id=run.id)
    return hub.SourceRun(
        key=f"{server}/{run.entity}/{run.project}/{run.id}",
        store=server,
        name=run.name or run.id,
        created=seconds(run.created_at),
        project=run.project,
        status=_STATUSES.get(run.state, "killed"),
        group=run.group or run.sweep_name,
        tags=[names.restored(tag) for tag in run.tags or ()],
        notes=run.notes,
        version=hashlib.blake2s(version.encode()).hexdigest(),
        hub_id=hub_id(run.id, summary.get(names.HUB_ID), is_hubs=SUMMARY_KEY in summary),
        handle=partial(read_run, own, hubs_column),
    )


def _filters(wanted: hub.Wanted) -> dict[str, Any]:
    """They may let more through than is wanted, and never less. The server's times are seconds."""
    conditions: list[dict[str, Any]] = []
    for operator, time, margin in (("$gte", wanted.since, -1), ("$lte", wanted.until, 1)):
        if time is not None:
            moment = datetime.fromtimestamp(time + margin, UTC).strftime("%Y-%m-%dT%H:%M:%S")
            conditions.append({"createdAt": {operator: moment}})
    if wanted.name and re.fullmatch(r"[\w*?./ -]+", wanted.name, re.ASCII):
        pattern = wanted.name.replace(".", r"\.").replace("*", ".*").replace("?", ".")
        # A run without a name goes by its id, which the server calls its name.
        fields = ("displayName", "name")
        conditions.append({"$or": [{field: {"$regex": f"^{pattern}$"}} for field in fields]})
    return {"$and": conditions} if conditions else {}
