"""The notice for near misses that are enough to matter."""

from collections.abc import Iterator

from ...common.statistics import tidy
from ...result_types import ModelScores, Report
from ..ranking import best_score
from ..render.number_text import listed, score

_MOST_MODELS = 20


def near_miss_notices(report: Report) -> Iterator[tuple[str, ...]]:
    for view in report["views"]:
        means = [(model, mean) for model in view["models"] if (mean := best_score(model)) is not None]
        effects = []
        for model, mean in means:
            if not (count := model["near_misses"]):
                continue
            best = if_right(model) or mean
            reached = [other["name"] for other, theirs in means if other is not model and mean <= theirs <= best + 1e-9]
            if reached or count * 100 > model["scored"]:
                rank = f", which could change its rank against {listed(reached)}" if reached else ""
                effects.append(f"{model['name']} has {count:,} and would go from {score(mean)} to {score(best)}{rank}")
        if effects:
            said = "; ".join([*effects[:_MOST_MODELS], *(["and so for others"] if effects[_MOST_MODELS:] else [])])
            text = f"Near misses in {view['name']}: answers that scored 0 but hold the expected one. If they are right,"
            yield "near_misses", f"{text} {said}. Read them with `gridledger export --near-misses`.", view["name"]


def if_right(model: ModelScores) -> float | None:
    """Its mean score, had all its near misses scored 1."""
    return None if (mean := best_score(model)) is None else tidy(mean + model["near_misses"] / model["scored"])
