"""Fills one Trackio run, in the courier."""

import hashlib
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import trackio

import hub
from hub.plugins import CellImage, append_durably, as_json, file_name, files_in, read_table
from hub_trackio import forms, private
from hub_trackio.settings import Settings
from hub_trackio.stores import Entry, Folder, Server

_CONSOLE_FILE_BYTES = 100_000


class Writer:
    """Each row and file is named after its event, so a repeat changes nothing."""

    def __init__(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> None:
        self._run, self._settings, self._state = run, settings, state
        self._id, self._project = settings.id or run.id, settings.project
        self._name = ""
        self._waiting: dict[str, list[Entry]] = {"bulk_log": [], "bulk_log_system": []}
        self._config_changed = False
        self._held = ExitStack()
        private.leave_buckets_alone()
        self.store: Folder | Server
        if url := settings.server_url:
            staging = Path(self._held.enter_context(tempfile.TemporaryDirectory()))
            self.store = Server(url, settings.write_token, self._project, staging)
        else:
            self.store = Folder(Path(settings.store), self._project)

    def open(self) -> None:
        """A name that was changed in the dashboard stays, until hub's own changes."""
        run, settings = self._run, self._settings
        known, config = self.store.stored(self._id)
        wanted = settings.name if settings.name and not run.edits.name else self._usable(run.name)
        if not known:  # Its rows may wait in the inbox, where nothing can rename them.
            wanted = self._state.get("name", wanted)
        elif (config or {}).get(forms.OWN, {}).get("name", wanted) != wanted and not settings.id:
            self.store.ask("rename_run", old_name=known, new_name=wanted, run_id=self._id)
            known = wanted
        self._name = self._state["name"] = known or wanted
        if not settings.id:
            about = {"id": run.id, "name": wanted, "tags": run.tags, "notes": run.notes}
            command = {"_Command": shlex.join(run.start.command)} if run.start.command else {}
            created = (config or {}).get("_Created") or forms.stamp(run.created)
            self.config({forms.OWN: about, "_Created": created, "_Group": run.group, **command})
            self.flush()

    def flush(self) -> None:
        """Each call of the SDK checks the whole schema first, so rows are sent together."""
        for call, entries in self._waiting.items():
            if entries:
                self.store.send(call, entries)
                entries.clear()
        if self._config_changed:
            self._send_config()
            self._config_changed = False

    def close(self) -> None:
        # The script's own run writes its whole config with its first row, maybe over hub's.
        self._config_changed |= bool(self._settings.id and self._state.get("config"))
        self.flush()
        self._apply_new_name()
        self._held.close()

    def config(self, values: Mapping[str, Any]) -> None:
        self._state["config"] = self._state.get("config", {}) | as_json(dict(values))
        self._config_changed = True

    def row(self, event: hub.Event, values: Mapping[str, Any]) -> None:
        stored = {forms.stored_key(key): value for key, value in values.items()}
        self._waiting["bulk_log"].append(self._entry(event, metrics=stored))

    def value(self, event: hub.Event, key: str, kind: str, **fields: Any) -> None:
        self.row(event, {key: {"_type": f"trackio.{kind}", **fields}})

    def system(self, system: hub.System) -> None:
        self._waiting["bulk_log_system"].append(self._entry(system, metrics=system.values))

    def alert(self, alert: hub.Alert) -> None:
        fields = {"title": alert.title, "text": alert.text, "level": forms.LEVELS[alert.level]}
        entry = self._entry(alert, alert_id=self._log_id(alert), **fields)
        self.store.send("bulk_alert", [entry])

    def media(self, event: hub.Image | hub.Audio | hub.Video | hub.Html, path: Path) -> None:
        file = self._file(f"{self._log_id(event)}{path.suffix}", event.step)
        shutil.copyfile(path, file)
        caption = None if isinstance(event, hub.Html) else event.caption
        kind = type(event).__name__.lower()
        self.value(event, event.key, kind, **self._sent(file, event.step), caption=caption)

    def table(self, table: hub.Table, path: Path) -> None:
        def stored(cell: Any) -> Any:
            if not isinstance(cell, CellImage):
                return cell
            name = hashlib.sha256(cell.data).hexdigest()[:32] + Path(f"x{cell.suffix}").suffix
            (file := self._file(name, table.step)).write_bytes(cell.data)
            fields = self._sent(file, table.step)
            return {"_type": "trackio.image", **fields, "caption": cell.caption}

        given = read_table(path)
        rows = [dict(zip(given.columns, map(stored, row), strict=True)) for row in given.rows]
        stored_table = {"_type": "trackio.table", "_value": rows, "append": table.append}
        # Alone, so that one which is too large for a server holds nothing else back.
        entry = self._entry(table, metrics={forms.stored_key(table.key): stored_table})
        self.store.send("bulk_log", [entry])

    def console(self, console: hub.Console) -> None:
        """The state says where the confirmed lines end, so a repeat overwrites its own."""
        began, size = self._state.get("console", (0, _CONSOLE_FILE_BYTES))
        if size >= _CONSOLE_FILE_BYTES or not self._console_file(began).exists():
            began, size = console.time, 0
        prefix = f"{forms.stamp(console.time)[:19]}Z"
        lines = "".join(
            f"{prefix} {line}\n" for line in console.text.removesuffix("\n").split("\n")
        )
        with open(path := self._console_file(began), "ab", buffering=0) as file:
            size = append_durably(file, lines.encode(), at=size)
        self.store.upload(path, self._name, None)
        self._state["console"] = began, size

    def artifact(self, event: hub.Artifact, path: Path) -> None:
        name = forms.artifact_name(event.name)
        # A name keeps its first type in the whole project.
        earlier = self.store.ask("get_artifact_manifest", name=name, spec=None)
        kind = earlier["type"] if earlier else event.kind
        artifact = trackio.Artifact(name, kind, metadata=as_json(event.metadata))
        if not (files := files_in(path)):
            raise hub.RejectError("Trackio takes no empty folder")
        top = path if path.is_dir() else path.parent
        for file in files:
            artifact.add_file(file, file.relative_to(top).as_posix())
        aliases = [forms.artifact_name(each) for each in event.aliases]
        aliases = [re.sub(r"^v(\d+)$", r"v_\1", each) for each in aliases]
        native = sdk_run(self._settings, self._id, self._name, client=self.store.client)
        try:
            native.log_artifact(artifact, aliases=aliases)
        except ValueError as error:
            raise hub.RejectError(str(error)) from error
        finally:
            native.finish()
        if self.store.client:
            shutil.rmtree(private.folder() / "artifacts")

    def _apply_new_name(self) -> None:
        """That of ``hub rename``. Last, since a script's own run goes on writing its old one."""
        name = self._run.edits.name and self._usable(self._run.edits.name)
        if not name or name == self._state.get("renamed"):
            return
        known, _ = self.store.stored(self._id)
        if known and known != name:
            self.store.ask("rename_run", old_name=known, new_name=name, run_id=self._id)
        elif not known and self.store.is_inbox and name != self._name:
            raise hub.StopError(
                "the run cannot be renamed while it waits in Trackio's inbox. Open `trackio show`"
                " once, and sync again"
            )
        self._state["name"] = self._state["renamed"] = name

    def _send_config(self) -> None:
        """Trackio takes only a whole config, and only with a row. That one is empty."""
        _, stored = self.store.stored(self._id)
        if stored is None and (self._settings.id or self._run.resumed):  # It may be in the inbox.
            stored = forms.stored_params(hub.read_run(self._run.dir).params)
        config = (stored or {}) | self._state["config"]
        first = hub.Metrics(time=self._run.created, step=0, values={})
        self.store.send("bulk_log", [self._entry(first, metrics={}, config=config)])

    def _entry(self, event: hub.Event, **fields: Any) -> Entry:
        return {
            "project": self._project,
            "run": self._name,
            "run_id": self._id,
            "step": getattr(event, "step", 0),
            "timestamp": forms.stamp(event.time),
            "log_id": self._log_id(event),
            **fields,
        }

    def _log_id(self, event: hub.Event) -> str:
        """It must be unique in the whole project."""
        place = f"{self._id}\0{event.segment}\0{event.offset}"
        return hashlib.blake2s(place.encode(), digest_size=16).hexdigest()

    def _usable(self, name: str) -> str:
        """A run's name is also the folder of its files."""
        try:
            private.media_path(self._project, name)
        except ValueError:
            return file_name(name)
        return name.strip() if len(name.encode()) < 256 else file_name(name)

    def _file(self, name: str, step: int | None = None) -> Path:
        steps = () if step is None else (str(step),)
        file: Path = private.media_path(self._project, self._name, *steps, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    def _console_file(self, began: float) -> Path:
        session = re.sub(r"[-:.]|\+.*", "", forms.stamp(began))
        return self._file(forms.console_file(session, self._id, "0000"))

    def _sent(self, file: Path, step: int) -> dict[str, str]:
        self.store.upload(file, self._name, step)
        return {"file_path": file.relative_to(private.folder() / "media").as_posix()}


def sdk_run(settings: Settings, id: str, name: str, **given: Any) -> Any:
    """The SDK's own object for a run that hub fills."""
    return private.QuietRun(
        project=settings.project,
        run_id=id,
        name=name,
        server_url=settings.server_url,
        write_token=settings.write_token,
        **given,
    )
