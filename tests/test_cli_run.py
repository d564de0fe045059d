"""`hub run`, with a stand-in for a framework, so that only hub-core is needed."""

import json
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import hub
from hub.cli.untracked import MESSAGE
from hub.discovery.catalog import FRAMEWORKS, TRACKERS

HUB_RUN = [sys.executable, "-m", "hub", "run"]
PLUGIN = """
from hub.training import when_imported

def mark(module):
    module.enabled += 1

class Plugin:
    @hub.hookimpl
    def hub_enable(self, always):
        assert always
        when_imported("{module}", mark)
"""


def hub_run(*words, **arguments):
    return subprocess.run([*HUB_RUN, *words], capture_output=True, text=True, **arguments)


def python(code, *options, interpreter=sys.executable):
    done = hub_run(*options, "--", interpreter, "-c", code)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def framework(fakes, monkeypatch):
    """Installs a module that counts how often it was hooked, and its plugin; returns the name."""

    def install(name="transformers"):
        (fakes.folder / f"{name}.py").write_text("enabled = 0")
        source = PLUGIN.format(module=name)
        fakes.add(name, source=source, group="hub.frameworks", distribution="stand-in")
        blocked = [*TRACKERS, *(f"hub-{shipped}" for shipped in FRAMEWORKS)]
        monkeypatch.setenv("HUB_DISABLE_PLUGINS", ",".join(blocked))
        return name

    return install


@pytest.fixture
def users_site(tmp_path, monkeypatch):
    folder = tmp_path / "my site"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    return folder / "sitecustomize.py"


def test_exit_code_and_streams_pass_through(framework):
    framework()
    code = "import sys; print(input().upper()); print('oops', file=sys.stderr); sys.exit(37)"
    done = hub_run("--", sys.executable, "-c", code, input="quiet\n")
    assert (done.returncode, done.stdout, done.stderr) == (37, "QUIET\n", f"oops\n{MESSAGE}\n")


@pytest.mark.parametrize("dashes", [["--"], []])
def test_the_commands_words_are_its_own(dashes):
    words = ["--report-to", "x y", "--help", "--", "$HOME", "*", ""]
    code = "import json, sys; print(json.dumps(sys.argv[1:]))"
    assert json.loads(hub_run(*dashes, sys.executable, "-c", code, *words).stdout) == words


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_the_command_takes_hubs_place_and_gets_its_signals(number):
    code = (
        "import os, signal, time; signal.signal(signal.SIGINT, signal.SIG_DFL);"
        "print(os.getpid(), flush=True); time.sleep(600)"
    )
    command = [*HUB_RUN, "--", sys.executable, "-c", code]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        pid = int(process.stdout.readline())
        process.send_signal(number)
    assert (pid, process.returncode) == (process.pid, -number)


