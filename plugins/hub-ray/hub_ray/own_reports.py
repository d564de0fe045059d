"""Foresees whether a trial will report to Ray itself.

Its scheduler then waits for a metric that hub's reports may lack, and Tune ends the whole search
at the first report without it. So noticing the trial's first report would be too late.
"""

import dis
import inspect
import itertools
import sys
import traceback
from collections.abc import Iterator
from types import CodeType, FrameType

_RAYS_CALLBACKS = (
    "ray.train.tensorflow.keras",
    "ray.tune.integration.lightgbm",
    "ray.tune.integration.pytorch_lightning",
    "ray.tune.integration.xgboost",
)
"""Modules that hold nothing but callbacks that report."""


def in_hyperparameter_search() -> bool:
    """Whether the trial is one of transformers' own, which report each evaluation themselves."""
    return any(frame.f_code.co_qualname.startswith("run_hp_search_ray.") for frame in _callers())


def will_report() -> bool:
    """Whether a function that is now running names Ray's ``report``, or a callback will call it."""
    if any(name in sys.modules for name in _RAYS_CALLBACKS):
        return True
    return any(_names_report(frame) or _yields_results(frame) for frame in _callers())


def _callers() -> Iterator[FrameType]:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return (frame for frame in frames if _package(frame) not in ("ray", "hub", "hub_ray"))


def _names_report(frame: FrameType) -> bool:
    """As ``tune.report``, ``train.report`` or ``session.report``, or imported from there."""
    code = frame.f_code
    if "report" not in (*code.co_names, *code.co_freevars):
        return False
    bound = frame.f_locals.get("report", frame.f_globals.get("report"))
    if str(getattr(bound, "__module__", "")).startswith("ray."):
        return True
    return any(
        name == "report" and owner in ("tune", "train", "session")
        for owner, name in itertools.pairwise(_names(code))
    )


def _yields_results(frame: FrameType) -> bool:
    """Tune reports whatever a trial's function yields."""
    is_generator = bool(frame.f_code.co_flags & inspect.CO_GENERATOR)
    return is_generator and frame.f_back is not None and _package(frame.f_back) == "ray"


def _names(code: CodeType) -> Iterator[str]:
    return (each.argval for each in dis.get_instructions(code) if isinstance(each.argval, str))


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
