"""Makes an alert of whatever ``Run.alert`` is given.

Alerts sit in branches that may first run in hour ten, so no argument makes one raise or go unsent.
"""

import time
from typing import get_args

from hub import limits
from hub.capture.values import to_text
from hub.events import Alert, AlertLevel
from hub.run.session import Session

_LEVELS: dict[str, AlertLevel] = {level: level for level in get_args(AlertLevel)}
_LEVELS |= {"warn": "warning", "critical": "error"}


def to_alert(
    session: Session, title: object, text: object, level: object, step: int | None
) -> Alert:
    """``level`` may be an SDK's enum, such as ``wandb.AlertLevel.WARN``."""
    name = str(getattr(level, "name", level)).lower()
    if name not in _LEVELS:
        session.once(
            ("level", name),
            f"An alert's level is 'info', 'warning' or 'error', not {name[:40]!r}."
            " It counts as 'warning'.",
        )
    title = "/".join(filter(None, (session.prefix, " ".join(str(title).split()) or "Alert")))
    title = to_text("alert", title, session.once)[: limits.KEY_LENGTH]
    return Alert(
        time=time.time(),
        step=step,
        title=title,
        text=to_text(title, "" if text is None else str(text), session.once),
        level=_LEVELS.get(name, "warning"),
    )
