"""The functions that only read a run or a bundle."""

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from ..audit.open_run_or_bundle import read_source
from ..audit.verify import Verification
from ..common.errors import InputError
from ..config.settings import database_url
from ..reporting.gates import Gates
from ..result_types import Overview, Report, Row
from .callables import with_files_for_callables
from .keywords import in_keywords

if TYPE_CHECKING:
    from pandas import DataFrame

Target = str | os.PathLike[str] | None

_BY_NAME = ("axes", "near_miss", "scores", "valid", "reasons", "extracted", "metrics", "fields")


def target_text(name: Target) -> str | None:
    return os.path.abspath(name) if isinstance(name, os.PathLike) else name


@in_keywords
def report(
    name: Target = None,
    *,
    view: str | None = None,
    cases: bool = False,
    baseline: Target = None,
    aggregate: str | None = None,
    fail_under: float | None = None,
    fail_on_drop: float | None = None,
    db: str | None = None,
) -> Report:
    """What `report --json` prints, for a run or a bundle."""
    from ..reporting.gather import ReportOptions, gather

    url, options = database_url(db), ReportOptions(view, cases, (), aggregate, target_text(baseline))
    gates = Gates(fail_under, fail_on_drop, aggregate, options.baseline)
    with read_source(url, target_text(name)) as (ledger, state):
        found = gather(url, ledger.database, state, options)
    for row in found.get("cases", {}).get("rows", ()):  # they share these, and a caller may change one
        row |= {"scores": dict(row["scores"]), "outcomes": dict(row["outcomes"])}
    return gates.enforce(shown_as_a_table(found))


@in_keywords
def rows(name: Target = None, *, db: str | None = None) -> list[Row]:
    """A row for every job, as `export` writes them."""
    from ..reporting.job_rows import rows as job_rows

    with read_source(database_url(db), target_text(name)) as (_, state):
        return list(job_rows(state))


def import_pandas(needed_by: str) -> Any:
    try:
        import pandas
    except ImportError:
        raise InputError(f"{needed_by} needs pandas: pip install 'gridledger[pandas]'.") from None
    return pandas


def table(name: Target = None, *, db: str | None = None) -> "DataFrame":
    """The rows as a pandas DataFrame, with a column for each view, field and axis, and with money as numbers."""
    frame = import_pandas("table()").DataFrame(map(_flat, rows(name, db=db)))
    is_number = frame.columns.str.fullmatch(r"[a-z_]+_usd|seconds|scores\..*")
    return frame.astype(dict.fromkeys(frame.columns[is_number], float))


def _flat(row: Mapping[str, Any]) -> dict[str, Any]:
    plain = {key: value for key, value in row.items() if key not in _BY_NAME}
    return plain | {f"{key}.{name}": value for key in _BY_NAME for name, value in row[key].items()}


@in_keywords
def compare(
    *names: str | os.PathLike[str], view: str | None = None, aggregate: str | None = None, db: str | None = None
) -> dict[str, Any]:
    """`compare(run, a, b)`, or `compare(a, b)` in the latest run: what `compare --json` prints."""
    from ..reporting.compare import compare_models

    if len(names) not in (2, 3):
        raise InputError(f"compare takes two models, or a run and two models, not {len(names)} names.")
    with read_source(database_url(db), target_text(names[0]) if len(names) == 3 else None) as (ledger, state):
        return compare_models(ledger.database, state, str(names[-2]), str(names[-1]), view, aggregate)


@in_keywords
def runs(*, db: str | None = None) -> list[Overview]:
    """Every run in the ledger, the latest first."""
    from ..reporting.status.snapshot import list_runs

    return list_runs(db)


@in_keywords
def verify(
    name: Target = None,
    *,
    checkpoint: str | None = None,
    regrade: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    db: str | None = None,
) -> Verification:
    """Audit a run or a bundle. The result is true if it passed, and otherwise names the first bad place."""
    from ..reporting.bundle_report import check_report
    from ..scheduler.runs.verify_grades import audit

    grid = None if regrade is None else with_files_for_callables(regrade)
    return audit(database_url(db), target_text(name), checkpoint, grid, check_report)


class _Shown(dict[str, Any]):
    def _repr_html_(self) -> str:
        from ..reporting.render.html import sections_html
        from ..reporting.render.report_sections import summary

        return sections_html(summary(cast(Report, self)), for_paper=False)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        from ..reporting.render.report_sections import summary
        from ..reporting.render.terminal import Document

        printer.text("".join(Document(summary(cast(Report, self)), is_brief=True).lines(120)).rstrip())


def shown_as_a_table(report: Report) -> Report:
    """Outside IPython it stays a plain dict, which is all that some serialisers take."""
    ipython = sys.modules.get("IPython")
    return cast(Report, _Shown(report)) if ipython and ipython.get_ipython() else report
