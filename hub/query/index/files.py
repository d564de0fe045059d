"""An index's files: checked before they are believed, and as private as the journal.

They are replaced whole or appended to, and each piece has a checksum. So readers need no locks,
which a network file system may lack.
"""

import contextlib
import os
import stat
import struct
import sys
import zlib
from typing import NamedTuple

from hub.events import KINDS
from hub.journal import disk
from hub.journal.codec import UNREADABLE
from hub.journal.folder import RunFolder

SUMMARY, HISTORY, BLOCKS = "summary.index", "history.index", "history.blocks"
VERSION = 1
"""Raise it with any change to what an index holds, or to how that is computed."""
UNUSABLE = (OSError, ValueError, *UNREADABLE)
"""What reading an index raises if there is none that can be used."""

_MAKER = zlib.crc32(f"{VERSION} {sys.byteorder} {sorted(KINDS)}".encode())
_HEADER = struct.Struct("<IQQIQI")
"""The maker, the inode of ``journal/``, and the size and the checksum of each of two sections."""
# Another's folder may hold a link or a pipe under an index's name.
_CAREFULLY = sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_FIRST_READ = 2**12
_OWNER_ONLY = 0o600


class Piece(NamedTuple):
    """Some bytes of a file."""

    start: int
    size: int
    checksum: int


def open_file(folder: RunFolder, name: str, flags: int = os.O_RDONLY) -> int:
    return os.open(f"{folder.path}/{name}", flags | _CAREFULLY, _OWNER_ONLY)


def read_piece(descriptor: int, piece: Piece, base: int = 0) -> bytes:
    """Raises ``ValueError`` unless the bytes are those that were written."""
    start, size = base + piece.start, piece.size
    if not 0 <= start <= start + size <= os.fstat(descriptor).st_size:
        raise ValueError("cut short")
    os.lseek(descriptor, start, os.SEEK_SET)
    data = os.read(descriptor, size)
    if zlib.crc32(data) != piece.checksum:
        raise ValueError("damaged")
    return data


def load(folder: RunFolder, name: str, *, body: bool = True) -> tuple[bytes, bytes]:
    """A file's head, and its body if that is wanted. Raises one of ``UNUSABLE``."""
    descriptor = open_file(folder, name)
    try:
        start = os.read(descriptor, _FIRST_READ)
        maker, inode, size, checksum, *rest = _HEADER.unpack_from(start.ljust(_HEADER.size))
        # An index that came with a folder from elsewhere is not even parsed.
        if (maker, inode) != (_MAKER, _identity(folder)):
            raise ValueError("made elsewhere")
        end = _HEADER.size + size
        if zlib.crc32(head := start[_HEADER.size : end]) != checksum:
            head = read_piece(descriptor, Piece(_HEADER.size, size, checksum))
        return head, read_piece(descriptor, Piece(end, *rest)) if body else b""
    finally:
        os.close(descriptor)


def save(folder: RunFolder, name: str, head: bytes, body: bytes = b"") -> bool:
    """Returns false if the folder does not take it."""
    sections = len(head), zlib.crc32(head), len(body), zlib.crc32(body)
    try:
        with disk.atomic_write(folder.path / name, durable=False, mode=_OWNER_ONLY) as file:
            file.writelines([_HEADER.pack(_MAKER, _identity(folder), *sections), head, body])
            share_like_journal(folder, file.fileno())
    except OSError:
        return False
    return True


def discard_history(folder: RunFolder) -> None:
    for name in (HISTORY, BLOCKS):
        with contextlib.suppress(OSError):
            os.unlink(folder.path / name)


def share_like_journal(folder: RunFolder, descriptor: int) -> None:
    """Open a file to those who may read all of the journal, whatever this reader's umask is."""
    mode, own = disk.FILE_MODE, os.fstat(descriptor)
    segments = [segment for attempt in folder.attempts() for segment in attempt.segments]
    with contextlib.suppress(OSError):  # Another user's file, or a file system without modes.
        for theirs in map(os.stat, [folder.journal, *segments]):
            mode &= (
                theirs.st_mode if theirs.st_gid == own.st_gid else theirs.st_mode & ~stat.S_IRWXG
            )
        if os.chmod in os.supports_fd:
            os.chmod(descriptor, mode | _OWNER_ONLY)


def _identity(folder: RunFolder) -> int:
    return os.stat(f"{folder.path}/journal").st_ino % 2**64
