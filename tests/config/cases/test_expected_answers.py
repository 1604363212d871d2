import json

import pytest

from gridledger.config.case import Case
from support.inputs import case_refusal, grid_of, write


def only_case(row, expected=None, **settings):
    path = write("c.json", json.dumps([{"input": "q", **row}]))
    (each,) = grid_of({"path": path, "expected": expected}, **settings).cases()
    return each.case


@pytest.mark.parametrize(
    ("row", "name", "expected", "fields"),
    [
        ({"Key": {"text": ["a", "b"], "at": 1}}, "key.text", ["a", "b"], {"Key": {"at": 1}}),
        ({"a": {"b": {"c": 0}}}, "a.b.c", 0, {"a": {"b": {}}}),
        ({"a": [{"b": "x", "n": 1}, {"b": "y"}]}, "a.b", ["x", "y"], {"a": [{"n": 1}, {}]}),
        ({"a": ["x", "y"]}, "a.1", "y", {"a": ["x", None]}),
        ({"a.b": "own", "a": {"b": "nested"}}, "a.b", "own", {"a": {"b": "nested"}}),
        ({"v1.2": {"b": "x"}}, "v1.2.b", "x", {"v1.2": {}}),
    ],
)
def test_a_nested_answer_leaves_the_fields_that_templates_see(row, name, expected, fields):
    assert only_case(row, name) == Case("1", expected, {"input": "q", **fields})


def test_rows_that_share_a_nested_answer_each_get_it():
    path = write("c.yaml", "- {input: a, key: &k {text: x}}\n- {input: b, key: *k}\n- {input: c, key: y}\n")
    assert [each.case.expected for each in grid_of({"path": path, "expected": "key.text"}).cases()] == ["x", "x", None]
    (problem,) = case_refusal({"path": path, "expected": "key.txet"})
    assert "Did you mean `key.text`?" in problem


@pytest.mark.parametrize("column", ["__expected", "__expected1"])
@pytest.mark.parametrize("value", ["icontains:oslo", " not-equals: 3", "similar(0.8): hi", "is-json", "file://a.py"])
def test_a_promptfoo_assertion_is_no_answer(column, value):
    (problem,) = case_refusal([{"input": "q", column: value}], graders=["exact"])
    assert f"`{column}` holds a promptfoo assertion" in problem


def test_a_second_promptfoo_column_is_not_dropped_in_silence():
    row = {"__expected": "Oslo", "__expected2": "Norway"}
    assert "`__expected2` holds a further promptfoo assertion" in case_refusal([{"input": "q", **row}])[0]
    assert only_case(row, "__expected2").expected == "Norway"


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        ({"__expected": "python"}, {}),
        ({"__expected": "note: 12:30", "__expected1": ""}, {}),
        ({"__expected1": "Oslo"}, {}),
        ({"expected": "contains: nuts"}, {}),
        ({"__expected": "contains: nuts"}, {"graders": [{"type": "python", "function": "g.py:g"}]}),
    ],
)
def test_what_is_no_assertion_to_us_stays_the_answer(row, settings):
    assert only_case(row, **settings).expected == next(iter(row.values()))
