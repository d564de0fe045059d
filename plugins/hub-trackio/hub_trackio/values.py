"""The SDK's objects, as hub takes them."""

from typing import Any

import trackio

import hub
from hub_trackio import forms, private

_KINDS: dict[type, Any] = {
    trackio.Image: "image",
    trackio.Audio: "audio",
    trackio.Video: "video",
    trackio.Html: "html",
}


def convert(value: Any) -> hub.Media | None:
    if isinstance(value, trackio.Table):
        return forms.table({key: _cell(cell) for key, cell in row.items()} for row in value.data)
    if isinstance(value, trackio.Histogram):
        return hub.Media("histogram", value.histogram, {"edges": value.bins})
    if isinstance(value, trackio.Trace):
        return forms.traces_table([vars(value)])
    kind = next((kind for type_, kind in _KINDS.items() if isinstance(value, type_)), None)
    return kind and hub.Media(kind, *private.contents(value))


def logged(value: Any) -> Any:
    """Of ``trackio.log``. hub converts the others itself, and reports those that it cannot."""
    if isinstance(value, trackio.Markdown):
        return value.text
    if isinstance(value, list) and value and all(isinstance(v, trackio.Trace) for v in value):
        return forms.traces_table(map(vars, value))
    return value


def _cell(cell: Any) -> Any:
    if isinstance(cell, list) and all(isinstance(each, trackio.Image) for each in cell):
        return [*map(convert, cell)]
    return cell
