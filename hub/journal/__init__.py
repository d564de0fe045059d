"""Run folders on disk. ``docs/journal.md`` specifies the format."""
