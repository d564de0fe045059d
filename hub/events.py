"""What a journal holds: each class is one kind of line. ``docs/journal.md`` is the format.

A kind that users log is declared here and nowhere else. Name it in ``__all__``, give it the hook
``hub_log_KIND`` and a ``Run`` method; the codec, delivery and the summaries take the rest from it.
"""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct

from hub import limits

__all__ = [
    "Alert",
    "Artifact",
    "Audio",
    "Console",
    "Diff",
    "Event",
    "Git",
    "Histogram",
    "Html",
    "Image",
    "Metrics",
    "Params",
    "System",
    "Table",
    "Text",
    "Traceback",
    "Versions",
    "Video",
]

Status = Literal["running", "finished", "failed", "killed"]
AlertLevel = Literal["info", "warning", "error"]
Step = Annotated[int, Meta(ge=-limits.STEP, le=limits.STEP)]
Time = Annotated[float, Meta(ge=0, le=limits.TIME)]

Offsets = dict[str, int]
"""A place in a journal: for each segment, how many of its bytes lie before it."""

PartChoices = dict[str, bool | list[str]]
"""What ``capture=`` says of each part that it names: on, off, or exactly which trackers get it."""


class Event(Struct, tag_field="event", tag=str.lower, kw_only=True, omit_defaults=True):
    """Base of all events.

    ``segment`` and ``offset`` (where the event's line ends) are set on reading and not written.
    Together they identify an event for good, so a tracker can recognise a repeat by them. Under
    one ``segment``, a tracker gets events in the order of their offsets. To keep that true where
    events overtake each other, hub adds a suffix to the name, as in ``NAME.jsonl+text``.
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
    namespace: int | None = None
    """Linux's namespace of process ids: each container has its own."""
    heartbeat: float | None = None
    """While the process lives, its segment is touched this often, in seconds."""
    folder: str | None = None
    inode: int | None = None
    """With ``folder``, a digest of its path, tells the run's own folder from a copy."""
    resumed: bool = False
    from_step: Step | None = None
    command: list[str] = []
    cwd: str = ""
    mirrored: bool = False
    """A script's SDK opened it. Write into an open run of the script's only if options name it."""
    framework: str | None = None
    output_dir: str | None = None
    log_dir: str | None = None
    capture: PartChoices = {}
    source: str | None = None
    """The source and store that the attempt was imported from. The process is the importer."""


class End(Event, kw_only=True):
    """An attempt ended."""

    status: Status
    lost: int = 0
    """Events that never reached the journal."""


class Data(Event, kw_only=True):
    """Base of the kinds that users log and trackers take."""

    essential: ClassVar[bool] = False
    """Whether a tracker that cannot store this kind stops. Otherwise only the kind is held back."""

    origin: tuple[str, ...] = ()
    """Who has it already, and is not sent it. The first is ``came_from``, or else ``"hub"``."""

    @property
    def came_from(self) -> str | None:
        """The SDK that it was mirrored from, or its source. ``None`` if it was logged to hub."""
        return self.origin[0] if self.origin and self.origin[0] != "hub" else None

    @property
    def subject(self) -> str:
        """What messages and summaries call the event."""
        return str(getattr(self, "key", ""))

    @property
    def preview(self) -> str | None:
        """What a summary shows of the event: its text, or its file's path."""
        return self.path if isinstance(self, HasFile) else None


class Stepped(Data, kw_only=True):
    """Base of the events that belong to a step, and that a resume can therefore abandon."""

    step: Step


class Captured(Data, kw_only=True):
    """Base of what a run records by itself. A tracker gets such a kind only if it is chosen."""


class HasFile:
    """Base of the events that point at a file or folder. Their hook gets its ``path`` too."""

    __slots__ = ()
    path: str


class HasValues:
    """Base of the events that hold several keys. A tracker may take some and reject others."""

    __slots__ = ()
    values: dict[str, Any]


class Params(Data, HasValues, kw_only=True):
    """Config values: masked, flattened with ``/``, and otherwise of JSON's types."""

    essential = True

    values: dict[str, Any]


