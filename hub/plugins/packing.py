"""For backends that take only files, and only one at a time."""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from hub.delivery.job_state import report_progress
from hub.journal.files import files_in

_CHUNK_BYTES = 2**23
_TEXTS = (".json", ".jsonl")
"""Only these are compressed. Weights and media would take long, and hardly shrink."""


@contextmanager
def temporary_file(name: str, data: bytes) -> Iterator[Path]:
    """A file with these contents, called as the last part of ``name``."""
    with tempfile.TemporaryDirectory(prefix="hub-") as folder:
        (path := Path(folder, Path(name).name)).write_bytes(data)
        yield path


def write_zip(folder: Path, target: IO[bytes]) -> None:
    """Zip ``files_in(folder)``. It reports progress, also within a large file."""
    with zipfile.ZipFile(target, "w") as archive:
        for path in files_in(folder):
            name = path.relative_to(folder)
            member = zipfile.ZipInfo.from_file(path, name, strict_timestamps=False)
            if path.suffix in _TEXTS:
                member.compress_type = zipfile.ZIP_DEFLATED
            with path.open("rb") as source, archive.open(member, "w") as copy:
                while chunk := source.read(_CHUNK_BYTES):
                    copy.write(chunk)
                    report_progress()
