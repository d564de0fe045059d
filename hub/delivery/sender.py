"""Hands events to a courier's tracker, and tells the cursor what became of each."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from hub import notices
from hub.delivery.batches import Entry, batches
from hub.delivery.cursor import Cursor, Pass
from hub.delivery.dispatch import Dispatcher, FileError
from hub.delivery.job_state import JobState
from hub.errors import RejectError, StopError, describe
from hub.events import Alert, Artifact, Data, Event, Metrics, Start, kind_of
from hub.journal import files
from hub.journal.codec import Damaged, Unknown
from hub.journal.destinations import NOT_CHOSEN

FAILURES_OF_A_KIND = 3
"""After so many in a row, the rest of that kind is held back untried."""


class Sender:
    """Delivers what can be delivered, so that a text or file that cannot holds up no metric.

    ``save`` is called when an event that the tracker has seen is held back.
    """

    def __init__(
        self, dispatcher: Dispatcher, cursor: Cursor, state: JobState, save: Callable[[], None]
    ) -> None:
        self._dispatcher = dispatcher
        self._cursor = cursor
        self._state = state
        self._save = save
        self._failures: Counter[str] = Counter()
        self._refused: dict[str, str] = {}
        self._once = notices.Once()

    def send(self, pass_: Pass, entries: Iterable[Entry]) -> Iterator[bool]:
        """Yields wherever the cursor could be confirmed: true at the end of a batch.

        A batch's rows go together, in the place of the first, and so overtake the other kinds.
        """
        takes_rows = self._dispatcher.takes(kind_of(Metrics))
        for batch in batches(map(self._without_own, entries), _points):
            rows = [pass_.in_stream(part) for _, part in batch if type(part) is Metrics]
            for event, part in batch:
                if part is None:
                    pass_.advance(event)
                elif type(part) is Metrics and takes_rows:
                    if rows:
                        self._hand_over(pass_, rows)
                        rows = []
                    pass_.advance(event)
                else:
                    if isinstance(part, Alert):
                        self._send_alert(pass_, part)
                    elif isinstance(part, Data):
                        self._send_data(pass_, part)
                    else:
                        self._send_other(pass_, part)
                    pass_.advance(event)
                    yield False
            yield True

    def _without_own(self, entry: Entry) -> Entry:
        part = entry.part
        mirrored = isinstance(part, Data) and part.origin and self._dispatcher.has_already(part)
        return Entry(entry.event, None) if mirrored else entry

    def _send_other(self, pass_: Pass, event: Event) -> None:
        if isinstance(event, Start):
            self._dispatcher.begin(event)
        elif isinstance(event, Unknown) and event.kind:
            pass_.hold(event, f"this hub does not know the kind {event.kind!r}. Upgrade hub-core")
        elif isinstance(event, Damaged):
            self._once(
                "damaged",
                f"{self._dispatcher.name} passed over a damaged line, which ends at byte"
                f" {event.offset} of {event.segment}.",
            )

    def _send_alert(self, pass_: Pass, alert: Alert) -> None:
        """Now or never, so it leaves no gap. A sync has no attempt, and ids sort by time."""
        attempt = self._state.job.attempt
        if attempt is None or alert.segment < attempt or self._dispatcher.is_for_others(alert):
            return
        try:
            for answer in self._dispatcher.send([pass_.in_stream(alert)]):
                if answer.error:
                    raise answer.error
                self._cursor.taken(pass_, answer.events)
        except (RejectError, StopError) as error:
            self._state.moved()
            self._state.trouble(None)
            self._once("alert", f"{self._name} did not get an alert: {self._reason(error)}.")

    def _send_data(self, pass_: Pass, event: Data) -> None:
        kind = kind_of(event)
        artifact = event if type(event) is Artifact else None
        if self._dispatcher.is_for_others(event):
            return
        if not self._cursor.admits(kind, event.segment):
            pass_.skip(event, NOT_CHOSEN)
            return
        if not self._dispatcher.takes(kind) and self._dispatcher.lacks_hook(event):
            pass_.skip(event)
            return
        if reason := self._refused.get(kind) or (artifact and self._forbidden(artifact)):
            pass_.hold(event, reason)
            return
        try:
            self._hand_over(pass_, [pass_.in_stream(event)])
            self._failures[kind] = 0
        except StopError as error:
            if event.essential:
                raise
            # Often only the store for files is broken. If all is, the next metrics will tell.
            reason = self._reason(error)
            self._failures[kind] += not isinstance(error, FileError)
            if self._failures[kind] == FAILURES_OF_A_KIND:
                self._refused[kind] = reason
            self._state.moved()
            self._state.trouble(None)
            self._once(kind, f"{kind.capitalize()} data is held back from {self._name}: {reason}.")
            pass_.hold(event, reason)
            self._save()

    def _hand_over(self, pass_: Pass, events: Sequence[Data]) -> None:
        for answer in self._dispatcher.send(events):
            if answer.error is None:
                self._cursor.taken(pass_, answer.events)
                continue
            rejection = self._dispatcher.rejection(answer)
            reason = f"{rejection}: {self._reason(answer.error)}"
            self._once(rejection, f"{reason}. It stays in the journal.")
            pass_.hold(answer.events[0], reason, rejected=True)
            self._save()

    @property
    def _name(self) -> str:
        return self._dispatcher.name

    def _reason(self, error: Exception) -> str:
        return self._state.scrub(describe(error)).rstrip(".")

    def _forbidden(self, event: Artifact) -> str | None:
        """Only this very training, or the user's word, vouches for a path in a journal."""
        if not files.is_outside(event):
            return None
        job = self._state.job
        if job.outside_files or (job.attempt and event.segment.startswith(job.attempt)):
            return None
        return f"{event.path} lies outside the run's folder, and needs --outside-files"


def _points(event: Event) -> int:
    return len(event.values) if type(event) is Metrics else 0
