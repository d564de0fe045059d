"""HTML as a file's contents."""

from typing import Any

from hub.capture import contents
from hub.capture.secrets import mask_certain
from hub.errors import UsageError
from hub.names import encodable


def is_plotly_figure(value: Any) -> bool:
    return hasattr(value, "to_plotly_json") and hasattr(value, "to_html")


def to_page(value: Any) -> contents.File:
    """From markup, a file, or an object that can show itself as HTML."""
    if isinstance(value, str) and ("<" in value or not value.lower().endswith((".html", ".htm"))):
        page = value
    elif contents.is_file(value):
        page = contents.read(value).decode(errors="replace")
    elif is_plotly_figure(value):
        page = value.to_html(include_plotlyjs="cdn")  # Or each would hold over 4 MB of script.
    else:
        # A notebook's form comes second, since it leaves out most of a long table.
        render = getattr(value, "to_html", None) or getattr(value, "_repr_html_", None)
        if render is None or not isinstance(page := render(), str):
            raise UsageError(
                f"this {type(value).__name__} gives no HTML. Pass markup, a file, or an object"
                " with to_html or _repr_html_"
            )
    return mask_certain(encodable(page)).encode(), ".html"
