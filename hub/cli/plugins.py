"""``hub plugins``."""

import contextlib
import sys
from collections.abc import Sequence

import msgspec

from hub.callbacks.selection import CALLBACK
from hub.cli.layout import MISSING, Column, heading, paragraph, sections, table
from hub.cli.options import Json
from hub.cli.screen import Line, Screen, Span, ascii_json
from hub.discovery import catalog
from hub.discovery.entries import Kind, by_name, installed
from hub.discovery.plugin import FRAMEWORK, TRACKER, Role
from hub.discovery.selection import check, merge_options
from hub.hookspecs.tracker import Unavailable
from hub.importing.sources import SOURCE
from hub.names import encodable
from hub.plugins import require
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
        if why is None:
            return cls(kind, name, *source, True, None, None)
        return cls(
            kind, name, *source, False, encodable(str(why.reason)), encodable(str(why.remedy))
        )

    def status(self) -> Span:
        if self.ready:
            return Span("ready", "green")
        return Span("not ready", "yellow") if self.distribution else Span("no plugin", "dim")

    def explanation(self) -> str:
        return "" if self.ready else str(Unavailable(self.reason or "", self.remedy or ""))


def plugins(json: Json = False) -> None:
    """List plugins: ready, or why not and what to do.

    Trackers that are ready are the ones that report_to="all" uses. Libraries that are installed
    without their hub plugin are listed too.
    """
    with contextlib.redirect_stdout(sys.stderr):  # A plugin may print as it is imported.
        rows = [row for role in (TRACKER, FRAMEWORK, SOURCE, CALLBACK) for row in _rows(role)]
    if json:
        print(ascii_json(msgspec.to_builtins(rows), indent=2))
        return
    screen = Screen()
    screen.write(_grouped(screen, rows) if screen.is_terminal else _flat(screen, rows))


def _columns(rows: Sequence[Row]) -> list[Column]:
    packages = [Span(row.distribution) if row.distribution else MISSING for row in rows]
    versions = [Span(row.version, "dim") if row.version else MISSING for row in rows]
    return [
        Column(Span(""), [Span(row.name) for row in rows], least=12),
        Column(Span(""), packages, least=12),
        Column(Span(""), versions, least=8),
        Column(Span(""), [row.status() for row in rows]),
    ]


def _flat(screen: Screen, rows: Sequence[Row]) -> list[Line]:
    kinds = Column(Span(""), [Span(row.kind) for row in rows])
    reasons = Column(Span(""), [Span(row.explanation()) for row in rows])
    return table(screen, [kinds, *_columns(rows), reasons])


def _grouped(screen: Screen, rows: Sequence[Row]) -> list[Line]:
    blocks: dict[Kind, list[Line]] = {}
    for row, line in zip(rows, table(screen, _columns(rows), screen.width - 2), strict=True):
        block = blocks.setdefault(row.kind, [[heading(f"{row.kind.capitalize()}s")]])
        block += [[Span("  "), *line], *paragraph(screen, row.explanation(), "dim", indent=4)]
    advice = []
    if not any(row.ready and row.kind == "tracker" for row in rows):
        text = (
            "No tracker is ready. Runs are kept all the same, and `hub sync --to` sends them later."
        )
        advice = paragraph(screen, text, "yellow")
    return sections([*blocks.values(), advice])


def _rows(role: Role) -> list[Row]:
    kind, settings = role.kind, load_settings()
    entries = installed(kind, settings)
    known = by_name(entries)
    options = merge_options(settings, None, known)
    rows = [
        Row.of(kind, e.name, (e.distribution, e.version), check(role, e, options.get(e.name, {})))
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
