import json
import math
import os
import subprocess
import sys
import threading
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hub
from hub import limits
from hub.journal.attempt import new_attempt_id
from hub.journal.keeper import keeper
from hub.journal.reader import complete_size, read_backwards, read_segment
from hub.names import file_name, rename
from hub.processes import Process
from hub.testing import wait_until

seeded = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
# Without the letters of a secret's name, or the slash that joins nested keys.
keys = st.text(st.characters(codec="utf-8", exclude_characters="/aeAEwW"), max_size=8)
words = keys | st.sampled_from(["null", "NaN", "Infinity", "1"])
plain = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | words,
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
steps = st.integers(-limits.STEP, limits.STEP)
calls = st.lists(
    st.tuples(st.just("log"), st.dictionaries(keys, st.floats(), min_size=1, max_size=4), steps)
    | st.tuples(st.just("log_text"), keys, st.text() | words, steps)
    | st.tuples(st.just("log_params"), st.dictionaries(keys, plain, min_size=1, max_size=4)),
    max_size=12,
)


def record(calls):
    with hub.init(report_to="none") as run:
        for method, *arguments in calls:
            getattr(run, method)(*arguments)
    (segment,) = run.dir.glob("journal/*")
    return run, segment


def read_calls(run):
    found = []
    for event in hub.read_run(run.dir).events():
        match event:
            case hub.Metrics():
                found.append(("log", event.values, event.step))
            case hub.Text():
                found.append(("log_text", event.key, event.value, event.step))
            case hub.Params():
                found.append(("log_params", event.values))
    return found


@seeded
@given(calls)
def test_any_sequence_of_calls_reads_back_equal(calls):
    run, segment = record(calls)
    assert repr(read_calls(run)) == repr(calls)  # As text, NaN equals itself.
    assert repr(list(read_backwards(segment))[::-1]) == repr(list(read_segment(segment)))
    for line in segment.read_bytes().splitlines():
        json.loads(line, parse_constant=pytest.fail)


@seeded
@given(calls, st.integers(0, 2_000))
def test_a_journal_cut_at_any_byte_yields_a_prefix(calls, length):
    run, segment = record(calls)
    whole = segment.read_bytes()
    cut = whole[: length % len(whole)]
    segment.write_bytes(cut)
    assert repr(read_calls(run)) == repr(calls[: max(0, cut.count(b"\n") - 1)])
    assert complete_size(segment) == cut.rfind(b"\n") + 1


@seeded
@given(st.sets(st.text("ab@_/-", max_size=30) | st.text(), max_size=30))
def test_renamed_keys_never_collide(keys):
    for rule in (file_name, lambda key: rename(key, key.replace("@", "_"), 20)):
        # Even with keys that are spelt like the new names of others.
        everything = keys | {rule(key) for key in keys}
        assert len({rule(key) for key in everything}) == len(everything)


def test_a_new_name_is_the_same_in_every_release():
    assert rename("acc@1", "acc_1") == "acc_1--7b886081"


THREE = [("log", {"x": float(step)}, step) for step in range(3)]


@pytest.mark.parametrize(
    "damage",
    [b"\0" * 50, b'{"event":"metrics","time":1,"st', b"\xff\xfe", b"[" * 100_000, b"x" * 2**25],
    ids=["zeros", "torn", "not utf-8", "deep", "endless"],
)
def test_a_damaged_line_is_reported_and_passed(damage, warnings_of_hub):
    run, segment = record(THREE)
    lines = segment.read_bytes().splitlines(keepends=True)
    segment.write_bytes(b"".join([*lines[:2], damage, b"\n", *lines[2:]]))
    assert read_calls(run) == THREE
    (warning,) = warnings_of_hub()
    assert f"byte {sum(map(len, lines[:2])) + len(damage) + 1} of" in warning
    assert [e.step for e in read_backwards(segment) if isinstance(e, hub.Metrics)] == [2, 1, 0]


def test_kinds_fields_and_line_ends_of_other_writers_are_tolerated(warnings_of_hub):
    run, segment = record(THREE)
    text = segment.read_text().replace('"step"', '"new":[1],"step"').replace("\n", "\r\n")
    segment.write_bytes(f'{text}\n{{"event":"hologram","time":1}}\n'.encode())
    assert read_calls(run) == THREE
    assert hub.read_run(run.id).status == "finished"
    assert warnings_of_hub() == []


@pytest.mark.parametrize(
    ("header", "message"),
    [('{"format": 2}', "format 2.*Upgrade hub-core"), ("{", "Cannot read.*run.json")],
)
def test_a_header_that_cannot_be_read_is_refused_clearly(header, message, warnings_of_hub):
    run, _ = record([])
    (run.dir / "run.json").write_text(header)
    with pytest.raises(hub.JournalError, match=message):
        hub.read_run(run.id)
    with pytest.raises(hub.JournalError, match=message):
        hub.init(id=run.id, resume=True)
    assert hub.list_runs() == []
    assert len(warnings_of_hub()) == 1


def test_an_attempt_sorts_after_one_from_a_clock_that_ran_ahead():
    ahead = "29990101T000000999999Z-zzzzzzzz"
    assert new_attempt_id(ahead) > ahead


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({}, "running"),
        ({"process_start": -5.0}, "killed"),
        ({"boot": "an earlier one", "namespace": None}, "killed"),
        ({"host": "far", "pid": -1}, "running"),
    ],
    ids=["alive", "pid reused", "rebooted", "another host"],
)
def test_without_an_end_record_the_owner_decides_the_status(change, status):
    run, segment = record([])
    start = json.loads(segment.read_text().splitlines()[0])
    segment.write_text(json.dumps(start | change) + "\n")
    assert hub.read_run(run.id).status == status


@pytest.mark.parametrize("system", [sys.platform, "darwin"])
def test_a_process_of_any_name_lives_until_it_is_a_zombie(system, monkeypatch):
    import psutil  # noqa: F401  It chooses its implementation as it is imported.

    sleeper = Path("odd) Z (name").absolute()
    sleeper.symlink_to(sys.executable)
    with subprocess.Popen([sleeper, "-S", "-c", "input()"], stdin=subprocess.PIPE) as child:
        monkeypatch.setattr(sys, "platform", system)
        process = msgspec.structs.replace(Process.here(), pid=child.pid, started=0)
        assert not Process.here().is_dead()
        assert not process.is_dead()
        child.kill()
        assert wait_until(process.is_dead)
    assert process.is_dead()


def test_data_goes_to_the_disk_off_the_training_thread(monkeypatch):
    run = hub.init(report_to="none")
    threads = []
    monkeypatch.setattr(os, "fsync", lambda _: threads.append(threading.current_thread()))
    run.log({"x": math.pi})
    assert threading.current_thread() not in wait_until(lambda: threads)


def test_the_keeper_outlives_an_exit_in_what_it_tends():
    class Exits:
        calls = 0

        def tend(self):
            self.calls += 1
            raise SystemExit(0)

    keeper.keep(exits := Exits())
    wait_until(lambda: exits.calls > 1)
