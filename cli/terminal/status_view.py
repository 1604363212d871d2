"""A run's status, laid out for a terminal."""

import sys
from decimal import Decimal

from rich.cells import cell_len, set_cell_size
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ...common.display_text import counted, printable
from ...common.usd import dollars
from ...reporting.render.blocks import GAP
from ...reporting.render.number_text import declared_part, out_of, score, state_of
from ...reporting.render.terminal import bare_table, hanging, plain, rendered_lines, wrapped
from ...reporting.status import status_text
from ...reporting.status.snapshot import ModelStatus, Status

_STATE_STYLES = {"running": "cyan", "draining": "yellow", "stopped": "yellow", "complete": "green"}
_TONES = {"bad": "red", "wait": "yellow", "plain": "dim"}
_BAR_STYLES = {"done": "green", "grading": "green", "parked": "red", "waiting": "yellow", "running": "cyan"}
_DROPPED_WHEN_NARROW = ("429s", "/min", "open", "score", "done")
_URGENCY = ("parked", "waiting", "running", "draining", "grading", "stopped", "done", "retired")
_WIDEST = 110
_SHORTEST_NAME = 14
_SHORTEST_BAR = 4
_LONGEST_NOTE = 400

_IS_UNICODE = (getattr(sys.stderr, "encoding", None) or "").lower().startswith("utf")
# Each part of a bar has a mark of its own, so that it reads without colour.
_FULL, _EMPTY, _KNOWN, _HELD, _UNRESOLVED, _LEFT, _CUT = "━─█▓▒░…" if _IS_UNICODE else "=.#+?.~"
_BETWEEN = " · " if _IS_UNICODE else "; "


