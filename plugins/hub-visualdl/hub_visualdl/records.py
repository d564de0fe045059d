"""The framing of a record file: each payload follows its length."""

import os
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

LENGTH = struct.Struct("<Q")


def frame(payload: bytes) -> bytes:
    return LENGTH.pack(len(payload)) + payload


def values(file: BinaryIO) -> Iterator[tuple[bytes, Any]]:
    """Each payload and its value, up to one that is torn, which VisualDL cannot read past."""
    from google.protobuf.message import DecodeError
    from visualdl.proto.record_pb2 import Record

    start, end = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(start)
    while len(head := file.read(LENGTH.size)) == LENGTH.size:
        (length,) = LENGTH.unpack(head)
        if file.tell() + length > end:
            return
        try:
            value = Record.FromString(payload := file.read(length)).values[0]
        except (DecodeError, IndexError):
            return
        yield payload, value
