"""The formats, the rate limit and the silence, without a server or a clock."""

import json
import re

import pytest

from hub_webhook.formats import payload
from hub_webhook.message import About, Message, Note
from hub_webhook.outbox import Outbox
from hub_webhook.settings import format_of
from hub_webhook.silence import Silence

MARKUP = (
    "@everyone <!channel> <@U1> <#C1> <http://a.example|b> ````` `x` [a](b) \x1b[5m\u202e\n# 😀"
)


def note(title="", level="warning", **fields):
    return Note(**{"event": "alert", "level": level, "time": 1, "title": title} | fields)


def message_of(text, /, **fields):
    about = About(
        id=text,
        name=text,
        project=text,
        host=text,
        step=10**18,
        metrics={f"{index}{text}": -1.2345e-100 for index in range(12)},
        links={f"t{n}": f"https://w.example/{n}>)@here`" + "x" * 130 for n in range(9)}
        | {"board": text},
    )
    earlier = [note(text, text=text, count=10**6 + index) for index in range(19)]
    latest = note(text, **{"text": text, "count": 10**6} | fields)
    return Message(note=latest, earlier=earlier, left_out=10**6, run=about)


@pytest.mark.parametrize("times", [1, 40])
@pytest.mark.parametrize(("format", "field"), [("discord", "content"), ("json", "text")])
def test_in_markdown_users_text_stays_inside_code_and_within_the_limit(format, field, times):
    text = payload(message_of(MARKUP * times), format)[field]
    head, body, links = text.split("```")
    assert re.fullmatch(r"\*\*Alert \(warning\):\*\* `[^`\n]+`\n", head)
    assert re.fullmatch(r"(\s+\[t\d\]\(<https://[\w./%]+>\))+", links)
    assert not re.search("@[a-zU]|<[!@#h]|[\x1b\u202e]", head + body)
    assert "step 1,000,000" in body
    assert len(text.encode("utf-16-le")) <= 2 * 2_000


def test_discord_is_told_to_ping_nobody():
    assert payload(message_of("x"), "discord")["allowed_mentions"] == {"parse": []}


def test_slack_gets_users_text_only_as_literals():
    sent = payload(message_of(MARKUP), "slack")
    (block,) = sent["blocks"]
    elements = [each for part in block["elements"] for each in part["elements"]]
    assert (block["type"], {each["type"] for each in elements}) == ("rich_text", {"text", "link"})
    assert all(each["text"] for each in elements)
    assert (sent["mrkdwn"], set(sent["text"]) & set("<>")) == (False, set())
    assert not re.search("@[a-zU]|<[!@#h]", json.dumps(sent))


def test_a_long_traceback_keeps_its_end_and_loses_its_secrets():
    trace = "frame\n" * 2_000 + "connect(password=hunter22)"
    sent = payload(message_of("x", event="failed", text=trace), "json")
    assert "connect(password=***" in sent["text"]
    assert "hunter22" not in json.dumps(sent)


def test_the_host_decides_the_format():
    hosts = ("hooks.slack.com", "discord.com", "ptb.discordapp.com", "discord.com.example")
    assert [format_of(f"https://{h}/x") for h in hosts] == ["slack", "discord", "discord", "json"]


def test_a_flood_gets_a_burst_and_then_one_message_for_each_interval():
    outbox, sent = Outbox(60), []
    for now in range(200):
        outbox.add(note("Spike"))
        if outbox.is_due(now):
            sent.append((now, outbox.notes[0].count))
            outbox.sent(now)
    assert sent == [(0, 1), (1, 1), (2, 1), (3, 1), (4, 1), (60, 56), (120, 60), (180, 60)]


def test_of_many_titles_the_errors_and_the_latest_stay():
    outbox = Outbox(60)
    for index in range(100):
        outbox.add(note(str(index), "error" if index == 3 else "info"))
    assert [each.title for each in outbox.notes] == ["3", *map(str, range(81, 100))]
    assert outbox.left_out == 80


def test_a_pause_that_the_server_asks_for_is_kept():
    outbox = Outbox(0)
    outbox.add(note())
    outbox.failed(10, 30)
    assert (outbox.is_due(39), outbox.is_due(40)) == (False, True)


@pytest.mark.parametrize(("minutes", "told"), [(None, [30]), (30, [30, 75, 120]), (0, [])])
def test_long_epochs_are_told_of_once_unless_the_user_set_the_limit(minutes, told):
    silence, found = Silence(minutes, 0), []
    for minute in range(1, 135):
        if minute % 45 == 0:
            silence.heard(60 * minute)
        if silence.overdue(60 * minute):
            found.append(minute)
    assert found == told
