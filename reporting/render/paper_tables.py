"""The score table alone, for a paper or a sheet: LaTeX, or CSV with plain numbers."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...common.display_text import printable
from ...result_types import ModelScores, Report, View
from ..ranking import ranked
from .comparison_tables import aggregate_text
from .number_text import is_in_brackets, mean, shown_name
from .report_tables import cost_text, interval_text

_SPECIAL = re.compile(r"[\\&%$#_{}~^<>|\[\]*\"`]|-(?=-)")
_SPELT = {"\\": "backslash", "<": "less", ">": "greater", "|": "bar"}
_SPELT |= {"~": "asciitilde", "^": "asciicircum", "`": "asciigrave"}
_CSV_COLUMNS = ("partial_mean_score", "provisional", "withheld", "jobs", "scored", "perfect", "valid")
_PARTIAL = "In brackets: over only the jobs that have a score."
_PROVISIONAL = "* Lost replies count as 0."


def _escape(text: str) -> str:
    def spelt(found: re.Match[str]) -> str:
        mark = found[0]
        return rf"\text{_SPELT[mark]}{{}}" if mark in _SPELT else f"\\{mark}" if mark in "&%$#_{}" else f"{{{mark}}}"

    return _SPECIAL.sub(spelt, printable(text))


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + " \\\\\n"


def latex_lines(report: Report) -> Iterator[str]:
    """A `tabular` for each view. It needs no package."""
    yield f"% {printable(report['run'])}, checkpoint {report['checkpoint']}\n"
    yield from (f"% {printable(notice['text'])}\n" for notice in report["notices"])
    for view in report["views"]:
        models, names = ranked(view["models"]), list(view["models"][0]["aggregates"])
        headings = ["Model", *(text for name in (view["name"], *names) for text in (name, "95% interval")), "US$"]
        yield f"\n\\begin{{tabular}}{{l{'r' * (len(headings) - 1)}}}\n"
        yield f"\\hline\n{_row([*map(_escape, headings)])}\\hline\n"
        for model in models:
            further = (text for name in names for text in aggregate_text(model, name))
            figures = [mean(model), interval_text(model), *further]
            yield _row([_escape(shown_name(model)), *(each.replace("-", "--") for each in figures), cost_text(model)])
        yield "\\hline\n"
        for note in _notes(report, view):
            yield _row([rf"\multicolumn{{{len(headings)}}}{{l}}{{\footnotesize {_escape(note)}}}"])
        yield "\\end{tabular}\n"


def _notes(report: Report, view: View) -> list[str]:
    holds = {
        "Simulated: these figures say nothing about any real model.": report["simulated"],
        "The grader dates from after the first answer.": view["post_hoc"],
        **{notice["text"]: True for notice in report["notices"] if notice["kind"] == "pilot"},
        _PARTIAL: any(map(is_in_brackets, view["models"])),
        "Stopped early: a mean in brackets is biased, and no ranking.": "skipped" in report["jobs"]["outcomes"],
        _PROVISIONAL: any(model["provisional"] for model in view["models"]),
    }
    return [note for note, is_due in holds.items() if is_due]


def csv_rows(report: Report) -> list[Iterable[Any]]:
    """The headings, and a row for each view and model. A score that is not final is empty."""
    rows = [_csv_row(report, view, model) for view in report["views"] for model in ranked(view["models"])]
    return [rows[0].keys(), *(row.values() for row in rows)]


def _csv_row(report: Report, view: View, model: ModelScores) -> dict[str, Any]:
    def with_bounds(name: str, value: float | None, bounds: list[float] | None) -> dict[str, float | None]:
        low, high = bounds or (None, None)
        return {name: value, f"{name}_low": low, f"{name}_high": high}

    row = {"model": model["name"], "view": view["name"]}
    row |= {f"axes.{name}": model["axes"].get(name) for name in report["axes"]}
    row |= with_bounds("score", model["mean_score"], model["interval"])
    for name, found in model["aggregates"].items():
        row |= with_bounds(name, found["score"], found["interval"])
    row |= {name: model[name] for name in (*_CSV_COLUMNS, "cost_usd", "known_usd")}
    row |= {"post_hoc": view["post_hoc"], "simulated": report["simulated"]}
    return row | {"answered_by": " ".join(model["answered_by"])}
