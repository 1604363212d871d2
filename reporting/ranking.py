"""The order in which a view's models are shown."""

from collections.abc import Sequence

from ..ledger.race.terms import Standing
from ..ledger.states import SKIPPED
from ..result_types import Mean, ModelScores

_STAYED: dict[str | None, int] = {Standing.WON: 0, Standing.PASSED: 0, Standing.DROPPED: 2, Standing.FAILED: 2}


def best_score(cell: Mean) -> float | None:
    """The whole score, or else the partial one."""
    return cell["partial_mean_score"] if cell["mean_score"] is None else cell["mean_score"]


def ranked(models: Sequence[ModelScores]) -> list[ModelScores]:
    """Whole scores first, and the highest first. Once jobs are skipped, by how long each model stayed in."""
    if any(SKIPPED in model["outcomes"] for model in models):
        return sorted(models, key=lambda m: (m["retired"], _STAYED.get(m["standing"], 1), -(m["decided_at"] or 0)))
    return sorted(
        models, key=lambda m: (_left_early(m), m["mean_score"] is None, best_score(m) is None, -(best_score(m) or 0))
    )


def _left_early(model: ModelScores) -> bool:
    """Its score is then on other cases than the rest's."""
    return model["retired"] and model["mean_score"] is None
