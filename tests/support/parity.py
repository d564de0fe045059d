"""Runs a command twice, plain and under `hub run`, and compares what the backends hold.

    both = parity.run([sys.executable, script], tmp_path)
    both.check()
    assert both.hub.only("mlflow").steps("loss") == both.plain.only("wandb").steps("loss")

From a shell, it prints the counts and what differs:

    python tests/support/parity.py FOLDER [--report-to NAMES] [--copy PATH] -- COMMAND...
"""

import argparse
import math
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import stored_runs

RENAMED = {
    r"(?:eval|val)_(.+)": r"eval/\1",
    r"test_(.+)": r"test/\1",
    r"train_(.+)": r"train/\1",
    r"single_value/(.+)": r"train/\1",
    r"([^/]+)": r"train/\1",
    r"train/(.+/.+)": r"\1",
    r"train/progress_or_epoch": "train/epoch",
}
"""A built-in's key, and what the docs say that hub may call it."""
NOT_STORED = r"train/global_step|hp_metric"
"""Every row of hub's has its step, and its hyperparameters need no metric to show."""
VARYING = (
    r"(?i).*(runtime|per_second|time|\bsps|mfu|_memory_|^system/|^profiling/|/profiling/).*"
    r"|mlflow\.(runName|parentRunId|rootRunId|log-model\.history)"
)
"""Keys whose values differ between any two runs."""
STAMP = r"[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d|\d{10}(\.\d+)?"
KINDS = ("scalar", "image", "table", "text", "histogram")
SDKS = ("wandb", "mlflow", "tensorboard", "trackio", "swanlab", "clearml", "comet")
"""A mirrored key that is taken gets its SDK's name in front."""
LOCAL = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "offline",
    "WANDB_X_DISABLE_META": "true",
    "WANDB_X_DISABLE_STATS": "true",
}


@dataclass
class Outcome:
    folder: Path
    code: int
    output: str
    runs: dict
    """For each backend, its `StoredRun`s, oldest first."""

    def only(self, backend):
        assert len(self.runs[backend]) == 1, (backend, self.runs[backend], self.output)
        return self.runs[backend][0]

    def counts(self, backend):
        runs = self.runs[backend]
        found = {"runs": len(runs)} | {f"{k}s": sum(run.count(k) for run in runs) for k in KINDS}
        for part in ("params", "tags", "files"):
            found[part] = sum(len(getattr(run, part)) for run in runs)
        return ", ".join(f"{number} {what}" for what, number in found.items() if number) or "-"

    def steady(self, value):
        """A value without what differs between any two runs, and between ways to spell it."""
        value = {"true": 1, "false": 0}.get(str(value).lower(), value)  # torch stores numbers.
        text = re.sub(STAMP, "*", str(value).replace(str(self.folder), "."))
        try:
            return f"{float(text):.6g}"
        except ValueError:
            return re.sub(r"""['"\s]""", "", text.lower()).replace("null", "none")


@dataclass
class Both:
    plain: Outcome
    hub: Outcome

    def check(self, code=0, ignore=()):
        """`code` is the exit code of both, and `ignore` has patterns of differences to allow."""
        assert self.plain.code == code, self.plain.output
        assert any(self.plain.runs.values()), f"The plain run stored nothing.\n{self.plain.output}"
        found = [d for d in self.differences() if not any(re.search(p, d) for p in ignore)]
        assert not found, "\n".join([*found, self.hub.output])

    def differences(self):
        """What the plain run has and hub's lacks, and what hub's has twice."""
        if self.plain.code != self.hub.code:
            yield f"exit code {self.hub.code}, not {self.plain.code}"
        for backend, plain_runs in self.plain.runs.items():
            hub_runs = self.hub.runs[backend]
            if plain_runs and len(plain_runs) != len(hub_runs):
                places = [[run.place for run in runs] for runs in (hub_runs, plain_runs)]
                yield f"{backend}: runs in {places[0]}, not in {places[1]}"
                continue
            for index, hub in enumerate(hub_runs):
                plain = plain_runs[index] if plain_runs else None
                found = [*self._lacking(plain, hub), *_repeats(plain, hub)] if plain else []
                yield from (f"{backend} run {index}: {each}" for each in found)

    def _lacking(self, plain, hub):
        def same(ours, theirs):
            return self.plain.steady(ours) == self.hub.steady(theirs)

        for part in ("place", "name"):
            if (own := getattr(plain, part)) and not same(own, getattr(hub, part)):
                yield f"{part} {getattr(hub, part)!r}, not {own!r}"
        if hub.status != plain.status == "failed" or (plain.status and hub.status == "running"):
            yield f"status {hub.status}, not {plain.status}"
        for (kind, key), points in plain.series.items():
            if not re.fullmatch(NOT_STORED, key):
                wanted = {*points} if "train/epoch" in names(key) else points  # Once for a step.
                lacking, _ = _match(key, wanted, _points(hub, kind, key))
                if lacking and not (key.startswith("system/") and _points(hub, kind, key)):
                    yield f"{kind} {key} lacks {len(lacking)} of {len(points)}: {lacking[:3]}"
        for key in plain.summary:
            stored = key in hub.summary or any(its in names(key) for _, its in hub.series)
            if not (stored or re.fullmatch(NOT_STORED, key)):
                yield f"no summary {key}"
        for part in ("params", "tags"):
            stored = getattr(hub, part)
            for key, value in getattr(plain, part).items():
                if key in stored and not (re.fullmatch(VARYING, key) or same(value, stored[key])):
                    yield f"{part} {key} is {stored[key]!r}, not {value!r}"
                elif key not in stored and not any(name.startswith(f"{key}/") for name in stored):
                    yield f"{part} lack {key}"
        for what, own, theirs in (
            ("files", map(_file_name, plain.files), map(_file_name, hub.files)),
            ("aliases", plain.aliases, hub.aliases),
        ):
            if lacking := Counter(own) - Counter(theirs):
                yield f"artifacts lack the {what} {sorted(lacking)}"


