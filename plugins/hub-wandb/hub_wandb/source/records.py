"""What the records of a ``.wandb`` file say, as plain data."""

from typing import Any, Literal

from msgspec import Struct

Changes = list[tuple[tuple[str, ...], Any]]
"""Values, each with the keys that lead to it."""


class Description(Struct, kw_only=True):
    """Opens a file, and comes again when the script changes the run's name, tags or the like."""

    id: str
    entity: str = ""
    project: str = ""
    name: str = ""
    group: str = ""
    job_type: str = ""
    notes: str = ""
    tags: list[str] = []
    start: float = 0
    offline: bool = False
    resumes: bool = False
    rewinds_to: float | None = None
    commit: str = ""
    remote: str = ""
    config: Changes = []


class Row(Struct):
    values: Changes


class ConfigChange(Struct):
    values: Changes


class SummaryChange(Struct):
    """Without what the SDK has only copied from a row."""

    values: Changes
    removed: list[tuple[str, ...]]


class Axis(Struct):
    """From ``define_metric``."""

    name: str
    step_metric: str


class GivesSteps(Struct):
    """The script has passed ``step=`` to ``log``."""


class Sample(Struct):
    """System metrics, by the keys that W&B's charts have."""

    time: float
    values: dict[str, Any]
    unnamed: int = 0
    """How many further figures it has."""


class Output(Struct):
    """What one write to a stream gave, which may be part of a line."""

    stream: Literal["stdout", "stderr"]
    time: float
    text: str


class Metadata(Struct):
    """With the keys of ``wandb-metadata.json``."""

    values: dict[str, Any]


class Entry(Struct):
    """A file of an artifact."""

    digest: str
    local_path: str
    is_reference: bool


class LoggedArtifact(Struct, kw_only=True):
    client_id: str
    name: str
    type: str
    aliases: list[str]
    metadata: Any
    entries: dict[str, Entry] | None
    """``None`` if they were too many for the record."""


class Exit(Struct):
    code: int


class Other(Struct):
    """Something that hub has no place for, in the plural."""

    what: str


Content = (
    Description
    | Row
    | ConfigChange
    | SummaryChange
    | Axis
    | GivesSteps
    | Sample
    | Output
    | Metadata
    | LoggedArtifact
    | Exit
    | Other
)


def put(tree: dict[str, Any], changes: Changes) -> dict[str, Any]:
    """Apply changes to nested dicts."""
    for path, value in changes:
        branch = tree
        for key in path[:-1]:
            if not isinstance(branch.get(key), dict):
                branch[key] = {}
            branch = branch[key]
        branch[path[-1]] = value
    return tree
