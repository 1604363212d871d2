"""Runs whose scores need a word of warning, and the commands that change scores after the fact."""

import re

import pytest
from statsmodels.stats.proportion import proportion_confint

from support.project import model
from support.results import exported, imported, notices, rewrite, scores

pytestmark = pytest.mark.slow


def test_a_pilot_has_only_a_partial_score_by_which_it_is_gated(project, sim):
    project.write_grid(sim, 10)
    report = project.json("run", "grid.yaml", "--limit", 4)
    found = scores(report)["a"]
    assert (found["mean_score"], found["interval"], found["partial_mean_score"], found["scored"]) == (None, None, 1, 4)
    assert "pilot" in notices(report) and "incomplete" not in notices(report)
    assert [row["scores"]["exact"] for row in exported(project)].count(None) == 6
    project.cli("report", "--fail-under", 1)


def test_a_finished_pilot_reads_as_finished_until_its_models_differ_in_their_cases(project, sim):
    cases = [{"input": f"q{n}", "expected": "OK", "tier": f"t{n // 5}"} for n in range(10)]
    more = {"breakdown": ["tier"], "aggregate": [{"macro": "tier"}]}
    project.write_grid(sim, cases, **more)
    shown = project.cli("run", "grid.yaml", "--limit", 4).stdout
    assert all(each in shown for each in ("a pilot of 4 cases", " 4/4 ", "t0 (2)", "4 answered, 6 outside the pilot"))
    paper = project.cli("report", "--format", "latex").stdout
    assert r"\footnotesize A pilot: 4 of the 10" in paper
    assert not re.search(r"\(\d\.\d|No reply|brackets", shown + paper)

    project.cli("submit", "grid.yaml", "--limit", 6)
    wider = project.cli("report").stdout
    assert "(1.000)" in wider and "No reply yet for 2 of 6 jobs" in wider
    project.cli("run", "grid.yaml")
    project.write_grid(sim, cases, models=[model(), model("b")], **more)
    mixed = project.json("run", "grid.yaml", "--limit", 4)
    assert not scores(mixed)["b"]["covers_pilot"] and "in brackets" in notices(mixed)["pilot"]


def test_brackets_are_explained_only_where_a_score_is_in_them(project, sim):
    sim.configure({"default": {"reply": {"fault": "empty"}}})
    project.write_grid(sim, 4, on_failure="withhold")
    project.cli("submit", "grid.yaml", "--limit", 2)
    assert "brackets" not in notices(project.json("report"))["incomplete"]
    withheld = project.json("run", "grid.yaml", "--limit", 2)
    assert scores(withheld)["a"]["withheld"] and "brackets" not in notices(withheld)["pilot"]


def test_a_run_that_has_asked_nothing_still_has_every_row(project, sim):
    project.write_grid(
        sim, 2, budget=0, models=[model(), model("b")], repeats=2, breakdown=["served_by"], cluster_by="input"
    )
    assert "stopped (budget)" in project.cli("run", "grid.yaml", expect=3).stdout
    assert "No reply yet for 8 of 8 jobs" in project.cli("report", "--format", "html", "--cases").stdout
    assert "no case has a score from both" in project.cli("compare", "a", "b").stdout
    assert "There is no answer" in project.cli("show", "a", "1", "--repeat", 2).stdout
    assert project.cli("export", "--format", "csv").stdout.count(",pending,") == 8


def test_a_reasked_job_counts_as_zero_in_the_first_attempt_score(project, sim):
    sim.configure({"default": {"script": {"question 2": [{"fault": "drop"}, "OK"]}}})
    project.write_grid(sim, 4)
    assert scores(project.json("run", "grid.yaml"))["a"]["provisional"]
    report = project.json("resume", "--reask", "lost")
    found = scores(report)["a"]
    assert (found["mean_score"], found["first_attempt_score"], found["provisional"]) == (1, 0.75, False)
    assert "0.750" in notices(report)["reasked"]
    job = project.json("show", "a", "2")
    assert ([attempt["line"] for attempt in job["attempts"]], job["cost_usd"]) == (["unresolved", "known"], None)


