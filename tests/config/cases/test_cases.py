import json

import pytest

from gridledger.config.case import Case
from gridledger.config.grid.load import load_grid
from support.inputs import case_refusal, grid_of, prompts_of, write

CHAT = [{"role": "system", "content": "Be {{ kind }}."}, {"role": "user", "content": "Hi", "name": "al"}]


def cases_of(grid):
    return [each.case for each in grid.cases()]


@pytest.mark.parametrize(
    "header", ["input,expected", "input,target", "input,ideal", "question,answer", " Question , ANSWER"]
)
def test_common_layouts_need_no_mapping(header):
    grid = grid_of(write("cases.csv", f"{header}\n2+2,4\n\n3+3,6\n"))
    assert [(case.id, case.expected) for case in cases_of(grid)] == [("1", "4"), ("2", "6")]
    assert prompts_of(grid) == ["2+2", "3+3"]


@pytest.mark.parametrize("row", [{"input": CHAT, "ideal": "x"}, {"messages": CHAT}, CHAT])
def test_message_lists_are_sent_as_they_are(row):
    path = write("cases.jsonl", f"{json.dumps(row)}\n" * 2)
    first = {"role": "system", "content": "First."}
    assert [each.prompts for each in grid_of(path, system="First.").cases()] == [[[first, *CHAT]]] * 2


def test_mapping_and_where():
    rows = [
        {"Key": "a", "q": "1", "gold": [1], "tags": ["x", "y"], "n": 1},
        {"Key": "a", "q": "2", "gold": [2], "tags": ["z"], "n": 1},
        {"Key": 7, "q": "3", "gold": [3], "tags": "y", "n": "1"},
    ]
    cases = {
        "path": write("c.json", json.dumps(rows)),
        "id": "key",
        "expected": "gold",
        "where": {"tags": "y", "n": [1]},
    }
    grid = grid_of(cases, prompt="{{ id }}:{{ q }}")
    assert cases_of(grid)[0] == Case("a", [1], {"q": "1", "tags": ["x", "y"], "n": 1})
    assert prompts_of(grid) == ["a:1", "7:3"]


def test_row_numbers_do_not_depend_on_where():
    path = write("c.csv", "input,tier\na,easy\nb,hard\n")
    assert [case.id for case in cases_of(grid_of({"path": path, "where": {"tier": "hard"}}))] == ["2"]


def test_groupings_are_stored_under_the_grid_s_spelling():
    path = write("c.csv", "Input,Pair ID,Label\na,p1,spam\n")
    grid = grid_of({"path": path, "expected": "label"}, breakdown=["label"], cluster_by="pair_id")
    assert cases_of(grid) == [Case("1", "spam", {"Input": "a", "pair_id": "p1", "label": "spam"})]


def test_a_field_that_the_prompt_shows_is_not_taken_for_the_key():
    grid = grid_of([{"question": "q", "answer": "a"}], prompt="Is {{ answer }} right for {{ question }}?")
    assert cases_of(grid) == [Case("1", None, {"question": "q", "answer": "a"})]


def test_a_row_without_its_key_does_not_borrow_another_field():
    rows = [{"input": "a", "expected": "x"}, {"input": "b", "answer": "y"}, {"input": "c", "expected": " "}]
    assert [case.expected for case in cases_of(grid_of(rows))] == ["x", None, None]


def test_imported_answers_need_no_prompt():
    grid = grid_of([{"id": "a", "expected": "x"}], models=[{"answers": write("old.csv", "")}])
    assert (grid.models[0].spec.name, next(grid.cases()).prompts) == ("old", [[]])


SPELLINGS = ["0005", "NO", "1.10", "2026-01-02", "1e3", "1_000", "True", "true", "null", "-0", "0x1F", "1:30", "+1", ""]


@pytest.mark.parametrize("text", SPELLINGS)
def test_values_reach_the_prompt_and_the_stored_case_as_written(text):
    grids = [
        grid_of(write("c.csv", f"v,n\n{text},1\n"), prompt="<{{ v }}>"),
        grid_of(write("c.yaml", f"- v: {text}\n"), prompt="<{{ v }}>"),
        load_grid(write("g.yaml", f"budget: 1\nmodels: [openai/m]\nprompt: <{{{{ v }}}}>\ncases:\n- v: {text}\n"), {}),
    ]
    for grid in grids:
        (each,) = grid.cases()
        assert each.prompts[0][0]["content"] == f"<{text}>"
        assert f'"v":{text}' in each.case.to_bytes().decode().replace(f':"{text}"', f":{text}")


def test_data_is_never_rendered_escaped_or_normalised():
    text = ' {{ 7*7 }} {# x #} {% raw %} <b>&" e\u0301 \ufb01\r\n'
    assert prompts_of(grid_of([{"v": text}], prompt="{{ v }}")) == [text]
    assert prompts_of(grid_of([{"input": text}])) == [text]


