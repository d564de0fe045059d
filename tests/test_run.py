import os
import stat
import sys
from pathlib import Path

import pytest

import hub


def start(**arguments):
    return hub.init(report_to="none", **arguments)


def curve(id, **arguments):
    return [(point.step, point.value) for point in hub.read_run(id).history("x", **arguments)]


def test_a_run_reads_back_whole():
    about = {"name": "base", "tags": ["a", "b"], "notes": "first", "group": "g", "parent": "p"}
    with start(project="digits", config={"lr": 0.5}, **about) as run:
        run.log({"x": 1, "y": 2}, 5)
        run.log({"x": 3}, 6)
        run.log_params({"lr": 0.25})
        assert hub.read_run(run.id).status == "running"
    record = hub.read_run(run.dir)
    assert {key: getattr(record, key) for key in about} == about
    assert (record.project, record.status) == ("digits", "finished")
    assert (record.params, record.summary) == ({"lr": 0.25}, {"x": 3, "y": 2})
    frame = record.to_pandas()
    assert frame[["step", "key", "value"]].values.tolist() == [
        [5, "x", 1],
        [5, "y", 2],
        [6, "x", 3],
    ]
    assert [each.id for each in hub.list_runs()] == [run.id]


def test_a_run_is_found_by_id_prefix_or_name_unless_that_is_ambiguous():
    start(id="abc1", name="first")
    start(id="abc2")
    assert hub.read_run("first").id == "abc1"
    with pytest.raises(hub.RunNotFoundError, match="fits 2 runs"):
        hub.read_run("abc")
    with pytest.raises(hub.RunNotFoundError, match="Did you mean 'first'"):
        hub.read_run("frist")


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (ValueError(), "failed"),
        (SystemExit(1), "failed"),
        (SystemExit("message"), "failed"),
        (KeyboardInterrupt(), "killed"),
        (SystemExit(0), "finished"),
        (SystemExit(), "finished"),
        (GeneratorExit(), "finished"),
    ],
)
def test_the_status_is_exact_under_with(error, status):
    with pytest.raises(type(error)), start() as run:
        raise error
    assert hub.read_run(run.id).status == status


def test_an_exit_in_answer_to_ctrl_c_is_killed():
    error = SystemExit(1)
    error.__context__ = KeyboardInterrupt()
    with pytest.raises(SystemExit), start() as run:
        raise error
    assert hub.read_run(run.id).status == "killed"


def test_a_run_inside_an_exception_handler_is_not_failed_by_it():
    outer = start()
    try:
        raise ImportError
    except ImportError:
        inner = start()
        inner.finish()
        with outer:
            pass
    assert [hub.read_run(run.id).status for run in (inner, outer)] == ["finished"] * 2


def test_only_the_first_finish_counts():
    with start() as run:
        with pytest.raises(hub.UsageError, match="'finished', 'failed' or 'killed'"):
            run.finish("done")
        run.finish("failed")
    assert hub.read_run(run.id).status == "failed"


def test_what_is_logged_after_finish_is_kept_with_one_warning(warnings_of_hub):
    with start() as run:
        run.log({"x": 1})
    run.log({"x": 2})
    run.log({"x": 3})
    assert curve(run.id) == [(0, 1), (1, 2), (2, 3)]
    assert hub.read_run(run.id).status == "finished"
    (warning,) = warnings_of_hub()
    assert "hub sync" in warning


def test_an_id_that_exists_needs_resume():
    start(id="r").finish()
    with pytest.raises(hub.RunExistsError, match="resume=True"):
        start(id="r")


@pytest.mark.parametrize(
    "arguments",
    [
        {"resume": True},
        {"id": "r", "resume": "allow"},
        {"from_step": 3},
        {"id": " "},
        {"id": "x" * 1001},
        {"tags": {"a": "b"}},
        {"finish_timeout": -1},
        {"rank": "0"},
        {"ranks": 1},
    ],
)
def test_arguments_that_make_no_sense_are_refused(arguments):
    with pytest.raises(hub.UsageError):
        start(**arguments)
    assert not Path("hub_runs").exists()


def test_a_resume_counts_on_and_keeps_what_it_does_not_change():
    with start(project="p", id="r", resume=True, name="old", tags="a", notes="kept") as run:
        run.log({"x": 1}, 7)
    with start(id="r", resume=True, name="new", tags=["b"]) as run:
        run.log({"x": 2})
    record = hub.read_run("r")
    assert (record.project, record.name, record.tags, record.notes) == (
        "p",
        "new",
        ["a", "b"],
        "kept",
    )
    assert curve("r") == [(7, 1), (8, 2)]


def test_abandoned_rows_are_left_out_unless_asked_for():
    for value, from_step in enumerate((None, 4, 2)):
        with start(id="r", resume=True, from_step=from_step) as run:
            for _ in range(6 if from_step is None else 2):
                run.log({"x": value})
    assert curve("r") == [(0, 0), (1, 0), (2, 0), (3, 2), (4, 2)]
    assert len(curve("r", abandoned=True)) == 10


def test_resuming_a_run_that_is_open_here_finishes_it_first():
    first = start(id="r")
    second = start(id="r", resume=True)
    assert (first.is_open, second.is_open, hub.current_run()) == (False, True, second)


def test_hub_run_id_names_and_resumes_the_first_run_only(monkeypatch):
    id = os.urandom(4).hex()
    start(id=id).finish()
    monkeypatch.setenv("HUB_RUN_ID", id)
    assert [start().id == id for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    "name", ["../x", "..", ".", "/etc/x", "a/b", "a\\b", "数字", "😀" * 300, "CON", "-rf", "a\0b"]
)
def test_no_name_leaves_the_runs_folder(name):
    Path("file").write_text("data")
    with start(project=name, id=name, name=name, dir="deep/runs") as run:
        run.log_artifact("file", name=name)
    assert run.dir.parent == Path("deep/runs").absolute()
    assert sorted(os.listdir()) == ["deep", "file"]
    assert (os.listdir("deep"), len(os.listdir("deep/runs"))) == (["runs"], 1)
    assert hub.read_run(name, dir="deep/runs").id == name


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes")
def test_nothing_is_world_writable_whatever_the_umask(fakes):
    Path("model/sub").mkdir(parents=True)
    Path("model/sub/w").write_text("1")
    before = os.umask(0)
    try:
        with hub.init(dir="a/b", report_to="notebook") as run:
            run.log_artifact("model")
            run.log_image("i", [[0, 1]])
    finally:
        os.umask(before)
    paths = [Path("a"), *Path("a").rglob("*")]
    assert len(paths) > 12
    assert [path for path in paths if path.stat().st_mode & stat.S_IWOTH] == []


def test_a_folder_that_cannot_be_written_is_refused_at_init():
    Path("hub_runs").write_text("a file, which not even root can write into")
    with pytest.raises(hub.JournalError, match="Set HUB_DIR"):
        start()


def test_the_run_keeps_its_folder_when_the_program_changes_its_own(fakes):
    with hub.init(report_to="notebook") as run:
        home = Path.cwd()
        os.mkdir("sub")
        os.chdir("sub")
        run.log({"x": 1})
    os.chdir(home)
    assert fakes.points(run.id) == [(0, 1)]
    assert fakes.calls(run.id, "open")[0][1] == str(home)
