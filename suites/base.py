"""What the suites' graders share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from ..config.case import Case
from ..grading.base import Grader, InvalidAnswer
from ..grading.strictjson import fence_option, read_answer, read_expected
from ..grading.types import Answer, Grade


class SuiteGrader(Grader):
    """Grades a JSON answer against an answer key of the same shape."""

    metrics: tuple[str, ...]

    def __init__(self, fence: str = "optional") -> None:
        self.fence = fence_option(fence)

    @abstractmethod
    def check_key(self, key: Any) -> None:
        """Raise InvalidAnswer unless this could be a right answer."""

    @abstractmethod
    def compare(self, got: Any, key: Any) -> Grade:
        """Raise InvalidAnswer if no metric can be assessed."""

    def grade(self, case: Case, answer: Answer) -> Grade:
        key = read_expected(case.expected)
        try:
            return self.compare(read_answer(answer.text, self.fence), key)
        except InvalidAnswer as error:
            return Grade(0, valid=False, reason=str(error), metrics=dict.fromkeys(self.metrics))

    def measured(self, *counts: int) -> dict[str, int]:
        return dict(zip(self.metrics, map(int, counts), strict=True))

    def _problem_with_key(self, expected: Any) -> str | None:
        try:
            self.check_key(read_expected(expected))
        except InvalidAnswer as error:
            return (
                f"its expected answer is not one of this suite's ({error}). "
                "Correct it, or name the right column with `cases: {path: …, expected: COLUMN}`"
            )
        return None


def first_of(problems: Mapping[str, object]) -> str:
    return next((reason for reason, is_found in problems.items() if is_found), "")
