"""A table or media as a text or a file, for a tracker that has no hook for its kind.

One event becomes one other, at the same segment and offset, so repeats are still recognised.
"""

from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from hub import limits
from hub.capture.cells import CellImage
from hub.events import Artifact, Audio, Html, Table, Text, Video, kind_of
from hub.journal.disk import atomic_write
from hub.journal.tables import read_table
from hub.names import truncated

Replaceable = Table | Audio | Video | Html
FALLBACKS = {
    kind_of(Table): (kind_of(Text), kind_of(Artifact)),
    kind_of(Html): (kind_of(Artifact), kind_of(Text)),
    kind_of(Audio): (kind_of(Artifact),),
    kind_of(Video): (kind_of(Artifact),),
}
"""For each kind, those that can stand in for it."""

READABLE_LENGTH = 20_000
"""Characters of Markdown. A longer table is better kept as a file."""


def substitute(
    event: Replaceable, path: Path, has_hook: Callable[[str], bool]
) -> tuple[Text | Artifact, Path]:
    """What the tracker gets in the place of an event and its file."""
    takes_files = has_hook(kind_of(Artifact))
    if isinstance(event, Table):
        from hub.journal.table_formats import table_html, table_markdown  # Slows `import hub`.

        table = read_table(path)
        if has_hook(kind_of(Text)):
            text = table_markdown(table)
            has_images = any(isinstance(cell, CellImage) for row in table.rows for cell in row)
            if not (takes_files and (has_images or len(text) > READABLE_LENGTH)):
                return _text(event, text), path
        # It stays beside the table, since a tracker may read it late, or only point at it.
        path = path.with_suffix(".html")
        with atomic_write(path, durable=False) as file:
            file.write(table_html(table).encode())
    elif not takes_files:
        return _text(event, path.read_text("utf-8", "replace")), path
    return _artifact(event, path), path


def _text(event: Replaceable, value: str) -> Text:
    value = truncated(value, limits.TEXT_LENGTH)
    key = _name(event) if _is_appended(event) else event.key
    return Text(key=key, step=event.step, value=value, **_place(event))


def _artifact(event: Replaceable, path: Path) -> Artifact:
    caption = (
        {"caption": event.caption} if isinstance(event, Audio | Video) and event.caption else {}
    )
    return Artifact(
        name=_name(event) + path.suffix,
        path=str(PurePosixPath(event.path).with_suffix(path.suffix)),
        size=path.stat().st_size,
        kind=kind_of(event),
        metadata={"key": event.key, "step": event.step, **caption},
        **_place(event),
    )


def _name(event: Replaceable) -> str:
    """Backends keep one thing for a key and step, so appended rows add their file's own name."""
    name = f"{event.key}/step-{event.step:08d}"
    return f"{name}-{PurePosixPath(event.path).name[:8]}" if _is_appended(event) else name


def _is_appended(event: Replaceable) -> bool:
    return isinstance(event, Table) and event.append


def _place(event: Replaceable) -> dict[str, Any]:
    return {name: getattr(event, name) for name in ("time", "segment", "offset", "origin")}
