"""Splits a table that is too wide for a terminal or a sheet of paper, so that no figure is cut."""

from .blocks import Table

GAP = "  "
_NARROWEST_PROSE = 24


def evened(panels: list[dict[int, int]], table: Table) -> list[dict[int, int]]:
    """Moves figures down into the last panel, so that it is not left with one stray column."""
    if len(panels) > 1 and not table.prose:
        above, last = panels[-2:]
        while _span(last) + above[max(above)] + len(GAP) < _span(above):
            last.update([above.popitem()])
        panels[-1] = dict(sorted(last.items()))
    return panels


def _span(panel: dict[int, int]) -> int:
    return sum(panel.values()) + len(GAP) * len(panel)


def panels_of(table: Table, widths: list[int], width: int) -> list[dict[int, int]]:
    """Columns and their widths, in as many tables as it takes. Each one repeats the columns that name the row."""
    keys = dict(enumerate(widths[: table.keys]))
    while sum(keys.values()) > max(width // 2, 2 * len(keys)):
        widest = max(keys, key=keys.__getitem__)
        keys[widest] = min(keys[widest] - 1, width)
    whole = width - sum(keys.values()) - len(GAP) * len(keys)
    panels, room = [dict(keys)], whole
    for column in range(table.keys, len(widths)):
        least = min(widths[column], _NARROWEST_PROSE) if column in table.prose else widths[column]
        if least > room and len(panels[-1]) > len(keys):
            panels.append(dict(keys))
            room = whole
        panels[-1][column] = max(2, min(widths[column], room)) if widths[column] > 1 else 1
        room -= panels[-1][column] + len(GAP)
    return panels
