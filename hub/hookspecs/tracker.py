"""Hooks of a tracker: a class named by an entry point in the group ``hub.trackers``."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec import Struct

from hub.errors import UsageError
from hub.events import (
    Alert,
    Artifact,
    Audio,
    Console,
    Diff,
    Git,
    Histogram,
    Html,
    Image,
    Metrics,
    Params,
    RunInfo,
    Status,
    System,
    Table,
    Text,
    Traceback,
    Versions,
    Video,
)
from hub.hookspecs.markers import hookspec

LogModel = Literal["end", "checkpoint"]
Watch = Literal["gradients", "parameters", "all"]
MediaKind = Literal["image", "table", "audio", "video", "html", "histogram"]


class Unavailable(Struct, frozen=True):
    """Why a plugin cannot be used now, and what would change that."""

    reason: str
    remedy: str
    turned_off: bool = False
    """The user has turned the SDK off: its calls do nothing, and neither prompt nor fail."""
    usual: bool = False
    """Nothing is amiss, as with a tuner outside a search, so ``init`` does not mention it."""

    def __str__(self) -> str:
        return f"{self.reason.rstrip('.')}. {self.remedy}"


class Prepared(Struct, kw_only=True, frozen=True):
    """What ``hub_prepare`` decided."""

    destination: str
    """Where the data goes, for people to read. Each destination has its own cursor."""
    settings: Any = {}
    """For ``hub_open``: a dict, struct or dataclass of JSON's types. Saved with secrets masked.

    A sync gives credentials only if the user names each server in them: every URL, and every value
    of a key such as ``host``, except under ``name``, ``notes`` and ``tags``.
    """
    inline: bool = False
    """Run the hooks in the training process, live only: nothing is retried or synced later."""
    verifiable: bool = False
    """Of an inline tracker: save its settings all the same, since ``hub verify`` can use them."""
    live_only: bool = False
    """It tells people of a run, and stores none. A courier gives it the live attempt alone.

    It is never owed anything, so no sync calls it, and offline it is left out.
    """
    steers: bool = False
    """It acts on the training, so a script that knows nothing of hub gets it only by its name."""
    wait_at_train_end: bool = False
    """Make a trainer's ``train()`` return only once this tracker has everything."""
    log_model: LogModel | None = None
    """Ask trainers to upload the model to this tracker, even if the user's adapter does not."""
    watch: Watch | None = None
    """Ask trainers to log histograms of the model, even if the user's adapter does not."""
    captures: list[str] = []
    """Which of the kinds that a run records by itself this tracker gets without being asked.

    Name only what its own SDK or built-in callback would record, such as ``["system", "git"]``.
    """
    store: str | None = None
    """The server or database that the destination is a part of, as ``Mirror.start`` is told it."""
    shared: bool = False
    """The destination is a run that the script has started. Other SDKs' keys get ``SDK/`` there."""
    one_writer: bool = False
    """The backend's run takes one writer, so with a native run, delivery moves into the trainer."""
    head_start: float = 0
    """Seconds that the courier leaves the script to ask for the native run, unless it is needed."""
    keeps_built_in: bool = False
    """A framework's built-in would do more than this tracker can now, so hub leaves it in place."""
    editable: bool = True
    """Whether a run there has a name or tags. If not, ``hub tag`` and ``hub rename`` pass it by."""


class Native(Struct, frozen=True):
    """What ``hub_native_run`` opened."""

    value: Any
    """The SDK's run or writer, as the framework's built-in would have held it."""
    end: Callable[[Status], None] | None = None
    """Called in the trainer as the run or its training ends, unless the script has ended this."""


class Media(Struct, frozen=True):
    """A value with its kind. It is logged as ``run.log_KIND(key, value, step, **arguments)``.

    ``log`` takes it, also in a list, and a table's cell may hold one that is an image.
    """

    kind: MediaKind
    value: Any
    """Whatever that method takes. A file is read at once, and may be given as its bytes."""
    arguments: dict[str, Any] = {}
    """Such as ``caption``, ``sample_rate``, ``fps``, ``columns``, ``append`` or ``edges``."""

    def __post_init__(self) -> None:
        if self.kind not in (kinds := get_args(MediaKind)):
            raise UsageError(f"Media is one of {', '.join(kinds)}, not {self.kind!r}.")


