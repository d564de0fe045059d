"""Which metrics to show: those that the user names, or those that people look for first."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from hub.errors import UsageError
from hub.names import matches, suggest

BOOKKEEPING = 3
"""The rank of clocks and counters."""

_LOSS = re.compile(r"loss|perplexity|ppl")
_SCORE = re.compile(
    r"acc|accuracy|auc|auroc|bleu|cer|dice|error|f1|iou|mae|map|miou|mse|precision|r2|recall"
    r"|return|reward|rmse|rouge\w*|score|top\d+|wer"
)
_HELD_OUT = re.compile(r"eval|val|test|dev(?![a-z])")
_COUNTER = re.compile(r"epoch|flos|runtime|second|seconds|step|steps|time")


@lru_cache(maxsize=4096)
def rank(key: str) -> int:
    """0 for a loss, 1 for a score, 2 for what is unknown, and last ``BOOKKEEPING``."""
    if key == "train/train_loss":  # One mean for the whole training, which trainers add at its end.
        return 2
    words = re.split(r"[\W_]+", key.lower())
    for place, kind in enumerate((_LOSS, _SCORE)):
        if any(map(kind.fullmatch, words)):
            return place
    return BOOKKEEPING if any(map(_COUNTER.fullmatch, words)) else 2


def by_interest(keys: Iterable[str]) -> list[str]:
    """A loss and a score lead, so that many of one cannot crowd out the other."""
    ranked = sorted(keys, key=_order)
    firsts = [next((key for key in ranked if rank(key) == place), None) for place in (0, 1)]
    return list(dict.fromkeys([*(key for key in firsts if key is not None), *ranked]))


def select(
    keys: Collection[str], patterns: Sequence[str], *, strict: bool = True, noun: str = "metric"
) -> list[str]:
    """The keys that the patterns name, in their order. Without patterns, all by interest."""
    chosen: list[str] = []
    for pattern in patterns:
        found = [key for key in keys if matches(key, pattern)]
        if strict and not found:
            raise UsageError(_unknown(pattern, keys, noun))
        chosen += found
    return list(dict.fromkeys(chosen)) if patterns else by_interest(keys)


def leading(keys: Sequence[str], most: int | None) -> list[str]:
    """The first of keys that are ``by_interest``, with like beside like."""
    return sorted(keys[:most], key=lambda key: (rank(key), bool(_HELD_OUT.match(key))))


def worth_plotting(moving: list[str], most: int | None, *, everything: bool) -> list[str]:
    """Of keys whose values move. Clocks and counters get a chart only if nothing else does."""
    if not everything:
        moving = [key for key in moving if rank(key) < BOOKKEEPING] or moving
    return leading(moving, most)


def _order(key: str) -> tuple[int, bool]:
    """Of losses, people watch the training's; of scores, the evaluation's."""
    return rank(key), bool(_HELD_OUT.match(key)) != (rank(key) == 1)


def _unknown(pattern: str, keys: Collection[str], noun: str) -> str:
    known = ", ".join(by_interest(keys)[:12]) + ", ..." * (len(keys) > 12)
    return f"No {noun} {pattern!r}.{suggest(pattern, keys)} Logged: {known or 'none'}."
