"""What a run records by itself, for a backend that has only charts and texts."""

from pathlib import Path

from hub.events import Console, Diff, Event, Git, Traceback, Versions, kind_of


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
