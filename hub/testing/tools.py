"""Real processes and real entry points, for tests."""

import os
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import pytest

T = TypeVar("T")


def wait_until(condition: Callable[[], T], timeout: float = 90) -> T:
    """Return the condition's first true value, or fail the test."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"Still false after {timeout:g} s: {condition}")
        time.sleep(0.05)
    return result


def run_python(
    code: str, *arguments: str, env: Mapping[str, str] | None = None, exit_code: int | None = 0
) -> subprocess.CompletedProcess[str]:
    """Run a script in a new interpreter, and fail the test unless it exits with ``exit_code``."""
    with tempfile.TemporaryDirectory() as scratch:
        script = Path(scratch, "train.py")
        script.write_text(textwrap.dedent(code), encoding="utf-8")
        done = subprocess.run(
            [sys.executable, str(script), *arguments],
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    if exit_code is not None and done.returncode != exit_code:
        pytest.fail(f"The script exited with {done.returncode}:\n{done.stdout}\n{done.stderr}")
    return done


def install_plugin(
    monkeypatch: pytest.MonkeyPatch,
    folder: Path,
    name: str,
    target: str,
    *,
    group: str = "hub.trackers",
    distribution: str | None = None,
) -> None:
    """Make ``module:Class`` a plugin for one test and its child processes, without pip.

    ``folder`` gets the entry point and goes on the path, so the module may lie there too.
    """
    distribution = distribution or f"hub-{name}"
    metadata = folder / f"{distribution.replace('-', '_')}-0.dist-info"
    metadata.mkdir(parents=True, exist_ok=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\n{name} = {target}\n")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
