"""The `math` grader: symbolic equality, as math-verify decides it."""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from ...common.errors import quoted
from ...config.case import Case
from ..base import NO_EXPECTED, Grader, InvalidAnswer, OptionError, is_absent, right_or_wrong
from ..types import Answer, Grade
from .math_formulas import final_formulas

_SMALL = 0.01


class Math(Grader):
    """math-verify's time limits stay off, since it scores a timeout as wrong. The view's `timeout` holds instead."""

    def __init__(self) -> None:
        if find_spec("math_verify") is None:
            raise OptionError("type", "math needs the extra `math`. In gridledger's folder: pip install '.[math]'")
        logging.getLogger("math_verify").setLevel(logging.ERROR)  # it warns of just that
        _parsed("1")  # the import is slow, and belongs to no answer's time

    def check_case(self, case: Case) -> str | None:
        keys = _keys(case.expected)
        for key in keys:
            if not isinstance(key, str):
                return "its expected answer is not a formula, a number or a list of them"
            try:
                _parsed_key(key)
            except InvalidAnswer as error:
                return f"its expected answer {quoted(key)} cannot be read ({error}). Write it in LaTeX, in \\boxed{{…}}"
        return None if keys else NO_EXPECTED

    def grade(self, case: Case, answer: Answer) -> Grade:
        parts = final_formulas(answer.text)
        read = ", ".join(parts)
        try:
            # "3/4 or 0.75" is one answer given twice; "1 and 2" is a set.
            readings = [[_parsed(read)], [_parsed(each) for each in parts]][: len(parts)]
            keys = map(_parsed_key, _keys(case.expected))
            return right_or_wrong(any(all(_equal(key, x) for x in each) for key in keys for each in readings), read)
        except InvalidAnswer as error:
            return Grade(0.0, valid=False, reason=str(error), extracted=read)


def _keys(expected: Any) -> list[Any]:
    if isinstance(expected, str) and expected.startswith('["'):  # a list in a CSV cell; [1, 2] is an interval
        with suppress(ValueError, RecursionError):
            expected = json.loads(expected)
    listed = expected if isinstance(expected, list) else [expected]
    return [f"{Decimal(str(x)):f}" if _is_number(x) else x for x in listed if not is_absent(x)]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _parsed_key(key: str) -> Any:
    return _parsed(", ".join(final_formulas(key, is_key=True)))


@lru_cache(maxsize=1024)
def _parsed(latex: str) -> Any:
    from math_verify import LatexExtractionConfig, parse

    # Its rule for units would read 2t and 2ab as 2.
    rules = replace(LatexExtractionConfig().normalization_config, units=False)
    config = LatexExtractionConfig(boxed_match_priority=-1, normalization_config=rules)
    formula = latex.replace("\\$", "").replace("$", "")
    found = parse(f"$${formula}$$", [config], "no_fallback", "first_match", parsing_timeout=0)
    if not found:
        raise InvalidAnswer("unreadable formula")
    return found[0]


def _equal(key: Any, answer: Any) -> bool:
    from math_verify import verify

    try:
        same = verify(key, answer, allow_set_relation_comp=True, timeout_seconds=None, raise_on_error=True)
        return same and not _differ_finely(key, answer)
    except MemoryError:
        raise
    except Exception:
        raise InvalidAnswer("cannot be compared") from None


def _differ_finely(key: Any, answer: Any) -> bool:
    """math-verify rounds to 6 places, so all very small numbers are equal to it."""
    values = [getattr(each, "rhs", each) for each in (key, answer)]
    if not all(getattr(each, "is_number", False) for each in values):
        return False
    one, other = (each.doit().evalf(30) for each in values)
    if not (one.is_comparable and other.is_comparable):
        return False
    size = max(abs(one), abs(other))
    return bool(size < _SMALL and abs(one - other) > size / 1000)
