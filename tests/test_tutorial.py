"""Runs the code of docs/writing-a-tracker.md, as it stands there and as it was released."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import hub
from hub.training import Lifecycle, Setup

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "writing-a-tracker.md").read_text("utf-8")
RELEASED = (ROOT / "tests" / "compatibility" / "tutorial.md").read_text("utf-8")


def files_of(page):
    return dict(re.findall(r"^```\w+\n# (\S+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE))


# While the page prints the released files, one pass tests both.
PAGES = {"today": PAGE} | ({} if files_of(PAGE) == files_of(RELEASED) else {"released": RELEASED})


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=PAGES)
def page(request):
    return PAGES[request.param]


@pytest.fixture(scope="module")
def built(page, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    for name, code in files_of(page).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(code, "utf-8")
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
    python("-m", "pip", "install", *offline, "--target", folder / "site", *folder.glob("hub-*"))
    return folder


@pytest.fixture
def tutorial(built, monkeypatch):
    monkeypatch.syspath_prepend(built / "site")
    monkeypatch.setenv("PYTHONPATH", str(built / "site"), prepend=os.pathsep)
    yield built
    for module in ("hub_sqlite", "hub_deadline"):
        sys.modules.pop(module, None)


def query(statement, path="runs.db"):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(statement).fetchall()


def test_the_tracker_has_under_60_lines():
    assert len(files_of(PAGE)["hub-sqlite/hub_sqlite.py"].splitlines()) < 60


def test_the_tracker_passes_the_kit(tutorial, tmp_path_factory):
    tests, scratch = tutorial / "hub-sqlite", tmp_path_factory.mktemp("kit")
    summary = python("-m", "pytest", "-q", "--basetemp", scratch, tests).splitlines()[-1]
    assert int(re.match(r"(\d+) passed", summary)[1]) >= 12


def test_the_session_goes_as_printed(tutorial, page):
    python(tutorial / "train.py")
    assert f"$ python best.py\n{python(tutorial / 'best.py')}$ " in page
    python("-m", *re.search(r"^\$ (hub sync .*)", page, re.MULTILINE)[1].split())
    assert query("SELECT count(*) FROM metrics", "archive.db") == [(20,)]
    assert sorted(query("SELECT key, value FROM params")) == [("lr", 0.1), ("lr", 0.5)]


def test_a_misspelt_option_gives_the_printed_error(tutorial):
    with pytest.raises(hub.OptionError) as caught:
        hub.init(report_to="sqlite", options={"sqlite": {"pth": "a.db"}})
    assert str(caught.value) in PAGE


def test_a_locked_database_only_delays(tutorial):
    import hub_sqlite

    tracker = hub_sqlite.SQLiteTracker()
    with hub.init(report_to="none") as run:
        tracker.hub_open(run.info, hub_sqlite.Options())
    tracker.db.execute("PRAGMA busy_timeout = 0")
    with closing(sqlite3.connect("runs.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(hub.RetryError):
            tracker.hub_close("finished")
    tracker.hub_close("finished")
    assert query("SELECT status FROM runs") == [("finished",)]


def test_the_callback_is_found_by_name_and_stops_when_time_is_up(tutorial):
    from hub_deadline import Deadline

    over = hub.Request.SAVE | hub.Request.STOP
    for callback, expected in (("deadline", hub.Request.NONE), (Deadline(hours=0), over)):
        trainer = Lifecycle("test", callbacks=[callback], report_to="none")
        trainer.begin(Setup())
        assert trainer.step_end(1) == expected
        trainer.finish()
