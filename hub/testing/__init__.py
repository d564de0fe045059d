"""For testing plugins: the conformance suite, and tools for tests with real processes."""

import pytest

pytest.register_assert_rewrite(
    "hub.testing.backend",
    "hub.testing.kind_tests",
    "hub.testing.metric_tests",
    "hub.testing.run_tests",
)

from hub.testing.contract import TrackerContract  # noqa: E402
from hub.testing.tools import install_plugin, run_python, wait_until  # noqa: E402

__all__ = ["TrackerContract", "install_plugin", "run_python", "wait_until"]
