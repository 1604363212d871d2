"""The base class of every grader type, built in or plugged in."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from ..common.user_code import CodeError
from ..config.case import Case, Message
from .types import Answer, Grade

NO_EXPECTED = "it has no expected answer. Add one, or name its column with `cases: {path: …, expected: COLUMN}`"


class Grader(ABC):
    """A grader type. Its options are the keyword arguments of its `__init__`, which checks them."""

    rules: int = sys.maxsize  # the newest, unless a built-in type grades an older view. Known in `__init__` too

    def check_case(self, case: Case) -> str | None:
        """Why this case cannot be graded, with the fix. Runs on every case before any call is made."""
        return NO_EXPECTED if is_absent(case.expected) else self._problem_with_key(case.expected)

    def _problem_with_key(self, expected: Any) -> str | None:
        """The same, for an expected answer that is there."""
        return None

    @abstractmethod
    def grade(self, case: Case, answer: Answer) -> Grade | float | bool: ...


class JudgeGrader(Grader):
    """Grades in two parts. Between them the prompt is sent as a step of the job, or its stored reply is found."""

    shown: Mapping[str, Any] | None = None  # the view's `Shown`, as JSON
    rubric_first: bool = True  # as the view has it
    sees_calls: bool = True  # likewise

    def as_shown(self, case: Case, answer: Answer) -> Answer:
        """With the conversation as the judge is to see it. `prompt` and `read` take this."""
        return answer

    def check_shown(self, case: Case, answer: Answer) -> str | None:
        """Why the judge cannot be shown what this answer replies to, with the fix."""
        return None

    @abstractmethod
    def prompt(self, case: Case, answer: Answer) -> list[Message]: ...

    @abstractmethod
    def read(self, answer: Answer, reply: str) -> Grade: ...

    def grade(self, case: Case, answer: Answer) -> Grade:
        raise CannotGrade("a judge grades only within a run, which pays for its calls")


class OptionError(ValueError):
    """An option that cannot be used. The message says what to write instead."""

    def __init__(self, option: str, message: str) -> None:
        super().__init__(f"`{option}` {message}")
        self.option = option


class InvalidAnswer(ValueError):
    """The answer lacks the form that was asked for: it scores 0, with this message as the reason."""


class CannotGrade(CodeError):
    """The answer stays ungraded, with this message as the whole explanation."""


def is_absent(expected: Any) -> bool:
    return expected is None or (isinstance(expected, str) and not expected.strip())


def flag(option: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise OptionError(option, f"must be true or false, not {value!r}")
    return value


def right_or_wrong(is_right: bool, extracted: str | None = None, **more: Any) -> Grade:
    return Grade(float(is_right), reason="" if is_right else "wrong answer", extracted=extracted, **more)
