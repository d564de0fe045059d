"""A run's config, as params that change."""

import copy
import json
from collections.abc import Iterator
from typing import Any

import hub
from hub_wandb import names
from hub_wandb.config import EARLIER
from hub_wandb.source.records import Changes, put


class ConfigReader:
    """Gives only what has changed, since the SDK repeats the whole config now and then."""

    def __init__(self) -> None:
        self._config: dict[str, Any] = {}
        self._given: dict[str, list[str]] = {}
        """Each key's values so far, as JSON."""

    def changed(self, changes: Changes, time: float) -> Iterator[hub.SourceItem]:
        if charts := sum(path[:2] == ("_wandb", "visualize") for path, _ in changes):
            yield hub.LeftOut("layouts of custom charts", charts)
        changes = [each for each in changes if each[0][0] not in ("_wandb", "wandb_version")]
        put(self._config, changes)
        latest = {}
        for key in dict.fromkeys(path[0] for path, _ in changes):
            if key.startswith(EARLIER) and key.removeprefix(EARLIER) in self._config:
                continue
            given, earlier = self._given.setdefault(key, []), self._config.get(EARLIER + key)
            for value in earlier if isinstance(earlier, list) else ():
                if (text := json.dumps(value)) not in given:
                    given.append(text)
                    yield hub.Params(time=time, values={names.restored(key): value})
            if given[-1:] != [text := json.dumps(self._config[key])]:
                given.append(text)
                latest[names.restored(key)] = copy.deepcopy(self._config[key])
        if latest:
            yield hub.Params(time=time, values=latest)
