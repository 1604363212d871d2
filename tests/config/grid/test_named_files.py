import json
from pathlib import Path

import pytest

from support.inputs import case_refusal, grid_of, prompts_of, write

SCHEMA = {"type": "object", "properties": {"file": {"type": "number", "maximum": 1.5}}}
FILE = {"file": "s.json"}


@pytest.mark.parametrize("name", ["s.json", "s.yaml"])
def test_a_schema_is_read_from_its_file(name):
    write(name, json.dumps(SCHEMA).encode("utf-16"))
    models = ["openai/m", {"model": "openai/n", "json_schema": SCHEMA}]
    from_file, written = grid_of(["a"], defaults={"json_schema": {"file": name}}, models=models).models
    assert from_file.spec.json_schema == written.spec.json_schema == SCHEMA


def test_a_grader_s_schema_file_becomes_its_path():
    path = write("s.json", "{}")
    (grader,) = grid_of(["a"], graders=[{"type": "json", "schema": FILE}]).graders
    assert path.samefile(grader.spec.options["schema"])


@pytest.mark.parametrize(
    ("content", "value", "start"),
    [
        ("{}", {"file": "z.json"}, "grid.defaults.json_schema: there is no file `z.json`"),
        ("{}", {**FILE, "type": "object"}, "grid.defaults.json_schema: `file` takes a path and stands alone"),
        ('{\n"a": 1,\n}', FILE, "s.json:3: not valid JSON"),
        ("[]", FILE, "s.json:1: a schema is a mapping"),
        (" " * (4 * 2**20 + 1), FILE, "s.json: the file is over the limit"),
    ],
    ids=["missing", "not alone", "broken", "list", "large"],
)
def test_a_bad_schema_file(content, value, start):
    write("s.json", content)
    (problem,) = case_refusal(["a"], defaults={"json_schema": value})
    assert problem.startswith(start)


def test_a_file_is_read_at_any_depth_of_vars():
    write("a.txt", "Hi")
    data = [{"file": "a.txt", "line": 1}, {"file": {"size": 1}}]
    grid = grid_of(["q"], prompt="{{ v }}", vars={"v": {"shots": [{"file": "a.txt"}], "data": data}})
    assert json.loads(prompts_of(grid)[0]) == {"shots": ["Hi"], "data": data}


def test_nested_files_are_limited_in_all():
    write("a.txt", "x" * 2**20)
    (problem,) = case_refusal(["q"], vars={"v": [{"file": "a.txt"}] * 99})
    assert problem.startswith("grid.vars.v[16]: the files nested in `vars` are over the limit")


@pytest.mark.parametrize("rows", [["my rows.csv", "Hi"], ["gone.jsonl.gz", "sets/*.json"], ["Hi", "sets/"]])
def test_file_names_are_not_taken_for_prompts(rows):
    write("my rows.csv", "input\na\n")
    Path("sets").mkdir()
    (problem,) = case_refusal(rows)
    assert "is a file's name, but a list under `cases` holds the cases themselves" in problem


def test_short_prompts_are_not_taken_for_file_names():
    Path("sets").mkdir()
    for rows in ["sets", "Node.js", "/", "package.json"], ["Explain package.json"]:
        assert prompts_of(grid_of(rows)) == rows
