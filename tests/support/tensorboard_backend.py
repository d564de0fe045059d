"""Reading event files back with TensorBoard's own reader."""

from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from hub.plugins import file_name


def folder(hub_id, log_dir="runs"):
    """Without an id, `log_dir` is the run's very folder."""
    if hub_id is None:
        return Path(log_dir)
    id = file_name(hub_id)
    (found,) = [path for path in Path(log_dir).iterdir() if path.name.split("@")[-1] == id]
    return found


def events(hub_id, log_dir="runs"):
    everything = dict.fromkeys(("scalars", "tensors", "images", "histograms"), 0)
    return EventAccumulator(str(folder(hub_id, log_dir)), size_guidance=everything).Reload()


def scalars(hub_id, log_dir="runs"):
    """For each tag, its `(step, value)` pairs in the order written."""
    reader = events(hub_id, log_dir)
    return {
        tag: [(point.step, point.value) for point in reader.Scalars(tag)]
        for tag in reader.Tags()["scalars"]
    }


def hparams(hub_id, log_dir="runs"):
    content = events(hub_id, log_dir).PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    values = metadata.parse_session_start_info_plugin_data(content).hparams
    return {key: getattr(value, value.WhichOneof("kind")) for key, value in values.items()}
