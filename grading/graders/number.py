"""The `number` grader."""

import re
from collections import deque
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, InvalidOperation
from typing import Any

from ...config.case import Case
from ..base import RIGHT, WRONG, Grader, InvalidAnswer, OptionError
from ..types import Answer, Grade

_THIN_SPACES = "\u00a0\u2009\u202f"
_LATEX_SEPARATORS = {"{,}": ",", ",\\!": ",", "\\,": "\u2009"}
_BOUNDS = Context(prec=1000, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])

# (decimal mark, group separators): the languages and regions that write so. A region beats its language.
_NOTATIONS = {
    (".", ","): "en he hi ja ko ms th zh es-gt es-mx es-pe es-us",
    (",", ". "): "ca da de el es hr id it nl pt ro sl sr tr vi",
    (",", " "): "bg cs et fi fr hu lt lv nb no pl ru sk sv uk",
    (".", "'\u2019"): "de-ch it-ch",
}
_LOCALES = {locale: notation for notation, locales in _NOTATIONS.items() for locale in locales.split()}


class Number(Grader):
    def __init__(self, tolerance: Any = 0, locale: str = "en") -> None:
        self.tolerance = _tolerance(tolerance)
        self.pattern = _number_pattern(*_notation(locale))

    def check_case(self, case: Case) -> str | None:
        if problem := super().check_case(case):
            return problem
        try:
            self._expected(case.expected)
        except (InvalidAnswer, InvalidOperation):
            return f"its expected answer, {str(case.expected)[:60]!r}, is not a number. Write it in digits"
        return None

    def grade(self, case: Case, answer: Answer) -> Grade:
        got, expected = self._last_number(answer.text), self._expected(case.expected)
        # Comparing is exact and cheap at any size; arithmetic on the answer's number would be neither.
        near = _BOUNDS.subtract(expected, self.tolerance) <= got <= _BOUNDS.add(expected, self.tolerance)
        return RIGHT if got == expected or (self.tolerance and near) else WRONG

    def _expected(self, expected: Any) -> Decimal:
        return self._last_number(expected) if isinstance(expected, str) else Decimal(str(expected))

    def _last_number(self, text: str) -> Decimal:
        for latex, plain in _LATEX_SEPARATORS.items():
            text = text.replace(latex, plain)
        matches = deque(self.pattern.finditer(text), maxlen=1)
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


def _notation(locale: Any) -> tuple[str, str]:
    tag = str(locale).lower().replace("_", "-")
    if notation := _LOCALES.get(tag) or _LOCALES.get(tag.partition("-")[0]):
        return notation
    raise OptionError(
        "locale",
        f"{locale!r} is not known. Use one that writes numbers the same way: "
        "en (1,234.5), pt-BR or de (1.234,5), fr (1 234,5), de-CH (1'234.5)",
    )


def _tolerance(value: Any) -> Decimal:
    try:
        tolerance = Decimal(str(value))
        if tolerance.is_finite() and tolerance >= 0:
            return tolerance
    except InvalidOperation:
        pass
    raise OptionError("tolerance", f"must be a number, 0 or more, such as 0.01, not {value!r}")
