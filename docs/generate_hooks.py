"""Writes hooks.md from the hook specs: ``python docs/generate_hooks.py``."""

import ast
import inspect
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import hub.errors
import hub.events
import hub.plugins
from hub.callbacks.selection import CALLBACK
from hub.discovery.entries import Kind
from hub.discovery.plugin import FRAMEWORK, TRACKER
from hub.importing.sources import SOURCE

SPECS = dict([TRACKER, FRAMEWORK, SOURCE, CALLBACK])
PAGE = Path(__file__).with_name("hooks.md")
FAILURES = ("RetryError", "RejectError", "StopError", "OptionError")
INTRODUCTION = """\
<!-- Written by generate_hooks.py. Change the specs and docstrings, then run it. -->

# Hook reference

A plugin is a class whose methods are marked with `@hub.hookimpl`. It implements only the hooks that
it needs, and each of them takes only the arguments that it needs, by name and without defaults. A
misspelt hook or argument is an error when the plugin loads; mark a hook of a later hub with
`@hub.hookimpl(optionalhook=True)`. The *trainer* is the training process, and a *courier* is the
process that delivers to one tracker. [Writing a tracker](writing-a-tracker.md) is the tutorial."""


def page() -> str:
    modules = [hub.events, hub.errors, *map(inspect.getmodule, SPECS.values())]
    definitions = {
        name: node
        for module in filter(None, modules)
        for node in ast.parse(inspect.getsource(module)).body
        if (name := _name(node))
    }
    specs = {kind: _class(definitions[spec.__name__]) for kind, spec in SPECS.items()}
    blocks = [INTRODUCTION, _overview(specs)]
    for kind, spec in specs.items():
        blocks += [f"## {kind.capitalize()} hooks", _doc(spec)]
        for hook in _methods(spec):
            blocks += [f"### {hook.name}", f"```python\n{_signature(hook)}\n```", _doc(hook)]
    blocks.append("## Types")
    hooks = [hook for spec in specs.values() for hook in _methods(spec)]
    for name in _reached(hooks, definitions):
        blocks += [f"### {name}", *_describe(definitions[name])]
    failures = [(f"`hub.{name}`", _doc(_class(definitions[name]))) for name in FAILURES]
    blocks += ["## Failures", _table(("raise", "when"), failures)]
    blocks += ["## Tools", "These are in `hub.plugins`.", _tools()]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _overview(specs: dict[Kind, ast.ClassDef]) -> str:
    rows = [
        (kind, f"`hub.{kind}s`", ", ".join(f"[`{h.name}`](#{h.name})" for h in _methods(spec)))
        for kind, spec in specs.items()
    ]
    return _table(("kind", "entry-point group", "hooks"), rows)


def _reached(hooks: list[ast.FunctionDef], definitions: dict[str, ast.stmt]) -> list[str]:
    """The types that hooks take and return, and those that these are made of."""
    names: list[str] = []
    queue: list[ast.AST] = [*hooks]
    for node in queue:
        for part in ast.walk(node):
            name = part.id if isinstance(part, ast.Name) else ""
            if name in definitions and name not in names:
                names.append(name)
                queue.append(definitions[name])
    return sorted(names)


def _describe(node: ast.stmt) -> Iterator[str]:
    if not isinstance(node, ast.ClassDef):
        source = ast.unparse(node).replace("'", '"')
        yield f"```python\n{source}\n```"
        return
    yield _doc(node)
    bases = [name for name in map(ast.unparse, node.bases) if hasattr(hub.events, name)]
    if bases := [f"[{name}](#{name.lower()})" for name in bases if name != "Struct"]:
        yield f"It has the fields of {', '.join(bases)} too."
    fields, members, is_event = [], [], hasattr(hub.events, node.name)
    for statement, following in pairwise([*node.body, None]):
        if isinstance(statement, ast.AnnAssign) and "ClassVar" not in ast.unparse(statement):
            type_ = ast.unparse(statement.annotation).strip("'")
            default = f"`{ast.unparse(statement.value)}`" if statement.value else ""
            default = default.replace("field(default_factory=dict)", "{}")
            fields.append((f"`{_name(statement)}`", f"`{type_}`", default, _note(following)))
        elif isinstance(statement, ast.Assign) and not is_event:
            members.append(f"`{_name(statement)}`")
    if fields:
        yield _table(("field", "type", "default", "note"), fields)
    if members:
        yield f"Members: {', '.join(members)}."
    if methods := [
        (f"`{_signature(each)}`", _doc(each)) for each in _methods(node) if not is_event
    ]:
        yield _table(("method", "effect"), methods)


def _tools() -> str:
    rows, classes = [], []
    for name in hub.plugins.__all__:
        (node,) = ast.parse(inspect.getsource(getattr(hub.plugins, name))).body
        if isinstance(node, ast.FunctionDef):
            rows.append((f"`{_signature(node)}`", _doc(node)))
        else:
            classes += [f"### {name}", *_describe(node)]
    return "\n\n".join(filter(None, [_table(("function", "what it gives"), rows), *classes]))


def _name(node: ast.stmt) -> str | None:
    if isinstance(node, ast.ClassDef):
        return node.name
    if isinstance(node, ast.AnnAssign):
        return ast.unparse(node.target)
    return ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else None


def _class(node: ast.stmt) -> ast.ClassDef:
    assert isinstance(node, ast.ClassDef)
    return node


def _methods(node: ast.ClassDef) -> list[ast.FunctionDef]:
    return [f for f in node.body if isinstance(f, ast.FunctionDef) and not f.name.startswith("_")]


def _signature(function: ast.FunctionDef) -> str:
    arguments = re.sub(r"\A(self|cls)(, )?", "", ast.unparse(function.args)).replace("=", " = ")
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    return f"{function.name}({arguments}){returns}"


def _doc(node: ast.ClassDef | ast.FunctionDef) -> str:
    return (ast.get_docstring(node) or "").replace("``", "`")


def _note(node: ast.stmt | None) -> str:
    """The docstring that follows a field."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return str(node.value.value).replace("``", "`")
    return ""


def _table(titles: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in (titles, *cells)]
    return "\n".join([lines[0], "|---" * len(titles) + "|", *lines[1:]])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
