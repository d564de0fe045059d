"""What a source's tests tell the conformance suite: how to fill the backend, and to harm it."""

from collections.abc import Collection
from typing import Any, ClassVar

import hub
from hub.testing.samples import Sample


class Store:
    """The part of ``SourceContract`` that a subclass fills in. It writes without hub."""

    source: ClassVar[str]
    """The installed entry point's name."""
    keeps: ClassVar[Collection[str]] = ("name", "times", "params", "status")
    """What comes back besides steps and values. There are also ``project``, ``tags``, ``text``,
    ``image``, ``histogram``, ``table``, ``audio``, ``video``, ``html`` and ``artifact``."""
    folder: ClassVar[str | None] = "store"
    """Holds all of the backend's files, within the working folder. ``None`` for a service."""
    recognises: ClassVar[bool] = True
    """Whether ``place`` needs no ``--from``."""
    survives_a_move: ClassVar[bool] = True
    """Whether a run is known again once ``folder`` has moved."""
    knows_hub_runs: ClassVar[bool] = True
    """Whether it gives the ``hub_id`` of a run that the tracker of its name wrote."""
    sdk: ClassVar[str | None] = None
    """The module that loading the source, and recognising a place, must not import."""

    def place(self) -> str:
        """What a user gives to ``hub import``, from the present working folder."""
        return str(self.folder)

    def options(self) -> dict[str, Any]:
        """The source's options."""
        return {}

    def write_run(self, run: Sample) -> None:
        """Add a run to ``place`` with the backend's own SDK, and leave no file open."""
        raise NotImplementedError

    def grow_run(self, run: Sample, rows: list[hub.Metrics]) -> None:
        """Add later rows to a run that was written."""
        raise NotImplementedError

    def cut_run(self, run: Sample) -> None:
        """End the run's file within the record of one of its later rows, as a full disk would."""
        raise NotImplementedError

    def tracker_options(self) -> dict[str, Any]:
        """Options with which the tracker of the source's name writes to ``place``."""
        raise NotImplementedError

    def delete_point(self, run_id: str, key: str, step: int) -> None:
        """Remove one value from what the tracker made of a hub run, and nothing else."""
        raise NotImplementedError

    @classmethod
    def _overrides(cls, part: str) -> bool:
        return getattr(cls, part) is not getattr(Store, part)

    def import_runs(self, **arguments: Any) -> list[hub.Imported]:
        """In the order in which the runs began."""
        return hub.import_runs(
            self.place(), source=self.source, source_options=self.options(), **arguments
        )
