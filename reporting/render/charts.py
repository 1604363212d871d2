"""A report's charts, as SVG to stand inside a page. Names are set above their bars, so a narrow screen holds them."""

import io
import re
import threading
import warnings
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any
from xml.etree import ElementTree

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ...common.display_text import printable
from . import number_text
from .report_tables import best_score, ranked

Json = dict[str, Any]

_INK, _QUIET, _RULE, _ACCENT = "#1c2430", "#5b6675", "#e1e5ea", "#1f62b0"
_COLOURS = {
    "perfect": "#1f62b0",
    "valid, not perfect": "#9cc3ea",
    "answered": "#1f62b0",
    "invalid": "#e6b422",
    "truncated": "#e08a3c",
    "empty": "#c2452d",
    "filtered": "#b5679b",
    "provider_error": "#6b4c9a",
    "timeout": "#7a5230",
    "lost": "#1c2430",
    "ungraded": "#98a2af",
    "in_flight": "#c3cad3",
    "pending": "#e1e5ea",
}
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9.5,
    "text.color": _INK,
    "axes.edgecolor": _RULE,
    "axes.labelcolor": _QUIET,
    "axes.axisbelow": True,
    "grid.color": _RULE,
    **{f"{axis}tick.color": _QUIET for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
}
_WIDTH_INCHES, _ROW_INCHES = 4.8, 0.46
_LONGEST_NAME = 46
_MOST_MODELS = 40
_NOT_XML = re.compile("[\ufffe\uffff]")
_drawing = threading.Lock()  # matplotlib's settings are the whole process's


def _svg(salt: str, inches: float, draw: Callable[[Axes], None]) -> str:
    with _drawing, matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        matplotlib.rcParams["svg.hashsalt"] = salt
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # the browser sets the text
        figure, out = Figure((_WIDTH_INCHES, inches), layout="constrained"), io.StringIO()
        draw(figure.add_subplot())
        figure.savefig(
            out, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return _for_a_page(ElementTree.fromstring(out.getvalue()))


def _for_a_page(svg: ElementTree.Element) -> str:
    """With no namespace, style sheet, style attribute or needless id, any of which the page would have to allow."""
    for element in svg.iter():
        element.tag = element.tag.rpartition("}")[2]
        element[:] = [child for child in element if not child.tag.endswith("}style")]
        styles = dict(rule.split(": ", 1) for rule in element.attrib.pop("style", "").split("; ") if rule)
        attributes = {name.rpartition("}")[2]: value for name, value in element.items()} | styles
        dropped = {"font-family", "white-space", "space", *["id"] * (element.tag == "g")}
        element.attrib = {name: value for name, value in attributes.items() if name not in dropped}
    svg.attrib = {"viewBox": svg.attrib["viewBox"]}
    return ElementTree.tostring(svg, encoding="unicode")


def _name(text: str) -> str:
    text = _NOT_XML.sub("\ufffd", printable(text))
    return text if len(text) <= _LONGEST_NAME else f"{text[:12]}…{text[13 - _LONGEST_NAME :]}"


def _label_rows(axes: Axes, names: Sequence[str], figures: Sequence[str]) -> None:
    axes.set(ylim=(len(names) - 0.6, -0.75), yticks=[])
    place = {"transform": axes.get_yaxis_transform(), "in_layout": False}
    for row, (name, figure) in enumerate(zip(names, figures, strict=True)):
        axes.text(0, row - 0.27, name, **place)
        axes.text(1, row - 0.27, figure, ha="right", color=_QUIET, **place)


def _numbered(view: Json) -> list[tuple[int, Json]]:
    scored = [model for model in ranked(view["models"]) if best_score(model) is not None]
    return list(enumerate(scored[:_MOST_MODELS], 1))


def scores_chart(view: Json) -> str | None:
    def draw(axes: Axes) -> None:
        for row, (_, model) in enumerate(models):
            colour = _ACCENT if model["mean_score"] is not None else _QUIET
            axes.plot([0, 1], [row, row], color=_RULE, linewidth=1)
            bounds = model["interval"] or model["partial_interval"]
            axes.plot(bounds, [row, row], color=colour, alpha=0.4, linewidth=6, solid_capstyle="butt")
            axes.plot(best_score(model) or 0, row, "o", color=colour, markersize=7, clip_on=False)
        axes.set(xlim=(0, 1), xlabel="Mean score")
        _label_rows(axes, [f"{n}. {_name(m['name'])}" for n, m in models], [number_text.mean(m) for _, m in models])

    models = _numbered(view)
    return _svg(f"scores {view['name']}", _height(len(models)), draw) if models else None


def _height(rows: int) -> float:
    return 0.6 + _ROW_INCHES * rows


def cost_chart(view: Json) -> str | None:
    """A model whose cost lies elsewhere has no place on it."""

    def draw(axes: Axes) -> None:
        costs = [float(model["known_usd"]) for _, model in models]
        if min(costs) > 0 and max(costs) > 8 * min(costs):
            axes.set(xscale="log", xlim=(min(costs) / 1.8, max(costs) * 1.8))
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if max(costs) < 300 * min(costs) else (1,), numticks=8))
            axes.xaxis.set_minor_locator(NullLocator())
        else:
            axes.set_xlim(0, max(costs) * 1.12 or 1)
            axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda usd, _: f"{Decimal(f'{usd:.3g}'):f}"))
        for (rank, model), cost in reversed(list(zip(models, costs, strict=True))):
            axes.plot([cost, cost], model["interval"], color=_ACCENT, alpha=0.4, linewidth=2.5, solid_capstyle="butt")
            axes.plot(
                cost, model["mean_score"], "o", color=_ACCENT, mec="white", markersize=15, clip_on=False, zorder=3
            )
            axes.text(cost, model["mean_score"], str(rank), color="white", size=8, ha="center", va="center_baseline")
        lowest = min(model["interval"][0] for _, model in models)
        axes.set_ylim(lowest - 0.06 * (1 - lowest), 1 + 0.06 * (1 - lowest))
        axes.set(xlabel=f"Known cost in US${', log scale' * (axes.get_xscale() == 'log')}", ylabel="Mean score")
        axes.grid()

    models = [
        (rank, model)
        for rank, model in _numbered(view)
        if model["mean_score"] is not None
        and (model["cost_usd"] or (model["known_usd"] != "0" and not model["paid_elsewhere"]))
    ]
    return _svg(f"cost {view['name']}", min(max(_height(len(models)), 2.6), 4.5), draw) if len(models) > 1 else None


