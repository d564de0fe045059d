"""The language of ``--where``. It is parsed here, and never given to Python.

condition  = all {"or" all}
all        = term {"and" term}
term       = "not" term | "(" condition ")" | "has" key | [bound order] key comparison
comparison = operator value | ["not"] "in" "(" value {"," value} ")"
"""

import math
import operator
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple, NoReturn, get_args

from hub import notices
from hub.errors import UsageError
from hub.events import Status
from hub.names import matches, shortened, suggest
from hub.query.fields import ABSENT, Field, Fields, as_number, as_text, canonical
from hub.query.latest import Latest

Test = Callable[[Latest], bool]

_TOKEN = re.compile(
    r"""\s*(?:(?P<mark>[<>!=]=|!~|[<>=~(),\[\]])|(?P<quoted>'[^']*'|"[^"]*")"""
    r"""|(?P<word>[^\s<>!=~(),\[\]'"&|]+))"""
)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MIRRORED = str.maketrans("<>", "><")
_OPERATORS = ("=", "==", "!=", "~", "!~", *_ORDERS)
_DEEPEST = 50
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.+Z-]+)?")


class _Token(NamedTuple):
    kind: str
    text: str
    at: int


class Condition:
    """One ``--where``, for the runs that have these ``fields``."""

    def __init__(self, text: str, fields: Fields) -> None:
        self._text, self._known = text, fields
        self.fields: list[Field] = []
        """Those that it asks about."""
        self.unknown_tags: list[str] = []
        self._tokens = self._split()[::-1]
        self.holds: Test = self._any(0)
        if self._tokens[-1].kind != "end":
            self._expected("'and' or 'or'")

    def _split(self) -> list[_Token]:
        tokens, at, text = [], 0, self._text.rstrip()
        while at < len(text):
            if not (match := _TOKEN.match(text, at)):
                odd = text[at:].lstrip()[0]
                remedy = {"&": "Write 'and'", "|": "Write 'or'", "!": "Write 'not' or '!='"}
                self._fail(f"{odd} is out of place. {remedy.get(odd, 'Close the quote')}")
            kind = str(match.lastgroup)
            word = match[kind][1:-1] if kind == "quoted" else match[kind]
            tokens.append(_Token(kind, word, match.start(kind)))
            at = match.end()
        return [*tokens, _Token("end", "", at)]

    def _any(self, depth: int) -> Test:
        tests = [self._all(depth)]
        while self._take("or"):
            tests.append(self._all(depth))
        return tests[0] if len(tests) == 1 else lambda run: any(test(run) for test in tests)

    def _all(self, depth: int) -> Test:
        tests = [self._term(depth)]
        while self._take("and"):
            tests.append(self._term(depth))
        return tests[0] if len(tests) == 1 else lambda run: all(test(run) for test in tests)

    def _term(self, depth: int) -> Test:
        if depth > _DEEPEST:
            self._fail("it is nested too deeply")
        if self._take("not"):
            negated = self._term(depth + 1)
            return lambda run: not negated(run)
        if self._take("("):
            test = self._any(depth + 1)
            self._need(")")
            return test
        if self._take("has"):
            field = self._field()
            return lambda run: field.of(run) not in (ABSENT, None, [])
        if _is_number(self._tokens[-1]) or _DATE.fullmatch(self._tokens[-1].text):
            return self._range()
        return self._comparison(self._field())

    def _range(self) -> Test:
        """As in ``1e-4 < lr <= 1e-2``."""
        bound, sign = self._value(), self._need(*_ORDERS)
        field = self._field(numeric=True)
        first = self._order(field, sign.translate(_MIRRORED), bound)
        if not (sign := self._take(*_ORDERS)):
            return first
        second = self._order(field, sign, self._value())
        return lambda run: first(run) and second(run)

    def _comparison(self, field: Field) -> Test:
        sign = self._take(*_OPERATORS, "in", "not")
        if not sign:
            self._expected("a comparison, as in 'lr>1e-4' (in quotes, or the shell takes > and <)")
        if sign in _ORDERS:
            return self._order(field, sign, self._value())
        if sign == "not":
            self._need("in")
        values = self._list() if sign in ("in", "not") else [self._value()]
        tests = [_like(each) if "~" in sign else self._equal(field, each) for each in values]
        wanted, is_tags = sign not in ("!=", "!~", "not"), field == Field("run", "tags")
        for text in (each.text for each in values if is_tags):
            if not self._known.has_tag(text, is_pattern="~" in sign):
                self.unknown_tags.append(text)
                notices.warn(f"No run has the tag {text!r}.{suggest(text, self._known.tags)}")

        def test(run: Latest) -> bool:
            if (value := field.of(run)) is ABSENT:
                return False
            return wanted == any(t(each) for each in (value if is_tags else [value]) for t in tests)

        return test

    def _equal(self, field: Field, given: _Token) -> Callable[[Any], bool]:
        text = given.text
        if field == Field("run", "status") and text not in (statuses := get_args(Status)):
            self._fail(f"a status is one of {', '.join(statuses)}.{suggest(text, statuses)}")
        if field == Field("run", "created"):
            self._fail("compare created by < or >")
        if field.is_metric or field == Field("run", "step"):
            self._number(field, given)
        elif field.source == "run" or given.kind == "quoted":
            none = given.kind == "word" and canonical(text) == canonical(None)
            return lambda value: none if value is None else as_text(value) == text
        wanted = canonical(text)
        return lambda value: _is_same(canonical(value), wanted)

    def _order(self, field: Field, sign: str, given: _Token) -> Test:
        bound, compare = self._number(field, given), _ORDERS[sign]

        def test(run: Latest) -> bool:
            if (value := as_number(field.of(run))) is None:
                return False
            return "=" in sign if _is_same(value, bound) else compare(value, bound)

        return test

    def _number(self, field: Field, given: _Token) -> float:
        if field == Field("run", "created"):
            try:
                return datetime.fromisoformat(given.text).timestamp()
            except (ValueError, OverflowError):
                self._fail(f"{given.text!r} is no date, such as 2025-03-01 or 2025-03-01T12:00")
        if (number := as_number(given.text)) is None:
            self._fail(f"{field.title} needs a number here, not {given.text!r}")
        return number

    def _field(self, *, numeric: bool = False) -> Field:
        name = self._key()
        first, *others = self._known.select(name, ("run", "params", "metrics"))
        if others:
            self._fail(f"{name} fits both {first.key} and {others[0].key}. Name one")
        if name == first.key and (numeric or self._number_follows()):
            first = self._known.with_numbers(first)
        self.fields.append(first)
        return first

    def _key(self) -> str:
        """With its brackets, as in ``max(metrics/mAP50(B))``."""
        parts = [self._value("a param, a metric or a field such as status").text]
        while self._take("("):
            parts.append(self._value("a metric").text)
        return "(".join(parts) + "".join(self._need(")") for _ in parts[1:])

    def _number_follows(self) -> bool:
        sign = self._tokens[-1].text
        return sign in ("=", "==", "!=", *_ORDERS) and _is_number(self._tokens[-2])

    def _list(self) -> list[_Token]:
        closing = {"(": ")", "[": "]"}[self._need("(", "[")]
        values = [self._value()]
        while self._need(",", closing) == ",":
            values.append(self._value())
        return values

    def _value(self, what: str = "a value") -> _Token:
        if self._tokens[-1].kind not in ("word", "quoted"):
            self._expected(what)
        return self._tokens.pop()

    def _take(self, *texts: str) -> str:
        token = self._tokens[-1]
        found = token.kind != "quoted" and token.text.lower() in texts
        return self._tokens.pop().text.lower() if found else ""

    def _need(self, *texts: str) -> str:
        return self._take(*texts) or self._expected(" or ".join(map(repr, texts)))

    def _expected(self, what: str) -> NoReturn:
        rest = self._text[self._tokens[-1].at :].strip()
        self._fail(f"{f'at {shortened(rest, 40)!r}' if rest else 'at its end'}, it needs {what}")

    def _fail(self, problem: str) -> NoReturn:
        stop = "." * (not problem.endswith((".", "?")))
        raise UsageError(f"Cannot filter by {shortened(self._text, 200)!r}: {problem}{stop}")


def _is_number(token: _Token) -> bool:
    return token.kind == "word" and as_number(token.text) is not None


def _like(pattern: _Token) -> Callable[[Any], bool]:
    return lambda value: value is not None and matches(as_text(value), pattern.text)


def _is_same(one: Any, other: Any) -> bool:
    """A sweep's arithmetic makes 0.00030000000000000003 of what people call 3e-4."""
    if type(one) is type(other) is float:
        return math.isclose(one, other, rel_tol=1e-12)
    return bool(one == other)
