"""The cursor alone, and with the real sender against a backend that is only a dict."""

from collections import Counter
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hub
from hub.delivery import batches
from hub.delivery.batches import Entry
from hub.delivery.cursor import Cursor, rewound, without_held
from hub.delivery.dispatch import Dispatcher
from hub.delivery.sender import Sender
from hub.discovery.plugin import TRACKER, Plugin
from hub.events import kind_of
from hub.journal.destinations import Gap, SavedCursor
from hub.query.backlog import Backlog


def row(offset, segment="s", keys="x"):
    return hub.Metrics(
        time=0, step=offset, values=dict.fromkeys(keys, 1.0), segment=segment, offset=offset
    )


def text(offset, segment="s"):
    return hub.Text(time=0, step=offset, key="t", value="v", segment=segment, offset=offset)


def params(offset, **values):
    return hub.Params(time=0, values=values, segment="s", offset=offset)


def cursor_from(saved=None, takes=lambda kind: True):
    return Cursor(saved or SavedCursor(), takes, "token")


def take(cursor, *events, pass_="forward"):
    pass_ = getattr(cursor, pass_)
    for event in events:
        cursor.taken(pass_, [pass_.in_stream(event)])
        pass_.advance(event)


def hold(cursor, *events, **how):
    for event in events:
        cursor.forward.hold(event, "no", **how)
        cursor.forward.advance(event)


def saved_by(cursor, stored=None):
    cursor.confirm(stored)
    return cursor.update(SavedCursor())


def owed(saved, *events, takes=lambda kind: True):
    parts = map(cursor_from(saved, takes).owed_part, events)
    return [part for part in parts if part is not None]


class TestConfirming:
    def test_the_offsets_move_only_on_confirmation(self):
        take(cursor := cursor_from(), row(10), row(20))
        assert cursor.update(SavedCursor()).offsets == {}
        assert saved_by(cursor, {}).offsets == {"s": 0}
        assert saved_by(cursor, {"s": 10}).offsets == {"s": 10}
        assert not cursor.is_confirmed()
        assert saved_by(cursor).offsets == {"s": 20}
        assert cursor.is_confirmed()

    def test_the_slowest_kind_decides(self):
        take(cursor := cursor_from(), row(10), text(20), row(30), text(40), row(50))
        assert saved_by(cursor, {"s": 50, "s+text": 0}).offsets == {"s": 10}
        assert saved_by(cursor, {"s": 50, "s+text": 20}).offsets == {"s": 20}
        assert saved_by(cursor, {"s": 50, "s+text": 40}).offsets == {"s": 50}

    def test_naming_the_last_event_confirms_those_that_came_before_it(self):
        take(cursor := cursor_from(), row(10), text(20), row(30, "other"))
        assert saved_by(cursor, {"s+text": 20}).offsets == {"s": 20, "other": 0}

    def test_a_tracker_cannot_confirm_what_was_not_handled(self):
        take(cursor := cursor_from(), row(10))
        assert saved_by(cursor, {"s": 999, "invented": 5}).offsets == {"s": 10}


class TestGaps:
    def test_neighbours_share_a_gap_until_one_is_taken(self):
        cursor = cursor_from()
        hold(cursor, text(10), text(20))
        take(cursor, row(25), text(30))
        hold(cursor, text(40))
        saved = saved_by(cursor)
        assert len(saved.held) == 2
        events = [text(10), text(20), row(25), text(30), text(40)]
        assert [event.offset for event in owed(saved, *events)] == [10, 20, 40]

    def test_of_a_row_only_the_rejected_value_is_owed(self):
        cursor = cursor_from()
        for offset in (10, 20):
            take(cursor, row(offset, keys="a"))
            hold(cursor, row(offset, keys="b"), rejected=True)
        saved = saved_by(cursor)
        assert (saved.rejected, len(saved.held)) == (2, 1)
        assert owed(saved, row(10, keys="ab")) == [row(10, keys="b")]
        assert cursor_from(rewound(saved)).new_part(row(10, keys="ab")) == row(10, keys="a")

    def test_a_gap_stays_until_its_retry_is_confirmed(self):
        hold(first := cursor_from(), text(10), text(20))
        take(second := cursor_from(saved_by(first)), text(10), text(20), pass_="retry")
        assert owed(saved_by(second, {"s+token+text": 10}), text(10), text(20)) == [text(20)]
        assert saved_by(second).held == []

    def test_a_gap_in_a_segment_that_is_missing_stays(self):
        hold(first := cursor_from(), text(10))
        assert saved_by(cursor_from(saved := saved_by(first))).held == saved.held

    def test_a_skipped_kind_is_owed_once_it_has_a_hook_and_is_never_undelivered(self):
        cursor = cursor_from()
        cursor.forward.skip(text(10))
        cursor.forward.advance(text(10))
        saved = saved_by(cursor)
        assert owed(saved, text(10), takes=lambda kind: False) == []
        assert owed(saved, text(10)) == [text(10)]
        assert Backlog.of(saved, {"s": 10}).delivered

    def test_a_rejected_param_is_not_sent_after_its_successor(self):
        hold(cursor := cursor_from(), params(10, lr=1), params(15, wd=1), rejected=True)
        take(cursor, params(20, lr=2))
        assert [gap.key for gap in saved_by(cursor).held] == ["wd"]

    @pytest.mark.parametrize("reset", [rewound, without_held])
    def test_a_bare_count_of_rejections_is_undelivered_until_it_is_reset(self, reset):
        saved = saved_by(cursor_from(SavedCursor(rejected=3)))
        assert not Backlog.of(saved, {}).delivered
        assert Backlog.of(reset(saved), {}).delivered

    def test_a_gap_of_format_1_names_its_events(self):
        line = '{"segment": "s", "event": "text", "start": 10, "end": 30, "reason": "no"}'
        saved = SavedCursor(held=[msgspec.json.decode(line, type=Gap)])
        assert owed(saved, text(10), text(20), row(25), text(30), text(40)) == [text(20), text(30)]


