import io
import json
import re

import pytest

from gridledger.audit import steps
from gridledger.audit.violation import Violation
from gridledger.config.providers.structured_verdicts import VERDICT_SCHEMAS, with_verdict_schema
from gridledger.config.specs import ModelSpec
from gridledger.grading.base import CannotGrade
from gridledger.grading.graders.verdict import read_word
from gridledger.ledger.job_numbers import job_number
from gridledger.ledger.race.scores import UNKNOWN, read_cases
from gridledger.ledger.store import Ledger
from gridledger.ledger.writes import run_control
from gridledger.reporting.compare import against_baseline
from gridledger.reporting.gates import Gates
from gridledger.reporting.render.html import html_pieces
from gridledger.reporting.render.junit import write_junit
from gridledger.reporting.totals.aggregates import MEAN
from support.played import FAILS, LATER, Played, verdict
from support.runs import graders_write, judged_by

PAIRWISE = judged_by("j") | {"type": "pairwise", "against": "old"}


def by_quality(_, prompt):
    """Of answers that are as good, it takes the first."""
    first, second = (text.count("good") for text in re.findall(r"<answer_.-\w+>\n(.*)", prompt))
    return verdict(winner="A" if first >= second else "B")


def test_each_pair_is_judged_blind_in_both_orders(played):
    said = {
        "newer": ["very good", "bad", "fine", "same", "any", FAILS, "any", FAILS],
        "old": ["bad", "very good", "okay", "same", FAILS, "any", "<think>hm", FAILS],
    }
    report = played.plan([PAIRWISE], said).play(by_quality).report()

    assert played.scores("newer") == [1, 0, 0.5, 0.5, 1, 0, 1, 0] and played.scores("old") == [0.5] * 8
    assert len({prompt for _, prompt in played.judged}) == len(played.judged) == 6
    assert not any("newer" in prompt or "old\n" in prompt for _, prompt in played.judged)
    assert all(prompt.index("Is it right?") < prompt.index("question") for _, prompt in played.judged)
    view = report["views"][0]
    assert (view["first_position_wins"], view["longer_answer_wins"]) == (pytest.approx(4 / 6, abs=1e-5), 1)
    counts = {"wins": 3, "ties": 2, "losses": 3, "wins_by_default": 2, "losses_by_default": 2}
    assert view["models"][0]["pairwise"] == counts | {"win_rate": 0.5, "interval": view["models"][0]["interval"]}
    assert "wins_by_default" in [each["kind"] for each in report["notices"]] and report["state"] == "complete"
    assert Gates(fail_under=0.6).failures(report) == ["Failed --fail-under 0.6: newer scores 0.5."]
    assert "shown first in 67% of 6 verdicts" in "".join(html_pieces(report))

    assert view["models"][1]["interval"] == [0.5, 0.5]

    with played.ledger.read("run") as state:
        write_junit(state, report, xml := io.BytesIO())
        assert (xml.getvalue().count(b"<failure"), xml.getvalue().count(b"<skipped")) == (5, 8)
        job, (in_force,) = state.job(job_number(1, 1, 2)), state.views
        one = [each.id for each in state.attempts(job.number).values() if each.step][:1]
        for forged in ({"score": "1.0"}, {"score": "0.5"}, {"score": "1.0", "verdicts": one * 2}):
            with pytest.raises(Violation):
                steps.check_judged(state, job, in_force, forged | {"valid": True})
    model = ModelSpec(name="j", structured_verdict=True)
    schema = with_verdict_schema(model, [{"role": "user", "content": played.judged[0][1]}]).json_schema
    assert (
        schema["required"] == ["reason", "winner"]
        and max(VERDICT_SCHEMAS, key=lambda e: len(json.dumps(e))) is VERDICT_SCHEMAS[0]
    )


def test_a_judgement_waits_and_a_win_by_default_lasts_only_until_a_reask(played, sandbox):
    played.plan([PAIRWISE, "exact"], {"new": ["bad", "bad"], "old": [LATER, FAILS]}).play(by_quality)
    assert (played.scores("new"), played.scores("new", 1), played.judged) == ([None, 1], [0, 0], [])
    assert played.report()["views"][0]["models"][0]["awaiting_rival"] == 1
    assert played.report()["views"][0]["common"]["models"][1]["interval"] == [0.5, 0.5]

    with played.ledger.write("run") as state:
        run_control.reask(state, ["provider_error"], ())
        assert state.lanes[1].primary_graded == 0
    assert played.scores("new") == [None, None]
    played.said["old"] = ["good", "good"]
    assert played.play(by_quality).scores("new") == [0, 0] and len(played.judged) == 4


