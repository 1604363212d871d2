import pytest

from support.inputs import case_refusal, grid_of, prompts_of, write


@pytest.mark.parametrize("again", ["input,expected", '\ufeff"input","expected"', "Expected , Input"])
def test_a_header_that_comes_again_is_refused(again):
    (problem,) = case_refusal(write("c.csv", f"input,expected\nexpected,expected\n{again}\nb,2\n"))
    assert problem.startswith("c.csv:3: this row repeats the header (line 1)")


@pytest.mark.parametrize(
    ("name", "text", "noted"),
    [
        ("c.tsv", 'n\tinput\n1\t"Once\n2\tb\n\n3\ta 9"\n', "c.tsv:2: double quotes join lines 2 to 5"),
        ("c.csv", 'input,n\r\n"Once,1\r\na 9",2\r\n', "c.csv:2: double quotes join lines 2 to 3"),
        ("c.csv", 'input,n\n"Dear Al,\nhello\nBo",1\n', None),
    ],
)
def test_stray_quotes_that_fuse_rows_are_noted(name, text, noted):
    grid = grid_of(write(name, text))
    assert len(prompts_of(grid)) == 1
    assert [note.partition(" into")[0] for note in grid.notes] == ([noted] if noted else [])


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("c.csv", '"a, b",1\nc,2\n', {}),
        ("c.csv", "\na, b;1\nc;2\n", {}),
        ("c.tsv", "a, b\t1\nc\t2\n", {}),
        ("c.csv", 'Title\n,\nold,names\n"a, b",1\nc,2\n', {"header_row": 3}),
    ],
)
def test_columns_name_a_table_s_fields(name, text, settings):
    grid = grid_of({"path": write(name, text), "columns": ["question", "answer"], **settings})
    found = [(each.case.id, each.case.fields["question"], each.case.expected) for each in grid.cases()]
    assert found == [("1", "a, b", "1"), ("2", "c", "2")]


@pytest.mark.parametrize(
    ("name", "text", "columns", "words"),
    [
        ("c.csv", "a,1\nb,2\n", None, "If the file has no header row, name its columns"),
        ("c.csv", "a,1\nb,2,3\n", ["input", "n"], "c.csv:2: this row has 3 cells, but `columns` has 2"),
        ("c.csv", "input,n\na,1\n", ["input", "n"], "c.csv:1: this row is a header"),
        ("c.csv", "a,1\n", ["input", "input"], "`columns` holds a name twice"),
        ("c.jsonl", '{"input": "a"}', ["input"], "`columns` is for CSV"),
    ],
)
def test_columns_that_do_not_fit(name, text, columns, words):
    (problem,) = case_refusal({"path": write(name, text), "columns": columns})
    assert words in problem


def test_a_header_of_other_names_under_columns_is_noted():
    grid = grid_of({"path": write("c.csv", "question,answer\na,1\n"), "columns": ["input", "expected"]})
    assert prompts_of(grid) == ["question", "a"]
    assert "set `header_row: 1`" in grid.notes[0]
