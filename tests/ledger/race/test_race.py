"""Races in a real ledger, fed by the scheduler's own code, with the answers in the order that a test chooses."""

import random

import pytest

import gridledger
from gridledger.audit.bundle import write_bundle
from gridledger.common.errors import InputError
from gridledger.ledger.job_numbers import case_of, job_number, lane_of
from gridledger.ledger.race.race import still_in
from gridledger.ledger.store import Ledger
from gridledger.ledger.writes import receipts, run_control
from gridledger.ledger.writes.decisions import record_decisions
from gridledger.reporting.render.comparison_tables import comparison_outline
from gridledger.reporting.render.decision_text import opening
from gridledger.reporting.render.html import html_pieces
from gridledger.scheduler.queue.celery_app import CALL
from gridledger.scheduler.queue_feeder import Feeder
from support.forgery import Bundle
from support.runs import admit, answer, grade, grid_of, receipt_of, write_grid

ANSWER = answer()


def racing_grid(cases=200, models=("a", "b"), until="best", **settings):
    return grid_of(cases, models, **settings) | {"until": until}


def a_is_best(job):
    return float(lane_of(job) == 1 or case_of(job) % 3 == 0)


class Track:
    def __init__(self, folder):
        self.db = f"sqlite:///{folder}/ledger.db"
        self.ledger = Ledger(self.db, create=True)

    def run(self, grid, score=a_is_best, name="run", pilot=None, first=lambda job: 0, at_once=1000):
        """`score` gives a number, or a receipt. Of the open calls, the `first` are answered first."""
        write_grid(self.ledger, grid, name, pilot)
        with self.ledger.write(name) as state:
            run_control.start(state, "embedded")
            feeder, held, queued = Feeder(), [], []
            while True:
                state.flush()
                if decisions := feeder.follow_race(state):
                    record_decisions(state, state.run.plan, still_in(state), decisions)
                    continue
                shares = {number: 32 for number, lane in state.tested.items() if lane.parked is None}
                messages = feeder.feed(state, shares, 0).messages
                queued += [job for task, _, calls in messages if task == CALL for job, _ in calls]
                state.load(queued)
                for job in (job for job in [*queued] if state.lane(job).open < 32):  # the others were prefetched
                    held.append(admit(state, job, f"attempt-{state.run.size}").reservation)
                    queued.remove(job)
                if not held:
                    break
                held.sort(key=lambda each: first(each.job))
                for each in held[:at_once]:
                    is_answer = isinstance(result := score(each.job), float)
                    receipts.record(state, each, ANSWER if is_answer else result)
                    if is_answer:
                        grade(state, each.job, result)
                del held[:at_once]
            run_control.conclude(state)

    def report(self):
        assert gridledger.verify("run", db=self.db).problem is None
        return gridledger.report("run", db=self.db)


@pytest.fixture
def track(tmp_path):
    made = Track(tmp_path)
    yield made
    made.ledger.close()


def test_skipped_jobs_keep_their_rows_with_no_score_and_lifting_until_asks_them(track):
    grid = racing_grid(models=("a", "b", "c")) | {"repeats": 2}
    track.run(grid)
    report, rows = track.report(), [*gridledger.rows("run", db=track.db)]
    decision, view = report["decision"], report["views"][0]
    skipped = [row for row in rows if row["outcome"] == "skipped"]
    assert (report["state"], decision["settled"], decision["winner"]) == ("complete", True, "a")
    assert len(rows) == 1200 > len(skipped) == decision["skipped"] > 800
    assert {row["scores"]["exact"] for row in skipped} == {None}
    assert float(decision["saved_usd"]) == pytest.approx(len(skipped) * 0.0001)
    assert view["contenders"][0] == "a" and not {each["name"] for each in decision["dropped"]} & {*view["contenders"]}
    assert {(model["mean_score"], model["ungraded"]) for model in view["models"]} == {(None, 0)}
    assert (view["neighbours"], view["common"], report["best"]["name"]) == ([], None, "a")
    assert opening(report)[0].startswith("a is the best of 3 models on these 200 cases")
    assert opening(report)[0] in "".join(html_pieces(report))
    assert write_grid(track.ledger, grid) == []
    track.run({**grid, "until": None})
    report = track.report()
    assert (report["decision"], report["jobs"]["outcomes"]) == (None, {"answered": 1200})
    assert report["jobs"]["attempts"] == 1200


