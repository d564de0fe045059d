"""Secrets that are known by value: above all, what this process's secret variables hold."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, unquote

from hub.capture.secret_names import is_secret, looks_like_path

MASK = "***"
SHORTEST = 6
_UNMISTAKABLE_LENGTH = 12
# A password may hold a slash, but `host:8080/a@b` holds no password.
URL_PASSWORD = re.compile(r"(?<=://)([^/\s:@]*:)([^/\s]*|(?!\d*/)[^\s@]{1,200})(?=@)")
_WORDS_OR_NUMBER = re.compile(r"([A-Z]?[a-z]+|[A-Z]+)([ _-]([A-Z]?[a-z]+|[A-Z]+))*|[\d.,e+-]+")
_SERVER = re.compile(r"\w+://[\w.-]+(:\d+)?/?")


class KnownSecrets:
    """Strikes some values from text, also where a URL or JSON has escaped them."""

    def __init__(self, values: Iterable[str]) -> None:
        forms = {
            form
            for value in values
            for form in (value, quote(value, "", errors="replace"), json.dumps(value)[1:-1])
        }
        self._values = sorted(forms - {"", MASK}, key=len, reverse=True)

    def __bool__(self) -> bool:
        return bool(self._values)

    def strike(self, text: str) -> str:
        for value in self._values:
            if value not in text:
                continue
            if len(value) >= _UNMISTAKABLE_LENGTH:
                text = text.replace(value, MASK)
            else:  # Within a longer word, it is there by chance.
                text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", MASK, text)
        return text


def secrets_in(data: Any, above: str = "") -> Iterator[str]:
    """The texts under secret names in plain data, and the passwords of its URLs."""
    if isinstance(data, dict):
        for key, value in data.items():
            if isinstance(value, str) and is_secret(key, value, above):
                yield value.strip()
            yield from secrets_in(value, key)
    elif isinstance(data, list):
        for item in data:
            yield from secrets_in(item, above)
    elif isinstance(data, str) and "://" in data:
        for _, password in URL_PASSWORD.findall(data):
            yield from (password, unquote(password))


def is_distinctive(value: str) -> bool:
    """Whether text that holds ``value`` must have it from the secret.

    That is not so for `1`, `true`, `postgres`, a server's address, or the path of a key's file.
    """
    if len(value) < _UNMISTAKABLE_LENGTH:
        return len(value) >= SHORTEST and not (
            _WORDS_OR_NUMBER.fullmatch(value) or _is_place(value)
        )
    return not _is_place(value)


def _is_place(value: str) -> bool:
    is_rooted = value.startswith(("/", "~/", "./", "../")) or value[1:3] == ":\\"
    is_path = is_rooted and looks_like_path(value)
    is_path = is_path or (("/" in value or "." in value) and os.path.exists(value))
    return is_path or bool(_SERVER.fullmatch(value))


_latest: tuple[dict[Any, Any], KnownSecrets] = ({}, KnownSecrets(()))


def of_environment() -> KnownSecrets:
    """What the secret variables hold now. Scripts set them at any time, as `load_dotenv` does."""
    global _latest
    # Comparing the dict behind `os.environ` takes a microsecond, and reading it takes a hundred.
    raw = getattr(os.environ, "_data", os.environ)
    if raw != _latest[0]:
        copy = dict(raw)
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in copy.items()}
        values = [*filter(is_distinctive, secrets_in(variables))]
        # Some services put a webhook's secret in the host's name.
        values += (v for n, v in variables.items() if "WEBHOOK" in n and v.startswith("https://"))
        _latest = copy, KnownSecrets(values)
    return _latest[1]
