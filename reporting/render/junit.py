"""A run as JUnit XML, for CI servers: a suite for each model, and a test for each job."""

import re
from typing import Any, BinaryIO

from junitparser import Failure, JUnitXml, Skipped, TestCase, TestSuite

from ...common import exact_json
from ...common.display_text import printable
from ...ledger.job_flow import Action
from ...ledger.queries.job_records import JobRecord
from ...ledger.run_state import RunState
from ...ledger.tables import ViewRow
from ...result_types import Report, Row
from ..job_rows import with_rows
from ..job_score import is_perfect, score_job
from ..totals.case_walk import all_jobs
from .number_text import marked_simulated, shortened

_LONGEST_TEXT = 2000
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def write_junit(state: RunState, report: Report, out: BinaryIO) -> None:
    shown = [each["name"] for each in report["views"]]
    view = next((each for each in state.reported_views if [each.name] == shown[:1]), None)
    tests: dict[str, list[TestCase]] = {lane.name: [] for lane in state.tested.values()}
    for record, row in with_rows(state, all_jobs(state)):
        name = row["case"] if report["repeats"] == 1 else f"{row['case']} #{row['repeat']}"
        test = TestCase(_text(name), _text(row["model"]), row["seconds"])
        test.result = _shortfalls(state, record, row, view)
        tests[row["model"]].append(test)
    document = JUnitXml(_text(marked_simulated(report["run"], report)))
    for model, cases in tests.items():
        suite = TestSuite(_text(model))
        facts = {"checkpoint": report["checkpoint"], "simulated": str(report["simulated"]).lower()}
        for name, value in (facts | ({"view": view.name} if view else {})).items():
            suite.add_property(name, _text(value))
        suite.add_testcases(cases)
        document.add_testsuite(suite)
    document.update_statistics()
    out.write(b'<?xml version="1.0" encoding="utf-8"?>\n' + document.tostring() + b"\n")


def _shortfalls(state: RunState, record: JobRecord, row: Row, view: ViewRow | None) -> list[Any]:
    """A job that should have a score and has none fails, so that a run that stopped early is never green."""
    score = view and score_job(state, record, view)
    if is_perfect(score) if score else row["outcome"] == "answered":
        return []
    if row["outcome"] == "skipped" or record.job.next_action == Action.NOT_WANTED:
        return [Skipped("never needed" if row["outcome"] == "skipped" else "outside the pilot")]
    if view and state.rivals.get(view.number) == [record.lane.number]:
        return [Skipped("the others are compared with it")]
    scored = "no score" if score is None or score.score is None else f"score {score.score:g}"
    failure = Failure(_text(f"{scored}: {row['error'] or (score and score.reason) or row['outcome']}"), row["outcome"])
    parts = {"Expected": row["expected"], "Answer": row["text"]}
    failure.text = "\n".join(
        f"{name}: {_text(exact_json.as_text(value), lines=True)}" for name, value in parts.items() if value is not None
    )
    return [failure]


def _text(text: str, *, lines: bool = False) -> str:
    return _NOT_XML.sub("\ufffd", printable(shortened(text, _LONGEST_TEXT), lines=lines))
