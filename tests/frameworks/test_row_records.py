"""The quick encoders give protobuf's own bytes, by which a courier knows what is stored."""

import itertools
import math

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from visualdl.proto.record_pb2 import Record

import hub
from hub.plugins import WriteBuffer
from hub_tensorboard import records, row_records
from hub_tensorboard.hparams import summary_of
from hub_visualdl import records as visualdl_records
from hub_visualdl import row_records as visualdl_row_records

KEYS = ["", "loss", "%b 世界 %", *("k" * size for size in (20, 110, 127, 128, 20_000))]
NUMBERS = [0.0, -0.0, 1 / 3, 1e-50, 1e39, -1e300, 3.4028235e38, math.inf, math.nan]
ROWS = [
    hub.Metrics(step=step, time=time, values=dict.fromkeys(keys, number))
    for step, time in itertools.product((0, 37, 128, 2**62, -1), (0, 0.037, 1.8e9))
    for keys in ([], KEYS, *([key] for key in KEYS))
    for number in NUMBERS
]


def test_tensorboards_rows():
    encoder = row_records.RowRecords(str.upper)
    for row in ROWS:
        values = [{"tag": key.upper(), "simple_value": v} for key, v in row.values.items()]
        event = Event(step=row.step, wall_time=row.time, summary={"value": values})
        assert encoder.of(row) == records.frame(event.SerializeToString())


def test_visualdls_rows():
    def encode(value):
        return visualdl_records.frame(Record(values=[value]).SerializeToString() + b"\x7d%b%%")

    encoder = visualdl_row_records.RowRecords(lambda key, _: key + "/", encode)
    for row in ROWS:
        fields = {"id": row.step, "timestamp": round(row.time * 1000)}
        expected = [encode(fields | {"tag": k + "/", "value": v}) for k, v in row.values.items()]
        assert encoder.of(row, fields["timestamp"]) == expected


def test_tensorboards_hparams():
    values = {"lr": 0.5, "depth": 3, "amp": True, "act": "世界", "none": "", "zero": 0}
    summaries = Summary(**summary_of(values, 7.0)), hparams_pb(values, start_time_secs=7.0)
    contents = []
    for summary in summaries:  # A map's bytes come in any order.
        data = summary.value[0].metadata.plugin_data
        contents.append(parse_session_start_info_plugin_data(data.content))
        data.content = b""
    assert (summaries[0], contents[0]) == (summaries[1], contents[1])


def test_a_backlog_is_written_in_large_pieces_and_confirmed_only_then(monkeypatch):
    state = type("Job", (), {"left": 1})
    monkeypatch.setattr("hub.plugins.buffer.current.state", state)
    monkeypatch.setattr("hub.plugins.buffer._BACKLOG_SECONDS", 1e4)
    buffer, written, answers = WriteBuffer("runs", {}), [], []
    buffer.add(b"0", 0)
    buffer.flush(written.append, now=True)
    for offset, state.left in enumerate((2, 1, 0), 1):
        buffer.new_rows([hub.Metrics(time=0, step=0, values={}, segment="s", offset=offset)])
        buffer.add_all([b"a", b"b"], 0)
        answers.append(buffer.flush(written.append))
    assert (written, answers) == ([b"0", b"ababab"], [{"s": 0}, {"s": 0}, None])
