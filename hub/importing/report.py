"""What became of each run of an import."""

from typing import Literal

from msgspec import Struct

from hub.importing.differences import Verdict


class Imported(Struct, kw_only=True):
    """One run of a place."""

    id: str | None
    """Its hub id. A run that could not even be listed has none."""
    name: str
    outcome: Literal["new", "grown", "unchanged", "hub's own", "failed", "left out"]
    """Under ``dry_run``, ``"grown"`` says only that it would be read again. ``"left out"`` is no
    run, but counts what the place has besides, such as deleted runs."""
    added: dict[str, int] = {}
    """For each kind, how many items were new."""
    left_out: dict[str, int] = {}
    """What has no place in hub, with its count."""
    problems: list[str] = []
    """What could not be read, or could not be delivered."""
    links: dict[str, str] = {}
    notes: list[str] = []
    """What a tracker had no place for, and the like."""
    verdicts: list[Verdict] = []

    @property
    def ok(self) -> bool:
        return not self.problems and all(verdict.ok for verdict in self.verdicts)
