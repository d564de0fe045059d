"""For testing plugins: the conformance suite, and tools for tests with real processes."""

import pytest

pytest.register_assert_rewrite(
    "hub.testing.backend",
    "hub.testing.kind_tests",
    "hub.testing.metric_tests",
    "hub.testing.run_tests",
    "hub.testing.source_contract",
)

from hub.testing.contract import TrackerContract  # noqa: E402
from hub.testing.samples import Logged, Sample  # noqa: E402
from hub.testing.source_contract import SourceContract  # noqa: E402
from hub.testing.tools import install_plugin, run_python, wait_until  # noqa: E402

__all__ = [
    "Logged",
    "Sample",
    "SourceContract",
    "TrackerContract",
    "install_plugin",
    "run_python",
    "wait_until",
]
