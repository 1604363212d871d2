"""The tables of one kind of grader: a composed one's members, labels, pairwise wins, a judge's agreement, reviews."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...common.display_text import counted
from ...result_types import Agreement, Classification, ModelScores, Reviews, View
from ..near_misses.notice import if_right
from ..totals.grader_metrics import PASS_ABOVE
from ..totals.pairwise import bias
from .blocks import Block, Linked, Passage, Shaded, Table
from .number_text import NOTHING, listed, mean, out_of, score, shown_name, so_far
from .report_tables import SCORED, Columns, by_model, count_of, interval_text, link_to

_MOST_IN_A_MATRIX = 40  # its cells grow with the square
_COUNTS = ("wins", "ties", "losses", "wins_by_default", "losses_by_default")
_RESULTS = {name.replace("_", " ").capitalize(): name for name in _COUNTS}
_BIASES = {"first_position_wins": "the answer shown first", "longer_answer_wins": "the longer answer"}


def is_shown_here(view: View, metric: str) -> bool:
    is_bias = metric.rpartition("/")[2].removesuffix("_of") in _BIASES and bool(view["judges"])
    return is_bias or metric in view["members"]


def headline(view: View, models: Sequence[ModelScores]) -> Iterator[Block]:
    yield from _members(view, models)
    yield from _wins(view, models)
    yield from _attempts(models)
    if any(model["classification"] for model in models):
        yield by_model("Classification", models, {"Macro F1": lambda m: _part(m, m["classification"], "macro_f1")})


def _part(model: Mapping[str, Any], found: Mapping[str, Any] | None, name: str) -> str:
    """A figure that rests on the same jobs as the model's score."""
    return NOTHING if found is None or found[name] is None else so_far(score(found[name]), model)


def _attempts(models: Sequence[Any]) -> Iterator[Table]:
    columns: Columns[Any] = {
        "Attempted": lambda model: out_of(model["attempted"]["jobs"], model["scored"]),
        "Score where attempted": lambda model: _part(model, model["attempted"], "mean_score"),
        "F-score": lambda model: _part(model, model["attempted"], "f_score"),
    }
    if models := [model for model in models if model["attempted"]]:
        note = "The F-score is the harmonic mean of the score, and the score where attempted."
        yield by_model("Attempted answers", models, columns, note)


def _members(view: View, models: Sequence[ModelScores]) -> Iterator[Table]:
    def cell(found: dict[str, Any]) -> str:
        text = f"{score(found['mean'])} in {found['assessed']:,}"
        return Shaded(text, found["mean"]) if found["assessed"] else NOTHING

    if rows := [[name, *(cell(model["members"][name]) for model in models)] for name in view["members"]]:
        note = "Each one's mean, in the answers that it graded. `all` and `any` stop once the score is certain."
        down, across = [{"metric": name} for name in view["members"]], [{}, *map(link_to, models)]
        title, columns = f"Members of {view['name']}", ["Member", *map(shown_name, models)]
        yield Table(title, columns, rows, note=note, row_links=down, column_links=across)


def member_scores(members: Mapping[str, float | None]) -> Table:
    """Of one answer."""
    rows = [[name, Shaded("not graded" if found is None else score(found), found)] for name, found in members.items()]
    return Table("", ["Member", "Score"], rows)


def rival_answers(rivals: Sequence[Mapping[str, Any]]) -> Iterator[Passage]:
    for each in rivals:
        how = "" if each["outcome"] == "answered" else f" ({each['outcome']})"
        yield Passage(f"Compared with {each['model']}{how}", each["answer"] or "")


def _wins(view: View, models: Sequence[ModelScores]) -> Iterator[Block]:
    if compared := [{**model, **found} for model in models if (found := model["pairwise"])]:
        columns: Columns[Any] = {"Win rate": mean, "95% interval": interval_text}
        columns |= {heading: count_of(name) for heading, name in _RESULTS.items()}
        links = dict.fromkeys(columns, SCORED) | {heading: {"has": name} for heading, name in _RESULTS.items()}
        note = "A tie is half a win. By default: one of the two failed or was invalid, so no judge was called."
        yield by_model(f"Against {view['against']}", compared, columns, note, links)
    biases = _BIASES.items() if view["first_position_wins"] is not None else ()
    shares = ((what, *bias(view["pooled"], name)) for name, what in biases)
    if said := [
        f"{what} in {share:.0%} of {counted(of, 'verdict')}" for what, share, of in shares if share is not None
    ]:
        yield f"Of its winners, the judge chose {', and '.join(said)}. With no bias for position, the first is 50%."


def by_label(models: Sequence[ModelScores], most: int) -> Iterator[Table]:
    for model in models:
        if (found := model["classification"]) and found["jobs"]:
            yield _labels(model, found, most)
            yield _matrix(model, found, _commonest(found, _MOST_IN_A_MATRIX))


