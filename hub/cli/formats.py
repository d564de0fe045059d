"""Numbers, times and values as people read them."""

import math
import time
from pathlib import Path
from typing import Any

from hub.cli.screen import Span
from hub.journal.codec import spell, to_json
from hub.query.backlog import Backlog

_STATUS_STYLES = {"running": "cyan", "finished": "green", "killed": "yellow"}


def status(name: str, doubt: str | None = None) -> Span:
    """A question mark says that it cannot be known whether the run goes on."""
    return Span(name + "?" * bool(doubt and name == "running"), _STATUS_STYLES.get(name, "red"))


def number(value: float, digits: int = 5) -> str:
    if not math.isfinite(value):
        return str(spell(value))
    if abs(value) < 1e9 and (value.is_integer() or abs(value) >= 10 ** (digits - 1)):
        return f"{round(value):,}"
    return f"{value:.{digits}g}"


def metric(value: float, digits: int = 5) -> Span:
    return Span(number(value, digits), "" if math.isfinite(value) else "red")


def param(value: Any) -> str:
    if isinstance(value, float):
        return str(spell(value))
    return value if isinstance(value, str) and value.strip() else to_json(value)


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


def size(amount: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if amount < 999.5:
            return f"{amount:.3g} {unit}"
        amount /= 1000
    return f"{amount:,.0f} TB"


def backlog(lacks: Backlog) -> str:
    """What is undelivered, in a word or two."""
    if lacks.bytes_behind:
        return size(lacks.bytes_behind)
    if lacks.has_data:
        return "name or tags"
    return "held data" if lacks.held else "status"


def duration(seconds: float, parts: int = 2) -> str:
    """``3h 20m``: the largest unit, and up to ``parts - 1`` of the next."""
    left = max(0, int(seconds))
    amounts: list[str] = []
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        amount, left = divmod(left, length)
        if amount or amounts:
            amounts.append(f"{amount}{unit}")
    return " ".join(amounts[:parts]) or "0s"


def date(moment: float, between: str = " ") -> str:
    """In local time."""
    return time.strftime(f"%Y-%m-%d{between}%H:%M", time.localtime(moment))


def nearby(path: Path) -> str:
    """Relative, if it lies in a folder within the working one."""
    here = Path.cwd()
    return str(path.relative_to(here) if here in path.parent.parents else path)
