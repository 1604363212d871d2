"""The `json` grader."""

from typing import Any

from ...config.case import Case
from ..base import Grader, InvalidAnswer, OptionError, flag, right_or_wrong
from ..strictjson import canonical, fence_option, is_text_list, read_answer, read_expected
from ..types import Answer, Grade

# The reasons that show an answer to lack the form. The others are limits of ours, or say that there is no answer.
WRONG_FORMS = (
    *("not JSON", "text after the JSON", "duplicate key", "NaN or Infinity"),
    *("in a code fence", "not in one json fence", "does not fit the schema"),
)
_ABSENT = object()


class Json(Grader):
    def __init__(
        self, fence: str = "none", schema: str | None = None, fields: list[str] | None = None, unordered: bool = False
    ) -> None:
        self.fence = fence_option(fence)
        self.unordered = flag("unordered", unordered)
        if fields is not None and not is_text_list(fields):
            raise OptionError("fields", "must be a list of keys, such as [status, customer.name]")
        self.fields = fields
        self.schema = None
        if schema is not None:
            from .json_schema import Schema  # jsonschema is slow to import

            self.schema = Schema(schema)

    def check_case(self, case: Case) -> str | None:
        if self.fields == []:
            return None
        if problem := super().check_case(case):
            return f"{problem}. To check only that the answer is JSON, set `fields: []`"
        try:
            expected = read_expected(case.expected)
        except InvalidAnswer as error:
            return f"its expected answer is not one JSON document ({error}). Correct it, or use `type: exact` for text"
        for path in self.fields or ():
            if _field(expected, path) is _ABSENT:
                return f"its expected answer has no `{path}`. Add it, or take it out of the grader's `fields`"
        return None

    def grade(self, case: Case, answer: Answer) -> Grade:
        got = read_answer(answer.text, self.fence)
        if self.schema and not self.schema.allows(got):
            raise InvalidAnswer("does not fit the schema")
        if self.fields == []:
            return Grade(1.0)
        expected = read_expected(case.expected)
        if self.fields is None:
            return right_or_wrong(self._equal(got, expected))
        right = {path: int(self._equal(_field(got, path), _field(expected, path))) for path in self.fields}
        return right_or_wrong(all(right.values()), metrics=right)

    def _equal(self, got: Any, expected: Any) -> bool:
        return canonical(got, self.unordered) == canonical(expected, self.unordered)


def _field(value: Any, path: str) -> Any:
    """The value at a key, or at a dotted path of keys."""
    if not isinstance(value, dict):
        return _ABSENT
    if path in value:
        return value[path]
    key, dot, rest = path.partition(".")
    return _field(value.get(key), rest) if dot else _ABSENT
