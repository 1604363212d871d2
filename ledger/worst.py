"""The most that jobs can reserve over all their steps."""

from ..config.specs import ModelSpec
from . import money
from .finishing import JUDGE_FRAMING_BYTES
from .transcript import most_growth

_BYTES_A_TOKEN = 4  # a judge counts another model's answer by its bytes


def of_jobs(terms: money.Terms, model: ModelSpec, prompt_bytes: int, jobs: int) -> int:
    """`prompt_bytes` is the sum over the jobs."""
    steps = range(model.max_steps)
    return sum(money.reservation(terms, prompt_bytes + jobs * step * most_growth(model), jobs) for step in steps)


def of_judging(judge: money.Terms, judged: ModelSpec, prompt_bytes: int, jobs: int) -> int:
    answers = (1 + judged.turns) * judged.max_tokens * _BYTES_A_TOKEN
    return money.reservation(judge, prompt_bytes + jobs * (answers + JUDGE_FRAMING_BYTES), jobs)
