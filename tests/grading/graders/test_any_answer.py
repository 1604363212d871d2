"""No answer can hang or crash a built-in grader."""

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridledger.config.case import Case
from gridledger.grading import safe_regex
from gridledger.grading.base import CannotGrade
from gridledger.grading.graders.number import Number
from gridledger.grading.strictjson import canonical, read_answer
from gridledger.grading.types import Answer
from support.grading import AWKWARD_ANSWERS, view_of, work_for

SCHEMA = {"items": {"$ref": "#"}, "uniqueItems": True, "multipleOf": 0.1, "maximum": 9, "pattern": "x"}
VIEWS = [
    ("exact", "x", {"ignore_case": True}),
    ("exact", "x", {"extract": r"Answer: (\w+)"}),
    ("contains", "x", {"normalize": ["unicode", "markdown", "case", "punctuation", "articles"]}),
    ("f1", "x", {}),
    ("regex", r"x\d+", {}),
    ("number", 5, {"tolerance": 0.5}),
    ("number", 5, {"locale": "fr"}),
    ("choice", "B", {}),
    ("json", [1], {"fence": "optional", "unordered": True}),
    ("json", [1], {"schema": SCHEMA}),
]
seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)


@pytest.mark.parametrize(("type", "expected", "options"), VIEWS)
def test_awkward_answers_get_a_score(sandbox, type, expected, options):
    view = view_of(type, **options)
    verdicts = sandbox.grade([work_for(view, text, expected) for text in AWKWARD_ANSWERS])
    assert [each.error for each in verdicts] == [None] * len(AWKWARD_ANSWERS)


def test_any_text_gets_a_score(sandbox):
    views = [(view_of(type, **options), expected) for type, expected, options in VIEWS]

    @seeded
    @given(st.text('0123456789eE.,-+ \n[]{}":`AB()\\\0\u2212²٣') | st.text())
    def check(text):
        assert {each.score for each in sandbox.grade([work_for(v, text, expected) for v, expected in views])} <= {0, 1}

    check()


def test_a_pattern_that_backtracks_without_end_is_stopped(monkeypatch):
    monkeypatch.setattr(safe_regex, "CPU_SECONDS", 0.05)
    for match in (safe_regex.found, safe_regex.last_group):
        with pytest.raises(CannotGrade, match="Simplify"):
            match(r"^(a|aa)+\1$", "a" * 200 + "!")


@seeded
@given(st.decimals(-(10**15), 10**15, places=2))
def test_a_grouped_number_reads_back_in_its_locale(number):
    english = f"{number:,}"
    for locale, marks in {"en": ",.", "pt-BR": ".,", "fr": " ,", "de-CH": "'."}.items():
        answer = Answer(f"Step 1 gives {english.translate(str.maketrans(',.', marks))}.")
        assert Number(locale=locale).grade(Case("1", number, {}), answer).score == 1
        assert Number(locale=locale).grade(Case("1", number + Decimal("0.01"), {}), answer).score == 0


@seeded
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    )
)
def test_any_document_reads_back(value):
    assert read_answer(json.dumps(value)) == value
    fenced = f"```json\n{json.dumps(value, indent=1, sort_keys=True, ensure_ascii=False)}\n```"
    assert canonical(read_answer(fenced, "json")) == canonical(value)
