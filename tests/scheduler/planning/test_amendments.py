import json
from decimal import Decimal

import pytest

import gridledger
from gridledger.scheduler.planning import pilot
from gridledger.simulator.server import Simulator
from support.project import Project, model
from support.simulator import served_twice

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def run(**options):
    return gridledger.run("grid.yaml", **options)


def case(number, prompt=None, expected="OK"):
    return {"id": str(number), "input": prompt or f"question {number}", "expected": expected}


def test_more_models_cases_and_repeats_run_only_the_new_jobs(project, sim):
    project.write_grid(sim, 2)
    run()
    project.write_grid(sim, [case(3), case(2), case(1)], models=[model("b"), model("a")], repeats=2)
    report = run()
    assert (report["new_calls"], len(sim.calls), report["jobs"]["outcomes"]) == (10, 12, {"answered": 12})
    assert not report["views"][0]["post_hoc"]
    (amendment,) = project.entries("amend")
    assert amendment["changes"] == ["added b", "added 1 case", "repeats was 1, now 2"]
    assert gridledger.verify()


def test_a_new_budget_price_and_limits_hold_for_the_calls_to_come(project, sim):
    sim.configure({"default": {"report_cost": "none", "reply": {"text": "OK", "input_tokens": 10, "output_tokens": 5}}})
    project.write_grid(sim, 2)
    run(limit=1)
    project.write_grid(sim, budget=3, models=[model(price={"input": 10, "output": 20}, rpm=900, timeout=30)])
    report = run()
    assert [entry["cost_usd"] for entry in project.entries("receipt")] == ["0.00002", "0.0002"]
    assert report["cost"]["budget_usd"] == "3"
    assert gridledger.verify()


REFUSED = {
    "temperature was not set, now 0.5": {"models": [model("a", temperature=0.5), model("b")]},
    "max_tokens was 100, now 200": {"defaults": {"max_tokens": 200}},
    'model was "a", now "c"': {"models": [model("a", model="sim/c"), model("b")]},
    "the provider's host": {"providers": {"sim": {"api": "openai", "base_url": "http://localhost:{port}/v1"}}},
    "add `retired: true`": {"models": [model("a")]},
    "repeats was 2, now 1": {"repeats": 1},
    "another prompt for cases '1', '2', '3'": {"system": "Be brief."},
    "another prompt for case '2'": {"cases": [case(1), case(2, "reworded"), case(3)]},
    "no longer has case '3'": {"cases": 2},
}
ANSWERED = {"cases": 3, "models": [model("a"), model("b")], "repeats": 2}


@pytest.fixture(scope="module")
def answered(tmp_path_factory):
    """One finished run, since a refusal must leave it as it was."""
    project = Project(tmp_path_factory.mktemp("answered"))
    with Simulator() as simulator:
        project.write_grid(simulator, **ANSWERED)
        yield project.db, simulator, project.json("run", "grid.yaml")["checkpoint"]


@pytest.mark.xdist_group("refusals")
@pytest.mark.parametrize("difference", REFUSED)
def test_what_would_change_or_drop_an_answer_is_refused_and_leaves_no_trace(project, answered, difference):
    db, simulator, checkpoint = answered
    change = json.loads(json.dumps(REFUSED[difference]).replace("{port}", str(simulator.port)))
    project.write_grid(simulator, **ANSWERED | change)
    with pytest.raises(gridledger.InputError) as error:
        run(db=db)
    assert difference in str(error.value)
    assert "name='grid-2', reuse='grid'" in str(error.value)
    assert (gridledger.report(db=db)["checkpoint"], len(simulator.calls)) == (checkpoint, 12)
    assert difference in project.cli("plan", "grid.yaml", "--db", db, expect=2).stderr


def test_a_model_with_no_answer_may_be_corrected_even_in_its_name(project, sim):
    sim.configure({"models": {"tpyo": {"reply": {"fault": "unknown_model"}}, "b": {"reply": {"fault": "bad_request"}}}})
    project.write_grid(sim, 3, models=[model("a"), model("tpyo"), model("b", temperature=0)])
    assert run()["jobs"]["outcomes"] == {"answered": 3, "pending": 3, "provider_error": 3}
    sim.configure({})
    project.write_grid(sim, models=[model("a"), model("typo"), model("b")])
    report = run()
    assert (report["jobs"]["outcomes"], report["jobs"]["reasked"]) == ({"answered": 9}, 3)
    assert [each["name"] for each in report["views"][0]["models"]] == ["a", "typo", "b"]
    assert not served_twice(sim.calls)
    assert gridledger.verify()


def test_a_longer_timeout_does_not_ask_again_by_itself(project, sim):
    sim.configure({"default": {"reply": {"fault": "stall"}}})
    project.write_grid(sim, 2, models=[model(timeout=0.5)])
    run()
    project.write_grid(sim, models=[model(timeout=60)])
    assert (run()["jobs"]["outcomes"], len(sim.calls)) == ({"timeout": 2}, 2)


def test_a_retired_model_keeps_its_rows_and_money_and_lets_the_run_end(project, sim):
    sim.configure({"models": {"b": {"first": ["OK"], "reply": {"fault": "quota"}}}})
    project.write_grid(sim, 3, models=[model("a"), model("b", concurrency=1)])
    assert run()["state"] == "stopped"
    project.write_grid(sim, models=[model("a"), model("b", retired=True)])
    report = run()
    assert (report["state"], report["new_calls"]) == ("complete", 0)
    assert report["jobs"]["outcomes"] == {"answered": 4, "pending": 2}
    assert Decimal(report["cost"]["known_usd"]) == sim.billed
    assert gridledger.verify()


