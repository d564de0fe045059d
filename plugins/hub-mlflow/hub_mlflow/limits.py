"""What MLflow's stores and Azure ML take, and how keys and values are made to fit."""

import re
from dataclasses import dataclass
from functools import lru_cache

from hub.plugins import rename


@dataclass(frozen=True)
class Limits:
    params: int | None = None
    """For a whole run."""
    param_length: int = 6_000
    batch_metrics: int = 1_000
    tags: int | None = None
    tag_key_length: int = 250
    tag_length: int = 5_000


AZURE = Limits(
    params=200, param_length=500, batch_metrics=250, tags=50, tag_key_length=100, tag_length=1_000
)
BATCH_PARAMS = 100


def stated_param_limit(refusal: str) -> int | None:
    """Azure ML's limit differs between workspaces, and a refusal says what it is."""
    match = re.search(r"FieldName=Parameters, Limit=(\d+)", refusal)
    return int(match[1]) if match else None


@lru_cache(maxsize=20_000)
def fit_key(key: str, limit: int = 250) -> str:
    """MLflow wants a normal relative path of word characters. A colon fails on Windows."""
    parts = re.sub(r"[^\w/.\- ]", "_", key).split("/")
    cleaned = "/".join("_" if part in ("", ".", "..") else part for part in parts)
    return rename(key, re.sub(r"\A\.\.", "_.", cleaned), limit)


def fit_value(value: object, limit: int) -> str:
    text = str(value).replace("\0", "\\0")  # PostgreSQL stores no NUL.
    if len(text) <= limit:
        return text
    mark = f"... [cut from {len(text)} characters]"
    return text[: limit - len(mark)] + mark
