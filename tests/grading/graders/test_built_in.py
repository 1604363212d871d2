import pytest

from gridledger.common.exact_json import WrittenNumber
from support.grading import detail_of, view_of, work_for


@pytest.mark.parametrize(
    ("type", "expected", "text", "options", "score"),
    [
        ("exact", "Paris", " Paris\n", {}, 1),
        ("exact", "Paris", "paris", {}, 0),
        ("exact", "Paris", "Paris.", {}, 0),
        ("exact", "Straße", "STRASSE", {"ignore_case": True}, 1),
        ("exact", ["Kyiv", "Kiev"], "Kiev", {}, 1),
        ("exact", '["Kyiv", "Kiev"]', "Kiev", {}, 1),
        ("exact", '["Kyiv", "Kiev"]', '["Kyiv", "Kiev"]', {}, 1),
        ("exact", "[1, 2]", "1", {}, 0),
        ("exact", "0005", "5", {}, 0),
        ("exact", WrittenNumber("1.10"), "1.10", {}, 1),
        ("exact", WrittenNumber("1.10"), "1.1", {}, 0),
        ("exact", False, "false", {}, 1),
        ("exact", 0, "0", {}, 1),
        ("exact", "\u00e9", "e\u0301", {}, 0),
        ("contains", "Paris", "It is Paris.", {}, 1),
        ("contains", "Paris", "It is paris.", {}, 0),
        ("contains", "Paris", "It is paris.", {"ignore_case": True}, 1),
        ("contains", ["", "Paris"], "Rome", {}, 0),
        ("regex", r"\bcolou?r\b", "a colour here", {}, 1),
        ("regex", r"^\d+$", "12a", {}, 0),
        ("regex", "yes", "YES", {"ignore_case": True}, 1),
    ],
)
def test_text(grade, type, expected, text, options, score):
    verdict = grade(type, expected, text, **options)
    assert (verdict.score, verdict.valid, verdict.detail) == (score, True, None)


@pytest.mark.parametrize(
    ("expected", "text", "options", "score"),
    [
        ("3 + 4 = 7\n#### 1,007", "First 12, and so $1007.00.", {}, 1),
        (1234567, "1,234,567", {}, 1),
        (1234567, "12,34,567", {}, 1),
        (10000, r"\boxed{10{,}000}", {}, 1),
        (3, "1,2,3", {}, 1),
        (5, "pages 3-5", {}, 1),
        (-5, "it is \u22125", {}, 1),
        (-5, "a loss: -$5", {}, 1),
        (5, "-5", {}, 0),
        ("0.5", "about .5", {}, 1),
        (5, "well...5", {}, 1),
        (WrittenNumber("1e3"), "1000", {}, 1),
        (1500, "1.5e3", {}, 1),
        (12, "١٢", {}, 1),
        ("9007199254740993", "9007199254740992", {}, 0),
        ("0.3", "0.4", {"tolerance": WrittenNumber("0.1")}, 1),
        ("0.3", "0.40000000000000000000000000000000001", {"tolerance": 0.1}, 0),
        ("1.234,56", "R$ 1234,56", {"locale": "pt-BR"}, 1),
        (WrittenNumber("1.234"), "1,234", {"locale": "pt_BR"}, 1),
        ("1234.56", "1.234,56", {"locale": "de"}, 1),
        (1234, "1.234", {"locale": "de"}, 1),
        ("1234,5", "1 234,5", {"locale": "fr"}, 1),
        ("1234.5", "1'234.50", {"locale": "de-CH"}, 1),
    ],
)
def test_number(grade, expected, text, options, score):
    verdict = grade("number", expected, text, **options)
    assert (verdict.score, verdict.valid) == (score, True)


def test_an_answer_without_a_number_is_invalid(grade):
    verdict = grade("number", 3, "three")
    assert (verdict.score, verdict.valid, verdict.reason) == (0, False, "no number")


@pytest.mark.parametrize(
    ("text", "letter"),
    [
        ("B", "B"),
        ("b.", "B"),
        ("**(C)**", "C"),
        ("A", "A"),
        ("B) Vitamin C", "B"),
        ("A. A dog", "A"),
        ("A good guess is C.", "C"),
        ("I think it's D", "D"),
        ("A is wrong, so the answer is (B).", "B"),
        ("Answer: A\nNo, wait. **Final answer:** C", "C"),
        ("The answer is A because B is too slow", "A"),
        ("The answer is B, A is a trap", "B"),
        ("The answer is a city: C", "C"),
        ("answer: d", "D"),
        (r"Not A. $\boxed{\text{D}}$", "D"),
        ("A fails and B fails.\n\nC", "C"),
        ("C\n\nBoth A and B fail.", "C"),
    ],
)
def test_choice(grade, text, letter):
    verdict = grade("choice", "(c)", text)
    assert verdict.score == (letter == "C")
    assert detail_of(verdict)["items"] == [{"expected": "C", "got": letter, "checks": {"choice": letter == "C"}}]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("I don't know", "no choice"),
        ("A or B", "more than one choice"),
        ("The answer is A or B", "more than one choice"),
        ("Answer: A, B, C", "more than one choice"),
        ("A) one\nB) two", "more than one choice"),
    ],
)
def test_hedging_is_no_choice(grade, text, reason):
    verdict = grade("choice", "A", text)
    assert (verdict.score, verdict.valid, verdict.reason) == (0, False, reason)


def test_extract_grades_group_one_of_the_last_match(grade):
    assert grade("exact", "b", "<a>a</a> or <a>b</a>", extract="<a>(.*?)</a>").score == 1
    missed = grade("exact", "b", "b", extract="<a>(.*?)</a>")
    assert (missed.score, missed.valid, missed.reason) == (0, False, "nothing to extract")


def test_a_truncated_answer_is_graded_only_on_request(sandbox):
    views = [view_of("exact"), view_of("exact", grade_truncated=True)]
    assert [each.score for each in sandbox.grade([work_for(view, "x", truncated=True) for view in views])] == [0, 1]
