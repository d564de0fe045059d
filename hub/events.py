"""What a journal holds. Each class is one kind of line; ``docs/journal.md`` is the format."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from hub import limits

Status = Literal["running", "finished", "failed", "killed"]
Step = Annotated[int, Meta(ge=-limits.STEP, le=limits.STEP)]
Time = Annotated[float, Meta(ge=0, le=1e11)]

Offsets = dict[str, int]
"""A place in a journal: for each segment, how many of its bytes lie before it."""


class Event(Struct, tag_field="event", tag=str.lower, kw_only=True, omit_defaults=True):
    """Base of all events.

    ``segment`` and ``offset`` (where the event's line ends) are set on reading and not written.
    Together they identify an event for good, so a tracker can recognise a repeat by them.
    """

    time: Time
    segment: str = ""
    offset: int = 0


class Start(Event, kw_only=True):
    """An attempt began, owned by this process."""

    host: str
    pid: int
    process_start: float
    boot: str | None = None
    resumed: bool = False
    from_step: Step | None = None
    command: list[str] = []
    cwd: str = ""
    framework: str | None = None
    output_dir: str | None = None
    log_dir: str | None = None


class End(Event, kw_only=True):
    """An attempt ended."""

    status: Status


class Params(Event, kw_only=True):
    """Config values: masked, flattened with ``/``, and otherwise of JSON's types."""

    values: dict[str, Any]


class Stepped(Event, kw_only=True):
    """Base of the events that belong to a step, and that a resume can therefore abandon."""

    step: Step


class Metrics(Stepped, kw_only=True):
    """The numbers of one ``log`` call. NaN and the infinities are real floats here."""

    values: dict[str, float]


class Text(Stepped, kw_only=True):
    key: str
    value: str


class Image(Stepped, kw_only=True):
    """An image file, at ``path`` relative to the run's folder."""

    key: str
    path: str


class Histogram(Stepped, kw_only=True):
    """Finite values in bins: ``counts[i]`` of them lie between ``edges[i]`` and ``edges[i+1]``."""

    key: str
    edges: list[float]
    counts: list[int]
    min: float
    max: float
    sum: float
    sum_squares: float


class Artifact(Event, kw_only=True):
    """A file or folder.

    ``path`` is relative to the run's folder, or absolute if the file was not copied; ``modified``
    then says when it last changed. ``only`` limits it to some trackers.
    """

    name: str
    path: str
    size: int
    kind: str = "file"
    aliases: list[str] = []
    metadata: dict[str, Any] = {}
    modified: float | None = None
    only: list[str] | None = None


class RunInfo(Struct, kw_only=True, frozen=True):
    """What a tracker is told about a run."""

    id: str
    project: str
    name: str
    created: Time
    group: str | None = None
    parent: str | None = None
    """The parent's hub id."""
    tags: list[str] = []
    notes: str | None = None
    dir: str
    """The run's folder, absolute. It does not exist yet when a new run is prepared."""
    start: Start
    """The latest attempt: its host, process, masked command line and the trainer's folders."""
    resumed: bool = False
    """Whether the backend may know this run already, from here or from another machine."""
