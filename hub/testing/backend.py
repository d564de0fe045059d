"""What a tracker's tests tell the conformance suite: how to read the backend, and to break it."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar, Literal

import pytest

import hub

Points = Mapping[str, Sequence[tuple[int, float]]]


class Backend:
    """The part of ``TrackerContract`` that a subclass fills in."""

    tracker: ClassVar[str]
    """The installed entry point's name."""
    tolerance: ClassVar[float] = 1e-6
    """Relative; the default admits float32."""
    keeps_non_finite: ClassVar[bool] = True
    """Whether NaN reads back as NaN, and infinity as at least the largest float32."""
    hides_abandoned: ClassVar[bool] = False
    """Whether rows that were delivered and then abandoned by a resume disappear."""
    after_courier_kill: ClassVar[Literal["once", "at least once"] | None] = None
    """How often each point is read back when couriers are killed. ``None`` leaves that untested."""

    def options(self) -> dict[str, Any]:
        """The tracker's options, of JSON's types. The same each time within a test."""
        return {}

    def read_metrics(self, run_id: str) -> Points:
        """For each key as the backend names it, all ``(step, value)`` pairs, repeats included."""
        raise NotImplementedError

    def read_params(self, run_id: str) -> Mapping[str, Any]:
        """The params. Values are compared as text."""
        raise NotImplementedError

    def read_status(self, run_id: str) -> str:
        """``"running"``, ``"finished"``, ``"failed"`` or ``"killed"``."""
        raise NotImplementedError

    def read_times(self, run_id: str, key: str) -> Sequence[float]:
        """The times of a key's points, in seconds since the epoch."""
        raise NotImplementedError

    def read_text(self, run_id: str, key: str) -> Sequence[tuple[int, str]]:
        """A key's ``(step, text)`` pairs."""
        raise NotImplementedError

    def read_images(self, run_id: str, key: str) -> Sequence[tuple[int, bytes]]:
        """A key's steps, each with an image file's contents."""
        raise NotImplementedError

    def read_tables(self, run_id: str, key: str) -> Sequence[Mapping[str, Any]]:
        """All rows that a key shows, oldest first, each as its cells by column.

        Cells are compared as text, numbers by value. Further columns, such as a step, do no harm.
        """
        raise NotImplementedError

    def read_audio(self, run_id: str, key: str) -> Sequence[tuple[int, bytes]]:
        """A key's steps, each with a WAV file's contents."""
        raise NotImplementedError

    def read_video(self, run_id: str, key: str) -> Sequence[tuple[int, bytes]]:
        """A key's steps, each with the contents of an MP4, WebM or GIF file."""
        raise NotImplementedError

    def read_html(self, run_id: str, key: str) -> Sequence[tuple[int, str]]:
        """A key's steps, each with a page that contains the markup that was logged."""
        raise NotImplementedError

    def read_histograms(self, run_id: str, key: str) -> Sequence[tuple[int, float]]:
        """A key's steps, each with the sum of its bins."""
        raise NotImplementedError

    def read_artifact(self, run_id: str, name: str) -> Mapping[str, bytes]:
        """The files of a logged folder, by their paths within it."""
        raise NotImplementedError

    def read_alerts(self, run_id: str) -> Sequence[str]:
        """For each alert, oldest first, a text that contains its title and its text."""
        raise NotImplementedError

    def read_system(self, run_id: str) -> Mapping[str, Sequence[float]]:
        """For each figure of system use as the backend names it, its values in order."""
        raise NotImplementedError

    def read_console(self, run_id: str) -> str:
        """What was printed, on both streams. Lines may have a prefix."""
        raise NotImplementedError

    def read_git(self, run_id: str) -> str:
        """The commit, or a text that contains it."""
        raise NotImplementedError

    def read_diff(self, run_id: str) -> str:
        """The patch, or a text that contains it."""
        raise NotImplementedError

    def read_versions(self, run_id: str) -> str:
        """A text with the packages' names and versions, such as a requirements file."""
        raise NotImplementedError

    def read_traceback(self, run_id: str) -> str:
        """A text that contains the exception's type and message."""
        raise NotImplementedError

    def outage(self) -> AbstractContextManager[object]:
        """While this lasts, the backend is down in a way that passes: hub should keep trying."""
        raise NotImplementedError

    def refusal(self) -> AbstractContextManager[object]:
        """While this lasts, the backend refuses new runs, as for a wrong key: hub should stop."""
        raise NotImplementedError

    @classmethod
    def _overrides(cls, part: str) -> bool:
        return getattr(cls, part) is not getattr(Backend, part)

    def start(self, **arguments: Any) -> hub.Run:
        return hub.init(report_to=self.tracker, options={self.tracker: self.options()}, **arguments)

    def sync(self, *arguments: str | Path, cwd: Path | None = None) -> None:
        command = [sys.executable, "-m", "hub", "sync", *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    def assert_points(self, run_id: str, expected: Points) -> None:
        stored = self.read_metrics(run_id)
        for key, points in expected.items():
            found, wanted = sorted(stored.get(key, ())), sorted(points)
            assert [step for step, _ in found] == [step for step, _ in wanted], key
            values = [value for _, value in wanted]
            assert [value for _, value in found] == pytest.approx(values, rel=self.tolerance), key
