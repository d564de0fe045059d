"""Images as a file's contents. NumPy is imported only when an array is logged."""

import io
import struct
import zlib
from typing import Any

from hub.capture import contents
from hub.capture.arrays import to_array
from hub.errors import UsageError

_PNG = b"\x89PNG\r\n\x1a\n"
_STARTS = {".png": _PNG, ".jpg": b"\xff\xd8\xff", ".gif": b"GIF8"}
CHANNELS = {1: 0, 3: 2, 4: 6}
"""How many an image may have, each with its colour type in PNG."""


def is_pil_image(value: Any) -> bool:
    return hasattr(value, "getbands")


def is_figure(value: Any) -> bool:
    """A figure of matplotlib's, or the axes that pandas and seaborn return for one."""
    return hasattr(value, "savefig") or hasattr(getattr(value, "figure", None), "savefig")


def to_image(value: Any) -> contents.File:
    """From a PIL image, a figure, a file, or an array or tensor."""
    if contents.is_file(value):
        return contents.read_as(value, _STARTS, "PNG, JPEG or GIF")
    buffer = io.BytesIO()
    if is_figure(value):
        (value if hasattr(value, "savefig") else value.figure).savefig(buffer, format="png")
    elif is_pil_image(value) and value.mode in ("F", "I"):  # Pillow would clip these to 0-255.
        import numpy as np

        buffer.write(_encode_png(_to_pixels(np.asarray(value))))
    elif is_pil_image(value):
        fits = value.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
        (value if fits else value.convert("RGB")).save(buffer, format="PNG")
    else:
        buffer.write(_encode_png(_to_pixels(value)))
    return buffer.getvalue(), ".png"


def to_bytes(array: Any, *, fractions: bool) -> Any:
    """Pixels from 0 to 255. Fractions span 0-1; others 0-255, or else their own range.

    What is not finite is black, and has no say in the range.
    """
    import numpy as np

    if array.dtype == np.uint8:
        return array
    pixels = array.astype(np.promote_types(array.dtype, np.float32))
    valid = np.isfinite(pixels)
    low, high = pixels.min(where=valid, initial=np.inf), pixels.max(where=valid, initial=-np.inf)
    if low < 0 or high > 255:
        pixels = (pixels.astype(np.float64) - low) * (255 / ((float(high) - float(low)) or 1))
    elif fractions and high < 2:  # Interpolation overshoots 1 a little.
        pixels *= 255
    return np.where(valid, pixels, 0).round().clip(0, 255).astype(np.uint8)


def _to_pixels(value: Any) -> Any:
    """Height x width x channels bytes."""
    import numpy as np

    array = to_array(value)
    # Masking turns integers into floats.
    fractions = (value if np.ma.is_masked(value) else array).dtype.kind in "bf"
    shape = array.shape
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and array.shape[2] not in CHANNELS:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in CHANNELS or not array.size:
        raise UsageError(f"its shape is {shape}. Pass HW, HWC or CHW, with 1, 3 or 4 channels")
    return to_bytes(array, fractions=fractions)


def _encode_png(pixels: Any) -> bytes:
    """Written out here so that logging an array does not need Pillow."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, CHANNELS[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels), 3)
    return _PNG + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
