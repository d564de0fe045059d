"""Which kind a value is, where it is neither a number nor a text."""

import os
from collections.abc import Callable
from typing import Any

from hub.capture.contents import is_file
from hub.capture.images import is_figure, is_pil_image
from hub.capture.pages import is_plotly_figure
from hub.capture.tables import is_data_frame
from hub.hookspecs.tracker import Media

Convert = Callable[[Any], Media | None]
"""Asks the tracker plugins whether a value is an object of their SDK."""

_COMMON = frozenset({"builtins", "numpy", "torch", "paddle", "pandas", "datetime"})


def described(value: Any, convert: Convert) -> Media | None:
    """What a ``Media`` or an SDK's object says of itself."""
    if isinstance(value, Media):
        return value
    # Asking imports every tracker plugin, which no list or array is worth.
    if type(value).__module__.partition(".")[0] in _COMMON:
        return None
    known = any(test(value) for test in (is_pil_image, is_figure, is_data_frame, is_file))
    return None if known else convert(value)


def recognise(value: Any, convert: Convert) -> Media | None:
    """The kind of a value that shows it. An array or a path does not."""
    if is_pil_image(value) or is_figure(value):
        return Media("image", value)
    if is_data_frame(value):
        return Media("table", value)
    if is_plotly_figure(value):
        return Media("html", value)
    return described(value, convert)


def advice(value: Any) -> str:
    """How to log a value that ``log`` does not take."""
    if isinstance(value, os.PathLike | bytes | bytearray):
        return "For a file, use log_artifact, log_image, log_audio, log_video or log_html."
    if hasattr(value, "ndim") and isinstance(value.ndim, int) and value.ndim:
        return _FOR_ARRAYS.get(value.ndim, "Use log_video for frames, or log_histogram.")
    if isinstance(value, list | tuple) and value:
        if isinstance(value[0], str | dict | list | tuple):
            return "Use log_table for rows or texts."
        if getattr(value[0], "ndim", 0) in (2, 3):
            return "For images, wrap each in hub.Media('image', array). For frames, use log_video."
        if hasattr(value[0], "__float__"):
            return _FOR_ARRAYS[1]
        return "A list is taken only if all of its items are media, such as PIL images."
    if hasattr(value, "to_html") or hasattr(value, "_repr_html_"):
        return "Use log_html to keep it as a page."
    if hasattr(value, "__float__") or isinstance(value, complex):
        return "Log a real number that fits in a float."
    return "Log its numbers in a dict, or str() of it. For a setting, use log_params."


_FOR_ARRAYS = {
    1: "Log its mean, or use log_histogram or log_audio.",
    2: "Use log_image, log_table or log_histogram.",
    3: "Use log_image or log_histogram.",
}
