from math import nan

import pytest

from gridledger.reporting.decision import running_means
from gridledger.reporting.render.race_chart import race_charts


def chart_of(*models, primary=True):
    """Each model is its standing, when that was decided, and its scores."""
    rows, progress = [], []
    for name, (standing, cases, scores) in enumerate(models):
        facts = {"standing": standing, "decided_at": cases, "beaten_by": "0", "retired": False}
        rows.append({"name": str(name), "outcomes": {"skipped": 1}, **facts})
        progress.append({"name": str(name), "means": running_means(scores, [cases]), "baseline_means": None})
    return next(race_charts({"decision": {"progress": progress}}, {"primary": primary, "models": rows}), None)


def test_a_case_with_no_score_is_no_zero_and_a_line_ends_with_its_last_score():
    assert running_means([nan, 1, nan, 0, nan, nan]) == [[2, 1], [4, 0.5]]
    assert running_means([nan, nan], [2]) == []


def test_a_long_race_has_few_points_and_keeps_its_decision_and_its_end():
    points = dict(running_means([1, 0] * 50_001, [77_777]))
    assert len(points) < 300 and (points[77_777], points[100_002]) == (pytest.approx(38_889 / 77_777), 0.5)


@pytest.mark.parametrize(
    "models",
    [
        [(None, None, [1])],
        [(None, None, [0] * 50), (None, None, []), (None, None, [nan] * 30 + [1])],
        [("won", 9000, [1, 1, 0] * 3000), ("dropped", 2, [0, 0]), ("dropped", 900, [1, 0] * 500)],
        [("dropped", n + 5, [1] * (n + 9)) for n in range(60)],
    ],
)
def test_every_line_mark_and_number_is_inside_the_chart(models):
    chart = chart_of(*models)
    assert len(chart.marks) == min(40, sum(bool(scores) for *_, scores in models))
    for line in chart.marks:
        assert (line.mark is None) == (line.standing == "still in") and (not line.mark or line.mark[1] in line.points)
        assert all(chart.x.start <= x <= 460 and 0 <= y <= chart.y.start for x, y in (*line.points, line.number_at))
    assert chart.x.ticks(least_step=1) and chart.y.ticks()


def test_only_the_primary_view_of_a_race_that_has_begun_has_one():
    assert chart_of((None, None, [])) is None and chart_of((None, None, [1]), primary=False) is None
