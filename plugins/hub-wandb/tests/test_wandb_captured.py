"""The SDK's own monitor is off in tests, so here its run is a stand-in with real settings."""

import time
from types import SimpleNamespace

import wandb

import hub
from hub_wandb import captured


def test_what_the_sdk_records_by_itself_is_not_sent_too(monkeypatch):
    sent, state = [], {}
    monkeypatch.setattr("hub_wandb.private.log_system", lambda _, values, time: sent.append(values))

    def writer(**settings):
        native = SimpleNamespace(settings=wandb.Settings(**settings), write_logs=sent.append)
        return captured.Writer(lambda: native, state)

    before = hub.System(time=time.time() - 5, values={"gpu/1/memory_gib": 1, "cpu/percent": 2})
    live = writer(x_disable_stats=False, console="wrap")
    during = hub.System(time=time.time(), values={"memory/percent": 3})
    live.system(before)
    live.system(during)
    live.console(hub.Console(time=0, stream="stdout", text="seen by the SDK\n"))
    later = writer(x_disable_stats=True, console="off")
    later.system(during)
    later.system(hub.System(time=time.time() + 5, values={"memory/percent": 4}))
    assert sent == [{"gpu.1.memoryAllocatedBytes": 2**30, "cpu.percent": 2}, {"memory_percent": 4}]
