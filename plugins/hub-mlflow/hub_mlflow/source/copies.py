"""What the tracker makes of a hub run, for ``hub verify``."""

import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import hub
from hub.plugins import file_name
from hub_mlflow import captured
from hub_mlflow.limits import fit_key, fit_value
from hub_mlflow.media import chart_key, folder_of
from hub_mlflow.params import versions_of
from hub_mlflow.settings import Settings
from hub_mlflow.source.files import OutOfReachError
from hub_mlflow.source.reading import Reading
from hub_mlflow.source.rows import number, take_system

_IN_STORE = ("metrics", "params", "system", "git")
_IN_FILES = (
    *("text", "image", "table", "audio", "video", "html", "artifact"),
    *("console", "diff", "versions", "traceback"),
)


class Changes:
    """Says how each of a run's events reads back, by the tracker's own rules."""

    def __init__(self, reading: Reading, run: hub.RunInfo, settings: Settings) -> None:
        self._reading, self._settings = reading, settings
        self._image_keys: dict[str, str] = {}
        self._last_git: hub.Git | None = None
        images: Counter[tuple[str, int]] = Counter()
        for event in hub.read_run(Path(run.dir)).events(abandoned=True):
            if isinstance(event, hub.Image):
                images[event.key, event.step] += 1
                name = chart_key(event.key, images[event.key, event.step])
                self._image_keys.setdefault(name, chart_key(event.key, 1))
            elif isinstance(event, hub.Git):
                self._last_git = event
        reading.image_keys = self._image_keys
        try:
            self._top = set(reading.files.top)
        except OutOfReachError:
            self._top, reading.with_files = set(), False

    def copy(self) -> hub.Copy:
        is_borrowed = self._settings.run_id is not None
        return hub.Copy(
            run=self._reading.source_run(),
            kinds=_IN_STORE + _IN_FILES * self._reading.with_files,
            key=self._key,
            number=number,
            events=self._events,
            params=self._lacking_params,
            time_error=None if is_borrowed else 0.001,
            statuses=None if self._settings.leave_open else {},
            merges_repeats=("text",),
            ticks_per_second=1000,
            shared=is_borrowed,
        )

    def _key(self, kind: str, key: str) -> str:
        if kind == "image":
            return self._image_keys.get(name := chart_key(key, 1), name)
        if kind == "artifact":
            return key if key in self._top else file_name(key)
        if kind in ("text", "table", "audio", "video", "html"):
            return folder_of(kind, key).removeprefix(f"{kind}/")
        return fit_key(key) if kind == "metrics" else key

    def _events(self, event: Any) -> Iterator[Any]:
        if isinstance(event, hub.Metrics):
            values = dict(event.values)
            yield from self._sample(event.time, take_system(values))
            yield replace(event, values=values)
        elif isinstance(event, hub.System):
            if not self._settings.monitored:
                figures = {k: v for k, v in event.values.items() if not captured.is_rate(k)}
                sent = captured.system_metrics(
                    replace(event, values=figures), {}, self._settings.node_id
                )
                yield from self._sample(event.time, take_system(sent))
        elif isinstance(event, hub.Console):
            yield from captured.from_console(event.text, event.time)
        elif isinstance(event, hub.Versions):
            yield captured.from_requirements(captured.requirements(event).decode(), event.time)
        elif isinstance(event, hub.Traceback):
            yield captured.from_traceback(event.text, event.time, event.rank)
        elif isinstance(event, hub.Git):
            # Each attempt writes over the tags of the one before.
            if self._last_git and event.time == self._last_git.time:
                yield captured.from_git_tags(self._reading.run.tags | captured.git_tags(event))
        else:
            yield event

    def _sample(self, time: float, values: dict[str, float]) -> Iterator[hub.System]:
        if values:
            yield hub.System(time=int(time * 1000) / 1000, values=values)

    def _lacking_params(self, values: dict[str, Any]) -> dict[str, Any]:
        """Those that no version of their param holds whole. The config's file must have them.

        A param that went back to an earlier value is not stored again, so the last version alone
        would not tell.
        """
        stored, lacking = self._reading.store.params(self._reading.run), {}
        length = self._settings.limits().param_length
        for key, value in values.items():
            names = versions_of(key)
            held = [stored[name] for name in itertools.takewhile(stored.__contains__, names)]
            is_cut = len(str(value)) > length and self._reading.with_files
            if is_cut or fit_value(value, length) not in held:
                lacking[key] = value
        return lacking
