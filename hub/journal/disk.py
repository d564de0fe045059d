"""Creating files and folders: never world-writable, never half written."""

import os
from pathlib import Path

FILE_MODE = 0o664
FOLDER_MODE = 0o775


def token(length: int = 8) -> str:
    """Random lower-case text. It does not come from ``random``, which trainers seed."""
    alphabet = "abcdefghijkmnpqrstuvwxyz23456789"
    first, *rest = os.urandom(length)
    # A letter first, so that no parser or spreadsheet takes it for a number.
    return alphabet[first % 24] + "".join(alphabet[byte % 32] for byte in rest)


def opener(path: str, flags: int) -> int:
    return os.open(path, flags, FILE_MODE)


def make_folder(path: Path) -> None:
    """As ``mkdir -p``, but the parents get the mode too."""
    if not path.parent.exists():
        make_folder(path.parent)
    path.mkdir(FOLDER_MODE, exist_ok=True)


def replace_file(path: Path, data: bytes) -> None:
    """Write a small file so that readers see all of the old contents or all of the new."""
    temporary = path.with_name(f".{token()}.tmp")
    try:
        with open(temporary, "xb", opener=opener) as file:
            file.write(data)
        os.replace(temporary, path)
    except OSError:
        temporary.unlink(missing_ok=True)
        raise


def sync_to_disk(path: Path) -> None:
    """Make a file, or a folder's list of names, survive a power cut, where the system can."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError:
        return
