import datetime

import openpyxl
import pytest

from support.inputs import answers_in, case_refusal, grid_of, prompts_of, refusal, rows_of, write

HEADER = ["topic", "input", "expected"]


def saved(rows, *merged, formats=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for ref in merged:
        book.active.merged_cells.add(ref)  # which, as LibreOffice does, leaves the covered cells their values
    for line, number_format in enumerate(formats, 2):
        book.active.cell(line, 1).number_format = number_format
    book.save("c.xlsx")
    return "c.xlsx"


@pytest.mark.parametrize(
    ("rows", "merged", "read"),
    [
        ([HEADER, ["t", "a", "1"], [None, "b", "2"], [None, "c", "3"]], ["A2:A3"], ["t a 1", "t b 2", " c 3"]),
        ([HEADER, ["t", "a", "1"], ["hidden", "b"]], ["A2:A3", "C2:C3"], ["t a 1", "t b 1"]),
        ([HEADER, ["t", None, "1"], [None, None, "2"]], ["A2:B3"], ["t t 1", "t t 2"]),
        ([HEADER, ["t", "a", "1"], [], ["u", "b", "2"]], ["A2:A3", "B2:B3", "C2:C3"], ["t a 1", "u b 2"]),
        ([["A title"], HEADER, ["t", "a", "1"]], ["A1:C1"], ["t a 1"]),
        ([["topic", "Case"], [None, "input", "expected"], ["t", "a", "1"]], ["A1:A2", "B1:C1"], ["t a 1"]),
        ([["input", None, "expected"], ["a", None, "1"]], ["A1:B1", "A2:B2"], ["a 1"]),
    ],
)
def test_a_merged_value_stands_in_every_field_that_it_covers(rows, merged, read):
    found = rows_of(saved(rows, *merged), named=frozenset({"input", "expected"}))
    assert [" ".join(row.values()) for row in found] == read


@pytest.mark.parametrize(
    ("rows", "merged", "words"),
    [
        ([HEADER, ["Part two"], ["t", "a", "1"]], "A2:C2", "c.xlsx:2: A2:C2 is a heading"),
        ([HEADER, [None, "text", "text"], ["t", "a", "1"]], "A1:A2", "c.xlsx:2: A1:A2 merges this row with the header"),
    ],
)
def test_a_heading_is_no_case(rows, merged, words):
    (problem,) = case_refusal(saved(rows, merged))
    assert problem.startswith(words)


@pytest.mark.parametrize("column", range(3))
def test_an_error_in_a_cell_that_is_used_is_refused(column):
    row = ["t", "a", "1"]
    row[column] = "#NAME?"
    (problem,) = case_refusal({"path": saved([HEADER, ["t", "b", "2"], row]), "where": {"topic": "t"}})
    assert problem.startswith(f"c.xlsx:3: cell {'ABC'[column]}3 holds the error `#NAME?`")


def test_an_error_elsewhere_is_passed_over_or_noted():
    path = saved([[*HEADER, "ratio"], ["draft", "#REF!", "1"], ["t", "a", "1", "#DIV/0!"]])
    for grid in grid_of({"path": path, "where": {"topic": "t"}}), grid_of(write("c.csv", "input,ratio\n\na,#DIV/0!")):
        assert prompts_of(grid) == ["a"]
        assert [":3: `ratio` holds `#DIV/0!`" in note for note in grid.notes] == [True]


def test_an_error_is_no_imported_answer(tmp_path):
    path = tmp_path / saved([["case", "text"], ["1", "#VALUE!"]])
    assert "cell B2 holds the error" in refusal(lambda: answers_in(path))[0]


def test_codes_and_durations_read_as_they_show():
    phone = r"[<=9999999]###\-####;\(###\)\ ###\-####"
    cells = [
        (4200, "000-000", "004-200"),
        (12345678, "00-00", "123456-78"),
        (7001, r'"No. "00\.000', "No. 07.001"),
        (5550100, phone, "555-0100"),
        (2025550100, phone, "(202) 555-0100"),
        (12.5, "0-0", "12.5"),
        (1234567, r"#\ ###\ ##0", "1234567"),
        (3, "# ?/?", "3"),
        (datetime.timedelta(hours=49, minutes=5), "[h]:mm", "49:05:00"),
        (datetime.timedelta(minutes=5), "[h]:mm", "0:05:00"),
    ]
    values, formats, shown = zip(*cells, strict=True)
    assert prompts_of(grid_of(saved([["input"], *zip(values)], formats=formats))) == list(shown)


def test_a_sheet_with_no_header():
    path = saved([["t", "a", 1], [None, "b", 2]], "A1:A2")
    assert prompts_of(grid_of({"path": path, "columns": HEADER}, prompt="{{ topic }}{{ input }}")) == ["ta", "tb"]
