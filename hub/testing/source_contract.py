"""The contract that every source keeps. Checks share runs: an SDK may be slow to write one."""

import contextlib
import math
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

import hub
from hub.importing.sources import named_source
from hub.settings import load_settings
from hub.testing.metric_tests import ODD_KEYS
from hub.testing.samples import PASSWORD, TOKEN, Logged, Sample, other_kinds, rows
from hub.testing.store import Store
from hub.testing.suite import Suite
from hub.testing.tools import run_python

_KINDS = ("text", "image", "histogram", "table", "audio", "video", "html", "artifact")
_KEYS = ("train/loss", "eval/f1")
_NEEDS = {
    "test_a_cut_run_gives_what_is_whole_and_says_so": ["cut_run"],
    "test_loading_the_source_imports_no_sdk": ["sdk"],
    "test_a_delivered_run_verifies_until_a_point_is_deleted": ["tracker_options"],
}


class SourceContract(Store, Suite):
    """Subclass it as ``TestSomething``, set ``source``, and implement ``write_run``.

    Each test has an empty working folder. What a method that is not overridden would serve is
    left out.
    """

    _needs = _NEEDS

    def test_runs_arrive_as_they_were_written_and_the_place_is_only_read(
        self, tmp_path_factory: pytest.TempPathFactory
    ) -> None:
        assert set(self.keeps) <= {"name", "project", "tags", "times", "params", "status", *_KINDS}
        params = {"lr": 0.5, "depth": 3, "act": "gelu", "api_key": PASSWORD, "about": TOKEN}
        other = other_kinds(self.keeps, 8, tmp_path_factory.mktemp("samples"))
        samples = [
            Sample(name="first", rows=rows(range(1, 9)), params=params, tags=["a"], other=other),
            Sample(name="second", rows=rows(range(0, 300, 3), 0.5), status="failed"),
        ]
        for sample in samples:
            self.write_run(sample)
        with self._read_only():
            assert [each.outcome for each in self.import_runs(dry_run=True)] == ["new", "new"]
            reports = self.import_runs(artifacts=True)
        assert [(each.outcome, each.problems) for each in reports] == [("new", [])] * 2
        for sample, run in zip(samples, _shortest_first(), strict=True):
            self._check_run(run, sample)
        stored = b"".join(p.read_bytes() for p in Path("hub_runs").rglob("*") if p.is_file())
        assert TOKEN.encode() not in stored
        assert PASSWORD.encode() not in stored

    def test_importing_again_adds_only_what_is_new(self, monkeypatch: pytest.MonkeyPatch) -> None:
        sample = Sample(name="first", rows=rows(range(1, 5)), params={"lr": 0.5})
        self.write_run(sample)
        (first,) = self.import_runs()
        if self.recognises:
            (found,) = hub.import_runs(self.place(), source_options=self.options(), dry_run=True)
            assert found.id == first.id
        run = hub.read_run(first.id or "")
        (run.dir / "import.json").unlink(missing_ok=True)  # So that it is read again.
        assert _outcomes(self.import_runs()) == [(run.id, "unchanged", {})]
        if self._overrides("grow_run"):
            self.grow_run(sample, more := rows(range(5, 9)))
            (grown,) = self.import_runs()
            assert (grown.id, grown.outcome, grown.problems) == (run.id, "grown", [])
            self._check_rows(run, [*rows(range(1, 5)), *more])
        if self._overrides("tracker_options"):
            with self._read_only():
                options = {self.source: self.tracker_options()}
                (sent,) = self.import_runs(to=self.source, options=options)
            assert sent.notes == [f"{self.source} has it already: the run came from there"]
        if self.folder and self.survives_a_move:
            Path("elsewhere", self.folder).parent.mkdir(parents=True)
            Path(self.folder).rename(Path("elsewhere", self.folder))
            monkeypatch.chdir("elsewhere")
            assert _outcomes(self.import_runs(dir=run.dir.parent)) == [(run.id, "unchanged", {})]

    def test_a_place_of_another_kind_is_not_recognised(self) -> None:
        Path("empty").mkdir()
        Path("foreign/sub").mkdir(parents=True)
        Path("foreign/sub/notes.txt").write_text("no run")
        Path("foreign/weights.bin").write_bytes(bytes(range(256)))
        source = named_source(self.source, load_settings())
        for place in ("empty", "foreign", "foreign/weights.bin", "nowhere", "other://a/b"):
            assert not source.call("hub_recognises", place=place), place

    def test_loading_the_source_imports_no_sdk(self) -> None:
        script = f"""
            import sys
            from hub.importing.sources import named_source
            from hub.settings import load_settings

            named_source({self.source!r}, load_settings()).call("hub_recognises", place=".")
            assert {self.sdk!r} not in sys.modules
        """
        run_python(script)

    def test_a_cut_run_gives_what_is_whole_and_says_so(self) -> None:
        cut, whole = (
            Sample(name="cut", rows=rows(range(1, 9))),
            Sample(name="whole", rows=rows(range(2, 20), 0.5)),
        )
        for sample in (cut, whole):
            self.write_run(sample)
        self.cut_run(cut)
        with self._read_only():
            problems = {each.id: each.problems for each in self.import_runs()}
        short, long = _shortest_first()
        assert problems[short.id]
        assert not problems[long.id]
        self._check_rows(long, whole.rows)
        assert short.history(_KEYS[0])
        for key in _KEYS:
            found = [(point.step, point.value) for point in short.history(key)]
            assert found == _points(cut.rows, key)[: len(found)], key

    def test_a_delivered_run_verifies_until_a_point_is_deleted(
        self, tmp_path_factory: pytest.TempPathFactory
    ) -> None:
        config = {"lr": 0.1, "net": {"depth": 3}, "sizes": [1, 2], "none": None, "amp": True}
        options = {self.source: self.tracker_options()}
        given: dict[str, Any] = {"id": "r", "report_to": self.source, "options": options}
        with hub.init(config=config | {"acc@1": "x"}, finish_timeout=120, **given) as run:
            for step in range(1, 7):
                run.log({"train/loss": step / 10, "flat": 1, "large": 2**24 + 1}, step)
                if step == 2:
                    run.log({key: index / 3 for index, key in enumerate(ODD_KEYS)}, step)
                    run.log({"nan": math.nan, "up": math.inf, "down": -math.inf}, step)
                    for kind, logged in other_kinds(
                        _KINDS, 2, tmp_path_factory.mktemp("s")
                    ).items():
                        _log(run, kind, logged)
        with hub.init(resume=True, from_step=4, finish_timeout=120, **given) as run:
            for step in range(5, 9):
                run.log({"train/loss": step / 20}, step)
        with self._read_only():
            (verdict,) = hub.verify(run.id)
            if self.knows_hub_runs:
                assert _outcomes(self.import_runs()) == [(run.id, "hub's own", {})]
        assert verdict.differences == []
        assert verdict.compared >= 16 + len(ODD_KEYS), verdict.not_compared
        if self._overrides("delete_point"):
            self.delete_point(run.id, "train/loss", 3)
            (verdict,) = hub.verify(run.id)
            (difference,) = verdict.differences
            assert "'train/loss' lacks 1 of" in difference
            assert "step 3" in difference

    @contextlib.contextmanager
    def _read_only(self) -> Iterator[None]:
        """Root may write all the same, but even a file that is gone again dates its folder."""
        paths = [Path(self.folder), *Path(self.folder).rglob("*")] if self.folder else []
        modes = {path: path.stat().st_mode for path in paths if not path.is_symlink()}

        def contents() -> dict[Path, object]:
            return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in modes}

        before = contents()
        for path, mode in modes.items():
            path.chmod(mode & ~0o222)
        try:
            yield
            changed = [str(path) for path, now in contents().items() if now != before[path]]
            assert changed == [], "A source only reads."
        finally:
            for path, mode in modes.items():
                with contextlib.suppress(FileNotFoundError):
                    path.chmod(mode)

    def _check_run(self, run: hub.RunRecord, sample: Sample) -> None:
        self._check_rows(run, sample.rows)
        for field in {"name", "project", "status"}.intersection(self.keeps):
            assert getattr(run, field) == getattr(sample, field), field
        if "tags" in self.keeps:
            assert set(sample.tags) <= set(run.tags)
        if "params" in self.keeps and sample.params:
            assert (float(run.params["lr"]), float(run.params["depth"])) == (0.5, 3)
            assert run.params["act"] == "gelu"
        for kind, logged in sample.other.items():
            _check_other(run, kind, logged)

    def _check_rows(self, run: hub.RunRecord, written: list[hub.Metrics]) -> None:
        for key in _KEYS:
            found = run.history(key)
            assert [(point.step, point.value) for point in found] == _points(written, key), key
            if "times" in self.keeps:
                times = [row.time for row in written if key in row.values]
                assert [point.time for point in found] == pytest.approx(times, abs=0.01), key


