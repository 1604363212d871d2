import pytest

from gridledger.config.case import Case
from gridledger.grading.base import InvalidAnswer
from gridledger.grading.graders.tool_call import ToolCalls
from gridledger.grading.types import Answer

BOOK = {"name": "book", "arguments": {"people": 2, "inside": True}}
PAY = {"name": "pay", "arguments": {}}


def reason(expected, made, **options):
    grade = ToolCalls(**options).grade(Case("1", expected, {}), Answer("", tool_calls=made))
    assert grade.score == (not grade.reason)
    return grade.reason


@pytest.mark.parametrize(
    ("expected", "made", "why"),
    [
        (BOOK, [BOOK], ""),
        ('{"name": "book", "arguments": "{\\"inside\\": true, \\"people\\": 2.0}"}', [BOOK], ""),
        ([BOOK, {"name": "pay"}], [PAY, BOOK], ""),
        ([], [], ""),
        (BOOK, [{"name": "book", "arguments": {"people": 2, "inside": 1}}], "wrong arguments"),
        (BOOK, [BOOK, BOOK], "wrong tools"),
        ([], [PAY], "wrong tools"),
        (BOOK, [], "no tool call"),
    ],
)
def test_the_calls_must_equal_the_expected_ones(expected, made, why):
    assert reason(expected, made) == why


def test_order_counts_on_request():
    assert reason([BOOK, PAY], [PAY, BOOK], ordered=True) == "wrong order"


def test_arguments_that_are_no_object_are_invalid():
    with pytest.raises(InvalidAnswer):
        reason(PAY, [{"name": "pay", "arguments": "{"}])


@pytest.mark.parametrize("expected", ["book", {"name": "book", "args": {}}, [{"arguments": {}}], {"book": {}}])
def test_an_expected_answer_of_another_form_is_refused(expected):
    assert "is no tool call" in ToolCalls().check_case(Case("1", expected, {}))
