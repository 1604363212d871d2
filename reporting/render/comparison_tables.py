"""The tables that set a view's models against one another: on shared cases, by aggregate, by axis and in pairs."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from math import comb
from statistics import fmean
from typing import Any

from ...common.display_text import counted
from ...common.exact_json import as_text
from ...result_types import Baseline, BaselineModel, ModelScores, Neighbours, View
from ..ranking import best_score, ranked
from ..totals.paired import clear_side
from . import number_text
from .blocks import Block, Facts, Link, Linked, Notes, Section, Shaded, Table, linked_list
from .number_text import NOTHING, difference, interval, listed, score, shown_name, shown_names, so_far
from .report_tables import SCORED, Heading, link_to, matrix, notes

_MOST_CASES = 30
_MOST_SHOWN = 50
_MOST_CONTENDERS = 12


def common(view: View) -> Iterator[Table]:
    if found := view["common"]:
        models = sorted(found["models"], key=lambda model: -(model["mean_score"] or 0))
        names = shown_names(view["models"])
        rows = [[names[model["name"]], score(model["mean_score"]), interval(model["interval"])] for model in models]
        title = f"On the {counted(found['cases'], 'case')} that all these models have finished"
        links = [{**link_to(model), "shared": "yes"} for model in models]
        yield Table(title, ["Model", "Score", "95% interval"], rows, row_links=links)


def aggregate_text(model: ModelScores, name: str) -> tuple[str, str]:
    if (found := model["aggregates"][name])["partial_score"] is not None:
        repeats = len(model["repeats"]["mean_scores"]) if model["repeats"] else 1
        form = "{}" if model["covers_pilot"] and found["cases"] * repeats == model["scored"] else "({})"
        bounds = found["partial_interval"]
        return form.format(score(found["partial_score"])), form.format(interval(bounds)) if bounds else NOTHING
    return score(found["score"]), interval(found["interval"])


def aggregates(view: View) -> Iterator[Table]:
    models = ranked(view["models"])
    if names := list(models[0]["aggregates"]):
        rows = [[shown_name(m), *(text for name in names for text in aggregate_text(m, name))] for m in models]
        columns = ["Model", *(title for name in names for title in (name, "95% interval"))]
        yield Table("Aggregates", columns, rows, row_links=[{**link_to(model), **SCORED} for model in models])


def by_axes(axes: dict[str, list[Any]], view: View) -> Iterator[Table]:
    for axis, values in axes.items():
        swept, texts = [model for model in view["models"] if axis in model["axes"]], [*map(as_text, values)]
        rows, entries = [], [*dict.fromkeys(model["entry"] for model in swept)]
        for entry in entries:
            rows.append(_axis_row(entry, {"model": entry}, [m for m in swept if m["entry"] == entry], axis, texts))
        if len(entries) > 1:
            rows.append(_axis_row("All models", {}, swept, axis, texts))
        across = [(text, {"axis": f"{axis}={text}", **SCORED}) for text in texts]
        note = f"To test a difference: `gridledger compare {shlex.join(f'{axis}={texts[end]}' for end in (0, -1))}`"
        title = f"Score by {axis}, over the other axes" if len(axes) > 1 else f"Score by {axis}"
        yield matrix(title, axis, across, rows, note if len(texts) > 1 else "")


def _axis_row(
    name: str, link: Link, models: list[ModelScores], axis: str, values: list[str]
) -> tuple[Heading, list[str]]:
    name = shown_name({"answered_by": {other: 0 for m in models for other in m["answered_by"]}}, name)
    return (name, link), [_mean_of([m for m in models if as_text(m["axes"][axis]) == value]) for value in values]


def _mean_of(models: Sequence[ModelScores]) -> str:
    scores = [each for model in models if (each := best_score(model)) is not None]
    if not scores or len(scores) < len(models):
        return NOTHING
    return Shaded(so_far(score(fmean(scores)), *models), fmean(scores))


def contenders(view: View) -> Iterator[str]:
    is_raced = view["primary"] and any(model["standing"] for model in view["models"])  # the opening sentence tells
    if is_raced or not (pairs := view["neighbours"]):
        return
    names, ranks = shown_names(view["models"]), [pairs[0]["a"], *(pair["b"] for pair in pairs)]
    leader, behind = names[ranks[0]], sum(name not in view["contenders"] for name in ranks)
    if len(view["contenders"]) == 1:
        yield f"{leader} is clearly ahead of every other model."
    else:
        rest = f"{counted(behind, 'model')} {'is' if behind == 1 else 'are'}" if behind else "No model is"
        shortlist = listed([names[name] for name in view["contenders"]], _MOST_CONTENDERS)
        yield f"Contenders: {shortlist}. {rest} clearly behind {leader}."


def _unless_by_chance(bounds: list[float] | None, above: str, below: str, neither: str) -> str:
    """For a difference that is not clear as one of many, though it may be by its own interval."""
    return f"{side}, or chance" if (side := clear_side(bounds, above, below)) else neither


def neighbours(view: View) -> Iterator[Table]:
    names = shown_names(view["models"])

    def row(pair: Neighbours) -> list[str]:
        verdicts = {pair["a"]: "A is better", pair["b"]: "B is better"}
        neither = "no clear difference" if pair["paired"] else "no shared case"
        verdict = verdicts.get(pair["better"] or "") or _unless_by_chance(
            pair["interval"], verdicts[pair["a"]], verdicts[pair["b"]], neither
        )
        wins, losses, paired = (
            (f"{pair[count]:,}", {"page": "cases", "change": change})
            for count, change in (("wins", "better"), ("losses", "worse"), ("paired", "paired"))
        )
        named = linked_list(((each, {"page": "case", "id": each}) for each in pair["most_different"][:3]), {}, 3)
        cases = Linked("A wins ", wins, " and loses ", losses, " of ", paired, ", such as " if named else "", named)
        return [names[pair["a"]], names[pair["b"]], verdict, *difference(pair["difference"], pair["interval"]), cases]

    if view["neighbours"]:
        note = "Paired by case, which can tell two models apart even where their own intervals overlap."
        if (models := len(view["neighbours"]) + 1) > 2:
            note += f" Verdicts allow for the {comb(models, 2):,} pairs of models; each interval is its pair's own."
        columns = ["A", "B", "Verdict", "A - B", "95% interval", "Cases"]
        rows = [*map(row, view["neighbours"])]
        links = [{"page": "compare", "a": each["a"], "b": each["b"]} for each in view["neighbours"]]
        yield Table("Each model against the next", columns, rows, keys=2, prose=[2, 5], note=note, row_links=links)


def baseline_section(found: Baseline, run: str, names: Mapping[str, str] | None = None) -> Section:
    def row(model: BaselineModel) -> list[str]:
        bounds = model["interval"]
        verdict = model["verdict"] or _unless_by_chance(bounds, "better", "worse", "no clear change")
        if model["skipped"]:
            verdict = {"passed": "passed early", "failed": "failed early"}.get(model["standing"] or "", "stopped early")
        return [
            (names or {}).get(model["name"], model["name"]),
            score(model["baseline_score"]),
            score(model["score"]),
            *difference(model["difference"], bounds),
            f"{model['paired']:,}",
            f"not comparable: {why}" if (why := model["not_comparable"]) else verdict,
        ]

    columns = ["Model", "Before", "Now", "Change", "95% interval", "Cases", "Verdict"]
    against = {"baseline": found["run"], "aggregate": found["aggregate"] or ""}
    links = [{**link_to(model), **against, "change": "paired"} for model in found["models"]]
    before = {"run": found["run"], "baseline": run, "view": found["baseline_view"], "aggregate": ""}
    by = f"In the view {found['view']}" + (f", by {found['aggregate']}" if found["aggregate"] else "")
    note = f"{by}, paired by case."
    if len(links) > 1:
        note += f" Verdicts allow for the {len(links):,} models; each interval is its model's own."
    rows = [*map(row, found["models"])]
    blocks: list[Block] = [Table("", columns, rows, prose=[6], note=note, row_links=links, column_links=[{}, before])]
    blocks += [Notes(found["differences"])] if found["differences"] else []
    blocks += [Facts(pairs, model["name"]) for model in found["models"] if (pairs := _changed_cases(model, against))]
    return Section(number_text.marked_simulated(f"Against {found['run']}", found), blocks, found["view"])


def _changed_cases(model: BaselineModel, against: Link) -> list[tuple[str, str]]:
    own, pairs = {**link_to(model), **against}, []
    for title, change, ids in (("Worse answers", "worse", model["worse"]), ("Failed calls", "failed", model["failed"])):
        if ids:
            link = {**own, "change": change}
            cases = linked_list(((each, {**link, "page": "case", "id": each}) for each in ids), link, _MOST_CASES)
            pairs.append((Linked((f"{title} ({len(ids):,})", link)), cases))
    if before := model["failed_in_baseline"]:
        pairs.append(("Failed before", Linked((counted(before, "case"), {**own, "change": "failed_before"}))))
    if (model["failed"] or before) and model["answered_interval"]:
        change = difference(model["answered_difference"], model["answered_interval"])
        pairs.append(("Without failed calls", ", 95% interval ".join(change)))
    return pairs


def comparison_outline(found: dict[str, Any], shown: slice | None = None) -> list[Section]:
    """`shown` is the page of the cases that differ, where there are pages."""
    sides = {"a": found["a"]["name"], "b": found["b"]["name"], "aggregate": found["aggregate"] or ""}

    def side(each: dict[str, Any]) -> Linked:
        key = "model" if any(each["name"] in pair for pair in found["pairs"]) else "axis"
        return Linked((score(each["mean_score"]), {**sides, "change": "paired", key: each["name"]}), "  ", each["name"])

    def cases(text: str, change: str) -> tuple[str, Link]:
        return text, {**sides, "page": "cases", "change": change}

    pairs: list[tuple[str, str]] = [("A", side(found["a"])), ("B", side(found["b"]))]
    if bounds := found["interval"]:
        pairs.append(("A - B", ", 95% interval ".join(difference(found["difference"], bounds))))
    paired = f" in the view {found['view']}"
    if found["aggregate"]:
        paired += f", by {found['aggregate']}"
    if len(found["pairs"]) > 1:
        paired += f", each over {len(found['pairs']):,} pairs of models"
    if found["cluster_by"]:
        paired += f", as {found['independent_units']:,} independent by {found['cluster_by']}"
    if found["unpaired"]:
        paired += f"; {found['unpaired']:,} more lack a score from one or both"
    wins, losses, ties = (
        cases(f"{found[count]:,}", change)
        for count, change in (("wins", "better"), ("losses", "worse"), ("ties", "same"))
    )
    pairs += [
        ("Paired", Linked(cases(counted(found["paired"], "case"), "paired"), paired)),
        ("Cases", Linked("A wins ", wins, ", loses ", losses, ", ties ", ties)),
    ]
    blocks: list[Block] = [_verdict(found), Facts(pairs), *notes(found["notices"])]
    if differing := found["differing"]:
        rows = [
            [e["case"], score(e["a"]), score(e["b"]), f"{e['difference']:+.3f}"]
            for e in differing[shown or slice(_MOST_SHOWN)]
        ]
        note = f"--json has {len(differing) - _MOST_SHOWN:,} more." if differing[_MOST_SHOWN:] and not shown else ""
        title, links = "The cases that differ, most first", [{**sides, "page": "case", "id": row[0]} for row in rows]
        blocks.append(Table(title, ["Case", "A", "B", "A - B"], rows, note=note, row_links=links))
    return [Section(number_text.heading(found), [*blocks, Facts([("Checkpoint", found["checkpoint"])])], found["view"])]


def _verdict(found: dict[str, Any]) -> str:
    if found["withheld"]:
        return "No verdict: a score is withheld."
    if found["stopped_early"]:
        return "No verdict: `until` stopped a model, and an ordinary test does not allow for that. See `report`."
    if not found["paired"]:
        return "No verdict: no case has a score from both models."
    return f"{found['better']} scores higher." if found["better"] else "No clear difference."
