"""A message as each service takes it.

Users' text stands only where no markup is read: in Slack's literal elements, or in code spans that
it cannot close. Mentions are broken as well, since some chats find them anywhere.
"""

import re
from typing import Any
from urllib.parse import quote

import msgspec

from hub.plugins import mask_text
from hub_webhook.message import Message, Note
from hub_webhook.settings import Format

_HEADINGS = {
    "failed": "Run failed",
    "killed": "Run killed",
    "finished": "Run finished",
    "silent": "Run silent",
    "active": "Run logs again",
}
_LENGTH = 2_000
"""Discord's limit, which is the lowest. It suits a chat anyway."""
_LINKS_LENGTH = 600
_SHOWN_NOTES = 5
_NO_PREVIEWS = 1 << 2
_BREAK = "\N{ZERO WIDTH SPACE}"


def payload(message: Message, format: Format) -> dict[str, Any]:
    if format == "slack":
        return _slack(message)
    text = _markdown(message)
    if format == "discord":
        return {"content": text, "allowed_mentions": {"parse": []}, "flags": _NO_PREVIEWS}
    fields = msgspec.to_builtins(message)
    note = fields.pop("note")
    # Chats that take Slack's old form show `text`, so that is never the users' own.
    for each in (note, *fields["earlier"]):
        each["title"], each["detail"] = mask_text(each["title"]), mask_text(each.pop("text"))
    return {"text": text, **note, **fields}


def _slack(message: Message) -> dict[str, Any]:
    heading, name = _heading(message.note), _line(message.run.name, 100)
    title = [{"type": "text", "text": f"{heading}: {name}", "style": {"bold": True}}]
    links: list[dict[str, Any]] = []
    for tracker, url in _urls(message).items():
        links += {"type": "link", "url": url, "text": tracker}, {"type": "text", "text": "  "}
    body = [{"type": "text", "text": _body(message, _LENGTH)}]
    parts = (("section", title), ("preformatted", body), ("section", links))
    elements = [{"type": f"rich_text_{kind}", "elements": each} for kind, each in parts if each]
    brief = f"{heading}: {name}. {_line(message.note.title, 150)}".rstrip()
    return {
        # For notifications.
        "text": brief.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"),
        "blocks": [{"type": "rich_text", "elements": elements}],
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _markdown(message: Message) -> str:
    name = _line(message.run.name, 100).replace("`", "'") or "?"
    head = f"**{_heading(message.note)}:** `{name}`\n```\n"
    foot = "\n```\n" + "  ".join(f"[{tracker}](<{url}>)" for tracker, url in _urls(message).items())
    return (head + _body(message, _LENGTH - _length(head + foot)) + foot).rstrip()


def _heading(note: Note) -> str:
    return _HEADINGS.get(note.event) or f"Alert ({note.level})"


def _body(message: Message, room: int) -> str:
    """The note's text gets the room that the rest leaves. Of a traceback, the end matters."""
    note, run = message.note, message.run
    at = "no step yet" if run.step is None else f"step {run.step:,}"
    values = ", ".join(f"{_line(key, 40)} {value:.5g}" for key, value in run.metrics.items())
    facts = [_line(f"{at}, on {run.host}, run {run.id} of {run.project}", 160), _cut(values, 280)]
    if message.earlier:
        shown = sorted(message.earlier, key=lambda each: each.level == "error")[-_SHOWN_NOTES:]
        more = message.left_out + sum(each.count for each in message.earlier if each not in shown)
        facts += ["Before that:", *(f"- {_summary(each, 70)}" for each in shown)]
        facts += [f"- and {more:,} more"] if more else []
    commands = (f"{k}: {link}" for k, link in run.links.items() if not _is_url(link))
    title, rest = _title(note, 200), "\n".join(filter(None, facts))
    spare = room - _length(title + rest) - 4
    text = _cut(_inert(note.text.strip()), min(spare, 1_000), keep_end=note.event != "alert")
    for command in map(_inert, commands):
        if _length(text + title + rest + command) + 5 <= room:
            rest += f"\n{command}"
    return "\n\n".join(filter(None, (title, text, rest)))


def _title(note: Note, most: int) -> str:
    return _line(note.title, most) + (f" ({note.count:,} times)" if note.count > 1 else "")


def _summary(note: Note, most: int) -> str:
    return _cut(f"{_title(note, 40)} {_line(note.text, most)}".strip(), most)


def _urls(message: Message) -> dict[str, str]:
    """The links that can be clicked, with nothing in them that could end one."""
    urls: dict[str, str] = {}
    for tracker, link in message.run.links.items():
        url = quote(link, safe="%/:?#=&+,;", errors="replace")
        if _is_url(link) and sum(len(each) + 30 for each in (*urls.values(), url)) <= _LINKS_LENGTH:
            urls[re.sub(r"[^A-Za-z0-9-]", " ", tracker)[:20]] = url
    return urls


def _is_url(link: str) -> bool:
    return re.fullmatch(r"https?://\S+", link) is not None


def _line(text: str, most: int) -> str:
    return _cut(_inert(" ".join(text[: 10 * most].split())), most)


def _inert(text: str) -> str:
    """Without secrets, control characters, mentions, Slack's tags and the end of a code block."""
    text = "".join(c if c.isprintable() or c == "\n" else " " for c in mask_text(text))
    return re.sub(r"@(?=\S)|<(?=[!#@]|[\w+.-]+[:/])|`(?=`)", rf"\g<0>{_BREAK}", text)


def _cut(text: str, most: int, *, keep_end: bool = False) -> str:
    if _length(text) <= most:
        return text
    data, size = text.encode("utf-16-le"), 2 * max(0, most - 1)
    kept = (data[len(data) - size :] if keep_end else data[:size]).decode("utf-16-le", "ignore")
    return f"…{kept}" if keep_end else f"{kept}…"


def _length(text: str) -> int:
    """As JavaScript counts it."""
    return len(text.encode("utf-16-le")) // 2
