from decimal import Decimal

import pytest
import yaml

from support.project import PRICE, model

pytestmark = pytest.mark.slow


def test_the_demo_runs_a_suite_on_simulated_models(project):
    report = project.json("demo")
    scores = {each["name"]: each["mean_score"] for each in report["views"][0]["models"]}
    assert (report["state"], report["simulated"], report["jobs"]["total"]) == ("complete", True, 438)
    assert report["jobs"]["attempts"] > 438
    assert scores.pop("sim-careful") == scores.pop("sim-rate-limited") == scores.pop("sim-bad-at-time-zones+tool") == 1
    assert [view["judge"] for view in report["views"]] == [None, "judge:sim-judge"]
    assert len(scores) == 3 and all(0 < score < 1 for score in scores.values())


def test_init_writes_a_grid_that_runs_and_never_overwrites(project, sim):
    project.cli("init")
    path = project.folder / "grid.yaml"
    grid = yaml.safe_load(path.read_text())
    grid["providers"] = {"openrouter": {"base_url": sim.url}}
    path.write_text(yaml.safe_dump(grid | {"models": [{"model": "openrouter/sim/a", "price": PRICE}]}))
    assert "already has grid.yaml, cases.csv" in project.cli("init", expect=2).stderr
    sim.configure({"default": {"script": {"What is the capital of Peru?": "lima"}}})
    report = project.json("run", "grid.yaml", env={"OPENROUTER_API_KEY": "a-simulated-key"})
    assert [view["models"][0]["mean_score"] for view in report["views"]] == [0.1, 0]


def test_plan_bounds_the_bill_and_neither_asks_nor_writes(project, sim):
    providers = {"sim": {"api": "openai", "base_url": sim.url, "api_key_env": "SIM_ACCESS"}}
    project.write_grid(cases=40, providers=providers, budget="0.002", system="[red]Be brief.\x1b[2J")
    text = project.cli("plan", "grid.yaml").stdout
    assert "1 model × 40 cases = 40 jobs" in text and "question 1" in text and "[red]Be brief.\\x1b[2J" in text
    assert "cannot hold the asked concurrency" in text and "export SIM_ACCESS" in text
    plan = project.json("plan", "grid.yaml")
    assert not sim.calls and not (project.folder / ".gridledger").exists()

    sim.configure({"default": {"reply": {"fault": "truncated"}}})
    project.cli("run", "grid.yaml", "--budget", plan["worst_case_usd"], env={"SIM_ACCESS": "x"})
    assert sim.billed <= Decimal(plan["worst_case_usd"])
    assert sum(Decimal(entry["reserved_usd"]) for entry in project.entries("request")) == Decimal(
        plan["worst_case_usd"]
    )


def test_everything_is_checked_before_the_first_call(project, sim):
    cases = [{"input": "fine", "expected": "1"}, {"input": "no key"}, {"input": "words", "expected": "many"}]
    project.write_grid(sim, cases, models=[model(), {"model": "sim/unpriced"}], graders=[{"type": "number"}])
    errors = project.cli("run", "grid.yaml", expect=2).stderr
    assert "cases.jsonl:2" in errors and "cases.jsonl:3" in errors
    assert "- {model: sim/unpriced, price: {input:" in errors
    refused = project.cli("run", "grid.yaml", "--broker", "redis://:hunter2/x@127.0.0.1:1/0", expect=2).stderr
    assert "%2F" in refused and "hunter2" not in refused
    for flag, value in (("--budget", "-1"), ("--budget", "inf"), ("--db", "mysql://127.0.0.1/x"), ("--name", " ")):
        assert flag in project.cli("run", "grid.yaml", flag, value, expect=2).stderr
    assert not sim.calls and not (project.folder / ".gridledger").exists()
