"""Audio and video in the formats that some backends insist on."""

import contextlib
import io
import itertools
import wave
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from hub.capture.audio import encode_wav
from hub.capture.extras import import_extra
from hub.capture.video import DEFAULT_FPS
from hub.errors import RejectError, StopError, UsageError, describe

_GIF_FPS, _GIF_SIDE, _GIF_PIXELS = 25, 640, 2**28


class Wav(Struct, frozen=True):
    """A WAV file's contents, and what its header says."""

    data: bytes
    sample_rate: int
    channels: int
    frames: int
    """Samples in each channel."""


def read_wav(path: Path) -> Wav:
    """An audio event's file as WAV. Other formats than that need ``hub-core[media]``."""
    data = path.read_bytes()
    with contextlib.suppress(wave.Error, EOFError), wave.open(io.BytesIO(data)) as file:
        return Wav(data, file.getframerate(), file.getnchannels(), file.getnframes())
    with _converting(path):
        soundfile = import_extra("soundfile", f"reading this {path.suffix} file")
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    samples = (samples * 2**15).round().clip(-(2**15), 2**15 - 1).astype("int16")
    return Wav(encode_wav(samples, rate), rate, samples.shape[1], len(samples))


def read_gif(path: Path) -> bytes:
    """A video event's file as a GIF. Other formats than that need ``hub-core[media]``.

    They are brought down to 640 pixels a side and 25 frames a second, and further if the video is
    long, so that its frames fit in memory.
    """
    if path.suffix == ".gif":
        return path.read_bytes()
    with _converting(path):
        av = import_extra("av", "making a GIF")
        import_extra("PIL", "making a GIF")
        with av.open(str(path)) as file:
            stream = file.streams.video[0]
            rate = float(stream.average_rate or stream.guessed_rate or DEFAULT_FPS)
            stride = -int(-rate // _GIF_FPS)
            count = max((file.duration or 0) / av.time_base * rate / stride, 1)
            width, height = stream.codec_context.width, stream.codec_context.height
            scale = min(
                1, _GIF_SIDE / max(width, height), (_GIF_PIXELS / count / width / height) ** 0.5
            )
            size = {"width": max(round(width * scale), 1), "height": max(round(height * scale), 1)}
            frames = itertools.islice(file.decode(stream), 0, None, stride)
            images = (frame.to_image(**size) for frame in frames)
            buffer, pause = io.BytesIO(), round(100 * stride / rate) * 10
            next(images).save(
                buffer, "GIF", save_all=True, append_images=images, duration=pause, loop=0
            )
    return buffer.getvalue()


@contextlib.contextmanager
def _converting(path: Path) -> Iterator[None]:
    """A missing library holds back the whole kind, and a damaged file only itself."""
    try:
        yield
    except UsageError as error:
        raise StopError(str(error)) from error
    except Exception as error:  # Decoders raise errors of their own.
        raise RejectError(f"cannot decode {path.name}: {describe(error)}") from error
