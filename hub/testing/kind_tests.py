"""The contract for what is not a number. New kinds share a run: a courier is slow to start."""

import io
import math
import time
import wave
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import hub
from hub.testing.backend import Backend
from hub.testing.samples import GIF

MEDIA = {"table": "read_tables", "audio": "read_audio", "video": "read_video", "html": "read_html"}
PARTS = {
    part: f"read_{part}" for part in ("system", "console", "git", "diff", "versions", "traceback")
}

_COLUMNS = ["prompt", "reward"]
_ROWS = [["héllo 世界", 0.5], ["a | b *c* <i>d</i> & `e`", -2], ["two\nlines", 1.25], ["=1", 8]]
_MARKUP = "<h1>héllo</h1>"
_COMMIT = "5f0c1e9a" * 5
_PATCH = "--- a/train.py\n+++ b/train.py\n@@ -1 +1 @@\n-lr = 1\n+lr = 2\n"


class KindTests(Backend):
    def test_params_arrive_without_secrets(self) -> None:
        config = {"lr": 0.5, "net": {"depth": 3}, "act": "gelu", "sizes": [1, 2], "none": None}
        with self.start(config=config | {"amp": True, "s3_secret_key": "hunter2"}) as run:
            run.log({"loss": 1.0})
        params = {key: str(value) for key, value in self.read_params(run.id).items()}
        assert (float(params["lr"]), float(params["net/depth"])) == (0.5, 3)
        assert params["act"] == "gelu"
        assert {"sizes", "amp"} <= params.keys()
        assert "hunter2" not in str(params)

    def test_text_arrives(self) -> None:
        with self.start() as run:
            run.log_text("samples/first", "héllo 世界\nline two", 3)
            run.log({"samples/first": "again"}, 4)
        stored = sorted(self.read_text(run.id, "samples/first"))
        assert stored == [(3, "héllo 世界\nline two"), (4, "again")]

    def test_images_arrive(self) -> None:
        import numpy as np

        with self.start() as run:
            run.log_image("samples/digit", np.eye(8, 6), 2)
        ((step, data),) = self.read_images(run.id, "samples/digit")
        assert (step, data[:4]) == (2, b"\x89PNG")
        assert data[16:24] == (6).to_bytes(4) + (8).to_bytes(4)  # Width and height.

    def test_histograms_arrive(self) -> None:
        with self.start() as run:
            run.log_histogram("weights", [*range(100), math.nan], 2)
            # About as many bins as `add_histogram` has by default.
            run.log_histogram("weights", [1] * 1_500, 3, edges=range(1_501))
        assert list(self.read_histograms(run.id, "weights")) == [(2, 100), (3, 1_500)]

    def test_artifacts_arrive_as_they_were_when_logged(self) -> None:
        Path("model/sub").mkdir(parents=True)
        contents = {"weights.bin": b"\0\1", "sub/notes.txt": b"first"}
        for name, data in contents.items():
            Path("model", name).write_bytes(data)
        with self.start() as run:
            run.log_artifact("model", name="net", kind="model", metadata={"loss": math.nan})
            Path("model/weights.bin").write_bytes(b"overwritten")
        assert dict(self.read_artifact(run.id, "net")) == contents

    def test_an_alert_arrives_once_and_only_from_a_live_run(self) -> None:
        with hub.init(report_to="none") as run:
            run.alert("Old news")
        with self.start(id=run.id, resume=True, finish_timeout=120) as run:
            run.log({"x": 1}, 3)
            run.alert("Loss diverged", "héllo 世界", "error")
            run.alert("Only a title", level="info")
        first, second = self.read_alerts(run.id)
        assert "Loss diverged" in first
        assert "héllo 世界" in first
        assert "Only a title" in second

    def test_tables_and_media_arrive(self) -> None:
        import numpy as np

        kinds = {kind for kind, reader in MEDIA.items() if self._overrides(reader)}
        with self.start(finish_timeout=120) as run:
            if "table" in kinds:
                run.log_table("samples/whole", _ROWS, 2, columns=_COLUMNS)
                for step, rows in ((1, _ROWS[:2]), (2, _ROWS[2:3]), (2, _ROWS[3:])):
                    run.log_table("samples/grown", rows, step, columns=_COLUMNS, append=True)
            for step in (2, 3):
                if "audio" in kinds:
                    tone = np.sin(np.arange(400 * step) / 5)
                    run.log_audio("samples/voice", tone, step, sample_rate=8000, caption="a tone")
                if "video" in kinds:
                    clip = np.eye(16) * np.ones((step, 1, 1)) if find_spec("av") else GIF
                    run.log_video("samples/clip", clip, step, caption="a line")
                if "html" in kinds:
                    run.log_html("samples/page", f"{_MARKUP}<p>{step}</p>", step)
        for kind in sorted(kinds):
            getattr(self, f"_check_{kind}")(run.id)

    def test_what_a_run_records_by_itself_arrives(self) -> None:
        parts = {part for part, reader in PARTS.items() if self._overrides(reader)}
        capture: dict[str, Any] = {part: part in parts and [self.tracker] for part in PARTS}
        with self.start(capture=capture, finish_timeout=120) as run:
            run.log({"x": 1}, 7)
            assert run._recorder is not None
            run._recorder.record(*(e for e in _samples(run) if hub.events.kind_of(e) in parts))
            run.log({"x": 2})
            run.finish("failed")
        self.assert_points(run.id, {"x": [(7, 1), (8, 2)]})
        words = {
            "console": ["epoch 1: 世界", "epoch 2", "a warning"],
            "git": [_COMMIT],
            "diff": ["-lr = 1", "+lr = 2"],
            "versions": ["pluggy", version("pluggy")],
            "traceback": ["MemoryError", "out of memory"],
        }
        for part in sorted(parts & words.keys()):
            stored = getattr(self, PARTS[part])(run.id)
            assert [word for word in words[part] if word not in stored] == [], part
        if "system" in parts:  # The run's own samples may lie between these.
            series = self.read_system(run.id).values()
            assert any({12.5, 37.5} <= set(values) for values in series)

    def _check_table(self, run_id: str) -> None:
        for key in ("samples/whole", "samples/grown"):
            rows = [
                [str(row["prompt"]), float(row["reward"])] for row in self.read_tables(run_id, key)
            ]
            assert rows == _ROWS, key

    def _check_audio(self, run_id: str) -> None:
        clips = []
        for step, data in sorted(self.read_audio(run_id, "samples/voice")):
            with wave.open(io.BytesIO(data)) as file:
                clips.append((step, file.getframerate(), file.getnframes()))
        assert clips == [(2, 8000, 800), (3, 8000, 1200)]

    def _check_video(self, run_id: str) -> None:
        clips = sorted(self.read_video(run_id, "samples/clip"))
        assert [step for step, _ in clips] == [2, 3]
        for _, data in clips:
            assert data.startswith((b"GIF8", b"\x1a\x45\xdf\xa3")) or data[4:8] == b"ftyp"

    def _check_html(self, run_id: str) -> None:
        pages = sorted(self.read_html(run_id, "samples/page"))
        assert [step for step, _ in pages] == [2, 3]
        for step, page in pages:
            assert f"{_MARKUP}<p>{step}</p>" in page


def _samples(run: hub.Run) -> list[hub.Event]:
    """One of each part, with contents that are the same on any machine."""
    now, patch = time.time(), run._session.save_file(_PATCH.encode(), ".patch")
    trace = "Traceback (most recent call last):\n  ...\nMemoryError: out of memory\n"
    return [
        hub.Git(time=now, commit=_COMMIT, branch="main", dirty=True),
        hub.Diff(time=now, path=patch),
        hub.Versions(
            time=now, python="3.11.0", platform="Linux", packages={"pluggy": version("pluggy")}
        ),
        hub.System(time=now, values={"cpu/percent": 12.5}),
        hub.Console(time=now, stream="stdout", text="epoch 1: 世界\nepoch 2\n"),
        hub.Console(time=now, stream="stderr", text="a warning\n"),
        hub.System(time=now + 1, values={"cpu/percent": 37.5}),
        hub.Traceback(time=now, type="MemoryError", message="out of memory", text=trace),
    ]
