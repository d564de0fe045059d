"""The contract that every tracker keeps."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from hub.testing import fixtures
from hub.testing.kind_tests import MEDIA, PARTS, KindTests
from hub.testing.metric_tests import MetricTests
from hub.testing.run_tests import RunTests


class TrackerContract(KindTests, RunTests, MetricTests):
    """Subclass it as ``TestSomething``, set ``tracker``, and implement ``read_metrics``.

    Each test has an empty working folder, real couriers and real entry points. The tests of a
    ``read_*`` method or a fault that is not overridden are left out.
    """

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
        for test, parts in _NEEDS.items():
            if not any(map(cls._overrides, parts)):
                setattr(cls, test, None)
            elif getattr(cls, test) is None:
                setattr(cls, test, getattr(TrackerContract, test))


_NEEDS = {
    "test_everything_arrives_once_after_an_outage": ["outage"],
    "test_a_refusal_stops_delivery_and_a_sync_makes_up_for_it": ["refusal"],
    "test_killed_couriers_lose_nothing": ["after_courier_kill"],
    "test_params_arrive_without_secrets": ["read_params"],
    "test_the_status_follows_each_attempt": ["read_status"],
    "test_a_later_sync_keeps_the_original_times": ["read_times"],
    "test_text_arrives": ["read_text"],
    "test_images_arrive": ["read_images"],
    "test_histograms_arrive": ["read_histograms"],
    "test_artifacts_arrive_as_they_were_when_logged": ["read_artifact"],
    "test_tables_and_media_arrive": list(MEDIA.values()),
    "test_what_a_run_records_by_itself_arrives": list(PARTS.values()),
}
"""The tests that are left out unless one of these is overridden."""
