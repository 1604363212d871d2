"""Telling a list of case files from a list of short prompts."""

import os
from pathlib import Path
from typing import Any

from ..formats.read_rows import FORMATS, format_of


def first_file_name(rows: list[Any], folder: Path) -> int | None:
    """The first row that names a case file or a folder that exists, or else 0 if all read like case files' names."""
    for index, row in enumerate(rows):
        if _could_be_path(row) and os.path.exists(folder / os.path.expanduser(row.replace("\\", "/"))):
            return index
    return 0 if rows and all(_has_format(row) and len(row.split()) == 1 for row in rows) else None


def _has_format(row: Any) -> bool:
    return isinstance(row, str) and format_of(row) in FORMATS


def _could_be_path(row: Any) -> bool:
    return _has_format(row) or (isinstance(row, str) and row.endswith("/") and any(map(str.isalnum, row)))
