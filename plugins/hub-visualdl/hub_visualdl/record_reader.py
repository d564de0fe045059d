"""Reads a record file that may be damaged. It has no checksums."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from visualdl.proto.record_pb2 import Record

import hub
from hub.plugins import LogFile
from hub_visualdl.record_file import MARK_BYTES, MARK_FIELD, TIMED
from hub_visualdl.records import LENGTH

MOST_BYTES = 256 * 2**20
"""In one record."""


class Read(NamedTuple):
    """One value of a record."""

    value: Any
    mark: bytes = b""
    """That of the hub run that wrote it."""
    timed: bool = False


def read_records(file: LogFile) -> Iterator[Read | hub.Damage]:
    """Also those that follow a garbled record, as long as its length is right."""
    with file.open() as opened:
        end = 0
        while (place := end) < file.size:
            length = int.from_bytes(opened.read(LENGTH.size), "little")
            end = place + LENGTH.size + length
            if length > MOST_BYTES:
                limit = f"The limit is {MOST_BYTES >> 20} MiB."
                yield hub.Damage(f"{file.path} claims {length:,} bytes at byte {place:,}. {limit}")
                if end < file.size:
                    opened.seek(end)
            elif end > file.size:
                yield hub.Damage(f"{file.path} is cut off within the record at byte {place:,}.")
            elif values := _values(opened.read(length)):
                yield from values
            else:
                yield hub.Damage(f"{file.path} is damaged at byte {place:,}.")
                if not length:  # Zeros, as a crash leaves them. Nothing tells where they end.
                    return


def _values(payload: bytes) -> list[Read]:
    try:
        record = Record.FromString(payload)
    except (DecodeError, UnicodeDecodeError):
        return []
    added = b""
    if payload[-MARK_BYTES:].startswith(MARK_FIELD):  # Or a text just happens to end so.
        record.DiscardUnknownFields()
        added = payload[record.ByteSize() :]
    return [Read(value, added[-MARK_BYTES:], added.startswith(TIMED)) for value in record.values]
