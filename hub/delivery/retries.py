"""How often, and how long, a courier repeats a hook call."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hub.delivery.shift import Shift
from hub.errors import HubError, RejectError, RetryError, StopError, describe

FIRST_BACKOFF, LONGEST_BACKOFF, LONGEST_BACKOFF_AT_END = 0.25, 15.0, 1.0
UNEXPECTED_TRIES = 4


class OutOfTimeError(HubError):
    """The run has ended, and the backend has been down for the whole timeout."""


def insist(shift: Shift, log: Path, on_trouble: Callable[[], None], call: Callable[[], Any]) -> Any:
    """Make the call until it succeeds or is hopeless. For one that hangs, there is the watchdog."""
    backoff, failures, unexpected = FIRST_BACKOFF, 0, 0
    while True:
        try:
            result = call()
        except RejectError:
            shift.moved()
            raise
        except StopError:
            raise
        except RetryError as error:
            failures += 1
            if failures > 1:  # One hiccup is not worth two warnings.
                shift.trouble(describe(error))
                on_trouble()
            # An upload's extra time is for a call that is under way, not for one that fails.
            if shift.ending and shift.patience() < shift.allowance:
                raise OutOfTimeError(describe(error)) from error
        except (Exception, SystemExit) as error:  # The plugin boundary.
            unexpected += 1
            if unexpected == UNEXPECTED_TRIES:
                traceback.print_exc()
                raise StopError(f"{describe(error)} (see {log})") from error
        else:
            shift.moved()
            shift.trouble(None)
            return result
        shift.sleep(min(backoff, LONGEST_BACKOFF_AT_END) if shift.ending else backoff)
        backoff = min(backoff * 2, LONGEST_BACKOFF)
