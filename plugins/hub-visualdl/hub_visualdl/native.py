"""A real ``LogWriter`` that adds to the file that hub fills."""

import contextlib
import io

import hub
from hub.plugins import LogFolder
from hub_visualdl.mirror import install, mirror
from hub_visualdl.record_file import shown_file


def open_writer(run: hub.RunInfo, settings: LogFolder) -> hub.Native:
    from visualdl import LogWriter

    install()
    path = shown_file(settings.of(run), run)
    with contextlib.redirect_stdout(io.StringIO()):  # It announces that the file exists.
        writer = LogWriter(str(path.parent), file_name=path.name)
    return mirror.native(run, str(path.parent), writer)
