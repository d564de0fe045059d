"""Texts, images, audio, video and pages as artifacts, where MLflow's pages look for them."""

import hashlib
import io
from pathlib import Path
from typing import Any

import hub
from hub.plugins import file_name
from hub_mlflow.artifacts import ArtifactStore
from hub_mlflow.limits import fit_key

IMAGES_TAG = "mlflow.loggedImages"
THUMBNAIL_PIXELS = 256
_Keyed = hub.Text | hub.Image | hub.Audio | hub.Video | hub.Html


class MediaFiles:
    """Names and stores one run's. ``latest`` has each key's last step, and how many came at it."""

    def __init__(self, files: ArtifactStore, latest: dict[str, Any]) -> None:
        self._files = files
        self._latest = latest

    def put(self, top: str, event: _Keyed, suffix: str, content: bytes | Path) -> None:
        """The file's stem is ``7``, then ``7-2`` for the key's next one at that step."""
        folder = folder_of(top, event.key)
        count = self._count(folder, event.step)
        stem = f"{folder}/{event.step}-{count}" if count > 1 else f"{folder}/{event.step}"
        self._files.put_files({stem + suffix: content} | _caption(stem, event))
        self._latest[folder] = event.step, count

    def put_image(self, image: hub.Image, path: Path) -> None:
        """As ``log_image`` names it. A chart shows one for a step, so the next is ``KEY/2``."""
        count = self._count(folder := folder_of("images", image.key), image.step)
        key = chart_key(image.key, count).replace("/", "~")
        place = f"step+{image.step}+timestamp+{int(image.time * 1000)}"
        stem = f"images/{key}+{place}+{digest(image.path.encode())}"
        png, thumbnail = as_shown(path.read_bytes())
        files = {f"{stem}.png": png, f"{stem}+compressed.webp": thumbnail}
        self._files.put_files(files | _caption(stem, image))
        self._latest[folder] = image.step, count

    def _count(self, folder: str, step: int) -> int:
        last, count = self._latest.get(folder, (None, 0))
        return int(count + 1) if last == step else 1


def chart_key(key: str, count: int) -> str:
    """For a key's first image at a step, its second, and so on."""
    key = f"{key}/{count}" if count > 1 else key
    return fit_key(key, 150 if key.isascii() else 40)  # A file's name has 255 bytes.


def folder_of(top: str, key: str) -> str:
    return "/".join([top, *map(file_name, key.split("/"))])


def digest(data: bytes) -> str:
    """For a name that is the same when an upload is repeated."""
    return hashlib.sha256(data).hexdigest()[:16]


def as_shown(data: bytes) -> tuple[bytes, bytes]:
    """An image as a PNG and as a WebP thumbnail: MLflow's pages need both, and take no others."""
    from PIL import Image, ImageOps

    png, thumbnail = io.BytesIO(), io.BytesIO()
    try:
        with Image.open(io.BytesIO(data)) as image:
            still = ImageOps.exif_transpose(image).convert("RGBA")
            if image.format == "GIF":
                image.save(png, "PNG", save_all=True)
            elif image.format != "PNG":
                still.convert("RGB").save(png, "PNG")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise hub.RejectError(f"the image cannot be read: {error}") from error
    # A small one, such as a digit, stays sharp.
    is_small = max(still.size) < THUMBNAIL_PIXELS
    method = Image.Resampling.NEAREST if is_small else Image.Resampling.LANCZOS
    scale = THUMBNAIL_PIXELS / max(still.size)
    width, height = (max(1, round(side * scale)) for side in still.size)
    still.resize((width, height), method).save(thumbnail, "WEBP", lossless=is_small)
    return png.getvalue() or data, thumbnail.getvalue()


def _caption(stem: str, event: _Keyed) -> dict[str, bytes]:
    caption = None if isinstance(event, hub.Text | hub.Html) else event.caption
    return {f"{stem}.txt": caption.encode()} if caption else {}
