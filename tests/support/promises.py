"""Holds today's code to `tests/compatibility/released.txt`."""

import ast
import dataclasses
import importlib
import inspect
import json
import os
import pkgutil
import re
from functools import cache
from pathlib import Path
from typing import Literal, get_args, get_origin
from unittest import mock

import pytest
import typer.main
from typer.testing import CliRunner

import hub
from hub.callbacks.selection import CALLBACK
from hub.cli import make_app
from hub.discovery.plugin import FRAMEWORK, TRACKER

RELEASED = Path(__file__).parents[1] / "compatibility" / "released.txt"
ROLES = {role.kind: role.specs for role in (TRACKER, FRAMEWORK, CALLBACK)}


def promises():
    """The entries of each distribution."""
    text = re.sub(r"\n +", " ", re.sub(r"(?m)^#.*", "", RELEASED.read_text()))
    init = re.search(r"(?m)^hub\.init\((.*)\)", text)[1].replace(" *,", "")
    text = text.replace("(project=, *, **init", "(" + init.replace(",", ", *,", 1))
    sections = re.findall(r"(?m)^\[(.*)\]\n([^[]*)", text.replace("**init", init))
    return {name: list(filter(None, body.splitlines())) for name, body in sections}


def renamings(entry):
    """The entry, with each of its names changed in turn: how a rename in the code would look."""
    subject = re.match(r"[^:(]*", entry).end()
    # A positional-only argument has no name to keep, nor has a run that a command is given.
    names = re.compile(r"[\w-]+(?![\w-]|.*/)").finditer(entry, subject)
    ends = [name.end() for name in names] + ([] if entry.startswith("JSON") else [subject])
    return [f"{entry[:end]}_{entry[end:]}" for end in ends]


class Product:
    """Today's code, as far as promises speak of it.

    `samples` has an object for each subject whose class does not show all of its attributes, and
    `needs` has the positional arguments of each class that takes `**arguments` after some.
    """

    def __init__(self, samples=None, needs=None):
        self.samples, self.needs = samples or {}, needs or {}
        self._names = cache(self._names)

    def broken(self, entries):
        """What is no longer true, and why."""
        return [f"{entry}  <- {why}" for entry in entries if (why := self._fault(entry))]

    def _fault(self, entry):
        subject, form, rest = re.fullmatch(r"([^:(]*)([:(]) ?(.*?)\)?", entry).groups()
        try:
            if form == "(":
                return self._fault_of_call(subject, rest)
            has = self._names(subject)
        except (AttributeError, ImportError, KeyError, hub.SelectionError) as error:
            return repr(error)
        return " ".join(f"no {name}" for name in rest.split() if not has(name))

    def _names(self, subject):
        """A function that says whether the subject has a name."""
        if subject in self.samples:
            return _members(self.samples[subject])
        match subject.split():
            case ["hub.toml"]:
                names = _settings()
            case ["options", "of", tracker]:
                names = _options(tracker)
            case ["variables", "of", package]:
                names = _variables(package)
            case ["flags", "of", "hub", *command]:
                names = _flags(command)
            case ["JSON", "of", "hub", *command]:
                names = _paths(_json(*command))
            case [kind, "plugins"]:
                names = [each["name"] for each in _json("plugins") if each["kind"] == kind]
            case [kind, "hook", hook]:
                names = inspect.signature(getattr(ROLES[kind], hook)).parameters
            case [dotted]:
                return _members(pkgutil.resolve_name(dotted))
            case _:
                raise KeyError(subject)
        return set(names).__contains__

    def _fault_of_call(self, subject, shape):
        function = pkgutil.resolve_name(subject)
        parameters = [
            p for p in inspect.signature(function).parameters.values() if p.name != "self"
        ]
        by_position = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        by_name = {
            p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        }
        needed = {p.name for p in (*by_position, *by_name.values()) if p.default is p.empty}
        words = shape.replace(",", " ").split()
        for index, word in enumerate(words):
            name = word.removesuffix("=")
            if name in ("*", "/"):
                continue
            if "*" not in words[:index]:
                position = index - ("/" in words[:index])
                if position >= len(by_position):
                    return f"{name} cannot be given by position"
                if "/" in words[index:]:
                    name = by_position[position].name
                elif by_position[position] is not by_name.get(name):
                    return f"{name} is not the argument at {position}"
            elif name not in by_name and not self._passes_on(function, subject, name):
                return f"no {name}"
            if not word.endswith("="):
                needed.discard(name)
        return " ".join(f"needs {name}" for name in needed)

    def _passes_on(self, function, subject, name):
        """Behind `**arguments`, only a call can tell."""
        if not (inspect.isclass(function) and inspect.getfullargspec(function).varkw):
            return False
        try:
            function(*self.needs.get(subject, ()), **{name: None})
        except (TypeError, hub.UsageError):
            return False
        return True


def _members(thing):
    if get_origin(thing) is Literal:
        return get_args(thing).__contains__
    if isinstance(thing, dict):
        return set(_paths(thing)).__contains__
    fields = [f.name for f in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
    return lambda name: name in fields or hasattr(thing, name)


def _paths(data):
    if isinstance(data, list):
        return [path for item in data for path in _paths(item)]
    if isinstance(data, dict):
        return [*data, *(f"{key}.{path}" for key in data for path in _paths(data[key]))]
    return []


def _known_keys(**arguments):
    """They are listed in the error for an unknown one."""
    with pytest.raises(hub.HubError) as caught:
        hub.init(**arguments)
    if not (listed := re.search(r"Known keys: (.*)\.", str(caught.value))):
        raise caught.value
    return listed[1].split(", ")


def _settings():
    Path("unknown.toml").write_text("unknown = 1")
    with mock.patch.dict(os.environ, HUB_CONFIG="unknown.toml"):
        return _known_keys()


def _options(tracker):
    with mock.patch.dict(os.environ, HUB_OFFLINE="1"):
        return _known_keys(report_to=tracker, options={tracker: {"unknown": 1}})


def _variables(package):
    """Those that a run looks up, and those that the source spells out for other occasions."""
    folder = Path(importlib.import_module(package).__file__).parent
    nodes = (n for path in folder.rglob("*.py") for n in ast.walk(ast.parse(path.read_bytes())))
    spelt = [node.value for node in nodes if isinstance(node, ast.Constant)]
    environ = type(os.environ)
    watched = mock.patch.object(
        environ, "__getitem__", autospec=True, side_effect=environ.__getitem__
    )
    with mock.patch.dict(os.environ, HUB_OFFLINE="1", WANDB_MODE=""), watched as look_up:
        hub.init(report_to=package.partition("_")[2] or "none").finish()
        return [*spelt, *(call.args[1] for call in look_up.call_args_list)]


def _flags(words):
    command = typer.main.get_command(make_app())
    for word in words:
        command = command.commands[word]
    return [flag for parameter in command.params for flag in parameter.opts]


def _json(*arguments):
    return json.loads(CliRunner().invoke(make_app(), [*arguments, "--json"]).stdout)


def assert_kept(product, distribution):
    """Every entry holds, and would not if any one of its names were changed."""
    entries = promises()[distribution]
    assert product.broken(entries) == []
    renamed = [each for entry in entries for each in renamings(entry)]
    assert [each for each in renamed if not product.broken([each])] == []
