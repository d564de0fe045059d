"""What ``hub show`` prints in the place of its report: console, text, table, files or system."""

import time
from collections.abc import Iterator, Sequence

from hub.cli import chart, formats, keys
from hub.cli.layout import MISSING, Column, fits, heading, remark, sections, table
from hub.cli.plotting import Plotting
from hub.cli.screen import Line, Screen, Span
from hub.errors import JournalError
from hub.events import Console, HasFile, Stepped, Table, kind_of
from hub.journal.table_formats import cell_text
from hub.query.captured import Parts
from hub.query.record import RunRecord


def console(record: RunRecord, refresh_seconds: float | None) -> Iterator[list[Line]]:
    """Some lines at a time. With ``refresh_seconds``, it goes on until the run ends."""
    running = record.status == "running"  # First: what came before an end is then read too.
    offsets = record.folder.sizes()
    for event in record.logged(Console):
        if event.offset <= offsets.get(event.segment, 0):
            yield text_lines(event.text)
    while running and refresh_seconds:
        time.sleep(refresh_seconds)
        running, sizes = record.status == "running", record.folder.sizes()
        for new, _ in record.folder.events(offsets, sizes):
            if isinstance(new, Console):
                yield text_lines(new.text)
        offsets = sizes
    yield from (text_lines(event.text) for event in record.last_words())


def rows(
    screen: Screen, record: RunRecord, key: str, step: int | None, *, whole: bool
) -> list[Line]:
    """A line for each row; or with ``whole``, or where that cannot fit, a line for each cell."""
    found = record.table(key, step)
    cells = [[cell_text(cell) for cell in row] for row in found.rows]
    columns = []
    for index, name in enumerate(found.columns):
        values = [row[index] for row in found.rows]
        numeric = all(isinstance(value, int | float | None) for value in values)
        spans = [
            formats.metric(value)
            if screen.is_terminal and isinstance(value, float)
            else Span(row[index])
            for value, row in zip(values, cells, strict=True)
        ]
        columns.append(Column(heading(name), spans, right=numeric, least=None if numeric else 12))
    if not cells:
        return [*table(screen, columns), remark("No rows.")]
    if not whole and fits(screen, columns):
        return table(screen, columns)
    return sections(
        [line for name, cell in zip(found.columns, row, strict=True) for line in _field(name, cell)]
        for row in cells
    )


def media(
    screen: Screen, record: RunRecord, patterns: Sequence[str], step: int | None
) -> list[Line]:
    """Each logged file but the tables. Paths are there to be opened, so none is shortened."""
    found = [event for event in record.with_files() if not isinstance(event, Table)]
    names = {event.subject for event in found}
    chosen = keys.select(names, patterns, noun="file") if patterns else sorted(names)
    order = {name: index for index, name in enumerate(chosen)}
    shown = [e for e in found if e.subject in order and step in (None, getattr(e, "step", None))]
    shown.sort(key=lambda event: order[event.subject])
    if not shown:
        return [remark("No files.")]
    width = max(len(kind_of(event)) for event in shown)  # A table leaves its last column ragged.
    steps = [Span(str(event.step)) if isinstance(event, Stepped) else MISSING for event in shown]
    columns = [
        Column(
            heading("key"),
            [Span(event.subject) if event.subject else MISSING for event in shown],
            least=24,
        ),
        Column(heading("step"), steps, right=True),
        Column(
            heading("kind".ljust(width)), [Span(kind_of(event).ljust(width)) for event in shown]
        ),
    ]
    ends = [[heading("path")], *(_place(record, event) for event in shown)]
    return [
        [*line, Span("  "), *end] for line, end in zip(table(screen, columns), ends, strict=True)
    ]


def system(screen: Screen, parts: Parts, patterns: Sequence[str], *, log: bool) -> list[Line]:
    """Every figure of system use, and a chart of each that moves."""
    if not parts.system:
        return [remark("No system use was recorded.")]
    chosen = keys.select(parts.system, patterns) if patterns else list(parts.system)
    (pen,) = chart.pens(screen, 1)
    charts = {key: [(pen, parts.system[key])] for key in chosen if parts.system[key].moves}
    note = [remark("The charts are by seconds since the run began.")] if charts else []
    return sections(
        [system_table(screen, parts, chosen), chart.grid(screen, charts, Plotting(log)), note]
    )


def system_table(screen: Screen, parts: Parts, shown: Sequence[str]) -> list[Line]:
    figures: dict[str, list[float | None]] = {
        "last": [parts.system[key].last for key in shown],
        "mean": [parts.mean(key) for key in shown],
        "max": [parts.system[key].highest for key in shown],
    }
    columns = [Column(heading("System"), [Span(key) for key in shown], least=12)]
    for title, values in figures.items():
        cells = [MISSING if value is None else formats.metric(value, 3) for value in values]
        columns.append(Column(Span(title, "dim"), cells, right=True))
    return table(screen, columns)


def text_lines(text: str) -> list[Line]:
    """Only a newline ends a line. Any other control character is spelt out when it is written."""
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return [[Span(line.expandtabs())] for line in lines]


def _field(name: str, cell: str) -> list[Line]:
    first, *others = text_lines(cell)
    return [[heading(name), Span(": "), *first], *([Span("  "), *line] for line in others)]


def _place(record: RunRecord, event: HasFile) -> Line:
    try:
        path = Span(formats.nearby(record.file(event)))
    except JournalError as error:
        path = Span(str(error), "red")
    caption = getattr(event, "caption", None)
    return [path, Span(f"  {caption}", "dim")] if caption else [path]
