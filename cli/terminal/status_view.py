"""A run's status, laid out for a terminal. Lines are padded here: a Rich table costs too much to redraw."""

import io
import sys
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...common.display_text import counted, printable
from ...common.usd import dollars
from ...reporting.render.number_text import score
from ...reporting.status import status_text
from ...reporting.status.snapshot import ModelStatus, Status
from ...result_types import Overview

STATE_STYLES = {"running": "cyan", "draining": "yellow", "stopped": "yellow", "complete": "green"}
_TONES = {"bad": "red", "wait": "yellow", "plain": "dim"}
_BAR_STYLES = {"done": "green", "grading": "green", "parked": "red", "waiting": "yellow", "running": "cyan"}
_HEADINGS: tuple[str, ...] = ("done", "open", "/min", "429s", "score", "US$")
_DROPPED_WHEN_NARROW = ("429s", "/min", "open", "score", "done")
_URGENCY = ("parked", "waiting", "running", "draining", "grading", "stopped", "done", "retired")
_WIDEST = 110
_SHORTEST_NAME = 14
_LONGEST_NOTE = 400

_IS_UNICODE = (getattr(sys.stderr, "encoding", None) or "").lower().startswith("utf")
# Each part of a bar has a mark of its own, so that it reads without colour.
_FULL, _EMPTY, _KNOWN, _HELD, _UNRESOLVED, _LEFT, _CUT = "━─█▓▒░…" if _IS_UNICODE else "=.#+?.~"
_BETWEEN = " · " if _IS_UNICODE else "; "


def frame(found: Status, columns: int, rows: int) -> str:
    """With escape codes, and never taller or wider than the terminal."""
    console = _canvas(columns)
    with console.capture() as captured:
        console.print(render_status(found, columns, rows - 1), no_wrap=True, overflow="crop")
    return captured.get()


@lru_cache(maxsize=2)
def _canvas(columns: int) -> Console:
    return Console(file=io.StringIO(), width=columns, height=25, force_terminal=True, highlight=False)