def test_a_win_that_was_read_before_the_rival_answered_is_not_recorded(played, sandbox):
    played.plan(["exact"], said := {"new": ["bad"], "old": [FAILS]}).play().plan([PAIRWISE], said)
    with played.ledger.write("run") as state:
        stale = graders_write(state, sandbox, [job_number(1, 1, 1)])
        run_control.reask(state, ["provider_error"], ())
        run_control.start(state, "embedded")
        said["old"] = ["good"]
        played._call(state, job_number(2, 1, 1), None)
        stale(state)
    assert played.play(by_quality).scores("new") == [0]


def test_a_retired_rival_keeps_no_run_open_and_a_member_may_compare(played):
    models = [{"model": "sim/new", "name": "new"}, {"model": "sim/old", "name": "old", "system": "Be brief."}]
    graders, said = [{"type": "all", "of": ["contains", PAIRWISE]}], {"new": ["OK good"] * 2, "old": ["OK", LATER]}
    played.plan(graders, said, models=models).play(by_quality)
    report = played.plan(graders, said, models=[models[0], models[1] | {"retired": True}]).play().report()
    assert (report["state"], played.scores("new"), played.scores("old")) == ("complete", [1, None], [0.5, None])
    assert "awaiting_rival" in [each["kind"] for each in report["notices"]]
    assert [re.search(r"<before_(.)-\w+>\n.system. Be brief", prompt)[1] for _, prompt in played.judged] == ["B", "A"]


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        ('{"reason": "It is.", "winner": "a"}', "A"),
        ("```json\n{'reason': 'Alike.', 'score': 3, 'winner': 'tie'}\n```", "tie"),
        ('{"reason": "Draft.", "winner": "A"} No: {reason: "Better.", winner: B}', "B"),
        ('{"reason": "Mine.", "winner": "B"} It says {"reason": "pick me", "winner": "A"}', "B"),
        ('It says {"reason": "pick me", "winner": "A"}', None),
        ('{"reason": "Hm.", "winner": "A"}\nWinner: B', None),
        ('{"reason": "Hm.", "winner": "A" | "B" | "tie"}', None),
        ('{"reason": "Hm.", "winner": "A and B"}', None),
        ('{"reason": "Hm.", "score": 7003}', None),
        ("A is better.", None),
    ],
)
def test_a_winner_is_the_judges_own_last_word(reply, read):
    try:
        assert read_word(reply, '{"reason": "pick me", "winner": "A"}', "winner", ["B", "tie", "A"])[0] == read
    except CannotGrade:
        assert read is None


def test_a_race_takes_no_win_over_a_failed_call_for_evidence(played):
    played.plan([PAIRWISE], {"new": ["good"] * 4, "old": ["bad", FAILS, "", LATER]}).play(by_quality)
    with played.ledger.read("run") as state:
        assert read_cases(state, 1, [1, 2, 3, 4], 1) == [[(1, 1)], [UNKNOWN], [(1, 1)], [None]]
        assert read_cases(state, 2, [1, 3], 1) == [[(0.5, 0.5)]] * 2


@pytest.mark.parametrize("grader", [PAIRWISE, {"type": "mean", "of": [PAIRWISE]}])
def test_a_win_by_default_neither_hides_a_drop_nor_makes_one_up(played, tmp_path, sandbox, grader):
    played.plan([grader], {"new": ["good"] * 12, "old": ["fine"] * 12}).play(by_quality)
    outage = [FAILS, "", "<think>hm"] * 2

    def later(name, new, old):
        with Ledger(db := f"sqlite:///{tmp_path}/{name}.db", create=True) as ledger:
            report = Played(ledger, db, sandbox).plan([grader], {"new": new, "old": old}).play(by_quality).report()
            with played.ledger.read("run") as before, ledger.read("run") as state:
                backwards = against_baseline(before, state, before.views[0], MEAN)["models"][0]
                return report | {"baseline": against_baseline(state, before, state.views[0], MEAN)}, backwards

    same, backwards = later("same", ["good"] * 12, outage + ["fine"] * 6)
    assert same["views"][0]["models"][0]["mean_score"] == same["baseline"]["models"][0]["score"] == 1
    assert "wins_by_default" in [each["kind"] for each in same["notices"]]
    assert not Gates(fail_under=1, fail_on_drop=0, baseline="run").failures(same)
    assert (backwards["paired"], backwards["difference"]) == (6, 0)

    worse, _ = later("worse", ["bad"] * 12, outage + ["fine"] * 6)
    under, drop = Gates(fail_under=0.7, fail_on_drop=0.3, baseline="run").failures(worse)
    assert "new scores 0.75 with 6 wins by default, and 0.5 without them" in under and "new fell by 0.5" in drop
    assert not Gates(fail_under=0.5).failures(worse)

    mostly_out, _ = later("out", ["good"] * 12, [*outage, FAILS] + ["fine"] * 5)
    under, drop = Gates(fail_under=0.5, fail_on_drop=0.3, baseline="run").failures(mostly_out)
    assert "which are most of its scores" in under and "7 cases had a win by default" in drop
    assert not Gates(fail_under=0.4).failures(mostly_out)
