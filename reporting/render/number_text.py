"""Figures and lists as people read them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...common.display_text import counted
from ...result_types import Mean, Report, Scores
from ..ranking import best_score

NOTHING = "-"
_LONGEST_REASON = 1000  # as grading/grader_child.py has it


def listed(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    return ", ".join(names if len(names) <= most else [*names[: most - 1], f"and {len(names) - most + 1:,} more"])


def factors(models: int, cases: int, repeats: int) -> list[str]:
    found = [counted(models, "model"), counted(cases, "case")]
    return [*found, counted(repeats, "repeat")] if repeats > 1 else found


def shortened(text: str, most: int, hint: str = "") -> str:
    """The end is kept too, since that is where an answer usually stands."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} more characters{hint} …]\n{text[-half:]}"


def joined(between: str, *parts: str | None) -> str:
    """Those that say anything."""
    return between.join(filter(None, parts))


def clipped(text: str, most: int) -> str:
    """Cut between words, where there is a space near enough."""
    if len(text) <= most:
        return text
    space = text.rfind(" ", most // 2, most)
    return text[: most - 1 if space < 0 else space] + "…"


def reason_text(reason: str) -> str:
    """The ledger keeps only so much of one, and may have cut it in a word."""
    return clipped(reason, _LONGEST_REASON - 1)


def declared_part(figures: Mapping[str, Any]) -> str:
    """What to say after a known cost that is not all on receipts."""
    declared = figures["declared_usd"]
    return "" if declared == "0" else " (declared)" if declared == figures["known_usd"] else " (partly declared)"


def marked(text: str, marks: Mapping[str, object]) -> str:
    """With the marks that apply, in brackets."""
    given = [mark for mark, applies in marks.items() if applies]
    return f"{text} ({', '.join(given)})" if given else text


def shown_name(model: Mapping[str, Any], name: str = "") -> str:
    """With any models that answered in its place, and whether it is retired. `name` is a shorter form of its own."""
    others, name = model.get("answered_by"), name or model["name"]
    return marked(name, {"retired": model.get("retired"), f"answered by {listed(others or (), most=3)}": others})


def shown_names(models: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    return {model["name"]: shown_name(model) for model in models}


def out_of(part: int, whole: int) -> str:
    return f"{part:,}/{whole:,}"


def score(value: float | None) -> str:
    """Only all or nothing reads as 1.000 or 0.000."""
    if value is None:
        return NOTHING
    return f"{min(max(value, 0.001), 0.999) if 0 < value < 1 else value:.3f}"


def interval(bounds: Sequence[float] | None) -> str:
    return NOTHING if bounds is None else f"{bounds[0]:.3f}-{bounds[1]:.3f}"


def difference(value: float | None, bounds: Sequence[float] | None) -> tuple[str, str]:
    if value is None or not bounds:
        return NOTHING, NOTHING
    return f"{value:+.3f}", f"{bounds[0]:+.3f} to {bounds[1]:+.3f}"


def so_far(text: str, *cells: Mapping[str, Any]) -> str:
    """A figure over only some of the jobs stands in brackets, unless those are all of a pilot's."""
    is_whole = all(cell["mean_score"] is not None or cell.get("covers_pilot") for cell in cells)
    return text if is_whole else f"({text})"


def is_in_brackets(cell: Scores) -> bool:
    return cell["partial_mean_score"] is not None and not cell["covers_pilot"]


def mean(cell: Mean) -> str:
    if cell["withheld"]:
        return "withheld"
    if (value := best_score(cell)) is None:
        return NOTHING
    text = so_far(score(value), cell)
    return f"{text}*" if cell.get("provisional") and not text.endswith(")") else text


def number(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def marked_simulated(title: str, found: Mapping[str, Any]) -> str:
    return f"{title}, simulated" if found["simulated"] else title


def state_of(run: Mapping[str, Any]) -> str:
    return f"{run['state']} ({run['reason']})" if run["reason"] else run["state"]


def outside_pilot(report: Report) -> int:
    """How many jobs. They are pending, but the run does not wait for them."""
    return sum(model["outside_pilot"] for model in report["models"])


def heading(report: Mapping[str, Any]) -> str:
    pilot = f", a pilot of {counted(report['pilot']['cases'], 'case')}" if report.get("pilot") else ""
    return marked_simulated(f"{report['run']}: {state_of(report)}{pilot}", report)
