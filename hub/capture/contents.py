"""Media that is logged as a file already: by its path, its bytes, or an open file."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hub import limits
from hub.errors import UsageError

File = tuple[bytes, str]
"""A file's contents and its suffix."""


def is_file(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | bytes | bytearray | io.IOBase)


def read(value: Any) -> bytes:
    if isinstance(value, str | os.PathLike):
        path = Path(value).expanduser()
        check_size(path.stat().st_size)
        return path.read_bytes()
    if hasattr(value, "read"):
        if value.seekable():  # It has usually just been written.
            value.seek(0)
        value = value.read(limits.MEDIA_BYTES + 1)
    return value.encode() if isinstance(value, str) else bytes(value)


def read_as(value: Any, starts: Mapping[str, bytes], formats: str) -> File:
    """``starts`` has a pattern for each suffix. A file's name may lie, and its start does not."""
    data = read(value)
    for suffix, pattern in starts.items():
        if re.match(pattern, data, re.DOTALL):
            return data, suffix
    name = value if isinstance(value, str | os.PathLike) else "it"
    raise UsageError(f"{name} is no {formats} file. Convert it, or use log_artifact")


def check_size(size: int) -> None:
    if size > limits.MEDIA_BYTES:
        raise UsageError(f"it is larger than {limits.MEDIA_BYTES >> 20} MiB. Use log_artifact")