def test_a_pilot_is_spread_over_the_file_projected_and_widened_only_by_run(project, sim):
    sim.configure({"default": {"reply": {"text": "OK", "cost": "0.0001"}}})
    project.write_grid(sim, 20)
    piloted = project.cli("run", "grid.yaml", "--limit", "4")
    places = sorted(int(call.prompt.split()[1]) - 1 for call in sim.calls)
    assert [place // 5 for place in places] == [0, 1, 2, 3]
    assert len({place % 5 for place in places}) >= 3  # even steps would meet one kind of case in a file of five kinds
    assert "about US$ 0.002" in piloted.stderr and "gridledger run grid.yaml --name grid" in piloted.stderr
    resumed = gridledger.resume()
    assert (resumed["new_calls"], resumed["jobs"]["total"], resumed["pilot"]) == (0, 20, {"cases": 4, "of": 20})
    report = run()
    assert (report["new_calls"], report["pilot"]) == (16, None)
    assert not served_twice(sim.calls)


def test_a_pilot_that_a_release_spread_evenly_keeps_its_cases(project, sim, monkeypatch):
    project.write_grid(sim, 20)
    with monkeypatch.context() as release:
        release.setattr(pilot, "_drawn", lambda indexes, count: indexes[::5][:count])
        first = run(limit=4)
    assert sorted(call.prompt for call in sim.calls) == sorted(f"question {n}" for n in (1, 6, 11, 16))
    assert run(limit=4)["checkpoint"] == first["checkpoint"]
    wider = run(limit=7)
    assert (wider["new_calls"], wider["jobs"]["outcomes"]["answered"]) == (3, 7) and gridledger.verify()


def test_reuse_pays_only_for_requests_that_differ(project, sim):
    sim.configure({"default": {"script": {"twin": ["first", "second", "third"]}}})
    twins = [case("x", "twin"), case("y", "twin")]
    project.write_grid(sim, [case(1), case(2), *twins], models=[model("a", concurrency=1), model("b")])
    run()
    old_texts = {row["case"]: row["text"] for row in gridledger.rows() if row["model"] == "a"}
    asked_before, billed_before = len(sim.calls), sim.billed

    cases = [case("z", "twin"), case("renamed", "question 1"), case(2, "reworded"), *twins]
    project.write_grid(sim, cases, models=[model("a", price={"input": 5, "output": 5}), model("b", temperature=1)])
    report = run(name="second", reuse="grid")
    new_calls = sim.calls[asked_before:]
    assert sorted(call.prompt for call in new_calls if call.model == "a") == ["reworded", "twin"]
    assert (sum(call.model == "b" for call in new_calls), report["jobs"]["reused"]) == (5, 3)
    assert Decimal(report["cost"]["known_usd"]) == sim.billed - billed_before
    texts = {row["case"]: row["text"] for row in gridledger.rows("second") if row["model"] == "a"}
    assert (texts["x"], texts["y"], texts["z"]) == (old_texts["x"], old_texts["y"], "third")
    assert run(name="second", reuse="grid")["checkpoint"] == report["checkpoint"]
    project.cli("export", "second", "--format", "bundle", "--out", "bundle")
    assert gridledger.verify("bundle") and gridledger.verify("second")


def test_reuse_overlooks_the_price_ceiling_that_openrouter_was_sent(project, sim):
    providers = {"openrouter": {"base_url": sim.url, "api_key_env": None}}
    for price, options in ((1, {"limit": 1}), (2, {}), ("2.0", {"name": "second", "reuse": "grid"})):
        priced = model(model="openrouter/sim/a", price={"input": price, "output": 9})
        project.write_grid(cases=3, providers=providers, models=[priced])
        report = run(**options)
    assert (report["jobs"]["reused"], len(sim.calls)) == (3, 3)


def test_regrade_refuses_keys_that_have_slipped_to_other_questions(project, sim):
    cases = [{"input": text, "expected": text} for text in ("one", "two")]
    sim.configure({"default": {"reply": {"echo": True}}})
    project.write_grid(sim, cases)
    checkpoint = run()["checkpoint"]
    project.write_cases([{"input": "zero", "expected": "zero"}, *cases])
    assert "no longer the question" in project.cli("regrade", "grid.yaml", expect=2).stderr
    assert gridledger.report()["checkpoint"] == checkpoint


def test_a_reask_leaves_jobs_outside_the_pilot_as_they_are(project, sim):
    sim.configure({"default": {"script": {"question 2": {"fault": "server_error"}}}})
    project.write_grid(sim, 4)
    run()
    run(limit=2)
    assert gridledger.resume(reask=["provider_error"])["views"][0]["models"][0]["mean_score"] == 0.75


def test_a_changed_answer_key_regrades_without_asking_and_is_marked_post_hoc(project, sim):
    project.write_grid(sim, [case(1), case(2, expected="wrong")])
    assert run()["views"][0]["models"][0]["mean_score"] == 0.5
    project.write_grid(sim, 2)
    (view,) = run()["views"]
    assert (view["models"][0]["mean_score"], view["post_hoc"], len(sim.calls)) == (1, True, 2)
    assert len(project.entries("grade")) == 4
    assert project.json("status")["models"][0]["running_score"] == 1
    assert gridledger.verify()


def test_a_new_route_is_sent_with_the_calls_to_come(project, sim):
    providers = {"openrouter": {"base_url": sim.url, "api_key_env": None}}
    project.write_grid(cases=2, providers=providers, models=[model(model="openrouter/sim/a")])
    run(limit=1)
    project.write_grid(providers=providers, models=[model(model="openrouter/sim/a", route={"only": ["near"]})])
    run()
    assert [json.loads(call.body)["provider"].get("only") for call in sim.calls] == [None, ["near"]]