def test_the_command_does_not_inherit_pythons_deafness_to_a_broken_pipe():
    assert hub_run("--", "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE


@pytest.mark.parametrize(
    ("word", "code", "hint"),
    [
        ("no-such-program", 127, "No such file"),
        ("./train.py", 126, "Put python before"),
        ("python train.py --lr 1", 127, "separate words"),
        ("", 127, "empty"),
    ],
)
def test_a_command_that_cannot_start_is_explained(word, code, hint):
    Path("train.py").touch()
    done = hub_run("--", word)
    assert done.returncode == code
    assert hint in done.stderr
    assert "Traceback" not in done.stderr


def test_report_to_chooses_the_trackers_whose_couriers_deliver(fakes, framework):
    framework()
    code = "import hub; run = hub.init(id='r'); run.log({'x': 1}); print(run.trackers)"
    done = python(code, "--report-to", "Notebook, notebook", "--report-to", "other")
    assert done.stdout == "['notebook', 'other']\n"
    assert fakes.points("r") == fakes.points("r", name="other") == [(0, 1)]
    assert hub.read_run("r").status == "finished"


@pytest.mark.parametrize(
    ("its_own", "project", "root"),
    [
        ("", "outer", "hub_runs"),
        ("hub_runs", "outer", "job/hub_runs"),
        ("hub.toml", "inner", "job/hub_runs"),
    ],
)
def test_a_script_that_leaves_the_folder_keeps_its_settings_and_runs(
    fakes, monkeypatch, its_own, project, root
):
    monkeypatch.delenv("HUB_DIR", raising=False)
    Path("hub.toml").write_text("project = 'outer'")
    Path("job", "" if its_own == "hub.toml" else its_own).mkdir(parents=True)
    if its_own == "hub.toml":
        Path("job/hub.toml").write_text("project = 'inner'")
    python("import os, hub; os.chdir('job'); hub.init().finish()")
    assert [run.project for run in hub.list_runs(root)] == [project]


@pytest.mark.parametrize(
    ("names", "message"), [("notebok", "Did you mean 'notebook'"), (" , ", "--report-to is empty")]
)
def test_wrong_trackers_are_refused_before_the_command_starts(fakes, names, message):
    done = hub_run("--report-to", names, "--", sys.executable, "-c", "print('started')")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_typo_in_the_environment_is_refused_too(fakes, monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "notebok")
    assert hub_run("--", sys.executable, "-c", "").returncode == 2


def test_a_tracker_that_the_script_may_yet_make_ready_is_a_warning(fakes):
    source = """
        class Plugin:
            @hub.hookimpl
            def hub_check(self):
                return hub.Unavailable("it has no key", "Log in.")
    """
    fakes.add("keyless", source=source)
    assert "it has no key" in python("", "--report-to", "keyless").stderr


def test_hub_is_not_imported_until_a_framework_is(framework):
    code = f"import sys; print('hub' in sys.modules); import {framework()} as f; print(f.enabled)"
    assert python(code).stdout.split() == ["False", "1"]


def test_a_framework_that_hub_does_not_know_is_hooked_too(framework):
    assert python(f"import {framework('homemade')} as f; print(f.enabled)").stdout == "1\n"


def test_nesting_and_enabling_again_hook_once_also_in_child_processes(framework):
    child = (
        f"import os, hub; hub.enable(always=True); import {framework()} as f;"
        "print(f.enabled, os.environ['PYTHONPATH'].count(os.path.join('cli', 'site')))"
    )
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    assert hub_run("--", *HUB_RUN, "--", sys.executable, "-c", parent).stdout == "1 1\n"


def test_the_users_sitecustomize_runs_once_and_keeps_its_name(framework, users_site):
    users_site.write_text("import sys\nsys.ran = getattr(sys, 'ran', 0) + 1\nmine = True")
    code = f"import sys, sitecustomize, {framework()} as f\n"
    assert python(code + "print(sys.ran, sitecustomize.mine, f.enabled)").stdout == "1 True 1\n"


def test_a_broken_sitecustomize_is_reported_as_ever_and_hub_still_works(framework, users_site):
    users_site.write_text("import missing_module")
    done = python(f"import {framework()} as f; print(f.enabled)")
    assert done.stdout == "1\n"
    assert done.stderr.count("missing_module") == 2  # Once by `hub run` itself.


def test_an_interpreter_without_hub_is_unharmed_and_says_so_only_if_it_trains(framework, tmp_path):
    name = framework()
    venv.create(tmp_path / "bare", symlinks=True)
    bare = str(tmp_path / "bare" / "bin" / "python")
    done = python("print('fine')", interpreter=bare)
    assert (done.stdout, done.stderr) == ("fine\n", f"{MESSAGE}\n")
    done = python(f"import {name} as f; print(f.enabled)", interpreter=bare)
    assert done.stdout == "0\n"
    assert f"Nothing is tracked in {bare}" in done.stderr


def test_a_scripts_own_hub_module_is_left_alone(framework):
    Path("project").mkdir()
    Path("project/hub.py").write_text("print('imported')")
    Path("project/train.py").write_text(f"import {framework()}")
    done = hub_run("--", sys.executable, "project/train.py")
    assert (done.returncode, done.stdout) == (0, "")
    assert "Nothing is tracked" in done.stderr


def test_a_python_that_ignores_the_environment_is_warned_about(framework):
    framework()
    assert "With -I" in hub_run("--", sys.executable, "-X", "dev", "-I", "-c", "").stderr
    assert "With -" not in hub_run("--", sys.executable, "-WError", "-c", "", "-I").stderr


@pytest.mark.parametrize("shell", [[], ["sh", "-c", '"$@"; exit', "sh"]])
@pytest.mark.parametrize("code", ["import hub; hub.init()", "pass", "import os; os._exit(0)"])
def test_it_says_once_when_nothing_was_tracked(fakes, shell, code, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = hub_run("--report-to", "none", "--", *shell, sys.executable, "-c", code)
    assert done.stderr.count(MESSAGE) == ("init" not in code)
    assert list(tmp_path.glob("hub-*")) == []


def test_a_run_is_named_after_its_script_unless_the_command_line_or_the_script_names_it(fakes):
    Path("fit.py").write_text("import hub, sys; hub.init(*sys.argv[1:2], tags=['own']).finish()")
    Path("named.py").write_text("import hub; hub.init(name='own').finish()")
    labels = ["--project", "p", "--name", "n", "--tag", "a", "--tag", "b"]
    for words in ([], ["fit.py"]), ([], ["named.py"]), (labels, ["fit.py", "theirs"]):
        hub_run("--report-to", "none", *words[0], "--", sys.executable, *words[1])
    assert [(run.project, run.name, run.tags) for run in hub.list_runs()] == [
        ("uncategorized", "fit", ["own"]),
        ("uncategorized", "own", []),
        ("p", "n", ["own", "a", "b"]),
    ]
