"""Where a run came from, and the exception that ended it."""

import itertools
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import importlib_metadata
import psutil
import pytest
from captured import printed, recorded

import hub
from hub import limits
from hub.events import Diff, End, Git, System, Traceback, Versions
from hub.recording import attempt
from hub.recording.git import without_credentials
from hub.start import meeting
from hub.testing import run_python, wait_until
from hub.training import Lifecycle, Setup

GIT = shutil.which("git")


def git(*arguments, folder="."):
    identity = ("-c", "user.name=A", "-c", "user.email=a@example.com")
    return subprocess.check_output([GIT, "-C", folder, *identity, *arguments], text=True).strip()


def repository(folder="."):
    """Returns its commit."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "model.py").write_text("layers = 2\n")
    git("init", "-qb", "work", folder=folder)
    git("add", ".", folder=folder)
    git("commit", "-qm", f"Begin {folder}", folder=folder)
    return git("rev-parse", "HEAD", folder=folder)


def short_run(id="r", capture="git"):
    with hub.init(id=id, report_to="none", capture=capture) as run:
        return run


def program(path, script):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{script}\n")
    Path(path).chmod(0o755)


class TestGit:
    @pytest.fixture(autouse=True)
    def _patience(self, monkeypatch):
        monkeypatch.setattr(attempt, "STARTING_SECONDS", 90)
        monkeypatch.setattr(attempt, "DIRTY_SECONDS", 90)
        monkeypatch.delattr(sys.modules["__main__"], "__file__", raising=False)

    def test_even_the_shortest_run_has_its_commit(self):
        commit = repository()
        git("remote", "add", "origin", "https://me:hunter2@example.com/a/b.git")
        short_run()
        (state,) = recorded("r", Git)
        assert (state.commit, state.branch, state.dirty) == (commit, "work", False)
        assert state.remote == "https://example.com/a/b.git"

    def test_a_change_makes_it_dirty_and_is_kept_only_on_request(self):
        repository()
        git("checkout", "-q", "--detach")
        Path("model.py").write_text("layers = 3\napi_key = 'abcdef123'\n")
        short_run()
        (state,) = recorded("r", Git)
        assert (state.branch, state.remote, state.dirty, recorded("r", Diff)) == (
            None,
            None,
            True,
            [],
        )
        run = short_run("s", "diff")
        (diff,) = recorded("s", Diff)
        git("checkout", "-q", ".")
        git("apply", run.dir / diff.path)
        assert Path("model.py").read_text() == "layers = 3\napi_key = ***\n"

    def test_a_long_patch_is_cut(self):
        repository()
        Path("model.py").write_bytes(b"caf\xe9\n" * limits.DIFF_BYTES)
        run = short_run(capture="diff")
        patch = (run.dir / recorded("r", Diff)[0].path).read_bytes()
        assert patch.endswith(b"+caf\xe9\n# hub: The patch is too long to keep, and ends here.\n")
        assert len(patch) < limits.DIFF_BYTES + 100

    def test_it_is_the_repository_of_the_script(self, monkeypatch):
        here, scripts = repository(), repository("code")
        repository("site-packages")
        for id, script in (("r", "code/train.py"), ("s", "site-packages/tool.py")):
            monkeypatch.setattr(sys.modules["__main__"], "__file__", script, raising=False)
            short_run(id)
        assert [recorded(id, Git)[0].commit for id in "rs"] == [scripts, here]

    def test_looking_runs_no_program_of_the_repository_and_leaves_the_index(self):
        repository()
        Path(".gitattributes").write_text("* diff=own\n")
        program(".git/hooks/post-index-change", f"touch {Path('ran').absolute()}")
        for key in ("core.fsmonitor", "diff.external", "diff.own.textconv"):
            git("config", key, ".git/hooks/post-index-change")
        Path("model.py").write_text("layers = 3\n")
        index = Path(".git/index").stat()
        short_run(capture="git,diff")
        assert recorded("r", Diff)
        assert not Path("ran").exists()
        assert os.path.samestat(index, Path(".git/index").stat())

    def test_without_a_repository_a_commit_or_git_nothing_is_said(
        self, monkeypatch, warnings_of_hub
    ):
        short_run("a")
        git("init", "-q")
        short_run("b")
        repository("code")
        shutil.rmtree(".git")
        shutil.move("code/.git", ".git")
        monkeypatch.setenv("PATH", "")
        short_run("c")
        assert [recorded(id, Git) for id in "abc"] == [[], [], []]
        assert warnings_of_hub() == []

    def test_a_status_that_never_comes_is_not_waited_for(self, monkeypatch):
        commit = repository()
        slow = 'case "$*" in *status*) echo $$ > pid; mv pid slow; exec sleep 3600;; esac'
        program("bin/git", f'{slow}\nexec {GIT} "$@"')
        monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=os.pathsep)
        monkeypatch.setattr(attempt, "DIRTY_SECONDS", 0)
        with hub.init(id="r", report_to="none", capture="git"):
            wait_until(Path("slow").exists)
        assert [(state.commit, state.dirty) for state in recorded("r", Git)] == [(commit, None)]
        wait_until(lambda: not psutil.pid_exists(int(Path("slow").read_text())))
        assert isinstance(recorded("r")[-1], End)

    @pytest.mark.parametrize(
        ("url", "kept"),
        [
            ("https://token@example.com/a.git", "https://example.com/a.git"),
            ("HTTP://me:p@ss/word@example.com/a.git?t=1", "HTTP://example.com/a.git"),
            ("ssh://git:pw@example.com:22/a.git", "ssh://git@example.com:22/a.git"),
            ("git@example.com:a/b.git", "git@example.com:a/b.git"),
        ],
    )
    def test_a_remote_loses_its_credentials(self, url, kept):
        assert without_credentials(url) == kept


def test_the_versions_are_those_that_python_would_import(monkeypatch):
    monkeypatch.setattr(attempt, "STARTING_SECONDS", 90)
    Path("site/Msgspec-99.dist-info").mkdir(parents=True)
    Path("site/in_place.egg-info").mkdir()
    Path("site/in_place.egg-info/PKG-INFO").write_text("Name: in-place\nVersion: 1.2\n")
    Path("site/empty.egg-info").mkdir()
    short_run("before", "versions")
    (before,) = recorded("before", Versions)
    assert before.python == platform.python_version()
    for name in ("msgspec", "importlib-metadata", "nvidia-ml-py"):
        assert before.packages[name] == importlib_metadata.version(name)
    monkeypatch.syspath_prepend("site")
    short_run("after", "versions")
    added = {"msgspec": "99", "in-place": "1.2", "empty": "unknown"}
    assert recorded("after", Versions)[0].packages == before.packages | added


class TestTraceback:
    def start(self):
        return hub.init(id="r", report_to="none", capture="traceback")

    def test_it_has_the_causes_and_the_members_of_a_group_and_no_secret(self):
        error = ExceptionGroup("at https://me:hunter2@example.com", [KeyError("member")])
        with pytest.raises(ExceptionGroup), self.start():
            raise error from OSError("the cause")
        *_, failure, end = recorded("r")
        assert (failure.type, end.status) == ("ExceptionGroup", "failed")
        assert failure.message == "at https://me:***@example.com (1 sub-exception)"
        for part in ("OSError: the cause", "KeyError: 'member'", "raise error from"):
            assert part in failure.text
        assert "hunter2" not in failure.text

    def test_finish_finds_the_exception_that_is_under_way(self):
        run = self.start()
        try:
            raise subprocess.SubprocessError("start " + "x " * 10**6 + "end")
        except subprocess.SubprocessError:
            run.finish()
        (failure,) = recorded("r", Traceback)
        assert failure.type == "subprocess.SubprocessError"
        assert (failure.message[:5], failure.message[-3:], failure.text[-4:]) == (
            "start",
            "end",
            "end\n",
        )
        assert len(failure.text) < 101_000

    def test_a_run_that_ends_well_has_none(self):
        run = self.start()
        try:
            raise ValueError("handled")
        except ValueError:
            run.finish("finished")
        assert recorded("r", Traceback) == []

    def test_an_adapter_hands_over_its_exception_even_one_that_cannot_be_shown(self):
        class Odd(Exception):
            def __str__(self):
                raise TypeError

        lifecycle = Lifecycle("loop", id="r", report_to="none", capture="traceback")
        lifecycle.begin(Setup())
        lifecycle.fail(Odd())
        assert [(e.type[-3:], e.message) for e in recorded("r", Traceback)] == [("Odd", "")]

    @pytest.mark.parametrize(
        ("ending", "type_", "message"),
        [
            ("raise MemoryError('CUDA out of memory')", "MemoryError", "CUDA out of memory"),
            ("try: 1 / 0\nexcept Exception: sys.exit(1)", "ZeroDivisionError", "division by zero"),
            ("sys.exit('no data')", "SystemExit", "no data"),
        ],
    )
    def test_it_is_that_which_ends_the_program(self, ending, type_, message):
        script = f"import sys, hub\nhub.init(id='r', report_to='none')\n{ending}"
        run_python(script, env={"HUB_CAPTURE": ""}, exit_code=1)
        *_, failure, end = recorded("r")
        assert (failure.type, failure.message, end.status) == (type_, message, "failed")
        assert message in printed("r") or type_ == "ZeroDivisionError"


def test_other_ranks_add_their_crashes_and_one_on_each_node_its_samples(monkeypatch):
    script = """
        import hub
        hub.recording.attempt.LAST_SAMPLE_SECONDS = 90
        with hub.init(report_to="none"):
            print("from another rank")
            raise ValueError("bad batch")
    """
    job = {"WORLD_SIZE": "4", "MASTER_ADDR": "127.0.0.1", "HUB_CAPTURE": "", "RANK": "0"}
    os.environ.update(job)
    monkeypatch.setattr(meeting, "_count", itertools.count())  # As in a new process.
    monkeypatch.setattr(attempt, "LAST_SAMPLE_SECONDS", 90)
    monkeypatch.setattr(attempt, "STARTING_SECONDS", 90)
    with hub.init(id="r", report_to="none"):
        for rank, root in ((1, "hub_runs"), (2, "hub_runs"), (2, "not_shared")):
            variables = {"RANK": str(rank), "LOCAL_RANK": str(rank % 2), "HUB_DIR": root}
            run_python(script, env=variables, exit_code=1)
    assert [(e.rank, e.message) for e in recorded("r", Traceback)] == [
        (1, "bad batch"),
        (2, "bad batch"),
    ]
    assert hub.read_run("r").traceback.rank == 1
    keys = {key for sample in recorded("r", System) for key in sample.values}
    assert {key for key in keys if key.endswith("memory/percent")} == {
        "memory/percent",
        "rank_2/memory/percent",
    }
    assert (printed("r"), len(recorded("r", Versions))) == ("", 1)
    assert not Path("not_shared").exists()
