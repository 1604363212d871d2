"""How an agent's job ends, and what other commands make of it."""

import json
import shutil
from decimal import Decimal

import pytest
import yaml

from gridledger.config.specs import ModelSpec
from gridledger.simulator.server import Simulator
from gridledger.worker.agents.requests import identity
from support.agents import notices, rows, write_agent
from support.forgery import Bundle
from support.project import Project, model, wait_until

ENDINGS = """
    if question == "fails":
        ask(f"before failing, {os.environ['SEARCH_TOKEN']}")
        sys.exit(f"no such index, {os.environ['SEARCH_TOKEN']}")
    elif question == "loops":
        for n in range(99):
            print(ask(f"loop {n}"), flush=True)
    elif question == "spends":
        ask("dear 1"), ask("dear 2")
    elif question == "bad data":
        open(os.environ["GRIDLEDGER_DATA"], "w").write("{")
    elif question == "leaves":
        client = send(chat("left behind"))
        open("old.new", "w").write(os.environ["OPENAI_API_KEY"])
        os.rename("old.new", "old")
        wait_for("arrived")
        print("OK", flush=True)
        os._exit(0)
    elif question == "borrows":
        wait_for("old")
        while post({}, key=open("old").read())[0] != 401:
            time.sleep(0.01)
        open("expired", "w").close()
        print("OK")
    elif question == "small":
        print(ask("small", max_tokens=5))
"""


def test_each_ending_has_its_outcome_and_the_report_tells_what_a_score_hides(project, sim):
    script = {"dear 1": {"text": "OK", "cost": "0.0019"}, "left behind": {"text": "OK", "hold": True}}
    sim.configure({"default": {"script": script}})
    names = ["fails", "loops", "spends", "bad data", "leaves", "borrows", "silent", "small"]
    agent = write_agent(project, ENDINGS, max_calls=3, max_usd=0.004)
    cases = [{"id": each, "input": each, "expected": "OK"} for each in names]
    project.write_grid(sim, cases, models=[model(max_tokens=1000, agent=agent)])
    plan = project.json("plan", "grid.yaml")
    assert Decimal(plan["worst_case_usd"]) == len(names) * Decimal("0.004")
    running = project.start("run", "grid.yaml", "--json", env={"SEARCH_TOKEN": "tok-0123456789abcdef"})
    sim.wait_for(lambda _: any(call.prompt == "left behind" for call in sim.calls))
    (project.folder / "arrived").touch()
    wait_until((project.folder / "expired").exists)
    sim.release()
    report = json.loads(project.finish(running).stdout)

    found = {row["case"]: row for row in rows(project)}
    assert {name: (row["outcome"], row["steps"], row["scores"]["exact"]) for name, row in found.items()} == {
        "fails": ("provider_error", 1, 0),
        "loops": ("truncated", 3, 0),
        "spends": ("truncated", 1, 0),
        "bad data": ("provider_error", 0, 0),
        "leaves": ("answered", 1, 1),
        "borrows": ("answered", 0, 1),
        "silent": ("empty", 0, 0),
        "small": ("answered", 1, 1),
    }
    assert found["fails"]["error"] == "the agent exited with status 1: no such index, [key removed]"
    assert "max_calls of 3" in found["loops"]["error"] and "max_usd of US$ 0.004" in found["spends"]["error"]
    assert Decimal(report["cost"]["known_usd"]) == sim.billed == sum(Decimal(row["cost_usd"]) for row in found.values())
    assert "answered 2 jobs with no call" in notices(report, "agent_no_calls")
    assert "in 2 jobs" in notices(report, "agent_limit")
    reserved = {entry["case"]: Decimal(entry["reserved_usd"]) for entry in project.entries("request")}
    assert reserved["small"] < reserved["fails"] / 5
    shown = project.cli("show", "grid", "a", "fails").stdout
    assert "before failing, [key removed]" in shown and "no such index" in shown
    assert project.json("verify")["ok"]


def test_an_answer_after_a_failed_or_cut_call_is_told_and_a_fork_asks_only_the_failed_one_again(project, sim):
    sim.configure({"default": {"script": {"down": [{"fault": "server_error"}, "OK"], "cut": {"fault": "truncated"}}}})
    source = """
        ask(f"before {question}")
        print("OK" if post(chat(question))[0] == 200 else "Sorry")
    """
    cases = [{"id": each, "input": each, "expected": "OK"} for each in ("up", "down", "cut")]
    project.write_grid(sim, cases, models=[model(agent=write_agent(project, source))])
    report = project.json("run", "grid.yaml")
    assert "in 1 job." in notices(report, "agent_failed_calls") and "in 1 job." in notices(report, "agent_cut_replies")

    fork = project.json("run", "grid.yaml", "--fork", "--baseline", "grid")
    assert [call.prompt for call in sim.calls[6:]] == ["down"] and fork["views"][0]["models"][0]["mean_score"] == 1
    assert not notices(fork, "agent_failed_calls") and notices(fork, "agent_cut_replies")
    assert fork["baseline"]["models"][0]["failed_in_baseline"] == 1


