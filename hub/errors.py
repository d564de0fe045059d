"""Errors that hub raises, and the three that a tracker raises to say how it failed."""

import re


class HubError(Exception):
    """Base of every error of hub's."""


class UsageError(HubError, ValueError):
    """An argument has the wrong type or value."""


class SettingsError(HubError, ValueError):
    """``hub.toml`` or an environment variable cannot be understood."""


class SelectionError(HubError, ValueError):
    """A tracker or callback that was asked for by name is unknown or not ready."""


class OptionError(SelectionError):
    """A tracker's options are wrong. ``hub_prepare`` raises it too."""


class PluginError(HubError):
    """A plugin cannot be imported, or does not match the hook specs."""


class JournalError(HubError):
    """A run folder cannot be created or read."""


class NoWorkingFolderError(JournalError):
    """A relative path means nothing, because the working folder has been deleted."""


class RunExistsError(JournalError):
    """The id is taken, and ``resume=True`` was not given."""


class RunNotFoundError(JournalError, LookupError):
    """No run, or more than one, goes by that name."""


class SourceError(HubError):
    """A place cannot be imported, or one of its runs cannot be read."""


class TrackerError(HubError):
    """Base of the ways in which a tracker hook can fail."""


class RetryError(TrackerError):
    """The backend may answer later (refused, timeout, 429, 5xx): the same call is made again.

    ``after=SECONDS`` sets the least pause before that, as a server's ``Retry-After`` does.
    """

    def __init__(self, *arguments: object, after: float | None = None) -> None:
        super().__init__(*arguments)
        self.after = after


class RejectError(TrackerError):
    """The backend refuses this content: hub holds that item back, and delivers the rest."""


class StopError(TrackerError):
    """Someone must act first (credentials, a deleted run): the rest waits for ``hub sync``."""


def describe(error: BaseException) -> str:
    """One line for a message. Foreign errors get their type, which often is all they say."""
    text = one_line(str(error), 600)
    if isinstance(error, HubError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def one_line(text: str, limit: int) -> str:
    """It is cut between words, because half of a secret would not be recognised and masked."""
    text = " ".join(text.split())
    if len(text) <= limit:
        return text
    return re.sub(r"""[^\s"',]{1,300}\Z""", "", text[:limit]) + "..."