def _labels(model: ModelScores, found: Classification, most: int) -> Table:
    def cells(label: Mapping[str, Any]) -> list[str]:
        shares = (label[key] for key in ("precision", "recall", "f1"))
        return [*(Shaded(score(share), share) for share in shares), f"{label['support']:,}"]

    labels = _commonest(found, most)
    return Table(
        f"Labels: {shown_name(model)}",
        ["Label", "Precision", "Recall", "F1", "Support"],
        [[name, *cells(found["labels"][name])] for name in labels],
        note=left_out(len(found["labels"]), "label", most),
        row_links=[{**link_to(model), "expected": name} for name in labels],
        cell_links={(row, 1): {**link_to(model), "got": name} for row, name in enumerate(labels)},
    )


def left_out(count: int, noun: str, most: int) -> str:
    return f"`report --json` has {counted(count - most, f'more {noun}')}." if count > most else ""


def _commonest(found: Classification, most: int) -> list[str]:
    kept = set(sorted(found["labels"], key=lambda name: -found["labels"][name]["support"])[:most])
    return [name for name in found["labels"] if name in kept]


def _matrix(model: ModelScores, found: Classification, labels: list[str]) -> Table:
    def cell(expected: str, got: str) -> str:
        jobs = found["matrix"][expected][got]
        share = jobs / found["labels"][expected]["support"] if jobs else None
        return Shaded(f"{jobs:,}", share if share is None or got == expected else 0)

    columns = [*labels, *(name for name in found["matrix"][labels[0]] if name not in found["labels"])]
    rows = [[expected, *(cell(expected, got) for got in columns)] for expected in labels]
    note = "A row for each expected label, and a column for each given one."
    if len(labels) < len(found["labels"]):
        note += f" Only the {len(labels)} commonest are here."
    return Table(
        f"Confusion matrix: {shown_name(model)}",
        ["Expected", *columns],
        rows,
        note=note,
        row_links=[{**link_to(model), "expected": name} for name in labels],
        column_links=[{}, *({"got": name} for name in columns)],
    )


def _agreement_cells(each: Agreement, *, of_the_other: bool = False) -> list[str]:
    """The first of the two counts is of the passes of the section's view alone, or else `of_the_other`."""

    def versus(text: str, how: str) -> Linked:
        return Linked((text, {"versus": f"{how}:{each['view']}"}))

    first, second = ("fails", "passes") if of_the_other else ("passes", "fails")
    return [
        versus(each["view"], "differs"),
        versus(f"{each['answers']:,}", "both"),
        versus(score(each["agreement"]), "agrees"),
        versus("undefined" if each["kappa"] is None else f"{each['kappa']:.3f}", "both"),
        versus(f"{each['only_judge_passes']:,}", first),
        versus(f"{each['only_other_passes']:,}", second),
    ]


def agreement(view: View) -> Iterator[Table]:
    note = f"Over the answers that both views graded. A score above {PASS_ABOVE} is a pass."
    if any(each["kappa"] is None for each in view["agreement"]):
        note += " Kappa is undefined when both pass every answer, both fail every one, or there is none."
    if rows := [*map(_agreement_cells, view["agreement"])]:
        columns = ["With", "Answers", "Agreement", "Cohen's kappa", "Only judge passes", "Only other passes"]
        yield Table("Agreement with other views", columns, rows, note=note)


def reviews(found: Reviews) -> Iterator[Block]:
    base = found["base"]
    rest = f"The other jobs have their scores from {base}." if base else "No other answer has a score."
    yield Linked((counted(found["jobs"], "answer"), {"has": "review"}), f" reviewed by {listed(found['by'])}. {rest}")
    if rows := [_agreement_cells(each, of_the_other=True) for each in found["agreement"].values()]:
        columns = ["View", "Answers", "Agreement", "Cohen's kappa", "Only view passes", "Only reviewers pass"]
        note = f"Over the reviewed answers, which may not be typical. A score above {PASS_ABOVE} is a pass."
        yield Table("Agreement with the reviewers", columns, rows, note=note)


def near_misses(models: Sequence[ModelScores]) -> Iterator[Table]:
    def best(model: ModelScores) -> str:
        found = if_right(model)
        return f"({score(found)})" if found is not None and model["mean_score"] is None else score(found)

    if models := [model for model in models if model["near_misses"]]:
        columns = {"Near misses": count_of("near_misses"), "Score": mean, "If all are right": best}
        links = {"Near misses": {"has": "near_miss"}, "Score": SCORED, "If all are right": None}
        yield by_model("Near misses", models, columns, "Answers that scored 0 but hold the expected one.", links)
