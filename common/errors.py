"""Errors that are shown to the user as a message, with no traceback."""

from dataclasses import dataclass

STOPPED_EARLY = 3  # the exit status of a run that can be resumed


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
