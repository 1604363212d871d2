"""A report that a notebook shows as tables."""

import sys
from typing import Any, cast

from ..result_types import Report


class _Shown(dict[str, Any]):
    def _repr_html_(self) -> str:
        from ..reporting.render.html import sections_html
        from ..reporting.render.report_sections import summary

        return sections_html(summary(cast(Report, self)), for_paper=False)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        from ..reporting.render.terminal import render_summary

        printer.text("\n".join(line for line, _ in render_summary(cast(Report, self)).lines(120)))


def shown_as_a_table(report: Report) -> Report:
    """Outside IPython it stays a plain dict, which is all that some serialisers take."""
    ipython = sys.modules.get("IPython")
    return cast(Report, _Shown(report)) if ipython and ipython.get_ipython() else report
