"""`--fail-under` and `--fail-on-drop`, for `run`, `resume` and `report`. Retired models are held to neither."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..common.commands import Commands
from ..common.display_text import counted
from ..common.errors import GateFailed, InputError
from ..common.statistics import tidy
from ..ledger.receipt import FAILURES
from ..ledger.run_state import RunState
from ..result_types import BaselineModel, ModelScores, Report
from .render.number_text import difference, listed

NO_GRADERS = "the grid has no graders, so there are no scores"
ALL_RETIRED = "every model is retired"
NO_SHARED_MODEL = "the baseline has no model that is not retired"
_FEWEST_UNITS = 5  # with fewer, even a fall from 1 to 0 has an interval that holds 0


@dataclass(frozen=True)
class Gates:
    fail_under: float | None = None
    fail_on_drop: float | None = None
    aggregate: str | None = None
    baseline: str | None = None

    def __post_init__(self) -> None:
        for flag, value, usual in (("--fail-under", self.fail_under, 0.9), ("--fail-on-drop", self.fail_on_drop, 0.02)):
            if value is not None and not 0 <= value <= 1:
                raise InputError(f"{flag} must be a score from 0 to 1, such as {usual}, not {value:g}.")
        if self.fail_on_drop is not None and self.baseline is None:
            raise InputError("--fail-on-drop needs a run to compare with. Add `--baseline OLD`.")

    @property
    def are_set(self) -> bool:
        return self.fail_under is not None or self.fail_on_drop is not None

    def or_recorded(self, state: RunState) -> "Gates":
        """A run that `until: gate` began is held to that gate when it is resumed."""
        until = state.plan().get("until")
        if until is None or "baseline" not in until or self.fail_on_drop is not None:
            return self
        return replace(self, fail_on_drop=until["within"], baseline=self.baseline or until["baseline"]["source"])

    def failures(self, report: Report) -> list[str]:
        """A line for each gate that fails."""
        failures = {}
        if self.fail_under is not None:
            failures[f"--fail-under {self.fail_under:g}"] = [*_under(report, self.fail_under, self.aggregate)]
        if self.fail_on_drop is not None:
            failures[f"--fail-on-drop {self.fail_on_drop:g}"] = [*_dropped(report, self.fail_on_drop)]
        return [
            Commands(report["run"]).filled(f"Failed {gate}: {'; '.join(reasons)}.")
            for gate, reasons in failures.items()
            if reasons
        ]

    def enforce(self, report: Report) -> Report:
        if failures := self.failures(report):
            raise GateFailed("\n".join(failures), report)
        return report


def _under(report: Report, least: float, aggregate: str | None) -> Iterator[str]:
    if not report["views"]:
        yield NO_GRADERS
    if all(model["retired"] for model in report["models"]):
        yield ALL_RETIRED
    compared = (model for view in report["views"][:1] for model in view["models"] if not model["is_rival"])
    for model in (model for model in compared if not model["retired"]):
        if (score := _score(report, model, aggregate)) is None:
            yield f"{model['name']} has no score"
        elif score < least:
            yield f"{model['name']} scores {score}" + (" in this pilot" if model["outside_pilot"] else "")
        elif (wins := model["wins_by_default"]) and (why := _without_wins(score, wins, model, least, aggregate)):
            yield f"{model['name']} scores {score} with {counted(wins, 'win')} by default, {why}"


def _without_wins(score: float, wins: int, model: ModelScores, least: float, aggregate: str | None) -> str | None:
    """A win by default says nothing of the answer, so the model's other scores must pass too."""
    others = model["scored"] - wins
    total = score * model["scored"] - wins
    if aggregate:
        return f"and what they add to {aggregate} is not known"
    if tidy(total / model["scored"]) >= least:  # however a judge would have decided them
        return None
    if wins > others:
        return "which are most of its scores"
    return f"and {rest} without them" if (rest := tidy(total / others)) < least else None


def _score(report: Report, model: ModelScores, aggregate: str | None) -> float | None:
    """A pilot has a score once each of its own jobs has."""
    is_done_pilot = model["outside_pilot"] and model["scored"] + model["outside_pilot"] == model["jobs"]
    if aggregate is None:
        return model["partial_mean_score"] if is_done_pilot else model["mean_score"]
    found = model["aggregates"][aggregate]
    is_whole = found["cases"] * report["repeats"] == model["scored"]
    return found["partial_score"] if is_done_pilot and is_whole else found["score"]


def _dropped(report: Report, most: float) -> Iterator[str]:
    """Only the first run of a series passes with no baseline."""
    if "baseline" not in report:
        yield from (each["text"].rstrip(".") for each in report["notices"] if each["kind"] == "lost_baseline")
        if report["state"] != "complete":
            yield "the run is unfinished"
        return
    models = report["baseline"]["models"]
    if not models:
        yield NO_SHARED_MODEL
    yield from not_comparable((model["name"], model["not_comparable"]) for model in models)
    for model in (model for model in models if not model["not_comparable"]):
        name, (gap, bounds) = model["name"], difference(model["difference"], model["interval"])
        if (decided := report["decision"]) and model["standing"] and decided["within"] == most:
            yield from [f"{name} is shown to have fallen by more than that"] if name in decided["failed"] else []
        elif model["skipped"]:
            yield f"{name} was stopped early by `until`, and not for this gate"
        elif _fell(model["difference"], model["interval"], most):
            yield f"{name} fell by {gap[1:]} (95% interval {bounds}){_outage(report, model, most)}"
        elif _fell(model["answered_difference"], model["answered_interval"], most):
            gap, bounds = difference(model["answered_difference"], model["answered_interval"])
            yield f"{name} fell by {gap[1:]} (95% interval {bounds}) in the cases with no failed call in either run"
        elif -(model["difference"] or 0) > most and (units := model["independent_units"]) < _FEWEST_UNITS:
            yield f"{name} fell by {gap[1:]}, and {counted(units, 'independent case')} cannot show that to be chance"


def not_comparable(reasons: Iterable[tuple[str, str | None]]) -> Iterator[str]:
    """Takes each model with its reason, if it has one, and gives each reason once."""
    models: dict[str, list[str]] = {}
    for name, why in reasons:
        if why:
            models.setdefault(why, []).append(name)
    return (f"{listed(names)} cannot be compared, as {why}" for why, names in models.items())


def _fell(gap: float | None, bounds: list[float] | None, most: float) -> bool:
    return gap is not None and bounds is not None and -gap > most and bounds[1] < 0


def _outage(report: Report, model: BaselineModel, most: float) -> str:
    if not model["failed"]:
        return ""
    outcomes = ",".join(each for each in report["jobs"]["outcomes"] if each in FAILURES)
    also = _fell(model["answered_difference"], model["answered_interval"], most)
    return f", with failed calls in {counted(len(model['failed']), 'case')}: " + (
        "its answers fell too"
        if also
        else f"without those it would pass, and `resume --reask {outcomes}` sends them again"
    )
