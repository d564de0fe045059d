"""Sound as a file's contents."""

import io
from typing import Any

from hub.capture import contents
from hub.capture.arrays import to_array
from hub.errors import UsageError

_STARTS = {
    ".wav": rb"RIFF....WAVE",
    ".flac": rb"fLaC",
    ".ogg": rb"OggS",
    ".mp3": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
}
_MOST_CHANNELS = 8
_FULL_SCALE = 2**15


def to_audio(value: Any, sample_rate: float | None) -> contents.File:
    """A file as it is, and an array or tensor as 16-bit WAV."""
    if contents.is_file(value):
        return contents.read_as(value, _STARTS, "WAV, FLAC, MP3 or Ogg")
    samples = _to_samples(value)
    if sample_rate is None or not 1 <= sample_rate <= 10**6:
        raise UsageError(
            f"an array needs its samples a second, as in sample_rate=16000, not {sample_rate!r}"
        )
    return encode_wav(samples, round(float(sample_rate))), ".wav"


def encode_wav(samples: Any, sample_rate: int) -> bytes:
    """From frames x channels 16-bit integers."""
    import wave

    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((samples.shape[1], 2, sample_rate, len(samples), "NONE", ""))
        file.writeframes(samples.tobytes())
    return buffer.getvalue()


def _to_samples(value: Any) -> Any:
    """Frames x channels 16-bit integers. What is too loud is turned down: clipping distorts."""
    import numpy as np

    array = given = to_array(value)
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.ndim == 1:
        array = array[:, None]
    elif array.ndim == 2 and array.shape[0] < array.shape[1]:
        array = array.T
    if array.ndim != 2 or not array.size or array.shape[1] > _MOST_CHANNELS:
        raise UsageError(
            f"its shape is {given.shape}. Pass one clip, of up to {_MOST_CHANNELS} channels"
        )
    samples = np.nan_to_num(array.astype(np.float64), nan=0, posinf=0, neginf=0)
    if array.dtype == np.uint8:
        samples = (samples - 128) * 256
    elif array.dtype == np.int8:
        samples *= 256
    elif array.dtype.kind in "bf":
        samples *= _FULL_SCALE
    peak = np.abs(samples).max()
    if peak > _FULL_SCALE:
        samples *= _FULL_SCALE / (2**31 if array.dtype == np.int32 else peak)
    return samples.round().clip(-_FULL_SCALE, _FULL_SCALE - 1).astype(np.int16)
