"""A text as a page. A bare string gets no panel in W&B, so it could not be followed over steps."""

import html

_START, _END = '<meta charset="utf-8"><pre style="white-space: pre-wrap">', "</pre>"


def to_page(text: str) -> str:
    return f"{_START}{html.escape(text)}{_END}"


def from_page(page: str) -> str | None:
    """``None`` for any other page."""
    escaped = page[len(_START) : -len(_END)]
    return (
        html.unescape(escaped) if page == _START + escaped + _END and "<" not in escaped else None
    )
