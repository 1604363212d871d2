"""What the readers of a grid's sections share: its settings, its problems so far, and the files that it names."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ...common.errors import FieldError, Problems, error_at, quoted, suggestion
from ..formats.downloads import fetch, is_address
from ..formats.files import read_text, shown_path
from ..formats.jsonfile import explain, parse_json
from ..formats.yamlfile import KeyPath, load_yaml
from ..keys_in_input import Keys
from ..limits import MAX_CASE_CHARS, mebibytes
from .document import Document, check_shape, explain_errors
from .value_types import as_setting

S = TypeVar("S", bound=BaseModel)


class Loading:
    def __init__(self, document: Document, env: Mapping[str, str], notes: list[str], problems: Problems) -> None:
        self.document, self.env, self.notes, self.problems = document, env, notes, problems
        self.settings, self.invalid = check_shape(document, problems)
        self.folder = document.path.parent if document.path else Path.cwd()
        self.place = document.place
        self.base = "the grid file" if document.path else "the working folder"
        self._texts: dict[Path, str] = {}
        self._schemas: dict[Path, dict[str, Any]] = {}
        self._nested_chars = 0

    def add(self, path: KeyPath, message: str) -> None:
        self.problems.add(self.place(*path), message)

    def section(self, kind: type[S], value: Any, path: KeyPath) -> S | None:
        """For a part whose shape depends on what stands beside it, such as a grader's type or an axis's name."""
        try:
            return kind.model_validate(value)
        except ValidationError as error:
            explain_errors(self.document, error.errors(include_url=False), path, self.problems)
            return None

    def variables(self, section: Any, path: KeyPath) -> dict[str, Any]:
        written = (section and section.vars) or {}
        return {name: self.variable(value, (*path, "vars", name)) for name, value in written.items()}

    def find(self, written: str, path: KeyPath) -> Path | None:
        if written in self.document.bundled:
            return self.document.bundled[written]
        # As it stands, as Windows writes it, and as a locale that is not UTF-8 sees the name.
        for spelling in (written, written.replace("\\", "/"), os.fsdecode(written.encode(errors="replace"))):
            file = self.folder / os.path.expanduser(spelling)
            if os.path.exists(file):
                return file
        try:
            near = suggestion(file.name, os.listdir(file.parent))
        except (OSError, ValueError):
            near = ""
        self.add(path, f"there is no file {quoted(written)}.{near} Paths are relative to {self.base}.")
        return None

    def text_of(self, file: Path | None) -> str | None:
        if file and file not in self._texts:
            with self.problems.collecting():
                self._texts[file] = read_text(file, self.notes)
        return self._texts.get(file) if file else None

    def variable(self, value: Any, path: KeyPath, depth: int = 0) -> Any:
        """A `vars` entry as a case file would give it, with each `{file: path}` as that file's text."""
        depth = depth or len(path)
        if isinstance(value, list):
            return [self.variable(item, (*path, index), depth) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return str(value) if isinstance(value, str) else value
        if value.keys() == {"file", "sha256"} and is_address(value["file"]):
            return self._fetched_text(value["file"], value["sha256"], path)
        is_nested = len(path) > depth
        if value.keys() != {"file"} or (is_nested and not isinstance(value["file"], str)):
            return {key: self.variable(item, (*path, key), depth) for key, item in value.items()}
        if self._nested_chars > MAX_CASE_CHARS:
            return None  # refused already
        text = self.text_of(self.find(str(value["file"]), path))
        if text and is_nested:
            self._nested_chars += len(text)
            if self._nested_chars > MAX_CASE_CHARS:
                limit = mebibytes(MAX_CASE_CHARS)
                self.add(path, f"the files nested in `vars` are over the limit of {limit} in all. Name fewer.")
        return text

    def _fetched_text(self, address: str, sha256: Any, path: KeyPath) -> Any:
        """For the address of a folder, each file's text by its stem."""
        with self.problems.collecting():
            files = fetch(address, sha256, self.env, self.place(*path), self.notes)
            texts = {file.stem: self.text_of(file) for file in files}
            return texts if isinstance(sha256, dict) else texts.popitem()[1]
        return None

    def json_schema(self, value: dict[str, Any], path: KeyPath) -> dict[str, Any] | None:
        """The schema that `{file: path}` stands for."""
        file = self._schema_file(value, path)
        if file and file not in self._schemas and (text := self.text_of(file)) is not None:
            with self.problems.collecting():
                self._schemas[file] = self._parsed(text, file)
        return self._schemas.get(file) if file else None

    def grader_schema(self, value: Any, path: KeyPath) -> Any:
        """`{file: path}` as the path that the grader takes. It is read here too, for the checks on stored files."""
        if isinstance(value, dict) and "file" in value:
            file = self._schema_file(value, path)
            self.text_of(file)
            return str(file)
        if isinstance(value, str) and os.path.isfile(self.folder / value):
            self.text_of(self.folder / value)
        return value

    def refuse_keys(self, keys: Keys) -> None:
        """A key pasted anywhere, even in a comment, would be stored with the grid or its prompts."""
        with self.problems.collecting():
            keys.check_file(self.document.name, self.document.source)
        for file, text in self._texts.items():
            try:
                with self.problems.collecting():
                    keys.check_file(shown_path(file), text)
                    keys.check_row(self._schemas.get(file))  # an escape may hide it in the text
            except FieldError as error:
                self.problems.add(shown_path(file), str(error))

    def _schema_file(self, value: dict[str, Any], path: KeyPath) -> Path | None:
        if len(value) == 1 and isinstance(value["file"], str):
            return self.find(value["file"], path)
        self.add(path, "`file` takes a path and stands alone, as in `{file: schema.json}`. Put the rest in that file.")
        return None

    def _parsed(self, text: str, file: Path) -> dict[str, Any]:
        name, is_yaml = shown_path(file), file.suffix.lower() in (".yaml", ".yml")
        try:
            schema = load_yaml(text, name, self.problems)[0] if is_yaml else parse_json(text)
        except (ValueError, RecursionError) as error:
            raise error_at(f"{name}:{getattr(error, 'lineno', 1)}", explain(error)) from None
        if not isinstance(schema, dict):
            raise error_at(f"{name}:1", 'a schema is a mapping. Write one, such as {"type": "object"}.')
        try:
            return as_setting(schema)
        except ValueError as error:
            raise error_at(name, f"the schema {error}.") from None
