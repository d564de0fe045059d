"""Config objects, as flat, masked, plain data."""

import dataclasses
import math
import os
import re
import sys
from collections.abc import Mapping, Sequence, Set
from enum import Enum
from numbers import Real
from types import SimpleNamespace
from typing import Any

import msgspec

from hub import limits
from hub.capture.omegaconf import readable
from hub.capture.secrets import MASK, is_secret, mask, mask_text
from hub.capture.values import to_key, to_text
from hub.errors import UsageError, describe
from hub.names import KeepAll, encodable
from hub.notices import Once

_LARGEST_ARRAY = 1_000
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def to_params(config: object, once: Once) -> dict[str, Any]:
    """``config`` flattened with ``/``. The object itself is left as it is."""
    flat = _flatten(to_plain(config, once), None, once)
    params = KeepAll(reserved=dict(flat))  # `{"a/b": 1, "a": {"b": 2}}` has one name twice.
    for name, value in flat:
        params[name] = value
    return dict(params)


def to_plain(config: object, once: Once) -> dict[str, Any]:
    """``config`` as nested dicts and lists, masked."""
    fields = fields_of(config)
    if fields is None:
        raise UsageError(
            f"A config cannot be a {type(config).__name__}. Pass a mapping, a dataclass,"
            " a Namespace, or an object with to_dict() or model_dump()."
        )
    plain: dict[str, Any] = mask(_Copier(once).table(fields, "", (id(config),)))
    return plain


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value := readable(value), Mapping):
        return value
    if isinstance(value, type):
        return None
    for method in ("to_dict", "model_dump", "_asdict"):
        if callable(getattr(type(value), method, None)):
            fields = getattr(value, method)()
            return fields if isinstance(fields, Mapping) else None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    # Whoever holds a Namespace has imported argparse, which `import hub` would feel.
    namespace = getattr(sys.modules.get("argparse"), "Namespace", SimpleNamespace)
    return vars(value) if isinstance(value, (namespace, SimpleNamespace)) else None


class _Copier:
    """Copies one config, within a budget: shared parts can make a small object a vast tree."""

    def __init__(self, once: Once) -> None:
        self._once = once
        self._budget = limits.KEYS_PER_CALL

    def table(
        self, fields: Mapping[Any, Any], where: str, parents: tuple[int, ...]
    ) -> dict[str, Any]:
        table = KeepAll(reserved={key for key in fields if type(key) is str})
        for key in list(fields):
            if self._budget <= 0:
                self._overflow()
                break
            name = encodable(str(key.value if isinstance(key, Enum) else key))
            try:
                table[name] = self._copy(fields[key], f"{where}/{name}".lstrip("/"), parents)
            except Exception as error:  # A foreign object may raise anything.
                cause = MASK if is_secret(name, "?") else describe(error)
                message = f"Could not read the config value {name!r}: {cause}."
                self._once(("param", name), mask_text(message))
                table[name] = "<unreadable>"
        return dict(table)

    def _copy(self, value: Any, where: str, parents: tuple[int, ...]) -> Any:
        self._budget -= 1
        if isinstance(value, Enum):
            value = value.value if isinstance(value.value, str) else value.name
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return to_text(where, value, self._once)
        if isinstance(value, float):
            return float(value)
        if isinstance(value, int):
            return int(value) if abs(value) < 2**64 else str(value)
        if id(value) in parents:
            return "<cycle>"
        if len(parents) >= limits.NESTING:
            self._once("deep", f"Config values over {limits.NESTING} levels deep were left out.")
            return "<too deep>"
        parents = (*parents, id(value))
        value = readable(value)
        if (fields := fields_of(value)) is not None:
            return self.table(fields, where, parents)
        if isinstance(value, Set):
            value = sorted(value, key=str)
        if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
            if len(value) > self._budget:
                self._overflow()
                return f"<{len(value)} items>"
            return [self._copy(item, where, parents) for item in value]
        return self._copy(_stand_in(value), where, parents)

    def _overflow(self) -> None:
        self._once(
            "wide",
            f"A config holds over {limits.KEYS_PER_CALL:,} values; the excess was left out."
            " Use log_artifact for data.",
        )


def _stand_in(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "__qualname__"):
        return f"{getattr(value, '__module__', None) or ''}.{value.__qualname__}".lstrip(".")
    if hasattr(value, "tolist") and hasattr(value, "shape"):
        small = math.prod(value.shape) <= _LARGEST_ARRAY
        plain = value.tolist() if small else f"<array of shape {tuple(value.shape)}>"
        if not isinstance(plain, type(value)):
            return plain
        # Python has no type for NumPy's long double, so `tolist` gives it back.
        overflows = sys.float_info.max < abs(value) < math.inf
        if not overflows and isinstance(value, Real):
            return float(value)
    # Without the address, the same object reads the same after a resume.
    return _ADDRESS.sub("", str(value))


def _flatten(table: dict[str, Any], prefix: str | None, once: Once) -> list[tuple[str, Any]]:
    flat = []
    for key, value in table.items():
        try:
            name = to_key(key, prefix)
        except UsageError as error:
            once(("key", str(error)), f"Dropped a config value. {error}")
            continue
        if isinstance(value, dict) and value:
            flat += _flatten(value, name, once)
        else:
            flat.append((name, value))
    return flat
