"""The `choice` grader."""

import re

from ...config.case import Case
from ..base import Grader, InvalidAnswer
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


class Choice(Grader):
    def check_case(self, case: Case) -> str | None:
        if problem := super().check_case(case):
            return problem
        if _letter_alone(str(case.expected)) is None:
            return f"its expected answer, {str(case.expected)[:60]!r}, is not one letter. Write the choice's letter"
        return None

    def grade(self, case: Case, answer: Answer) -> Grade:
        expected, got = _letter_alone(str(case.expected)), _chosen_letter(answer.text)
        right = got == expected
        item = Item(str(expected), got, {"choice": right})
        return Grade(float(right), reason="" if right else "wrong answer", items=[item])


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
