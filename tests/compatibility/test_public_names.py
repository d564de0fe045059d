"""What was released keeps working: every line of `released.txt` stays true.

After adding to the public API, run this file as a script to add its lines. Never remove one.
"""

import dataclasses
import enum
import importlib
import inspect
from pathlib import Path

import typer.main

from hub.callbacks.selection import CALLBACK
from hub.cli import app
from hub.discovery.plugin import FRAMEWORK, TRACKER

RELEASED = Path(__file__).with_name("released.txt")


def arguments(name, function):
    """A line for each argument, with its position if it has one, and a line for those required."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    for index, parameter in enumerate(named):
        position = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {index}"
        yield f"{name} takes {parameter.name}{position}"
    yield f"{name} needs {' '.join(p.name for p in named if p.default is p.empty) or 'nothing'}"


def facts_about(name, thing):
    yield name
    if inspect.isfunction(thing):
        yield from arguments(name, thing)
    elif isinstance(thing, type) and issubclass(thing, Exception):
        yield from (f"{name} is a {base.__name__}" for base in thing.__mro__[1:-3])
    elif isinstance(thing, type) and issubclass(thing, enum.Enum):
        yield from (f"{name}.{member}" for member in thing.__members__)
    elif isinstance(thing, type):
        fields = (
            [field.name for field in dataclasses.fields(thing)]
            if dataclasses.is_dataclass(thing)
            else []
        )
        for member in sorted({*vars(thing), *fields, *getattr(thing, "__struct_fields__", ())}):
            if not member.startswith(("_", "test_", "hub_sandbox")):
                yield from facts_about(f"{name}.{member}", getattr(thing, member, None))
        if name in ("hub.MetricManager", "hub.training.Lifecycle"):
            yield from arguments(name, thing)


def facts():
    for module in map(
        importlib.import_module, ["hub", "hub.plugins", "hub.training", "hub.testing"]
    ):
        for name in module.__all__:
            yield from facts_about(f"{module.__name__}.{name}", getattr(module, name))
    for kind, specs in (TRACKER, FRAMEWORK, CALLBACK):
        for hook in (name for name in vars(specs) if name.startswith("hub_")):
            given = list(inspect.signature(getattr(specs, hook)).parameters)[1:]
            yield f"{kind} hook {hook}"
            yield from (f"{kind} hook {hook} gives {argument}" for argument in given)
    for name, command in typer.main.get_command(app).commands.items():
        yield f"command {name}"
        flags = [flag for parameter in command.params for flag in parameter.opts]
        yield from (f"command {name} {flag}" for flag in flags if flag.startswith("-"))


def test_nothing_that_was_released_is_gone_or_changed():
    assert set(RELEASED.read_text().splitlines()) - set(facts()) == set()


def test_everything_public_is_on_the_list():
    assert set(facts()) - set(RELEASED.read_text().splitlines()) == set()


if __name__ == "__main__":
    known = RELEASED.read_text().splitlines() if RELEASED.exists() else []
    RELEASED.write_text("".join(f"{line}\n" for line in sorted({*known, *facts()})))
