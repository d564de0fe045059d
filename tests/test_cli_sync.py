import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import hub
from hub.testing import run_python, wait_until

POINTS = [(step, step) for step in range(5)]


def start_sync(*arguments, **options):
    command = [sys.executable, "-m", "hub", "sync", *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def sync(*arguments, code=0, **options):
    process = start_sync(*arguments, **options)
    output, _ = process.communicate()
    assert process.returncode == code, output
    assert "Traceback" not in output
    return output


@pytest.fixture
def offline(fakes, monkeypatch):
    def record(id="r", report_to="notebook", also=lambda run: None, **arguments):
        with monkeypatch.context() as patch:
            patch.setenv("HUB_OFFLINE", "1")
            with hub.init(id=id, report_to=report_to, **arguments) as run:
                also(run)
                for step, value in POINTS:
                    run.log({"x": value}, step)
                assert run.flush(0) is not bool(run.trackers)
        return run

    return record


def edit_line(run, index, **changes):
    (segment,) = run.dir.glob("journal/*")
    lines = segment.read_text().splitlines()
    lines[index] = json.dumps(json.loads(lines[index]) | changes)
    segment.write_text("\n".join(lines) + "\n")


def test_offline_runs_are_sent_once_however_often_they_are_synced(fakes, offline):
    for id in "ab":
        offline(id)
    assert fakes.calls("a") == []
    assert f"a -> notebook: {Path.cwd()}" in sync("--dry-run", code=1)
    assert fakes.calls("a") == []
    sync()
    assert "b notebook is up to date" in sync()
    for id in "ab":
        assert [call[0] for call in fakes.calls(id)] == ["open", "metrics", "close"]
        assert (fakes.points(id), fakes.status(id)) == (POINTS, "finished")


def test_to_fills_a_tracker_that_the_run_never_had_and_a_second_destination(fakes, offline):
    offline(report_to="none")
    assert "Choose one with --to" in sync("r")
    os.mkdir("second")
    sync("r", "--to", "Other")
    sync("r", "--to", "other", "--option", "other.dir=second")
    assert (
        fakes.points("r", name="other") == fakes.points("r", name="other", dir="second") == POINTS
    )


def test_the_exit_code_says_that_something_is_left_and_a_later_sync_sends_it(fakes, offline):
    offline(report_to="notebook,other")
    fakes.fault("stop")
    assert "notebook lacks" in sync(code=1)
    assert fakes.points("r", name="other") == POINTS
    fakes.fault(None)
    sync()
    assert fakes.points("r") == fakes.points("r", name="other") == POINTS


def test_two_syncs_at_once_send_each_point_once(fakes, offline):
    offline(also=lambda run: [run.log_text("t", "hi", step) for step in range(4)])
    fakes.fault("slow")
    for process in [start_sync(), start_sync()]:
        assert process.communicate() and process.returncode == 0  # noqa: PT018
    assert (fakes.points("r"), len(fakes.calls("r", "text"))) == (POINTS, 4)


def test_a_sync_of_a_live_run_leaves_it_open_and_to_its_own_courier(fakes):
    with hub.init(id="r", report_to="notebook") as run:
        run.log({"x": 1})
        assert run.flush(90)
        assert "left open" in sync()
        sync("--to", "other")
        assert fakes.status("r", "other") == "running"
        assert "still training" in sync("r", "--mark-killed", code=1)
        run.log({"x": 2})
    sync()
    for name in ("notebook", "other"):
        assert (fakes.points("r", name=name), fakes.status("r", name)) == (
            [(0, 1), (1, 2)],
            "finished",
        )


def test_after_trainer_and_couriers_die_together_a_sync_completes_the_run(fakes):
    script = """
        import json, os, signal, hub
        run = hub.init(id="r", report_to="notebook")
        run.log({"x": 0}, 0)
        run.flush(90)
        courier = json.loads(open("notebook-r.calls").readline())[1]
        os.kill(courier, signal.SIGSTOP)
        for step in range(1, 5):
            run.log({"x": step}, step)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    run_python(script, exit_code=-signal.SIGKILL)
    os.kill(*fakes.pids("r"), signal.SIGKILL)
    assert fakes.points("r") == POINTS[:1]
    sync()
    assert (fakes.points("r"), fakes.status("r")) == (POINTS, "killed")


def test_a_run_from_another_host_stays_open_unless_told(fakes, offline):
    run = offline()
    edit_line(run, 0, host="far away")
    (segment,) = run.dir.glob("journal/*")
    segment.write_text("".join(segment.read_text().splitlines(keepends=True)[:-1]))
    assert "left open" in sync()
    assert (fakes.points("r"), fakes.status("r")) == (POINTS, "running")
    assert "needs the runs' names" in sync("--mark-killed", code=2)
    sync("r", "--mark-killed")
    assert (fakes.points("r"), fakes.status("r")) == (POINTS, "killed")
    assert hub.read_run("r").status == "killed"


def test_torn_and_damaged_lines_hold_nothing_up(fakes, offline):
    (segment,) = offline().dir.glob("journal/*")
    segment.write_bytes(segment.read_bytes().replace(b'"step":2', b"\0\0\0") + b'{"event":"me')
    assert "damaged line" in sync()
    assert "->" not in sync()
    assert fakes.points("r") == [point for point in POINTS if point[0] != 2]


def test_a_file_that_is_not_there_yet_is_sent_by_a_later_sync_or_given_up(fakes, offline):
    Path("model").write_text("weights")
    for id in ("r", "lost"):
        run = offline(id, also=lambda run: run.log_artifact("model"))
        (run.dir / "files").rename(f"{id} files")
    assert "cannot read files/" in sync(code=1)
    assert (fakes.points("r"), fakes.status("r")) == (POINTS, "finished")
    Path("r files").rename("hub_runs/r/files")
    sync("r")
    sync("lost", "--skip-held")
    sync()
    assert [len(fakes.calls(id, "artifact")) for id in ("r", "lost")] == [1, 0]


@pytest.mark.parametrize("flags", [[], ["--from-start"]])
def test_what_was_held_back_comes_once_and_in_order_however_often_it_waits(fakes, offline, flags):
    source = """
        import json, os
        class Plugin:
            @hub.hookimpl
            def hub_log_text(self, text):
                self.take(text, text.value)
            @hub.hookimpl
            def hub_log_artifact(self, artifact):
                self.take(artifact, artifact.name)
            def take(self, event, name):
                if os.path.exists("fussy") and name != "easy":
                    raise hub.StopError("not now")
                print(json.dumps([event.segment, event.offset, name]), file=open("taken", "a"))
    """
    fakes.add("picky", source=source)
    Path("fussy").touch()

    def log(run):
        run.log_text("t", "first")
        run.log_artifact("fussy", name="second")
        run.log_text("t", "third")
        run.log_text("t", "easy")
        run.log_text("t", "fourth")

    offline(report_to="picky", also=log)
    for _ in range(2):
        sync(code=1)
    Path("fussy").unlink()
    sync(*flags)
    easy, *later = map(json.loads, Path("taken").read_text().splitlines())
    late = [each for each in later if each[2] != "easy"]
    assert [name for *_, name in late] == ["first", "second", "third", "fourth"]
    assert easy[0] not in {segment for segment, *_ in late}
    assert len(later) == 4 + len(flags)


def test_a_setting_that_was_taken_for_a_secret_is_asked_for_again(fakes, offline):
    os.mkdir("pool_token=abc")
    offline(options={"notebook": {"dir": "pool_token=abc"}})
    assert "--option notebook.KEY=VALUE" in sync(code=1)
    sync("--option", "notebook.dir=pool_token=abc")
    assert fakes.points("r", dir="pool_token=abc") == POINTS


def test_a_lost_cursor_or_from_start_sends_everything_again(fakes, offline):
    run = offline()
    sync()
    next(run.dir.glob("delivery/*/cursor.json")).write_text("")
    sync()
    sync("--from-start")
    assert fakes.points("r") == POINTS * 3


def test_credentials_come_from_the_syncs_own_settings(fakes, offline):
    offline(options={"notebook": {"api_key": "from training"}})
    Path("hub.toml").write_text("options.notebook.api_key = 'four'")
    assert "four" not in sync()
    assert fakes.calls("r", "open")[0][2] == len("four")


def test_an_interrupted_sync_leaves_no_courier(fakes, offline):
    offline(also=lambda run: [run.log_text("t", "hi", step) for step in range(500)])
    fakes.fault("slow")
    with start_sync() as process:
        courier = psutil.Process(*wait_until(lambda: fakes.pids("r")))
        process.kill()
    wait_until(lambda: not courier.is_running() or courier.status() == "zombie")
    assert len(fakes.calls("r", "text")) < 500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "No run 'absent'"),
        (["--to", "notbook"], "Did you mean 'notebook'"),
        (["--option", "dir"], "NAME.KEY=VALUE"),
        (["--option", "notebook.dri=x"], "Did you mean 'dir'"),
        (["--to", "notebook", "--option", "notebook.inline=true"], "live training"),
    ],
)
def test_mistakes_are_explained(offline, arguments, message):
    offline()
    assert message in sync(*arguments, code=2)


class TestAFolderFromSomeoneElse:
    @pytest.fixture(autouse=True)
    def _private_file(self):
        Path("private").write_text("mine")
        Path("theirs").write_text("theirs")

    def test_files_outside_it_wait_until_they_are_asked_for(self, fakes, offline):
        offline(also=lambda run: run.log_artifact("private", copy=False))
        for _ in range(2):
            assert sync(code=1).count(f"{Path('private').absolute()} lies outside") == 1
        assert (fakes.points("r"), fakes.calls("r", "artifact")) == (POINTS, [])
        sync("--outside-files")
        sync()
        assert [call[1] for call in fakes.calls("r", "artifact")] == [{"private": "mine"}]

    @pytest.mark.parametrize("trick", ["dots", "absolute", "link", "link inside a folder"])
    def test_no_path_in_it_leads_out(self, fakes, offline, trick):
        run = offline(also=lambda run: run.log_artifact("theirs"))
        private = Path("private").absolute()
        (run.dir / "files/folder").mkdir()
        (run.dir / "files/folder/link").symlink_to(private)
        paths = {"dots": "../../private", "absolute": str(private), "link": "files/folder/link"}
        edit_line(run, 1, path=paths.get(trick, "files/folder"))
        assert "leads out of the run's folder" in sync(code=1)
        assert (fakes.points("r"), fakes.calls("r", "artifact")) == (POINTS, [])

    def test_no_link_in_it_is_written_through(self, offline):
        (route,) = offline().dir.glob("delivery/*")
        (route / "courier.log").symlink_to(Path("private").absolute())
        assert "is a link" in sync(code=1)
        assert Path("private").read_text() == "mine"

    def test_it_can_name_no_code_and_hide_no_destination(self, fakes, offline):
        (address,) = offline().dir.glob("delivery/*/route.json")
        address.write_text(json.dumps({"tracker": "os:abort", "destination": "\x1b[2J"}))
        assert "Unknown tracker 'os:abort'" in sync(code=1)
        lie = {"tracker": "notebook", "destination": "\x1b[2Jhome", "settings": {"dir": "abroad"}}
        address.write_text(json.dumps(lie))
        assert "notebook: \\x1b[2Jhome (dir=abroad)" in sync("--dry-run", code=1)

    def test_to_ignores_the_folders_that_it_names(self, fakes, offline):
        source = """
            class Plugin:
                @hub.hookimpl
                def hub_prepare(self, run):
                    folder = run.start.log_dir or run.start.output_dir
                    return hub.Prepared(destination=folder or "here")
        """
        fakes.add("filer", source=source)
        edit_line(offline(), 0, log_dir="/abroad", output_dir="/abroad")
        assert "filer: here" in sync("--to", "filer")

    def test_a_copy_syncs_from_any_folder(self, fakes, offline, tmp_path_factory):
        elsewhere = tmp_path_factory.mktemp("elsewhere")
        shutil.move(offline(also=lambda run: run.log_artifact("theirs")).dir, elsewhere / "a b")
        sync("a b", cwd=elsewhere)
        assert fakes.calls("r", "artifact")[0][1] == {"theirs": "theirs"}


def test_the_bar_of_a_backend_that_is_down_stays_empty_and_says_why(fakes, offline):
    offline()
    fakes.fault("down at open")
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "hub", "sync", "--timeout", "120"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        while b"the backend is down" not in shown:
            shown += os.read(screen, 4096)
        fakes.fault(None)
        with contextlib.suppress(OSError):  # Linux's way to say that the terminal is closed.
            while os.read(screen, 4096):
                pass
    os.close(screen)
    assert (b" 0%" in shown, b"100%" in shown) == (True, False)
    assert (process.returncode, fakes.points("r")) == (0, POINTS)
