"""Two SDKs that store in the files of `fake_trackers`, and trackers that mirror them."""

import os
import threading

from fake_trackers import Notebook, Options

import hub
from hub.plugins import Mirror


class Sdk:
    """What a script calls. `stored` is what its backend got from the script."""

    def __init__(self, name):
        self.mirror, self.stored, self.followed, self.broken = Mirror(name), [], None, False
        self.mirror.after(self, "init", self._started)
        self.mirror.after(self, "log", self._logged)
        self.find = self.mirror.guarded(self.mirror.native_run)

    def init(self, dir=".", disabled=False, **about):
        os.makedirs(dir, exist_ok=True)

    def log(self, values, step):
        self.stored.append((step, values))
        return "logged"

    def finish(self, status="finished"):
        self.mirror.guarded(self.followed.finish)(status)

    def _started(self, _, dir=".", disabled=False, **about):
        store = None if disabled else os.path.abspath(dir)
        self.followed = self.mirror.start(store=store, options={"dir": dir}, **about)

    def _logged(self, _, values, step):
        if self.broken:
            raise KeyError("a bug")
        self.followed.log(values, step)


class Shared(Notebook):
    """Its backend takes two writers."""

    name = "shared"

    @hub.hookimpl
    def hub_native_run(self, run, settings: Options):
        shared.followed = shared.mirror.start(store=settings.dir, run=run)
        return hub.Native(shared, end=lambda status: shared.stored.append(status))


class Single(Notebook):
    """Its backend takes one."""

    name = "single"

    @hub.hookimpl
    def hub_prepare(self, options: Options):
        options.dir = os.path.abspath(options.dir)
        head_start = float(os.getenv("HEAD_START", 0))
        return hub.Prepared(
            destination=options.dir, settings=options, one_writer=True, head_start=head_start
        )

    @hub.hookimpl
    def hub_native_run(self, run, settings: Options):
        assert threading.current_thread() is threading.main_thread()
        single.followed = single.mirror.start(store=settings.dir, run=run)
        return hub.Native(single)


class Board(Notebook):
    """It writes into a folder that a built-in or a writer has chosen, or else the project's."""

    name = "board"

    @hub.hookimpl
    def hub_prepare(self, run, options: dict):
        folder = os.path.abspath(options.get("run_dir", run.project))
        return hub.Prepared(destination=folder, settings=Options(dir=folder))


shared, single = Sdk("shared"), Sdk("single")