def test_a_stopped_model_has_no_ordinary_interval_or_verdict(track):
    grid = racing_grid(60) | {"aggregate": [{"pass_at": [1]}]}
    track.run(grid | {"until": None}, name="whole")
    track.run(grid)
    report = gridledger.report("run", baseline="whole", db=track.db)
    for model in report["views"][0]["models"]:
        for found, key in (model, "partial_mean_score"), (model["aggregates"]["pass@1"], "partial_score"):
            assert found[key] > 0 and found["partial_interval"] is None
    assert [each["interval"] for each in report["baseline"]["models"]] == [None, None]
    assert 'class="interval"' not in "".join(html_pieces(report))
    stopped, whole = (gridledger.compare(run, "a", "b", db=track.db) for run in ("run", "whole"))
    assert (stopped["interval"], stopped["better"], whole["better"]) == (None, None, "a")
    assert comparison_outline(stopped)[0].blocks[0].startswith("No verdict: `until` stopped")


@pytest.mark.slow
def test_ties_are_seldom_decided_though_one_models_right_answers_come_first(track):
    errors = 0
    for seed in range(12):
        chance = random.Random(seed)
        right = {lane: set(chance.sample(range(1, 65), 32)) for lane in (1, 2)}

        def score(job, right=right):
            return float(case_of(job) in right[lane_of(job)])

        grid = racing_grid(64, until={"goal": "best", "within": 0, "seed": seed})
        track.run(grid, score, f"run-{seed}", first=lambda job: score(job) != (lane_of(job) == 1), at_once=16)
        errors += gridledger.report(f"run-{seed}", db=track.db)["decision"]["settled"]
    assert errors <= 2


def test_the_order_of_the_file_does_not_choose_the_winner(track):
    track.run(racing_grid(300), lambda job: float((case_of(job) <= 90) == (lane_of(job) == 2)))
    assert track.report()["decision"]["winner"] == "a"


def test_failed_calls_are_unknown_but_empty_answers_are_wrong(track):
    failed, empty = receipt_of("provider_error", "rejected"), receipt_of("empty", "known", "0.0001")
    results = {1: failed, 2: 0.8, 3: empty}
    track.run(racing_grid(100, ("a", "b", "c")), lambda job: results[lane_of(job)] if case_of(job) % 9 else 0.5)
    decision = track.report()["decision"]
    assert ([each["name"] for each in decision["dropped"]], decision["still_in"]) == (["c"], ["a", "b"])


def test_the_last_model_waits_for_a_parked_rival_and_a_429_after_the_end_is_skipped(track):
    refused = receipt_of("refused", "rejected")
    track.run(racing_grid(), lambda job: refused if lane_of(job) == 2 else 1.0)
    report = track.report()
    assert (report["state"], report["reason"], report["jobs"]["outcomes"]["answered"]) == ("stopped", "parked", 48)

    def limited_after_20(job, seen=[]):  # noqa: B006
        seen.append(job)
        return 0.0 if len(seen) <= 20 else receipt_of("rate_limited", "rejected")

    track.run(racing_grid(), limited_after_20, at_once=20)
    report = track.report()
    assert (report["state"], report["models"][1]["outcomes"]) == ("complete", {"answered": 20, "skipped": 180})
    assert report["models"][1]["rate_limited"] == 12


def test_a_model_that_is_ahead_leaves_the_providers_turns_to_the_others(track):
    grid = racing_grid(100, concurrency=1)
    grid["providers"]["sim"]["concurrency"] = 1
    write_grid(track.ledger, grid | {"until": None})
    with track.ledger.write("run") as state:
        run_control.start(state, "embedded")
        for case in range(1, 91):
            receipts.record(state, admit(state, job := job_number(1, 1, case), "early").reservation, ANSWER)
            grade(state, job)
    track.run(grid, lambda job: 1.0)
    assert track.report()["state"] == "complete"


