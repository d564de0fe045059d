"""Files that spare reading a journal twice. ``docs/journal.md`` says when they are trusted."""
