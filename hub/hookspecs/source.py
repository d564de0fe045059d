"""Hooks of a source: a class named by an entry point in the group ``hub.sources``."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from hub.events import Data, Metrics, RunInfo, Status
from hub.hookspecs.markers import hookspec
from hub.hookspecs.tracker import Media, Unavailable


class SourceRun(Struct, kw_only=True, frozen=True):
    """A run that a source has found."""

    key: str
    """What the run is known by for good, also once it has grown or its files have moved.

    The hub id derives from it, so no other run of this source, anywhere, may have it.
    """
    store: str
    """Where it lies, as the tracker of the source's name would say in ``Prepared.store``."""
    name: str
    created: float
    project: str | None = None
    ended: float | None = None
    """Default: the time of its last event."""
    status: Status = "finished"
    group: str | None = None
    parent: str | None = None
    """The parent's ``key``."""
    tags: list[str] = []
    notes: str | None = None
    command: list[str] = []
    version: str | None = None
    """A run is not read again while this stays, as with its files' sizes. ``None`` never stays."""
    hub_id: str | None = None
    """If hub wrote the run. It is not imported next to its own journal."""
    writers: list[tuple[str, float]] = []
    """The folder of each of its files, and when that began. By these, hub knows a run that it has
    mirrored, if the SDK's files cannot name a ``hub_id``."""
    handle: Any = None
    """Whatever ``hub_read_run`` needs."""


class SourceMedia(Struct, frozen=True):
    """An image, table, audio, video or page. ``load`` is called only if it is new."""

    kind: str
    key: str
    step: int
    time: float
    load: Callable[[], Media]
    """Give a file as its bytes, such as ``hub.plugins.read_within`` reads. A text is no path."""
    rows: Callable[[], int | None] | None = None
    """Counts a table's rows for ``hub verify``, or gives ``None`` if that would cost too much."""
    grows: bool = False
    """The table grows in place, so its ``rows`` tell whether it is new, and not its step."""


class SourceArtifact(Struct, kw_only=True, frozen=True):
    """A file or folder. ``fetch`` is called only if artifacts are asked for, and it is new."""

    name: str
    time: float
    fetch: Callable[[Path], Path]
    """Puts it into an empty folder, without links, and returns its path there."""
    size: int | Callable[[], int | None] | None = None
    """If it is known, an artifact whose size has changed is fetched again. A function is called
    only for one that hub has already."""
    kind: str = "file"
    aliases: list[str] = []
    metadata: dict[str, Any] = {}


class SourceDiff(Struct, frozen=True):
    """The patch of what was not committed. ``load`` is called only if it is new."""

    time: float
    load: Callable[[], bytes]


class Restart(Struct, frozen=True):
    """Training went on from ``step``. What came before with a later step was abandoned."""

    step: int
    time: float


class LeftOut(Struct, frozen=True):
    """Something that hub has no place for. It is counted, and named in the report."""

    what: str
    """In the plural, such as ``"embeddings"``."""
    count: int = 1


class Damage(Struct, frozen=True):
    """A part of the run cannot be read. The report says so, and the rest is imported."""

    message: str


SourceFile = SourceMedia | SourceArtifact | SourceDiff
SourceItem = Data | list[Metrics] | SourceFile | Restart | LeftOut | Damage


class Wanted(Struct, kw_only=True, frozen=True):
    """The user's filters. hub applies them too, so a source uses them only to save work."""

    project: str | None = None
    """This and ``name`` are patterns, with ``*`` and ``?``."""
    name: str | None = None
    since: float | None = None
    until: float | None = None


class Copy(Struct, kw_only=True, frozen=True):
    """The backend's run that a tracker has filled, and what that backend is known to change."""

    run: SourceRun
    kinds: Collection[str] = ("metrics",)
    """Those that read back as themselves. ``hub verify`` names the others as not compared."""
    key: Callable[[str, str], str] | None = None
    """For a kind and a key, the key that ``hub_read_run`` gives back."""
    number: Callable[[float], float | None] | None = None
    """A metric's value as it reads back, or ``None`` if the backend cannot hold it."""
    points: Callable[[Metrics], Iterable[tuple[str, float]]] | None = None
    """The keys and values that a row reads back as, where ``key`` and ``number`` cannot say."""
    events: Callable[[Data], Iterable[Data]] | None = None
    """What an event other than params reads back as, before ``key`` and ``number`` apply."""
    params: Callable[[dict[str, Any]], Mapping[str, Any]] | None = None
    """The run's latest params as they read back. Values that are equal as text count as equal."""
    time_error: float | None = 0.001
    """Seconds by which a point's time may differ, or ``None`` if the backend has no times."""
    statuses: Mapping[Status, Status] | None = None
    """Those that read back as another, or ``None`` if the backend has no status."""
    merges_repeats: Collection[str] = ()
    """Kinds of which an item may be stored once, if its key's previous one has the same value."""
    ticks_per_second: int | None = None
    """Of a backend that stores a key's points once if they agree in step, value and tick."""
    shared: bool = False
    """Others write to this run too, so what it has besides the journal's is no difference."""


class SourceSpecs:
    """A source is the reverse of a tracker: it reads runs out of a backend, and changes nothing.

    Its hooks run in the process that imports or verifies. Loading it must import no SDK. What it
    reads is untrusted: it unpickles nothing, and follows no path out of a run's folder. hub masks
    secrets and applies its limits. An exception fails one run, or from ``hub_list_runs`` the rest;
    ``hub.SourceError`` gives the user your own words.
    """

    @hookspec(firstresult=True)
    def hub_check(self) -> Unavailable | None:
        """Say whether the source can work, as for a tracker."""

    @hookspec(firstresult=True)
    def hub_recognises(self, place: str) -> bool | None:
        """Whether a path or URL looks like this source's. Be quick, and open no socket."""

    @hookspec(firstresult=True)
    def hub_list_runs(
        self, place: str, options: Any, wanted: Wanted
    ) -> Iterable[SourceRun | Damage | LeftOut] | None:
        """The runs at a place. ``options`` is as in a tracker's ``hub_prepare``.

        A run that cannot even be listed is a ``Damage``, and what belongs to no run a ``LeftOut``.
        """

    @hookspec(firstresult=True)
    def hub_read_run(self, run: SourceRun) -> Iterable[SourceItem] | None:
        """All that the run holds, each time, oldest first within a key. hub keeps what is new.

        Yield events without a file as they are, with their own steps and times, and rows in lists
        of a few thousand if speed matters. Params may be nested. An event whose time is not known
        has 0, and gets the run's. Give back what hub's own tracker wrote as it was logged.
        """

    @hookspec(firstresult=True)
    def hub_find_copy(self, run: RunInfo, settings: Any, state: dict[str, Any]) -> Copy | None:
        """Find the run that the tracker of this name made of ``run``. In ``hub verify``.

        ``settings`` and ``state`` are those of its ``hub_open``. ``None`` means that there is none.
        """
