"""How a courier polls a journal with many segments."""

import os
import shutil
import time

import pytest

import hub
from hub.delivery import followed
from hub.delivery.followed import FollowedFolder
from hub.journal.folder import RunFolder


@pytest.fixture
def folder(monkeypatch):
    """With 100 workers' segments, of which `w0` has been quiet longest."""
    monkeypatch.setattr(followed, "SWEPT_PER_SECOND", 0.01)
    monkeypatch.setattr(followed, "LONGEST_PAUSE", 10_000)
    with hub.init(report_to="none") as run:
        folder = RunFolder(run.dir)
    for index in range(100):
        os.utime(append(folder, f"w{index}"), (index, index))
    return folder


def append(folder, writer, data=b"\n"):
    with (path := folder.attempts()[0].segment(writer)).open("ab") as file:
        file.write(data)
    return path


def following(folder):
    (view := FollowedFolder(folder)).refresh(thorough=False)
    assert view.sizes() == folder.sizes()
    return view


@pytest.mark.parametrize("writer", ["main", "w99", "new", "rank2-a"])
def test_a_recent_or_new_segment_is_seen_at_once_and_a_ranks_with_all_others(folder, writer):
    append(folder, "rank2-a")
    os.utime(folder.journal, (0, 0))
    view = following(folder)
    if writer.startswith("rank"):
        append(folder, "w0")
    append(folder, writer)
    view.refresh(thorough=False)
    assert view.sizes() == folder.sizes()


@pytest.mark.parametrize("thorough", [True, False])
def test_a_quiet_segment_waits_only_for_a_flush_or_the_next_sweep(folder, monkeypatch, thorough):
    view = following(folder)
    append(folder, "w0")
    view.refresh(thorough=False)
    assert view.sizes() != folder.sizes()
    if not thorough:
        monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 20_000)
    view.refresh(thorough=thorough)
    assert view.sizes() == folder.sizes()


def test_a_torn_line_counts_once_it_is_whole_and_a_deleted_journal_is_empty(folder):
    name = append(folder, "w0", b"{").name
    view = following(folder)
    append(folder, "w0", b"}\n")
    view.refresh(thorough=False)
    assert view.sizes()[name] == 4
    shutil.rmtree(folder.journal)
    view.refresh(thorough=False)
    assert view.sizes() == {}