class TrackerSpecs:
    """A tracker implements the hooks, and takes the arguments, that it needs.

    The class is instantiated without arguments, once per run and process: what ``hub_prepare``
    sets on ``self`` is not there in the courier. From ``hub_open`` on, a hook fails by raising
    ``RetryError``, ``RejectError`` or ``StopError``. Any other exception is retried a few times
    and then counts as ``StopError``. From any hook for data but params and metrics, that stops only
    its kind. Such events are held back, like rejected items, and a later sync brings them again.
    It also brings the kinds that the tracker had no hook for, once it has one.

    Rows of metrics come in batches, which may overtake the other kinds. Each kind keeps its order.
    """

    @hookspec(firstresult=True)
    def hub_check(self, options: Any) -> Unavailable | None:
        """Say whether the tracker is ready. In the trainer, at ``init``, and in ``hub plugins``.

        Return ``None`` if it is, else the reason and the remedy. Be quick: import no SDK, open
        no socket and never prompt. ``options`` is as in ``hub_prepare``.
        """

    @hookspec(firstresult=True)
    def hub_prepare(self, run: RunInfo, options: Any) -> Prepared | None:
        """Turn options, environment and any open native run into settings and a destination.

        In the trainer, at ``init``, and in ``hub sync``. Import no SDK, and change nothing.
        Annotate ``options`` with a msgspec struct or a dataclass to have them validated;
        otherwise they are a dict. A field can declare a ``hub.plugins.Variable``. Raise
        ``OptionError`` to refuse them. Without this hook, the options are the settings.
        """

    @hookspec(firstresult=True)
    def hub_convert(self, value: Any) -> Media | None:
        """Describe an object of your SDK, such as its image, so that every tracker gets it.

        In the trainer, for a logged value or a table's cell that hub does not know. Every
        installed tracker is asked, chosen or not, so ``hub_prepare`` may not have run. Return
        ``None`` for any other value. Do not import the SDK: if it is not in ``sys.modules``, the
        value is not its own.
        """

    @hookspec(firstresult=True)
    def hub_open(self, run: RunInfo, settings: Any, state: dict[str, Any]) -> str | None:
        """Find the backend's run by ``run.id``, or create it. In the courier, before any data.

        It fires again for each attempt, restart and sync, also on other machines. ``settings``
        takes the type of its annotation. ``state`` is a dict of JSON's types, saved whenever the
        cursor moves; it can be lost, so treat it as a cache. Return a link, or the command that
        shows the run.
        """

    @hookspec
    def hub_mirror(self) -> None:
        """Begin to follow the script's use of the SDK. In ``hub.enable()``, on every rank.

        It fires for every installed tracker, chosen or not, and may fire again. Import no SDK:
        patch it through ``hub.training.when_imported``, with a ``hub.plugins.Mirror``.
        """

    @hookspec(firstresult=True)
    def hub_native_run(self, run: RunInfo, settings: Any, state: dict[str, Any]) -> Native | None:
        """Open the SDK's own object for the backend run that hub fills. In the trainer, on demand.

        It fires on the instance that prepared the run, when a script looks for what a framework's
        built-in would have opened; again only if hub has ended that, as the built-in would have.
        ``state`` is a copy of what the courier has saved after ``hub_open``. With
        ``Prepared.one_writer``, the courier has let go of the run instead, and the hooks from
        ``hub_open`` on are then called on this instance, from another thread. Without this hook,
        hub leaves the built-in of this tracker's name in its place.
        """

    @hookspec
    def hub_log_params(self, params: Params) -> None:
        """Store config values. In the courier. A key may come again, with another value."""

    @hookspec
    def hub_log_metrics(self, batch: Sequence[Metrics]) -> None:
        """Store rows of numbers, with their own steps and times. In the courier.

        A batch holds up to 1,000 values, or one larger row. Steps may repeat or go backwards.
        After ``RetryError`` the same batch comes again, and after ``RejectError`` its halves, so
        store nothing from a batch that fails unless the backend ignores repeats.
        """

    @hookspec
    def hub_log_text(self, text: Text) -> None:
        """Store a text. In the courier."""

    @hookspec
    def hub_log_image(self, image: Image, path: Path) -> None:
        """Store the PNG, JPEG or GIF file at ``path``. In the courier."""

    @hookspec
    def hub_log_table(self, table: Table, path: Path) -> None:
        """Store the rows that ``hub.plugins.read_table(path)`` gives. In the courier."""

    @hookspec
    def hub_log_audio(self, audio: Audio, path: Path) -> None:
        """Store the WAV, FLAC, MP3 or Ogg file at ``path``. In the courier."""

    @hookspec
    def hub_log_video(self, video: Video, path: Path) -> None:
        """Store the MP4, WebM or GIF file at ``path``. In the courier."""

    @hookspec
    def hub_log_html(self, html: Html, path: Path) -> None:
        """Store the page at ``path``. In the courier."""

    @hookspec
    def hub_log_histogram(self, histogram: Histogram) -> None:
        """Store a histogram that is binned already. In the courier."""

    @hookspec
    def hub_log_artifact(self, artifact: Artifact, path: Path) -> None:
        """Store the file or folder at ``path``, which may go once confirmed. In the courier."""

    @hookspec
    def hub_log_alert(self, alert: Alert) -> None:
        """Tell a person, or store the alert. In the courier, and only for a live run.

        No sync or import brings one, and one that fails for good is not held back.
        """

    @hookspec
    def hub_log_system(self, system: System) -> None:
        """Store a sample of the machine's use. In the courier."""

    @hookspec
    def hub_log_console(self, console: Console) -> None:
        """Store lines that the trainer printed. In the courier."""

    @hookspec
    def hub_log_git(self, git: Git) -> None:
        """Store the commit that an attempt began with. In the courier."""

    @hookspec
    def hub_log_diff(self, diff: Diff, path: Path) -> None:
        """Store the patch at ``path``. In the courier."""

    @hookspec
    def hub_log_versions(self, versions: Versions) -> None:
        """Store the versions of Python and the packages. In the courier."""

    @hookspec
    def hub_log_traceback(self, traceback: Traceback) -> None:
        """Store the exception that ended an attempt. In the courier."""

    @hookspec
    def hub_apply_edits(self, run: RunInfo, settings: Any, state: dict[str, Any]) -> None:
        """Give the backend's run ``run.edits``, and change nothing else of it. In the courier.

        For a run with edits, it fires after ``hub_open``, and whenever they change while the run is
        open. If the backend lacks nothing else, a sync calls it alone, with no ``hub_open`` or
        ``hub_close``. Without this hook, a sync opens the run, with its new name and tags, and
        closes it with the same status and time as before.
        """

    @hookspec
    def hub_rewind(self, step: int) -> None:
        """Hide what is stored for later steps than ``step``, if the backend can. In the courier.

        It fires where a resumed attempt begins. Abandoned rows that were not delivered by then
        never are.
        """

    @hookspec(firstresult=True)
    def hub_flush(self) -> Mapping[str, int] | None:
        """Confirm what the backend now holds; the cursor moves only on that. In the courier.

        It fires after each batch. Return ``None`` to confirm everything, as leaving the hook out
        does. A backend that lags returns, for each ``event.segment``, the ``event.offset`` up
        to which it holds the data, or 0. It is asked again about once a second, and more often
        while ``Run.flush`` waits for it. One that can tell only at the end returns ``{}``, and is
        not waited for. With ``Prepared.live_only``, it also fires about once a second while
        nothing is logged.
        """

    @hookspec
    def hub_close(self, status: Status, time: float) -> None:
        """End the backend's run as of ``time``. In the courier. Returning confirms everything.

        The status ``"running"`` means that the run goes on without this courier: release what
        you hold and leave the backend's run open. Never end a native run that the user opened.
        """
