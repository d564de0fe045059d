"""Reading event files back with TensorBoard's own reader."""

import html
import re
from pathlib import Path

from tensorboard import plugin_util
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
    everything = dict.fromkeys(("scalars", "tensors", "images", "histograms", "audio"), 0)
    return EventAccumulator(str(folder(hub_id, log_dir)), size_guidance=everything).Reload()


def scalars(hub_id, log_dir="runs"):
    """For each tag, its `(step, value)` pairs in the order written."""
    reader = events(hub_id, log_dir)
    return {
        tag: [(point.step, point.value) for point in reader.Scalars(tag)]
        for tag in reader.Tags()["scalars"]
    }


def texts(hub_id, log_dir="runs"):
    """For each text's tag, its `(step, Markdown)` pairs."""
    reader = events(hub_id, log_dir)
    return {
        tag: [(text.step, text.tensor_proto.string_val[0].decode()) for text in reader.Tensors(tag)]
        for tag in reader.Tags()["tensors"]
        if reader.SummaryMetadata(tag).plugin_data.plugin_name == "text"
    }


def rendered(markdown, element):
    """The text of each such element, as TensorBoard renders the Markdown."""
    page = plugin_util.markdown_to_safe_html(markdown).replace("<br>", "\n")
    contents = re.findall(rf"<{element}>(.*?)</{element}>", page, re.DOTALL)
    assert "<" not in "".join(contents)
    return [html.unescape(content) for content in contents]


def table(hub_id, key, log_dir="runs"):
    """The rows of all of a table's parts, as the page shows them."""
    tags = re.compile(rf"{re.escape(key)}(/part \d+)?/text_summary")
    found = texts(hub_id, log_dir)
    parts = [part for tag in found if tags.fullmatch(tag) for part in found[tag]]
    rows = []
    for _, markdown in sorted(parts, key=lambda part: part[0]):
        columns, cells = rendered(markdown, "th"), iter(rendered(markdown, "td"))
        rows += [
            dict(zip(columns, row, strict=True))
            for row in zip(*[cells] * len(columns), strict=True)
        ]
    return rows


def hparams(hub_id, log_dir="runs"):
    content = events(hub_id, log_dir).PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    values = metadata.parse_session_start_info_plugin_data(content).hparams
    return {key: getattr(value, value.WhichOneof("kind")) for key, value in values.items()}
