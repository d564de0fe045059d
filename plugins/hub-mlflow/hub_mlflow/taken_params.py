"""MLflow refuses to change a param. The script's call must not fail because hub was first.

In a run that both write to, the script's value then stands beside hub's, as ``KEY.v2``.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from hub.plugins import Mirror
from hub_mlflow.params import key_for


class TakenParams:
    """Patches ``MlflowClient``, for the runs that are ``shared`` with a courier."""

    def __init__(self, mirror: Mirror) -> None:
        self._scripts: dict[str, set[str]] = {}
        """For each shared run, the keys that the script has set. It may not change those."""
        self._renames = mirror.guarded(self._find_renames)

    def share(self, run_id: str) -> None:
        self._scripts.setdefault(run_id, set())

    def patch(self, cls: Any) -> None:
        from mlflow.entities import Param

        log_param, log_batch = cls.log_param, cls.log_batch

        @wraps(log_param)
        def one(client: Any, run_id: str, key: str, value: Any, synchronous: Any = None) -> Any:
            def send(names: dict[str, str]) -> Any:
                return log_param(client, run_id, names.get(key, key), value, synchronous)

            return self._send(send, client, run_id, {key: value}, synchronous)

        @wraps(log_batch)
        def batch(
            client: Any,
            run_id: str,
            metrics: Sequence[Any] = (),
            params: Sequence[Any] = (),
            tags: Sequence[Any] = (),
            synchronous: Any = None,
        ) -> Any:
            if not (params and run_id in self._scripts):
                return log_batch(client, run_id, metrics, params, tags, synchronous)

            def send(names: dict[str, str]) -> Any:
                renamed = [Param(names.get(each.key, each.key), each.value) for each in params]
                return log_batch(client, run_id, metrics, renamed, tags, synchronous)

            return self._send(send, client, run_id, {p.key: p.value for p in params}, synchronous)

        cls.log_param, cls.log_batch = one, batch

    def _send(
        self,
        send: Callable[[dict[str, str]], Any],
        client: Any,
        run_id: str,
        params: dict[str, Any],
        synchronous: bool | None,
    ) -> Any:
        from mlflow.exceptions import MlflowException

        if run_id not in self._scripts:
            return send({})
        # A deferred call cannot be made again once it has failed.
        names = self._renames(client, run_id, params) if is_deferred(synchronous) else None
        try:
            result = send(names or {})
        except MlflowException as error:
            refused = error.error_code == "INVALID_PARAMETER_VALUE"
            if not (refused and (names := self._renames(client, run_id, params))):
                raise
            result = send(names)
        self._scripts[run_id].update(params.keys() - (names or {}))
        return result

    def _find_renames(self, client: Any, run_id: str, params: dict[str, Any]) -> dict[str, str]:
        stored = client.get_run(run_id).data.params
        hubs = (params.keys() & stored.keys()) - self._scripts[run_id]
        taken = (key for key in hubs if stored[key] != str(params[key]))
        return {key: key_for(key, str(params[key]), stored) for key in taken}


def is_deferred(synchronous: bool | None) -> bool:
    """Whether a call with this argument is left to MLflow's own thread."""
    from mlflow.environment_variables import MLFLOW_ENABLE_ASYNC_LOGGING

    return bool(MLFLOW_ENABLE_ASYNC_LOGGING.get()) if synchronous is None else not synchronous
