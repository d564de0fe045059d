"""``trainer_state.json``, of transformers and PaddleNLP. Each holds the history up to its step."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from msgspec import Struct

from hub import limits
from hub.errors import SourceError
from hub.events import Params, Status
from hub.hookspecs.source import Damage, LeftOut, Restart, SourceItem
from hub.importing.files.rows import row_items
from hub.importing.files.text import parse_json, too_deep
from hub.importing.untrusted import read_within
from hub.metric_names import EPOCH, metric_name

NAME = "trainer_state.json"
_CHECKPOINT = re.compile(r"(tmp-)?checkpoint-\d+")
_HISTORY = re.compile(r'"log_history"\s*:\s*\[\s*')
_BETWEEN = re.compile(r"\s*,\s*")
_HEAD_BYTES = 2**16
_PARAMS = (
    *("max_steps", "num_train_epochs", "train_batch_size", "logging_steps", "eval_steps"),
    *("save_steps", "best_metric", "best_global_step", "best_model_checkpoint"),
)
_COUNTERS = ("step", "global_step")
_SAVED_AS = "hub"


class State(Struct):
    """One file. Of one that is not ``whole``, only the start of the history is known."""

    fields: dict[str, Any]
    history: list[dict[str, Any]]
    whole: bool

    @classmethod
    def read(cls, path: Path, most: int | None = None) -> "State":
        if path.stat().st_size > limits.STATE_BYTES:
            raise SourceError(f"it is over the limit of {limits.STATE_BYTES >> 20} MiB")
        with path.open("rb") as file:
            text = file.read(most).decode("utf-8-sig", "replace")
        try:
            fields, whole = parse_json(text), True
        except ValueError:
            fields, whole = {"log_history": list(_whole_entries(text))}, False
        if not isinstance(fields, dict) or not isinstance(fields.get("log_history"), list):
            raise SourceError("it has no log_history")
        entries = fields.pop("log_history")
        history = [e for e in entries if isinstance(e, dict) and type(e.get("step")) is int]
        return cls(fields, history, whole and len(history) == len(entries))

    @property
    def status(self) -> Status:
        """A checkpoint short of the last step is all that is known of a training that went on."""
        step, last = self.fields.get("global_step"), self.fields.get("max_steps")
        at_the_end = isinstance(step, int) and isinstance(last, int) and step >= last
        stopped = self._at("stateful_callbacks", "TrainerControl", "args", "should_training_stop")
        closed = any("train_runtime" in entry and entry["step"] == step for entry in self.history)
        return "finished" if at_the_end or stopped or closed else "killed"

    @property
    def hub_id(self) -> str | None:
        """Where each of hub's two adapters leaves it."""
        ids = (self._at(field, _SAVED_AS, "id") for field in ("stateful_callbacks", "trial_params"))
        return next((id for id in ids if isinstance(id, str)), None)

    def params(self) -> dict[str, Any]:
        trial = self._at("trial_params")
        params = {name: self.fields[name] for name in _PARAMS if self._at(name) is not None}
        return params | {k: v for k, v in _as_dict(trial).items() if k != _SAVED_AS}

    def _at(self, *keys: str) -> Any:
        value: Any = self.fields
        for key in keys:
            value = _as_dict(value).get(key)
        return value


def output_folder(path: Path) -> Path:
    return path.parent.parent if _CHECKPOINT.fullmatch(path.parent.name) else path.parent


def first_entry(path: Path) -> str | None:
    """What tells the trainings apart that one output folder has seen."""
    history = State.read(path, _HEAD_BYTES).history
    if not history:
        if not (state := State.read(path)).history and not state.whole:
            raise SourceError("it is cut off, or no JSON")
        history = state.history
    return json.dumps(history[0], sort_keys=True) if history else None


def read_states(paths: Sequence[Path]) -> Iterator[SourceItem]:
    """Those of one training, oldest first. One that departs from an older one was resumed."""
    history: list[dict[str, Any]] = []
    latest: tuple[State, Path] | None = None
    for path in paths:
        state = State.read(path)
        if not state.whole:
            yield Damage(f"{path} is damaged; {len(state.history):,} entries of it are whole.")
        pairs = zip(history, state.history, strict=False)
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if state.whole and (shared < len(state.history) or shared == len(history) or not latest):
            latest = state, path
        if shared == len(state.history):
            continue
        if shared and history[-1]["step"] > (step := history[shared - 1]["step"]):
            yield Restart(step, 0)
        history = state.history
        for entry in history[shared:]:
            yield from row_items(entry["step"], 0, _named(entry))
    if latest:
        yield from _params(*latest)


def _named(entry: dict[str, Any]) -> dict[str, Any]:
    named = {metric_name(key): value for key, value in entry.items() if key not in _COUNTERS}
    if (epoch := named.pop("train/progress_or_epoch", None)) is not None:  # PaddleNLP's.
        named.setdefault(EPOCH, epoch)
    return named


def _params(state: State, path: Path) -> Iterator[SourceItem]:
    config = {}
    if (path.parent / "config.json").exists():
        try:
            config = _as_dict(parse_json(read_within(path.parent, "config.json").decode()))
        except (ValueError, OSError, SourceError) as error:
            yield Damage(f"The config.json beside {path} cannot be read: {error}")
    yield Params(time=0, values=config | state.params())
    if (path.parent / "training_args.bin").exists():
        yield LeftOut("files of pickled training arguments")


def _whole_entries(text: str) -> Iterator[Any]:
    decoder, found = json.JSONDecoder(), _HISTORY.search(text)
    try:
        with contextlib.suppress(ValueError):
            while found:
                entry, end = decoder.raw_decode(text, found.end())
                yield entry
                found = _BETWEEN.match(text, end)
    except RecursionError:
        raise too_deep() from None


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