def test_the_timeout_is_for_the_programs_own_time_and_for_each_call(project, sim):
    sim.configure({"default": {"script": {"stalls": {"fault": "stall"}, "streams": {"fault": "stall_mid_body"}}}})
    source = """
        time.sleep(600 * (question == "hangs"))
        if question == "streams":
            said = send(chat(question, stream=True)).makefile().read()
            print(said.split()[1], said.count("data: ") > 1, "within the timeout" in said)
        else:
            print(*(post(chat(question))[0] for _ in range(2)))
    """
    cases = [{"input": each} for each in ("hangs", "stalls", "streams")]
    project.write_grid(sim, cases, models=[model(timeout=3, agent=write_agent(project, source))], graders=[])
    project.cli("run", "grid.yaml")
    assert [row["text"] or row["outcome"] for row in rows(project)] == ["timeout", "504 504", "200 True True"]
    assert len(sim.calls) == 2


LONG = """
    messages = []
    for n in range(12):
        messages.append({"role": "user", "content": f"{question}, part {n}: " + os.environ["NOTES"][n * 400 :][:400]})
        messages.append({"role": "assistant", "content": ask(messages)})
    print(ask("sum up", "cheap"))
"""
NOTES = {"NOTES": "".join(f"{n * n * 7919:x}" for n in range(1000))}


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("agents"))
    project.env |= NOTES
    with Simulator({"models": {"j": {"reply": '{"reason": "fine", "score": 1}'}}}) as sim:
        agent = write_agent(project, LONG, max_calls=13, max_usd=1, also={"cheap": model("helper")})
        graders = ["exact", {"type": "judge", "model": model("j"), "rubric": "Is it fine?"}]
        project.write_grid(sim, 2, models=[model(agent=agent)], graders=graders)
        project.cli("run", "grid.yaml")
        project.cli("export", "grid", "--format", "bundle", "--out", "bundle")
        yield project, sim
    project.close()


@pytest.mark.slow
def test_reuse_pays_only_for_the_requests_that_differ(long_run, tmp_path):
    project, sim = long_run
    assert [row["scores"] for row in rows(project)] == [{"exact": 1, "judge": 1}] * 2
    paid = len(sim.calls)
    project.cli("unpack", "bundle", tmp_path / "again")
    other = Project(tmp_path / "again")
    (other.folder / "agent.py").write_text((project.folder / "agent.py").read_text())
    report = other.json("run", "grid.yaml", "--reuse", project.folder / "bundle")
    assert (len(sim.calls), report["models"][0]["reused"], other.entries("launch")) == (paid, 2, [])
    assert [(row["text"], row["steps"], row["scores"]["judge"]) for row in rows(other)] == [("OK", 13, 1)] * 2
    assert other.json("verify")["ok"]

    program = other.folder / "agent.py"
    program.write_text(program.read_text().replace("sum up", "conclude"))
    assert "the hash of agent.py" in other.cli("run", "grid.yaml", expect=2).stderr
    grid = yaml.safe_load((other.folder / "grid.yaml").read_text())
    (other.folder / "grid.yaml").write_text(yaml.safe_dump(grid | {"graders": ["exact"]}))
    name = other.json("run", "grid.yaml", "--fork", env=NOTES)["run"]
    assert [call.prompt for call in sim.calls[paid:]] == ["conclude"] * 2
    assert [(row["steps"], len(row["transcript"])) for row in rows(other, name)] == [(13, 13)] * 2
    assert other.json("verify", name)["ok"]


@pytest.mark.slow
def test_a_conversation_is_stored_once(long_run):
    project, _ = long_run
    hashes = {entry["request_sha256"] for entry in project.entries("request") if "identity_sha256" in entry}
    with project.run_state() as state:
        longest = max(map(len, state.read_blobs(hashes).values()))
        stored = state.sql.connection.exec_driver_sql("SELECT sha256, length(data) FROM blobs").all()
    assert sum(size for sha256, size in stored if sha256 in hashes) < 2 * 1.2 * longest
    files = (each for each in (project.folder / "bundle").rglob("*") if each.name in hashes)
    assert sum(each.stat().st_size for each in files) < 2 * 1.5 * longest


