"""A table's cells as plain data."""

import datetime
import sys
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

import msgspec

from hub import limits
from hub.capture.images import to_image
from hub.capture.media import Convert, recognise
from hub.capture.secrets import mask_certain
from hub.errors import describe
from hub.hookspecs.tracker import Media
from hub.names import encodable, truncated


class CellImage(msgspec.Struct, frozen=True):
    """An image in a table's cell."""

    data: bytes = msgspec.field(name="$image")
    """The contents of a PNG, JPEG or GIF file."""
    suffix: str = ".png"
    caption: str | None = None


Cell = CellImage | str | int | float | bool | None


def to_cell(value: Any, convert: Convert, warn: Callable[[str], None]) -> Cell:
    """A list or a dict becomes JSON, and what has no plainer form its ``str``."""
    try:
        cell = _plain(value)
        if not isinstance(cell, str | int | float | None):
            media = recognise(cell, convert)
            cell = _as_text(cell) if media is None else _of_media(media, warn)
    except Exception as error:  # A foreign object may raise anything, and its row is still good.
        warn(f"has a {type(value).__name__} that cannot be stored ({describe(error)})")
        return f"[{type(value).__name__}]"
    return _text(cell, warn) if isinstance(cell, str) else cell


def _of_media(media: Media, warn: Callable[[str], None]) -> Cell:
    if media.kind == "image":
        caption = media.arguments.get("caption")
        return CellImage(*to_image(media.value), _text(str(caption), warn) if caption else None)
    if media.kind == "html" and isinstance(media.value, str):
        return media.value
    warn(f"cannot hold {media.kind} in a cell. Use log_{media.kind} for that")
    return f"[{media.kind}]"


def _plain(value: Any) -> Any:
    """Python's own scalar or list for a library's. Anything else comes back as it is."""
    if value is None or type(value) in (str, float, bool):
        return value
    if isinstance(value, Enum):
        return value.value if isinstance(value.value, str) else value.name
    if isinstance(value, int):
        return int(value) if abs(value) <= limits.STEP else str(value)
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if getattr(getattr(value, "dtype", None), "kind", None) in ("M", "m"):  # NumPy's times.
        return None if str(value) == "NaT" else str(value)
    if hasattr(value, "tolist"):
        items = value.tolist()
        # NumPy's long double stays one.
        return float(items) if type(items) is type(value) else _plain(items)
    is_number = hasattr(value, "as_integer_ratio")  # Decimal and Fraction, without their imports.
    return float(value) if is_number else value


def _as_text(value: Any) -> str:
    if not isinstance(value, Mapping | list | tuple | set | frozenset):
        return str(value)
    import json

    return json.dumps(_nested(value, limits.NESTING), ensure_ascii=False)


def _nested(value: Any, levels: int) -> Any:
    if not levels:
        raise RecursionError(f"it contains itself or is over {limits.NESTING} levels deep")
    value = _plain(value)
    if isinstance(value, Mapping):
        return {mask_certain(str(key)): _nested(item, levels - 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_nested(item, levels - 1) for item in value]
    # Once JSON has escaped a secret, it is no longer recognised.
    return value if isinstance(value, int | float | None) else mask_certain(str(value))


def _text(text: str, warn: Callable[[str], None]) -> str:
    text = mask_certain(encodable(text))
    if len(text) > limits.TEXT_LENGTH:
        warn(f"has a cell that was cut to {limits.TEXT_LENGTH:,} characters")
    return truncated(text, limits.TEXT_LENGTH)
