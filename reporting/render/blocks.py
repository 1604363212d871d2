"""The parts of a document, which text.py, markdown.py and html.py each draw. Every string is plain text."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Self


class Shaded(str):
    """A cell that a page colours by a share from 0 to 1."""

    share: float | None

    def __new__(cls, text: str, share: float | None) -> Self:
        cell = super().__new__(cls, text)
        cell.share = share
        return cell


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    keys: int = 1  # how many leading columns name the row
    prose: Collection[int] = ()  # further columns that hold words, not figures
    note: str = ""
    is_detail: bool = False  # folded on a page, and elsewhere printed only on request

    def is_words(self, column: int) -> bool:
        return column < self.keys or column in self.prose


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str]]
    title: str = ""


@dataclass(frozen=True)
class Notes:
    """What a reader must not miss."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Passage:
    """Text whose lines and spaces are kept."""

    title: str
    text: str
    is_open: bool = False  # where a page would fold it


Block = Table | Facts | Notes | Passage | str


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)

    def without_detail(self) -> "Section":
        return Section(self.title, [each for each in self.blocks if not (isinstance(each, Table) and each.is_detail)])
