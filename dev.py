"""`python dev.py demo` and `python dev.py test`: each does all of its own set-up, under `.tox`.

Further arguments go to tox, as in `python dev.py test -e core -- -k journal`.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TASKS = {"demo": ["-e", "demo"], "test": [], "bench": ["-e", "bench"]}


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(f"usage: python dev.py {{{','.join(TASKS)}}} [arguments for tox]")
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("hub needs Python 3.11 or later. Run this with such a Python.")
    home = ROOT / ".tox" / ".launcher"
    scripts = home / ("Scripts" if os.name == "nt" else "bin")
    if not any(scripts.glob("tox*")):
        venv.create(home, with_pip=True, clear=True, symlinks=os.name != "nt")
        subprocess.run([scripts / "python", "-m", "pip", "install", "-q", "tox>=4.21"], check=True)
    arguments = [*TASKS[sys.argv[1]], *sys.argv[2:]]
    # Two environments at a time, so that no core idles while one installs or ends. Those that are
    # asked for by name run in turn, with their output live and the terminal at hand.
    named = any(each.startswith("-e") for each in arguments)
    mode = ["run"] if named else ["run-parallel", "--parallel", "2"]
    command = [str(scripts / "python"), "-m", "tox", *mode, *arguments]
    return subprocess.run(command, cwd=ROOT, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
