"""Native runs on demand: the SDK's own object for a backend run that hub fills."""

import threading
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from hub import notices
from hub.capture.secrets import mask_text
from hub.discovery.entries import by_name, installed
from hub.discovery.own_calls import own_calls
from hub.errors import describe
from hub.events import Status
from hub.hookspecs.tracker import Native
from hub.run import Run
from hub.settings import load_settings
from hub.start import registry
from hub.start.registry import Holder, Opened

_stand_ins: dict[str, Callable[[], Run | None]] = {}
_lock = threading.RLock()


def stand_in(trackers: Iterable[str], run: Run | Callable[[], Run | None] | None) -> None:
    """From now on, ``run`` is where these trackers' built-ins would have a run open.

    An adapter that opens its run late passes a method that opens it, which is held weakly. ``None``
    says that the built-ins would have closed theirs.
    """
    known = by_name(installed("tracker", load_settings()))
    for name in (known[name].name for name in trackers if name in known):
        if run is None:
            _stand_ins.pop(name, None)
        elif isinstance(run, Run):
            _stand_ins[name] = lambda: run
        else:
            _stand_ins[name] = partial(_call_if_alive, weakref.WeakMethod(run))


def on_demand(tracker: str) -> Any:
    """The native run, if hub stands in for the tracker's built-in."""
    run = find() if (find := _stand_ins.get(tracker)) else None
    return None if run is None else native_run(run, tracker)


def close_unopened(tracker: str, status: Status | None) -> None:
    """The script ends the built-in's run, for which it has never looked."""
    for opened in registry.open_runs() if tracker in _stand_ins else ():
        chosen = (each.name for each in opened.session.selection.chosen)
        if opened.holder is Holder.USER or tracker in opened.natives or tracker not in chosen:
            continue
        opened.natives[tracker] = None
        if opened.holder is Holder.NOBODY:
            opened.run.finish(None if status == "finished" else status)


def native_run(run: Run, tracker: str) -> Any:
    """The SDK's own run or writer for the backend run that ``run`` reports to.

    It is ``None`` if the run is over, lacks this tracker or is another rank's, if the tracker has
    no ``hub_native_run``, and once the script has ended the native run.
    """
    opened = next((each for each in registry.open_runs() if each.run.id == run.id), None)
    if opened is None:
        return None
    with _lock, own_calls:
        if tracker not in opened.natives:
            opened.natives[tracker] = None
            try:
                opened.natives[tracker] = _open(opened, tracker)
            except Exception as error:  # The plugin boundary.
                notices.warn(
                    f"{tracker} could not open its own run for the script:"
                    f" {mask_text(describe(error))}"
                )
        native = opened.natives[tracker]
    return native and native.value


def end_native_runs(run: Run, trackers: Iterable[str]) -> None:
    """As built-ins do when their training ends. ``run`` goes on, and can be asked for new ones."""
    for opened in (each for each in registry.open_runs() if each.run.id == run.id):
        for tracker in opened.natives.keys() & set(trackers):
            with _lock:
                _end(opened, tracker, "finished")
                del opened.natives[tracker]


def _open(opened: Opened, tracker: str) -> Native | None:
    session = opened.session
    chosen = next((each for each in session.selection.chosen if each.name == tracker), None)
    if not (session.delivery and chosen and chosen.plugin.implements("hub_native_run")):
        return None
    plugin = chosen.plugin
    settings = plugin.typed("hub_native_run", "settings", chosen.prepared.settings)
    call = partial(plugin.call, "hub_native_run", run=session.info, settings=settings)
    native: Native | None = session.delivery.open_native(tracker, lambda state: call(state=state))
    if native:
        session.after_end.append(partial(_end, opened, tracker))
        registry.hook_exit(first=True)  # The SDK's own exit hook would end it as a success.
    return native


def _end(opened: Opened, tracker: str, status: Any) -> None:
    native, opened.natives[tracker] = opened.natives.get(tracker), None
    if native and native.end:
        try:
            with own_calls:
                native.end(status)
        except Exception as error:  # The plugin boundary.
            notices.warn(f"{tracker} could not end its own run: {mask_text(describe(error))}")


def _call_if_alive(method: weakref.WeakMethod[Callable[[], Run | None]]) -> Run | None:
    return call() if (call := method()) else None
