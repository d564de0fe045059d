"""The Trainer's own error. Bad arguments raise ``hub.UsageError``."""

import hub


class CheckpointError(hub.HubError):
    """A checkpoint cannot be found, read or written, or does not fit this training."""
