"""One plugin, validated against its specs.

Each gets a pluggy manager of its own. In a shared one, a plugin that raises skips the others,
and one that fails to register stays half registered.
"""

import dataclasses
import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
import pluggy

from hub.discovery.entries import Kind
from hub.errors import OptionError, PluginError, describe
from hub.hookspecs.framework import FrameworkSpecs
from hub.hookspecs.markers import PROJECT
from hub.hookspecs.tracker import TrackerSpecs
from hub.names import suggest
from hub.settings import convert
from hub.variables import with_variables


class Role(NamedTuple):
    """A kind of plugin, and its hooks."""

    kind: Kind
    specs: type


TRACKER = Role("tracker", TrackerSpecs)
FRAMEWORK = Role("framework", FrameworkSpecs)


class _Manager(pluggy.PluginManager):
    """Looking at each attribute is most of what a plugin costs ``init``, so this looks at fewer."""

    def parse_hookspec_opts(self, module_or_class: Any, name: str) -> pluggy.HookspecOpts | None:
        if (key := (module_or_class, name)) not in _spec_options:
            _spec_options[key] = super().parse_hookspec_opts(module_or_class, name)
        return _spec_options[key]

    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        return None if name.startswith("__") else super().parse_hookimpl_opts(plugin, name)


_spec_options: dict[tuple[object, str], pluggy.HookspecOpts | None] = {}


class Plugin:
    """A tracker, source, framework or callback, through which its hooks are called."""

    def __init__(self, role: Role, name: str, instance: object) -> None:
        self.name = name
        self.instance = instance
        self._kind = role.kind
        self._manager = _Manager(PROJECT)
        self._manager.add_hookspecs(role.specs)
        try:
            self._manager.register(instance, name)
            _validate(self._manager, instance, role.specs)
        except (PluginError, pluggy.PluginValidationError) as error:
            problem = " ".join(str(error).split())
            raise PluginError(f"The {role.kind} {name!r} is invalid: {problem}") from None

    @classmethod
    def load(cls, role: Role, name: str, target: str) -> "Plugin":
        """Import and instantiate ``module:Class``."""
        try:
            instance = pkgutil.resolve_name(target.partition("[")[0].strip())()
        except (Exception, SystemExit) as error:  # The plugin boundary.
            raise PluginError(
                f"The {role.kind} {name!r} failed to load: {describe(error)}"
            ) from error
        return cls(role, name, instance)

    @classmethod
    def wrap(cls, role: Role, given: object) -> "Plugin":
        """An object that the user passed in, or a class to make one from."""
        instance = given() if isinstance(given, type) else given
        name = getattr(instance, "name", None)
        return cls(role, name if isinstance(name, str) else type(instance).__name__, instance)

    def implements(self, hook: str) -> bool:
        return bool(getattr(self._manager.hook, hook).get_hookimpls())

    def call(self, hook: str, **arguments: Any) -> Any:
        return getattr(self._manager.hook, hook)(**arguments)

    def caller(self, hook: str) -> Callable[..., object]:
        """For a hook that fires for every event. A lone method is called directly."""
        caller: pluggy.HookCaller = getattr(self._manager.hook, hook)
        first, *others = caller.get_hookimpls()
        if others or first.wrapper or first.hookwrapper:
            return caller
        function, names = first.function, first.argnames
        return lambda **arguments: function(*map(arguments.__getitem__, names))

    def typed(self, hook: str, argument: str, data: Mapping[str, Any]) -> Any:
        """``data`` as the struct or dataclass that the hook's argument is annotated with."""
        type_ = self.annotation(hook, argument)
        if type_ is None:
            return dict(data)
        return convert(data, type_, f"Options of the {self._kind} {self.name!r}", OptionError)

    def options(self, hook: str, argument: str, given: Mapping[str, Any]) -> Any:
        """As ``typed``, with the environment variables that the fields declare."""
        type_ = self.annotation(hook, argument)
        return self.typed(hook, argument, with_variables(given, type_) if type_ else given)

    def takes(self, hook: str, argument: str) -> bool:
        return any(
            argument in i.argnames for i in getattr(self._manager.hook, hook).get_hookimpls()
        )

    def annotation(self, hook: str, argument: str) -> type[Any] | None:
        for implementation in getattr(self._manager.hook, hook).get_hookimpls():
            function = implementation.function
            type_ = inspect.get_annotations(function).get(argument)
            if isinstance(type_, str):
                # Only this one is resolved: others may name an SDK that is not imported.
                type_ = getattr(sys.modules.get(function.__module__), type_, None)
            if isinstance(type_, type) and (
                issubclass(type_, msgspec.Struct) or dataclasses.is_dataclass(type_)
            ):
                return type_
        return None


def _validate(manager: pluggy.PluginManager, instance: object, specs: type) -> None:
    """Refuse the mistakes that pluggy lets pass in silence."""
    known = [name for name in dir(specs) if name.startswith("hub_")]
    callers = manager.get_hookcallers(instance) or []
    for name in sorted({*known} & {*dir(instance)} - {caller.name for caller in callers}):
        if manager.parse_hookimpl_opts(instance, name) is None:
            raise PluginError(f"{name} lacks the decorator @hub.hookimpl.")
    if not callers:
        raise PluginError("it implements no hook. Decorate its methods with @hub.hookimpl.")
    for caller in callers:
        for each in caller.get_hookimpls():
            if caller.name not in known and not each.optionalhook:
                raise PluginError(
                    f"there is no hook {caller.name}.{suggest(caller.name, known)}"
                    " Mark a hook of a later hub with optionalhook=True."
                )
            for argument in inspect.signature(each.function).parameters:
                if argument not in each.argnames:
                    raise PluginError(
                        f"{caller.name} would never be given its argument {argument!r}."
                        " Make it a plain argument, without a default."
                    )
