"""Load with ``pytest -p hub.testing.fixtures``, or import ``hub_sandbox`` in a ``conftest.py``."""

import os
import site
from collections.abc import Iterator
from pathlib import Path

import pytest

from hub.delivery.pool import dismiss_idle_couriers
from hub.start.rank import RANK_VARIABLES
from hub.start.registry import open_runs


@pytest.fixture(autouse=True)
def hub_sandbox(
    tmp_path: Path, tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Path]:
    """An empty working folder and home, none of hub's variables, and no run left open after."""
    yield from sandbox(tmp_path, tmp_path_factory.mktemp("home"), monkeypatch)


def sandbox(folder: Path, home: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    monkeypatch.chdir(folder)
    # Child processes must still find what `pip install --user` put under the real home.
    monkeypatch.setenv("PYTHONUSERBASE", site.getuserbase())
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    for name in list(os.environ):
        if name.startswith("HUB_") or name in RANK_VARIABLES:
            monkeypatch.delenv(name)
    # So that a journal holds only what its test logs. `capture=` turns a part on again.
    monkeypatch.setenv("HUB_CAPTURE", "none")
    yield folder
    for each in reversed(open_runs()):
        each.run.finish()
    dismiss_idle_couriers()
