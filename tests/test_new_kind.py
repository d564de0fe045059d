"""A new kind needs its declaration, its hook and its `Run` method, and nothing else."""

import json
import os
import shutil
from pathlib import Path

import hub
from hub.events import KINDS, hook_of
from hub.hookspecs.tracker import TrackerSpecs
from hub.testing import run_python

ADDITIONS = {
    "events.py": [
        ("__all__ = [", '__all__ = ["Sound",'),
        (
            "class RunInfo(",
            "class Sound(Stepped, HasFile, kw_only=True):\n"
            "    key: str\n    path: str\n    about: dict[str, Any]\n\n\nclass RunInfo(",
        ),
    ],
    "hookspecs/tracker.py": [
        (
            "    def hub_rewind(",
            "    def hub_log_sound(self, sound, path): ...\n\n    @hookspec\n    def hub_rewind(",
        )
    ],
    "run/handle.py": [
        (
            "    def log_artifact(",
            "    def log_sound(self, key, data, step=None, **about):\n"
            "        def make(**fields):\n"
            "            path = self._session.save_file(data, '.wav')\n"
            "            return events.Sound(path=path, about=about, **fields)\n\n"
            "        self._log_keyed(events.Sound, key, step, make)\n\n"
            "    def log_artifact(",
        )
    ],
}
TRACKER = """
    import time
    class Plugin:
        @hub.hookimpl
        def hub_log_sound(self, sound, path):
            time.sleep(3)  # Longer than finish_timeout, and shorter than this file is allowed.
            open("heard", "a").write(f"{sound.step} {sound.about} {path.stat().st_size};")
"""
SCRIPT = """
    import math, subprocess, sys, hub
    with hub.init(id="r", report_to="none") as run:
        run.log_sound("voice", b"abandoned", 9)
    with hub.init(id="r", resume=True, from_step=0, finish_timeout=2) as run:
        run.flush(90)
        run.log_sound("voice", bytes(2**25), 1, peak=math.inf)
    assert [e.step for e in hub.read_run("r").events() if isinstance(e, hub.Sound)] == [1]
    subprocess.run([sys.executable, "-m", "hub", "show", "--json"], check=True)
"""


def test_every_kind_has_its_hook_and_its_public_name():
    for name, kind in KINDS.items():
        assert hasattr(TrackerSpecs, hook_of(name))
        assert getattr(hub, kind.__name__) is kind


def test_three_files_make_a_kind_that_is_stored_delivered_and_shown(fakes, monkeypatch):
    package = shutil.copytree(Path(hub.__file__).parent, Path("site/hub").absolute())
    for name, changes in ADDITIONS.items():
        source = (package / name).read_text()
        for old, new in changes:
            assert source.count(old) == 1
            source = source.replace(old, new)
        (package / name).write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(package.parent), prepend=os.pathsep)
    monkeypatch.setenv("HUB_REPORT_TO", "ear,notebook")
    fakes.add("ear", source=TRACKER)
    shown = json.loads(run_python(SCRIPT).stdout)
    assert Path("heard").read_text() == f"1 {{'peak': inf}} {2**25};"
    assert [(each["kind"], each["key"], each["count"]) for each in shown["other"]] == [
        ("sound", "voice", 1)
    ]
    assert [(each["delivered"], each["skipped"]) for each in shown["trackers"]] == [
        (True, []),
        (True, ["sound"]),
    ]
