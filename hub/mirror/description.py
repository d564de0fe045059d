"""What a plugin says of a run that the script has started in its SDK."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(kw_only=True, eq=False)
class Description:
    """The tracker's name, and the arguments of ``Mirror.start`` that outlast the call."""

    tracker: str
    store: str | None
    options: dict[str, Any]
    id: str | None
    project: str | None
    name: str | None
    group: str | None
    tags: list[str]
    notes: str | None
    shares: bool
    reads: tuple[str, ...]
    default_name: str | None = None
    """For a hub run that is opened for this one, unless another SDK's run has a name."""
    from_step: int | None = None
    """If ``id`` is resumed, its later steps were abandoned."""
    before_end: Callable[[], object] | None = None
    on_sharing: Callable[[], object] | None = None

    def lacks(self, other: "Description") -> bool:
        """Whether only hub can bring the other's data to this one's backend."""
        return other.tracker != self.tracker and other.tracker not in self.reads
