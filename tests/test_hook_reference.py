import runpy
from pathlib import Path

import msgspec

import hub

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "hooks.md").read_text("utf-8")
GENERATOR = runpy.run_path(str(DOCS / "generate_hooks.py"))


def test_the_page_is_what_the_specs_give():
    page = GENERATOR["page"]()
    assert page == PAGE, "docs/hooks.md is stale. Run: python docs/generate_hooks.py"


def test_every_hook_and_the_fields_of_its_types_are_on_the_page():
    for specs in GENERATOR["SPECS"].values():
        for hook in (name for name in dir(specs) if name.startswith("hub_")):
            assert f"### {hook}\n\n```python\n{hook}(" in PAGE
    for type_ in (hub.RunInfo, hub.Prepared, hub.Metrics, hub.Histogram, hub.Artifact):
        assert f"### {type_.__name__}\n" in PAGE
        for field in msgspec.structs.fields(type_):
            assert f"| `{field.name}` |" in PAGE
