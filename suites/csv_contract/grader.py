"""CSV Contract Integrity's score: 1 when the error, the issues and the candidate all mean what the key's do.

If an edit changes any score, raise `RULES` in grading/registry.py.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ...grading.base import InvalidAnswer
from ...grading.strictjson import has_keys, is_text_list
from ...grading.types import Grade
from ..base import SuiteGrader, first_of
from .table import INTEGER, MAX_BYTES, NEW, Fatal, read_tables


@dataclass(frozen=True)
class _Candidate:
    """What a candidate means, whatever its column order, quoting and line ends. A null one has no headers."""

    headers: frozenset[str] = frozenset()
    rows: tuple[frozenset[tuple[str, str]], ...] = ()


class CsvContract(SuiteGrader):
    metrics = ("unexpected_rows", "missing_rows")

    def __init__(self, fence: str = "none") -> None:
        super().__init__(fence)

    def check_key(self, key: Any) -> None:
        if not _has_shape(key):
            raise InvalidAnswer("wrong shape")
        if _candidate(key) is None:
            raise InvalidAnswer("malformed CSV")

    def compare(self, got: Any, key: Any) -> Grade:
        emitted, wanted, metrics = _candidate(got), _candidate(key), dict.fromkeys(self.metrics)
        if emitted and wanted:
            rows, right_rows = Counter(emitted.rows), Counter(wanted.rows)
            metrics = self.measured((rows - right_rows).total(), (right_rows - rows).total())
        if not _has_shape(got):
            return Grade(0, valid=False, reason="wrong shape", metrics=metrics)
        problems = {
            "malformed CSV": emitted is None,
            "wrong error": got["error"] != key["error"],
            "wrong candidate": emitted != wanted,
            "wrong issues": _issues(got) != _issues(key),
        }
        return Grade(float(not any(problems.values())), reason=first_of(problems), metrics=metrics)


def _has_shape(answer: Any) -> bool:
    return (
        has_keys(answer, "candidate_csv", "issues", "error")
        and all(isinstance(answer[name], str | None) for name in ("candidate_csv", "error"))
        and isinstance(answer["issues"], list)
        and all(map(_is_issue, answer["issues"]))
        and len(_issues(answer)) == len(answer["issues"])
    )


def _is_issue(issue: Any) -> bool:
    return (
        has_keys(issue, "source", "record", "codes")
        and issue["source"] in ("export", "counts")
        and type(issue["record"]) is int
        and issue["record"] >= 2
        and is_text_list(issue["codes"])
        and 0 < len(issue["codes"]) == len(set(issue["codes"]))
    )


def _issues(answer: dict[str, Any]) -> dict[tuple[str, int], set[str]]:
    return {(issue["source"], issue["record"]): set(issue["codes"]) for issue in answer["issues"]}


def _candidate(answer: Any) -> _Candidate | None:
    """None when it cannot be read."""
    if not isinstance(answer, dict) or "candidate_csv" not in answer:
        return None
    text = answer["candidate_csv"]
    if text is None:
        return _Candidate()
    try:
        if not isinstance(text, str) or len(text.encode()) > MAX_BYTES:
            return None
        (table,) = read_tables(text)
    except (Fatal, UnicodeEncodeError):
        return None
    rows = (row | {NEW: _shortest(row[NEW])} if NEW in row else row for row in table.rows)
    return _Candidate(frozenset(table.headers), tuple(frozenset(row.items()) for row in rows))


def _shortest(count: str) -> str:
    """One spelling for equal integers. int() would refuse a very long one."""
    if not INTEGER.fullmatch(count):
        return count
    digits = count.lstrip("+-").lstrip("0")
    return ("-" if count[0] == "-" else "") + digits if digits else "0"
