"""What the SDK records by itself, and the files of a run that are not media."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import hub
from hub.plugins import within
from hub_wandb import names
from hub_wandb.captured import SYSTEM_KEYS
from hub_wandb.source.media import Files, contents
from hub_wandb.source.records import Sample

METADATA, _PACKAGES, _DIFF = "wandb-metadata.json", "requirements.txt", "diff.patch"
_SDKS_FILES = re.compile(
    r"(media|artifact)/.*|config\.yaml|output(_.*)?\.log|requirements\.txt|diff\.patch"
    r"|wandb-(metadata\.json|summary\.json|history\.jsonl|events\.jsonl)"
)
_HUBS_KEYS = {name: (key, factor) for key, (name, factor) in SYSTEM_KEYS.items()}
_HUBS_KEYS["cpu"] = "process/cpu_percent", 1


def system(sample: Sample) -> Iterator[hub.SourceItem]:
    values = {}
    for name, value in sample.values.items():
        if isinstance(value, int | float) and abs(value) < 1e300:
            index = re.match(r"gpu(\.\d+)\.", name)
            key, factor = _HUBS_KEYS.get(name.replace(index[1], "", 1) if index else name, ("", 1))
            key = key.replace("gpu", f"gpu{index[1]}", 1) if index else key
            values[(key or name).replace(".", "/")] = value / factor
    if values:
        yield hub.System(time=sample.time, values=values)
    if unnamed := sample.unnamed + len(sample.values) - len(values):
        yield hub.LeftOut("further system metrics", unnamed)


def stored_metadata(files: Files) -> dict[str, Any]:
    """Empty if the file is missing or broken, since it only describes the run."""
    try:
        found = json.loads(contents(files.path(METADATA))) if files.has(METADATA) else {}
    except (ValueError, RecursionError, hub.SourceError):
        return {}
    return found if isinstance(found, dict) else {}


def command(metadata: Mapping[str, Any]) -> list[str]:
    if not (program := metadata.get("program")):
        return []
    arguments = metadata.get("args")
    words = [metadata.get("executable") or "python", program]
    return list(map(str, words + (arguments if isinstance(arguments, list) else [])))


def git(commit: Any, remote: Any, files: Files, time: float) -> hub.Git:
    """The SDK does not say whether the repository was clean, unless it has saved a patch."""
    dirty = files.has(_DIFF) or None
    return hub.Git(time=time, commit=str(commit), remote=str(remote or "") or None, dirty=dirty)


def described(files: Files, metadata: Mapping[str, Any], time: float) -> Iterator[hub.SourceItem]:
    """The patch and the packages."""
    if files.has(_DIFF):
        yield hub.SourceDiff(time, lambda: contents(files.path(_DIFF)))
    if not files.has(_PACKAGES):
        return
    try:
        text = contents(files.path(_PACKAGES)).decode(errors="replace")
    except hub.SourceError as error:
        yield hub.Damage(f"The list of packages cannot be read: {error}")
        return
    yield hub.Versions(
        time=time,
        python=str(metadata.get("python", "")).removeprefix("CPython "),
        platform=str(metadata.get("os", "")),
        packages=dict(re.findall(r"(?m)^([^=\s]+)==(\S+)", text)),
    )


def is_saved(name: str) -> bool:
    """Whether a file of the run is the script's, and not one that is read in another way."""
    return not _SDKS_FILES.fullmatch(name)


def saved(files: Files, name: str, size: int, time: float) -> hub.SourceArtifact:
    def fetch(into: Path) -> Path:
        return Path(shutil.copyfile(files.path(name), within(into, Path(name).name)))

    return hub.SourceArtifact(name=name, time=time, fetch=fetch, size=size)


class Artifacts:
    """The artifacts of one run."""

    def __init__(self) -> None:
        self._versions: Counter[str] = Counter()

    def items(
        self,
        name: str,
        type: str,
        aliases: Iterable[str],
        metadata: Any,
        time: float,
        entries: Callable[[], Mapping[str, Callable[[], Path] | None]],
    ) -> Iterator[hub.SourceItem]:
        """``entries`` gives a way to get each file, or ``None`` for a reference to one."""
        if type == "run_table" or type.startswith("wandb-"):  # They hold tables, or the history.
            return
        if type == "job":
            yield hub.LeftOut("jobs of W&B Launch")
            return
        references: list[str] = []

        def fetch(into: Path) -> Path:
            (folder := into / "artifact").mkdir()
            for path, get in entries().items():
                if get is None:  # It may name any file or server.
                    references.append(path)
                else:
                    (target := within(folder, path)).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(get(), target)
            found = list(folder.iterdir())
            return found[0] if len(found) == 1 and found[0].is_file() else folder

        # An alias tells hub that this is another version, and not the one that it has.
        number = self._versions[name]
        self._versions[name] += 1
        own = [names.restored(alias) for alias in aliases if alias != "latest"]
        given = dict(metadata) if isinstance(metadata, dict) else {}
        more = given.pop("hub/more") if isinstance(given.get("hub/more"), dict) else {}
        yield hub.SourceArtifact(
            name=names.restored(name),
            time=time,
            fetch=fetch,
            kind="file" if type == "unspecified" else names.restored(type),
            aliases=own + [f"version-{number + 1}"] * (number > 0),
            metadata=given | more,
        )
        if references:
            yield hub.LeftOut("files that artifacts only refer to", len(references))