@pytest.mark.parametrize(
    ("template", "prompt"),
    [
        ("{{ order }}", '{"z": 1.10, "items": [true, null, "é<"]}'),
        ("{{ order.items[2] }}", "é<"),
        ("{{ raw | fromjson | tojson(1) }}", '{\n "b": 1e3,\n "a": []\n}'),
        ("{{ order | fromjson | length }}", "2"),
        ('Reply {"a": {"b": {{ order.z }}}}\n', 'Reply {"a": {"b": 1.10}}\n'),
        ("{% raw %}{{{% endraw %}{{ raw | length }}", "{{16"),
        ("{{ absent | default('-') }}{% for i in range(2) %}{{ i }}{% endfor %}", "-01"),
        ("{{ namespace }}", "mine"),
    ],
)
def test_templates(template, prompt):
    row = r'{"order": {"z": 1.10, "items": [true, null, "é<"]}, "raw": "{\"b\":1e3,\"a\":[]}", "namespace": "mine"}'
    assert prompts_of(grid_of(write("c.jsonl", row), prompt=template)) == [prompt]


@pytest.mark.parametrize(
    ("rows", "settings", "words"),
    [
        ([], {}, "there are no cases"),
        ([7], {}, "a row must be a mapping"),
        ([{"country": "a"}] * 9, {}, "needs a `prompt` template. The fields are `country`"),
        (
            [{"country": "a"}] * 9,
            {"prompt": "{{ contry }}"},
            "grid.prompt: unknown variable `contry`. Did you mean `country`?",
        ),
        ([{"q": "a", "expected": "b"}], {"prompt": "{{ expected }}"}, "templates do not see"),
        ([{"q": "a"}, {"r": "b"}], {"prompt": "{{ q }}"}, "grid.cases[1]: this case has no `q`"),
        ([{"q": "a"}], {"prompt": "Answer {q}"}, "Write {{ q }}"),
        ([{"q": "a"}], {"prompt": "{{ q.__class__.__mro__ }}"}, "unsafe"),
        ([{"q": [1]}], {"prompt": "{{ q.append(2) }}"}, "unsafe"),
        ([{"q": "a"}], {"prompt": "{{ q.upper }}"}, "not a value that can be sent"),
        ([{"q": "a"}], {"prompt": "{% include 'grid.yaml' %}"}, "fails on this case"),
        ([{"q": "ab"}], {"prompt": "{{ q | random }}"}, "No filter named 'random'"),
        ([{"q": "{"}], {"prompt": "{{ q | fromjson }}"}, "fromjson: not valid JSON"),
        ([{"input": " "}], {}, "the prompt is empty"),
        ([{"input": {"a": 1}}], {}, "the input is a mapping"),
        ([{"input": [{"role": "human", "content": "a"}]}], {}, "has the role `human`"),
        ([{"input": [{"role": "user", "content": "a", "weight": 1}]}], {}, "would not be sent"),
        ([{"input": [{"role": "user", "content": "a", "name": ["b"]}]}], {}, "the `name` of message 1 must be text"),
        ([{"id": 1, "input": "a"}, {"id": "1", "input": "b"}], {}, "the id `1` is already used at grid.cases[0]"),
        ([{"id": "", "input": "a"}], {}, "`id` is empty"),
        ([{"id": "a\x1b[2J", "input": "a"}], {}, "`a\\x1b[2J` holds a control character"),
        ([{"input": "a", "target": "b", "answer": "c"}], {}, "could be any of `target`, `answer`"),
        ([{"input": "a", "tier": "b"}], {"breakdown": ["teir"]}, "no case has the field `teir`. Did you mean `tier`?"),
        ([{"input": "a"}], {"cluster_by": "pair"}, "grid.cluster_by: no case has the field `pair`"),
    ],
)
def test_one_fault_gives_one_message(rows, settings, words):
    (problem,) = case_refusal(rows, **settings)
    assert words in problem


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"where": {"tier": ["hard", "gold"]}}, "no case has `gold` as its tier. The values are `easy`, `hard`."),
        ({"where": {"level": "hard"}}, "no case has the field `level`"),
        ({"where": {"tier": "hard", "input": "a"}}, "no case meets all"),
        ({"id": "case_id"}, "grid.cases.id: no case has the field `case_id`"),
        ({"expected": "gold"}, "grid.cases.expected: no case has the field `gold`"),
    ],
)
def test_settings_that_match_nothing(settings, words):
    (problem,) = case_refusal({"path": write("c.csv", "input,tier\na,easy\nb,hard\n"), **settings})
    assert words in problem


def test_a_flood_of_one_fault_is_counted_and_hides_no_other():
    path = write("c.csv", "id,input\n1,a\n" + "ragged\n" * 100 + "1,b\n")
    problems = case_refusal(path)
    assert len(problems) == 2
    assert problems[0].endswith("(The same at c.csv:4, c.csv:5, c.csv:6, c.csv:7 and 95 more.)")
    assert problems[1].startswith("c.csv:103: the id `1` is already used at c.csv:2")


def test_likely_slips_are_noted_once():
    grid = grid_of(write("c.csv", "id,q\n1,a\nTotal,\n"), prompt="{{ q }}?", vars={"q": "z"})
    assert prompts_of(grid) == prompts_of(grid) == ["a?", "?"]
    assert [note.partition(": ")[0] for note in grid.notes] == ["c.csv", "c.csv:3"]
    constant = grid_of(["a", "b"], prompt="Hello")
    assert prompts_of(constant) == ["Hello"] * 2
    assert "uses no field" in constant.notes[0]