def _kinds(model: Json) -> dict[str, int]:
    """Every job, once. An answer is split by its grade, where there is a view."""
    kinds = dict(model["outcomes"])
    if "valid" in model:
        failed = {outcome: model["reasons"].get(outcome, 0) for outcome in kinds if outcome == "truncated"}
        kinds |= failed | {"answered": 0, "perfect": model["perfect"], "ungraded": model["ungraded"]}
        kinds["valid, not perfect"] = model["valid"] - model["perfect"]
        kinds["invalid"] = model["jobs"] - sum(kinds.values())
    return kinds


def outcomes_chart(models: Sequence[Json]) -> str:
    def draw(axes: Axes) -> None:
        kinds, left = [_kinds(model) for model in models], [0] * len(models)
        for kind, colour in _COLOURS.items():
            if any(counts := [each.get(kind, 0) for each in kinds]):
                axes.barh(range(len(models)), counts, 0.34, left, color=colour, label=kind)
                left = [before + count for before, count in zip(left, counts, strict=True)]
        axes.set(xlim=(0, max(left)), xlabel="Jobs")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        usable = [model.get("valid", model["outcomes"].get("answered", 0)) for model in models]
        word = "valid" if "valid" in models[0] else "answered"
        _label_rows(axes, [_name(model["name"]) for model in models], [f"{count:,} {word}" for count in usable])
        axes.figure.legend(loc="outside lower center", ncols=3, frameon=False, handlelength=1, columnspacing=1.2)

    models = models[:_MOST_MODELS]
    return _svg("outcomes", _height(len(models)) + 0.55, draw)
