"""`choices`, `join` and `fields`."""

from collections import Counter

import pytest

from support.inputs import case_refusal, grid_of, write

QUIZ = "q,right,w1,w2,w3,why\n" + "".join(f"q{n},yes{n} ,a,b,c,it is yes{n}\n" for n in range(200))
SHUFFLED = {"path": "quiz.csv", "expected": "right", "choices": {"wrong": ["w1", "w2", "w3"]}, "fields": ["q"]}


def keys(**choices):
    write("quiz.csv", QUIZ)
    cases = SHUFFLED | {"choices": SHUFFLED["choices"] | choices}
    return [each.case for each in grid_of(cases, prompt="{{ q }} {{ choices }}").cases()]


def test_options_are_shuffled_by_the_seed_and_the_key_follows():
    cases = keys()
    for n, case in enumerate(cases):
        assert case.fields.keys() == {"q", "choices"} and sorted(case.fields["choices"]) == ["a", "b", "c", f"yes{n}"]
        assert case.fields["choices"]["ABCD".index(case.expected)] == f"yes{n}"
    assert min(Counter(case.expected for case in cases)[letter] for letter in "ABCD") > 30
    assert cases == keys() != keys(seed=1)


def test_the_right_option_is_shown_once():
    write("quiz.csv", "q,right,w1,w2,w3\nq,a,b,a ,b\n")
    (case,) = (each.case for each in grid_of(SHUFFLED, prompt="{{ q }} {{ choices }}").cases())
    assert sorted(options := case.fields["choices"]) == [*"abb"] and options["ABC".index(case.expected)] == "a"


@pytest.mark.parametrize("settings", [{}, {"prompt": "{{ input }}"}])
def test_a_prompt_must_show_the_options(settings):
    write("quiz.csv", "input,right,w1,w2,w3\nq,a,b,c,d\n")
    (problem,) = case_refusal(SHUFFLED | {"fields": ["input"]}, **settings)
    assert "options that it is not shown" in problem
    assert [*grid_of(SHUFFLED | {"fields": ["input"]}, prompt=problem.partition("`prompt`: ")[2]).cases()]


@pytest.mark.parametrize("name", ["right", "w1", "why"])
def test_no_template_sees_what_gives_the_key_away(name):
    write("quiz.csv", QUIZ)
    assert f"`{name}`" in case_refusal(SHUFFLED, prompt="{{ q }} {{ NAME }}".replace("NAME", name))[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"expected": None}, "`choices` needs `expected`"),
        ({"choices": {"wrong": ["w4"]}}, "quiz.csv:2: this row has no field `w4`"),
        ({"choices": {"wrong": ["right"]}}, "names a field twice"),
        ({"choices": {"wrong": ["w3"]}}, "the option `w3` is empty"),
        ({"choices": None, "fields": ["qq"]}, "this row has no field `qq`"),
    ],
)
def test_bad_settings(change, words):
    write("quiz.csv", "q,right,w1,w2,w3\nq,yes,a,b,\n")
    assert words in case_refusal(SHUFFLED | change, prompt="{{ q }}")[0]


def test_join_adds_fields_by_id():
    write("cases.csv", "id,input\n1,one\n2,two\n3,three\n")
    write("keys.jsonl", '{"id": 2, "expected": "B"}\n{"id": 1, "expected": "A"}\n')
    cases = grid_of({"path": "cases.csv", "join": "keys.jsonl"}).cases()
    assert [each.case.expected for each in cases] == ["A", "B", None]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("id,expected\n1,A\n1,B\n", "keys.csv:3: the id `1` is used twice"),
        ("id,expected\n9,A\n", "none of its rows has a case's id"),
        ("id,input\n1,uno\n", "its `input` differs"),
        ("n,expected\n1,A\n", "keys.csv:2: this row has no field `id`"),
    ],
)
def test_a_join_that_does_not_fit(rows, words):
    write("cases.csv", "id,input\n1,one\n")
    write("keys.csv", rows)
    assert words in case_refusal({"path": "cases.csv", "join": "keys.csv"})[0]
