"""The console: recorded, and otherwise left as it is."""

import contextlib
import io
import logging
import os
import pty
import signal
import subprocess
import sys
import textwrap
import threading

import pytest
from captured import printed, recorded
from rich.console import Console
from rich.progress import Progress

import hub
from hub import limits
from hub.capture.secrets import LineMasker, mask_text
from hub.events import End
from hub.recording.screen import LONGEST_LINE, Screen
from hub.testing import run_python, wait_until

START = "import os, sys, time, hub\nrun = hub.init(id='r', report_to='none', capture='console')\n"


def start(id="r"):
    return hub.init(id=id, report_to="none", capture="console")


def shown(*writes):
    """What is kept, if the lines are taken after each write."""
    screen, text = Screen(), ""
    for each in writes:
        screen.write(each)
        text += screen.take()
    return text + screen.take_all()


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("a\n\n  b  \nc", "a\n\n  b  \nc\n"),
        ("a\r\nb\r\n", "a\nb\n"),
        ("\r 10%\r 50%\r100%\ndone\n", "100%\ndone\n"),
        ("\rbar\r   \rnote\n\rbar", "note\nbar\n"),
        ("\router 0\n\rinner 0\x1b[A\n\rinner 1\x1b[A\n\r   \x1b[A\router 1\n", "outer 1\n"),
        ("1/9\b\b\b2/9\n", "2/9\n"),
        ("\x1b[1;31mred\x1b[0m \x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\\n", "red link\n"),
        ("\x1b[?25la 0\nb 0\r\x1b[2K\x1b[1A\x1b[2Knote\na 1\nb 1\n\x1b[?25h", "note\na 1\nb 1\n"),
        ("a\n\x1b[99999999999B\x1b(B\x1b[2J\x1b[?1049h", "a\n\n"),
    ],
)
def test_a_line_is_kept_as_a_terminal_would_be_left_with_it(text, lines):
    assert shown(text) == lines
    assert shown(*text) == lines


def test_a_finished_bar_is_kept_without_waiting_for_more_output():
    screen = Screen()
    screen.write("\r100%\n")
    assert screen.take() == ""
    screen.tick()
    screen.tick()
    assert screen.take() == "100%\n"


def test_output_without_newlines_does_not_pile_up():
    screen = Screen()
    screen.write("word " * LONGEST_LINE + "half")
    assert screen.take() == "word " * (LONGEST_LINE - 1) + "word\n"
    assert screen.take_all() == "half\n"


def test_of_rich_bars_only_the_last_state_is_kept():
    with start() as run:
        console = Console(force_terminal=True, force_interactive=True, width=60)
        with Progress(
            "{task.description} {task.completed}", console=console, auto_refresh=False
        ) as bars:
            tasks = [bars.add_task(name) for name in "ab"]
            for step in range(3):
                for task in tasks:
                    bars.update(task, advance=1, refresh=True)
                    run.flush()
                print("step", step)
    assert printed("r", "stdout") == "step 0\nstep 1\nstep 2\na 3\nb 3\n"


def test_the_streams_stay_the_same_objects_and_are_restored(capsys):
    streams = sys.stdout, sys.stderr
    handler = logging.StreamHandler()
    with start():
        assert (sys.stdout, sys.stderr) == streams
        assert sys.stdout.write("out\n") == 4
        sys.stdout.writelines(["two ", "parts\n"])
        handler.handle(logging.makeLogRecord({"msg": "logged"}))
        with contextlib.redirect_stdout(io.StringIO()) as redirected:
            print("aside")
    print("after")
    assert (printed("r", "stdout"), printed("r", "stderr")) == ("out\ntwo parts\n", "logged\n")
    assert redirected.getvalue() == "aside\n"
    assert capsys.readouterr() == ("out\ntwo parts\nafter\n", "logged\n")
    assert not any("write" in vars(stream) for stream in streams)


def test_each_open_run_gets_what_is_printed_in_its_time():
    first = start("first")
    print("one")
    with start("second"):
        print("two")
        first.finish()
        print("three")
    assert printed("first", "stdout") == "one\ntwo\n"
    assert printed("second", "stdout") == "two\nthree\n"


def test_no_line_of_any_thread_is_lost():
    lines = [[f"{name} {index}\n" for index in range(2_000)] for name in "abcd"]
    with start() as run:
        threads = [threading.Thread(target=sys.stdout.writelines, args=[own]) for own in lines]
        for thread in threads:
            thread.start()
            run.flush()
        for thread in threads:
            thread.join()
    assert sorted(printed("r").splitlines(keepends=True)) == sorted(x for own in lines for x in own)


