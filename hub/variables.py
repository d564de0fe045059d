"""Options that declare their environment variables, so that the core reads those."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_origin, get_type_hints

import msgspec

from hub.errors import OptionError
from hub.settings import env_text, to_flag


@dataclass(frozen=True)
class Variable:
    """An option's environment variable: ``uri: Annotated[str | None, Variable("X_URI")] = None``.

    Its text is converted to the option's type. An option that was given wins over it, unless the
    variable ``overrides``.
    """

    name: str
    overrides: bool = False


def with_variables(given: Mapping[str, Any], options: type) -> dict[str, Any]:
    """The options that were given, and those that the variables of the class ``options`` set."""
    merged = dict(given)
    for field, type_ in get_type_hints(options, include_extras=True).items():
        notes = type_.__metadata__ if get_origin(type_) is Annotated else ()
        for variable in (note for note in notes if isinstance(note, Variable)):
            text = env_text(variable.name)
            if text is not None and (variable.overrides or merged.get(field) in (None, "")):
                merged[field] = _convert(variable.name, text, type_)
    return merged


def _convert(name: str, text: str, type_: Any) -> Any:
    if type_.__origin__ in (bool, bool | None):
        return to_flag(name, text, OptionError)
    try:
        return msgspec.convert(text, type_, strict=False)
    except msgspec.ValidationError as error:
        raise OptionError(f"{name} is {text!r}: {error}. Correct it, or unset it.") from None
