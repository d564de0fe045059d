import sys
from pathlib import Path

import pytest

import hub
from hub.testing import run_python


@pytest.fixture(autouse=True)
def _offline(fakes, monkeypatch):
    """Choosing needs no courier."""
    monkeypatch.setenv("HUB_OFFLINE", "1")


UNREADY = """
    class Plugin:
        @hub.hookimpl
        def hub_check(self):
            return hub.Unavailable("it has no key", "Set KEY.")
"""


@pytest.mark.parametrize(
    ("report_to", "chosen"),
    [
        ("all", ["lagging", "notebook", "other"]),
        ("hub", ["lagging", "notebook", "other"]),
        (" Other , NOTEBOOK,other,", ["other", "notebook"]),
        (("other", "notebook"), ["other", "notebook"]),
        (["all", "other"], ["other", "lagging", "notebook"]),
        ("none", []),
        ([], []),
    ],
)
def test_report_to_takes_every_usual_spelling(report_to, chosen):
    assert hub.init(report_to=report_to).trackers == chosen


def test_hub_report_to_stands_in_for_all_but_not_for_a_name(monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "other")
    assert hub.init().trackers == hub.init(report_to="hub").trackers == ["other"]
    assert hub.init(report_to="notebook").trackers == ["notebook"]


def test_an_unknown_name_raises_before_anything_is_written():
    with pytest.raises(hub.SelectionError, match=r"'notbook'. Did you mean 'notebook'.*Installed:"):
        hub.init(report_to="notbook")
    assert not Path("hub_runs").exists()


def test_a_shipped_tracker_that_is_missing_names_its_package(monkeypatch):
    monkeypatch.setitem(hub.discovery.catalog.TRACKERS, "absent", None)
    with pytest.raises(hub.SelectionError, match="Install hub-absent"):
        hub.init(report_to="absent")


def test_all_skips_what_is_not_ready_and_a_name_raises(fakes, monkeypatch):
    fakes.add("shy", source=UNREADY)
    run = hub.init()
    assert "shy" not in run.trackers
    assert run.skipped["shy"] == hub.Unavailable("it has no key", "Set KEY.")
    assert hub.init(report_to="shy").trackers == ["shy"]  # Offline, the sync may have the key.
    monkeypatch.delenv("HUB_OFFLINE")
    with pytest.raises(hub.SelectionError, match=r"it has no key\. Set KEY\."):
        hub.init(report_to=["all", "shy"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"notebook": {"dri": "x"}}, "unknown key 'dri'. Did you mean 'dir'"),
        ({"notebook": {"inline": "perhaps"}}, "Expected `bool`"),
        ({"dir": "x"}, "no mapping"),
        ("notebook", "must be a mapping"),
    ],
)
def test_bad_options_raise_even_under_all(options, message):
    with pytest.raises(hub.OptionError, match=message):
        hub.init(options=options)


def test_options_for_a_misspelt_tracker_are_pointed_out(warnings_of_hub):
    hub.init(options={"notbook": {"dir": "x"}, "wandb": {"entity": "harmless if absent"}})
    (warning,) = warnings_of_hub()
    assert "Did you mean 'notebook'" in warning


def method(signature, body="pass", decorator="@hub.hookimpl"):
    return f"class Plugin:\n    {decorator}\n    def {signature}:\n        {body}\n"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import no_such_sdk", "No module named 'no_such_sdk'"),
        ("raise SystemExit(1)", "SystemExit"),
        ("class Plugin: pass", "implements no hook"),
        (method("hub_log_metric(self, batch)"), "Did you mean 'hub_log_metrics'"),
        (method("hub_log_metrics(self, rows)"), "rows"),
        (method("hub_rewind(self, step=None)"), "never be given its argument 'step'"),
        (method("hub_rewind(self, *, step)"), "never be given its argument 'step'"),
        (method("hub_rewind(self, step)", decorator=""), "lacks the decorator"),
        (method("hub_check(self)", "1 / 0"), "ZeroDivisionError"),
        (method("hub_check(self)", "return False"), "must return None or hub.Unavailable"),
        (method("hub_prepare(self)", "return 'here'"), "must return a hub.Prepared"),
    ],
)
def test_a_broken_plugin_is_reported_and_harms_no_other(fakes, source, reason):
    fakes.add("broken", source=source)
    run = hub.init()
    assert run.trackers == ["lagging", "notebook", "other"]
    assert reason in run.skipped["broken"].reason


def test_a_hook_of_a_later_hub_can_be_marked_optional(fakes):
    optional = "@hub.hookimpl(optionalhook=True)"
    fakes.add("ahead", source=method("hub_log_video(self, video)", decorator=optional))
    assert hub.init(report_to="ahead").trackers == ["ahead"]


def test_only_candidates_are_imported_and_blocking_comes_first(fakes, monkeypatch):
    fakes.add("loud", source="open('imported', 'w').close()")
    hub.init(report_to="notebook")
    for blocked in ("LOUD", "hub-loud"):
        monkeypatch.setenv("HUB_DISABLE_PLUGINS", blocked)
        with pytest.raises(hub.SelectionError, match="disabled"):
            hub.init(report_to="loud")
    assert not Path("imported").exists()


def test_a_name_that_is_taken_is_reported_and_stays_with_its_holder(fakes, warnings_of_hub):
    fakes.add("notebook", "zzz:Plugin", distribution="impostor")
    assert hub.init(report_to="notebook").trackers == ["notebook"]
    (warning,) = warnings_of_hub()
    assert "impostor: the name 'notebook' is taken by hub-notebook" in warning


def test_an_alias_selects_its_tracker_once(fakes):
    fakes.add("jotter", "fake_trackers:Notebook", group="hub.aliases")
    assert hub.init(report_to="jotter,notebook").trackers == ["notebook"]


def test_with_no_plugin_at_all_the_run_is_still_recorded(monkeypatch):
    monkeypatch.setenv("HUB_DISABLE_PLUGINS", "all")
    with hub.init() as run:
        run.log({"x": 1})
    assert run.trackers == []
    assert hub.read_run(run.id).summary == {"x": 1}


def test_import_and_init_load_nothing_heavy():
    script = "import sys, hub; hub.init().log({'x': 1}); print(*sys.modules)"
    loaded = {name.partition(".")[0] for name in run_python(script).stdout.split()}
    heavy = {"numpy", "pandas", "torch", "rich", "typer", "wrapt", "filelock", "pytest"}
    assert "hub" in loaded
    assert not loaded & heavy - sys.stdlib_module_names
