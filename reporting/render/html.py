"""The report as one self-contained page: no script, and nothing loaded from elsewhere."""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape
from rich.cells import cell_len

from ...common import statistics
from ...common.commands import WORDS, Commands
from ...common.display_text import printable
from ...result_types import Report
from ..ranking import best_score
from . import report_sections
from .blocks import Link, Linked, Section, Shaded, Table
from .charts import outcomes_chart, short_names, view_charts
from .decision_text import opening
from .detail_tables import MOST_ROWS
from .number_text import heading, mean, shown_name
from .race_chart import race_charts
from .report_tables import notes

Address = Callable[[Link], str]

_CODE_SPAN = re.compile(rf"`(gridledger {WORDS}|[^`\n]+)`")
_PAPER_CHARS, _HEADING_CHARS, _NAME_CHARS = 100, 16, 36  # on A4 or Letter, in the type that style.css prints in
_MOST_LINKED_ROWS = 2000  # a grader can make a label of every answer, and a browser has its limits
_SHADES = (0.5, 0.75, 0.9, 1)
_HEAD = Markup("""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="generator" content="{generator}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
body {{ margin: 0; background: light-dark(#fff, #14181d); }}
@media print {{ :root {{ color-scheme: light; }} }}
{css}</style>
</head>
<body>""")


@cache
def drawn_by() -> str:
    """Two checkouts of one version may draw differently, so it names the code too."""
    folder, code = Path(__file__).parents[1], hashlib.sha256(Path(statistics.__file__).read_bytes())
    for path in sorted(each for ending in ("py", "html", "css") for each in folder.rglob(f"*.{ending}")):
        code.update(path.read_bytes())
    return f"gridledger {version('gridledger')} ({code.hexdigest()[:12]})"


def html_pieces(report: Report, images: Mapping[str, str] | None = None) -> Iterator[str]:
    """`images` are data: URLs by hash. Each is held once, in a style, however many answers show it."""
    css = stylesheet() + "".join(
        f".image-{sha256} {{ content: url({url}); }}\n" for sha256, url in (images or {}).items()
    )
    yield str(_HEAD.format(title=printable(heading(report)), generator=drawn_by(), css=Markup(css)))
    yield from map(str, body_pieces(report, images=images or ()))
    yield "</body>\n</html>\n"


def body_pieces(
    report: Report, address: Address | None = None, commands: Commands | None = None, images: Collection[str] = ()
) -> Iterator[str]:
    """One element, for another page to hold. Its only styles are those of `stylesheet()`.

    With `address`, a figure is a link to the jobs behind it.
    """
    sections = [(section, []) for section in report_sections.baseline_sections(report)]
    for view in report["views"]:
        section = report_sections.view_section(report, view, _MOST_LINKED_ROWS if address else MOST_ROWS)
        sections.append((section, [*race_charts(report, view), *view_charts(view)]))
    sections.append((report_sections.calls_section(report), [outcomes_chart(report)]))
    short = short_names([model["name"] for model in report["models"]])
    return _pages.get_template("body.html").generate(
        report=report,
        address=address,
        commands=(commands or Commands(report["run"])).when(report["state"]),
        images=images,
        labels={model["name"]: shown_name(model, short[model["name"]]) for model in report["models"]},
        size=report_sections.size(report),
        notes=[*opening(report), *notes(report["notices"])],
        sections=[*sections, *((section, []) for section in report_sections.further_sections(report))],
        audit=report_sections.audit_facts(report),
    )


def sections_html(sections: Sequence[Section], address: Address | None = None, *, for_paper: bool = True) -> str:
    """One element, as `body_pieces` gives."""
    panels = _paper_panels if for_paper else lambda _: []
    return _pages.get_template("sections.html").render(sections=sections, address=address, paper_panels=panels)


def _paper_panels(table: Table) -> list[list[int]]:
    """Empty if the table fits. Headings and names wrap, so only so much of them counts."""
    widths = [min(len(name), _HEADING_CHARS) for name in table.columns]
    for row in table.rows:
        widths = [*map(max, widths, map(cell_len, row))]
    panels = table.panels([min(width, _NAME_CHARS) for width in widths], _PAPER_CHARS)
    return [list(panel) for panel in panels] if len(panels) > 1 else []


@pass_context
def code_spans(context: Context, text: str) -> Markup:
    """What stands between backticks is set as code, and made whole by the context's `commands`."""
    text = commands.filled(text) if (commands := context.get("commands")) else text
    parts = _CODE_SPAN.split(printable(text, lines=True))
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts))


@pass_context
def _linked(context: Context, text: str, row: Link | None = None, section: object = None) -> Markup | str:
    """With an `address` in the template's context, the parts of a `Linked` are links."""
    if not isinstance(text, Linked):
        return text
    address, view, pieces = context.get("address"), section.view if isinstance(section, Section) else None, []
    for words, link in text.parts:
        if link is None:
            pieces.append(printable(words))
        elif address:
            href = address({"view": view, **(row or {}), **link})
            pieces.append(Markup('<a href="{}" dir="auto">{}</a>').format(href, printable(words)))
        else:
            pieces.append(Markup("<bdi>{}</bdi>").format(printable(words)))
    return Markup().join(pieces)


def stylesheet() -> str:
    """Every rule applies within the report's own element only."""
    return files(__package__ or "").joinpath("page", "style.css").read_text(encoding="utf-8")


def safe_templates(loader: PackageLoader, *, lines: bool) -> Environment:
    """Every value is escaped, and control characters show as their escapes. With `lines`, line feeds are kept."""

    def as_text(value: Any) -> Any:
        return printable(value, lines=lines) if isinstance(value, str) and not isinstance(value, Markup) else value

    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "auto_reload": False}
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, finalize=as_text, **options)
    templates.filters["code_spans"] = code_spans
    templates.filters["linked"] = _linked
    templates.tests["linked"] = lambda text: isinstance(text, Linked)
    return templates


_pages: Any = safe_templates(PackageLoader(__package__ or "", "page"), lines=False)
_pages.globals.update(images=(), paper_panels=_paper_panels, best_score=best_score, mean=mean)
_pages.filters["shade"] = lambda cell: bisect_right(_SHADES, cell.share)
_pages.tests["shaded"] = lambda cell: isinstance(cell, Shaded) and cell.share is not None
_pages.tests["table"] = lambda block: isinstance(block, Table)
_pages.filters["with_lines"] = lambda text: escape(printable(text, lines=True))