# Rows hold no cycles, and thousands that wait would set off the collector's pauses.
class Metrics(Stepped, HasValues, kw_only=True, gc=False):
    """The numbers of one ``log`` call. NaN and the infinities are real floats here."""

    essential = True

    values: dict[str, float]


class Text(Stepped, kw_only=True):
    """A text, from ``log_text`` or a string among the values of ``log``."""

    key: str
    value: str

    @property
    def preview(self) -> str:
        return self.value


class Image(Stepped, HasFile, kw_only=True):
    """An image file, at ``path`` relative to the run's folder."""

    key: str
    path: str
    caption: str | None = None


class Table(Stepped, HasFile, kw_only=True):
    """Rows in the file at ``path``, which ``hub.plugins.read_table`` reads.

    With ``append``, they follow the key's earlier rows, whose columns may differ. Otherwise they
    are the whole table at this step.
    """

    key: str
    path: str
    rows: int
    append: bool = False


class Audio(Stepped, HasFile, kw_only=True):
    """A WAV, FLAC, MP3 or Ogg file."""

    key: str
    path: str
    caption: str | None = None


class Video(Stepped, HasFile, kw_only=True):
    """An MP4, WebM or GIF file."""

    key: str
    path: str
    caption: str | None = None


class Html(Stepped, HasFile, kw_only=True):
    """A page, in UTF-8."""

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


class Artifact(Data, HasFile, kw_only=True):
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

    @property
    def subject(self) -> str:
        return self.name


class Alert(Data, kw_only=True):
    """Something that a person should know now. Trackers get it only from the live run.

    ``step`` is the last that was logged, if any. A resume from an earlier one leaves the alert.
    """

    step: Step | None = None
    title: str
    text: str = ""
    level: AlertLevel = "warning"

    @property
    def subject(self) -> str:
        return self.title

    @property
    def preview(self) -> str:
        return self.text


class System(Captured, HasValues, kw_only=True):
    """One sample of the machine's use, such as ``cpu/percent``. It has a time, and no step."""

    values: dict[str, float]


class Console(Captured, kw_only=True):
    """Whole lines that the process printed, each with its newline."""

    stream: Literal["stdout", "stderr"]
    text: str

    @property
    def subject(self) -> str:
        return self.stream


class Git(Captured, kw_only=True):
    """The state of the script's repository as an attempt began."""

    commit: str
    branch: str | None = None
    remote: str | None = None
    dirty: bool | None = False
    """Whether a tracked file had changed. ``None`` if git had not told by the attempt's end."""


class Diff(Captured, HasFile, kw_only=True):
    """What was not committed, as a patch."""

    path: str


class Versions(Captured, kw_only=True):
    """Python, the system and the installed packages as an attempt began."""

    python: str
    platform: str
    packages: dict[str, str]


class Traceback(Captured, kw_only=True):
    """The exception that ended an attempt."""

    type: str
    message: str
    text: str
    """As Python prints it."""
    rank: int = 0
    """Each rank that crashes records its own. The earliest is most likely the cause."""


class Edits(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """All that ``hub rename`` and ``hub tag`` have changed of a run. It overrules the script."""

    name: str | None = None
    added: list[str] = []
    removed: list[str] = []
    """Tags. The backend may never have had them."""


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
    edits: Edits = Edits()
    """``name`` and ``tags`` include them already."""


def kind_of(event: Event | type[Event]) -> str:
    """The kind's name in the journal, such as ``text``."""
    return str(event.__struct_config__.tag)


def hook_of(kind: str) -> str:
    """The tracker hook that takes a kind."""
    return f"hub_log_{kind}"


def _declared(base: type[Data]) -> list[type[Data]]:
    """The classes below ``base`` that are not bases themselves."""
    return [kind for child in base.__subclasses__() for kind in _declared(child)] or [base]


KINDS = {kind_of(kind): kind for kind in _declared(Data)}
"""Every kind that users log, by its name."""
