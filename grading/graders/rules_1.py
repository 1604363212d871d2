"""`choice` and `number` as version 1 of the rules had them, bugs included. Never edit them.

With these, `verify --regrade` can tell a score that the old rules gave from one that was forged.
"""

import re
from collections import deque
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, InvalidOperation
from typing import Any

from ...config.case import Case
from ..base import Grader, InvalidAnswer, right_or_wrong
from ..reading.numerals import notation_of
from ..types import Answer, Grade, Item

_DECORATION = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\b|\\[()\[\]]|[*_`$\"“”]")
# A capital that stands alone, unless it is the word "A" or "I".
_CAPITAL = r"(?<![\w'’-])(?![AI] (?!(?:is|or|and|because|since|as)\b)[a-z])[A-Z](?![\w'’-]|\.\w)"
_SMALL = r"(?<![\w'’])[a-z](?=[)\]}]|\.?[ \r]{0,4}$)"
_ALONE = re.compile(r"(?:(?i:option|choice) )?[(\[{']{0,2}([A-Za-z])[)\]}'.:!]{0,3}")
_DECLARED = re.compile(
    r"(?i:\b(?:answer|correct (?:option|choice))(?: is| would be)?|\bI (?:choose|pick)|\\boxed)"
    rf"[\s:=(\[{{>-]{{1,12}}(?:(?i:option|choice) \(?)?({_CAPITAL}|{_SMALL})"
    rf"(\)?(?: or | and |/|, ?(?=[A-Z](?:[,.]| or | and |$)))\(?{_CAPITAL})?",
    re.MULTILINE,
)
_LABEL = re.compile(r"^\(?([A-Z])[).:]\s", re.MULTILINE)
_MENTION = re.compile(_CAPITAL)
_THIN_SPACES = "\u00a0\u2009\u202f"
_LATEX_SEPARATORS = {"{,}": ",", ",\\!": ",", "\\,": "\u2009"}
_BOUNDS = Context(prec=1000, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])


class Choice(Grader):
    def grade(self, case: Case, answer: Answer) -> Grade:
        expected, got = _letter_alone(str(case.expected)), _chosen_letter(answer.text)
        return right_or_wrong(got == expected, items=[Item(str(expected), got, {"choice": got == expected})])


def _letter_alone(text: str) -> str | None:
    match = _ALONE.fullmatch(text.strip())
    return match[1].upper() if match else None


def _chosen_letter(text: str) -> str:
    """The plainest statement of a choice wins. An answer that hedges has made none."""
    text = _DECORATION.sub("", text).strip()
    if declared := _DECLARED.findall(text):
        letter, another = declared[-1]
        if another:
            raise InvalidAnswer("more than one choice")
        return letter.upper()
    if letter := _letter_alone(text.rpartition("\n")[2]) or _letter_alone(text.partition("\n")[0]):
        return letter
    letters = set(_LABEL.findall(text) if _LABEL.match(text) else _MENTION.findall(text))
    if len(letters) != 1:
        raise InvalidAnswer("more than one choice" if letters else "no choice")
    return letters.pop()


class Number(Grader):
    def __init__(self, tolerance: Any = 0, locale: str = "en") -> None:
        self.tolerance, self.notation = Decimal(str(tolerance)), notation_of(locale)

    def grade(self, case: Case, answer: Answer) -> Grade:
        got, expected = self._last_number(answer.text), self._expected(case.expected)
        near = _BOUNDS.subtract(expected, self.tolerance) <= got <= _BOUNDS.add(expected, self.tolerance)
        return right_or_wrong(got == expected or bool(self.tolerance and near))

    def _expected(self, expected: Any) -> Decimal:
        return self._last_number(expected) if isinstance(expected, str) else Decimal(str(expected))

    def _last_number(self, text: str) -> Decimal:
        for latex, plain in _LATEX_SEPARATORS.items():
            text = text.replace(latex, plain)
        matches = deque(_number_pattern(*self.notation).finditer(text), maxlen=1)
        if not matches:
            raise InvalidAnswer("no number")
        part = matches[0].groupdict("")
        sign, whole = "-" if part["minus"] else "", re.sub(r"\D", "", part["whole"])
        try:
            return Decimal(f"{sign}{whole}.{part['fraction']}{part['exponent']}".replace("\u2212", "-"))
        except InvalidOperation:
            raise InvalidAnswer("number out of range") from None


def _number_pattern(decimal_mark: str, separators: str) -> re.Pattern[str]:
    group = f"[{separators}{_THIN_SPACES}]"
    lakhs = r"(?:,\d\d){0,8}" if "," in separators else ""
    return re.compile(
        rf"""
        (?P<minus> (?<![\w)\]%-]) [-\u2212\u2013] (?:(?:[A-Z]{{0,3}}\\?\$|[€£¥₹])\ ?)? )?  # not the dash of 3-5
        (?P<whole> [1-9]\d{{0,2}} {lakhs} (?:{group}\d{{3}})+ (?!\d) | \d+ | (?<![\w.)])(?=\.\d) )
        (?: [.{decimal_mark}] (?P<fraction>\d+) )?  # a point that groups nothing is a decimal point anywhere
        (?P<exponent> [eE][-+\u2212]?\d+ )?
        """,
        re.VERBOSE,
    )
