"""The report as one self-contained page: no script, and nothing loaded from elsewhere."""

from bisect import bisect_right
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ...common.display_text import printable
from ...result_types import Report
from . import report_sections
from .blocks import Notes, Shaded, Table
from .charts import outcomes_chart, short_name, view_charts
from .number_text import heading, mean
from .report_tables import best_score

_SHADES = (0.5, 0.75, 0.9, 1)
_PAGE = Markup("""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
body {{ margin: 0; background: #fff; }}
{css}</style>
</head>
<body>{body}</body>
</html>
""")


def render_html(report: Report) -> str:
    title = printable(heading(report))
    return str(_PAGE.format(title=title, css=Markup(stylesheet()), body=Markup(render_body(report))))


def render_body(report: Report) -> str:
    """One element, for another page to hold. Its only styles are those of `stylesheet()`."""
    sections = [(report_sections.view_section(report, view), list(view_charts(view))) for view in report["views"]]
    sections.append((report_sections.calls_section(report), [outcomes_chart(report)]))
    return _pages.get_template("body.html").render(
        report=report,
        size=report_sections.size(report),
        notes=report_sections.notes(report["notices"]),
        sections=[*sections, *((section, []) for section in report_sections.further_sections(report))],
        audit=report_sections.audit_facts(report),
    )


def stylesheet() -> str:
    """Every rule applies within the report's own element only."""
    return files(__package__ or "").joinpath("page", "style.css").read_text(encoding="utf-8")


def safe_templates(loader: PackageLoader, *, lines: bool) -> Environment:
    """Every value is escaped, and control characters show as their escapes. With `lines`, line feeds are kept."""

    def as_text(value: Any) -> Any:
        return printable(value, lines=lines) if isinstance(value, str) and not isinstance(value, Markup) else value

    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "auto_reload": False}
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, finalize=as_text, **options)


_pages: Any = safe_templates(PackageLoader(__package__ or "", "page"), lines=False)
_pages.globals.update(short_name=short_name, best_score=best_score, mean=mean)
_pages.filters["shade"] = lambda cell: bisect_right(_SHADES, cell.share)
_pages.tests["shaded"] = lambda cell: isinstance(cell, Shaded) and cell.share is not None
_pages.tests["table"] = lambda block: isinstance(block, Table)
_pages.tests["notes"] = lambda block: isinstance(block, Notes)
