import sys

import pytest

from gridledger.common.errors import InputError
from gridledger.config.case import Case
from gridledger.grading import safe_regex
from gridledger.grading.base import CannotGrade
from support.grading import view_of

NESTED = "((a{1000}){1000}){1000}"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_a_pattern_that_explodes_in_the_compiler_is_refused_wherever_it_stands():
    with pytest.raises(InputError, match=r"grid.yaml:extract: .*too large to compile"):
        view_of("exact", extract="(" * 25 + "a" + "+)" * 25)
    with pytest.raises(InputError, match=r"grid.yaml:schema: .*too large to compile"):
        view_of("json", schema={"items": {"pattern": NESTED}})
    assert "too large to compile" in view_of("regex").check_case(Case("1", NESTED, {}))


def test_many_counts_that_are_not_nested_are_fine():
    assert safe_regex.found("-".join([r"\d{4}"] * 20), "-".join(["2026"] * 20))


def test_a_pattern_that_has_exploded_gets_little_time_but_still_grades_other_answers(monkeypatch):
    monkeypatch.setattr(safe_regex, "CPU_SECONDS", 0.2)
    for limit in ("0.2 s", "0.1 s"):
        with pytest.raises(CannotGrade, match=limit):
            safe_regex.last_group("((b|bb)+)$", "b" * 200 + "!")
    assert safe_regex.last_group("((b|bb)+)$", "abb") == "bb"
