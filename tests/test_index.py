"""The index: never stale, never believed when it is unsound, and read instead of the journal."""

import contextlib
import math
import os
import random
import shutil
import stat
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import hub
from hub.cli.plotting import Plotting
from hub.cli.report import Report
from hub.cli.screen import Screen
from hub.events import End, Start
from hub.journal import reader
from hub.journal.codec import encode
from hub.journal.folder import Header, RunFolder
from hub.processes import Process
from hub.query import curve
from hub.query.index import files, history, reading, summary
from hub.query.latest import read_latest

INDEXES = (files.SUMMARY, files.HISTORY, files.BLOCKS)
KEYS = ["a", "b", "c"]
EXAMPLES = int(os.environ.get("INDEX_EXAMPLES", 10))


class Journal:
    """A run that is written line by line. It is live for as long as it has no end."""

    def __init__(self, path="run"):
        self.folder = RunFolder(Path(path).absolute())
        self.path, self.attempts, self.step = self.folder.path, 0, 0
        self.clock = time.time() - 3_600
        header = Header(id="run", project="p", name="run", created=self.clock)
        self.folder.create(header, resume=False, durable=False)
        self.begin()

    def segment(self, writer="main"):
        return self.folder.journal / f"20260101T{self.attempts:012d}Z-a.{writer}.jsonl"

    def write(self, kind, writer="main", late=0, **fields):
        self.clock += 0.25
        with self.segment(writer).open("ab") as file:
            file.write(encode(kind(time=self.clock - late, **fields)))

    def begin(self, from_step=None):
        self.attempts += 1
        me = Process.here()
        self.write(Start, host=me.host, pid=me.pid, process_start=me.started, from_step=from_step)

    def log(self, count=1, keys=KEYS, writer="main"):
        for _ in range(count):
            self.step += 1
            values = {key: math.sin(self.step + ord(key[0])) for key in keys}
            self.write(hub.Metrics, writer, step=self.step, values=values)
        return self

    def end(self):
        self.write(End, status="finished")
        return self


def answers(record):
    """All that an index has a part in, as text, in which NaN equals itself."""
    latest, shown = read_latest(record), record.summarize()
    curves = shown.curves | {f"system {key}": each for key, each in shown.parts.system.items()}
    data = shown.to_data(shown.curves)
    if not shown.step and shown.status != "running":
        del data["ended"]  # With no readable line, that is the present.
    found = {
        "latest": (latest.status, latest.step, latest.params, latest.metrics),
        "extremes": (latest.lowest, latest.highest),
        "record": (record.params, record.summary, record.traceback),
        "shown": data,
        "curves": {key: (c.points(), c.first_non_finite_step) for key, c in curves.items()},
        "history": {key: record.history(key) for key in KEYS},
        "logged": [list(record.logged(kind)) for kind in (hub.Text, hub.Params, hub.Console)],
        "files": list(record.with_files()),
    }
    return {name: repr(value) for name, value in found.items()}


@contextlib.contextmanager
def no_index():
    def refuse(*_, **__):
        raise PermissionError

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "open_file", refuse)
        patch.setattr(files.disk, "atomic_write", refuse)
        patch.setattr(files, "discard_history", lambda _: None)
        yield


def plain_answers(path):
    """With no index and in one batch, checked against a simple pass over the events."""
    with no_index(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "BATCH_BYTES", 2**40)
        found = answers(record := hub.RunRecord(path))
    points = {}
    for row in record.rows():
        for key, value in row.values.items():
            points.setdefault(key, []).append(hub.Point(row.step, value, row.time))
    params = {k: v for e in record.events() if type(e) is hub.Params for k, v in e.values.items()}
    last = {key: each[-1].value for key, each in points.items()}
    finite = {k: [p.value + 0.0 for p in v if math.isfinite(p.value)] for k, v in points.items()}
    extremes = tuple({key: pick(v) for key, v in finite.items() if v} for pick in (min, max))
    assert found["latest"] == repr((record.status, record.folder.last_step(), params, last))
    assert found["extremes"] == repr(extremes)
    assert found["history"] == repr({key: points.get(key, []) for key in KEYS})
    return found


