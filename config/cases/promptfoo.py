"""promptfoo's `__expected` columns, whose values may be assertions and not answers."""

import re
from collections.abc import Iterable
from typing import Any

from ...common.errors import FieldError, quoted

_COLUMN = re.compile(r"__expected\d*", re.IGNORECASE)
# These are no ordinary words, so they count even with no value after them.
_COMPOUNDS = (
    r"(?:i?contains|is|context|model-graded|perplexity|rouge|trace|tool-call)-[a-z0-9-]+"
    r"|(?:answer|conversation)-relevance|(?:llm|search)-rubric"
)
_BARE = r"is-(?:json|sql|xml|html|refusal|valid-[a-z-]+)|contains-(?:json|sql|xml|html)|(?:answer|context)-relevance"
_WORDS = (
    "i?contains|equals|starts-with|regex|similar|levenshtein|bleu|gleu|meteor|javascript|fn|eval|python|ruby|webhook|"
    "grade|g-eval|factuality|classifier|moderation|guardrails|pi|cost|latency|perplexity|finish-reason|word-count|"
    "select-best|max-score|skill-used|trajectory"
)
_ASSERTION = re.compile(rf"(?:not-)?(?:(?:{_WORDS}|{_COMPOUNDS})(?:\([\d.]+\)(?::|$)|:)|(?:{_BARE})$)|file://")


def assertion_columns(names: Iterable[str]) -> list[str]:
    return [name for name in names if _COLUMN.fullmatch(name)]


def refuse_assertions(row: dict[str, Any], columns: list[str]) -> None:
    """The first of the columns is the expected answer's. No grader would see the others."""
    for column in columns:
        for value in row[column] if isinstance(row[column], list) else [row[column]]:
            if isinstance(value, str) and (found := _ASSERTION.match(value.strip())):
                raise FieldError(
                    f"{quoted(column)} holds a promptfoo assertion, {quoted(found[0])}, and those are not run. "
                    "Leave only the expected answer there, and choose the check under `graders`."
                )
    if more := [column for column in columns[1:] if row[column] is not None and str(row[column]).strip()]:
        raise FieldError(
            f"{quoted(more[0])} holds a further promptfoo assertion, but a case has one expected answer. "
            f"Remove that column, or name the one to use: `cases: {{path: ..., expected: {columns[0]}}}`."
        )
