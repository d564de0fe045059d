"""Reading W&B's offline files back. `id` is for a run that does not go by hub's id.

The SDK has no reader, and this one is kept apart from the plugin's so that each checks the other.
"""

import contextlib
import html
import json
import os
import re
import struct
import zlib
from pathlib import Path

import psutil

from hub_wandb.names import STEP, run_id

BLOCK = 32768


def files(hub_id, dir=".", id=None):
    """One file for each time that the run was opened, oldest first."""
    found = Path(dir, "wandb").glob("offline-run-*/run-*.wandb")
    wanted = f"run-{id or run_id(hub_id)}.wandb"
    return sorted((path for path in found if path.name == wanted), key=lambda p: p.parent.name)


def read(path):
    from wandb.proto.wandb_internal_pb2 import Record

    data, found, pieces = path.read_bytes(), [], b""
    for start in range(0, len(data), BLOCK):
        block, at = data[start : start + BLOCK], 0 if start else 7
        while at + 7 <= len(block):
            _, length, kind = struct.unpack_from("<IHB", block, at)
            at += 7 + length
            pieces += block[at - length : at]
            if kind in (1, 4) and at <= len(block):
                found.append(Record.FromString(pieces))
                pieces = b""
    return found


def write(path, records):
    """Put other records into a file, each given as a message or as its bytes."""
    data = bytearray(path.read_bytes()[:7])
    for record in records:
        rest, first = record if isinstance(record, bytes) else record.SerializeToString(), True
        while first or rest:
            if (room := -len(data) % BLOCK) < 7:
                data += bytes(room)
            room = (-len(data) % BLOCK or BLOCK) - 7
            piece, rest = rest[:room], rest[room:]
            kind = (2 if rest else 1) if first else (3 if rest else 4)
            data += struct.pack("<IHB", zlib.crc32(bytes([kind]) + piece), len(piece), kind) + piece
            first = False
    path.write_bytes(data)


def records(hub_id, kind, dir=".", id=None):
    """All records of a kind, such as `"run"`, `"exit"` or `"artifact"`."""
    paths = files(hub_id, dir, id)
    assert paths, f"W&B has no offline run {id or hub_id!r}"
    return [getattr(each, kind) for path in paths for each in read(path) if each.HasField(kind)]


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def rows(hub_id, dir=".", id=None):
    return [values(history.item) for history in records(hub_id, "history", dir, id)]


def scalars(hub_id, dir=".", id=None):
    """For each key, its `(step, value)` pairs in the order written."""
    found = {}
    for row in rows(hub_id, dir, id):
        is_media = any(key.endswith("._type") for key in row)
        for key, value in row.items() if STEP in row and not is_media else ():
            is_own = key in (STEP, "_step", "_timestamp", "_runtime")
            if isinstance(value, int | float) and not is_own:
                found.setdefault(key, []).append((row[STEP], value))
    return found


def config(hub_id, dir=".", id=None):
    found = {}
    for path in files(hub_id, dir, id):
        for record in read(path):
            found |= values([*record.run.config.update, *record.config.update])
    return {key: value for key, value in found.items() if key != "_wandb"}


def exit_code(hub_id, dir=".", id=None):
    """Of the latest opening. `None` if that left the run open."""
    exits = [each.exit for each in read(files(hub_id, dir, id)[-1]) if each.HasField("exit")]
    return exits[-1].exit_code if exits and not exits[-1].not_complete else None


def status(hub_id, dir=".", id=None):
    return {None: "running", 0: "finished", 255: "killed"}.get(exit_code(hub_id, dir, id), "failed")


def media(hub_id, key, dir=".", id=None):
    """A key's steps, each with its value's fields, and under `"data"` its file's contents."""
    found = []
    for path in files(hub_id, dir, id):
        for row in (values(record.history.item) for record in read(path)):
            prefix = f"{key}."
            fields = {k.removeprefix(prefix): v for k, v in row.items() if k.startswith(prefix)}
            if "path" in fields:
                fields["data"] = (path.parent / "files" / fields["path"]).read_bytes()
            if "_type" in fields:
                found.append((row[STEP], fields))
    return found


def texts(hub_id, key, dir=".", id=None):
    pages = [(step, each["data"].decode()) for step, each in media(hub_id, key, dir, id)]
    return [(s, html.unescape(re.search("(?s)<pre.*?>(.*)</pre>", page)[1])) for s, page in pages]


def artifacts(hub_id, dir=".", id=None):
    """Each has `name`, `type`, `aliases`, `metadata` (JSON) and a manifest for `contents`."""
    return records(hub_id, "artifact", dir, id)


def contents(artifact):
    return {entry.path: Path(entry.local_path).read_bytes() for entry in artifact.manifest.contents}


def service():
    """The SDK's process that works for a courier in this test's folder. Its parent is that."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.name() == "wandb-core" and process.cwd() == os.getcwd():
                return process
    return None


def files_with(secret, *folders):
    paths = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    assert paths
    return [path for path in paths if secret.encode() in path.read_bytes()]


def console(hub_id, dir=".", id=None):
    """What the SDK captured, and what it was given."""
    kinds = ("output_raw", "output_logger")
    return "".join(each.line for kind in kinds for each in records(hub_id, kind, dir, id))


def tables(hub_id, key, dir=".", id=None):
    """Each table or increment that a key was given, as a list of dicts."""
    found = [json.loads(fields["data"]) for _, fields in media(hub_id, key, dir, id)]
    return [[dict(zip(t["columns"], row, strict=True)) for row in t["data"]] for t in found]


def system(hub_id, dir=".", id=None):
    found = {}
    for sample in records(hub_id, "stats", dir, id):
        for item in sample.item:
            found.setdefault(item.key, []).append(json.loads(item.value_json))
    return found


def saved(hub_id, name, dir=".", id=None):
    """A file of the run that `wandb sync` would upload."""
    assert any(f.path == name for each in records(hub_id, "files", dir, id) for f in each.files)
    return (files(hub_id, dir, id)[-1].parent / "files" / name).read_bytes()
