"""hub's names, made fit for W&B. What W&B takes as it is stays unchanged."""

import re
from functools import lru_cache

from hub.plugins import rename

STEP = "hub/step"
"""The x-axis. W&B's own ``_step`` only counts rows, since it drops a step that goes back."""
USERS_STEP = "hub/wandb_step"
"""In a run that the user opened, the ``step=`` of the user's own ``wandb.log`` calls."""
HUB_ID = "_hub_id"
"""In the summary of a run whose id in W&B is another."""

SDKS_KEYS = frozenset({"_step", "_timestamp", "_runtime", "_wandb"})
"""What the SDK adds to rows and summaries by itself."""

NOT_IN_ID = ":;,#?/\\'"
NOT_IN_PROJECT = "/\\#?%:"
PROJECT_LENGTH = 128

_RESERVED = re.compile(rf"_(step|timestamp|runtime|wandb|hub_marks?|hub_id)\Z|{STEP}\Z")


def run_id(hub_id: str) -> str:
    return rename(hub_id, _plain(hub_id), 64)


def project(name: str) -> str:
    return rename(name, re.sub(f"[{re.escape(NOT_IN_PROJECT)}]", "_", name), PROJECT_LENGTH)


def tag(name: str) -> str:
    return rename(name, name, 64)


def metric(key: str) -> str:
    """In a metric's definition, a star is a wildcard."""
    return rename(key, _unreserved(key).replace("*", "_"))


def media(key: str) -> str:
    """The key becomes part of a file's path."""
    cleaned = re.sub(r'[\\:*?"<>|\x00-\x1f]', "_", _unreserved(key))
    return rename(key, cleaned, 200 if key.isascii() else 50)


def param(key: str) -> str:
    """The SDK would strip the dashes, and so merge ``--lr`` with ``lr``."""
    return rename(key, _unreserved(key.strip("-")))


def artifact(name: str) -> str:
    return rename(name, _plain(name), 128)


def artifact_type(kind: str) -> str:
    reserved = kind in ("job", "run_table", "code") or kind.startswith("wandb-")
    return rename(kind, f"user-{kind}" if reserved else kind, 128)


def alias(name: str) -> str:
    """``v3`` is how W&B names a version."""
    return rename(name, re.sub(r"[:/]|\A(?=v\d+\Z)", "_", name), 128)


@lru_cache(maxsize=20_000)
def restored(name: str) -> str:
    """The name that hub has cleaned, if its digest confirms a guess. Otherwise ``name``."""
    if not (found := re.fullmatch(r"(?s)(.{1,1000})(--[0-9a-f]{8})", name)):
        return name
    stem = found[1]
    guesses = ["", stem, stem[1:], f"-{stem}", f"--{stem}", re.sub(r"\Auser[/-]", "", stem)]
    places = [at for at, letter in enumerate(stem) if letter == "_"][:8]
    for letter in '*/:?"<>|\\ ':
        guesses += [stem.replace("_", letter), *(stem[:n] + letter + stem[n + 1 :] for n in places)]
    return next((guess for guess in guesses if rename(guess, "").endswith(found[2])), name)


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]|\A\.", "_", text)


def _unreserved(key: str) -> str:
    return f"user/{key}" if _RESERVED.match(key) else key
