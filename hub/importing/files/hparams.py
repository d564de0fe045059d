"""Lightning's ``hparams.yaml``. It names Python objects, of which none is made here."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from hub import limits
from hub.errors import SourceError, describe
from hub.events import Params
from hub.hookspecs.source import Damage
from hub.importing.files.text import too_deep
from hub.importing.untrusted import within


class _Loader(yaml.SafeLoader):
    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._depth > limits.NESTING:
            raise too_deep()
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Lightning writes no merge keys, and a few lines of them can stand for billions."""

    def construct_plain(self, tag: str, node: yaml.Node) -> Any:
        """An object as its fields, and failing that as its class's name."""
        form, _, name = tag.removeprefix("tag:yaml.org,2002:python/").partition(":")
        if isinstance(node, yaml.MappingNode):
            fields = self.construct_mapping(node)
            return fields.get("dictitems", fields)
        if not isinstance(node, yaml.SequenceNode):
            return node.value or name
        if name.startswith("pathlib."):
            return str(PurePosixPath(*(str(self.construct_scalar(part)) for part in node.value)))
        return f"<{name}>" if form.startswith("object") else self.construct_sequence(node)


_Loader.add_multi_constructor("", _Loader.construct_plain)


def read_hparams(path: Path) -> Iterator[Params | Damage]:
    try:
        if within(path.parent, path.name).stat().st_size > limits.YAML_BYTES:
            raise SourceError(f"it is over the limit of {limits.YAML_BYTES >> 10} KiB")
        values = yaml.load(path.read_bytes(), _Loader) or {}
        if not isinstance(values, dict):
            raise SourceError("it holds no mapping")
    except Exception as error:  # PyYAML lets its constructors' own errors through.
        yield Damage(f"{path} is left out: {describe(error)}")
    else:
        yield Params(time=0, values=values)
