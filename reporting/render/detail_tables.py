"""The tables that go below a model's score: metrics, labels, confusions, and single cases."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...common.display_text import counted
from ...result_types import GraderDetails, ModelScores, View
from ..totals.case_walk import label
from .blocks import Block, Folded, Linked, Passage, RowsFrom, Shaded, Table
from .grader_tables import is_shown_here, left_out, member_scores, rival_answers
from .number_text import NOTHING, clipped, number, out_of, score, shown_name
from .report_tables import Heading, counts_by, link_to, matrix

MOST_ROWS = 40  # of labels or confusions, which a grader can make without limit


def metrics(view: View, models: Sequence[ModelScores], most: int) -> Iterator[Table]:
    def cell(metric: dict[str, Any] | None) -> str:
        return f"{number(metric['sum'])} in {metric['assessed']:,}" if metric and metric["assessed"] else NOTHING

    every = [name for name in view["pooled"]["metrics"] if not is_shown_here(view, name)]
    if names := every[:most]:
        rows = [(who, [cell(m["metrics"].get(name)) for name in names]) for who, m in _with_pooled(view, models)]
        title, note = "Metrics: each one's sum in the jobs where it was assessed", left_out(len(every), "metric", most)
        yield matrix(title, "Metric", [(name, {"metric": name}) for name in names], rows, note)


def _with_pooled(view: View, models: Sequence[ModelScores]) -> list[tuple[Heading, GraderDetails]]:
    rows: list[tuple[Heading, GraderDetails]] = [((shown_name(model), link_to(model)), model) for model in models]
    return [*rows, (("All models", {}), view["pooled"])] if len(models) > 1 else rows


def label_accuracy(view: View, models: Sequence[ModelScores], most: int) -> Iterator[Table]:
    """A table for each check; with no checks, for how often the given label was the expected one."""

    def cell(label: dict[str, Any] | None, check: str | None) -> str:
        if label is None or (check is not None and check not in label["checks"]):
            return NOTHING
        counts = {"right": label["matched"], "assessed": label["items"]} if check is None else label["checks"][check]
        return Shaded(out_of(counts["right"], counts["assessed"]), counts["right"] / counts["assessed"])

    pooled = view["pooled"]["labels"]
    names = sorted(sorted(pooled, key=lambda name: -pooled[name]["items"])[:most])
    checks = list(dict.fromkeys(check for name in names for check in pooled[name]["checks"]))
    for check in (checks[:most] or [None]) if names else []:
        rows = [(who, [cell(m["labels"].get(name), check) for name in names]) for who, m in _with_pooled(view, models)]
        title = f"Accuracy{f' of {check}' if check else ''} by expected label"
        across = [(name, {"expected": name}) for name in names]
        yield matrix(title, "Expected", across, rows, left_out(len(pooled), "label", most))


def confusions(view: View, models: Sequence[ModelScores], most: int) -> Iterator[Table]:
    counts = {m["name"]: {(c["expected"], c["got"]): c["items"] for c in m["confusions"]} for m in models}
    pooled, rows = view["pooled"]["confusions"], []
    for each in pooled[:most]:
        pair = each["expected"], each["got"]
        whose = counts_by((name, own[pair], {"model": name}) for name, own in counts.items() if pair in own)
        rows.append([pair[0], "(left out)" if pair[1] is None else pair[1], f"{each['items']:,}", whose])
    if rows:
        columns, note = ["Expected", "Got", "Items", "By model"], left_out(len(pooled), "confusion", most)
        links = [{"expected": each["expected"], "got": label(each["got"])} for each in pooled[:most]]
        yield Table("Confusions", columns, rows, keys=2, prose=[3], note=note, row_links=links)


def cases(table: dict[str, Any]) -> Table:
    def cell(value: float | None, outcome: str | None = None) -> str:
        if outcome in (None, "answered"):
            return Shaded("ungraded" if outcome and value is None else score(value), value)
        return Shaded(score(value) if value else outcome, value)

    def cells(row: dict[str, Any]) -> list[str]:
        of_models = (cell(row["scores"][name], row["outcomes"][name]) for name in table["models"])
        return [row["case"], cell(row["mean_score"]), *of_models]

    title = f"Scores in {table['view']}, hardest first"
    return Table(title, ["Case", "Mean", *table["models"]], RowsFrom(table["rows"], cells))


def failed_answers(table: dict[str, Any]) -> Iterator[Block]:
    failed, total = table["failed"], table["failed_in_all"]
    answers = [
        Folded(
            Linked(
                (each["model"], {"model": each["model"]}),
                ", case ",
                (each["case"], {"page": "case", "id": each["case"]}),
                f", repeat {each['repeat']}" if each["repeat"] > 1 else "",
                f": {score(each['score'])} ({clipped(each['reason'] or each['outcome'], 100)})",
                ", a near miss" if each["near_miss"] else "",
                ", reviewed" if each["review"] else "",
            ),
            [*_failed_answer(each)],
        )
        for each in failed
    ]
    if failed:
        title = f"{len(failed):,} of the {counted(total, 'failed answer')}: `export --failed` has them all, and whole"
        yield Folded(title if len(failed) < total else f"The {counted(total, 'failed answer')}", answers)


def _failed_answer(found: dict[str, Any]) -> Iterator[Block]:
    def passages(**titles: str) -> Iterator[Passage]:
        return (Passage(title, found[key]) for key, title in titles.items() if found[key])

    if found["question"] or found["images"]:
        yield Passage("Question", found["question"], images=tuple(found["images"]))
    yield from passages(expected="Expected")
    if found["extracted"] != found["answer"]:
        yield from passages(extracted="Read as")
    yield from passages(answer="Answer")
    yield from rival_answers(found["compared_with"])
    yield from passages(dialogue="Dialogue", state="The latest state", calls="The agent's calls")
    if found["members"]:
        yield member_scores(found["members"])
    if review := found["review"]:
        yield Passage(f"Reviewed by {review['by']}: {score(review['score'])}", review["note"] or "(no note)")
