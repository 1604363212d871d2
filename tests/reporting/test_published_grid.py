"""The 511 published PixRecon jobs, replayed over HTTP, must give the published tables."""

import json
from decimal import Decimal
from types import SimpleNamespace

import pytest

from gridledger.simulator.server import Simulator
from support import replay
from support.project import Project, model

pytestmark = pytest.mark.slow

# Mean, perfect, valid, US$, and the means of the easy, medium, hard and gold cases.
PUBLISHED = {
    "gpt-5.5": (0.999377, 72, 73, "2.4167", [1, 0.998, 1, 1]),
    "gpt-oss-120b": (0.979489, 64, 72, "0.08791679", [1, 0.98, 0.946, 1]),
    "claude-sonnet-5": (0.972603, 71, 71, "1.473024", [1, 1, 0.95, 0.923]),
    "gemma-4-31b-it": (0.957183, 33, 73, "0.02926654", [0.975, 0.936, 0.957, 0.962]),
    "qwen3-235b-a22b-2507": (0.876303, 15, 73, "0.0174200775", [0.871, 0.891, 0.837, 0.923]),
    "gemini-3.1-pro-preview": (0.779577, 56, 57, "4.140344", [0.95, 0.995, 0.25, 1]),
    "deepseek-r1-0528": (0.232877, 17, 17, "1.0028413", [0.15, 0.05, 0, 1]),
}
NAMES = replay.neutral_names(PUBLISHED)
TOTAL = "9.1675127075"


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    jobs, project = replay.published_jobs(), Project(tmp_path_factory.mktemp("replay"))
    (project.folder / "grade.py").write_text(replay.GRADER)
    cases = {job["case_id"]: {"id": job["case_id"], "input": job["case_id"], "tier": job["tier"]} for job in jobs}
    with Simulator(replay.scenario(jobs, NAMES)) as simulator:
        project.write_grid(
            simulator,
            cases.values(),
            budget=100,
            defaults={"max_tokens": replay.MAX_TOKENS},
            models=[model(name, price={"input": 5, "output": 30}) for name in NAMES.values()],
            graders=[{"type": "python", "function": "grade.py:grade"}],
            breakdown=["tier"],
        )
        printed = project.cli("run", "grid.yaml")
        report = project.json("report")
        yield SimpleNamespace(project=project, simulator=simulator, jobs=jobs, printed=printed, report=report)
    project.close()


def scores_of(report, published):
    return next(each for each in report["views"][0]["models"] if each["name"] == NAMES[published])


def test_the_totals_are_the_published_ones_and_what_the_provider_billed(replayed):
    jobs, cost = replayed.report["jobs"], replayed.report["cost"]
    assert (jobs["total"], jobs["attempts"], len(replayed.simulator.calls)) == (511, 520, 520)
    assert jobs["outcomes"] == {"answered": 439, "truncated": 14, "empty": 56, "provider_error": 2}
    assert (cost["known_usd"], cost["unresolved_usd"], cost["held_usd"]) == (TOTAL, "0", "0")
    assert replayed.simulator.billed == Decimal(TOTAL)


@pytest.mark.parametrize("published", PUBLISHED)
def test_each_model_has_its_published_figures(replayed, published):
    found, (mean, perfect, valid, usd, tiers) = scores_of(replayed.report, published), PUBLISHED[published]
    assert (round(found["mean_score"], 6), found["perfect"], found["valid"]) == (mean, perfect, valid)
    assert found["known_usd"] == found["cost_usd"] == usd
    assert abs(Decimal(found["usd_per_perfect"]) - Decimal(usd) / perfect) < Decimal("1e-12")
    by_tier = found["breakdown"]["tier"]
    assert list(by_tier) == ["easy", "medium", "hard", "gold"]
    assert [cell["mean_score"] for cell in by_tier.values()] == pytest.approx(tiers, abs=0.00051)
    assert sum(Decimal(cell["known_usd"]) for cell in by_tier.values()) == Decimal(usd)


def test_failures_are_told_apart_and_priced(replayed):
    found = scores_of(replayed.report, "deepseek-r1-0528")
    wasted = [job for job in replayed.jobs if job["status"] == "empty"]
    assert found["finish_reasons"] == {"answered": {"stop": 17}, "empty": {"length": 47, "stop": 9}}
    assert Decimal(found["failed_usd"]) == sum(Decimal(job["cost_USD"]) for job in wasted)


def test_every_exported_row_is_the_published_job(replayed):
    rows = map(json.loads, replayed.project.cli("export").stdout.splitlines())
    found = {(r["model"], r["case"]): (r["attempts"], Decimal(r["cost_usd"]), r["scores"]["python"]) for r in rows}
    assert found == {
        (NAMES[job["model"]], job["case_id"]): (
            int(job["direct_attempts"]),
            Decimal(job["cost_USD"]),
            float(job["score"]),
        )
        for job in replayed.jobs
    }


def test_thinking_that_ate_the_answer_is_warned_of(replayed):
    assert sum(each["spent_cap_on_reasoning"] for each in replayed.report["models"]) == 61
    assert "Thinking ate the answer in 61 jobs" in replayed.printed.stdout
    assert "max_tokens" in replayed.printed.stdout


def test_running_it_again_makes_no_call(replayed):
    assert replayed.project.json("run", "grid.yaml")["new_calls"] == 0
    assert len(replayed.simulator.calls) == 520


def test_a_higher_bill_stays_unresolved_beside_the_rejected_reservations(replayed):
    project = replayed.project
    reserved = {entry["attempt"]: Decimal(entry["reserved_usd"]) for entry in project.entries("request")}
    rejected = [reserved[entry["attempt"]] for entry in project.entries("receipt") if entry["status"] == 429]
    assert "0.0024675825" in project.cli("reconcile", "--billed", "9.16998029").stdout
    cost = project.json("report")["cost"]
    assert (cost["known_usd"], cost["unresolved_usd"]) == (TOTAL, "0.0024675825")
    assert len(rejected) == 9
    assert Decimal(cost["rejected_usd"]) == sum(rejected) > 0
    assert "0.0024675825" in project.cli("report", "--format", "markdown").stdout

    assert project.json("reconcile", "--billed", TOTAL)["cost"]["unresolved_usd"] == "0"
    project.cli("verify")
