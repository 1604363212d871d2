"""The `choice` grader."""

import re
from string import ascii_uppercase
from typing import Any

from ...config.case import Case
from ..base import Grader, OptionError, right_or_wrong
from ..reading.letters import chosen_letter, letter_alone
from ..types import Answer, Grade, Item

_INDEX = re.compile(r"\s*([0-9]{1,2})(?:\.0)?\s*")


class Choice(Grader):
    def __init__(self, index_from: int | None = None) -> None:
        if index_from is not None and (type(index_from) is not int or index_from not in (0, 1)):
            raise OptionError("index_from", f"must be 0 or 1, the index that stands for A, not {index_from!r}")
        self.index_from = index_from

    def _problem_with_key(self, expected: Any) -> str | None:
        if self._expected(expected):
            return None
        lead = f"its expected answer, {str(expected)[:60]!r}, is not one letter"
        if self.index_from is not None:
            return f"{lead}, or an index from {self.index_from} to {self.index_from + 25}. Check `index_from`"
        if _INDEX.fullmatch(str(expected)):
            return f"{lead}. If it is an index, give the grader `index_from: 0` or `index_from: 1`"
        return f"{lead}. Write the choice's letter"

    def grade(self, case: Case, answer: Answer) -> Grade:
        expected, got = self._expected(case.expected), chosen_letter(answer.text, reads_any_capital=self.rules < 3)
        return right_or_wrong(got == expected, got, items=[Item(str(expected), got, {"choice": got == expected})])

    def _expected(self, expected: Any) -> str | None:
        if self.index_from is not None and (index := _INDEX.fullmatch(str(expected))):
            position = int(index[1]) - self.index_from
            return ascii_uppercase[position] if 0 <= position < len(ascii_uppercase) else None
        return letter_alone(str(expected))
