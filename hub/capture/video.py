"""Video as a file's contents. PyAV encodes arrays, and is imported only then."""

import io
import math
from typing import Any

from hub.capture import contents
from hub.capture.arrays import to_array
from hub.capture.extras import import_extra
from hub.capture.images import CHANNELS, is_pil_image, to_bytes
from hub.errors import UsageError

_STARTS = {".mp4": rb"....ftyp", ".webm": rb"\x1a\x45\xdf\xa3.{0,60}webm", ".gif": rb"GIF8"}
DEFAULT_FPS = 4
"""As in W&B and TensorBoard."""


def to_video(value: Any, fps: float | None) -> contents.File:
    """A file as it is, and frames as H.264 in MP4, which every browser plays."""
    if contents.is_file(value):
        return contents.read_as(value, _STARTS, "MP4, WebM or GIF")
    if fps is not None and not 0.01 <= fps <= 1000:
        raise UsageError(f"fps must lie between 0.01 and 1,000, not {fps!r}")
    return _encode_mp4(_to_frames(value), float(fps or DEFAULT_FPS)), ".mp4"


def _to_frames(value: Any) -> Any:
    """Time x height x width x 3 bytes. The clips of a batch stand side by side."""
    import numpy as np

    if isinstance(value, list | tuple):
        value = [
            np.asarray(frame.convert("RGB")) if is_pil_image(frame) else to_array(frame)
            for frame in value
        ]
    clips = given = to_array(value)
    if clips.ndim == 3:
        clips = clips[..., None]
    if clips.ndim == 4:
        clips = clips[None]
    if clips.ndim == 5 and clips.shape[4] not in CHANNELS:
        clips = clips.transpose(0, 1, 3, 4, 2)
    if clips.ndim != 5 or clips.shape[4] not in CHANNELS or not clips.size:
        raise UsageError(
            f"its shape is {given.shape}. Pass THW, THWC or TCHW, with 1, 3 or 4 channels, or a"
            " batch of the last two"
        )
    clips = to_bytes(clips[..., :3], fractions=clips.dtype.kind in "bf")
    count, length, height, width, _ = clips.shape
    across = math.ceil(math.sqrt(count))
    grid = np.zeros((length, math.ceil(count / across) * height, across * width, 3), np.uint8)
    for index, clip in enumerate(clips):
        top, left = index // across * height, index % across * width
        grid[:, top : top + height, left : left + width] = clip
    return grid


def _encode_mp4(frames: Any, fps: float) -> bytes:
    from fractions import Fraction

    import numpy as np

    av = import_extra("av", "encoding a video")
    _, height, width, _ = frames.shape
    even = (0, height % 2), (0, width % 2), (0, 0)  # Colour is stored for blocks of 2 x 2.
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as file:
        rate = Fraction(fps).limit_denominator(1001)
        stream = file.add_stream("h264", rate, options={"preset": "veryfast", "crf": "20"})
        codec = stream.codec_context
        codec.height, codec.width = height + height % 2, width + width % 2
        codec.pix_fmt = "yuv420p"
        for frame in frames:
            picture = av.VideoFrame.from_ndarray(np.pad(frame, even, "edge"), format="rgb24")
            file.mux(stream.encode(picture))
        file.mux(stream.encode())
    return buffer.getvalue()
