"""The console beside the libraries that draw on it, wrap it or replace it."""

import time

from captured import printed
from jupyter_client.manager import start_new_kernel
from tqdm import tqdm

import hub
from hub.testing import run_python


def test_of_nested_tqdm_bars_only_the_last_state_of_the_outer_is_kept(capsys):
    plain = {"mininterval": 0, "bar_format": "{desc} {n}"}
    with hub.init(id="r", report_to="none", capture="console") as run:
        for epoch in tqdm(range(3), "epochs", **plain):
            for _ in tqdm(range(4), "batches", leave=False, **plain):
                time.sleep(0.03)
                run.flush()
            tqdm.write(f"epoch {epoch}")
    assert printed("r", "stdout") == "epoch 0\nepoch 1\nepoch 2\n"
    assert printed("r", "stderr") == "epochs 3\n"
    assert "\rbatches 2" in capsys.readouterr().err


def test_wandb_hears_the_console_whichever_of_the_two_wraps_it_first():
    script = """
        import hub
        heard = []
        for id in ("first", "second"):
            with hub.init(id=id, report_to="none", capture="console"):
                from wandb.sdk.lib import console_capture
                if not heard:
                    console_capture.capture_stdout(lambda text, _: heard.append(text))
                print(id)
            print("between")
        assert "".join(heard) == "first\\nbetween\\nsecond\\nbetween\\n", heard
    """
    assert run_python(script).stdout == "first\nbetween\nsecond\nbetween\n"
    assert (printed("first", "stdout"), printed("second", "stdout")) == ("first\n", "second\n")


def test_a_notebook_shows_what_is_printed_in_its_own_cell():
    manager, client = start_new_kernel(startup_timeout=120)

    def cell(code):
        shown = []
        reply = client.execute_interactive(code, output_hook=shown.append, timeout=120)
        assert reply["content"]["status"] == "ok"
        streams = (each["content"] for each in shown if each["msg_type"] == "stream")
        return "".join(each["text"] for each in streams if each["name"] == "stdout")

    try:
        cell("import hub; run = hub.init(id='r', report_to='none', capture='console')")
        assert cell("print('one')") == "one\n"
        assert cell("%%capture\nprint('hidden')") == ""
        assert cell("print('two'); run.finish()") == "two\n"
        assert cell("print('three')") == "three\n"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert printed("r", "stdout") == "one\ntwo\n"
