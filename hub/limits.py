"""Limits on input, set far above real use so that a mistake is refused before it costs much."""

NESTING = 32
"""Levels of dicts and lists in a config or a logged dict."""

KEY_LENGTH = 1_000
"""Characters in a key, prefix included; also in an id, a project, a name and a tag."""

KEYS_PER_CALL = 100_000
"""Keys in one ``log`` call, or values in one config."""

KEYS_PER_IMPORT = 200_000
"""Keys in one imported run."""

STATE_BYTES = 256 * 2**20
"""Bytes in a ``trainer_state.json`` that is imported."""

YAML_BYTES = 256 * 2**10
"""Bytes in an ``hparams.yaml`` that is imported."""

TEXT_LENGTH = 1_000_000
"""Characters in one text or config value."""

TABLE_CELLS = 5_000_000
"""Cells in one ``log_table`` call. A table that is appended to may grow past it."""

TABLE_COLUMNS = 10_000
"""Columns in one ``log_table`` call."""

MEDIA_BYTES = 200 * 2**20
"""Bytes in the file of one image, table, audio, video or page. An artifact has no limit."""

LINE_BYTES = 16 * 2**20
"""Bytes in one journal line."""

WAITING_BYTES = 256 * 2**20
"""Bytes that wait in memory while the journal cannot be written."""

STEP = 2**63 - 1
"""A step's magnitude: backends store 64-bit integers."""

TIME = 1e11
"""An event's time, in seconds since the epoch. A larger one is most likely in milliseconds."""

TIMEOUT = 1e9
"""Seconds. A longer timeout counts as this, since a courier's orders cannot hold infinity."""

CONSOLE_START_BYTES = 10 * 2**20
"""Bytes of journal for the start of what one attempt prints."""

CONSOLE_END_BYTES = 2**17
"""Bytes for the end of a longer output."""

DIFF_BYTES = 2**20
"""Bytes in the patch of what was not committed."""
