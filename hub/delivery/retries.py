"""How often, and how long, a courier repeats a hook call."""

import random
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hub.delivery.job_state import JobState
from hub.errors import HubError, RejectError, RetryError, StopError, describe

FIRST_BACKOFF, LONGEST_BACKOFF, LONGEST_BACKOFF_AT_END = 0.25, 15.0, 1.0
LONGEST_ASKED_PAUSE = 300.0
UNEXPECTED_TRIES = 4


class OutOfTimeError(HubError):
    """The run has ended, and the backend has been down for the whole timeout."""


def call_with_retries(
    state: JobState, log: Path, on_trouble: Callable[[], None], call: Callable[[], Any]
) -> Any:
    """Make the call until it succeeds or is hopeless. For one that hangs, there is the watchdog."""
    backoff, failures, unexpected = FIRST_BACKOFF, 0, 0
    while True:
        asked = 0.0
        try:
            result = call()
        except RejectError:
            state.moved()
            raise
        except StopError:
            raise
        except RetryError as error:
            failures, asked = failures + 1, min(error.after or 0.0, LONGEST_ASKED_PAUSE)
            # An upload's extra time is for a call that is under way, not for one that fails.
            state.starting, state.allowance = False, 0.0
            if failures > 1 or asked > LONGEST_BACKOFF_AT_END:  # A hiccup is worth no warning.
                state.trouble(describe(error))
                on_trouble()
            if state.ending and state.patience() < asked:
                raise OutOfTimeError(describe(error)) from error
        except (Exception, SystemExit) as error:  # The plugin boundary.
            unexpected += 1
            if unexpected == UNEXPECTED_TRIES:
                traceback.print_exc()
                raise StopError(f"{describe(error)} (see {log})") from error
        else:
            state.moved()
            if state.problem is not None:
                state.trouble(None)
            return result
        time.sleep(asked)  # A flush cuts hub's own pause short, but not the server's.
        pause = min(backoff, LONGEST_BACKOFF_AT_END) if state.ending else backoff
        state.sleep(pause * random.uniform(0.5, 1))  # Jobs that failed together do not return so.
        backoff = min(backoff * 2, LONGEST_BACKOFF)
