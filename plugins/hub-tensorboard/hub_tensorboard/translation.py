"""What TensorBoard's summaries hold, as hub's kinds.

It goes by the messages' fields, so it takes TensorBoard's, TensorFlow's and tensorboardX's alike.
"""

import math
import struct
from collections.abc import Iterator
from typing import Any

import hub

TEXT_SUFFIX = "/text_summary"
"""Ends a text's tag in torch and tensorboardX."""
CONFIG, SHARED_CONFIG = f"config{TEXT_SUFFIX}", f"hub/config{TEXT_SUFFIX}"
"""The text of the params. Among other writers' files, it must not hide one of theirs."""
HPARAMS_TAG = "_hparams_/session_start_info"
_NUMBERS = {
    1: ("float_val", "f"),
    2: ("double_val", "d"),
    3: ("int_val", "i"),
    9: ("int64_val", "q"),
}
"""By a tensor's ``dtype``: the field of its numbers, and their format where they are packed."""

Logged = float | str | hub.Media


def translate(value: Any, plugin: str | None = None) -> Iterator[tuple[str, Logged]]:
    """The keys and values in one value of a summary, as ``Run.log`` takes them.

    Graphs, meshes and PR curves give none. Some writers name a tensor's ``plugin`` only in the
    first value of its tag, so a reader of files passes it on.
    """
    tag, field = value.tag, value.WhichOneof("value")
    if field == "simple_value":
        yield tag, value.simple_value
    elif field == "image" and (data := value.image.encoded_image_string):
        yield tag, _picture(data)
    elif field == "audio":
        yield tag, hub.Media("audio", value.audio.encoded_audio_string)
    elif field == "histo":
        histo = value.histo
        yield from _histogram(tag, histo.bucket, [-math.inf, *histo.bucket_limit], histo)
    elif field == "tensor":
        yield from _tensor(tag, value.tensor, plugin or value.metadata.plugin_data.plugin_name)


def hparams_in(value: Any) -> dict[str, Any] | None:
    """The hyperparameters, if this value of a summary holds them."""
    if value.tag != HPARAMS_TAG:
        return None
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    data = HParamsPluginData.FromString(value.metadata.plugin_data.content)
    stored = sorted(data.session_start_info.hparams.items())
    return {key: getattr(each, kind) for key, each in stored if (kind := each.WhichOneof("kind"))}


def _tensor(tag: str, tensor: Any, plugin: str) -> Iterator[tuple[str, Logged]]:
    if plugin == "scalars":
        yield from ((tag, number) for number in _numbers(tensor)[:1])
    elif plugin == "text":
        text = b"\n".join(tensor.string_val).decode(errors="replace")
        yield tag.removesuffix(TEXT_SUFFIX), text
    elif plugin == "images":  # They follow their width and height.
        yield from _samples(tag, [_picture(data) for data in tensor.string_val[2:]])
    elif plugin == "audio":  # Each is followed by its label.
        yield from _samples(tag, [hub.Media("audio", data) for data in tensor.string_val[::2]])
    elif plugin == "histograms" and (rows := _numbers(tensor)):  # Left edge, right edge, count.
        yield from _histogram(tag, rows[2::3], [rows[0], *rows[1::3]])


def _numbers(tensor: Any) -> list[float]:
    if tensor.dtype not in _NUMBERS:
        return []
    field, format = _NUMBERS[tensor.dtype]
    packed = struct.iter_unpack(f"<{format}", tensor.tensor_content)
    return [number for (number,) in packed] or list(getattr(tensor, field))


def _picture(data: bytes) -> hub.Media:
    return hub.Media("video" if data.startswith(b"GIF8") else "image", data)


def _samples(tag: str, samples: list[hub.Media]) -> Iterator[tuple[str, Logged]]:
    for index, sample in enumerate(samples):
        yield tag if len(samples) == 1 else f"{tag}/{index}", sample


def _histogram(
    tag: str, counts: Any, edges: list[float], extent: Any = None
) -> Iterator[tuple[str, Logged]]:
    """As TensorBoard draws it: without the empty bins at its ends, from the least to the most."""
    if filled := [index for index, count in enumerate(counts) if count]:
        counts, edges = list(counts[filled[0] : filled[-1] + 1]), edges[filled[0] : filled[-1] + 2]
        if extent is not None:
            edges[0] = min(extent.min, edges[1])
            edges[-1] = max(extent.max, edges[-2])
        yield tag, hub.Media("histogram", counts, {"edges": edges})
