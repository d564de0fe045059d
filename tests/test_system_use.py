"""Samples of the machine's use. NVIDIA's own binding runs here, over a stand-in for its library."""

import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pynvml
import pytest
from captured import recorded

import hub
from hub.events import Console, Metrics, System
from hub.journal import reader
from hub.journal.codec import encode
from hub.journal.folder import RunFolder
from hub.recording import attempt, cgroup, gpus, system
from hub.recording.system import Sampler
from hub.testing import wait_until

GIB = 2**30


class Nvml:
    """The C library, with three cards. The last is split by MIG, and has the share `MIG-1`."""

    SHARE = 9

    def __init__(self):
        self.lost = set()
        self._handles = {
            n: pynvml.cast(n + 1, pynvml.c_nvmlDevice_t) for n in (0, 1, 2, self.SHARE)
        }

    def __getattr__(self, name):
        answer = getattr(Nvml, name.removeprefix("nvml").removeprefix("Device").partition("_")[0])

        def call(*arguments):
            return answer(self, *map(self._plain, arguments)) or pynvml.NVML_SUCCESS

        return call

    def _plain(self, argument):
        if isinstance(argument, pynvml.c_nvmlDevice_t):
            return pynvml.cast(argument, pynvml.c_void_p).value - 1
        return getattr(argument, "_obj", argument)

    def _point(self, handle, number):
        handle.contents = self._handles[number].contents

    def InitWithFlags(self, flags):
        pass

    def GetCount(self, count):
        count.value = 3

    def GetHandleByIndex(self, index, handle):
        if index.value in self.lost:
            return pynvml.NVML_ERROR_GPU_IS_LOST
        return self._point(handle, index.value)

    def GetHandleByUUID(self, uuid, handle):
        known = uuid.value == b"MIG-1"
        return self._point(handle, self.SHARE) if known else pynvml.NVML_ERROR_NOT_FOUND

    def GetDeviceHandleFromMigDeviceHandle(self, share, handle):
        self._point(handle, 2)

    def GetIndex(self, card, index):
        index.value = card

    def GetUUID(self, card, uuid, size):
        uuid.value = f"GPU-{card}abc-def".encode()

    def GetUtilizationRates(self, card, rates):
        rates.gpu = 90 + card
        return pynvml.NVML_ERROR_NOT_SUPPORTED if card >= 2 else None

    def GetMemoryInfo(self, card, memory):
        memory.used, memory.total = (
            (5 * GIB, 10 * GIB) if card == self.SHARE else (20 * GIB, 80 * GIB)
        )

    def GetPowerUsage(self, card, milliwatts):
        milliwatts.value = 300_500

    def GetTemperature(self, card, sensor, degrees):
        degrees.value = 60 + card