def next_tick():
    """Wait until the file system's clock has moved on."""
    probe = Path("tick")
    probe.touch()
    before = probe.stat().st_ctime_ns
    while probe.stat().st_ctime_ns == before:
        time.sleep(0.001)
        probe.touch()


@pytest.fixture
def small(monkeypatch):
    """A few lines make several blocks and a thinned curve, and stamps count at once."""
    monkeypatch.setattr(reading, "BATCH_BYTES", 700)
    monkeypatch.setattr(reading, "_TICK", 0)
    monkeypatch.setattr(history, "SMALLEST_BYTES", 200)
    monkeypatch.setattr(curve, "BUCKETS", 2)
    monkeypatch.setattr(curve, "_MOST_BYTES", 80)


@pytest.fixture
def cost(monkeypatch):
    """How many lines were decoded, and how many bytes summed, since it was last asked."""
    counts, decode, checksum = [0, 0], reader.decode, reading.checksum

    def decoding(*arguments):
        counts[0] += 1
        return decode(*arguments)

    def summing(path, start, end, before=0):
        counts[1] += end - start
        return checksum(path, start, end, before)

    def take():
        taken, counts[:] = tuple(counts), [0, 0]
        return taken

    monkeypatch.setattr(reader, "decode", decoding)
    monkeypatch.setattr(reading, "checksum", summing)
    return take


def log_some(journal, rng):
    writers = rng.choice([["main"], ["main"], ["main", "7-w"], ["main", "rank1-8-x", "rank2-9-y"]])
    for _ in range(rng.randint(1, 12)):
        journal.step += rng.choice([1, 1, 1, 0, -3, 40])
        step, key = journal.step, rng.choice(KEYS)
        numbers = [rng.random(), rng.random(), 1.0, 0.0, -0.0, math.nan, math.inf]
        values = {name: rng.choice(numbers) for name in rng.sample(KEYS, rng.randint(1, 3))}
        kind, fields = rng.choice(
            [
                *[(hub.Metrics, {"step": step, "values": values})] * 8,
                (hub.Params, {"values": values | {"big": 2**70, "none": None}}),
                (hub.System, {"values": values}),
                (hub.Text, {"step": step, "key": key, "value": str(step)}),
                (hub.Table, {"step": step, "key": key, "path": "t", "rows": 2, "append": True}),
                (hub.Image, {"step": step, "key": key, "path": "i"}),
                (hub.Console, {"stream": "stdout", "text": f"{step}\n"}),
                (hub.Traceback, {"type": "E", "message": str(step), "text": ""}),
            ]
        )
        journal.write(kind, rng.choice(writers), rng.choice([0, 0, 0, 0, 0.25, 9]), **fields)


def some_segment(journal, rng):
    return rng.choice(sorted(journal.folder.journal.glob("*.jsonl")) or [journal.segment()])


def resume(journal, rng):
    journal.begin()


def rewind(journal, rng):
    journal.step -= rng.randint(0, 20)
    journal.begin(journal.step)


def end(journal, rng):
    journal.end()


def catch_up_with_the_present(journal, rng):
    journal.clock = max(journal.clock, time.time())


def crash_a_rank(journal, rng):
    journal.segment().with_suffix("").with_suffix(".crashed").touch()


def tear(journal, rng):
    with journal.segment().open("ab") as file:
        file.write(rng.choice([b'{"event":"metr', b"junk\n", b'{"event":"new"}\n']))


def truncate(journal, rng):
    if (segment := some_segment(journal, rng)).exists():
        os.truncate(segment, rng.randint(0, segment.stat().st_size))


def truncate_and_go_on(journal, rng):
    truncate(journal, rng)
    log_some(journal, rng)


def delete_a_segment(journal, rng):
    some_segment(journal, rng).unlink(missing_ok=True)


def change_a_value(journal, rng):
    """Its size and its time of modification stay. It keeps its inode, or is replaced."""
    if (segment := some_segment(journal, rng)).exists():
        before, data = segment.stat(), segment.read_bytes().replace(b'":0.', b'":7.', 1)
        if rng.random() < 0.5:
            segment.rename("old")
        segment.write_bytes(data)
        os.utime(segment, ns=(before.st_atime_ns, before.st_mtime_ns))


