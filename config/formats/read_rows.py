"""One way to read rows, whatever the file's format."""

import os
import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...common.errors import Problems, error_at, note, quoted
from .bounded_rows import bounded_rows
from .csvfile import csv_rows
from .files import open_text, open_unpacked, shown_path
from .header import Layout, Row
from .jsonfile import json_items
from .yamlfile import yaml_items

_JSON = (".json", ".jsonl", ".ndjson")
_YAML = (".yaml", ".yml")
_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_WORKBOOKS = (".xlsx", ".xlsm")
_ROW_LISTS = ("cases", "examples", "tests")

TABLES = (*_DELIMITED, *_WORKBOOKS)
FORMATS = (*TABLES, *_JSON, *_YAML, ".parquet")
LAYOUT_FORMATS = {
    "encoding": (*_DELIMITED, *_JSON, *_YAML),
    "delimiter": _DELIMITED,
    "header_row": TABLES,
    "sheet": _WORKBOOKS,
}
NOT_A_ROW = 'a row must be a mapping of fields, such as {"input": "...", "expected": "..."}.'


def read_rows(path: Path, layout: Layout, notes: list[str], problems: Problems) -> Iterator[Row]:
    """Stream a file's rows. Bad rows, and an error that ends the reading, go to `problems`."""
    try:
        with problems.collecting():
            yield from _read(path, layout, notes, problems)
    except OSError as error:
        problems.add(shown_path(path), f"cannot be read: {error.strerror or error}.")


def as_row(value: Any) -> dict[str, Any] | None:
    """A mapping is a row; bare text or a bare list of messages is a row's input."""
    if isinstance(value, dict):
        return value
    if isinstance(value, str) or (value and isinstance(value, list) and _is_message(value[0])):
        return {"input": value}
    return None


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and "content" in value


def format_of(file_name: str) -> str:
    """The extension that names the format, under any `.gz`."""
    return os.path.splitext(file_name.lower().removesuffix(".gz"))[1]


def is_case_file(name: str) -> bool:
    """Among those of a folder, where a text file is more likely a prompt or a licence."""
    return format_of(name) in FORMATS and format_of(name) != ".txt"


def _read(path: Path, layout: Layout, notes: list[str], problems: Problems) -> Iterator[Row]:
    name, suffix = shown_path(path), format_of(path.name)
    if suffix not in FORMATS:
        formats = ".csv, .tsv, .json, .jsonl, .yaml, .xlsx or .parquet, with or without .gz after it"
        raise error_at(name, f"the extension names no format that can be read. Save the file as {formats}.")
    if layout.columns and suffix not in TABLES:
        raise error_at(name, "`columns` is for CSV, TSV and xlsx, and this format names its own fields. Remove it.")
    if suffix in _WORKBOOKS or suffix == ".parquet":
        module, extra = ("openpyxl", "xlsx") if suffix in _WORKBOOKS else ("pyarrow", "parquet")
        if find_spec(module) is None:
            message = f"reading .{extra} needs an extra: pip install 'gridledger[{extra}]'. Or save the rows as CSV."
            raise error_at(name, message)
        yield from bounded_rows(path, name, suffix in _WORKBOOKS, layout, notes, problems)
        return
    with open_unpacked(path, name) as data, open_text(data, name, notes, layout.encoding) as file:
        if re.fullmatch(r"```\w*\s*", file.readline(100)):
            raise error_at(f"{name}:1", "the file starts with a Markdown fence. Remove the ``` lines around the rows.")
        file.seek(0)
        if suffix in _DELIMITED:
            yield from csv_rows(file, name, "\t,;|" if suffix in (".tsv", ".tab") else ",;\t|", layout, notes, problems)
            return
        for line, value, is_whole_file in (json_items if suffix in _JSON else yaml_items)(file, name, problems):
            for item in _unwrapped(value, name, layout, notes) if is_whole_file else [value]:
                if (row := as_row(item)) is None:
                    problems.add(f"{name}:{line}", NOT_A_ROW)
                else:
                    yield line, row


def _unwrapped(document: Any, name: str, layout: Layout, notes: list[str]) -> list[Any]:
    """The rows of a file like {"version": 1, "cases": [...]}; else the document is the one row."""
    if not isinstance(document, dict):
        return [None]  # a file of prose is not one case
    named, customary = layout.familiarity(list(document))
    lists = [
        key
        for key, value in document.items()
        if value and isinstance(value, list) and isinstance(value[0], dict) and not _is_message(value[0])
    ]
    if len(lists) != 1 or named or (customary and lists[0] not in _ROW_LISTS):
        return [document]
    note(notes, f"{name}: the rows were taken from its {quoted(lists[0])} list.")
    return document[lists[0]]
