"""What `until` has decided, in words."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ...common.display_text import counted
from ...common.usd import dollars
from ...ledger.race.terms import BEST, Standing
from ...result_types import Decision, Report
from .number_text import listed, outside_pilot


def percent(share: float) -> str:
    return f"{Decimal(str(share)).scaleb(2).normalize():f}%"


def standing_text(model: Mapping[str, Any]) -> str | None:
    """Of a model in a report, or in a status."""
    after = f"after {counted(model['decided_at'] or 0, 'case')}"
    return {
        Standing.DROPPED: f"beaten by {model['beaten_by']} {after}",
        Standing.WON: f"won {after}",
        Standing.PASSED: f"passed {after}",
        Standing.FAILED: f"failed {after}",
        Standing.STOPPED: "still in when the run ended",
    }.get(model["standing"])


def opening(report: Report) -> list[str]:
    """The one sentence that a report with `until` begins with."""
    if (found := report["decision"]) is None:
        return []
    said = _finding(report, found) if found["settled"] else _so_far(report, found)
    if not (skipped := found["skipped"]):
        return [f"{said}; no job was skipped."]
    total, usd = report["jobs"]["total"] - outside_pilot(report), found["saved_usd"]
    saved = f" and saved about US$ {dollars(usd)}" if usd and Decimal(usd) else ""
    share = f"{skipped:,} of {counted(total, 'job')} ({100 * skipped // total}%)"
    return [f"{said}; stopping early skipped {share}{saved}."]


def _finding(report: Report, found: Decision) -> str:
    cases, margin = (report["pilot"] or report["dataset"])["cases"], f"{found['within']:g}"
    sure = f"at {percent(found['confidence'])} confidence"
    if found["voided_by"]:
        sure = "with no guarantee, as the terms were changed after the first answer"
    if found["failed"]:
        return f"The gate fails: {listed(found['failed'])} fell by more than {margin} from {found['baseline']}, {sure}"
    if found["goal"] != BEST:
        return f"The gate passes: no model fell by {margin} or more from {found['baseline']}, {sure}"
    standings = [model["standing"] for model in report["models"] if model["standing"]]
    close = f", or within {margin} of the best" if Standing.STOPPED in standings and found["within"] else ""
    return (
        f"{found['winner']} is the best of {len(standings):,} models on these {counted(cases, 'case')}{close}, {sure}"
    )


def _so_far(report: Report, found: Decision) -> str:
    is_over, left = report["state"] == "complete", listed(found["still_in"])
    if found["goal"] == BEST:
        return f"No model {'was' if is_over else 'is yet'} shown to be the best (still in: {left})"
    if is_over:
        return f"The gate was not decided early for {left}, so the ordinary rule of --fail-on-drop decides"
    return f"The gate is not yet decided for {left}"
