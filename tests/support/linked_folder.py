"""A test for the trackers that walk an artifact's folder themselves."""

from pathlib import Path


class LinkedFolder:
    """Beside `TrackerContract`."""

    def test_a_linked_folder_is_part_of_an_artifact_that_was_not_copied(self):
        for name in ("model/weights.bin", "shared/deep/vocab.txt"):
            Path(name).parent.mkdir(parents=True)
            Path(name).write_bytes(b"1")
        Path("model/tokenizer").symlink_to(Path("shared").resolve())
        with self.start(finish_timeout=120) as run:
            run.log_artifact("model", name="net", kind="model", copy=False)
        stored = dict(self.read_artifact(run.id, "net"))
        assert stored == {"weights.bin": b"1", "tokenizer/deep/vocab.txt": b"1"}
