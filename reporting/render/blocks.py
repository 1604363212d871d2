"""The parts of a document, which terminal.py, markdown.py and html.py each draw. Every string is plain text."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ...common.commands import Commands
from .number_text import listed

# The monitor's jobs that pass these filters (see monitor/job_sets.py). `page` names another page, `run` another run.
Link = Mapping[str, str]
GAP = 2  # between columns
_NARROWEST_PROSE = 24
_MOST_LINKED = 200


class Shaded(str):
    """A cell that a page colours by a share from 0 to 1."""

    share: float | None

    def __new__(cls, text: str, share: float | None) -> Self:
        cell = super().__new__(cls, text)
        cell.share = share
        return cell


class Linked(str):
    """Text in parts. On a page each keeps its own direction, and one with a link leads there, within its row's link."""

    parts: Sequence[tuple[str, Link | None]]

    def __new__(cls, *parts: str | tuple[str, Link | None], text: str | None = None) -> Self:
        """`text` is for the other formats, if they say it otherwise."""
        flat = [each for part in parts for each in _parts_of(part)]
        cell = super().__new__(cls, "".join(words for words, _ in flat) if text is None else text)
        cell.parts = flat
        return cell


def _parts_of(part: str | tuple[str, Link | None]) -> Sequence[tuple[str, Link | None]]:
    return part.parts if isinstance(part, Linked) else [(part, None)] if isinstance(part, str) else [part]


def linked_list(items: Iterable[tuple[str, Link]], rest: Link, most: int) -> Linked:
    """Other formats name the first `most`. A page names many more, and `rest` leads to all."""
    items = list(items)
    parts = [part for item in items[:_MOST_LINKED] for part in (", ", item)][1:]
    if more := len(items[_MOST_LINKED:]):
        parts += [", ", (f"and {more:,} more", rest)]
    return Linked(*parts, text=listed((words for words, _ in items), most))


@dataclass(frozen=True)
class RowsFrom:
    """A table's rows, made afresh each time that they are read."""

    items: Iterable[Any]
    cells: Callable[[Any], Sequence[str]]

    def __iter__(self) -> Iterator[Sequence[str]]:
        return map(self.cells, self.items)


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]] | RowsFrom
    keys: int = 1  # how many leading columns name the row
    prose: Collection[int] = ()  # further columns that hold words, not figures
    note: str = ""
    is_detail: bool = False  # folded on a page, and elsewhere printed only on request
    is_ranked: bool = False  # a page numbers its rows, as its charts do
    row_links: Sequence[Link | None] = ()  # a figure leads to what its row's and its column's links say together
    column_links: Sequence[Link | None] = ()
    cell_links: Mapping[tuple[int, int], Link] = field(default_factory=dict)  # by row and column, in their place

    def row_link(self, row: int) -> Link | None:
        return self.row_links[row] if row < len(self.row_links) else None

    def link(self, row: int, column: int) -> Link | None:
        if (row, column) in self.cell_links:
            return self.cell_links[row, column]
        across = self.column_links[column] if column < len(self.column_links) else {}
        down = self.row_link(row)
        return None if down is None or across is None else {**down, **across}

    def is_words(self, column: int) -> bool:
        return column < self.keys or column in self.prose

    def panels(self, widths: list[int], width: int) -> list[dict[int, int]]:
        """Columns and their widths, in as many parts as fit `width`. Each repeats the columns that name the row."""
        keys = dict(enumerate(widths[: self.keys]))
        while sum(keys.values()) > max(width // 2, 2 * len(keys)):
            widest = max(keys, key=keys.__getitem__)
            keys[widest] = min(keys[widest] - 1, width)
        whole = width - sum(keys.values()) - GAP * len(keys)
        panels, room = [dict(keys)], whole
        for column in range(self.keys, len(widths)):
            least = min(widths[column], _NARROWEST_PROSE) if column in self.prose else widths[column]
            if least > room and len(panels[-1]) > len(keys):
                panels.append(dict(keys))
                room = whole
            panels[-1][column] = max(2, min(widths[column], room)) if widths[column] > 1 else 1
            room -= panels[-1][column] + GAP
        return panels


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str]]
    title: str = ""


@dataclass(frozen=True)
class Notes:
    """What a reader must not miss."""

    lines: Sequence[str]
    links: Sequence[Link | None] = ()  # to the jobs that each line counts


@dataclass(frozen=True)
class Folded:
    """Blocks that a page shows on request, and that other formats leave out."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Passage:
    """Text whose lines and spaces are kept."""

    title: str
    text: str
    is_open: bool = False  # where a page would fold it
    images: tuple[str, ...] = ()  # their hashes


Block = Table | Facts | Notes | Passage | Folded | str


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)
    view: str | None = None  # of its links

    def without_detail(self) -> "Section":
        return replace(self, blocks=[each for each in self.blocks if not (isinstance(each, Table) and each.is_detail)])


def with_commands(sections: Iterable[Section], commands: Commands) -> list[Section]:
    """With the commands that they suggest made whole. What a model said is left as it is."""

    def filled(block: Block) -> Block:
        if isinstance(block, Notes):
            return replace(block, lines=[*map(commands.filled, block.lines)])
        if isinstance(block, Table):
            return replace(block, note=commands.filled(block.note))
        if isinstance(block, Facts):
            pairs = [(name, commands.filled(text) if name == "Error" else text) for name, text in block.pairs]
            return replace(block, pairs=pairs)
        return block

    return [replace(section, blocks=[*map(filled, section.blocks)]) for section in sections]
