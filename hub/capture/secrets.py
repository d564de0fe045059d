"""Finds secrets by the name of their key or flag, and in URLs, and masks them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from hub.names import encodable

MASK = "***"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SECRET_ENDING = re.compile(
    r"(password|passwd|passphrase|secret|credential|authorization|apikey|accesskey|secretkey"
    r"|privatekey|authtoken|accesstoken|apitoken|connectionstring)s?\Z"
)
_SECRET_LAST_WORDS = _words("pwd auth bearer cookie webhook")
_KEY_OWNERS = _words(
    "api access secret private account auth license licence encryption signing client service"
    " app master subscription ssh sas aws s3 azure gcp wandb comet hf hub openai anthropic"
    " kaggle github gemini mistral cohere together openrouter deepseek neptune clearml"
)
_PASS_OWNERS = _words("db database sql mysql postgres pg redis mongo smtp ftp proxy user admin")
# Any other `*_token` is taken for a credential: a masked word costs less than a leaked key.
_VOCABULARY_TOKENS = _words(
    "bos eos unk pad sep cls mask eod eot eoi boi sos start end stop begin special prefix suffix"
    " middle image video audio vision blank delimiter placeholder per first last next max min"
    " padding unknown class instance think"
)
_SPECIAL_TOKEN = re.compile(r"<.*>|\[.*\]|-?\d{1,6}", re.DOTALL)
_WORD = re.compile(r"[Ss]3|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

# A password may hold a slash, but `host:8080/a@b` holds no password.
_URL_PASSWORD = re.compile(r"(?<=://)([^/\s:@]*:)([^/\s]*|(?!\d*/)[^\s@]{1,200})(?=@)")
_URL_TOKEN = re.compile(r"(https?://)[\w.-]{20,}(?=@)")
_BEARER = re.compile(r"\b(Bearer |Authorization: Basic )[\w.~+/=-]{6,}")
_VALUE = r"""(?P<value>"[^"]*"|'[^']*'|[^\s&;,"'}]+)"""
_ASSIGNMENT = re.compile(r"""(?<![\w.-])(?P<name>[\w.-]{1,100})(?:=|["']\s*:\s*|(?<! token): +)""")
_FLAG = re.compile(r"(?<!\S)(?P<name>--?[A-Za-z][\w.-]{0,100})\s+(?!--)")
_VALUE_AFTER = re.compile(_VALUE)
_WELL_KNOWN = re.compile(r"\b(?:hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|sk-[\w-]{32,})")


def is_secret(key: str, value: object) -> bool:
    """Whether ``value`` should be hidden, going by the name that it has."""
    if value is None or isinstance(value, bool) or (isinstance(value, str) and not value):
        return False
    words = [word.lower() for word in _WORD.findall(key[-200:])]
    if not words:
        return False
    if words[0] == "token" and len(words) == 2 and words[1] in _KEY_OWNERS:
        words.reverse()
    last, before = words[-1], words[-2] if len(words) > 1 else ""
    if last == "token":
        is_text = isinstance(value, str | bytes) and not _SPECIAL_TOKEN.fullmatch(str(value))
        return is_text and before not in _VOCABULARY_TOKENS
    if last in ("key", "keys") or words[-2:] in (["key", "id"], ["key", "base"]):
        return not _KEY_OWNERS.isdisjoint(words[-3:-1])
    if last == "pass":
        return before in _PASS_OWNERS
    return last in _SECRET_LAST_WORDS or bool(_SECRET_ENDING.search(before + last))


def mask_text(text: str) -> str:
    """Mask URL passwords, and what follows ``--flag``, ``name=`` or ``"name":`` of a secret."""
    text = _WELL_KNOWN.sub(MASK, text)
    for pattern in (_URL_PASSWORD, _URL_TOKEN, _BEARER):
        text = pattern.sub(rf"\1{MASK}", text)
    for pattern in (_ASSIGNMENT, _FLAG):
        pieces, done = [], 0
        for match in pattern.finditer(text):
            name = match["name"]
            if match.start() < done or not (_is_signature(name) or is_secret(name, "?")):
                continue
            found = _VALUE_AFTER.match(text, match.end())
            if found and (_is_signature(name) or is_secret(name, found[0].strip("\"'"))):
                pieces += [text[done : found.start()], MASK]
                done = found.end()
        text = "".join([*pieces, text[done:]])
    return text


def _is_signature(name: str) -> bool:
    """The parameter that makes a signed URL a credential."""
    return name.lower() in ("sig", "x-amz-signature", "x-goog-signature")


def mask_arguments(arguments: Iterable[Any]) -> list[Any]:
    """Mask a command line, where a secret may be the item after its flag."""
    masked: list[Any] = []
    flag = ""
    for item in arguments:
        if not isinstance(item, str):
            masked.append(mask(item))
            flag = ""
            continue
        name, equals, value = item.partition("=")
        if flag and not item.startswith("--") and is_secret(flag, item):
            masked.append(MASK)
        elif equals and name.split() == [name] and is_secret(name, value):
            masked.append(f"{mask_text(name)}={MASK}")
        else:
            masked.append(mask_text(item))
        flag = item if item.startswith("-") and not equals else ""
    return masked


def mask(data: Any, above: str = "") -> Any:
    """A copy of plain data with its secrets masked, at any depth.

    A key is judged alone and with those ``above`` it: ``wandb/key`` is a secret, ``key`` is none.
    """
    if isinstance(data, dict):
        return {
            key: MASK
            if is_secret(key, value) or is_secret(f"{above}/{key}", value)
            else mask(value, f"{above}/{key}"[-200:])
            for key, value in data.items()
        }
    if isinstance(data, list | tuple):
        is_pair = len(data) == 2 and isinstance(data[0], str) and data[0].isidentifier()
        return [data[0], MASK] if is_pair and is_secret(*data) else mask_arguments(data)
    return mask_text(data) if isinstance(data, str) else data


class Scrubber:
    """Strikes a tracker's secrets from its error messages, which are shown and saved."""

    def __init__(self, settings: Any) -> None:
        self._secrets = sorted(set(_secrets_in(settings)), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return mask_text(encodable(text))


def _secrets_in(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        for key, value in data.items():
            if isinstance(value, str) and is_secret(key, value):
                yield value
            else:
                yield from _secrets_in(value)
    elif isinstance(data, str):
        yield from (match[2] for match in _URL_PASSWORD.finditer(data) if match[2])


def unmask(saved: Any, fresh: Any) -> Any:
    """Saved settings with each mask filled from ``fresh``, or else left out."""
    if isinstance(saved, dict):
        fresh = fresh if isinstance(fresh, dict) else {}
        return {
            key: unmask(value, fresh.get(key))
            for key, value in saved.items()
            if value != MASK or fresh.get(key) is not None
        }
    if isinstance(saved, str) and MASK in saved:
        if saved == MASK or (isinstance(fresh, str) and mask_text(fresh) == saved):
            return fresh
        # Clients fall back on their own variables only if the URL has no user either.
        return re.sub(rf"(?<=://)([^/\s:@]*:)?{re.escape(MASK)}@", "", saved)
    return saved