def test_reused_and_imported_answers_never_look_free(project, sim):
    project.write_grid(sim, 3)
    project.cli("run", "grid.yaml")
    rewrite(project, models=[model(), imported(project, "file", {"1": "OK", "2": "NO", "3": " "})])
    report = project.json("run", "grid.yaml", "--name", "again", "--reuse", "grid")
    for found in scores(report).values():
        assert (found["cost_usd"], found["usd_per_perfect"], found["paid_elsewhere"]) == (None, None, 3)
    assert scores(report)["file"]["outcomes"] == {"answered": 2, "empty": 1}
    assert {"reused", "imported"} <= notices(report).keys()
    assert {(row["origin"], row["cost_usd"]) for row in exported(project)} == {("reused", None), ("imported", None)}
    assert "elsewhere" in project.cli("report").stdout
    project.cli("export", "--format", "bundle")
    assert "paid elsewhere" in project.cli("show", "again-bundle", "a", "1").stdout


def test_repeats_are_one_unit_and_their_spread_is_given(project, sim):
    sim.configure({"default": {"script": {"question 1": "NO", "question 2": ["NO", "OK"]}}})
    project.write_grid(sim, 4, repeats=2, models=[model(concurrency=1), model("b", concurrency=1)])
    found = scores(project.json("run", "grid.yaml"))["a"]
    assert (found["jobs"], found["independent_units"], found["mean_score"]) == (8, 4, 0.625)
    assert found["interval"][0] < proportion_confint(5, 8, method="wilson")[0]
    assert sorted(found["repeats"]["mean_scores"]) == [0.5, 0.75]
    assert found["repeats"]["stdev"] == pytest.approx(0.1768, abs=1e-4)
    assert found["repeats"]["cases"] == {"all_correct": 2, "some_correct": 1, "none_correct": 1, "incomplete": 0}
    assert "Sometimes" in project.cli("report").stdout
    assert project.json("compare", "a", "b")["ties"] == 4


def test_a_group_may_be_scattered_through_the_file(project):
    groups = 1100  # so that a group's cases lie pages apart
    cases = [{"id": str(n), "expected": "OK", "group": n % groups} for n in range(2 * groups)]
    answers = {case["id"]: "NO" if case["group"] < 110 else "OK" for case in cases} | {"alone": "OK"}
    cases.append({"id": "alone", "expected": "OK"})
    project.write_grid(cases=cases, models=[imported(project, "file", answers)], cluster_by="group")
    found = scores(project.json("run", "grid.yaml"))["file"]
    assert (found["independent_units"], found["groups"]["total"], found["groups"]["none_correct"]) == (1101, 1100, 110)
    assert found["interval"] == pytest.approx(proportion_confint(990, 1100, method="wilson"), abs=1e-4)


def test_a_run_with_no_graders_shows_outcomes_and_cost_and_can_be_graded_later(project, sim):
    project.write_grid(sim, 3, graders=[])
    printed = project.cli("run", "grid.yaml").stdout
    assert "answered (stop): 3" in printed
    assert "no graders" in project.cli("report", "--out", "report.html", "--fail-under", 0, expect=1).stderr
    assert "answered (stop): 3" in (project.folder / "report.html").read_text()
    assert "regrade" in project.cli("report", "--cases", expect=2).stderr

    rewrite(project, graders=[{"type": "exact"}])
    (view,) = project.json("regrade", "grid.yaml")["views"]
    assert (view["post_hoc"], view["change"], view["models"][0]["mean_score"], len(sim.calls)) == (True, "added", 1, 3)