def rsync(journal, rng):
    for segment in journal.folder.journal.glob("*.jsonl"):
        shutil.copyfile(segment, "new")
        os.utime("new", (1e9, 1e9))
        os.replace("new", segment)


def copy(journal, rng):
    journal.path.rename("original")
    shutil.copytree("original", journal.path)
    shutil.rmtree("original")


def damage_an_index(journal, rng):
    if (path := journal.path / rng.choice(INDEXES)).exists():
        data = bytearray(path.read_bytes() or b" ")
        data[rng.randrange(len(data))] ^= 1
        path.write_bytes(rng.choice([data, data, data[: len(data) // 2]]))


def delete_an_index(journal, rng):
    (journal.path / rng.choice(INDEXES)).unlink(missing_ok=True)


CHANGES = [
    *[log_some] * 8,
    *[end] * 3,
    *(resume, rewind, catch_up_with_the_present, crash_a_rank, tear, truncate, truncate_and_go_on),
    *(delete_a_segment, change_a_value, rsync, copy, damage_an_index, delete_an_index),
]


@settings(
    max_examples=EXAMPLES,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.generate],  # Shrinking takes minutes.
    suppress_health_check=list(HealthCheck),
)
@given(st.integers(0, 2**32))
def test_every_answer_with_the_index_is_the_answer_without_it(small, seed):
    journal = Journal(Path(tempfile.mkdtemp(dir=".")) / "run").log(6)
    follower, read_only = hub.RunRecord(journal.path), hub.RunRecord(journal.path)
    rng = random.Random(seed)
    for change in rng.choices(CHANGES, k=14):
        next_tick()
        change(journal, rng)
        expected = plain_answers(journal.path)
        fresh, followed = answers(hub.RunRecord(journal.path)), answers(follower)
        with no_index():
            in_memory = answers(read_only)
        for name, answer in expected.items():
            assert fresh[name] == followed[name] == in_memory[name] == answer, (name, change)


class TestCost:
    def test_a_run_that_is_over_is_not_read_again(self, small, cost):
        path = Journal().log(300).end().path
        first = answers(hub.RunRecord(path))
        assert cost()[0] > 600
        assert read_latest(hub.RunRecord(path)).step == 300
        assert cost() == (0, 0)
        assert answers(hub.RunRecord(path)) == first
        lines, summed = cost()
        assert (lines < 40, summed) == (True, 0)

    @pytest.mark.parametrize("writers", [["main"], ["main", "7-w", "rank1-8-x"]])
    def test_a_live_run_costs_its_new_part(self, small, cost, writers):
        journal = Journal()
        for rows in (1_500, 5):
            for writer in writers:
                journal.log(rows, writer=writer)
            cost()
            record = hub.RunRecord(journal.path)
            assert record.summarize().curves["a"].count == len(record.history("a"))
        lines, summed = cost()
        assert lines < 150
        assert summed < journal.segment().stat().st_size / 2

    def test_an_event_that_comes_a_moment_late_does_not_start_the_reading_over(self, small, cost):
        journal = Journal().log(300).log(1, writer="7-w")
        journal.clock = time.time() + 600
        record = hub.RunRecord(journal.log(2).path)
        assert record.summary["a"] != 5
        journal.write(hub.Metrics, "7-w", late=0.4, step=1, values={"a": 5, "late": 1})
        cost()
        assert (record.summary["a"] != 5, record.summary["late"]) == (True, 1)
        assert cost()[0] < 50

    def test_a_resume_that_abandons_nothing_and_new_dates_need_no_decoding(self, small, cost):
        journal = Journal().log(300).end()
        answers(hub.RunRecord(journal.path))
        journal.begin()
        rsync(journal.log(2).end(), None)
        cost()
        assert len(hub.RunRecord(journal.path).history("a")) == 302
        assert read_latest(hub.RunRecord(journal.path)).step == 302
        assert cost()[0] < 50

    def test_a_run_is_indexed_as_it_ends(self, cost):
        with hub.init(report_to="none") as run:
            for step in range(300):
                run.log({"loss": step})
        cost()
        assert read_latest(hub.read_run(run.dir)).highest == {"loss": 299}
        assert cost()[0] < 20

    def test_many_segments_share_the_memory_for_reading(self, monkeypatch):
        monkeypatch.setattr(reader, "_ALL_CHUNKS", 2**18)
        journal = Journal().log(400)
        for writer in range(100):
            shutil.copy(journal.segment(), journal.segment(f"{writer}-w"))
        events = hub.RunRecord(journal.path).events()
        tracemalloc.start()
        try:
            next(events)
            assert tracemalloc.get_traced_memory()[1] < 101 * journal.segment().stat().st_size / 5
        finally:
            tracemalloc.stop()


class TestChangesThatStampsHide:
    def test_a_second_change_within_one_tick_of_the_clock(self, small, monkeypatch):
        journal = Journal().log(30).end()
        frozen = reading.stamps(journal.folder)
        monkeypatch.setattr(reading, "_TICK", 3_600 * 10**9)
        for module in (reading, summary):
            monkeypatch.setattr(module, "stamps", lambda _: frozen)
        before = answers(hub.RunRecord(journal.path))
        change_a_value(journal, random.Random(0))
        assert before != answers(hub.RunRecord(journal.path)) == plain_answers(journal.path)

    def test_an_edit_far_behind_a_live_writer_shows_once_the_run_is_over(self, small):
        journal = Journal().log(300)
        record = hub.RunRecord(journal.path)
        answers(record)
        next_tick()
        change_a_value(journal, random.Random(0))
        answers(hub.RunRecord(journal.log(300).path))
        journal.end()
        assert max(read_latest(record).highest.values()) > 7
        assert answers(record) == plain_answers(journal.path)


class TestOthersFiles:
    @pytest.fixture
    def journal(self, small):
        journal = Journal().log(40)
        log_some(journal, random.Random(1))
        journal.write(hub.System, values={"cpu/percent": 1})
        answers(hub.RunRecord(journal.end().path))
        return journal

    def test_an_index_that_came_with_the_folder_is_not_even_parsed(self, journal, monkeypatch):
        shutil.copytree(journal.path, "theirs")
        for name in (files.SUMMARY, files.HISTORY):
            assert files.load(journal.folder, name)
            with pytest.raises(ValueError, match="made elsewhere"):
                files.load(RunFolder(Path("theirs")), name)

    def test_an_index_of_another_version_is_not_used(self, journal, monkeypatch, cost):
        monkeypatch.setattr(files, "_MAKER", 0)
        assert read_latest(hub.RunRecord(journal.path)).status == "finished"
        assert cost()[0] > 40

    @pytest.mark.parametrize("name", INDEXES)
    @pytest.mark.parametrize("what", ["link", "hard link", "pipe", "folder", "empty"])
    def test_what_lies_under_its_name_is_neither_followed_nor_waited_for(self, journal, name, what):
        path, other = journal.path / name, Path("other").absolute()
        path.rename(other)
        kept = other.read_bytes()
        {
            "link": lambda: path.symlink_to(other),
            "hard link": lambda: path.hardlink_to(other),
            "pipe": lambda: os.mkfifo(path),
            "folder": path.mkdir,
            "empty": path.touch,
        }[what]()
        journal.log(10).end()
        assert answers(hub.RunRecord(journal.path)) == plain_answers(journal.path)
        assert other.read_bytes() == kept

    @pytest.mark.parametrize("name", [files.SUMMARY, files.HISTORY])
    def test_nonsense_with_right_checksums_raises_nothing(self, journal, name):
        sections, rng = files.load(journal.folder, name), random.Random(0)
        odd = [None, -1, 0, 2**64 - 1, math.nan, "../x", b"", b"\xff" * 8, [], {}]

        def spoilt(data):
            if not (isinstance(data, list | dict) and data) or rng.random() < 0.05:
                return rng.choice(odd)
            at = rng.choice(list(data) if isinstance(data, dict) else range(len(data)))
            data[at] = spoilt(data[at])
            return data

        for _ in range(2 * EXAMPLES):
            forged = list(sections)
            at = rng.choice([at for at, section in enumerate(sections) if section])
            forged[at] = msgspec.msgpack.encode(spoilt(msgspec.msgpack.decode(forged[at])))
            assert files.save(journal.folder, name, *forged)
            record = hub.RunRecord(journal.path)
            assert Report(Screen(), record.summarize(), ["a"], True, Plotting()).whole()
            assert answers(record)

    def test_a_journal_with_values_that_no_index_holds_is_read_all_the_same(self, journal):
        deep = b'{"event":"params","time":1,"values":{"x":%bnull%b}}\n' % (b"[" * 600, b"]" * 600)
        with journal.segment().open("ab") as file:
            file.write(deep)
        journal.write(hub.Table, step=1, key="t", path="t", rows=2**70)
        journal.write(End, status="failed", lost=2**70)
        record = hub.RunRecord(journal.path)
        assert (read_latest(record).status, len(record.history("a")) >= 40) == ("failed", True)
        assert record.summarize().others["table", "t"].rows == 2**70


class TestTheFolder:
    @pytest.mark.parametrize(("umask", "mode"), [(0o000, 0o600), (0o000, 0o640), (0o077, 0o664)])
    def test_an_index_has_the_journals_mode_and_not_the_readers(self, small, umask, mode):
        journal = Journal().log(30).end()
        journal.folder.journal.chmod(0o775)
        for given_mode in (0o644, mode):
            next_tick()
            journal.segment().chmod(given_mode)
            before = os.umask(umask)
            try:
                answers(hub.RunRecord(journal.path))
            finally:
                os.umask(before)
            modes = {stat.S_IMODE((journal.path / name).stat().st_mode) for name in INDEXES}
            assert modes == {given_mode}

    def test_what_is_taken_out_of_a_journal_leaves_all_of_the_index_at_the_next_look(self, small):
        journal = Journal().log(30)
        journal.write(hub.Text, step=1, key="note", value="private")
        answers(hub.RunRecord(journal.end().path))
        assert b"private" in (journal.path / files.BLOCKS).read_bytes()
        journal.segment().write_bytes(journal.segment().read_bytes().replace(b"private", b""))
        read_latest(hub.RunRecord(journal.path))
        kept = [path.read_bytes() for path in journal.path.iterdir() if path.is_file()]
        assert b"private" not in b"".join(kept)

    @pytest.mark.parametrize("fault", ["nearly full", "fills up"])
    def test_a_full_disk_gets_no_blocks(self, small, monkeypatch, fault):
        path, write, room = Journal().log(60).end().path, os.write, iter([10**6, 10**6])
        expected = plain_answers(path)
        if fault == "nearly full":
            monkeypatch.setattr(history, "RESERVE_BYTES", shutil.disk_usage(path).total)
        else:
            monkeypatch.setattr(os, "write", lambda fd, data: write(fd, data[: next(room, 1)]))
        assert answers(hub.RunRecord(path)) == expected
        assert sorted(os.listdir(path)) == ["journal", "run.json", files.SUMMARY]

    def test_readers_at_once_each_see_a_whole_start_of_a_live_run(self, small):
        journal = Journal().log(20)

        def read(turn):
            record = hub.RunRecord(journal.path)
            if turn % 7 == 0:
                delete_an_index(journal, random.Random(turn))
            loss = record.summarize().curves["a"]
            return [point.step for point in record.history("a")], loss.count, loss.last_step

        with ThreadPoolExecutor(4) as pool:
            readers = pool.map(read, range(60))
            journal.log(300).end()
        for steps, count, last_step in readers:
            assert steps == list(range(1, len(steps) + 1))
            assert 20 <= count == last_step <= len(steps)
        assert answers(hub.RunRecord(journal.path)) == plain_answers(journal.path)
        assert set(os.listdir(journal.path)) == {"journal", "run.json", *INDEXES}


def test_a_frame_has_a_row_for_each_point_in_the_order_logged():
    journal = Journal().log(2).log(2, ["c", "d"]).log(1, []).log(1, ["b", "a"])
    record = hub.RunRecord(journal.path)
    points = [
        (r.step, r.time, key, value) for r in record.rows() for key, value in r.values.items()
    ]
    expected = pd.DataFrame(points, columns=["step", "time", "key", "value"])
    expected["time"] = pd.to_datetime(expected["time"], unit="s", utc=True)
    pd.testing.assert_frame_equal(frame := record.to_pandas(), expected)
    frame.loc[0, "value"] = 3.0
    assert frame["value"][0] == 3
    assert hub.RunRecord(Journal("empty").path).to_pandas().shape == (0, 4)
