"""The report as one self-contained page: no script, and nothing loaded from elsewhere."""

from bisect import bisect_right
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from ...common.display_text import printable
from . import report_sections
from .blocks import Notes, Section, Shaded, Table
from .number_text import heading
from .report_tables import ranked

Json = dict[str, Any]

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


def render_html(report: Json) -> str:
    title = printable(heading(report))
    return str(_PAGE.format(title=title, css=Markup(stylesheet()), body=Markup(render_body(report))))


def render_body(report: Json) -> str:
    """One element, for another page to hold. Its only styles are those of `stylesheet()`."""
    return _template().render(
        report=report,
        size=report_sections.size(report),
        notes=report_sections.notes(report),
        sections=[
            (section, {caption: Markup(svg) for caption, svg in charts.items() if svg})
            for section, charts in _sections(report)
        ],
        audit=report_sections.audit_facts(report),
    )


def stylesheet() -> str:
    """Every rule applies within the report's own element only."""
    return _page_file("style.css")


def _sections(report: Json) -> list[tuple[Section, dict[str, str | None]]]:
    from . import charts

    sections = [
        (
            report_sections.view_section(report, view),
            {
                "Scores, with 95% intervals": charts.scores_chart(view),
                "Score against cost": charts.cost_chart(view),
            },
        )
        for view in report["views"]
    ]
    if first := next(iter(report["views"]), None):
        endings = {f"How the jobs ended, graded by {first['name']}": charts.outcomes_chart(ranked(first["models"]))}
    else:
        endings = {"How the jobs ended": charts.outcomes_chart(report["models"])}
    further = [(section, {}) for section in report_sections.further_sections(report)]
    return [*sections, (report_sections.calls_section(report), {**endings}), *further]


def _page_file(name: str) -> str:
    return files(__package__ or "").joinpath("page", name).read_text(encoding="utf-8")


def _visible(value: Any) -> Any:
    return value if isinstance(value, Markup) else printable(str(value))


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, finalize=_visible, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["shade"] = lambda cell: bisect_right(_SHADES, cell.share)
    tests: dict[str, Any] = environment.tests
    tests["shaded"] = lambda cell: isinstance(cell, Shaded) and cell.share is not None
    tests["table"] = lambda block: isinstance(block, Table)
    tests["notes"] = lambda block: isinstance(block, Notes)
    return environment.from_string(_page_file("body.html"))
