"""The tables that a report's figures make, whatever the format."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from operator import itemgetter
from typing import Any, TypeVar

from ...common.usd import fine_dollars
from ...ledger.states import SKIPPED
from ...result_types import Calls, EarlierView, Model, ModelScores, Notice, Report, Scores, View
from ..ranking import best_score, ranked
from . import number_text
from .blocks import Block, Link, Linked, Notes, Shaded, Table, linked_list
from .decision_text import standing_text
from .number_text import NOTHING, declared_part, interval, out_of, score, shown_name, so_far

M = TypeVar("M", bound=Mapping[str, Any])
Heading = tuple[str, Link]
Columns = dict[str, Callable[[M], str]]

SCORED: Link = {"verdict": "scored"}

_MOST_COUNTS = 12
_LINES = {"Held": "held_usd", "Unresolved": "unresolved_usd", "Turned away, likely free": "rejected_usd"}


def interval_text(cell: Scores) -> str:
    return so_far(interval(cell["partial_interval"]), cell) if cell["partial_interval"] else interval(cell["interval"])


def count_of(name: str) -> Callable[[Mapping[str, Any]], str]:
    return lambda cell: f"{cell[name]:,}"


def cost_text(cell: Calls) -> str:
    if cell["cost_usd"] is not None:
        return fine_dollars(cell["cost_usd"]) + declared_part(cell)
    if not Decimal(cell["known_usd"]):
        if cell["elsewhere_usd"] is not None:
            return f"{fine_dollars(cell['elsewhere_usd'])} elsewhere"
        return "elsewhere" if cell["paid_elsewhere"] else "unknown"
    return f"{fine_dollars(cell['known_usd'])}+{declared_part(cell)}"


def _per_perfect(cell: Scores) -> str:
    bounds = cell["usd_per_perfect_bounds"]
    if bounds is None or cell["usd_per_perfect"] is not None:
        return fine_dollars(cell["usd_per_perfect"])
    return f"{fine_dollars(bounds[0])}+" if Decimal(bounds[0]) else "unknown"


def _median_and_p95(name: str) -> Callable[[Calls], str]:
    def show(value: float) -> str:
        return f"{value:,.2f}" if name == "seconds" else f"{value:,.0f}"

    return lambda cell: f"{show(cell[name]['median'])} / {show(cell[name]['p95'])}" if cell[name] else NOTHING


def counts_by(counts: Iterable[tuple[str, int, Link]]) -> Linked:
    return linked_list(((f"{name}: {count:,}", link) for name, count, link in counts), {}, _MOST_COUNTS)


def _endings(cell: Calls) -> str:
    def named(outcome: str, why: str | None, count: int) -> tuple[str, int, Link]:
        link = {"outcome": outcome, "finish": why or ""}
        return outcome if why in (None, "(none)") else f"{outcome} ({why})", count, link

    return counts_by(
        named(outcome, why, count)
        for outcome, total in cell["outcomes"].items()
        for why, count in (cell["finish_reasons"].get(outcome) or {None: total}).items()
    )


def _share(part: int, part_link: Link, whole: int, whole_link: Link) -> Linked:
    return Linked((f"{part:,}", part_link), "/", (f"{whole:,}", whole_link))


_SCORES: Columns[Scores] = {
    "Score": number_text.mean,
    "95% interval": interval_text,
    "Perfect": lambda cell: _share(cell["perfect"], {"verdict": "perfect"}, cell["scored"], SCORED),
    "US$": cost_text,
    "Valid": count_of("valid"),
    "US$/perfect": _per_perfect,
}
_EFFORT: Columns[Calls] = {
    "Seconds": _median_and_p95("seconds"),
    "Input tokens": _median_and_p95("input_tokens"),
    "Output tokens": _median_and_p95("output_tokens"),
    "Reasoning": _median_and_p95("reasoning_tokens"),
}
_ATTEMPTS: Columns[Any] = {"Attempts": count_of("attempts"), "429s": count_of("rate_limited")}
_FAILED: Columns[Calls] = {"US$ on failed jobs": lambda cell: fine_dollars(cell["failed_usd"])}
_ENDINGS: Columns[Calls] = {"Outcome (finish reason)": _endings}
_REASONS: Columns[Scores] = {
    "Jobs by reason": lambda cell: counts_by((why, n, {"reason": why}) for why, n in cell["reasons"].items())
}
_STANDING: Columns[ModelScores] = {"Stopped": lambda model: standing_text(model) or NOTHING}
_PROSE = {*_ENDINGS, *_REASONS, *_STANDING}
_TOOL_USE = {"Jobs with a tool call": "jobs_with_a_call", "Tool results": "results", "Errors": "errors", "Cut": "cut"}
_HAS = {
    **dict.fromkeys(("US$ on failed jobs", "On failed jobs"), "failed"),
    **dict.fromkeys(("Input tokens", "Output tokens", "Reasoning"), "reply"),
    **{heading: name.removesuffix("_usd") for heading, name in _LINES.items()},
    **dict(zip(_TOOL_USE, ("tool_call", "tool_result", "tool_error", "tool_cut"), strict=True)),
    "Attempts": "attempt",
    "Answered calls": "step",
    "429s": "429",
    "Out of turns": "out_of_turns",
}
_GROUPS = {"All correct": "all_correct", "Some": "some_correct", "None": "none_correct"}
_GROUPS |= {"Identical answers": "identical_answers", "Incomplete": "incomplete"}
_REPEATS = {"Always": "all_correct", "Sometimes": "some_correct", "Never": "none_correct"}
_LINKS: dict[str, Link] = {
    **dict.fromkeys(("Score", "95% interval", "First attempt", "Macro F1"), SCORED),
    **{name: {"order": "cost"} for name in ("US$", "US$/perfect", "Known")},
    **{name: {"has": has} for name, has in _HAS.items()},
    "Valid": {"verdict": "valid"},
    "Seconds": {"has": "reply", "order": "time"},
    **{name: {"group": kind} for name, kind in _GROUPS.items()},
    **{name: {"repeats": kind} for name, kind in _REPEATS.items()},
}


_NOTICE_LINKS: dict[str, Link] = {
    **{kind: {"has": kind} for kind in ("ungraded", "reasked", "reused", "imported")},
    **{kind: {"has": kind} for kind in ("out_of_turns", "wins_by_default")},
    **{kind: {"outcome": kind} for kind in ("prompt_cut", "user_failed")},
    "incomplete": {"has": "not_ended"},
    "near_misses": {"has": "near_miss"},
    "provisional": {"outcome": "lost"},
    "unresolved": {"has": "any_unresolved"},
    "withheld": {"verdict": "invalid"},
}


def link_to(model: Mapping[str, Any]) -> Link:
    return {"model": model["name"]}


def by_model(
    title: str, models: Sequence[M], columns: Columns[M], note: str = "", links: Mapping[str, Link | None] = _LINKS
) -> Table:
    """A row for each model. `links` are by heading."""
    rows = [[shown_name(model), *(show(model) for show in columns.values())] for model in models]
    prose = [index for index, name in enumerate(columns, 1) if name in _PROSE]
    down, across = [*map(link_to, models)], [{}, *(links.get(name, {}) for name in columns)]
    return Table(title, ["Model", *columns], rows, prose=prose, note=note, row_links=down, column_links=across)


def matrix(
    title: str, corner: str, across: Sequence[Heading], rows: Sequence[tuple[Heading, list[str]]], note: str = ""
) -> Table:
    """Rows of models, or columns of them where that is the narrower."""
    down, first, cells = [heading for heading, _ in rows], "Model", [own for _, own in rows]
    if sum(max(len(name), 7) for name, _ in across) > max(80, sum(max(len(name), 7) for name, _ in down)):
        across, down, first, cells = down, across, corner, list(zip(*cells, strict=True))
    columns = [first, *(name for name, _ in across)]
    named = [[name, *own] for (name, _), own in zip(down, cells, strict=True)]
    links = {"row_links": [link for _, link in down], "column_links": [{}, *(link for _, link in across)]}
    return Table(title, columns, named, note=note, **links)


def scores(view: View, title: str = "") -> Table:
    models = ranked(view["models"])
    columns: Columns[Any] = dict(_SCORES)
    if any(model["reasked"] for model in models):
        columns["First attempt"] = lambda model: score(model["first_attempt_score"])
    if view["primary"] and any(model["standing"] for model in models):
        del columns["US$/perfect"]
        columns |= _STANDING
    if any(SKIPPED in model["outcomes"] for model in models):  # an interval does not hold where the scores set the end
        del columns["95% interval"]
    has_more = any("+" in cost_text(model) for model in models)
    note = "+ the known cost; the rest is unsettled or was paid elsewhere" if has_more else ""
    return replace(by_model(title, models, columns, note), is_ranked=True)


def jobs(models: Sequence[Model]) -> Table:
    return by_model("", models, {"Jobs": count_of("jobs"), "US$": cost_text} | _ENDINGS)


def endings(models: Sequence[Model]) -> Table:
    return by_model("Outcomes", models, _ENDINGS)


def effort(models: Sequence[Model]) -> Iterator[Table]:
    if columns := {name: show for name, show in _EFFORT.items() if any(show(model) != NOTHING for model in models)}:
        what = "a job, over all its calls" if any(model["max_steps"] > 1 for model in models) else "a reply"
        yield by_model(f"Time and tokens of {what}: median / p95", models, columns)


def conversations(models: Sequence[Model]) -> Iterator[Table]:
    def of_tools(name: str) -> Callable[[Mapping[str, Any]], str]:
        return lambda model: f"{model['tool_use'][name]:,}" if model["tool_use"] else NOTHING

    columns: dict[str, Callable[[Model], str]] = {"Answered calls": count_of("steps")}
    if any(model["tool_use"] for model in models):
        columns |= {heading: of_tools(name) for heading, name in _TOOL_USE.items()}
        columns["Out of turns"] = count_of("out_of_turns")
    if models := [model for model in models if model["max_steps"] > 1 or model["tool_use"]]:
        yield by_model("Turns and tools", models, columns)


def judges_and_users(report: Report) -> Iterator[Table]:
    for role, every, serves in (("Judge", report["judges"], "views"), ("Simulated user", report["users"], "models")):
        if every:
            yield _other_role(every, role, serves)


def _other_role(every: Sequence[Any], role: str, serves: str) -> Table:
    columns: Columns[Any] = {serves.title(): lambda each: ", ".join(each[serves]) or "none now"}
    columns |= _ATTEMPTS | {"Known": itemgetter("known_usd")} | _in_use(every, _LINES | {"Overrun": "overrun_usd"})
    title, note = f"{role}s' attempts, and money in US$", f"No model's cost includes its {role.lower()}s."
    table = by_model(title, every, columns, note, {**_LINKS, serves.title(): None})
    return replace(table, columns=[role, *columns], prose=[1], row_links=[{"by": each["name"]} for each in every])


def _in_use(lanes: Sequence[Mapping[str, Any]], lines: Mapping[str, str]) -> Columns[Any]:
    """A column for each of these kinds of money that any of them has."""
    return {line: itemgetter(name) for line, name in lines.items() if any(lane[name] != "0" for lane in lanes)}


def spending(models: Sequence[Model]) -> Table:
    columns: Columns[Model] = {
        "Known": lambda m: "elsewhere" if m["paid_elsewhere"] and m["known_usd"] == "0" else m["known_usd"],
        **_in_use(models, {"Of which declared": "declared_usd"}),
        "On failed jobs": itemgetter("failed_usd"),
    }
    return by_model("Attempts, and money in US$", models, _ATTEMPTS | columns | _in_use(models, _LINES))


def reasons(view: View, models: Sequence[ModelScores]) -> Iterator[Table]:
    if models := [model for model in models if model["reasons"]]:
        is_judged = view["judge"] and not (view["members"] or view["against"])
        yield by_model(f"Scores as {view['judge']} gave them" if is_judged else "Reasons", models, _REASONS)


def _shaded_mean(cell: Scores | None) -> str:
    return NOTHING if cell is None else Shaded(number_text.mean(cell), best_score(cell))


def breakdown(field: str, values: Sequence[str], models: Sequence[ModelScores]) -> Table:
    def sized(value: str) -> str:
        cells = (model["breakdown"][field].get(value) for model in models)
        counts = [cell["jobs"] - cell["outside_pilot"] for cell in cells if cell]
        return f"{value} ({min(counts):,}" + (f" to {max(counts):,})" if max(counts) > min(counts) else ")")

    rows = [((shown_name(m), link_to(m)), [_shaded_mean(m["breakdown"][field].get(v)) for v in values]) for m in models]
    across = [(sized(value), {"field": field, "value": value, **SCORED}) for value in values]
    return matrix(f"Score by {field} (jobs per model)", field, across, rows)


def _by_value(
    title: str, field: str, values: Sequence[str], models: Sequence[Model | ModelScores], columns: Columns[Any]
) -> Table:
    cells = [
        (value, model, cell) for value in values for model in models if (cell := model["breakdown"][field].get(value))
    ]
    return Table(
        f"{title} by {field}",
        [field, "Model", *columns],
        [[value, shown_name(model), *(show(cell) for show in columns.values())] for value, model, cell in cells],
        keys=2,
        prose=[index for index, name in enumerate(columns, 2) if name in _PROSE],
        is_detail=True,
        row_links=[{**link_to(model), "field": field, "value": value} for value, model, _ in cells],
        column_links=[{}, {}, *(_LINKS.get(name, {}) for name in columns)],
    )


def scores_by_value(field: str, values: Sequence[str], models: Sequence[ModelScores]) -> Table:
    return _by_value("Intervals, counts and cost", field, values, models, _SCORES | _REASONS)


def calls_by_value(field: str, values: Sequence[str], models: Sequence[Model]) -> Table:
    columns = {"US$": cost_text} | _FAILED | _EFFORT | _ENDINGS
    return _by_value("Outcomes, time and tokens", field, values, models, columns)


def groups(field: str, models: Sequence[ModelScores]) -> Iterator[Table]:
    rows = [{**m, **m["groups"]} for m in models if m["groups"]]
    columns: Columns[dict[str, Any]] = {
        "All correct": lambda row: out_of(row["all_correct"], row["total"]),
        "Accuracy": lambda row: "withheld" if row["withheld"] else score(row["accuracy"]),
        "95% interval": lambda row: interval(row["interval"]),
        "Some": count_of("some_correct"),
        "None": count_of("none_correct"),
        "Identical answers": count_of("identical_answers"),
    }
    if any(row["incomplete"] for row in rows):
        columns["Incomplete"] = count_of("incomplete")
    if any(row["total"] for row in rows):
        yield by_model(f"Groups of cases by {field}", rows, columns)


def repeats(models: Sequence[ModelScores]) -> Table:
    def extreme(pick: Callable[[list[float]], float]) -> Callable[[dict[str, Any]], str]:
        def cell(row: dict[str, Any]) -> str:
            if row["stdev"] is None:
                return NOTHING
            mean = pick(row["mean_scores"])
            return Linked((score(mean), {"repeat": str(row["mean_scores"].index(mean) + 1)}))

        return cell

    rows = [{**m, **m["repeats"], **m["repeats"]["cases"]} for m in models if m["repeats"]]
    columns = {"Lowest": extreme(min), "Highest": extreme(max), "Std dev": lambda row: score(row["stdev"])}
    columns |= {heading: count_of(kind) for heading, kind in _REPEATS.items()}
    return by_model("Repeats: the spread of their scores, and cases by how often they were perfect", rows, columns)


def earlier_scores(earlier: Sequence[EarlierView], names: Mapping[str, str]) -> Table:
    rows = [
        [view["name"], names[m["name"]], number_text.mean(m), out_of(m["perfect"], m["jobs"]), then]
        for view in earlier
        for then in [f"{view['change']}: {view['note']}" if view["note"] else view["change"] or "replaced"]
        for m in view["models"]
    ]
    return Table("", ["View", "Model", "Score", "Perfect", "Then"], rows, keys=2, prose=[4])


def notes(notices: list[Notice]) -> list[Block]:
    links = [(link := _NOTICE_LINKS.get(each["kind"])) and {**link, "view": each.get("view", "")} for each in notices]
    return [Notes([notice["text"] for notice in notices], links)] if notices else []
