"""All uses of what the SDK does not document. Importing this imports the SDK."""

import sys
from pathlib import Path
from typing import Any

from hub.plugins import private_api

with private_api("trackio"):
    import trackio
    from trackio import cas, context_vars, fragments, remote_client, utils

    storage = trackio.SQLiteStorage
    blob_path, media_path = cas.blob_path, utils.resolve_media_path
    FragmentWriter, import_records = fragments.FragmentWriter, fragments.import_records
    RECORDS = {
        "bulk_log": fragments.metric_record,
        "bulk_log_system": fragments.system_metric_record,
        "bulk_alert": fragments.alert_record,
    }
    storage_mode, serialized = utils.get_storage_mode, utils.serialize_values
    RemoteClient, as_upload = remote_client.RemoteClient, remote_client.handle_file
    is_transient = remote_client.is_transient_remote_error
    Media, is_figure = trackio.media.TrackioMedia, trackio.Html.is_loggable_figure
    variables = context_vars
    _REPLACED = trackio.Run._get_username, storage._dataset_import_attempted, variables.current_run
    """What this plugin overrides. Were one renamed, that would pass in silence."""


def folder() -> Path:
    return Path(utils.TRACKIO_DIR)


@private_api("trackio")
def use_folder(new: Path) -> None:
    """The SDK reads ``TRACKIO_DIR`` at its import, and its modules copy the result."""
    places = {"TRACKIO_DIR": new, "MEDIA_DIR": new / "media", "ARTIFACTS_DIR": new / "artifacts"}
    holders = [vars(each) for name, each in [*sys.modules.items()] if name.startswith("trackio")]
    for name, place in places.items():
        getattr(utils, name)
        for holder in (each for each in holders if name in each):
            holder[name] = place


def leave_buckets_alone() -> None:
    """With ``TRACKIO_BUCKET_ID``, the first write would download a bucket over the folder."""
    storage._dataset_import_attempted = True


class QuietRun(trackio.Run):  # type: ignore[misc]
    """Does not ask Hugging Face who the user is, and leaves the config to the courier."""

    def __init__(self, *, server_url: str | None, client: Any = None, **given: Any) -> None:
        super().__init__(server_url, client=client, server_base_url=server_url, **given)
        with private_api("trackio"):
            self.__dict__.pop("_config_logged")
        self._config_logged = True

    def _get_username(self) -> None:
        return None


@private_api("trackio")
def remote_of(run: Any) -> tuple[str | None, str | None, str | None]:
    """A run's Space, or its server and write token."""
    return run._space_id, run._server_base_url, run._write_token


@private_api("trackio")
def last_step(run: Any) -> int:
    """The highest that it has logged."""
    return max(int(run._next_step) - 1, 0)


@private_api("trackio")
def contents(media: Any) -> tuple[Any, dict[str, Any]]:
    """A media object's file, array or markup, and what ``hub.Media`` needs besides."""
    if isinstance(media, trackio.Html):
        return media._html.encode(), {}
    arguments = {"caption": media.caption}
    if (saved := media._get_absolute_file_path()) or isinstance(media._value, str):
        return Path(saved or media._value), arguments
    if isinstance(media, trackio.Audio):
        arguments["sample_rate"] = media._sample_rate
    if isinstance(media, trackio.Video):
        arguments["fps"] = media._fps
    return media._value, arguments