def names(key):
    """What a key of the plain run may be called with hub."""
    matches = ((re.fullmatch(old, key), new) for old, new in RENAMED.items())
    return {key} | {match.expand(new) for match, new in matches if match}


def _points(run, kind, key):
    return [point for name in sorted(names(key)) for point in run.points(name, kind)]


def _file_name(path):
    return re.sub(r"\d{10,}|[0-9a-f-]{20,}", "*", os.path.basename(path))


def _match(key, wanted, stored):
    """The points that are lacking, and those left over. One without a step matches any step."""
    varies, lacking, left = re.fullmatch(VARYING, key), [], list(stored)
    for step, value in sorted(wanted, key=lambda point: point[0] is None):
        for index, (its_step, its_value) in enumerate(left):
            if step in (None, its_step) and (varies or _close(value, its_value)):
                del left[index]
                break
        else:
            lacking.append((step, value))
    return lacking, left


def _close(a, b):
    if a is None or b is None:
        return a is b
    return math.isclose(a, b, rel_tol=1e-5) or (math.isnan(a) and math.isnan(b))


def _repeats(plain, hub):
    """Points that the plain run accounts for, and that hub's has once more, under any name."""
    for (kind, key), points in plain.series.items():
        if key.startswith("system/"):
            continue
        others = [
            k for its, k in plain.series if its == kind and k != key and names(k) & names(key)
        ]
        wanted = points + [point for other in others for point in plain.points(other, kind)]
        twins = [hub.points(f"{sdk}/{key}", kind) for sdk in SDKS]
        _, left = _match(key, wanted, sum(twins, _points(hub, kind, key)))
        _, unknown = _match(key, points, left)
        if again := len(left) - len(unknown):
            yield f"{kind} {key} has {again} of {len(points)} twice"


def run_once(command, folder, *, env=None, copy=(), readers=None, timeout=900):
    """`copy` has files to start with, such as an `mlflow.db`. `readers` is as in `stored_runs`."""
    folder = Path(folder).resolve()
    folder.mkdir(parents=True)
    for path in map(Path, copy):
        if path.is_dir():
            shutil.copytree(path, folder, dirs_exist_ok=True, symlinks=True)
        else:
            shutil.copy(path, folder)
    stores = {f"WANDB_{kind}_DIR": str(folder / "home") for kind in ("CACHE", "CONFIG", "DATA")}
    # A file, since a pipe would wait for every process that inherits it.
    with open(log := folder.with_suffix(".log"), "w") as output:
        code = subprocess.call(
            [str(word) for word in command],
            cwd=folder,
            env=LOCAL | os.environ | stores | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            timeout=timeout,
        )
    runs = stored_runs.read(folder, readers)
    return Outcome(folder, code, log.read_text(errors="replace"), runs)


def under_hub(command, report_to=None):
    trackers = ["--report-to", report_to] if report_to else []
    return [sys.executable, "-m", "hub", "run", *trackers, "--", *command]


def run(command, folder, *, report_to=None, **arguments):
    """Takes the arguments of `run_once` too. `report_to` is that of `hub run`."""
    return Both(
        run_once(command, Path(folder, "plain"), **arguments),
        run_once(under_hub(command, report_to), Path(folder, "hub"), **arguments),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="where the folders `plain` and `hub` are made")
    parser.add_argument("--report-to")
    parser.add_argument(
        "--copy", action="append", default=[], help="a file or folder to start with"
    )
    parser.add_argument("command", nargs="+")
    given = parser.parse_args()
    both = run(given.command, given.folder, report_to=given.report_to, copy=given.copy)
    print(f"exit code | {both.plain.code} | {both.hub.code}")
    for backend in both.plain.runs:
        print(f"{backend} | {both.plain.counts(backend)} | {both.hub.counts(backend)}")
    found = list(both.differences())
    print("\n".join(found) or "Nothing is lacking, and nothing is there twice.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
