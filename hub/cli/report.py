"""A run, laid out for people: the parts of ``hub show``."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hub.cli import chart, formats, keys, views
from hub.cli.layout import (
    MISSING,
    Column,
    fits,
    heading,
    line_width,
    paragraph,
    remark,
    sections,
    side_by_side,
    table,
)
from hub.cli.plotting import Plotting
from hub.cli.screen import Line, Screen, Span
from hub.errors import one_line
from hub.events import Git, Traceback, Versions
from hub.query.backlog import Delivery
from hub.query.contents import Logged
from hub.query.summary import Summary

PARAMS, METRICS, OTHERS, FIGURES, FRAMES = 24, 12, 6, 8, 3
"""How many a terminal shows without ``--all``."""
_LEADING_FIGURE = re.compile(r"/percent\Z|/memory_gib\Z")


@dataclass
class Report:
    """Lays out one run for a screen."""

    screen: Screen
    summary: Summary
    patterns: Sequence[str]
    everything: bool
    plotting: Plotting

    def whole(self) -> list[Line]:
        most = None if self.everything or self.patterns else 2 * chart.per_row(self.screen)
        return sections(
            [
                self._title() + self._facts(),
                self._failure(),
                self._others(alerts=True),
                self._params(),
                self._metrics(None if self.patterns else self._most(METRICS)),
                self._charts(most),
                self._others(),
                self._system(),
                self._trackers(),
            ]
        )

    def one_screen(self) -> list[Line]:
        """What changes while a run trains, as far as the terminal's height allows."""
        title = self._title()
        footer = [*self._trackers(links=False), remark("Following. Ctrl-C leaves the run running.")]
        room = self.screen.height - len(title) - len(footer) - 3
        rows = max(0, room - min(len(self.keys()), 2) - 1) // (chart.HEIGHT + 1)
        charts = self._charts(rows * chart.per_row(self.screen), tall=False)
        return sections([title, self._metrics(max(1, room - len(charts) - 2)), charts, footer])

    def keys(self) -> list[str]:
        # A live run may yet log the metric that was asked for.
        strict = self.summary.status != "running"
        return keys.select(self.summary.curves, self.patterns, strict=strict)

    def _most(self, limit: int) -> int | None:
        return limit if self.screen.is_terminal and not self.everything else None

    def _title(self) -> list[Line]:
        summary = self.summary
        facts = [] if summary.step is None else [f"step {summary.step:,}"]
        facts.append(formats.duration(summary.as_of - summary.info.created))
        if summary.attempts > 1:
            facts.append(f"{summary.attempts} attempts")
        rest = [
            Span("  "),
            formats.status(summary.status, summary.doubt),
            Span(f"  {', '.join(facts)}"),
        ]
        name = summary.info.name
        if self.screen.is_terminal:
            name = self.screen.clip(name, max(12, self.screen.width - line_width(rest)))
        lines = [[heading(name), *rest]]
        if summary.doubt:
            lines += paragraph(
                self.screen, f"The status is not certain: {summary.doubt}.", "yellow"
            )
        if summary.damaged:
            damage = f"Passed over {formats.count(summary.damaged, 'damaged line')} of the journal."
            lines.append([Span(damage, "yellow")])
        return lines

    def _facts(self) -> list[Line]:
        info, parts = self.summary.info, self.summary.parts
        git, versions, lines = parts.latest(Git), parts.latest(Versions), parts.console_lines
        command = info.start.command
        if command and not self.everything:  # The interpreter's folder would crowd out the rest.
            command = [Path(command[0]).name, *command[1:]]
        facts = {
            "id": info.id,
            "project": info.project,
            "group": info.group,
            "parent": info.parent,
            "tags": ", ".join(info.tags),
            "notes": info.notes,
            "started": formats.date(info.created),
            "imported": info.start.source and f"from {info.start.source}",
            "framework": info.start.framework,
            "command": shlex.join(command),
            "commit": git and _commit(git, whole=self.everything),
            "python": versions
            and f"{versions.python}, {formats.count(len(versions.packages), 'package')}",
            "console": lines and f"{formats.count(lines, 'line')}, which --console shows",
            "folder": formats.nearby(self.summary.folder.path),
        }
        return self._pairs([(name, str(value)) for name, value in facts.items() if value])

    def _failure(self) -> list[Line]:
        """The exception, under the end of its traceback."""
        if (error := self.summary.parts.latest(Traceback)) is None:
            return []
        title = [[heading("Ended by")]]
        if self.everything:
            return title + views.text_lines(error.text)
        reason = one_line(f"{error.type}: {error.message}" if error.message else error.type, 600)
        frames = error.text.rpartition(f"\n{error.type}")[0].split("\n")
        where = [line for line in frames if line.startswith("  File ")][-FRAMES:]
        return [*title, *paragraph(self.screen, reason, "red"), *map(remark, where)]

    def _system(self) -> list[Line]:
        parts = self.summary.parts
        if not parts.system or self.patterns:
            return []
        shown = list(parts.system)
        if not self.everything:
            shown = (
                list(filter(_LEADING_FIGURE.search, shown))[: self._most(FIGURES)]
                or shown[:FIGURES]
            )
        left_out = len(parts.system) - len(shown)
        return views.system_table(self.screen, parts, shown) + more(left_out, "--system")

    def _params(self) -> list[Line]:
        params = list(self.summary.params.items())
        shown = [(key, formats.param(value)) for key, value in params[: self._most(PARAMS)]]
        if not shown:
            return []
        return [[heading("Params")], *self._pairs(shown), *more(len(params) - len(shown))]

    def _pairs(self, pairs: Sequence[tuple[str, str]]) -> list[Line]:
        """Names and values, in as many columns as fit without shortening any."""
        screen = self.screen
        if self.everything and screen.is_terminal:  # Values run on, rather than be shortened.
            names = table(screen, [Column(Span(""), [Span(name, "dim") for name, _ in pairs])])
            width = min(max(map(line_width, names)), screen.width // 2)
            return [
                [Span(name, "dim"), Span(" " * max(2, width + 2 - line_width(line)) + value)]
                for (name, value), line in zip(pairs, names, strict=True)
            ]
        for across in range(4 if screen.is_terminal else 1, 0, -1):
            down, pitch = -(-len(pairs) // across), (screen.width + 3) // across
            blocks = [
                table(
                    screen,
                    [
                        Column(Span(""), [Span(name, "dim") for name, _ in part], least=12),
                        Column(Span(""), [Span(value) for _, value in part], least=12),
                    ],
                )
                for part in (pairs[start : start + down] for start in range(0, len(pairs), down))
            ]
            if all(line_width(line) <= pitch - 3 for block in blocks for line in block):
                break
        return side_by_side(blocks, pitch)

    def _metrics(self, most: int | None) -> list[Line]:
        chosen = self.keys()
        shown = chosen[:most] if self.patterns else keys.leading(chosen, most)
        if not shown:
            yet = " yet" * (self.summary.status == "running")
            return [remark(f"No {'such ' * bool(self.patterns)}metrics{yet}.")]
        curves = [self.summary.curves[key] for key in shown]

        def numbers(title: str, cells: list[Span]) -> Column:
            return Column(Span(title, "dim"), cells, right=True)

        columns = [
            Column(heading("Metrics"), [Span(key) for key in shown], least=24),
            numbers("last", [formats.metric(curve.last) for curve in curves]),
        ]
        optional = [
            numbers("min", [_extreme(curve.lowest) for curve in curves]),
            numbers("max", [_extreme(curve.highest) for curve in curves]),
            numbers("step", [Span(f"{curve.last_step:,}") for curve in curves]),
            numbers("points", [Span(f"{curve.count:,}") for curve in curves]),
        ]
        if self.screen.is_terminal and self.screen.has_unicode:
            width = 12 if self.screen.width < 100 else 24
            trends = [Span(chart.sparkline(curve, width), "cyan") for curve in curves]
            optional.insert(3, Column(Span(""), trends))
        for column in optional:
            if fits(self.screen, [*columns, column]):
                columns.append(column)
        columns.sort(key=lambda column: not column.title.text)  # The trend goes last.
        lines = table(self.screen, columns) + more(len(chosen) - len(shown))
        for key, curve in zip(shown, curves, strict=True):
            if curve.non_finite:
                problem = f"{key} is first NaN or infinite at step {curve.first_non_finite_step:,}."
                return lines + paragraph(self.screen, problem, "red")
        return lines

    def _charts(self, most: int | None, *, tall: bool = True) -> list[Line]:
        curves, (pen,) = self.summary.curves, chart.pens(self.screen, 1)
        chosen, how = self.keys(), self.plotting
        if self.summary.status != "running":
            how.check(curves)
        if not self.patterns:
            moving = [key for key in chosen if curves[key].moves and not how.is_axis(key)]
            chosen = keys.worth_plotting(moving, most, everything=self.everything)
        charts = {key: [(pen, how.curve([self.summary], key))] for key in chosen[:most]}
        return chart.grid(self.screen, charts, how, tall=tall)

    def _others(self, *, alerts: bool = False) -> list[Line]:
        others = [e for e in self.summary.others.values() if (e.kind == "alert") == alerts]
        shown = others[: self._most(OTHERS)]
        if not shown:
            return []
        columns = [
            Column(
                heading("Alerts" if alerts else "Also logged"),
                [Span(each.key) if each.key else MISSING for each in shown],
                least=24,
            ),
            Column(Span("kind", "dim"), [Span(each.kind) for each in shown]),
            Column(Span("count", "dim"), [Span(f"{each.count:,}") for each in shown], right=True),
        ]
        latest = [_latest(each) for each in shown]
        if fits(self.screen, wider := [*columns, Column(Span("latest", "dim"), latest, least=12)]):
            columns = wider
        return table(self.screen, columns) + more(len(others) - len(shown))

    def _trackers(self, *, links: bool = True) -> list[Line]:
        summary, screen = self.summary, self.screen
        if not summary.deliveries:
            advice = f"Send it to a tracker: {self._sync_command()} --to NAME"
            return paragraph(screen, advice, "dim") if links else []
        names = Column(Span(""), [Span(each.tracker) for each in summary.deliveries], least=12)
        states = Column(Span(""), [_state(each) for each in summary.deliveries], least=12)
        lines = [[heading("Trackers")]]
        for line, each in zip(table(screen, [names, states]), summary.deliveries, strict=True):
            place = (each.link or each.destination) if links else None
            beside = [*line, Span(f"  {screen.safe(place)}")] if place else line
            if screen.is_terminal and line_width(beside) > screen.width:
                lines += [line, [Span(f"  {place}")]]
            else:
                lines.append(beside)
            for problem in filter(None, [each.problem, *each.backlog.held[: self._most(OTHERS)]]):
                lines += paragraph(screen, problem, "red", indent=2)
            if links and each.backlog.skipped:
                note = f"It has no place for: {', '.join(each.backlog.skipped)}."
                lines += paragraph(screen, note, "dim", indent=2)
        if summary.status != "running" and not all(d.backlog.delivered for d in summary.deliveries):
            lines.append([Span(f"Send the rest: {self._sync_command()}", "yellow")])
        return lines

    def _sync_command(self) -> str:
        """By path, which holds whatever ``HUB_DIR`` is, and cannot be taken for an option."""
        return f"hub sync {shlex.quote(formats.nearby(self.summary.folder.path))}"


def more(left_out: int, option: str = "--all") -> list[Line]:
    return [remark(f"and {left_out:,} more, which {option} shows")] if left_out else []


def _commit(git: Git, *, whole: bool) -> str:
    branch = f" on {git.branch}" if git.branch else ""
    changes = {True: ", with changes", False: "", None: ", perhaps with changes"}[git.dirty]
    return f"{git.commit if whole else git.commit[:10]}{branch}{changes}"


def _latest(logged: Logged) -> Span:
    if logged.rows is not None:
        return Span(formats.count(logged.rows, "row"))
    return Span(logged.latest) if logged.latest else MISSING


def _state(delivery: Delivery) -> Span:
    backlog = delivery.backlog
    if backlog.delivered:
        return Span("up to date", "green")
    rejected = f", {backlog.rejected:,} rejected" if backlog.rejected else ""
    style = "red" if delivery.problem else "yellow"
    return Span(f"lacks {formats.backlog(backlog)}{rejected}", style)


def _extreme(value: float | None) -> Span:
    return MISSING if value is None else formats.metric(value)