def render_status(found: Status, columns: int, rows: int = sys.maxsize) -> Text:
    """Never wider than `columns`, nor taller than `rows`."""
    width = min(columns, _WIDEST)
    top = _lines(_heading(found, width), width)
    batches = [_lines(plain(status_text.batch_line(each), "dim"), width) for each in found["batches"]]
    warnings = [
        _lines(hanging(Text("! ", "yellow"), wrapped(each["message"], width - 2, "yellow")), width)
        for each in found["warnings"]
    ]
    bottom = [*_as_many_as_fit(batches, max(3, rows // 6), "batch line"), *_lines(_money(found, width), width)]
    limits = [_lines(plain(line, ""), width) for line in status_text.limit_lines(found)]
    bottom += _as_many_as_fit(limits, max(3, rows // 6), "limit")
    bottom += _as_many_as_fit(warnings, max(3, rows // 4), "warning")
    table = _models(status_text.every_role(found), width, max(2, rows - len(top) - len(bottom) - 1))
    lines = [*top, *table, *bottom][: max(1, rows)]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return Text("\n").join(lines)


def _lines(renderable: RenderableType, width: int) -> list[Text]:
    lines = [
        Text.assemble(*((each.text, each.style or "") for each in line)) for line in rendered_lines(renderable, width)
    ]
    for line in lines:
        line.rstrip()
    return lines


def _heading(found: Status, width: int) -> Group:
    style = _STATE_STYLES.get(found["state"], "")
    title = Text.assemble(plain(found["run"], "bold"), "  ", plain(state_of(found), style))
    if found["simulated"]:
        title.append("  simulated", "magenta")
    if timing := _BETWEEN.join(status_text.timing(found)):
        gap = width - title.cell_len - len(timing)
        title.append(" " * gap if gap >= GAP else "\n").append(timing)
    ended, wanted = status_text.jobs_done(found)
    count = f"  {ended:,}/{wanted:,} jobs  {100 * ended // wanted if wanted else 100}%"
    race = [plain(text, "bold")] if (text := status_text.still_in(found)) else []
    return Group(title, _bar(ended, wanted, width - len(count), style).append(count), *race, Text())


def _bar(done: int, total: int, width: int, style: str) -> Text:
    full = width * done // total if total else width
    return Text.assemble((_FULL * full, style), (_EMPTY * (width - full), "dim"))


def _money(found: Status, width: int) -> Group:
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
        declared = declared_part(cost) if line == "known" else ""
        legend.append(mark, style).append(f" {line} {dollars(cost[f'{line}_usd'])}{declared}  ")
    bar.append(_LEFT * (cells - drawn), "dim")
    legend.append(_LEFT, "dim").append(f" left {dollars(cost['left_usd'])}")
    rejected = f"turned away {dollars(cost['rejected_usd'])} (likely free)"
    facts = _BETWEEN.join(filter(None, [status_text.projection(found), rejected, status_text.live_processes(found)]))
    return Group(Text(), bar, legend, Text(facts[0].upper() + facts[1:]))


def _models(models: list[ModelStatus], width: int, room: int) -> list[Text]:
    """A heading and `room` lines. Notes go first and then rows, and models that need attention keep theirs longest."""
    by_urgency = sorted(range(len(models)), key=lambda index: _URGENCY.index(models[index]["state"]))
    shown = [models[index] for index in by_urgency[:room]]
    heading, *rows = _lines(_table(shown, width), width)
    blocks = [[row, *_notes(model, width)] for model, row in zip(shown, rows, strict=True)]
    spare = room - len(models)
    if sum(len(block) - 1 for block in blocks) > spare:
        for model, block in zip(shown, blocks, strict=True):
            del block[2 if spare > 0 or model["state"] in ("parked", "waiting") else 1 :]
            spare -= len(block) - 1
        if spare < 0:
            return [heading, *_as_many_as_fit(blocks + [[Text()]] * (len(models) - len(shown)), room, "model")]
    return [heading, *(line for _, block in sorted(zip(by_urgency, blocks, strict=True)) for line in block)]


def _table(models: list[ModelStatus], width: int) -> Table:
    """A line for each model. A figure is shown whole or not at all."""
    cells = [_figures(model) for model in models]
    # Room to spare, so that the columns stay put while the figures grow.
    least = {"done": max(2 * len(f"{model['wanted']:,}") + 1 for model in models), "/min": 5, "open": 5, "US$": 7}
    widths = {name: max(len(name), least.get(name, 0), *(len(row[name]) for row in cells)) for name in cells[0]}
    spare = width - sum(widths.values()) - GAP * len(widths)
    for name in _DROPPED_WHEN_NARROW:
        if spare < _SHORTEST_NAME:
            spare += widths.pop(name) + GAP
    name_width = max(2, min(max(cell_len(printable(model["name"])) for model in models), spare))
    table = bare_table("bold")
    table.add_column("model", width=max(2, spare), no_wrap=True)
    for name, room in widths.items():
        table.add_column(name, width=room, justify="right", no_wrap=True)
    for model, row in zip(models, cells, strict=True):
        label = Text(_fitted(printable(model["name"]), name_width) + " " * GAP)
        if (bar := spare - label.cell_len) >= _SHORTEST_BAR:
            label += _bar(model["ended"], status_text.to_end(model), bar, _BAR_STYLES.get(model["state"], ""))
        label.rstrip()
        table.add_row(label, *(Text(row[n], "yellow" if n == "429s" and model["rate_limited"] else "") for n in widths))
    return table


def _figures(model: ModelStatus) -> dict[str, str]:
    return {
        "done": out_of(model["ended"], status_text.to_end(model)),
        "open": status_text.open_calls(model),
        "/min": status_text.per_minute(model["calls_per_minute"]),
        "429s": f"{model['rate_limited']:,}",
        "score": score(model["running_score"]),
        "US$": dollars(model["known_usd"]),
    }


def _notes(model: ModelStatus, width: int) -> list[Text]:
    notes = [plain(note.text[:_LONGEST_NOTE], _TONES[note.tone]) for note in status_text.notes(model)]
    return _lines(Padding(Text(_BETWEEN).join(notes), (0, 0, 0, GAP)), width) if notes else []


def _fitted(name: str, width: int) -> str:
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
