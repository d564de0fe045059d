"""``Mirror``: what a tracker's plugin needs to follow a script's use of its SDK."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from hub import notices
from hub.capture.secrets import mask_text
from hub.discovery.own_calls import own_calls
from hub.errors import describe
from hub.events import RunInfo, Status
from hub.mirror import natives, target
from hub.mirror.description import Description
from hub.mirror.mirrored import MirroredRun, ProcessEndsError

P = ParamSpec("P")
T = TypeVar("T")


class Mirror:
    """One tracker's link between its SDK and hub, in the training process.

    Make one, with the tracker's name, and put it to work in ``hub_mirror``.
    """

    def __init__(self, tracker: str) -> None:
        self._tracker = tracker
        self._once = notices.Once()

    def guarded(self, function: Callable[P, T]) -> Callable[P, T | None]:
        """A decorator for all code that runs within the script's calls.

        Its faults are reported once, and never raised. It is not run for SDK calls that hub makes,
        nor for those of a guarded function. It then gives ``None``.
        """

        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T | None:
            if own_calls.depth:
                return None
            own_calls.depth = 1
            try:
                return function(*args, **kwargs)
            except ProcessEndsError:
                return None
            except Exception as error:  # The plugin boundary.
                self._report(function, error)
                return None
            finally:
                own_calls.depth = 0

        return call

    def after(self, owner: object, name: str, function: Callable[..., object]) -> None:
        """Patch a method or function of the SDK. Its call goes on untouched.

        Once it has returned, ``function`` is called, guarded, with the result and the arguments.
        """
        original, guarded = getattr(owner, name), self.guarded(function)
        target.imported.add(self._tracker)

        @wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            guarded(result, *args, **kwargs)
            return result

        setattr(owner, name, patched)

    def before(self, owner: object, name: str, function: Callable[..., object]) -> None:
        """As ``after``, but ``function`` is called first, with the arguments alone."""
        original, guarded = getattr(owner, name), self.guarded(function)
        target.imported.add(self._tracker)

        @wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            guarded(*args, **kwargs)
            return original(*args, **kwargs)

        setattr(owner, name, patched)

    def native_run(self) -> Any:
        """For where the script looks for the SDK's run. Call it from a guarded function.

        If hub has taken the place of this tracker's built-in, it gives what ``hub_native_run``
        opened, which it asks once for each run. Otherwise it gives ``None``.
        """
        return natives.on_demand(self._tracker)

    def finish_native_run(self, status: Status | None = None) -> None:
        """For where the script ends the SDK's run, and none is open. Call it guarded.

        If hub stands in for the built-in, that run is over without ever being opened.
        """
        natives.close_unopened(self._tracker, status)

    def start(
        self,
        *,
        store: str | None,
        options: Mapping[str, Any] | None = None,
        id: str | None = None,
        project: str | None = None,
        name: str | None = None,
        group: str | None = None,
        tags: Iterable[str] = (),
        notes: str | None = None,
        parent: MirroredRun | None = None,
        prefix: str = "",
        shares: bool = False,
        reads: Collection[str] = (),
        run: RunInfo | None = None,
        before_end: Callable[[], object] | None = None,
        on_sharing: Callable[[], object] | None = None,
    ) -> MirroredRun:
        """The script has started a run of the SDK. Call it from a guarded function.

        It joins the open hub run, unless that has had another of this SDK's and this one neither
        ``shares`` nor has its ``id``. Otherwise it opens one, with ``id`` and the rest, at its
        first data. ``store`` is where the SDK puts the data, and ``None`` if it is disabled.
        ``options`` make this tracker write into the script's run. ``prefix`` goes before each key.
        ``reads`` names trackers whose data the SDK takes in by itself. In ``hub_native_run``, pass
        that hook's ``run``. ``before_end`` logs what you have kept back, before either run ends.
        ``on_sharing`` is called once hub is likely to add data from elsewhere to the script's run.
        """
        description = Description(
            tracker=self._tracker,
            store=store,
            options=dict(options or {}),
            id=id,
            project=project,
            name=name,
            group=group,
            tags=list(tags),
            notes=notes,
            shares=shares,
            reads=tuple(reads),
            before_end=before_end,
            on_sharing=on_sharing,
        )
        return MirroredRun(description, parent, prefix, run)

    def _report(self, function: Callable[..., object], error: Exception) -> None:
        self._once(
            (function.__qualname__, type(error).__name__),
            f"hub could not follow a call of {self._tracker}, so other trackers may lack it:"
            f" {mask_text(describe(error))}",
        )
