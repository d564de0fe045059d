"""What the contracts of trackers and of sources share."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pytest

from hub.testing import fixtures


class Suite:
    """Gives each test a sandbox, and leaves out those that a subclass has not provided for."""

    _needs: ClassVar[Mapping[str, Sequence[str]]] = {}
    """The tests that are left out unless one of these parts is overridden."""

    @pytest.fixture(autouse=True)
    def hub_sandbox(
        self,
        tmp_path: Path,
        tmp_path_factory: pytest.TempPathFactory,
        monkeypatch: pytest.MonkeyPatch,
    ) -> Iterator[Path]:
        yield from fixtures.sandbox(tmp_path, tmp_path_factory.mktemp("home"), monkeypatch)

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        for test, parts in () if Suite in cls.__bases__ else cls._needs.items():
            if not any(map(cls._overrides, parts)):  # type: ignore[attr-defined]
                setattr(cls, test, None)
            elif getattr(cls, test) is None:
                setattr(cls, test, next(filter(None, (vars(c).get(test) for c in cls.__mro__))))
