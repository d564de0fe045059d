"""Measures hub beside its peers and floors: `python benchmarks/run.py [NAME...]`.

Run it on a quiet machine. It prints a Markdown table, and fails if any point was not stored.
"""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import prepare_environment

NAMES = [
    "log_call",
    "training_step",
    "capture_overhead",
    "transformers_total",
    "mirror_call",
    "delivery",
    "delivery_scale",
    "mixed_kinds",
    "table_append",
    "scale",
    "reading",
    "import_tensorboard",
    "import_mlflow",
    "trainer_overhead",
]


def main() -> None:
    names = sys.argv[1:] or NAMES
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
    print("| measure | median | quartiles | target |\n|---|--:|--:|--:|", flush=True)
    for name, *size in (name.split("=") for name in names):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            prepare_environment(Path(scratch))
            script = Path(__file__).resolve().with_name(f"{name}.py")
            output = subprocess.check_output(
                [sys.executable, script, *size], cwd=scratch, text=True
            )
        # Peers print too.
        print(
            *(line for line in output.splitlines() if line.startswith("| ")), sep="\n", flush=True
        )


if __name__ == "__main__":
    main()
