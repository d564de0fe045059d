"""Alerts reach trackers from a live run only, and never count as undelivered."""

import enum
import json
import subprocess
import sys

import pytest

import hub
from hub.journal.destinations import Destination
from hub.journal.folder import RunFolder

NO_ALERTS = """
    import fake_trackers
    class Plugin(fake_trackers.Notebook):
        name = "plain"
        def __dir__(self):
            return [name for name in super().__dir__() if name != "hub_log_alert"]
"""


def hub_command(*arguments):
    command = [sys.executable, "-m", "hub", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def gaps(run):
    cursors = [each.cursor() for each in Destination.all(RunFolder(run.dir))]
    return [
        gap for cursor in cursors for gap in (*cursor.held, *cursor.skipped) if gap.kind == "alert"
    ]


def test_a_live_run_sends_its_alerts_and_nothing_replays_them(fakes, caplog):
    fakes.add("plain", source=NO_ALERTS)
    with hub.init(id="r", report_to="none") as run:
        run.alert("Earlier attempt")
    with hub.init(id="r", resume=True, report_to="notebook,plain") as run:
        run.log({"x": 1}, 4)
        run.alert("Loss is NaN", "since step 4", "error")
        assert run.flush()
    sent = [["Loss is NaN", "since step 4", "error", 4]]
    assert fakes.calls("r", "alert") == sent
    assert "alert" not in caplog.text
    hub_command("sync", "r", "--to", "notebook", "--to", "other", "--from-start")
    assert fakes.points("r", name="other") == [(4, 1)]
    assert (fakes.calls("r", "alert"), fakes.calls("r", "alert", "other")) == (sent, [])
    assert gaps(run) == []
    assert all(each["delivered"] for each in json.loads(hub_command("ls", "--json"))[0]["trackers"])


def test_an_alert_that_a_tracker_refuses_is_told_of_and_not_owed(fakes, caplog):
    with hub.init(id="r", report_to="notebook") as run:
        run.alert("poison")
        assert run.flush()
        fakes.fault("no alerts")
        run.alert("Next")
        run.log({"x": 1})
        assert run.flush()
    assert "notebook did not get an alert: poison is not welcome" in caplog.text
    assert (fakes.points("r"), gaps(run)) == ([(0, 1)], [])


@pytest.mark.parametrize(
    ("given", "level"),
    [("INFO", "info"), (enum.Enum("Level", "WARN").WARN, "warning"), ("loud", "warning")],
)
def test_no_level_makes_an_alert_raise(given, level, caplog):
    with hub.init(id="r", report_to="none") as run:
        run.alert("Title", level=given)
    assert [alert.level for alert in hub.read_run("r").logged(hub.Alert)] == [level]
    assert ("not 'loud'" in caplog.text) == (given == "loud")


def test_an_alert_is_masked_and_outlasts_a_resume_from_before_it(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", secret := "k8Zq31xTn0PbLw7e")
    with hub.init(id="r", report_to="none") as run:
        run.log({"x": 1}, 9)
        run.alert(f"Refused\n{secret} " + "x" * 5000, ValueError(secret))
    hub.init(id="r", resume=True, from_step=2, report_to="none").finish()
    (alert,) = hub.read_run("r").logged(hub.Alert)
    assert (alert.step, alert.title[:8]) == (9, "Refused ")
    assert secret not in alert.title + alert.text


def test_show_lists_alerts_with_their_counts_and_latest_texts():
    with hub.init(id="r", report_to="none") as run:
        run.alert("Slow", "12 s a step")
        run.alert("Slow", "40 s a step")
    titles, row = hub_command("show", "r").partition("Alerts")[2].splitlines()[:2]
    assert (titles.split()[-1], row.split()[:3]) == ("latest", ["Slow", "alert", "2"])
    assert "40 s a step" in row
