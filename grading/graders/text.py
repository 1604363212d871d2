"""The `exact`, `contains`, `regex` and `f1` graders."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

import regex

from ...common import exact_json
from ...config.case import Case
from .. import safe_regex
from ..base import NO_EXPECTED, Grader, OptionError, flag, is_absent, right_or_wrong
from ..reading.normal_text import STEPS, composed, normalized
from ..strictjson import is_text_list
from ..types import Answer, Grade
from . import rules_2

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_TOKEN = regex.compile(rf"[{_UNSPACED}]\p{{M}}*|[^\s{_UNSPACED}]+")
_is_unspaced = regex.compile(f"[{_UNSPACED}]").match


class TextGrader(Grader):
    def __init__(self, ignore_case: bool = False) -> None:
        self.ignore_case = flag("ignore_case", ignore_case)

    def check_case(self, case: Case) -> str | None:
        listed = case.expected if isinstance(case.expected, list) else [case.expected]
        if all(map(is_absent, listed)):
            return NO_EXPECTED
        if any(isinstance(each, dict | list) for each in listed):
            return "its expected answer is not text or a list of texts. To compare JSON, use `type: json`"
        return None


class _Comparing(TextGrader):
    def __init__(self, ignore_case: bool = False, normalize: list[str] | str | None = None) -> None:
        super().__init__(ignore_case)
        self.steps = [normalize] if isinstance(normalize, str) else normalize or []
        if not isinstance(self.steps, list) or not all(isinstance(each, str) and each in STEPS for each in self.steps):
            raise OptionError("normalize", f"must be a list of some of {', '.join(STEPS)}, not {normalize!r}")

    def fold(self, text: str) -> str:
        spelled, meanings = (str, rules_2.STEPS) if self.rules < 3 else (composed, STEPS)
        text = normalized(spelled(text), self.steps, meanings) if self.steps else spelled(text)
        return spelled(text.casefold() if self.ignore_case else text)


class Exact(_Comparing):
    def grade(self, case: Case, answer: Answer) -> Grade:
        text = self.fold(answer.text.strip())
        is_right = any(self.fold(each.strip()) == text for each in accepted(case.expected))
        return right_or_wrong(is_right, text if self.steps else answer.text.strip())


class Contains(_Comparing):
    def grade(self, case: Case, answer: Answer) -> Grade:
        text = self.fold(answer.text)
        is_right = any(self.fold(each) in text for each in accepted(case.expected))
        return right_or_wrong(is_right, text if self.steps else answer.text.strip())


class Regex(TextGrader):
    def check_case(self, case: Case) -> str | None:
        if problem := super().check_case(case):
            return problem
        try:
            for pattern in _texts(case.expected):
                safe_regex.compiled(pattern, self.ignore_case)
        except ValueError as error:
            return f"its expected answer {error}"
        return None

    def grade(self, case: Case, answer: Answer) -> Grade:
        patterns = _texts(case.expected)
        return right_or_wrong(any(safe_regex.found(each, answer.text, self.ignore_case) for each in patterns))


def _texts(expected: Any) -> list[str]:
    listed = expected if isinstance(expected, list) else [expected]
    return [each if isinstance(each, str) else exact_json.dumps(each) for each in listed if not is_absent(each)]


def accepted(expected: Any) -> list[str]:
    """The right answers. A CSV cell can hold a list only as JSON text, so that counts both ways."""
    if isinstance(expected, str) and expected.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            if is_text_list(listed := json.loads(expected)):
                return _texts([expected, *listed])
    return _texts(expected)


class F1(TextGrader):
    """Token F1, as SQuAD defines it, but for any script, and keeping what tells numbers apart."""

    def __init__(self) -> None:
        super().__init__()

    def grade(self, case: Case, answer: Answer) -> Grade:
        tokens, shared = (rules_2.tokens, _shared) if self.rules < 3 else (_tokens, _shared_in_any_script)
        got = tokens(answer.text)
        best = max(_f1(got, tokens(each), shared) for each in accepted(case.expected))
        return Grade(best, reason="" if best else "no word in common", extracted=" ".join(got))


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(composed(normalized(text, ("unicode", "case", "punctuation", "articles"))))


def _shared(got: list[str], expected: list[str]) -> int:
    return (Counter(got) & Counter(expected)).total()


def _shared_in_any_script(got: list[str], expected: list[str]) -> int:
    """Characters count only in their order, since 三十 is not 十三."""
    ours, theirs = (list(filter(_is_unspaced, each)) for each in (got, expected))
    in_order = sum(each.size for each in SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks())
    return _shared(got, expected) - _shared(ours, theirs) + in_order


def _f1(got: list[str], expected: list[str], shared: Callable[[list[str], list[str]], int]) -> float:
    if not got or not expected:
        return float(got == expected)
    return 2 * shared(got, expected) / (len(got) + len(expected))
