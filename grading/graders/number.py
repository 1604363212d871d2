"""The `number` grader."""

from contextlib import suppress
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, Inexact, InvalidOperation
from fractions import Fraction
from functools import lru_cache
from typing import Any

from ...common import exact_json
from ...config.case import Case
from ..base import Grader, InvalidAnswer, OptionError, flag, right_or_wrong
from ..reading.final_quantity import QuantityReader
from ..reading.numerals import Value
from ..reading.quantities import Quantity, rounded_like
from ..types import Answer, Grade

_BOUNDS = Context(prec=1000, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])
_EXACT = Context(prec=1000, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[Inexact])
_MAX_ZEROS_WRITTEN = 30


class Number(Grader):
    def __init__(self, tolerance: Any = 0, locale: str = "en", rounded: bool = False) -> None:
        self.tolerance = _tolerance(tolerance)
        self.rounded = flag("rounded", rounded)
        self._reader = QuantityReader(locale)
        self._read_key = lru_cache(maxsize=1024)(self._key)

    def _problem_with_key(self, expected: Any) -> str | None:
        try:
            self._accepted(expected)
        except (InvalidAnswer, InvalidOperation):
            return (
                f"its expected answer, {str(expected)[:60]!r}, is not a number. "
                "Write one in digits, or use `type: math` for expressions"
            )
        return None

    def grade(self, case: Case, answer: Answer) -> Grade:
        accepted = self._accepted(case.expected)
        if self.rules < 3:
            got = Quantity(self._reader.bare_number(answer.text))
        else:
            got = self._reader.answered(answer.text, any(map(_may_be_a_year, accepted)))
        is_right = any(self._matches(got, each) for each in accepted)
        return right_or_wrong(is_right, _written(got.value) + got.scale_name())

    def _key(self, text: str) -> Quantity:
        return Quantity(self._reader.bare_number(text, is_key=True)) if self.rules < 3 else self._reader.expected(text)

    def _matches(self, got: Quantity, expected: Quantity) -> bool:
        for value in got.in_terms_of(expected):
            # Or else 64% would be right for 1, and 25% for 0.
            is_too_coarse = got.scale < 0 and not expected.scale and value != got.value and _is_whole(expected.value)
            rounds = self.rounded and not is_too_coarse
            if self._is_near(rounded_like(value, expected.value) if rounds else value, expected.value):
                return True
        return False

    def _is_near(self, got: Value, expected: Value) -> bool:
        """Comparing is exact and cheap at any size; arithmetic on the answer's number would be neither."""
        if got == expected or not self.tolerance:
            return got == expected
        if isinstance(expected, Fraction):
            expected = _BOUNDS.divide(expected.numerator, expected.denominator)
        return _BOUNDS.subtract(expected, self.tolerance) <= got <= _BOUNDS.add(expected, self.tolerance)

    def _accepted(self, expected: Any) -> list[Quantity]:
        if isinstance(expected, str) and expected.lstrip().startswith("["):
            with suppress(ValueError, RecursionError):  # a CSV cell can hold a list only as JSON text
                expected = exact_json.loads(expected)
        listed = expected if isinstance(expected, list) and expected else [expected]
        return [self._read_key(each) if isinstance(each, str) else Quantity(Decimal(str(each))) for each in listed]


def _is_whole(value: Value) -> bool:
    return str(value).lstrip("-").isdecimal()


def _may_be_a_year(key: Quantity) -> bool:
    return _is_whole(key.value) and 1500 <= key.value < 2100 and not key.scale and not key.unit


def _written(value: Value) -> str:
    """One spelling for each value, so that equal answers look equal."""
    try:
        exact = _EXACT.divide(value.numerator, value.denominator) if isinstance(value, Fraction) else value
        exact = _EXACT.plus(exact).normalize(_EXACT)
    except Inexact:
        return str(value)
    return f"{exact:f}" if abs(exact.adjusted()) < _MAX_ZEROS_WRITTEN else str(exact)


def _tolerance(value: Any) -> Decimal:
    with suppress(InvalidOperation):
        if (tolerance := Decimal(str(value))).is_finite() and tolerance >= 0:
            return tolerance
    raise OptionError("tolerance", f"must be a number, 0 or more, such as 0.01, not {value!r}")
