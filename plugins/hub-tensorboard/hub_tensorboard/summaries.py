"""hub's kinds as the values of TensorBoard's summaries."""

import textwrap
from collections.abc import Sequence
from typing import Any

import hub
from hub.plugins import CellImage, Rows, Wav, escape_markdown, table_markdown

TIMED = "Recorded by hub. The step is the number of seconds since the run began."
"""Describes what a run records by itself, and so tells it from what a resume can abandon."""

Value = dict[str, Any]


def text(markdown: str) -> Value:
    tensor = {"dtype": "DT_STRING", "string_val": [markdown.encode(errors="replace")]}
    return {"metadata": {"plugin_data": {"plugin_name": "text"}}, "tensor": tensor}


def verbatim(plain: str) -> str:
    """As a block of Markdown that nothing within can end."""
    return textwrap.indent("\n".join(plain.splitlines()), "    ", lambda _: True)


def image(data: bytes) -> Value:
    return {"image": {"encoded_image_string": data}}


def images(samples: Sequence[bytes]) -> Value:
    strings = [b"0", b"0", *samples]  # The width and height, which the page does not use.
    shape = {"dim": [{"size": len(strings)}]}
    tensor = {"dtype": "DT_STRING", "tensor_shape": shape, "string_val": strings}
    return {"metadata": {"plugin_data": {"plugin_name": "images"}}, "tensor": tensor}


def audio(wav: Wav) -> Value:
    return {
        "audio": {
            "sample_rate": wav.sample_rate,
            "num_channels": wav.channels,
            "length_frames": wav.frames,
            "encoded_audio_string": wav.data,
            "content_type": "audio/wav",
        }
    }


def histogram(bins: hub.Histogram) -> Value:
    return {
        "histo": {
            "min": bins.min,
            "max": bins.max,
            "num": sum(bins.counts),
            "sum": bins.sum,
            "sum_squares": bins.sum_squares,
            "bucket_limit": bins.edges[1:],
            "bucket": bins.counts,
        }
    }


def table(rows: Rows) -> tuple[str, list[bytes]]:
    """Its Markdown, and its images, which the text page cannot show. Their cells number them."""
    samples: list[bytes] = []

    def refer(cell: CellImage) -> str:
        samples.append(cell.data)
        caption = f": {cell.caption}" if cell.caption else ""
        return escape_markdown(f"[image {len(samples)}{caption}]")

    return table_markdown(rows, refer), samples


def timed(value: Value) -> Value:
    return value | {"metadata": value.get("metadata", {}) | {"summary_description": TIMED}}


def is_timed(event: Any) -> bool:
    return any(value.metadata.summary_description == TIMED for value in event.summary.value)