def render_status(found: Status, columns: int, rows: int = sys.maxsize) -> Text:
    width = max(20, min(columns, _WIDEST))
    top = _heading(found, width)
    batches = [[Text(printable(status_text.batch_line(each)), "dim")] for each in found["batches"]]
    bottom = [*_as_many_as_fit(batches, max(3, rows // 6), "batch line"), Text(), *_money(found, width)]
    warnings = [_wrapped(Text(printable(f"! {each['message']}"), "yellow"), width, 0, 2) for each in found["warnings"]]
    bottom += _as_many_as_fit(warnings, max(3, rows // 4), "warning")
    table = _Table(status_text.lanes(found), width)
    room = max(2, rows - len(top) - len(bottom) - 1)
    lines = [*top, table.heading(), *table.lines(room), *bottom][: max(1, rows)]
    for line in lines:
        line.truncate(columns, overflow="crop")
    return Text("\n").join(lines)


def _heading(found: Status, width: int) -> list[Text]:
    style = STATE_STYLES.get(found["state"], "")
    title = Text.assemble((printable(found["run"]), "bold"), "  ", (printable(status_text.state_of(found)), style))
    if found["simulated"]:
        title.append("  simulated", "magenta")
    ended, wanted = status_text.jobs_done(found)
    count = f"  {ended:,}/{wanted:,} jobs  {100 * ended // wanted if wanted else 100}%"
    bar = _bar(ended, wanted, width - len(count), style)
    bar.append(count)
    return [*_spread(title, _BETWEEN.join(status_text.timing(found)), width), bar, Text()]


def _bar(done: int, total: int, width: int, style: str) -> Text:
    full = width * done // total if total else width
    return Text.assemble((_FULL * full, style), (_EMPTY * (width - full), "dim"))


def _money(found: Status, width: int) -> list[Text]:
    cost = found["cost"]
    label = f"Budget US$ {dollars(cost['budget_usd'])}  "
    parts = (("known", _KNOWN, "green"), ("unresolved", _UNRESOLVED, "red"), ("held", _HELD, "yellow"))
    amounts = [Decimal(cost[f"{line}_usd"]) for line, _, _ in parts]
    scale, cells, drawn = max(Decimal(cost["budget_usd"]), sum(amounts)), width - len(label), 0
    bar, legend = Text(label), Text()
    for amount, (line, mark, style) in zip(amounts, parts, strict=True):
        length = min(cells - drawn, max(1, round(cells * amount / scale))) if amount else 0
        drawn += length
        bar.append(mark * length, style)
        legend.append(mark, style).append(f" {line} {dollars(cost[f'{line}_usd'])}  ")
    bar.append(_LEFT * (cells - drawn), "dim")
    legend.append(_LEFT, "dim").append(f" left {dollars(cost['left_usd'])}")
    rejected = f"turned away {dollars(cost['rejected_usd'])} (likely free)"
    facts = _BETWEEN.join(filter(None, [status_text.projection(found), rejected, status_text.live_processes(found)]))
    return [bar, *_wrapped(legend, width), *_wrapped(Text(facts[0].upper() + facts[1:]), width)]


class _Table:
    def __init__(self, models: list[ModelStatus], width: int) -> None:
        self._models, self._width = models, width
        self._cells = [dict(zip(_HEADINGS, _figures(model), strict=True)) for model in models]
        # Room to spare, so that the columns stay put while the figures grow.
        least = {"done": max(2 * len(f"{model['wanted']:,}") + 1 for model in models), "/min": 5, "open": 5, "US$": 7}
        self._widths = {
            name: max(len(name), least.get(name, 0), *(len(row[name]) for row in self._cells)) for name in _HEADINGS
        }
        for name in _DROPPED_WHEN_NARROW:
            if self._spare() < _SHORTEST_NAME:
                del self._widths[name]
        longest = max(len("model"), *(cell_len(printable(model["name"])) for model in models))
        self._name_width = max(1, min(longest, self._spare()))
        self._bar_width = self._spare() - self._name_width - 2

    def _spare(self) -> int:
        return self._width - sum(width + 2 for width in self._widths.values())

    def heading(self) -> Text:
        figures = "".join(name.rjust(width + 2) for name, width in self._widths.items())
        return Text("model".ljust(self._spare()) + figures, "bold")

    def lines(self, room: int) -> list[Text]:
        """Short of room, notes go first and then rows, and the models that need attention keep theirs longest."""
        by_urgency = sorted(range(len(self._models)), key=lambda index: _URGENCY.index(self._models[index]["state"]))
        blocks = {index: self._block(self._models[index], self._cells[index]) for index in by_urgency[:room]}
        spare = room - len(self._models)
        if sum(len(block) - 1 for block in blocks.values()) > spare:
            for index, block in blocks.items():
                del block[2 if spare > 0 or self._models[index]["state"] in ("parked", "waiting") else 1 :]
                spare -= len(block) - 1
            if spare < 0:
                return _as_many_as_fit([blocks.get(index, [Text()]) for index in by_urgency], room, "model")
        return [line for index in sorted(blocks) for line in blocks[index]]

    def _block(self, model: ModelStatus, cells: dict[str, str]) -> list[Text]:
        row = Text(fitted(printable(model["name"]), self._name_width))
        if self._bar_width >= 4:
            style = _BAR_STYLES.get(model["state"], "")
            row.append("  ").append_text(_bar(model["ended"], status_text.to_end(model), self._bar_width, style))
        row.pad_right(self._spare() - row.cell_len)
        for name, width in self._widths.items():
            row.append(cells[name].rjust(width + 2), "yellow" if name == "429s" and model["rate_limited"] else "")
        notes = [Text(printable(note.text[:_LONGEST_NOTE]), _TONES[note.tone]) for note in status_text.notes(model)]
        return [row, *(_wrapped(Text(_BETWEEN).join(notes), self._width, 2, 2) if notes else [])]


def _figures(model: ModelStatus) -> list[str]:
    return [
        f"{model['ended']:,}/{status_text.to_end(model):,}",
        status_text.open_calls(model),
        status_text.per_minute(model["calls_per_minute"]),
        f"{model['rate_limited']:,}",
        score(model["running_score"]),
        dollars(model["known_usd"]),
    ]


def fitted(name: str, width: int) -> str:
    """Cut in the middle: models' names often differ only at their ends."""
    if cell_len(name) <= width:
        return set_cell_size(name, width)
    end = set_cell_size(name[::-1], (width - 1) * 2 // 3)[::-1]
    return set_cell_size(set_cell_size(name, width - 1 - cell_len(end)) + _CUT + end, width)


def _as_many_as_fit(blocks: list[list[Text]], room: int, noun: str) -> list[Text]:
    if sum(map(len, blocks)) <= room:
        return [line for block in blocks for line in block]
    lines: list[Text] = []
    left_out = len(blocks)
    for block in blocks:
        if len(lines) + len(block) >= room:
            break
        lines += block
        left_out -= 1
    return [*lines, Text(f"{counted(left_out, f'more {noun}')}: see `gridledger status`", "dim")]


def _spread(left: Text, right: str, width: int) -> list[Text]:
    gap = width - left.cell_len - len(right)
    if right and gap >= 2:
        return [Text.assemble(left, " " * gap, right)]
    return [*_wrapped(left, width), *(_wrapped(Text(right), width) if right else [])]


def _wrapped(text: Text, width: int, first_indent: int = 0, indent: int = 0) -> list[Text]:
    lines = [text] if text.cell_len + first_indent <= width else text.wrap(_canvas(width), width - indent)
    return [Text(" " * (indent if number else first_indent)) + line for number, line in enumerate(lines)]


def render_runs(found: list[Overview]) -> Table:
    caption = "? may have been billed" * any(map(status_text.at_risk, found))
    table = Table(box=None, pad_edge=False, caption=caption, caption_justify="left")
    for heading in ("run", "state"):
        table.add_column(heading, overflow="fold")
    for heading in ("jobs", "best", "US$", "budget", "updated"):
        table.add_column(heading, justify="right", no_wrap=True)
    for run in found:
        table.add_row(
            Text.assemble(
                printable(run["run"]), (" (simulated)" * run["simulated"], "magenta"), " (pilot)" * bool(run["pilot"])
            ),
            Text(printable(status_text.state_of(run)), STATE_STYLES.get(run["state"], "")),
            f"{status_text.jobs_ended(run):,}/{run['jobs']['total']:,}",
            status_text.best_score(run),
            dollars(run["cost"]["known_usd"]) + (f" + {dollars(risk)}?" if (risk := status_text.at_risk(run)) else ""),
            dollars(run["cost"]["budget_usd"]),
            f"{datetime.fromisoformat(run['updated_at']).astimezone():%Y-%m-%d %H:%M}",
        )
    return table
