"""``capture=``: which parts a run records by itself, and which trackers get each."""

import re
from collections.abc import Collection, Mapping

import msgspec

from hub import notices
from hub.errors import HubError, SettingsError, UsageError
from hub.events import KINDS, Captured, Diff, PartChoices, kind_of
from hub.names import suggest
from hub.settings import FLAGS, Settings, env_text

CaptureArgument = bool | str | Mapping[str, bool | str | Collection[str]] | None

PARTS = tuple(name for name, kind in KINDS.items() if issubclass(kind, Captured))
_BY_DEFAULT = tuple(part for part in PARTS if part != kind_of(Diff))
_JOURNAL = "journal"
_FORMS = "Give true, false, 'journal', 'all' or the names of trackers."


class Audience(msgspec.Struct, frozen=True):
    """What decides whether one tracker gets a part, besides the attempt's own choices."""

    unasked: list[str] = []
    """The tracker's ``Prepared.captures``."""
    standing: PartChoices = {}
    """The settings of the machine that syncs."""
    asked: PartChoices = {}
    """``hub sync --capture``."""

    def includes(self, tracker: str, part: str, recorded: PartChoices | None) -> bool:
        """``recorded`` is ``None`` if the attempt's start is lost, and with it what it allowed."""
        known = {part: False} if recorded is None else recorded
        choice = (self.standing | known | self.asked).get(part, True)
        if isinstance(choice, bool):
            return choice and part in self.unasked
        return "all" in choice or tracker.lower() in choice


def choose_parts(settings: Settings, argument: object = None) -> PartChoices:
    """The argument over ``HUB_CAPTURE`` over ``hub.toml``, part by part."""
    choices = read_choices(settings.capture, "capture in hub.toml", SettingsError)
    choices = read_choices(env_text("HUB_CAPTURE"), "HUB_CAPTURE", SettingsError, choices)
    return read_choices(argument, "capture", UsageError, choices)


def recorded_parts(choices: PartChoices) -> set[str]:
    return {part for part in PARTS if choices.get(part, part in _BY_DEFAULT) is not False}


def read_choices(
    given: object, where: str, error: type[HubError], below: PartChoices | None = None
) -> PartChoices:
    """``below``, with what a flag, a mapping or a text such as ``diff,git=off`` changes."""
    choices = dict(below or {})
    for name, value in _items(given, where, error):
        if name in PARTS:
            choices[name] = _choice(True if value is None else value, f"{where}: {name}", error)
        elif value is None and name == _JOURNAL:
            choices |= {part: [] for part in sorted(recorded_parts(choices))}
        elif value is None and (name == "default" or FLAGS.get(name)):
            choices = {}
        elif value is None and name in FLAGS:
            choices = dict.fromkeys(PARTS, False)
        else:
            raise error(
                f"{where}: unknown part {name!r}.{suggest(name, [*PARTS, _JOURNAL, 'none'])}"
                f" The parts are {', '.join(PARTS)}. Write, for example, 'none' or"
                " 'diff,git=off,console=mlflow+wandb'."
            )
    return choices


def with_known_names(choices: PartChoices, known: Mapping[str, str]) -> PartChoices:
    """With each tracker under its main name. ``known`` gives that for every name."""
    lists = {part: names for part, names in choices.items() if isinstance(names, list)}
    for name in sorted({name for names in lists.values() for name in names} - {"all", *known}):
        notices.warn(f"capture names {name!r}, which is no tracker.{suggest(name, known)}")
    return choices | {part: [known.get(n, n) for n in names] for part, names in lists.items()}


def _items(given: object, where: str, error: type[HubError]) -> list[tuple[str, object]]:
    if given is None:
        return []
    if isinstance(given, Mapping):
        return [(str(key).lower(), value) for key, value in given.items() if value is not None]
    if not isinstance(given, str | bool):
        raise error(
            f"{where} is {given!r}. Give False, or a mapping such as"
            " {'diff': True, 'console': ['mlflow']}."
        )
    words = re.sub(r"\s*([=+])\s*", r"\1", str(given).lower()).replace(",", " ").split()
    pairs = (word.partition("=") for word in words)
    return [(name, value if equals else None) for name, equals, value in pairs]


def _choice(value: object, where: str, error: type[HubError]) -> bool | list[str]:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and (text := value.strip().lower()):
        if text in FLAGS:
            return FLAGS[text]
        value = re.split(r"[+,\s]+", text)
    if isinstance(value, list | tuple | set | frozenset) and all(isinstance(n, str) for n in value):
        return sorted({name.strip().lower() for name in value} - {_JOURNAL, "none", ""})
    raise error(f"{where} is {value!r}. {_FORMS}")
