"""The `label` grader, for classifiers. Where an answer could be read as two labels, it is read as neither."""

import re
import unicodedata
from typing import Any

from ...common import exact_json
from ...common.errors import listing, suggestion
from ...config.case import Case
from ..base import Grader, InvalidAnswer, OptionError, right_or_wrong
from ..reading.wording import DENIAL, any_of
from ..types import Answer, Grade, Item

NO_LABEL = "(none)"
_MOST_LABELS, _LONGEST_LABEL = 1000, 200
_MARK = "\0"  # stands around a label's number, where the answer names that label
_NAMED = rf"{_MARK}(\d+){_MARK}"
_MARKUP = re.compile(r"[*`\"“”«»\[\]{}>]|(?<!\w)['‘#]|['’](?!\w)")
_ALONE = re.compile(rf"\W*?{_NAMED}[ .!。]*")
_STATED = re.compile(
    rf"\b(?:label|answer|class|classification|category|verdict|prediction|sentiment|intent)(?: is ?:?| ?[:=])\s*"
    rf"{_NAMED} ?(?:[.!;(]|$|, ?\w+ ?:)",
    re.MULTILINE,
)
_CLAUSE = re.compile(r"[^.,;:!?\n。]+[.,;:!?\n。]?")
_BUT = re.compile(r"\b(?:but|so|therefore|thus|hence)\b")
_WITHHOLDING = any_of(
    r"hardly, without, unsure, unclear, if, whether, than, instead, anything, far from, lacks?, doubt\w*, mistaken,"
    "out of, despite, in spite, although, though, while, whereas",
    "非",
)
_DENIAL = re.compile(f"{DENIAL}|{_WITHHOLDING}")
_DENIED_AFTER = re.compile(r" (?:(?:it )?is|does|would|seems) ?(?:not|n['’]t|unlikely|wrong|incorrect)\b| free\b")
_TAKEN_BACK = re.compile(r"[^.!?\n。]*\b(?:but|yet)\b|[^\n]*\b(?:however|in fact|in reality)\b")
# As in `Spam: no` and `{"spam_score": 0.1}`, which ask about the label and do not give it.
_AS_A_KEY = re.compile(
    rf"({_NAMED})(?: \w+){{0,2}} ?[:=–—-] ?(?:no|not|false|none|null|[\d.]+ ?%?)(?= ?(?:[.,;!)(]|$))", re.MULTILINE
)
_SECOND_THOUGHT = re.compile(r"\b(?:wait|actually|correction|reflection|second thought|i meant?)\b")
_DOUBT = re.compile(r"\b(?:or|either)\b")
_EVERYDAY = re.compile(r"\w|\d+|no|none|not|other|yes|true|false|right|left|good|high|low")  # words with other uses
_ENDS_A_CLAUSE = r"(?= ?(?:[.,;:!?()\n/]|$|or\b))"


def _plain(text: str) -> str:
    """Case, markup, and the choice of space, hyphen or underscore between words make no difference."""
    text = _MARKUP.sub("", unicodedata.normalize("NFKC", text).casefold().replace(_MARK, ""))
    return re.sub(r"(?:[^\S\n]|_|(?<=\w)-)+", " ", text).strip()


def field_named(value: str) -> str | None:
    """By a `value` that is one field alone. Reports need each case's label, and render no template for it."""
    return found[1] if (found := re.fullmatch(r"\s*\{\{\s*(\w+)\s*\}\}\s*", value)) else None


class Label(Grader):
    def __init__(self, labels: list[Any]) -> None:
        is_listed = isinstance(labels, list) and not any(isinstance(each, dict | list | None) for each in labels)
        if not (is_listed and 2 <= len(labels) <= _MOST_LABELS):
            raise OptionError("labels", f"must list from 2 to {_MOST_LABELS:,} labels, as in [spam, ham]")
        self.labels = [*map(exact_json.as_text, labels)]
        self._by_text = {_plain(each): each for each in self.labels}
        if len(self._by_text) < len(labels) or not all(0 < len(each) <= _LONGEST_LABEL for each in self._by_text):
            raise OptionError("labels", "must be short texts that differ in more than case, spacing or markup")
        if NO_LABEL in self.labels:
            raise OptionError("labels", f"cannot hold {NO_LABEL}, which reports use for an answer with no label")
        self._numbers = {text: number for number, text in enumerate(self._by_text)}
        words = (
            re.escape(each) + (_ENDS_A_CLAUSE if _EVERYDAY.fullmatch(each) else "")
            for each in sorted(self._by_text, key=len, reverse=True)
        )
        self._mention = re.compile(rf"(?<![\w+-])(?<!\d[.,])(?:{'|'.join(words)})(?![\w+#]|[.,]\d)")

    def label_of(self, expected: Any) -> str | None:
        return self._by_text.get(_plain(exact_json.as_text(expected)))

    def _problem_with_key(self, expected: Any) -> str | None:
        if self.label_of(expected):
            return None
        text = exact_json.as_text(expected)[:60]
        hint = suggestion(text, self.labels)
        return f"its expected answer, {text!r}, is not one of the `labels`.{hint} They are {listing(self.labels)}"

    def grade(self, case: Case, answer: Answer) -> Grade:
        expected, got = self.label_of(case.expected), self.label_of(answer.text) or self._read(answer.text)
        return right_or_wrong(got == expected, got, items=[Item(str(expected), got)])

    def _read(self, answer: str) -> str:
        text = self._mention.sub(lambda found: f"{_MARK}{self._numbers[found[0]]}{_MARK}", _plain(answer))
        lines = [line for line in text.splitlines() if line.strip()]
        alone = [found[1] for line in lines if (found := _ALONE.fullmatch(line))]
        stated = {found[1] for found in _STATED.finditer(text) if not _is_denied_at(text, found.start())}
        if alone and any(map(_ALONE.fullmatch, (lines[0], lines[-1]))):
            stated.update(alone)
        if stated and _SECOND_THOUGHT.search(text):
            stated |= _affirmed(text)
        if len(found := stated or _affirmed(text)) != 1:
            raise InvalidAnswer("several labels" if found else "no label")
        return self.labels[int(found.pop())]


def _is_denied_at(text: str, end: int) -> bool:
    """Unlike in `clause_before`, only punctuation ends a denial's reach, and no word such as "as" or "and"."""
    return bool(_DENIAL.search(re.split(r"[.,;:!?\n]", text[max(0, end - 200) : end])[-1]))


def _affirmed(text: str) -> set[str]:
    """The labels that it names other than to deny, concede or ask about them. One that it does both to is in doubt."""
    affirmed, denied = set(), set()
    text = _AS_A_KEY.sub(r"\1?", text)
    conceded = {each[1] for each in re.finditer(_NAMED, text) if _TAKEN_BACK.match(text, each.end(), each.end() + 400)}
    for clause in (part for each in _CLAUSE.findall(text) if _MARK in each for part in _BUT.split(each)):
        denial = _DENIAL.search(clause)
        for found in re.finditer(_NAMED, clause):
            is_denied = (denial and denial.start() < found.start()) or _DENIED_AFTER.match(clause, found.end())
            (denied if is_denied or clause.endswith("?") else affirmed).add(found[1])
            denied |= {found[1]} if _DOUBT.search(clause) else set()
    return affirmed if len(affirmed) > 1 else affirmed - denied - conceded
