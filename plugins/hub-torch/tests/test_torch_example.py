import runpy
from pathlib import Path

import hub

EXAMPLE = Path(__file__).parents[3] / "examples" / "torch_digits.py"


def test_the_digits_example_reaches_95_percent_on_held_out_data(monkeypatch, capsys):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    (run,) = hub.list_runs()
    assert run.summary["test/accuracy"] >= 0.95
    assert f"Held-out accuracy: {run.summary['test/accuracy']:.1%}" in capsys.readouterr().out
