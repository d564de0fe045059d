"""What a run records by itself, for a backend that has only charts and texts."""

import re
from pathlib import Path

from hub.events import Console, Diff, Event, Git, Traceback, Versions, kind_of
from hub.hookspecs.source import SourceDiff, SourceItem


def captured_text(event: Event, path: Path | None = None) -> tuple[str, str]:
    """A key such as ``run/git``, and the event as plain text. A diff needs its ``path``."""
    match event:
        case Console():
            return f"run/{event.stream}", event.text
        case Git():
            fields = (
                (name, getattr(event, name)) for name in ("commit", "branch", "remote", "dirty")
            )
            text = "".join(f"{name}: {value}\n" for name, value in fields if value is not None)
        case Diff():
            assert path is not None
            text = path.read_text("utf-8", "replace")
        case Versions():
            packages = "".join(f"{name}=={version}\n" for name, version in event.packages.items())
            text = f"# Python {event.python} on {event.platform}\n{packages}"
        case Traceback():
            text = f"On rank {event.rank}:\n{event.text}" if event.rank else event.text
        case _:
            raise TypeError(f"A run does not record {kind_of(event)} by itself as a text.")
    return f"run/{kind_of(event)}", text


def captured_item(key: str, text: str, time: float) -> SourceItem | None:
    """The reverse of ``captured_text``, for a source. ``None`` if it made no such text."""
    first, *rest = lines = text.splitlines() or [""]
    if key in ("run/stdout", "run/stderr"):
        return Console(stream="stdout" if key == "run/stdout" else "stderr", text=text, time=time)
    if key == "run/diff":
        return SourceDiff(time, text.encode)
    if key == "run/git" and first.startswith("commit: "):
        fields = dict(line.partition(": ")[::2] for line in lines)
        dirty = {"True": True, "False": False}.get(fields.get("dirty", ""))
        branch, remote = fields.get("branch"), fields.get("remote")
        return Git(commit=fields["commit"], branch=branch, remote=remote, dirty=dirty, time=time)
    if key == "run/versions" and (system := re.fullmatch(r"# Python (.*?) on (.*)", first)):
        packages = dict(line.partition("==")[::2] for line in rest)
        return Versions(python=system[1], platform=system[2], packages=packages, time=time)
    if key == "run/traceback":
        rank = re.match(r"On rank (\d{1,9}):\n", text)
        text = text[rank.end() :] if rank else text
        # The exception is the first line that is not indented, after the last frames.
        ending = re.search(
            r"^\S.*", text.rpartition('\n  File "')[2].partition("\n")[2], re.M | re.S
        )
        name, _, message = (ending[0] if ending else text).rstrip("\n").partition(": ")
        number = int(rank[1]) if rank else 0
        return Traceback(type=name, message=message, text=text, rank=number, time=time)
    return None