def _points(written: list[hub.Metrics], key: str) -> list[tuple[int, float]]:
    return [(row.step, row.values[key]) for row in written if key in row.values]


def _outcomes(reports: list[hub.Imported]) -> list[tuple[str | None, str, dict[str, int]]]:
    return [(report.id, report.outcome, report.added) for report in reports]


def _shortest_first() -> list[hub.RunRecord]:
    """Not every backend keeps a name or a time to tell runs apart by."""
    return sorted(hub.list_runs(), key=lambda run: len(run.history(_KEYS[0])))


def _log(run: hub.Run, kind: str, logged: Logged) -> None:
    if kind == "artifact":
        run.log_artifact(logged.value, name=logged.key)
    else:
        getattr(run, f"log_{kind}")(logged.key, logged.value, logged.step)


def _check_other(run: hub.RunRecord, kind: str, logged: Logged) -> None:
    """An SDK may encode a file anew, and name an artifact after its file."""
    events: list[Any] = list(run.logged(hub.events.KINDS[kind]))
    if kind == "artifact":
        paths = [path for each in map(run.file, events) for path in (each, *each.rglob("*"))]
        assert logged.value.read_bytes() in [p.read_bytes() for p in paths if p.is_file()]
        return
    events = [event for event in events if event.key == logged.key]
    assert [event.step for event in events] == [logged.step], kind
    (event,) = events
    if kind == "text":
        assert event.value.startswith(logged.value.removesuffix(TOKEN))
    elif kind == "histogram":
        assert sum(event.counts) == len(logged.value)
    elif kind == "table":
        table = run.table(logged.key)
        assert [dict(zip(table.columns, row, strict=True)) for row in table.rows] == logged.value
    elif kind == "html":
        assert logged.value in run.file(event).read_text("utf-8")
    elif kind == "audio":
        with wave.open(str(run.file(event))) as file:
            assert (file.getframerate(), file.getnframes()) == (8000, 800)
    elif kind == "image":  # Up to the width and the height.
        assert run.file(event).read_bytes()[:24] == logged.value.read_bytes()[:24]
    else:
        assert run.file(event).stat().st_size
