"""Users' regular expressions, compiled and matched under limits, so that none can fill memory or run for ever."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from .base import CannotGrade

if TYPE_CHECKING:
    import regex

CPU_SECONDS = 3
_SECONDS_ONCE_OVER_LIMIT = 0.1  # or a thousand such answers would hold the run up for an hour
_MEBIBYTES_TO_COMPILE = 256
_SURELY_SMALL = 100_000  # characters, with the repeats written out

_over_limit: set[str] = set()


@lru_cache(maxsize=1024)
def compiled(pattern: str, ignore_case: bool = False) -> "regex.Pattern[str]":
    """Raises ValueError, with a message that follows the name of what was compiled."""
    import regex

    if not _is_surely_small(pattern) and (excess := _excess(pattern, ignore_case)):
        raise ValueError(f"is too large to compile: it {excess}. Lower the counts of its repeats, and do not nest them")
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0, cache_pattern=False)
    except (regex.error, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(
            f"is not a valid regular expression ({error}). Put a backslash before a character that is meant literally"
        ) from None


def _is_surely_small(pattern: str) -> bool:
    """The compiler writes out the least number of each repeat. This supposes that all of them are nested."""
    size = len(pattern) << min(pattern.count("+"), pattern.count("("), 64)
    for count in re.findall(r"\{([^{},]*)", pattern):
        size *= int(re.sub(r"[^0-9]", "", count).lstrip("0")[:9] or 0) + 1
        if size > _SURELY_SMALL:
            break
    return size <= _SURELY_SMALL and not ("{" in pattern and "#" in pattern)  # a comment can split a count


@lru_cache(maxsize=1024)
def _excess(pattern: str, ignore_case: bool) -> str | None:
    from ..common.bounded_call import OverLimit, bounded_call

    try:
        return bounded_call(_MEBIBYTES_TO_COMPILE, _try_compiling, pattern, ignore_case)
    except OverLimit as error:
        return str(error)


def _try_compiling(pattern: str, ignore_case: bool) -> None:
    import regex

    with suppress(regex.error, ValueError, OverflowError, RecursionError):  # `compiled` reports these
        regex.compile(pattern, regex.IGNORECASE if ignore_case else 0, cache_pattern=False)


def found(pattern: str, text: str, ignore_case: bool = False) -> bool:
    with _limited(pattern) as seconds:
        return compiled(pattern, ignore_case).search(text, timeout=seconds) is not None


def last_group(pattern: str, text: str) -> str | None:
    """Group 1 of the last match."""
    with _limited(pattern) as seconds:
        last = deque(compiled(pattern).finditer(text, timeout=seconds), maxlen=1)
    return last[0][1] if last else None


@contextmanager
def _limited(pattern: str) -> Iterator[float]:
    seconds = _SECONDS_ONCE_OVER_LIMIT if pattern in _over_limit else CPU_SECONDS
    try:
        yield seconds
    except (TimeoutError, MemoryError) as error:
        _over_limit.add(pattern)
        what = "ran out of memory" if isinstance(error, MemoryError) else f"ran for over {seconds} s"
        fix = "Simplify its repeats, then run `gridledger regrade GRID`"
        raise CannotGrade(f"the pattern {pattern[:80]!r} {what} on this answer. {fix}") from None
