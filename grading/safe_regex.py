"""Users' regular expressions, matched under a limit so that no answer can make one run for ever."""

from functools import lru_cache
from typing import TYPE_CHECKING

from .base import CannotGrade

if TYPE_CHECKING:
    import regex

CPU_SECONDS = 3


@lru_cache(maxsize=1024)
def compiled(pattern: str, ignore_case: bool = False) -> "regex.Pattern[str]":
    """Raises ValueError, with a message that follows the name of what was compiled."""
    import regex

    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0, cache_pattern=False)
    except (regex.error, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(
            f"is not a valid regular expression ({error}). Put a backslash before a character that is meant literally"
        ) from None


def found(pattern: str, text: str, ignore_case: bool = False) -> bool:
    try:
        return compiled(pattern, ignore_case).search(text, timeout=CPU_SECONDS) is not None
    except TimeoutError:
        raise _too_slow(pattern) from None


def last_group(pattern: str, text: str) -> str | None:
    """Group 1 of the last match."""
    last = None
    try:
        for match in compiled(pattern).finditer(text, timeout=CPU_SECONDS):
            last = match
    except TimeoutError:
        raise _too_slow(pattern) from None
    return last.group(1) if last else None


def _too_slow(pattern: str) -> CannotGrade:
    return CannotGrade(
        f"the pattern {pattern[:80]!r} ran for over {CPU_SECONDS} s on this answer. "
        "Simplify its repeats, then run `gridledger regrade GRID`"
    )
