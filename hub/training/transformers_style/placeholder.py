"""What a trainer holds in the place of a built-in callback that hub has replaced."""

from functools import cache
from typing import Any, ClassVar

from hub.mirror.natives import on_demand
from hub.training.routing import main_name

_NATIVE = ("tb_writer", "vdl_writer", "_experiment", "_clearml_task")
"""Where the built-ins keep their SDK's run or writer."""


class Placeholder:
    """An instance of the built-in that does nothing, and has not imported its SDK.

    Scripts can find and remove it as they would the built-in. It becomes the real one if hub cannot
    do its work, or if the script handles its attributes before hub has begun to.
    """

    hub_name: ClassVar[str]
    """In ``report_to``."""
    hub_built_in: ClassVar[Any]
    hub_serves = False
    """hub has begun to do its work."""

    def __init__(self) -> None:
        pass

    def __del__(self) -> None:
        """The built-in's own would end the SDK's run."""

    def __reduce__(self) -> tuple[Any, ...]:
        return placeholder, (self.hub_name, self.hub_built_in)

    def __getattr__(self, name: str) -> Any:
        # Libraries probe callbacks for attributes of their own, which must not cost an import.
        if name not in self.hub_built_in.__init__.__code__.co_names:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if not self.hub_serves:
            return getattr(self.restore(), name)
        if name in _NATIVE:
            return on_demand(main_name(self.hub_name))
        return name == "_initialized" or getattr(self.hub_built_in(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        serves = self.hub_serves or name == "hub_serves"
        object.__setattr__(self if serves else self.restore(), name, value)

    def restore(self) -> Any:
        """Become the built-in, as if hub had never been there."""
        built_in = self.hub_built_in
        state = vars(built_in())
        vars(self).clear()
        object.__setattr__(self, "__class__", built_in)
        vars(self).update(state)
        return self


def placeholder(name: str, built_in: type) -> Placeholder:
    return _class_for(name, built_in)()


@cache
def _class_for(name: str, built_in: type) -> type[Placeholder]:
    events = {event: _ignore for event in dir(built_in) if event.startswith("on_")}
    members = {"hub_name": name, "hub_built_in": built_in, "setup": _set_up, **events}
    return type(built_in.__name__, (Placeholder, built_in), members)


def _ignore(*arguments: object, **given: object) -> None:
    pass


def _set_up(self: Placeholder, *arguments: Any, **given: Any) -> None:
    """Scripts call this to have the SDK's run before training."""
    if not self.hub_serves:
        self.restore().setup(*arguments, **given)