def test_a_grader_that_raises_leaves_no_score_until_it_is_mended(project, sim):
    grader = project.folder / "grade.py"
    grader.write_text("def grade(case, answer):\n    return 1 / (case.id != '2')\n")
    project.write_grid(sim, 3, graders=[{"type": "python", "function": "grade.py:grade"}])
    report = project.json("run", "grid.yaml", expect=3)
    found = scores(report)["a"]
    assert (found["mean_score"], found["partial_mean_score"], found["ungraded"], found["usd_per_perfect"]) == (
        None,
        1,
        1,
        None,
    )
    assert "ungraded" in notices(report)
    assert "ZeroDivisionError" in project.cli("show", "a", "2").stdout

    grader.write_text("def grade(case, answer):\n    return case.id != '2'\n")
    report = project.json("regrade", "grid.yaml")
    assert (report["state"], scores(report)["a"]["perfect"], report["views"][0]["change"]) == (
        "complete",
        2,
        "code changed",
    )


def test_a_corrected_answer_key_is_post_hoc_and_the_earlier_means_stay(project, sim):
    cases = [{"id": str(n), "input": f"question {n}", "expected": "OK" if n else "0K"} for n in range(4)]
    project.write_grid(sim, cases, graders=[{"type": "exact"}, {"type": "contains"}])
    before = project.json("run", "grid.yaml")
    project.cli("verify", "--regrade", "grid.yaml")

    project.write_cases([case | {"expected": "OK"} for case in cases])
    assert "case 0" in project.cli("verify", "--regrade", "grid.yaml", expect=1).stdout
    rewrite(project, graders=[{"type": "exact"}])
    after = project.json("regrade", "grid.yaml", "--note", "a zero for an O")

    assert (scores(after)["a"]["mean_score"], after["views"][0]["post_hoc"], len(sim.calls)) == (1, True, 4)
    earlier = [(v["name"], v["change"], v["note"], v["models"][0]["mean_score"]) for v in after["earlier_views"]]
    assert earlier == [("exact", "answer key changed", "a zero for an O", 0.75), ("contains", "removed", None, 0.75)]
    assert after["dataset"]["sha256"] != before["dataset"]["sha256"]
    for wanted in ("post hoc", "a zero for an O", "0.750"):
        assert wanted in project.cli("report").stdout
    grades = project.json("show", "a", "0")["grades"]
    assert [(grade["replaced"], grade["score"]) for grade in grades] == [(False, 1), (True, 0), (True, 0)]
    project.cli("verify", "--regrade", "grid.yaml", "--checkpoint", before["checkpoint"])


def test_answers_that_come_after_a_change_do_not_enter_the_earlier_view(project, sim, db_url):
    project.env["GRIDLEDGER_DB"] = db_url
    project.write_grid(sim, 2)
    project.cli("run", "grid.yaml")
    sim.configure({"default": {"reply": {"fault": "empty"}}})
    project.write_grid(sim, 4, models=[model(), model("later")], graders=[{"type": "exact", "ignore_case": True}])
    (earlier,) = project.json("run", "grid.yaml")["earlier_views"]
    assert [(each["name"], each["mean_score"], each["jobs"]) for each in earlier["models"]] == [("a", 1, 2)]


def test_reconcile_settles_a_call_and_so_the_cost_per_perfect_job(project, sim):
    sim.configure(
        {
            "default": {
                "script": {"question 1": {"fault": "no_usage", "cost": "0.00002"}},
                "reply": {"text": "OK", "cost": "0.0001"},
            }
        }
    )
    provider = {"base_url": f"{sim.origin}/api/v1"}
    project.env["OPENROUTER_API_KEY"] = "simulated-key"
    project.write_grid(cases=2, providers={"openrouter": provider}, models=[model() | {"model": "openrouter/sim/a"}])
    assert scores(project.json("run", "grid.yaml"))["a"]["usd_per_perfect"] is None
    project.cli("reconcile")
    report = project.json("report")
    assert (scores(report)["a"]["usd_per_perfect"], report["cost"]["unresolved_usd"]) == ("0.00006", "0")


def test_a_comparison_in_a_finished_pilot_misses_no_reply_of_the_other_models(project, sim):
    project.write_grid(sim, 4, models=[model(name) for name in "abc"])
    project.cli("run", "grid.yaml", "--limit", 2)
    assert "incomplete" not in notices(project.json("compare", "a", "b"))
