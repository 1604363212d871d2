"""The shape of the grid's sections that name files of rows: cases, shots and answers made elsewhere."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator

from ..limits import MAX_SHOTS
from .value_types import (
    Count,
    FilePath,
    Name,
    Section,
    Seed,
    Text,
    about,
    as_number,
    as_setting_text,
    checked_delimiter,
    checked_encoding,
    distinct_names,
    one_or_many,
)

LAYOUT_KEYS = {"encoding", "delimiter", "header_row", "sheet", "columns"}


def _paths(value: Any, _either: Any) -> str | list[str]:
    paths = [as_setting_text(each) for each in (value if isinstance(value, list) else [value])]
    if not paths or not all(each and isinstance(each, str) for each in paths):
        raise ValueError("must be a file, a folder or a pattern such as data/*.json, or a list of them")
    return paths if isinstance(value, list) else paths[0]


Paths = Annotated[str | list[str], WrapValidator(_paths)]
Where = dict[str, Annotated[list[Any], Field(min_length=1), one_or_many(str | float | bool | None)]]
ShotCount = Annotated[int, Field(ge=0, le=MAX_SHOTS), BeforeValidator(as_number)]


class TableEntry(Section):
    columns: Annotated[list[Name], Field(min_length=1), AfterValidator(distinct_names)] | None = about(
        "The columns' names, for a table with no header row."
    )
    where: Where = about("Keep the rows whose fields have one of these values.", {})
    encoding: Annotated[Text, AfterValidator(checked_encoding)] | None = about(
        "The file's encoding, if guessed wrongly."
    )
    delimiter: Annotated[str, AfterValidator(checked_delimiter)] | None = about("The delimiter, if guessed wrongly.")
    header_row: Count | None = about("The header's line, from 1, if guessed wrongly.")
    sheet: Text | None = about("The workbook's sheet. Default: the first.")


class RowsEntry(TableEntry):
    id: Name | None = about("The field that holds the id.")
    expected: Name | None = about("The field that holds the expected answer; answers.text is a nested one.")
    file_field: Name | None = about("A field to add, which holds the stem of each row's file.")
    exclude: Annotated[list[Text], one_or_many(Text)] = about("The ids of cases to leave out.", [])


class SampleEntry(Section):
    n: Count = about("How many cases, in all or for each value of `per`.", ...)
    per: Name | None = about("The field whose every value gets n cases.")
    seed: Seed = about("Chooses other cases.", 0)


def _sample(value: Any) -> Any:
    return value if isinstance(value, dict) else {"n": value}


class CasesEntry(RowsEntry):
    path: Paths = about("A file of cases, a folder, a pattern, an hf://datasets/ address, or a list of these.", ...)
    sample: Annotated[SampleEntry, BeforeValidator(_sample, json_schema_input_type=int | SampleEntry)] | None = about(
        "Keep only some cases. A larger n holds those of a smaller."
    )


class FewshotEntry(RowsEntry):
    path: Paths | None = about("Where the shots are. Default: among the cases themselves.")
    n: ShotCount = about("How many shots come before each case.", ...)
    per: Name | None = about("The field in which a case and its shots agree.")
    seed: Seed = about("Chooses other shots.", 0)
    reply: Text = about("The template of a shot's answer.", "{{ expected }}")


class AnswersEntry(TableEntry):
    path: FilePath = about("The file.", ...)
    case: Name | None = about("The field that holds the case's id.")
    text: Name | None = about("The field that holds the answer; resps.0 is a nested one.")
    repeat: Name | None = about("The field that holds the repeat, from 1. Default: a case's rows in turn.")
    finish_reason: Name | None = about("The field that holds the provider's finish reason.")
    cost_usd: Name | None = about("The field that holds what the answer cost, in US$.")
    seconds: Name | None = about("The field that holds how long it took.")
    input_tokens: Name | None = about("The field that holds its input tokens.")
    output_tokens: Name | None = about("The field that holds its output tokens.")
    reasoning_tokens: Name | None = about("The field that holds its reasoning tokens.")
