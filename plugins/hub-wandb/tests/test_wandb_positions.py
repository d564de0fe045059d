import hub
from hub_wandb.positions import IN_THE_SUMMARY, Positions, rows_needed


def positions(*pairs):
    made = Positions()
    for segment, offset in pairs:
        made.move_to(hub.Event(time=0, segment=segment, offset=offset))
    return made


def read(text):
    made = Positions()
    made.read(text)
    return made


def test_the_summary_stays_small_and_still_confirms_every_segment():
    sent = positions(("main", 1), *((f"worker{i}+text", 7) for i in range(5_000)), ("main", 9))
    text = sent.text(IN_THE_SUMMARY, 12)
    assert len(text) < 5_000
    assert rows_needed(text) == 12
    stored = read(text)
    assert (stored.offset("main"), stored.offset("worker0+text")) == (9, 0)
    stored.fill_in(sent)
    assert stored.covers(sent)


def test_nothing_is_confirmed_that_was_sent_after_the_last_known_position():
    stored = read(positions(("a", 5), ("b", 3)).text(1, 0))
    stored.fill_in(positions(("c", 2), ("a", 5), ("b", 3), ("a", 8), ("d", 1)))
    assert [stored.offset(name) for name in "abcd"] == [0, 3, 2, 0]


def test_what_the_first_release_stored_is_read():
    assert read("8e97207c8187:120 @3").offset("a.main.jsonl") == 120
