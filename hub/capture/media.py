"""Images as file contents, and arrays as histograms. NumPy is imported only when one is logged."""

import io
import os
import struct
import zlib
from pathlib import Path
from typing import Any

from hub.capture import bins
from hub.capture.arrays import is_torch_tensor, to_array
from hub.errors import UsageError
from hub.events import Histogram

_PNG = b"\x89PNG\r\n\x1a\n"
_SUFFIXES = {_PNG: ".png", b"\xff\xd8\xff": ".jpg", b"GIF8": ".gif"}
_PNG_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}


def to_image(value: Any) -> tuple[bytes, str]:
    """The contents and suffix of a file for a PIL image, array, tensor, figure or path."""
    buffer = io.BytesIO()
    if isinstance(value, str | os.PathLike):
        data = Path(value).read_bytes()
        for magic, suffix in _SUFFIXES.items():
            if data.startswith(magic):
                return data, suffix
        raise UsageError(f"{value} is no PNG, JPEG or GIF file. Convert it, or use log_artifact")
    if hasattr(value, "savefig"):
        value.savefig(buffer, format="png")
    elif hasattr(value, "getbands"):
        fits = value.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
        (value if fits else value.convert("RGB")).save(buffer, format="PNG")
    else:
        buffer.write(_encode_png(_to_pixels(value)))
    return buffer.getvalue(), ".png"


def to_histogram(value: Any, *, key: str, step: int, time: float) -> Histogram:
    """The finite numbers of a sequence, array or tensor, in equal bins."""
    numbers = value if is_torch_tensor(value) else to_array(value)
    extent = bins.measure(numbers)
    return bins.to_event(extent, bins.count(numbers, extent), key=key, step=step, time=time)


def _to_pixels(value: Any) -> Any:
    """Height x width x channels bytes. Floats span 0-1, else 0-255, else their own range.

    What is masked or not finite is black, and has no say in the range.
    """
    import numpy as np

    array = to_array(value)
    # Masking turns integers into floats.
    fractions = (value if np.ma.is_masked(value) else array).dtype.kind in "bf"
    shape = array.shape
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and array.shape[2] not in _PNG_COLOUR_TYPES:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in _PNG_COLOUR_TYPES or not array.size:
        raise UsageError(f"its shape is {shape}. Pass HW, HWC or CHW, with 1, 3 or 4 channels")
    pixels = array.astype(np.float64)
    valid = np.isfinite(pixels)
    low, high = pixels.min(where=valid, initial=np.inf), pixels.max(where=valid, initial=-np.inf)
    if low < 0 or high > 255:
        pixels = (pixels - low) * (255 / ((high - low) or 1))
    elif fractions and high < 2:  # Interpolation overshoots 1 a little.
        pixels = pixels * 255
    return np.where(valid, pixels, 0).round().clip(0, 255).astype(np.uint8)


def _encode_png(pixels: Any) -> bytes:
    """Written out here so that logging an array does not need Pillow."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, _PNG_COLOUR_TYPES[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels), 3)
    return _PNG + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
