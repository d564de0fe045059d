"""Masks secrets in text and in plain data.

What users log as data loses only what is surely a secret, in ``mask_certain``. Whatever describes a
run, such as its config, command line and notes, also loses what merely looks like one.
"""

import contextlib
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from hub.capture.secret_names import ANY_NOUN, is_secret, looks_like_path, looks_random
from hub.capture.secret_values import (
    MASK,
    SHORTEST,
    URL_PASSWORD,
    KnownSecrets,
    is_distinctive,
    of_environment,
    secrets_in,
)
from hub.names import KeepAll, encodable

__all__ = [
    "MASK",
    "LineMasker",
    "Scrubber",
    "could_be",
    "is_secret",
    "mask",
    "mask_arguments",
    "mask_certain",
    "mask_text",
    "unmask",
]

# Each form has a text that it must contain, which is far quicker to look for. Group 1 stays. The
# patterns are compiled at their first use, which `import hub` would otherwise feel.
_CERTAIN = {
    "hf_": r"()\bhf_[A-Za-z0-9]{30,}",
    "gh": r"()\bgh[pousr]_[A-Za-z0-9]{30,}",
    "github_pat_": r"()\bgithub_pat_\w{30,}",
    "glpat-": r"()\bglpat-[\w.-]{20,}",
    "wandb_v1_": r"()\bwandb_v1_\w{30,}",
    "sk-": r"()\bsk-(?=(?:proj|ant|svcacct)-[\w-]{0,60}[A-Z]|[\w-]{0,40}[^\W_]{20})[\w-]{32,}",
    "xox": r"()\bxox[abprs]-\d[\w-]{20,}",
    "AKIA": r"()\bAKIA[A-Z0-9]{16}\b",
    "AIza": r"()\bAIza[\w-]{35}",
    "dapi": r"()\bdapi[0-9a-f]{32}",
    "eyJ": r"()(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
    "PRIVATE KEY-": r"(-BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?:[\w+/=\s\\:,]|-(?!-)){40,}",
    "hooks": r"(hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/)[\w/-]{20,}",
    "webhookb2": r"(webhook\.office\.com/webhookb2/)[\w@/-]{20,}",
    "/bot": r"(api\.telegram\.org/bot)\d+:[\w-]{20,}",
    # Not the `user:password@host` of an example.
    "://": r"""(://[\w.%+-]*:)(?!(?i:\w*(?:pass|password|pwd|secret))@)[^/\s"'<>{}$,]+(?=@[\w[])""",
}
_WORDS_AS_X = bytes(ord("x" if 32 < byte < 127 else " ") for byte in range(256))
_DIGITS_AS_0 = bytes.maketrans(b"123456789", b"0" * 9)
_HINTS = (*ANY_NOUN.pattern.split("|"), "sig", "code=", "://", "-u", "login ")
"""Beyond what is certain, ``mask_text`` changes only a text with one of these, in any case."""
_LIKELY = (
    r"(https?://)[\w.-]{20,}(?=@)",
    r"\b(Bearer )(?![a-z]{1,15}\b(?![.~+/=-]\w))[\w.~+/=-]{6,}",
    r"""(?i)\b(Authorization["']?[:=] ?["']?(?:Basic|Bearer|Token|Api-?Key) )[\w.~+/=-]+""",
    r"""((?<!\S)(?:-u|--user)[ =]["']?[\w.@-]+:)(?!\d+\b)[^\s"']+""",
    r"\b(wandb login (?:--\w+ )*)[\w-]{30,}",
)
_NAME = r"(?<![\w.-])(?P<name>[\w.-]{1,100})"
_BEFORE_VALUE = (
    rf"""{_NAME}(?:["']\]?)?(?:[ \t]*(?:=>|:=|=(?!=))[ \t]*|(?<=["'])\s*:\s*|:[ \t]+)""",
    r"(?<!\S)(?P<name>--?[A-Za-z][\w.-]{0,100})\s+(?!--)",
    rf"""(?i)\b(?:name|key)["']?: *["']?{_NAME}["']?,?\s+["']?value["']?: *""",
)
_VALUE = r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|["']?[^\s&;,"'}]+)"""
_LABEL = re.compile(r"(?i)(parameter)?(name|key)")
_LABELLED = re.compile(r"(?i)(parameter)?value")
"""As in `{"name": "HF_TOKEN", "value": ...}`."""
_ALSO_COLUMNS = ("token", "cookie", "cookies", "auth", "pass")
_SIGNATURES = ("sig", "signature", "x-amz-signature", "x-goog-signature")


def mask_certain(text: str) -> str:
    """Mask what secret variables hold, URL passwords, and keys in their issuer's own form."""
    if len(text) < SHORTEST:
        return text
    text = of_environment().strike(text)
    # This runs in `log`. Prose has no word as long as a key, which one pass over it shows.
    if "@" in text or b"x" * 20 in text.encode(errors="replace").translate(_WORDS_AS_X):
        for marker, pattern in _CERTAIN.items():
            if marker in text:
                text = re.sub(pattern, rf"\1{MASK}", text)
    return text


def mask_text(text: str) -> str:
    """Mask what secret variables hold, secrets in URLs, and those after a flag or ``name=``."""
    text = mask_certain(text)
    if not re.search(r"[:=]|(?<!\S)-|Bearer |login ", text):
        return text
    for pattern in (URL_PASSWORD, *_LIKELY):
        text = re.sub(pattern, rf"\1{MASK}", text)
    for pattern in _BEFORE_VALUE:
        pieces, done = [], 0
        for match in re.finditer(pattern, text):
            # Only so much is judged: a text of a million `a=` would take its square.
            found = re.compile(_VALUE).match(text, match.end(), match.end() + 300)
            if match.start() >= done and found and _introduces_secret(match, found[0].strip("\"'")):
                whole = re.compile(_VALUE).match(text, match.end()) or found
                pieces += [text[done : match.end()], MASK]
                done = whole.end()
        text = "".join([*pieces, text[done:]])
    return text


def _introduces_secret(match: re.Match[str], value: str) -> bool:
    name, before = match["name"], match.string[max(0, match.start() - 2) : match.start()]
    if name.lower() in _SIGNATURES:
        return name == "sig" or before.endswith(("?", "&")) or "-" in name
    if before.endswith(("?", "&")) and name.lower() in ("key", "code"):
        return looks_random(value) if name.lower() == "code" else not looks_like_path(value)
    in_sentence = re.fullmatch(r"\w ", before) and match[0].startswith(f"{name}: ")
    if in_sentence and name.isalpha() and value.rstrip(".!?").isalpha():
        return name.lower().startswith("pass") and is_secret(name, value)  # "the next token: a"
    return value not in ("True", "False", "None", "true", "false", "null") and is_secret(
        name, value
    )


def mask_arguments(arguments: Iterable[str]) -> list[str]:
    """Mask a command line."""
    masked: list[str] = mask(list(arguments))
    return masked


def mask(data: Any) -> Any:
    """A copy of plain data with its secrets masked, at any depth and wherever they are repeated."""
    return _mask(data, "", KnownSecrets(filter(is_distinctive, secrets_in(data))))


def _mask(data: Any, above: str, known: KnownSecrets) -> Any:
    if isinstance(data, str):
        return mask_text(known.strike(data))
    if isinstance(data, dict):
        table = KeepAll(reserved=data)
        label = next((value for key, value in data.items() if _LABEL.fullmatch(key)), None)
        for key, value in data.items():
            name = label if isinstance(label, str) and _LABELLED.fullmatch(key) else key
            hidden = is_secret(name, value, above)
            table[_mask(key, "", known)] = MASK if hidden else _mask(value, key, known)
        return dict(table)
    if not isinstance(data, list | tuple):
        return data
    # Two names of columns make no pair: `["cookie", "country"]`.
    if _is_secret_pair(data) and not re.fullmatch(r"[A-Za-z][a-z_]*", str(data[1])):
        return [data[0], MASK]
    items: list[Any] = []
    flag = ""
    for item in data:
        if isinstance(item, str):
            items.append(_mask_argument(flag, known.strike(item)))
        elif _is_secret_pair(item) and item[0].lower() not in _ALSO_COLUMNS:
            items.append([item[0], MASK])
        else:
            is_value = flag and isinstance(item, int) and is_secret(flag, item)
            items.append(MASK if is_value else _mask(item, above, known))
        flag = item if isinstance(item, str) and re.fullmatch(r"--?[\w.-]+", item) else ""
    return items


def _is_secret_pair(data: Any) -> bool:
    is_pair = isinstance(data, list | tuple) and len(data) == 2 and isinstance(data[0], str)
    return is_pair and bool(re.fullmatch(r"\w[\w-]*", data[0])) and is_secret(*data)


def _mask_argument(flag: str, item: str) -> str:
    """On a command line, a secret is a whole item, spaces and all."""
    if flag and not item.startswith("--") and is_secret(flag, item):
        return MASK
    if flag in ("-u", "--user"):
        return mask_text(f"{flag} {item}").removeprefix(f"{flag} ")
    name, equals, value = item.partition("=")
    if equals and re.fullmatch(r"[\w.+~-]+", name) and is_secret(name, value):
        return f"{mask_text(name)}={MASK}"
    return mask_text(item)


class LineMasker:
    """``mask_text`` for a stream of whole lines, at a cost that suits every ``print``."""

    _MOST_FORMS = 2_000

    def __init__(self) -> None:
        self._harmless: set[bytes] = set()
        """Lines with their digits as zeros. A training prints the same few over and over."""
        self._in_key = False

    def __call__(self, text: str) -> str:
        text = mask_certain(self._without_key(text))
        forms = text.encode().translate(_DIGITS_AS_0).split(b"\n")
        if self._harmless.issuperset(forms):
            return text
        lower = text.lower()
        if not (hints := [hint for hint in _HINTS if hint in lower]):
            return text
        if len(self._harmless) > self._MOST_FORMS:
            self._harmless.clear()
        lines = text.split("\n")
        for index, (line, form) in enumerate(zip(lines, forms, strict=True)):
            if form not in self._harmless and any(map(line.lower().__contains__, hints)):
                lines[index] = mask_text(line)
            if lines[index] == line and len(form) < 2_000:
                self._harmless.add(form)
        return "\n".join(lines)

    def _without_key(self, text: str) -> str:
        """A private key may be printed line by line."""
        if self._in_key:
            body = re.match(r"(?:[\w+/=]+\n)*", text)
            assert body is not None
            if not (text := text[body.end() :]):
                return f"{MASK}\n"
            text = f"{MASK}\n" * bool(body[0]) + text
        _, begins, rest = text.rpartition("-BEGIN ")
        self._in_key = bool(begins and re.fullmatch(r"[A-Z ]*PRIVATE KEY-+\n[\w+/=\n]*", rest))
        return text


class Scrubber:
    """Strikes a tracker's secrets from what it says and prints, which is shown and saved."""

    def __init__(self, settings: Any) -> None:
        secrets = list(secrets_in(settings))
        self._all = KnownSecrets(secrets)
        self._distinctive = KnownSecrets(filter(is_distinctive, secrets))

    def __call__(self, text: str) -> str:
        return mask_text(self._all.strike(encodable(text)))

    def finds_secret(self, text: str) -> bool:
        """Whether there surely is one."""
        return mask_certain(self._distinctive.strike(text)) != text

    def clean_file(self, path: Path) -> None:
        """For a log that native code or an SDK's child process has written to."""
        with contextlib.suppress(OSError), open(path, "r+b") as file:
            if self.finds_secret(text := file.read().decode(errors="replace")):
                file.seek(0)
                file.truncate(file.write(self(text).encode()))


def could_be(masked: str, text: str) -> bool:
    """Whether masking ``text`` can have given ``masked``, in any environment or release."""
    pattern = "*".join(re.sub(r"[*?[]", r"[\g<0>]", part) for part in masked.split(MASK))
    no_part_more = all(text.count(separator) == masked.count(separator) for separator in "& ")
    return mask_text(text) == masked or (no_part_more and fnmatchcase(text, pattern))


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
        if saved == MASK or (isinstance(fresh, str) and could_be(saved, fresh)):
            return fresh
        # Clients fall back on their own variables only if the URL has no user either.
        return re.sub(rf"(?<=://)([^/\s:@]*:)?{re.escape(MASK)}@", "", saved)
    return saved
