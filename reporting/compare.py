"""Results case by case: the table of every model's scores, and two models compared."""

from collections.abc import Iterator
from typing import Any

from ..common.display_text import counted
from ..common.errors import InputError
from ..ledger.books import Books
from ..ledger.storage.database import Database
from ..ledger.tables import Lane, ViewRow
from .build import build_report, only_view
from .job_score import score_job
from .render import report_sections
from .render.blocks import Block, Facts, Section, Table
from .render.number_text import heading, score
from .totals.case_walk import CaseJobs, walk
from .totals.statistics import Sample, tidy

_MOST_SHOWN = 50


def _mean(scores: list[float]) -> float | None:
    return tidy(sum(scores) / len(scores)) if scores else None


def case_table(books: Books, view: ViewRow) -> dict[str, Any]:
    """A model's score is its mean over the repeats that have one, and its outcome is null where theirs differ."""
    names, ordered = [lane.name for lane in books.tested.values()], []
    for case in (case for page in walk(books) for case in page):
        scores: dict[str, list[float]] = {name: [] for name in names}
        outcomes: dict[str, str | None] = {}
        for record in case.records:
            name, outcome = record.lane.name, record.job.outcome
            outcomes[name] = outcome if outcomes.get(name, outcome) == outcome else None
            if (found := score_job(books, record, view).score) is not None:
                scores[name].append(found)
        means = {name: _mean(own) for name, own in scores.items()}
        mean = _mean([each for each in means.values() if each is not None])
        row = {"case": case.row.id, "mean_score": mean, "scores": means, "outcomes": outcomes}
        ordered.append((2 if mean is None else mean, case.row.number, row))
    return {"view": view.name, "models": names, "rows": [row for _, _, row in sorted(ordered)]}


def _pairs(books: Books, view: ViewRow, a: Lane, b: Lane) -> Iterator[tuple[CaseJobs, float, float]]:
    """Each model's mean over the repeats that both have a score for."""
    for case in (case for page in walk(books, [a.number, b.number]) for case in page):
        scores = {(each.lane.number, each.repeat): score_job(books, each, view).score for each in case.records}
        both = [
            (first, second)
            for (lane, repeat), first in scores.items()
            if lane == a.number and first is not None and (second := scores.get((b.number, repeat))) is not None
        ]
        if both:
            yield case, sum(first for first, _ in both) / len(both), sum(second for _, second in both) / len(both)


def compare_models(database: Database, books: Books, view: ViewRow, a: Lane, b: Lane) -> dict[str, Any]:
    """Differences are A less B, and a win is A's."""
    if a is b:
        raise InputError(f"A and B are both {a.name}. Name two different models.")
    first, second, differences, differing = Sample(), Sample(), Sample(), []
    for case, of_a, of_b in _pairs(books, view, a, b):
        difference = tidy(of_a - of_b)
        for sample, value in ((first, of_a), (second, of_b), (differences, difference)):
            sample.add(case.unit, value)
        if difference:
            row = {"case": case.row.id, "a": tidy(of_a), "b": tidy(of_b), "difference": difference}
            differing.append((-abs(difference), case.row.number, row))
    report = only_view(build_report(database, books), view.name, {a.name, b.name})
    withheld = any(model["withheld"] for model in report["views"][0]["models"])
    bounds = None if withheld else differences.difference_interval()
    wins = sum(row["difference"] > 0 for _, _, row in differing)
    return {
        **{name: report[name] for name in ("run", "state", "reason", "simulated", "checkpoint", "cluster_by")},
        "view": view.name,
        "a": {"name": a.name, "mean_score": None if withheld else first.mean()},
        "b": {"name": b.name, "mean_score": None if withheld else second.mean()},
        "paired": differences.count,
        "unpaired": report["dataset"]["cases"] - differences.count,
        "independent_units": differences.units,
        "withheld": withheld,
        "difference": None if withheld else differences.mean(),
        "interval": bounds,
        "better": bounds and (a.name if bounds[0] > 0 else b.name if bounds[1] < 0 else None),
        "wins": wins,
        "losses": len(differing) - wins,
        "ties": differences.count - len(differing),
        "differing": [row for _, _, row in sorted(differing)],
        "notices": report["notices"],
    }


def comparison_outline(found: dict[str, Any]) -> list[Section]:
    a, b = found["a"], found["b"]
    pairs = [("A", f"{score(a['mean_score'])}  {a['name']}"), ("B", f"{score(b['mean_score'])}  {b['name']}")]
    if bounds := found["interval"]:
        pairs.append(("A - B", f"{found['difference']:+.3f}, 95% interval {bounds[0]:+.3f} to {bounds[1]:+.3f}"))
    paired = f"{counted(found['paired'], 'case')} in the view {found['view']}"
    paired += f", as {found['independent_units']:,} independent by {found['cluster_by']}" * bool(found["cluster_by"])
    paired += f"; {found['unpaired']:,} more lack a score from one or both" * bool(found["unpaired"])
    pairs += [
        ("Paired", paired),
        ("Cases", f"A wins {found['wins']:,}, loses {found['losses']:,}, ties {found['ties']:,}"),
    ]
    blocks: list[Block] = [_verdict(found), Facts(pairs), *report_sections.notes(found["notices"])]
    if differing := found["differing"]:
        rows = [[e["case"], score(e["a"]), score(e["b"]), f"{e['difference']:+.3f}"] for e in differing[:_MOST_SHOWN]]
        note = f"--json has {len(differing) - _MOST_SHOWN:,} more." * (len(differing) > _MOST_SHOWN)
        blocks.append(Table("The cases that differ, most first", ["Case", "A", "B", "A - B"], rows, note=note))
    return [Section(heading(found), [*blocks, Facts([("Checkpoint", found["checkpoint"])])])]


def _verdict(found: dict[str, Any]) -> str:
    if found["withheld"]:
        return "No verdict: a score is withheld."
    if not found["paired"]:
        return "No verdict: no case has a score from both models."
    return f"{found['better']} scores higher." if found["better"] else "No clear difference."
