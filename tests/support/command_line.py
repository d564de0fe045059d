"""Running `hub` in the test's process, and reading what it prints."""

import io
import json
import re
import sys
from types import SimpleNamespace

import pytest

import hub
import hub.cli

COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Stream(io.TextIOWrapper):
    terminal = False

    def isatty(self):
        return self.terminal


def caller(monkeypatch, capsys, caplog):
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("LINES", "24")
    monkeypatch.delenv("NO_COLOR", raising=False)

    def call(*arguments, columns=None, encoding="utf-8", code=0):
        stream = Stream(io.BytesIO(), encoding, newline="")
        stream.terminal = columns is not None
        capsys.readouterr()
        caplog.clear()
        with monkeypatch.context() as patch:
            patch.setenv("COLUMNS", str(columns or 80))
            patch.setattr(sys, "argv", ["hub", *map(str, arguments)])
            patch.setattr(sys, "stdout", stream)
            with pytest.raises(SystemExit) as exit:
                hub.cli.main()
        errors = capsys.readouterr().err + caplog.text
        assert (exit.value.code or 0) == code, errors
        raw = stream.buffer.getvalue().decode(stream.encoding)
        return SimpleNamespace(raw=raw, text=COLOUR.sub("", raw), errors=errors)

    return call


def train(id, rows=(), **arguments):
    with hub.init(id=id, **{"report_to": "none"} | arguments) as run:
        for values in rows:
            run.log(values)
    return run


def strict(result):
    return json.loads(result.raw, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def row(text, first):
    """The words of the first line that starts with this one."""
    return next(words[1:] for words in map(str.split, text.splitlines()) if words[:1] == [first])


def ids(result):
    return [run["id"] for run in strict(result)]
