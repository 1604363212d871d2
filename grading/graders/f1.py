"""The `f1` grader: token F1, as SQuAD defines it."""

import string
from collections import Counter

from ...config.case import Case
from ..reading.normal_text import without_articles
from ..types import Answer, Grade
from .text import TextGrader, accepted

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class F1(TextGrader):
    def __init__(self) -> None:
        super().__init__()

    def grade(self, case: Case, answer: Answer) -> Grade:
        got = _tokens(answer.text)
        best = max(_f1(got, _tokens(each)) for each in accepted(case.expected))
        return Grade(best, reason="" if best else "no word in common", extracted=" ".join(got))


def _tokens(text: str) -> list[str]:
    return without_articles(text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(got: list[str], expected: list[str]) -> float:
    if not got or not expected:
        return float(got == expected)
    return 2 * (Counter(got) & Counter(expected)).total() / (len(got) + len(expected))
