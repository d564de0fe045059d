"""The small runs that ``SourceContract`` has a backend's own SDK write."""

import base64
import wave
from collections.abc import Collection
from pathlib import Path
from typing import Any

from msgspec import Struct

import hub

BEGAN = 1_700_000_000.0
TOKEN = "hf_" + "a1B2" * 9
PASSWORD = "hunter22"
GIF = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAUQAOw==")
_PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAYAAAAICAIAAABVpBlvAAAAEUlEQVR42mP8"
    "z4AOmBgGgRAAm8EBD9a/c9EAAAAASUVORK5CYII="
)


class Logged(Struct, frozen=True):
    """Something that is no metric."""

    key: str
    step: int
    value: Any
    """A ``text`` or ``html`` is a string, a ``histogram`` a list of numbers, and a ``table`` a list
    of rows, each a dict. An ``image`` (PNG), ``audio`` (WAV), ``video`` (GIF) or ``artifact`` is a
    file's ``Path``."""


class Sample(Struct, kw_only=True):
    """A run to write. Pass over what the backend has no place for."""

    name: str
    """Also fit to be a file's name. No two runs of a test share one."""
    rows: list[hub.Metrics]
    """Each with its ``step``, ``time`` and ``values``. Steps and times rise."""
    project: str = "vision"
    params: dict[str, Any] = {}
    """Flat: numbers and texts."""
    tags: list[str] = []
    status: hub.Status = "finished"
    other: dict[str, Logged] = {}
    """By kind, one of each that is in ``keeps``. They belong to the last row's step."""


def rows(steps: range, shift: float = 0) -> list[hub.Metrics]:
    """With values that float32 holds, and a second key in every other row."""
    return [
        hub.Metrics(
            step=step,
            time=BEGAN + step + 0.25,
            values={"train/loss": shift - step / 8} | ({} if step % 2 else {"eval/f1": step / 64}),
        )
        for step in steps
    ]


def other_kinds(kinds: Collection[str], step: int, folder: Path) -> dict[str, Logged]:
    """Their files are put into ``folder``."""
    for name, data in {"digit.png": _PNG, "clip.gif": GIF, "weights.bin": b"\0\1\2"}.items():
        (folder / name).write_bytes(data)
    with wave.open(str(folder / "voice.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(range(200)) * 8)
    values = {
        "text": f"héllo 世界, with {TOKEN}",
        "image": folder / "digit.png",
        "histogram": [float(number) for number in range(100)],
        "table": [{"prompt": "héllo", "reward": 0.5}, {"prompt": "a, b", "reward": -2.25}],
        "audio": folder / "voice.wav",
        "video": folder / "clip.gif",
        "html": "<h1>héllo</h1>",
        "artifact": folder / "weights.bin",
    }
    return {
        kind: Logged("weights" if kind == "artifact" else f"samples/{kind}", step, value)
        for kind, value in values.items()
        if kind in kinds
    }
