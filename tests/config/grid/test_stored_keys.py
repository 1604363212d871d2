import json

import pytest

from gridledger.config.grid.load import load_grid
from support.inputs import answers_in, refusal, write

KEY = "sk-live/0123456789abcdefghij"
LAB = {"providers": {"lab": {"base_url": "http://127.0.0.1:8000/v1", "api_key_env": "LAB"}}, "models": ["lab/m"]}


def load(env, **settings):
    return load_grid({"cases": ["a"], "budget": 1, **LAB, **settings}, env)


@pytest.mark.parametrize("variable", ["LAB", "GROQ_API_KEY"])
@pytest.mark.parametrize(
    ("file", "content", "settings"),
    [
        ("p.txt", f"{{{{ input }}}}\n{KEY}", {"prompt_file": "p.txt"}),
        ("v.txt", f"\n{KEY}".encode("utf-16"), {"vars": {"v": {"file": "v.txt"}}}),
        ("v.txt", f"\n{KEY}", {"vars": {"v": [{"w": {"file": "v.txt"}}]}}),
        ("s.json", f'{{\n"title": "{KEY}"}}', {"defaults": {"json_schema": {"file": "s.json"}}}),
        ("s.json", f'{{\n"title": "{KEY}"}}', {"graders": [{"type": "json", "schema": {"file": "s.json"}}]}),
        ("s.json", f'{{\n"title": "{KEY}"}}', {"graders": [{"type": "json", "schema": "s.json"}]}),
        ("c.csv", f"input,note\na,use {KEY}\n", {"cases": "c.csv"}),
        ("c.jsonl", '"a"\n' + json.dumps({"input": "b", "n": [{"k": KEY}]}).replace("/", "\\/"), {"cases": "c.jsonl"}),
    ],
)
def test_a_key_in_a_file_that_is_stored_is_refused(file, content, settings, variable):
    write(file, content)
    (problem,) = refusal(lambda: list(load({variable: KEY}, **settings).cases()))
    assert problem.startswith(f"{file}:2: this is the value of {variable}") and KEY not in problem
    assert list(load({variable: KEY[:15]}, **settings).cases())  # a placeholder


def test_a_key_in_an_imported_answer_is_refused():
    answers = write("a.csv", f"case,text\n1,It is {KEY}\n")
    (problem,) = refusal(lambda: answers_in(answers, load({"LAB": KEY}).keys))
    assert problem.startswith("a.csv:2: this is the value of LAB")
