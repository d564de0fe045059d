"""The kit for plugin authors. The hook specs and their types are in ``hub`` itself."""

from typing import TYPE_CHECKING

from hub.capture.cells import CellImage
from hub.capture.secrets import mask, mask_text
from hub.delivery.job_state import report_progress, restart_courier
from hub.journal.codec import spell, to_json
from hub.journal.disk import atomic_write
from hub.journal.files import files_in
from hub.journal.lock import Lock
from hub.journal.table_formats import cell_text, escape_markdown, table_html, table_markdown
from hub.journal.tables import Rows, read_table
from hub.lazy import on_first_use
from hub.names import file_name, rename
from hub.notices import say, warn
from hub.plugins.buffer import WriteBuffer
from hub.plugins.captured import captured_item, captured_text
from hub.plugins.files import LogFolder, append_durably, run_folder, writing
from hub.plugins.http import http_error
from hub.plugins.libraries import private_api, require, with_variables
from hub.plugins.media import Wav, read_gif, read_wav
from hub.plugins.runs import claim_run_id, is_anonymous, is_running, is_sync, links_of
from hub.plugins.storage import (
    check_storage,
    is_in_memory,
    names_in,
    to_path,
    updating,
    upload,
    write_whole,
)
from hub.processes import Process
from hub.recording.screen import Screen
from hub.settings import absolute, env_choice, env_flag, env_text, is_url
from hub.start.registry import open_run
from hub.variables import Variable

if TYPE_CHECKING:
    from hub.importing.files.source import LossFileSource
    from hub.importing.untrusted import copy_within, read_within, within
    from hub.mirror.folder_group import Stream
    from hub.mirror.folders import FolderMirror, exact_number
    from hub.mirror.mirror import Mirror
    from hub.mirror.mirrored import MirroredRun
    from hub.plugins.log_tree import LogFile, LogRun, LogTree, has_logs
    from hub.plugins.packing import temporary_file, write_zip
    from hub.plugins.read_back import (
        as_json,
        float32,
        source_item,
        with_captions,
        with_logged_kinds,
    )
    from hub.plugins.restarts import Restarts

__all__ = [
    "CellImage",
    "FolderMirror",
    "Lock",
    "LogFile",
    "LogFolder",
    "LogRun",
    "LogTree",
    "LossFileSource",
    "Mirror",
    "MirroredRun",
    "Process",
    "Restarts",
    "Rows",
    "Screen",
    "Stream",
    "Variable",
    "Wav",
    "WriteBuffer",
    "absolute",
    "append_durably",
    "as_json",
    "atomic_write",
    "captured_item",
    "captured_text",
    "cell_text",
    "check_storage",
    "claim_run_id",
    "copy_within",
    "env_choice",
    "env_flag",
    "env_text",
    "escape_markdown",
    "exact_number",
    "file_name",
    "files_in",
    "float32",
    "has_logs",
    "http_error",
    "is_anonymous",
    "is_in_memory",
    "is_running",
    "is_sync",
    "is_url",
    "links_of",
    "mask",
    "mask_text",
    "names_in",
    "open_run",
    "private_api",
    "read_gif",
    "read_table",
    "read_wav",
    "read_within",
    "rename",
    "report_progress",
    "require",
    "restart_courier",
    "run_folder",
    "say",
    "source_item",
    "spell",
    "table_html",
    "table_markdown",
    "temporary_file",
    "to_json",
    "to_path",
    "updating",
    "upload",
    "warn",
    "with_captions",
    "with_logged_kinds",
    "with_variables",
    "within",
    "write_whole",
    "write_zip",
    "writing",
]

# Every `init` imports this module, and most have no use for a mirror or a source.
__getattr__ = on_first_use(
    __name__,
    {
        "hub.importing.files.source": "LossFileSource",
        "hub.importing.untrusted": "copy_within read_within within",
        "hub.mirror.folder_group": "Stream",
        "hub.mirror.folders": "FolderMirror exact_number",
        "hub.mirror.mirror": "Mirror",
        "hub.mirror.mirrored": "MirroredRun",
        "hub.plugins.log_tree": "LogFile LogRun LogTree has_logs",
        "hub.plugins.packing": "temporary_file write_zip",
        "hub.plugins.read_back": "as_json float32 source_item with_captions with_logged_kinds",
        "hub.plugins.restarts": "Restarts",
    },
)
