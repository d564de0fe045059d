"""Trackers for injecting faults. They run in real couriers, and store what they get in a file."""

import ctypes
import json
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import hub
import hub.plugins


@dataclass
class Options:
    dir: str = "."
    api_key: str | None = None
    inline: bool = False


class Notebook:
    """Writes each call to `<name>-<run id>.calls`, unless a file `<name>.fault` says otherwise."""

    name = "notebook"

    @hub.hookimpl
    def hub_prepare(self, options: Options):
        options.dir = os.path.abspath(options.dir)
        return hub.Prepared(destination=options.dir, settings=options, inline=options.inline)

    @hub.hookimpl
    def hub_open(self, run, settings: Options):
        self.key = settings.api_key
        self.path = Path(settings.dir, f"{self.name}-{hub.plugins.file_name(run.id)}.calls")
        self.fault_path = Path(settings.dir, f"{self.name}.fault")
        if self.fault_path.exists() and self.fault_path.read_text() == "down at open":
            raise hub.RetryError("the backend is down")
        self.note("open", os.getpid(), os.getcwd(), len(self.key or ""))
        return f"cat {self.path}"

    @hub.hookimpl
    def hub_log_params(self, params):
        self.note("params", params.values, keys=params.values)

    @hub.hookimpl
    def hub_log_metrics(self, batch):
        rows = [(row.step, row.values) for row in batch]
        self.note("metrics", rows, keys=[key for row in batch for key in row.values])

    @hub.hookimpl
    def hub_log_text(self, text):
        self.note("text", text.key, text.step, text.value)

    @hub.hookimpl
    def hub_log_artifact(self, artifact, path):
        self.suffer("artifact")
        paths = sorted(path.rglob("*")) if path.is_dir() else [path]
        root = path if path.is_dir() else path.parent
        contents = {
            p.relative_to(root).as_posix(): p.read_text("latin-1") for p in paths if p.is_file()
        }
        self.note("artifact", artifact.name, contents, artifact.aliases, artifact.metadata)

    @hub.hookimpl
    def hub_log_alert(self, alert):
        self.suffer("alerts")
        self.note("alert", alert.title, alert.text, alert.level, alert.step, keys=[alert.title])

    @hub.hookimpl
    def hub_rewind(self, step):
        self.note("rewind", step)

    @hub.hookimpl
    def hub_close(self, status):
        self.note("close", status)

    def note(self, *call, keys=()):
        if "poison" in keys:
            raise hub.RejectError("poison is not welcome")
        if call[0] != "open":
            self.suffer(call[0])
        with self.path.open("a") as file:
            file.write(json.dumps(call) + "\n")

    def suffer(self, kind):
        try:
            fault = self.fault_path.read_text()
        except FileNotFoundError:
            return
        if fault == f"no {kind}":
            raise PermissionError("the store for files is closed")
        if fault == "retry":
            raise hub.RetryError("the backend is down")
        if fault == "stop":
            print(f"Signing in with {self.key}")
            raise hub.StopError(f"the key {self.key} is refused")
        if fault == "raise":
            raise KeyError("a bug")
        if fault == "exit":
            raise SystemExit(0)
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "freeze":  # Sleeps holding the GIL, as native code can.
            ctypes.PyDLL(None).sleep(3600)
        if fault == "hang":
            time.sleep(3600)
        if fault == "slow":
            time.sleep(0.4)


class Other(Notebook):
    name = "other"


class Lagging(Notebook):
    """Confirms nothing until it is closed."""

    name = "lagging"

    @hub.hookimpl
    def hub_flush(self):
        return {}


class Fakes:
    """Reads back what the fakes stored, and sets their faults."""

    def __init__(self, monkeypatch, folder):
        self._monkeypatch, self.folder = monkeypatch, folder

    def add(self, name, target=None, *, source=None, **arguments):
        """Install one more plugin: a `module:Class`, or the source of a class `Plugin`."""
        from hub.testing import install_plugin

        if source is not None:
            import textwrap

            module = f"fake_{name}_{os.urandom(4).hex()}"
            (self.folder / f"{module}.py").write_text("import hub\n" + textwrap.dedent(source))
            target = f"{module}:Plugin"
        install_plugin(self._monkeypatch, self.folder, name, target, **arguments)

    def fault(self, fault, name="notebook"):
        path = Path(f"{name}.fault")
        if fault is None:
            path.unlink()
        else:
            path.with_suffix(".new").write_text(fault)
            path.with_suffix(".new").replace(path)

    def calls(self, run_id, kind=None, name="notebook", dir="."):
        path = Path(dir, f"{name}-{hub.plugins.file_name(run_id)}.calls")
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        calls = [json.loads(line) for line in lines]
        return [call[1:] for call in calls if call[0] == kind] if kind else calls

    def points(self, run_id, key="x", name="notebook", dir="."):
        rows = [row for (batch,) in self.calls(run_id, "metrics", name, dir) for row in batch]
        return [(step, values[key]) for step, values in rows if key in values]

    def status(self, run_id, name="notebook"):
        closes = self.calls(run_id, "close", name)
        return closes[-1][0] if closes else None

    def pids(self, run_id, name="notebook"):
        return [pid for pid, *_ in self.calls(run_id, "open", name)]


def install(monkeypatch, folder):
    from hub.discovery.catalog import TRACKERS

    fakes = Fakes(monkeypatch, folder)
    for tracker in (Notebook, Other, Lagging):
        fakes.add(tracker.name, f"fake_trackers:{tracker.__name__}")
    monkeypatch.setenv("HUB_DISABLE_PLUGINS", ",".join(TRACKERS))
    return fakes
