"""Which trackers hub serves, and which stay with a framework's built-ins."""

import pytest

import hub
from hub.training import route

BUILT_IN = ["shared", "picky", "comet", "mlflow"]

PICKY = """
    import os
    from hub.plugins import claim_run_id, env_flag

    class Plugin:
        @hub.hookimpl
        def hub_check(self, options):
            if (state := os.getenv("PICKY")) and "key" not in options:
                return hub.Unavailable(state, "Mend it.", turned_off=state == "off")

        @hub.hookimpl
        def hub_prepare(self, run, options):
            if "typo" in options:
                raise hub.OptionError("a typo")
            env_flag("PICKY_FLAG")
            return hub.Prepared(destination=str(claim_run_id("PICKY_ID", run)))

        @hub.hookimpl
        def hub_native_run(self):
            return None
"""


@pytest.fixture(autouse=True)
def trackers(fakes):
    fakes.add("shared", "fake_sdk:Shared")
    fakes.add("picky", source=PICKY)


@pytest.mark.parametrize(
    ("names", "always", "to_hub", "built_in"),
    [
        (["Shared", "comet", "shared"], False, ["shared"], ["comet"]),
        (["hub"], False, ["hub"], []),
        (["typo"], False, ["typo"], []),
        (["mlflow"], False, [], ["mlflow"]),  # The fixture has disabled hub's.
        (["none"], False, [], []),
        (["none"], True, ["hub"], []),
        (["comet"], True, ["hub"], ["comet"]),
        (["shared"], True, ["shared"], []),
    ],
)
def test_hub_gets_what_it_has_a_tracker_for(names, always, to_hub, built_in):
    assert route(names, BUILT_IN, always=always) == (to_hub, built_in)


def test_the_launchers_trackers_join_the_scripts(monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "other")
    assert route(["notebook"], [], always=True).to_hub == ["notebook", "hub"]


@pytest.mark.parametrize("fault", [("PICKY", "off"), ("PICKY", "no key"), ("PICKY_FLAG", "maybe")])
def test_a_built_in_stays_where_its_tracker_would_raise(monkeypatch, fault):
    monkeypatch.setenv(*fault)
    assert route(["picky", "shared"], BUILT_IN) == (["shared", "-picky"], ["picky"])


def test_the_adapters_options_count(monkeypatch):
    assert route(["picky"], BUILT_IN, options={"picky": {"typo": 1}}) == (["picky"], [])
    monkeypatch.setenv("PICKY", "no key")
    assert route(["picky"], BUILT_IN, options={"picky": {"key": 1}}) == (["picky"], [])


def test_an_offline_run_needs_no_credentials(monkeypatch):
    monkeypatch.setenv("PICKY", "no key")
    monkeypatch.setenv("HUB_OFFLINE", "1")
    assert route(["picky"], BUILT_IN) == (["picky"], [])


def test_routing_uses_up_no_run_id(monkeypatch):
    monkeypatch.setenv("PICKY_ID", "given")
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with hub.init(report_to=route(["picky"], BUILT_IN).to_hub) as run:
        assert run._session.selection.chosen[0].prepared.destination == "given"


@pytest.mark.parametrize(
    ("variable", "always", "to_hub", "built_in"),
    [
        (("PICKY", ""), False, ["all", "picky"], ["comet"]),
        (("PICKY", "off"), False, ["all", "-picky"], ["picky", "comet"]),
        (("PICKY", "no key"), False, ["all"], ["comet"]),
        (("HUB_REPORT_TO", "other"), False, ["all"], ["comet"]),
        (("HUB_REPORT_TO", "other"), True, ["all", "picky", "hub"], ["comet"]),
    ],
)
def test_all_stands_for_the_available_built_ins(monkeypatch, variable, always, to_hub, built_in):
    monkeypatch.setenv(*variable)
    routed = route(["all"], BUILT_IN, always=always, available=["picky", "comet"])
    assert routed == (to_hub, built_in)


def test_a_tracker_without_a_native_run_leaves_the_built_in_of_its_name_in_place():
    assert route(["notebook"], ["notebook"], always=True) == (["hub", "-notebook"], ["notebook"])
    assert route(["notebook"], []) == (["notebook"], [])