def test_secrets_are_masked_however_they_are_written(monkeypatch, capsys):
    monkeypatch.setenv("MY_TOKEN", "s3cr3t-v4lue-123")
    key = ["-----BEGIN RSA PRIVATE KEY-----\n", "QUJD" * 16 + "\n", "REVG" * 16 + "\n"]
    key += ["R0hJ\n-----END RSA PRIVATE KEY-----\n"]
    with start() as run:
        for text in ("got s3cr3t-", "\x1b[1mv4lue-123\n", "api_key='ab", "cdef'\n", *key, "on\n"):
            sys.stdout.write(text)
            run.flush()
    assert printed("r") == "got ***\napi_key=***\n" + key[0] + "***\n" * 3 + key[3][5:] + "on\n"
    assert "got s3cr3t-" in capsys.readouterr().out


@pytest.mark.parametrize(
    "line",
    [
        "step 12 loss=0.31 tokens/s=1200",
        "Namespace(hf_token='abcdefgh', eos_token='</s>')",
        "password: 123456",
        "curl -u me:hunter22 --user me:hunter23",
        "GET /a?X-Amz-Signature=0a1b2c&code=0123456789abcdef0123456789abcdef",
        "Authorization: Bearer abc.def.ghi",
        "wandb login " + "a1" * 20,
        "https://0123456789abcdefghijklmnop@example.com/é",
    ],
)
def test_a_line_is_masked_as_any_text_is_also_when_it_comes_again(line):
    masker = LineMasker()
    for text in (line, line.replace("1", "7"), line):
        assert masker(f"plain\n{text}\n") == f"plain\n{mask_text(text)}\n"


def test_a_long_output_keeps_its_start_and_its_end(monkeypatch):
    monkeypatch.setattr(limits, "CONSOLE_START_BYTES", 20_000)
    monkeypatch.setattr(limits, "CONSOLE_END_BYTES", 10_000)
    with start() as run:
        for index in range(50_000):
            print("line", index)
        wait_until(lambda: list(run.dir.glob("journal/*.console-*")))
        print("why it died", file=sys.stderr)
    text = printed("r")
    assert text.startswith("line 0\nline 1\n")
    assert text.endswith("line 49999\nwhy it died\n")
    assert text.count("only its last lines") == 1
    assert 28_000 < len(text) < 30_000 + 2 * 2**14
    wait_until(lambda: len(list(run.dir.glob("journal/*"))) == 1)


def test_a_terminal_stays_one():
    script = """
        os.system("test -t 1 && echo child has a terminal")
        print(sys.stdout.isatty(), sys.stdout.fileno(), sys.stdout is sys.__stdout__)
        print("\\x1b[31mred\\x1b[0m")
    """
    ours, theirs = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", START + textwrap.dedent(script)], stdout=theirs, check=True
    )
    os.close(theirs)
    seen = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(1_000):
            seen += chunk
    assert seen == b"child has a terminal\r\nTrue 1 True\r\n\x1b[31mred\x1b[0m\r\n"
    assert printed("r", "stdout") == "True 1 True\nred\n"


def test_tees_forks_signal_handlers_and_reopened_streams_are_heard_once():
    script = """
        import os, signal, sys, time, hub
        class Tee:
            def __init__(self, stream): self.stream = stream
            def write(self, text): return self.stream.write(text)
            def flush(self): self.stream.flush()
        sys.stdout = Tee(sys.stdout)
        run = hub.init(id="r", report_to="none", capture="console")
        print("teed", flush=True)
        if not os.fork():
            print("child")
            sys.exit()
        os.wait()
        sys.stdout = open(1, "w", errors="backslashreplace", closefd=False)
        while "write" not in vars(sys.stdout):
            time.sleep(0.02)
        print("reopened \\udc80")
        signal.signal(signal.SIGTERM, lambda *_: (print("handler"), run.finish("killed")))
        signal.raise_signal(signal.SIGTERM)
    """
    assert run_python(script).stdout == "teed\nchild\nreopened \\udc80\nhandler\n"
    assert printed("r", "stdout") == "teed\nreopened \\udc80\nhandler\n"
    assert isinstance(recorded("r")[-1], End)


def test_a_broken_pipe_raises_as_it_would_and_a_missing_stream_is_no_matter():
    script = """
        reader, writer = os.pipe()
        os.dup2(writer, 1)
        os.close(reader)
        try:
            print("unheard", flush=True)
        except BrokenPipeError:
            print("broken", file=sys.stderr)
        run.finish()
        sys.stdout = sys.__stdout__ = None
        with hub.init(id="s", report_to="none", capture="console"):
            print("still", file=sys.stderr)
        os._exit(0)
    """
    run_python(START + textwrap.dedent(script))
    assert (printed("r", "stderr"), printed("s")) == ("broken\n", "still\n")


def test_what_was_printed_survives_a_kill():
    code = START + "print('last words')\nsys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as process:
        wait_until(lambda: printed("r"))
        process.send_signal(signal.SIGKILL)
    assert (printed("r"), hub.read_run("r").status) == ("last words\n", "killed")