@pytest.fixture
def nvml(monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlLib", library := Nvml())
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.setattr(gpus, "_DRIVERS", [os.devnull])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    gpus._library.cache_clear()
    yield library
    gpus._library.cache_clear()


def cards():
    return sorted({int(key.split("/")[1]) for key in gpus.read_gpus()})


def test_even_the_shortest_run_has_a_sample_with_its_gpu(nvml, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    monkeypatch.setattr(attempt, "LAST_SAMPLE_SECONDS", 90)
    hub.init(id="r", report_to="none", capture="system").finish()
    values = recorded("r", System)[-1].values
    assert {key: value for key, value in values.items() if key.startswith("gpu/")} == {
        "gpu/1/percent": 91,
        "gpu/1/memory_gib": 20,
        "gpu/1/memory_percent": 25,
        "gpu/1/power_watts": 300.5,
        "gpu/1/celsius": 61,
    }
    assert values["process/memory_gib"] == pytest.approx(
        psutil.Process().memory_info().rss / GIB, rel=0.2
    )


@pytest.mark.parametrize(
    ("visible", "expected"),
    [("2, 0", [0, 2]), ("", []), ("-1", []), ("1,7,0", [1]), ("GPU-1a", [1]), ("0,MIG-7", [0])],
)
def test_only_the_gpus_that_cuda_would_use_count(nvml, monkeypatch, visible, expected):
    assert cards() == [0, 1, 2]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert cards() == expected


def test_under_mig_the_memory_is_that_of_the_share(nvml, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-1")
    assert gpus.read_gpus() == {
        "gpu/2/memory_gib": 5,
        "gpu/2/memory_percent": 50,
        "gpu/2/power_watts": 300.5,
        "gpu/2/celsius": 62,
    }


def test_a_lost_gpu_hides_no_other(nvml, monkeypatch):
    nvml.lost.add(0)
    assert cards() == [1, 2]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,2")
    assert cards() == [2]


def test_a_driver_that_does_not_answer_costs_only_the_gpus(nvml, monkeypatch):
    monkeypatch.setattr(Nvml, "InitWithFlags", lambda *_: pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
    values = Sampler(Path()).sample().values
    assert "memory/percent" in values
    assert not any(key.startswith("gpu/") for key in values)


def test_children_count_with_the_process():
    code = "import time\nx = b'x' * 2**27\nwhile time.process_time() < 0.3: pass\nprint()\ninput()"
    sampler, began = Sampler(Path()), time.monotonic()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], **pipes) as child:
        child.stdout.readline()
        values, seconds = sampler.sample().values, time.monotonic() - began
        child.kill()
    assert values["process/children_memory_gib"] > 0.125
    assert values["process/cpu_percent"] / 100 * seconds > 0.25
    assert 0 < values["cpu/percent"] <= 100
    assert values["disk/free_gib"] > 0
    used, free = values["disk/used_gib"], values["disk/free_gib"]
    assert values["disk/percent"] == pytest.approx(100 * used / (used + free), abs=0.5)
    assert values["network/sent_mib_per_s"] >= 0


@pytest.mark.parametrize(
    ("line", "top", "names", "unlimited"),
    [
        ("0::/job/step", ".", ("memory.max", "memory.current", "inactive_file"), "max"),
        (
            "4:memory:/job/step",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
            2**63,
        ),
    ],
)
def test_memory_counts_against_the_limit_of_the_job(monkeypatch, line, top, names, unlimited):
    Path("membership").write_text(f"5:cpu:/other\n{line}\n")
    for group, limit in (("job", GIB // 2), ("job/step", unlimited)):
        (folder := Path(top, group)).mkdir(parents=True)
        (folder / names[0]).write_text(f"{limit}\n")
        (folder / names[1]).write_text(f"{GIB // 2}\n")
        (folder / "memory.stat").write_text(f"anon 1\n{names[2]} {GIB // 8}\n")
    monkeypatch.setattr(cgroup, "_MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(cgroup, "_ROOT", Path())
    values = Sampler(Path()).sample().values
    assert (values["memory/used_gib"], values["memory/percent"]) == (0.375, 75)


def test_a_week_takes_about_ten_thousand_samples():
    times = itertools.accumulate(system.pauses())
    assert len(list(itertools.takewhile(lambda seconds: seconds < 7 * 86_400, times))) < 10_500


def test_samples_never_move_the_step():
    with hub.init(id="r", report_to="none", capture="system") as run:
        run.log({"x": 1})
        wait_until(lambda: recorded("r", System))
        run.log({"x": 2})
    assert [row.step for row in recorded("r", Metrics)] == [0, 1]


def test_the_last_step_is_found_without_decoding_what_has_none(monkeypatch):
    with hub.init(id="r", report_to="none") as run:
        run.log({"x": 1}, 7)
    (segment,) = run.dir.glob("journal/*.main.jsonl")
    with segment.open("ab") as file:
        for length in (10, 5_000, 300_000, *[100] * 20_000):
            file.write(encode(Console(time=1, stream="stdout", text='"step": 9' + "x" * length)))
    decoded, decode = [], reader.decode
    monkeypatch.setattr(reader, "decode", lambda *line: decoded.append(line) or decode(*line))
    assert RunFolder(run.dir).last_step() == 7
    assert len(decoded) == 1
