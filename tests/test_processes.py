"""Real trainers that end in every way, and runs that cross threads and processes."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import psutil
import pytest

import hub
from hub.testing import run_python, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals and fork")

BEGIN = """
import os, signal, sys, time, hub
run = hub.init(id="r", report_to="notebook")
"""


def train(body, **arguments):
    return run_python(BEGIN + textwrap.dedent(body), **arguments)


def alive(pids):
    running = (p for p in psutil.process_iter(["status"]) if p.info["status"] != "zombie")
    return [process.pid for process in running if process.pid in pids]


@pytest.mark.parametrize(
    ("ending", "code", "status"),
    [
        ("pass", 0, "finished"),
        ("1 / 0", 1, "failed"),
        ("with run: 1 / 0", 1, "failed"),
        ("try: 1 / 0\nfinally: run.finish()", 1, "failed"),
        ("import atexit; atexit.register(run.finish); 1 / 0", 1, "failed"),
        ("with run: sys.exit(3)", 3, "failed"),
        ("sys.exit(3)", 3, "failed"),
        ("raise SystemExit('no data')", 1, "failed"),
        ("sys.exit(0)", 0, "finished"),
        ("try: sys.exit(3)\nexcept SystemExit as exit: assert exit.code == 3", 0, "finished"),
        ("signal.signal(15, lambda *_: exit(143)); signal.raise_signal(15)", 143, "killed"),
        ("signal.signal(2, signal.default_int_handler); signal.raise_signal(2)", -2, "killed"),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM, "killed"),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL, "killed"),
        ("os._exit(0)", 0, "killed"),
    ],
)
def test_however_the_trainer_ends_all_arrives_and_no_process_is_left(fakes, ending, code, status):
    train(f"for step in range(2000): run.log({{'x': step}})\n{ending}", exit_code=code)
    assert wait_until(lambda: fakes.status("r")) == status
    assert fakes.points("r") == [(step, step) for step in range(2000)]
    assert hub.read_run("r").status == status
    wait_until(lambda: not alive(fakes.pids("r")))


def test_an_interrupted_script_ends_by_the_signal_whatever_is_imported_at_its_exit():
    script = """
        import atexit, collections, hub
        hub.init(report_to=[])
        atexit.register(collections.namedtuple, "Late", "field")
        raise KeyboardInterrupt
    """
    assert run_python(script, exit_code=None).returncode == -signal.SIGINT


def test_an_exit_that_was_imported_by_name_counts_too():
    run_python(
        "from sys import exit; import hub; hub.init(id='r', report_to=[]); exit(3)", exit_code=3
    )
    assert hub.read_run("r").status == "failed"


@pytest.mark.parametrize(
    "script",
    [
        "import sys, hub\nsys.exit(hub.init(id='r', report_to=[]) and 3)",
        "import hub\ntry: 1 / 0\nexcept Exception: hub.init(id='r', report_to=[])\n1 / 0",
        "import multiprocessing as mp, hub\n"
        "work = lambda: hub.init(id='r', report_to=[]) and 1 / 0\n"
        "(child := mp.get_context('fork').Process(target=work)).start(); child.join()",
    ],
    ids=["sys.exit(main())", "after another exception", "in a child process"],
)
def test_a_failure_is_seen_without_with(script):
    run_python(script, exit_code=None)
    assert hub.read_run("r").status == "failed"


def test_a_handler_may_flush_while_the_script_is_inside_logging(fakes):
    train("""
        import logging
        class Interrupted(logging.Handler):
            def emit(self, record):
                if record.name == "script":
                    run.log({"x": 1, "poison": 1})  # The courier will have a warning to give.
                    run.flush(1)
        logging.root.addHandler(Interrupted())
        logging.getLogger("script").warning("hi")
    """)
    assert fakes.points("r") == [(0, 1)]


def test_a_pickle_with_only_the_first_releases_fields_loads():
    with hub.init(id="r", report_to="none") as run:
        load, arguments = run.__reduce__()
        assert (load.__module__, load.__name__) == ("hub.run.handle", "_unpickle")
        load(*arguments[:4]).log({"x": 1})
    assert hub.read_run("r").summary == {"x": 1}


def test_hub_installs_no_signal_handler_and_no_excepthook(fakes):
    script = """
        import signal, sys
        state = lambda: [sys.excepthook, *map(signal.getsignal, signal.valid_signals())]
        before = state()
        import hub
        hub.init(report_to="notebook").flush(90)
        print(state() == before)
    """
    assert run_python(script).stdout == "True\n"


def test_a_signal_handler_may_log_and_finish(fakes):
    train("""
        def stop(*_):
            run.log({"last": 1})
            run.finish("killed")
            os._exit(0)
        signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        while True:
            run.log({"x": 1})
    """)
    assert (len(fakes.points("r", "last")), fakes.status("r")) == (1, "killed")


def test_a_launcher_that_kills_the_whole_tree_and_group_misses_the_courier(fakes):
    script = BEGIN + "run.flush(90); run.log({'x': 1}); print(flush=True); time.sleep(300)"
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as trainer:
        trainer.stdout.readline()
        for child in psutil.Process(trainer.pid).children(recursive=True):
            child.kill()
        os.killpg(trainer.pid, signal.SIGKILL)
        # The trainer is not reaped yet: a zombie counts as dead.
        assert wait_until(lambda: fakes.status("r")) == "killed"
    assert fakes.points("r") == [(0, 1)]


def test_a_pipe_from_the_trainer_closes_while_its_courier_works_on(fakes):
    fakes.fault("retry")
    train("run.log({'x': 1}); os._exit(0)")  # Returns only once stdout and stderr have closed.
    assert alive(wait_until(lambda: fakes.pids("r")))
    fakes.fault(None)
    assert wait_until(lambda: fakes.status("r")) == "killed"


def test_an_orphaned_courier_gives_up_on_a_dead_backend(fakes):
    Path("hub.toml").write_text("finish_timeout = 1")
    train(
        "run.flush(90); open('notebook.fault', 'w').write('hang'); run.log({'x': 1}); os._exit(0)"
    )
    wait_until(lambda: not alive(fakes.pids("r")))
    assert fakes.status("r") is None


def test_a_worker_that_outlives_the_trainer_does_not_keep_the_run_alive(fakes):
    train("""
        if not os.fork():
            os.closerange(0, 3)
            for _ in range(3000):
                time.sleep(0.05) if not os.path.exists("done") else os._exit(0)
        os._exit(0)
    """)
    try:
        assert wait_until(lambda: fakes.status("r")) == "killed"
    finally:
        Path("done").touch()


def test_a_quick_restart_ends_with_the_last_attempts_status(fakes):
    fakes.fault("retry")
    train("run.log({'x': 0}); os._exit(0)")
    (old,) = wait_until(lambda: fakes.pids("r"))
    with hub.init(id="r", resume=True, report_to="notebook") as run:
        run.log({"x": 1})
        fakes.fault(None)
    wait_until(lambda: not alive([old]))
    assert (fakes.points("r"), fakes.status("r")) == ([(0, 0), (1, 1)], "finished")


def test_a_process_that_resumes_a_live_run_joins_it(fakes):
    with hub.init(id="r", report_to="notebook") as run:
        run.log({"x": 0})
        run_python("import hub; hub.init().log({'x': 1})", env={"HUB_RUN_ID": "r"})
        restart = "import hub; hub.init(id='r', resume=True, from_step=0)"
        assert "still going on" in run_python(restart, exit_code=1).stderr
        run.finish("failed")
    assert (fakes.points("r"), fakes.calls("r", "close")) == ([(0, 0), (1, 1)], [["failed"]])
    assert hub.read_run("r").status == "failed"


def test_forked_children_log_to_the_run_but_never_finish_it(fakes):
    done = train("""
        with run:
            for child in range(3):
                if not (pid := os.fork()):
                    run.log({"x": child}, child)
                    print(run.flush(90), flush=True)
                    sys.exit(1)  # Through `with` and atexit.
                os.waitpid(pid, 0)
            print(hub.read_run("r").status)
            run.log({"x": 3}, 3)
    """)
    assert done.stdout.split() == ["True", "True", "True", "running"]
    assert fakes.points("r") == [(step, step) for step in range(4)]
    assert fakes.calls("r", "close") == [["finished"]]
    assert len(os.listdir("hub_runs/r/journal")) == 4


def test_a_fork_while_other_threads_log_never_hangs(fakes):
    train("""
        import threading
        going = True
        def spin():
            while going:
                run.log({"spin": 1})
                time.sleep(0.0001)
        thread = threading.Thread(target=spin)
        thread.start()
        for child in range(30):
            if not (pid := os.fork()):
                run.log({"x": child}, child)
                os._exit(0)
            os.waitpid(pid, 0)
        going = False
        thread.join()
    """)
    assert sorted(fakes.points("r")) == [(step, step) for step in range(30)]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_pool_workers_get_the_run_by_pickle_and_keep_one_segment_each(fakes, method):
    run_python(f"""
        import multiprocessing, hub
        def work(run, step):
            with run:
                run.log({{"x": step}}, step)
        if __name__ == "__main__":
            with hub.init(id="r", report_to="notebook") as run:
                with multiprocessing.get_context({method!r}).Pool(2) as pool:
                    pool.starmap(work, [(run, step) for step in range(20)], chunksize=1)
    """)
    assert sorted(fakes.points("r")) == [(step, step) for step in range(20)]
    assert fakes.calls("r", "close") == [["finished"]]
    assert len(os.listdir("hub_runs/r/journal")) <= 3


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_finishes_a_run_of_its_own(fakes, method):
    run_python(f"""
        import multiprocessing, hub
        def work():
            hub.init(id="r", report_to="notebook").log({{"x": 1}})
        def crash():
            hub.init(id="crashed", report_to="none", capture="none,traceback")
            raise MemoryError("no room")
        if __name__ == "__main__":
            hub.init(report_to="notebook").finish()  # Leaves an idle courier, the parent's alone.
            for target in (work, crash):
                child = multiprocessing.get_context({method!r}).Process(target=target)
                child.start()
                child.join()
    """)
    assert (fakes.points("r"), fakes.status("r")) == ([(0, 1)], "finished")
    crashed = hub.read_run("crashed")
    assert (crashed.status, crashed.traceback.message) == ("failed", "no room")


def test_a_copy_that_cannot_see_the_folder_makes_one_that_can_be_synced(fakes, warnings_of_hub):
    with hub.init(id="r", report_to="notebook") as run:
        pickled = pickle.dumps(run)
    shutil.rmtree(run.dir)
    for _ in range(2):
        pickle.loads(pickled).log({"x": 1}, 5)
    (warning,) = warnings_of_hub()
    assert "makes it anew" in warning
    subprocess.run([sys.executable, "-m", "hub", "sync"], check=True)
    assert (fakes.points("r"), fakes.status("r")) == ([(5, 1), (5, 1)], "running")


def test_threads_lose_no_row_and_share_no_step():
    with hub.init(report_to="none") as run:
        work = lambda: [run.log({"x": 1}) for _ in range(1_000)]  # noqa: E731
        threads = [threading.Thread(target=work) for _ in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert [point.step for point in hub.read_run(run.id).history("x")] == list(range(8_000))


def test_a_script_named_like_a_module_is_not_imported_by_the_courier(fakes):
    Path("filelock.py").write_text(BEGIN + "run.log({'x': 1})")
    subprocess.run([sys.executable, "filelock.py"], check=True)
    assert (fakes.points("r"), fakes.status("r")) == ([(0, 1)], "finished")
