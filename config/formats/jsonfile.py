"""Reading JSON and JSON Lines strictly, a value at a time, with the line of each."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from ...common.errors import Problems, error_at, quoted
from ...common.exact_json import DuplicateKey, NotFinite, WrittenNumber, is_too_deep, strict_decoder
from ..limits import MAX_CASE_CHARS, MAX_NESTING, TOO_DEEP, TOO_LARGE
from .files import bounded_lines

_CHUNK = 2**16
_LONGEST_LIST_ROW = 2**20
_TOO_LARGE = f"{TOO_LARGE} If it holds all the cases, save them as a plain array or as JSON Lines."
_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff]")
_TOKEN = re.compile(r'"(?>(?:[^"\\]++|\\.)*)"|[{}\[\],\n]|[^\s"{}\[\],:]+')
_decoder = strict_decoder(WrittenNumber)


def _checked(value: Any, source: str) -> Any:
    is_flat = "[" not in source and source.rfind("{") <= 0  # searching is far quicker than counting
    if not is_flat and is_too_deep(value, MAX_NESTING, source):
        raise RecursionError  # as the decoder does, at a greater depth
    return value


def parse_json(text: str) -> Any:
    """One strict document. `explain` words what it raises."""
    return _checked(_decoder.decode(text), text)


def explain(error: ValueError | RecursionError, *, column: bool = True) -> str:
    if isinstance(error, json.JSONDecodeError):
        what = error.msg.removesuffix(" at").removesuffix(" starting").partition(" (")[0]
        where = f" at column {error.colno}" if column else ""
        return f"not valid JSON: {what[0].lower()}{what[1:]}{where}. {_likely_fix(error)}"
    if isinstance(error, DuplicateKey):
        return repeated_key(str(error))
    if isinstance(error, NotFinite):
        return f"{error} is not JSON. Write null, or put it in quotes."
    return TOO_DEEP if isinstance(error, RecursionError) else "a number has thousands of digits. Put it in quotes."


def repeated_key(key: str) -> str:
    return f"the key {quoted(key)} is repeated. Keep one."


def _likely_fix(error: json.JSONDecodeError) -> str:
    before, here = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 1]
    if here in ("#", "/"):
        return "Remove the comment."
    if "trailing comma" in error.msg or (before == "," and here in ("}", "]")):
        return "Remove the comma after the last item."
    if "control character" in error.msg:
        return "Close the quote, or write a line break in text as \\n and a tab as \\t."
    return "Double each backslash in text." if "escape" in error.msg else "Check its double quotes and commas."


def load_json(text: str, name: str, problems: Problems) -> tuple[Any, dict[tuple[str | int, ...], int]]:
    """The document, and the line of each key and item."""
    try:
        value = _checked(json.loads(text, parse_float=WrittenNumber, parse_constant=str), text)
    except (ValueError, RecursionError) as error:
        raise error_at(f"{name}:{getattr(error, 'lineno', 1)}", explain(error)) from None
    lines: dict[tuple[str | int, ...], int] = {}
    for path, line in _key_lines(text):
        if path in lines and isinstance(path[-1], str):
            problems.add(f"{name}:{line}", repeated_key(path[-1]))
        lines[path] = line
    return value, lines


def _key_lines(text: str) -> Iterator[tuple[tuple[str | int, ...], int]]:
    path: list[str | int] = []
    line, starts_member = 1, False
    for token in _TOKEN.findall(text):
        if token == "\n":
            line += 1
            continue
        if starts_member and token not in "]}":
            last = path[-1]
            path[-1] = last + 1 if isinstance(last, int) else json.loads(token)
            yield tuple(path), line
        starts_member = token in "{[,"
        if token in "{[":
            path.append("" if token == "{" else -1)
        elif token in "]}":
            path.pop()


def json_items(file: TextIO, name: str, problems: Problems) -> Iterator[tuple[int, Any, bool]]:
    """(line, value, whether it is the whole file) for each row. The content tells the layout, not the extension."""
    by_line = _is_one_value_a_line(file)
    file.seek(0)
    if not by_line:
        yield from _Stream(file, name).items()
        return
    for number, line in enumerate(bounded_lines(file, name), 1):
        if not line.isspace():
            try:
                yield number, parse_json(line.lstrip("\ufeff")), False
            except (ValueError, RecursionError) as error:
                problems.add(f"{name}:{number}", explain(error))


def _is_one_value_a_line(file: TextIO) -> bool:
    # An array is often one endless line, of which a little is enough.
    longest = _LONGEST_LIST_ROW if file.read(100).lstrip().startswith("[") else MAX_CASE_CHARS
    file.seek(0)
    lines = (line.strip() for line in iter(lambda: file.readline(longest), "") if not line.isspace())
    first, second = next(lines, ""), next(lines, "")
    if first.startswith("["):
        return first.endswith("]") and second.startswith("[")
    if second.startswith("{"):
        return not first.endswith(("[", ":", ","))
    return bool(second) and first.endswith("}") and not second.startswith((",", "}", "]"))


class _Stream:
    """An array, or values one after another, read through a buffer that holds little more than one of them."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name = file, name
        self._text, self._at, self._line = "", 0, 1

    def items(self) -> Iterator[tuple[int, Any, bool]]:
        first = True
        while start := self._peek():
            if start == "[":
                yield from self._array()
            else:
                line, value = self._line, self._value()
                if self._peek() == ",":
                    self._at += 1
                yield line, value, first and not self._peek()
            first = False

    def _array(self) -> Iterator[tuple[int, Any, bool]]:
        self._at += 1
        while self._peek() != "]":
            yield self._line, self._value(), False
            if self._peek() == ",":
                self._at += 1
            elif self._peek() != "]":
                message = "not valid JSON: expected `,` or `]`. Add the comma, or see whether the file was cut short."
                raise error_at(f"{self._name}:{self._line}", message)
        self._at += 1

    def _read_more(self) -> bool:
        more = self._file.read(max(_CHUNK, len(self._text) - self._at))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _peek(self) -> str:
        while True:
            found = _NOT_SPACE.search(self._text, self._at)
            self._advance(found.start() if found else len(self._text))
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, end = _decoder.raw_decode(self._text, self._at)
                _checked(value, self._text[self._at : end])
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if cut_short and len(self._text) - self._at > MAX_CASE_CHARS:
                    raise error_at(f"{self._name}:{self._line}", _TOO_LARGE) from None
                if cut_short and self._read_more():
                    continue
                self._advance(error.pos)
                # The buffer may start in the middle of a line.
                raise error_at(f"{self._name}:{self._line}", explain(error, column=error.lineno > 1)) from None
            except (ValueError, RecursionError) as error:
                raise error_at(f"{self._name}:{self._line}", explain(error)) from None
            if end - self._at > MAX_CASE_CHARS:
                raise error_at(f"{self._name}:{self._line}", _TOO_LARGE)
            self._advance(end)
            return value
