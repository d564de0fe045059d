"""``hub plugins``."""

from typing import Annotated, get_args

import msgspec
import typer

from hub.discovery import catalog
from hub.discovery.entries import Kind, by_name, installed
from hub.discovery.selection import check, merge_options
from hub.hookspecs.tracker import Unavailable
from hub.names import printable
from hub.plugins import require, to_json
from hub.settings import load_settings


class Row(msgspec.Struct):
    kind: Kind
    name: str
    distribution: str | None
    version: str | None
    ready: bool
    reason: str | None
    remedy: str | None

    @classmethod
    def of(
        cls, kind: Kind, name: str, source: tuple[str | None, str | None], why: Unavailable | None
    ) -> "Row":
        reason, remedy = (why.reason, why.remedy) if why else (None, None)
        return cls(kind, name, *source, why is None, reason, remedy)


def plugins(json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """List trackers, frameworks and callbacks: ready, or why not."""
    rows = [row for kind in get_args(Kind) for row in _rows(kind)]
    if json:
        print(to_json(msgspec.to_builtins(rows), indent=2))
        return
    for row in rows:
        source = f"{row.distribution} {row.version}" if row.distribution else "-"
        status = "ready" if row.ready else f"{row.reason}. {row.remedy}"
        print(printable(f"{row.kind:<10} {row.name:<13} {source:<23} {status}"))


def _rows(kind: Kind) -> list[Row]:
    settings = load_settings()
    entries = installed(kind, settings)
    known = by_name(entries)
    options = merge_options(settings, None, known)
    rows = [
        Row.of(kind, e.name, (e.distribution, e.version), check(e, options.get(e.name, {})))
        for e in entries
    ]
    shipped = {"tracker": catalog.TRACKERS, "framework": catalog.FRAMEWORKS}.get(kind, {})
    for name, module in shipped.items():
        if name not in known and module and require(module) is None:
            why = Unavailable(
                f"{module} is installed, its plugin is not", catalog.install_hint(name)
            )
            rows.append(Row.of(kind, name, (None, None), why))
    return rows
