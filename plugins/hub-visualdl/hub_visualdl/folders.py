"""Which folders of record files are one run."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import hub
from hub.plugins import LogFile, LogRun, LogTree
from hub_visualdl.record_file import mark_of
from hub_visualdl.record_reader import Read, read_records
from hub_visualdl.run_files import RunFiles
from hub_visualdl.translation import seconds


def runs_in(tree: LogTree) -> Iterator[hub.SourceRun | hub.Damage]:
    yield from tree.damage
    runs: dict[Path, LogRun] = {}
    for folder, found in tree.folders.items():
        files = [file for file in found if "vdlrecords" in file.path.name]
        try:
            starts = [record for file in files for record in identify(file)]
        except OSError as error:
            yield hub.Damage(f"{folder} cannot be read: {error.strerror or error}.")
            continue
        if not any(file.identity for file in files):
            yield from (each for each in starts if isinstance(each, hub.Damage))
            continue
        firsts = [each for each in starts if isinstance(each, Read)]
        id = folder.name.rpartition("@")[2]
        hubs = any(each.mark == mark_of(id) for each in firsts)
        home = folder.parent if tree.is_split(folder) and not hubs else folder
        run = runs.setdefault(home, LogRun(folder=home, handle=RunFiles(hubs=hubs)))
        run.files += files
        run.handle.parts += [(file, f"{folder.name}/" * (home != folder)) for file in files]
        run.handle.graphs += len(found) - len(files)
        if home == folder:
            run.name = firsts[0].value.meta_data.display_name or None
            if hubs:
                run.hub_id = id
            elif "@" in folder.name:  # hub's, if it has such a run: older records have no mark.
                run.hub_id, run.name = id, run.name or folder.name
    yield from tree.describe(list(runs.values()))


def identify(file: LogFile) -> list[Read | hub.Damage]:
    """Fill in when the file began and its identity, from its first records, which are returned.

    A writer's first has only a millisecond to tell it from others, so it has none until its second.
    """
    records = list(islice(read_records(file), 2))
    if not (whole := [each for each in records if isinstance(each, Read)]):
        return records
    first, last = whole[0], whole[-1]
    file.began = seconds(first.value)
    if first.mark or last.mark:  # hub may blank a record of its own, which keeps its mark.
        file.identity = first.value.SerializeToString() + (first.mark or last.mark)
    elif len(whole) == 2:
        file.identity = first.value.SerializeToString() + last.value.SerializeToString()[:4096]
    return records
