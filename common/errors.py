"""Errors that the user sees as a message, with no traceback, and the means to word them and show several at once."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

STOPPED_EARLY = 3  # the exit status of a run that can be resumed
_SHOWN = 20
_SHOWN_OF_A_KIND = 5


class GridledgerError(Exception):
    """Something the user can put right. The message says what and how."""

    exit_status = 2


@dataclass(frozen=True)
class Problem:
    """One fault in the user's input: where it is (`grid.yaml:7`), and what is wrong with the fix."""

    place: str
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class InputError(GridledgerError):
    """Bad input or set-up, found before anything was sent."""

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem("", each) if isinstance(each, str) else each for each in problems]
        super().__init__("\n".join(map(str, self.problems)))


class Problems:
    """Keeps the first few problems and counts the rest. One fault repeated on every row cannot hide the others."""

    def __init__(self) -> None:
        self.count = 0
        self._shown: list[Problem] = []
        self._repeats: dict[str, int] = {}

    def add(self, place: str, message: str) -> None:
        problem = Problem(place, message)
        if problem in self._shown:
            return
        self.count += 1
        if len(self._shown) < _SHOWN and self._repeats.get(message, 0) < _SHOWN_OF_A_KIND:
            self._repeats[message] = self._repeats.get(message, 0) + 1
            self._shown.append(problem)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """An InputError ends the block, and its problems join these."""
        try:
            yield
        except InputError as error:
            for problem in error.problems:
                self.add(problem.place, problem.message)

    def raise_if_any(self) -> None:
        if hidden := self.count - len(self._shown):
            raise InputError(*self._shown, f"... and {hidden:,} more") from None
        if self._shown:
            raise InputError(*self._shown) from None


def fault(place: str, message: str) -> InputError:
    return InputError(Problem(place, message))


def note(notes: list[str], text: str) -> None:
    """Record a guess once, however often its file is read."""
    if text not in notes:
        notes.append(text)


def fold(name: str) -> str:
    """A field's name without its case, spaces and punctuation: `Case ID`, `caseId` and `case_id` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def quoted(text: str) -> str:
    """The user's text, short and safe to print."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:60])
    return f"`{shown}...`" if len(text) > 60 else f"`{shown}`"


def listing(names: Iterable[str], most: int = 25) -> str:
    first = list(islice(names, most + 1))
    return ", ".join(map(quoted, first[:most])) + (", ..." if len(first) > most else "") if first else "none"


def suggestion(name: str, known: Iterable[str], cutoff: float = 0.6, quote: Callable[[str], str] = quoted) -> str:
    """` Did you mean ...?`, or nothing when no known name is near."""
    by_fold = {fold(each[:100]): each for each in known}
    near = difflib.get_close_matches(fold(name[:100]), by_fold, n=1, cutoff=cutoff)
    return f" Did you mean {quote(by_fold[near[0]])}?" if near else ""


class FieldError(Exception):
    """What is wrong with one row, and the fix. The reader adds the place."""
