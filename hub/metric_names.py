"""The same metric has the same name under every framework."""

EPOCH = "train/epoch"
SPLIT = r"train(?:ing)?|val(?:id(?:ation)?)?|dev|eval(?:uation)?|test(?:ing)?"
"""The names that scripts give the folders of one training's curves."""
_SECTIONS = {"eval": "eval", "val": "eval", "test": "test"}


def metric_name(key: str, section: str = "train") -> str:
    """``eval_x`` and ``val_x`` are ``eval/x``, and ``test_x`` is ``test/x``.

    Any other key stays if it has a slash, and otherwise goes under ``section``.
    """
    head, _, rest = key.partition("_")
    if rest and head in _SECTIONS:
        return f"{_SECTIONS[head]}/{rest}"
    return key if "/" in key else f"{section}/{key}"
