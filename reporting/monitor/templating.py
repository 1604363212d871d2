"""The monitor's templates. Every value is escaped, and control characters show as their escapes."""

from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ...common.display_text import counted, printable
from ...common.usd import dollars
from ..render import number_text
from ..status import status_text


def run_url(name: str, page: str = "", query: dict[str, Any] | None = None) -> str:
    # A browser takes `.` and `..` for steps in a path. No name holds a tab, so one can be added and taken off again.
    segment = quote(name + "\t" * (name in (".", "..")), safe="")
    given = urlencode({key: value for key, value in (query or {}).items() if value}, errors="replace")
    return f"/runs/{segment}{'/' * bool(page)}{page}{'?' * bool(given)}{given}"


def run_named(segment: str) -> str:
    return segment.removesuffix("\t")


def _as_text(value: Any) -> Any:
    return printable(value, lines=True) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = Environment(
    loader=PackageLoader(__package__ or ""),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(status_text=status_text, counted=counted, run_url=run_url)  # pyright: ignore
_templates.filters.update(
    count="{:,}".format,
    dollars=dollars,
    duration=status_text.duration,
    per_minute=status_text.per_minute,
    score=number_text.score,
)


def render(template: str, **values: Any) -> str:
    return _templates.get_template(f"{template}.html").render(values)
