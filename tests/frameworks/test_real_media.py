"""Tables and media from the libraries that make them."""

import io
import wave

import av
import pandas as pd
import plotly.graph_objects as go
import polars
import pyarrow
import torch
from matplotlib.figure import Figure

import hub


def test_frames_and_tensors_become_tables():
    columns = {"n": [1, None], "tokens": [[5], [6, 7]]}
    rewards = torch.tensor([0.5, 1.0], dtype=torch.bfloat16, requires_grad=True)
    with hub.init(report_to="none") as run:
        run.log({"polars": polars.DataFrame(columns), "arrow": pyarrow.table(columns)})
        run.log_table("columns", {"reward": rewards, "step": torch.tensor(3)})
        run.log_table("cells", [[rewards[0], rewards]])
        run.log_table("matrix", torch.eye(2))
    table = hub.read_run(run.id).table
    assert table("polars").rows == table("arrow").rows == [[1, "[5]"], [None, "[6, 7]"]]
    assert table("columns").rows == [[0.5, 3], [1.0, 3]]
    assert table("cells").rows == [[0.5, "[0.5, 1.0]"]]
    assert table("matrix").rows == [[1, 0], [0, 1]]


def test_figures_and_tensors_become_media(warnings_of_hub):
    axes = pd.Series([1, 2]).plot(ax=Figure().subplots())
    with hub.init(report_to="none") as run:
        run.log({"figure": axes.figure, "axes": axes, "plotly": go.Figure(go.Bar(y=[1234]))})
        run.log_audio("voice", torch.rand(2, 80, requires_grad=True), sample_rate=8000)
        run.log_video("clip", torch.rand(2, 3, 3, 9, 9, dtype=torch.bfloat16))
        run.log_html("frame", pd.DataFrame({"a": ["<b>"] * 100}))
    record = hub.read_run(run.id)
    files = {e.key: record.file(e).read_bytes() for e in record.logged(hub.events.Stepped)}
    assert files["figure"][:4] == files["axes"][:4] == b"\x89PNG"
    with wave.open(io.BytesIO(files["voice"])) as sound:
        assert sound.getparams()[:4] == (2, 2, 8000, 80)
    frames = av.open(io.BytesIO(files["clip"])).decode(video=0)
    assert [(frame.width, frame.height) for frame in frames] == [(18, 10)] * 3
    assert files["frame"].count(b"&lt;b&gt;") == 100
    assert b"[1234]" in files["plotly"][:20_000]
    assert warnings_of_hub() == []
