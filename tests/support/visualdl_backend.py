"""Reading records back with VisualDL's own reader, from the one file that its server shows."""

from pathlib import Path

from hub.plugins import file_name


def folder(hub_id, log_dir="runs"):
    """Without an id, `log_dir` is the run's very folder."""
    if hub_id is None:
        return Path(log_dir)
    id = file_name(hub_id)
    (found,) = [path for path in Path(log_dir).iterdir() if path.name.split("@")[-1] == id]
    return found


def shown_file(hub_id, log_dir="runs"):
    return max(folder(hub_id, log_dir).glob("*vdlrecords*"))


def records(hub_id, component, log_dir="runs"):
    """For each tag of a component, such as `"image"`, its values in the order written."""
    from visualdl import LogReader  # Importing it writes to the home folder.

    reader = LogReader(file_path=str(shown_file(hub_id, log_dir)))
    return {tag: reader.get_data(component, tag) for tag in reader.get_tags().get(component, [])}


def scalars(hub_id, log_dir="runs"):
    """For each tag, its `(step, value)` pairs in the order written."""
    found = records(hub_id, "scalar", log_dir)
    return {tag: [(point.id, point.value) for point in points] for tag, points in found.items()}


def texts(hub_id, log_dir="runs"):
    found = records(hub_id, "text", log_dir)
    return {tag: [(t.id, t.text.encoded_text_string) for t in each] for tag, each in found.items()}


def hparams(hub_id, log_dir="runs"):
    shown = records(hub_id, "hyper_parameters", log_dir)["hparam"][0]
    return {info.name: getattr(info, info.WhichOneof("type")) for info in shown.hparam.hparamInfos}