def _moved(entries, kind, before):
    """The first entry of a kind, put in front of the first of another."""
    moved = next(each for each in entries if each["kind"] == kind)
    rest = [each for each in entries if each is not moved]
    rest.insert(next(n for n, each in enumerate(rest) if each["kind"] == before), moved)
    return rest


def _changed(entries, kind, **changes):
    first = next(each for each in entries if each["kind"] == kind)
    return [each | changes if each is first else each for each in entries]


def _repeated(entries, after, **changes):
    """The first request once more, after an entry about it."""
    request = next(each for each in entries if each["kind"] == "request")
    place = next(
        n for n, each in enumerate(entries) if (each["kind"], each.get("attempt")) == (after, request["attempt"])
    )
    return [*entries[: place + 1], request | {"attempt": "again"} | changes, *entries[place + 1 :]]


@pytest.mark.slow
def test_verify_holds_an_agents_job_to_the_promises(long_run, tmp_path):
    shutil.copytree(long_run[0].folder / "bundle", tmp_path / "bundle")
    bundle = Bundle(tmp_path / "bundle", None)
    entries = bundle.entries
    assert bundle.verify().ok
    request = next(each for each in entries if each["kind"] == "request")
    last = max((each for each in entries if each.get("job") == request["job"] and each["kind"] == "exit"), key=str)
    body = bundle.load(request["request_sha256"]) | {"max_tokens": 101}
    uncapped = {"request_sha256": bundle.store(body), "identity_sha256": identity(ModelSpec(name="a", model="a"), body)}
    one_more = request | {"attempt": "more", "step": 14}
    forgeries = {
        "agent that is not running": _moved(entries, "request", "launch"),
        "with a call open": [*_repeated(entries, "request")[: request["seq"]], last],
        "repeats a request that is open": _repeated(entries, "request", step=99),
        "sends again a call that was sent": _repeated(entries, "receipt"),
        "beyond the agent's max_calls": [*entries[: last["seq"] - 1], one_more],
        "beyond the agent's max_usd": _changed(entries, "request", reserved_usd="1.01"),
        "reserves less than its body requires": _changed(entries, "request", reserved_usd="0.0005"),
        "planned model and settings": _changed(entries, "request", **uncapped),
        "not the one that it names": _changed(entries, "request", identity_sha256="0" * 64),
        "its cost is US$ 0": _changed(entries, "receipt", cost_usd="0"),
        "not the planned case": _changed(entries, "launch", request_sha256=bundle.store({"expected": "OK"})),
        "its text does not bear out": _changed(entries, "exit", result="empty"),
    }
    for problem, forged in forgeries.items():
        bundle.rewrite(forged)
        assert problem in (bundle.verify().problem or "")


def test_until_stops_launching_the_agent_of_a_model_that_is_beaten(project, sim):
    sim.configure({"models": {"weak": {"reply": "no"}}})
    agent = write_agent(project, "print(ask(question))")
    project.write_grid(
        sim, 200, until="best", models=[model(name, agent=agent, concurrency=2) for name in ("a", "weak")]
    )
    report = project.json("run", "grid.yaml")
    assert (report["state"], report["decision"]["winner"]) == ("complete", "a")
    assert 400 - report["decision"]["skipped"] == len(project.entries("launch")) == len(sim.calls) < 150
    assert project.json("verify")["ok"]


def test_a_max_usd_that_the_first_request_passes_parks_the_model_and_scores_no_job(project, sim):
    def write(max_usd):
        agent = write_agent(project, "print(ask('hello'))", max_usd=max_usd)
        project.write_grid(sim, 2, models=[model(max_tokens=1000, agent=agent)])

    write(0.001)
    stopped = project.cli("run", "grid.yaml", expect=3)
    assert "Raise `max_usd` or lower `max_tokens`" in stopped.stderr + stopped.stdout
    assert [row["outcome"] for row in rows(project)] == ["pending"] * 2 and not sim.calls
    write(0.01)
    assert project.json("run", "grid.yaml")["jobs"]["outcomes"] == {"answered": 2}
    project.cli("verify")


def test_a_program_that_ends_while_a_request_passes_its_max_usd_is_not_launched_again(project, sim):
    source = """
        ask("hello", max_tokens=10)
        send(chat("too expensive", max_tokens=1000))
        time.sleep(0.01)
        os._exit(1)
    """
    project.write_grid(sim, 4, models=[model(max_tokens=1000, agent=write_agent(project, source, max_usd=0.001))])
    project.cli("run", "grid.yaml", expect=None)
    assert len(project.entries("launch")) == len(sim.calls) == 4
    assert "pending" not in {row["outcome"] for row in rows(project)}