def test_a_short_budget_stops_the_race_undecided_and_a_larger_one_settles_it(track):
    track.run(racing_grid(budget=0.001))
    report = track.report()
    assert (report["reason"], report["decision"]["settled"], report["decision"]["skipped"]) == ("budget", False, 0)
    assert opening(report) == ["No model is yet shown to be the best (still in: a, b); no job was skipped."]
    track.run(racing_grid())
    assert [track.report()["decision"][key] for key in ("winner", "voided_by")] == ["a", []]


@pytest.mark.parametrize(
    ("change", "voided_by"),
    [
        ({"until": {"goal": "best", "seed": 1, "confidence": 0.9}}, ["confidence", "seed"]),
        ({"models": grid_of(models="abc")["models"]}, ["models"]),
        ({"graders": ["contains"]}, ["primary view"]),
        ({"budget": 2}, []),
    ],
)
def test_changed_terms_void_the_guarantee(track, change, voided_by):
    track.run(racing_grid(100))
    write_grid(track.ledger, racing_grid(100) | change)
    report = track.report()
    assert report["decision"]["voided_by"] == voided_by
    is_void = bool(voided_by)
    assert ("guarantee_void" in [each["kind"] for each in report["notices"]]) == is_void
    assert ("skipped" in report["jobs"]["outcomes"], report["decision"]["settled"]) == (not is_void, not is_void)


def test_a_pilots_answers_count_and_its_decision_is_made_afresh_for_all_the_cases(track):
    track.run(racing_grid(), pilot=30)
    assert "on these 30 cases" in opening(track.report())[0]
    track.run(racing_grid())
    report = track.report()
    assert "on these 200 cases" in opening(report)[0] and "at 95% confidence" in opening(report)[0]
    assert report["jobs"]["attempts"] == report["jobs"]["outcomes"]["answered"] < 200


def test_a_forged_decision_is_caught(track, tmp_path):
    track.run(racing_grid(100))
    with track.ledger.read("run") as state:
        write_bundle(state, tmp_path / "bundle", {})
    bundle = Bundle(tmp_path / "bundle", None)
    assert bundle.verify()
    at = next(index for index, entry in enumerate(bundle.entries) if entry["kind"] == "decision")
    before, real = bundle.entries[:at], bundle.entries[at]
    assert (real["standing"], real["model"]) == ("dropped", "b")
    won = {key: value for key, value in real.items() if key != "by"} | {"standing": "won"}
    for entries, problem in [
        ([*before, real | {"lane": 1, "model": "a", "by": 2}], "do not show that 'a' has been beaten"),
        ([*before, real | {"cases": 3}], "do not show that 'b' has been beaten"),
        ([*before[:10], real], "do not show that 'b' has been beaten"),
        ([*before, won], "do not show that 'b' has won"),
        ([*before, real, won], "not in the race"),
        ([*before, won | {"standing": "passed"}], "not a decision that the plan's `until` can reach"),
    ]:
        bundle.rewrite(entries)
        assert problem in bundle.verify().problem


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        ({"graders": []}, {}, "has no `graders`"),
        ({"models": grid_of()["models"]}, {}, "two or more models"),
        ({"on_failure": "withhold"}, {}, "cannot go with"),
        ({"until": {"goal": "gate", "within": 0.1}}, {}, "a gate's margin is"),
        ({"until": {"confidence": 95}}, {}, "confidence"),
        ({"until": "fastest"}, {}, "best"),
        ({}, {"until": "bset"}, "must be best, gate or none"),
        ({}, {"until": "gate"}, "needs a gate to decide"),
        ({}, {"fail_under": 0.5}, "needs every job's score"),
    ],
)
def test_what_cannot_be_raced_is_refused_before_anything_is_written(tmp_path, change, keywords, message):
    with pytest.raises(InputError, match=message):
        gridledger.run(racing_grid(3) | change, db=f"sqlite:///{tmp_path}/ledger.db", **keywords)
    assert not (tmp_path / "ledger.db").exists()