class Killed(BaseException):
    pass


class Backend:
    """The hardest tracker that the docs allow: it buffers, lags, and skips what it has passed."""

    def __init__(self):
        self.stored, self.passed, self.buffer = Counter(), {}, []

    def begin(self, chance, faulty):
        self.buffer, self.chance, self.faulty = [], chance, faulty

    def happens(self, odds):
        return self.faulty and self.chance.random() < odds

    @hub.hookimpl
    def hub_log_metrics(self, batch):
        self.take(batch, hub.RejectError)

    @hub.hookimpl
    def hub_log_text(self, text):
        self.take([text], self.chance.choice([hub.RejectError, hub.StopError]))

    @hub.hookimpl
    def hub_flush(self):
        self.store(self.chance.randint(0, len(self.buffer)) if self.faulty else None)
        return dict.fromkeys((event.segment for event in self.buffer), 0) | self.passed

    def take(self, events, failure):
        if self.happens(0.05):
            self.store(self.chance.randint(0, len(self.buffer)))
            raise Killed
        # As W&B does, it looks at an event only if that is new.
        new = [event for event in events if event.offset > self.passed.get(event.segment, 0)]
        if new and self.happens(0.3):
            raise failure("no")
        self.buffer += new

    def store(self, count):
        for event in self.buffer[:count]:
            assert event.offset > self.passed.get(event.segment, 0)
            self.passed[event.segment] = event.offset
            self.stored.update(items_of(event))
        del self.buffer[:count]


def items_of(event):
    keys = event.values if kind_of(event) == "metrics" else ["text"]
    return [(event.segment.partition("+")[0], event.offset, key) for key in keys]


def deliver(journal, saved, backend, takes_text, token):
    """One courier's work. Returns what it saved last, and whether it was killed."""
    dispatcher = Dispatcher(Plugin(TRACKER, "backend", backend), folder=None)
    dispatcher.takes = lambda kind: takes_text or kind != "text"
    cursor, on_disk = Cursor(saved, dispatcher.takes, token), [saved]
    state = SimpleNamespace(scrub=str, moved=lambda: None, trouble=lambda problem: None)
    sender = Sender(dispatcher, cursor, state, lambda: on_disk.append(cursor.update(saved)))
    new = [event for event in journal if event.offset > saved.offsets.get(event.segment, 0)]
    spans = cursor.owed_spans()
    passes = {
        cursor.retry: [Entry(e, cursor.owed_part(e)) for e in journal if e.segment in spans],
        cursor.forward: [Entry(event, cursor.new_part(event)) for event in new],
    }
    try:
        for pass_, entries in passes.items():
            for batch_is_over in sender.send(pass_, entries):
                if batch_is_over or backend.happens(0.3):
                    cursor.confirm(dispatcher.flush())
                    on_disk.append(cursor.update(saved))
    except Killed:
        return on_disk[-1], True
    backend.store(None)
    cursor.confirm(None)
    return cursor.update(saved), False


@settings(max_examples=400, deadline=None)
@given(
    shapes=st.lists(st.tuples(st.sampled_from("sg"), st.sampled_from(["a", "ab", "abcde", None]))),
    couriers=st.lists(st.tuples(st.booleans(), st.floats(0, 1)), max_size=5),
    chance=st.randoms(use_true_random=True),
)
def test_whatever_fails_the_cursor_claims_only_what_is_stored(shapes, couriers, chance):
    journal = [
        row(10 * index, segment, keys) if keys else text(10 * index, segment)
        for index, (segment, keys) in enumerate(shapes, 1)
    ]
    saved, backend, any_killed = SavedCursor(), Backend(), False
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "BATCH_POINTS", 7)
        written = 0
        for index, (takes_text, share) in enumerate(couriers):
            written = max(written, round(share * len(journal)))
            backend.begin(chance, faulty=True)
            saved, killed = deliver(journal[:written], saved, backend, takes_text, f"t{index}")
            any_killed |= killed
            later = cursor_from(saved)
            for event in journal:
                if event.offset <= saved.offsets.get(event.segment, 0):
                    claimed = later.new_part(event)
                    assert claimed is None or set(items_of(claimed)) <= backend.stored.keys()
        backend.begin(chance, faulty=False)
        saved, _ = deliver(journal, saved, backend, True, "last")
    assert backend.stored.keys() == {item for event in journal for item in items_of(event)}
    assert any_killed or set(backend.stored.values()) <= {1}
    assert (saved.held, saved.skipped, saved.rejected) == ([], [], 0)
