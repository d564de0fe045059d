"""Alerts, from hub to W&B and from a script's ``alert`` calls to hub."""

import time
from datetime import timedelta
from typing import Any

import hub

_LEVELS = {"info": "INFO", "warning": "WARN", "error": "ERROR"}
_TITLE_LENGTH, _TEXT_LENGTH = 63, 4_000
_WAIT = timedelta(minutes=1)
"""The SDK's default for ``wait_duration``."""


def send(native: Any, alert: hub.Alert) -> None:
    """An offline run gets none: ``wandb sync`` would tell people of it, days later."""
    if native.offline:
        return
    title, text = alert.title, alert.text or alert.title
    if len(title) > _TITLE_LENGTH:
        title, text = title[:_TITLE_LENGTH], f"{title}\n{alert.text}".rstrip()
    native.alert(title, text[:_TEXT_LENGTH], _LEVELS[alert.level])


class Repeats:
    """Scripts alert at every step, and count on W&B to drop a title within ``wait_duration``."""

    def __init__(self) -> None:
        self._passed_at: dict[str, float] = {}

    def admit(self, title: str, wait_duration: float | timedelta | None) -> bool:
        wait, now = wait_duration or _WAIT, time.monotonic()
        seconds = wait if isinstance(wait, int | float) else wait.total_seconds()
        if title in self._passed_at and now - self._passed_at[title] < seconds:
            return False
        self._passed_at[title] = now
        return True
