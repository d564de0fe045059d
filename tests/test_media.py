"""Audio, video and HTML, and the media that `log` takes."""

import io
import sys
import wave
from pathlib import Path

import av
import numpy as np
import pandas as pd
import PIL.Image
import pytest
import soundfile

import hub
from hub import limits
from hub.plugins import read_gif, read_table, read_wav
from hub.testing import install_plugin
from hub.training import Lifecycle, Setup

RED = PIL.Image.new("RGB", (6, 4), "red")


@pytest.fixture
def run():
    return hub.init(report_to="none")


def logged(run, kind=hub.events.Stepped):
    return [event for event in hub.read_run(run.id).events() if isinstance(event, kind)]


def contents(run, kind):
    (event,) = logged(run, kind)
    return (run.dir / event.path).read_bytes()


TONE = np.array([0, 16384, -32768, 8192, 0, -16384])
STEREO = np.stack([TONE, TONE // 2], axis=1)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (TONE / 32768, TONE),
        (TONE.astype(np.int16), TONE),
        (TONE.tolist(), TONE),
        (TONE.astype(np.int32) << 16, TONE),
        ((TONE // 256 + 128).astype(np.uint8), TONE),
        ((TONE // 256).astype(np.int8), TONE),
        (TONE / 32768 * 7, TONE),
        (TONE / 1, TONE),
        (np.where(TONE, TONE / 32768, np.nan), TONE),
        ([1.0, 0.0], np.array([32767, 0])),
        (STEREO / 32768, STEREO),
        (STEREO.T[None] / 32768, STEREO),
    ],
)
def test_arrays_become_wav_files_that_do_not_clip(run, value, expected):
    run.log_audio("a", value, sample_rate=np.int64(8000))
    with wave.open(io.BytesIO(contents(run, hub.Audio))) as file:
        samples = np.frombuffer(file.readframes(99), np.int16).reshape(-1, file.getnchannels())
        assert file.getframerate() == 8000
    assert np.array_equal(samples.squeeze(), expected)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg", ".mp3"])
def test_an_audio_file_is_kept_as_it_is_and_named_by_its_contents(run, suffix):
    soundfile.write(f"clip{suffix}", np.zeros(800), 8000)
    data = Path(f"clip{suffix}").rename("clip.bin").read_bytes()
    with open("clip.bin", "rb") as file:
        for value in ("clip.bin", data, file):
            run.log_audio("a", value, caption="quiet")
    found = [(Path(e.path).suffix, e.caption, (run.dir / e.path).read_bytes()) for e in logged(run)]
    assert found == [(suffix, "quiet", data)] * 3


CLIP = np.stack([np.full((15, 21, 3), (level, 0, 255 - level), np.uint8) for level in (0, 90, 250)])


def decoded(run):
    with av.open(io.BytesIO(contents(run, hub.Video))) as file:
        stream = file.streams.video[0]
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(stream)]
        return np.array(frames, int), stream.average_rate, stream.codec_context.name


@pytest.mark.parametrize(
    "value",
    [
        CLIP,
        CLIP.transpose(0, 3, 1, 2) / 255,
        CLIP.transpose(0, 3, 1, 2)[None],
        list(CLIP),
        [PIL.Image.fromarray(frame).convert("RGBA") for frame in CLIP],
    ],
    ids=["THWC", "TCHW", "batch of one", "arrays", "images"],
)
def test_frames_of_an_odd_size_become_a_video_that_browsers_play(run, value):
    run.log_video("v", value, fps=12.5)
    frames, rate, codec = decoded(run)
    assert (frames.shape, rate, codec) == ((3, 16, 22, 3), 12.5, "h264")
    assert abs(frames[:, :15, :21] - CLIP).max() < 8


def test_a_batch_of_grey_clips_becomes_a_grid(run):
    run.log_video("v", np.ones((3, 2, 1, 16, 16)) * np.array([1, 0.5, 0.25]).reshape(3, 1, 1, 1, 1))
    frames, rate, _ = decoded(run)
    assert (frames.shape, rate) == ((2, 32, 32, 3), 4)
    assert frames[0, 8::16, 8::16, 1].ravel() == pytest.approx([255, 128, 64, 0], abs=4)


@pytest.mark.parametrize(("suffix", "codec"), [(".mp4", "h264"), (".webm", "libvpx")])
def test_a_video_file_is_kept_as_it_is(run, suffix, codec):
    with av.open(f"clip{suffix}", "w") as file:
        stream = file.add_stream(codec, 4)
        stream.codec_context.width = stream.codec_context.height = 16
        file.mux(stream.encode(av.VideoFrame(16, 16, "yuv420p")) + stream.encode())
    run.log_video("v", Path(f"clip{suffix}"))
    assert logged(run)[0].path.endswith(suffix)
    assert contents(run, hub.Video) == Path(f"clip{suffix}").read_bytes()


def test_without_the_extra_a_video_file_is_kept_and_frames_say_what_to_install(
    run, monkeypatch, warnings_of_hub
):
    monkeypatch.setitem(sys.modules, "av", None)
    RED.save("clip.gif")
    run.log_video("file", "clip.gif")
    run.log_video("frames", CLIP)
    assert contents(run, hub.Video) == Path("clip.gif").read_bytes()
    assert "pip install 'hub-core[media]'" in warnings_of_hub()[0]


class Shown:
    def _repr_html_(self):
        return "<b>é</b>"


@pytest.mark.parametrize("value", ["<b>é</b>", "page.html", Path("page.html"), Shown()])
def test_html_comes_from_markup_a_file_or_an_object(run, value):
    Path("page.html").write_text("<b>é</b>", encoding="utf-8")
    run.log_html("h", value)
    assert contents(run, hub.Html).decode() == "<b>é</b>"


def test_pages_and_captions_are_masked(run):
    run.log_html("h", "<a href='https://me:hunter2222@example.com'>")
    run.log_image("i", RED, caption="https://me:hunter2222@example.com")
    assert b"hunter2" not in contents(run, hub.Html)
    assert logged(run, hub.Image)[0].caption == "https://me:***@example.com"


@pytest.mark.parametrize(
    ("kind", "value", "arguments", "words"),
    [
        ("audio", TONE, {}, "sample_rate=16000"),
        ("audio", np.zeros((20, 900)), {"sample_rate": 8}, "one clip"),
        ("audio", [], {"sample_rate": 8}, "shape"),
        ("audio", __file__, {}, "no WAV"),
        ("video", np.zeros((5, 5)), {}, "THWC"),
        ("video", CLIP, {"fps": 0}, "fps"),
        ("video", b"AVI", {}, "no MP4"),
        ("html", "absent.html", {}, "No such file"),
        ("html", 3, {}, "gives no HTML"),
        ("html", "<p>" * 40_000, {}, "Use log_artifact"),
        ("image", hub.Media("table", [[1]]), {}, "is for log_table"),
        ("histogram", [1, 2], {"edges": [0, 1]}, "one edge more"),
        ("histogram", [1], {"edges": [1, 0]}, "rising"),
        ("histogram", [0], {"edges": [0, 1]}, "all 0"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_cannot_be_stored_warns_once_with_a_remedy(
    run, kind, value, arguments, words, warnings_of_hub, monkeypatch
):
    monkeypatch.setattr(limits, "MEDIA_BYTES", 100_000)
    for _ in range(2):
        getattr(run, f"log_{kind}")("k", value, **arguments)
    (warning,) = warnings_of_hub()
    assert words in warning
    assert logged(run) == []


def test_a_histogram_may_be_binned_already(run):
    run.log_histogram("counts", [0, 3, 1], edges=[0, 2, 4, 8])
    run.log_histogram("density", [0.25, 0.125], edges=[0, 2, 6])
    counts, density = logged(run)
    assert (counts.counts, counts.min, counts.max, counts.sum) == ([0, 3, 1], 2, 8, 15)
    assert density.counts == [500_000, 500_000]


def test_log_takes_media_at_the_step_of_its_row(run):
    run.log({"x": 0}, 4)
    sound = hub.Media("audio", TONE, {"sample_rate": 8})
    values = {"one": RED, "many": [RED, sound], "in": {"frame": pd.DataFrame({"item": [1]})}}
    run.log(values | {"x": 1, "note": "hi", "nothing": []}, prefix="eval")
    run.log({"alone": RED})
    run.log({"x": 2})
    found = [(type(event).__name__, event.subject, event.step) for event in logged(run)]
    assert sorted(found[1:]) == [
        ("Audio", "eval/many/1", 5),
        ("Image", "alone", 6),
        ("Image", "eval/many/0", 5),
        ("Image", "eval/one", 5),
        ("Metrics", "", 5),
        ("Metrics", "", 7),
        ("Table", "eval/in/frame", 5),
        ("Text", "eval/note", 5),
    ]


def test_media_that_fails_takes_nothing_of_its_row_with_it(run, warnings_of_hub):
    run.log({"bad": hub.Media("image", "absent.png"), "good": RED, "x": 1})
    assert [type(event) for event in logged(run)] == [hub.Image, hub.Metrics]
    assert "Dropped the image 'bad'" in warnings_of_hub()[0]
    with pytest.raises(hub.UsageError, match="one of image, table"):
        hub.Media("picture", RED)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (np.ones(3), "log_histogram"),
        ([1.0, 2.0], "log_histogram"),
        (np.ones((3, 8, 8)), "log_image"),
        (np.ones((2, 3, 8, 8)), "log_video"),
        ([np.ones((8, 8))], "hub.Media('image'"),
        ([{"a": 1}], "log_table"),
        ([RED, 1], "all of its items"),
        (Path("x"), "log_artifact"),
        (Shown(), "log_html"),
        (1j, "real number"),
        (object(), "str()"),
    ],
)
def test_a_dropped_value_gets_advice_that_fits_it(run, value, words, warnings_of_hub):
    run.log({"odd": value})
    (warning,) = warnings_of_hub()
    assert words in warning


class Picture:
    """As an SDK's."""

    def __init__(self, caption):
        self.caption = caption


CONVERTER = """
import hub, numpy

class Plugin:
    @hub.hookimpl
    def hub_convert(self, value):
        if type(value).__name__ == "Picture":
            return hub.Media("image", numpy.eye(2), {"caption": value.caption.strip()})
"""


@pytest.fixture
def converter(monkeypatch, tmp_path):
    Path("sdk_plugin.py").write_text(CONVERTER)
    install_plugin(monkeypatch, tmp_path, "sdk", "sdk_plugin:Plugin")
    yield
    sys.modules.pop("sdk_plugin", None)


def test_a_plugin_that_was_not_chosen_converts_its_objects_everywhere(converter, run):
    run.log({"x": 1.0, "pil": RED, "array": np.ones(3), "list": [1, 2]})
    run.log_table("plain", pd.DataFrame({"when": pd.to_datetime(["2020"])}))
    assert "sdk_plugin" not in sys.modules
    run.log({"one": Picture("a"), "many": [Picture("b")]})
    run.log_image("own", Picture("c"))
    run.log_image("given", Picture("c"), caption="d")
    run.log_table("t", [[Picture("e")]])
    captions = {image.key: image.caption for image in logged(run, hub.Image)}
    assert captions == {"pil": None, "one": "a", "many/0": "b", "own": "c", "given": "d"}
    assert read_table(run.dir / logged(run, hub.Table)[-1].path).rows[0][0].caption == "e"


def test_a_converter_that_fails_is_named_and_stops_nothing(converter, run, warnings_of_hub):
    run.log({"bad": Picture(None), "x": 1})
    assert "sdk could not convert a Picture: AttributeError" in warnings_of_hub()[0]
    assert hub.read_run(run.id).summary == {"x": 1}


def test_a_disabled_plugin_is_not_asked(converter, monkeypatch):
    monkeypatch.setenv("HUB_DISABLE_PLUGINS", "sdk")
    run = hub.init(report_to="none")
    run.log({"one": Picture("a")})
    assert logged(run) == []
    assert "sdk_plugin" not in sys.modules


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "float.wav"])
def test_any_audio_file_reads_as_wav(name):
    soundfile.write(name, STEREO / 32768, 8000, "FLOAT" if "float" in name else None)
    wav = read_wav(Path(name))
    assert (wav.sample_rate, wav.channels, wav.frames) == (8000, 2, 6)
    assert np.array_equal(soundfile.read(io.BytesIO(wav.data), dtype="int16")[0], STEREO)


@pytest.mark.parametrize(("fps", "frames", "milliseconds"), [(4, 3, 250), (50, 2, 40)])
def test_a_video_reads_as_a_gif_of_the_same_pace(run, fps, frames, milliseconds):
    run.log_video("v", CLIP, fps=fps)
    gif = PIL.Image.open(io.BytesIO(read_gif(run.dir / logged(run)[0].path)))
    assert (gif.size, gif.n_frames, gif.info["duration"]) == ((22, 16), frames, milliseconds)


@pytest.mark.parametrize(("read", "library"), [(read_wav, "soundfile"), (read_gif, "av")])
def test_a_damaged_file_is_rejected_and_a_missing_library_stops_its_kind(
    read, library, monkeypatch
):
    Path("damaged").write_bytes(b"fLaC")
    with pytest.raises(hub.RejectError, match="cannot decode"):
        read(Path("damaged"))
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(hub.StopError, match=r"hub-core\[media\]"):
        read(Path("damaged"))


def test_an_adapter_logs_what_log_does():
    with hub.init(report_to="none") as run:
        lifecycle = Lifecycle("loop")
        lifecycle.begin(Setup())
        lifecycle.log({"loss": 1.0, "samples": [RED]}, 3, section="eval")
    assert [(image.key, image.step) for image in logged(run, hub.Image)] == [("eval/samples/0", 3)]


def test_the_example_in_the_manual_runs(monkeypatch, capsys, warnings_of_hub):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    manual = (Path(__file__).parents[1] / "docs" / "media.md").read_text("utf-8")
    exec(manual.split("```python")[1].split("```")[0], {})
    assert capsys.readouterr().out == f"{[['6 x 7?', '42', 1.0]] * 3}\n"
    assert warnings_of_hub() == []


def test_a_pil_image_of_floats_is_scaled_like_an_array(run):
    run.log_image("depth", PIL.Image.fromarray(np.array([[0, 0.5]], np.float32)))
    stored = PIL.Image.open(io.BytesIO(contents(run, hub.Image)))
    assert np.asarray(stored).tolist() == [[0, 128]]
