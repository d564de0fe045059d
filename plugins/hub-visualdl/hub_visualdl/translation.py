"""What VisualDL's records hold, as hub's kinds."""

from collections.abc import Iterator
from typing import Any

import hub

Logged = float | str | hub.Media


def translate(value: Any) -> Iterator[tuple[str, Logged]]:
    """The key and value in one value of a record, as ``Run.log`` takes them.

    Embeddings, PR curves and ROC curves give none. The step is its ``id``.
    """
    tag, field = value.tag, value.WhichOneof("one_value")
    if field == "value":
        yield tag, value.value
    elif field == "tag_value":
        yield f"{tag}/{value.tag_value.tag}", value.tag_value.value
    elif field == "text":
        yield tag, value.text.encoded_text_string
    elif field == "image":
        data = value.image.encoded_image_string
        yield tag, hub.Media("video" if data.startswith(b"GIF8") else "image", data)
    elif field == "audio":
        yield tag, hub.Media("audio", value.audio.encoded_audio_string)
    elif field == "histogram" and any(counts := list(value.histogram.hist)):
        yield tag, hub.Media("histogram", counts, {"edges": list(value.histogram.bin_edges)})


def hparams_in(value: Any) -> dict[str, Any] | None:
    """The hyperparameters, if this value of a record holds them."""
    if not value.HasField("hparam"):
        return None
    return {info.name: getattr(info, info.WhichOneof("type")) for info in value.hparam.hparamInfos}


def seconds(value: Any) -> float:
    """The value's time. VisualDL asks for milliseconds, and its pages take seconds too."""
    stamp: int = value.timestamp
    return stamp if stamp < 2 * 10**9 else stamp / 1000
