"""Users' names, made fit for a backend, a file system or a terminal."""

import re
from collections.abc import Collection, Container, Iterable
from functools import lru_cache
from typing import Any

_RENAMED = re.compile(r"--[0-9a-f]{8}\Z")
_MARK_LENGTH = 10
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|\Z)", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def rename(key: str, cleaned: str, limit: int | None = None) -> str:
    """Return ``key`` if a backend takes it, else ``cleaned`` plus a digest of ``key``.

    ``cleaned`` is the key without what the backend forbids. The result depends on nothing but
    the arguments, so it is the same in every process and attempt. Two keys never share a result:
    a key that merely looks renamed is renamed too.
    """
    fits = limit is None or len(key) <= limit
    if key and cleaned == key and fits and not _RENAMED.search(key):
        return key
    stem = cleaned if limit is None else cleaned[: limit - _MARK_LENGTH]
    return f"{stem or '_'}--{digest(key)}"


class KeepAll(dict[str, Any]):
    """A dict in which a key that comes again gets ``_2``, ``_3`` and so on, and replaces nothing.

    It makes up none of the ``reserved`` keys, which may be yet to come.
    """

    def __init__(self, reserved: Container[str] = ()) -> None:
        super().__init__()
        self._reserved = reserved
        self._counts: dict[str, int] = {}

    def __setitem__(self, key: str, value: Any) -> None:
        free = key
        while free in self or (free != key and free in self._reserved):
            self._counts[key] = self._counts.get(key, 1) + 1
            free = f"{key}_{self._counts[key]}"
        super().__setitem__(free, value)


def made_unique(names: Collection[str]) -> list[str]:
    """The names in order, with each repeat numbered as in ``KeepAll``."""
    unique = KeepAll(reserved=set(names))
    for name in names:
        unique[name] = None
    return list(unique)


def digest(text: str) -> str:
    """Eight hex digits that stand for ``text``."""
    import hashlib  # Loads OpenSSL, which `import hub` would feel.

    return hashlib.blake2s(text.encode(errors="surrogatepass"), digest_size=4).hexdigest()


def file_name(text: str) -> str:
    """One path component for ``text``, valid on Linux, macOS and Windows."""
    cleaned = re.sub(r"[^\w.-]|\A[.-]|\.\Z", "_", text)
    if _DEVICE.match(cleaned):
        cleaned = f"_{cleaned}"
    return rename(text, cleaned, 60)  # At four bytes a character, still under 255 bytes.


def encodable(text: str) -> str:
    """``text`` as a plain string that UTF-8 can hold: lone surrogates are spelt out."""
    if type(text) is str and text.isascii():
        return text
    return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """``text`` with control characters spelt out, so that it cannot steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def shortened(text: str, limit: int) -> str:
    """``text``, or about ``limit`` characters from its start and its end."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}[...]{text[-limit // 2 :]}"


def truncated(text: str, limit: int) -> str:
    """``text``, or its first ``limit`` characters and a note of how long it was."""
    return text if len(text) <= limit else f"{text[:limit]}... [cut from {len(text):,} characters]"


def matches(key: str, pattern: str) -> bool:
    """``*`` is the only wildcard, since brackets and question marks occur in keys."""
    return key == pattern or ("*" in pattern and _compile(pattern).fullmatch(key) is not None)


@lru_cache
def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, pattern.split("*"))), re.DOTALL)


def suggest(word: str, choices: Iterable[str]) -> str:
    """`` Did you mean 'x'?``, or nothing if no choice is close."""
    from difflib import get_close_matches

    close = get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
