"""What `report --cases` adds: each case's scores, and the answers that failed."""

from collections.abc import Iterator
from typing import Any

from ...common.display_text import counted
from .blocks import Block, Folded, Passage, RowsFrom, Shaded, Table
from .number_text import score


def cases(table: dict[str, Any]) -> Table:
    def cell(value: float | None, outcome: str | None = None) -> str:
        if outcome in (None, "answered"):
            return Shaded("ungraded" if outcome and value is None else score(value), value)
        return Shaded(score(value) if value else outcome, value)

    def cells(row: dict[str, Any]) -> list[str]:
        return [
            row["case"],
            cell(row["mean_score"]),
            *(cell(row["scores"][m], row["outcomes"][m]) for m in table["models"]),
        ]

    title = f"Scores in {table['view']}, hardest first"
    return Table(title, ["Case", "Mean", *table["models"]], RowsFrom(table["rows"], cells))


def failed_answers(table: dict[str, Any]) -> Iterator[Block]:
    failed, total = table["failed"], table["failed_in_all"]
    titles = {"question": "Question", "expected": "Expected", "extracted": "Read as", "answer": "Answer"}
    answers = [
        Folded(
            f"{each['model']}, case {each['case']}"
            + f", repeat {each['repeat']}" * (each["repeat"] > 1)
            + f": {score(each['score'])} ({each['reason'] or each['outcome']:.100})",
            [
                Passage(title, each[key])
                for key, title in titles.items()
                if each[key] and (key != "extracted" or each[key] != each["answer"])
            ],
        )
        for each in failed
    ]
    if failed:
        title = f"{len(failed):,} of the {counted(total, 'failed answer')}: `export --failed` has them all, and whole"
        yield Folded(title if len(failed) < total else f"The {counted(total, 'failed answer')}", answers)
