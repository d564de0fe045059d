"""The manual's tables of what each backend keeps say what the plugins do and the kit checks."""

import ast
import tomllib
from pathlib import Path

import pytest

from hub.delivery.dispatch import takes
from hub.discovery.plugin import TRACKER, Plugin
from hub.events import KINDS, hook_of
from hub.testing import TrackerContract

ROOT = Path(__file__).parents[1]
READERS = {
    kind: next(name for name in (f"read_{kind}", f"read_{kind}s") if hasattr(TrackerContract, name))
    for kind in KINDS
} | {"status": "read_status"}
TRACKERS = {
    project.parent.name.removeprefix("hub-"): next(iter(points.values()))
    for project in sorted(ROOT.glob("plugins/*/pyproject.toml"))
    if (
        points := tomllib.loads(project.read_text("utf-8"))["project"]
        .get("entry-points", {})
        .get("hub.trackers")
    )
}


def documented(name):
    """The cells of a backend's column, by kind."""
    page = (ROOT / "docs" / "quickstart.md").read_text("utf-8")
    section = page.split("## What each backend keeps")[1].split("\n## ")[0]
    link = f"(plugins/{name}.md)"
    (table,) = [part for part in section.split("\n\n") if part.startswith("| ") and link in part]
    lines = [line for line in table.splitlines() if line.startswith("| ")]
    titles, *rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    (column,) = [at for at, title in enumerate(titles) if link in title]
    return {row[0].lower(): row[column] for row in rows}


def read_by_the_kit(name):
    """The methods of a plugin's contract classes. Importing its tests would need its SDK."""
    files = [*ROOT.glob("tests/support/*.py"), *ROOT.glob(f"plugins/hub-{name}/tests/*.py")]
    nodes = (node for file in files for node in ast.parse(file.read_text("utf-8")).body)
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    contracts = [each for each in classes if "TrackerContract" in map(ast.unparse, each.bases)]
    mixins = {ast.unparse(base) for each in contracts for base in each.bases}
    return {
        method.name
        for each in classes
        if each in contracts or each.name in mixins
        for method in each.body
        if isinstance(method, ast.FunctionDef)
    }


@pytest.mark.parametrize("name", TRACKERS)
def test_a_backend_keeps_what_its_table_says(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "plugins" / f"hub-{name}")
    plugin, cells = Plugin.load(TRACKER, name, TRACKERS[name]), documented(name)
    assert cells.keys() == READERS.keys()
    hooked = {kind for kind in KINDS if plugin.implements(hook_of(kind))}
    fallen_back = {kind for kind in KINDS if takes(plugin, kind)} - hooked
    assert {kind for kind in KINDS if cells[kind] == "fallback"} == fallen_back
    assert {kind for kind in KINDS if cells[kind]} == hooked | fallen_back
    if methods := read_by_the_kit(name):  # A tracker that is no store cannot take the kit.
        kept = {kind for kind, cell in cells.items() if cell not in ("", "fallback")}
        assert {kind for kind in kept if READERS[kind] not in methods} == set()
