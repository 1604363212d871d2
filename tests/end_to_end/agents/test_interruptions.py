"""An agent that is killed, stopped or short of money starts again, and nothing is paid for twice."""

import os
import signal
from collections import Counter
from decimal import Decimal

import psutil
import pytest

from support.agents import rows, write_agent
from support.project import model, read_until, wait_until

ECHO = {"reply": {"echo": True}}


def asked(sim):
    return Counter(call.prompt for call in sim.calls)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_after_a_kill_recorded_replies_are_free_and_a_job_that_cannot_be_replayed_is_lost(project, sim):
    sim.configure({"default": ECHO | {"script": {"open 2": {"echo": True, "hold": True}}}})
    source = """
        import subprocess
        again = os.path.exists("again")
        keys = {"seed": 1, "top_p": 1} if again else {"top_p": 1, "seed": 1}
        said = [ask(f"{question} 1", **keys), ask(f"{question} 1", **keys)]
        if question == "changes":
            said.append(ask(f"changes at {time.time()}"))
        if not again:
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            open(question, "w").close()
            if question != "open":
                time.sleep(600)
        print(len(said), ask(f"{question} 2"))
    """
    cases = [{"id": each, "input": each, "expected": f"2 {each} 2"} for each in ("steady", "changes", "open")]
    project.write_grid(sim, cases, models=[model(agent=write_agent(project, source))])
    running = project.start("run", "grid.yaml", fresh=True)
    wait_until(lambda: all((project.folder / each["id"]).exists() for each in cases) and sim.open_calls == 1)
    engine = psutil.Process(project.json("status")["workers"][0]["pid"])
    family = engine.children(recursive=True)
    assert sum(each.name() == "sleep" for each in family) == 3
    engine.suspend()  # so that it does not drain when its parent dies
    running.kill()
    engine.kill()
    running.wait()
    wait_until(lambda: all(map(is_gone, family)), "every process of the run to end")
    before = asked(sim)

    (project.folder / "again").touch()
    sim.configure({"default": ECHO})
    assert "with 1 call open" in project.cli("resume").stderr
    steady, changes, still_open = rows(project)
    assert (steady["outcome"], steady["text"], steady["steps"]) == ("answered", "2 steady 2", 3)
    assert changes["outcome"] == "lost" and "asked for something else, with 1 recorded call unused" in changes["error"]
    assert still_open["outcome"] == "lost" and "whose reply was lost" in still_open["error"]
    assert asked(sim) - before == {"steady 2": 1}

    before = asked(sim)
    report = project.json("resume", "--reask", "lost")
    assert sorted(each[:10] for each in (asked(sim) - before).elements()) == ["changes 2", "changes at", "open 2"]
    assert [(row["outcome"], row["steps"]) for row in rows(project)] == [("answered", n) for n in (3, 4, 3)]
    assert report["models"][0]["reasked"] == 2 and Decimal(report["cost"]["unresolved_usd"]) > 0
    assert project.json("verify")["ok"]


def test_no_request_that_comes_together_with_a_lost_one_is_paid_for(project, sim):
    sim.configure({"default": {"script": {"open": {"text": "OK", "hold": True}}}})
    source = """
        if not os.path.exists("again"):
            ask("open")
        open("ready", "w").close()
        wait_for("frozen")
        clients = [send(chat(text)) for text in ("new 1", "open", "new 2")]
        open("sent", "w").close()
        time.sleep(600)
    """
    project.write_grid(sim, 1, models=[model(agent=write_agent(project, source))])
    running = project.start("run", "grid.yaml")
    wait_until(lambda: sim.open_calls == 1)
    psutil.Process(project.json("status")["workers"][0]["pid"]).kill()
    project.finish(running, expect=None)

    (project.folder / "again").touch()
    resumed = project.start("resume")
    wait_until((project.folder / "ready").exists)
    (engine,) = (psutil.Process(each["pid"]) for each in project.json("status")["workers"])
    engine.suspend()  # so that it reads all three in one turn
    (project.folder / "frozen").touch()
    wait_until((project.folder / "sent").exists)
    engine.resume()
    project.finish(resumed, expect=None)
    assert asked(sim) == {"open": 1} and [row["outcome"] for row in rows(project)] == ["lost"]
    project.cli("verify")


def test_a_replay_tells_a_request_that_shared_a_call_from_one_that_wants_a_second_answer(project, sim):
    sim.configure({"default": ECHO | {"script": {"shared": {"echo": True, "hold": True}}}})
    source = """
        again = os.path.exists("again")
        if question == "shared":
            first = send(chat(question))
            time.sleep(0.1 * again)  # by when a replay that took no time has answered
            second = send(chat(question))
            post({})  # which is refused once both have been read
            open("both sent", "w").close()
            first.makefile("rb").read(), second.makefile("rb").read()
        else:
            ask(question)
        if not again:
            open(question, "w").close()
            time.sleep(600)
        print(ask(question) if question == "twice" else question)
    """
    cases = [{"id": each, "input": each, "expected": each} for each in ("shared", "twice")]
    project.write_grid(sim, cases, models=[model(agent=write_agent(project, source))])
    running = project.start("run", "grid.yaml")
    wait_until(lambda: (project.folder / "both sent").exists() and any(call.prompt == "shared" for call in sim.calls))
    sim.release()
    wait_until(lambda: all((project.folder / each["id"]).exists() for each in cases))
    running.send_signal(signal.SIGINT)
    read_until(running.stderr, "Draining")
    running.send_signal(signal.SIGINT)
    running.wait()
    assert asked(sim) == {"shared": 1, "twice": 1}

    (project.folder / "again").touch()
    sim.configure({"default": ECHO})
    project.cli("resume")
    assert asked(sim) == {"shared": 1, "twice": 2}
    assert [(row["outcome"], row["steps"]) for row in rows(project)] == [("answered", 1), ("answered", 2)]
    assert project.json("verify")["ok"]


def test_ctrl_c_waits_for_the_open_call_and_a_second_ends_a_program_that_hangs(project, sim):
    sim.configure({"default": ECHO | {"script": {"asks 1": {"echo": True, "hold": True}}}})
    source = """
        first = ask(f"{question} 1")
        if question == "hangs" and not os.path.exists("again"):
            open("pid.new", "w").write(str(os.getpid()))
            os.rename("pid.new", "pid")
            time.sleep(600)
        print(first, ask(f"{question} 2"))
    """
    cases = [{"input": each, "expected": f"{each} 1 {each} 2"} for each in ("asks", "hangs")]
    project.write_grid(sim, cases, models=[model(agent=write_agent(project, source))])
    running = project.start("run", "grid.yaml")
    wait_until(lambda: (project.folder / "pid").exists() and sim.open_calls == 1)
    hanging = psutil.Process(int((project.folder / "pid").read_text()))
    os.killpg(running.pid, signal.SIGINT)
    read_until(running.stderr, "Draining")
    wait_until(lambda: project.entries("drain"))
    sim.release()
    wait_until(lambda: project.entries("exit"))
    os.killpg(running.pid, signal.SIGINT)
    assert "common error" not in project.finish(running, expect=130).stdout
    assert is_gone(hanging) and asked(sim) == {"asks 1": 1, "hangs 1": 1}
    assert [(row["outcome"], row["scores"]["exact"]) for row in rows(project)] == [("pending", None)] * 2

    (project.folder / "again").touch()
    assert project.json("resume")["views"][0]["models"][0]["mean_score"] == 1
    assert set(asked(sim).values()) == {1} and project.json("verify")["ok"]


def test_jobs_that_wait_on_each_others_money_neither_deadlock_nor_score_on_the_refusal(project, sim):
    # Each call reserves about 0.0024 and costs 0.002, so the budget has room for nine of the 24.
    sim.configure({"default": {"reply": {"text": "OK", "output_tokens": 1000}, "latency": 0.02}})
    source = """
        at_once(*(f"{question} {n}" for n in range(5)))
        print(ask(question))
    """
    providers = {"sim": {"api": "openai", "base_url": sim.url, "concurrency": 3}}
    project.write_grid(
        sim, 4, budget=0.02, providers=providers, models=[model(max_tokens=1000, agent=write_agent(project, source))]
    )
    report = project.json("run", "grid.yaml", expect=3)
    assert (report["state"], report["reason"]) == ("stopped", "budget")
    assert len(sim.calls) == 9 and Decimal(report["cost"]["known_usd"]) == sim.billed <= Decimal("0.02")
    assert {(row["outcome"], row["scores"]["exact"]) for row in rows(project)} <= {("pending", None), ("answered", 1)}
    launches = len(project.entries("launch"))
    project.cli("resume", expect=3)
    assert len(project.entries("launch")) == launches

    project.cli("spend", "--cap", "0.03")
    report = project.json("resume", "--budget", "0.06", expect=3)
    assert report["reason"] == "cap" and len(sim.calls) == 14 and sim.billed <= Decimal("0.03")
    assert {row["outcome"] for row in rows(project)} <= {"pending", "answered"}

    project.cli("spend", "--cap", "none")
    report = project.json("resume")
    assert report["views"][0]["models"][0]["mean_score"] == 1
    assert len(sim.calls) == len(asked(sim)) == 24 and sim.peak_open <= 3 and project.json("verify")["ok"]


def test_a_refused_key_parks_the_model_and_the_agent_never_sees_it(project, sim):
    sim.configure({"models": {"helper": {"reply": {"fault": "bad_key"}}}})
    agent = write_agent(project, "ask(question)\nprint(ask(question, 'cheap'))", also={"cheap": model("helper")})
    project.write_grid(sim, 1, models=[model(agent=agent)])
    assert "agent:helper" in project.cli("run", "grid.yaml", expect=3).stderr
    assert [row["outcome"] for row in rows(project)] == ["pending"]
    sim.configure({})
    project.cli("resume")
    assert [(call.model, call.status) for call in sim.calls] == [("a", 200), ("helper", 401), ("helper", 200)]
    assert "sim/helper" in project.cli("spend", "--by", "model").stdout and project.json("verify")["ok"]


@pytest.mark.parametrize("answers", [False, True])
def test_a_program_that_gives_up_during_a_429s_wait_is_not_scored_on_that(project, sim, answers):
    second = [{"fault": "rate_limit", "retry_after": 0.1}, {"text": "OK", "hold": True}]
    sim.configure({"default": {"script": {"second": second}}})
    source = f"""
        ask("first")
        if not os.path.exists("gave up"):
            client = send(chat("second"))
            wait_for("throttled")
            client.close()
            open("gave up", "w").close()
            if {answers}:
                wait_for("paid")
                print("Sorry")
                sys.exit()
            sys.exit("timed out")
        print(ask("second"))
    """
    project.write_grid(sim, 1, models=[model(agent=write_agent(project, source))])
    running = project.start("run", "grid.yaml")
    sim.wait_for(lambda _: len(sim.calls) >= 2)
    (project.folder / "throttled").touch()
    wait_until(lambda: (project.folder / "gave up").exists() and len(sim.calls) == 3 and sim.open_calls == 1)
    sim.release()
    wait_until(lambda: len(project.entries("receipt")) == 3)
    (project.folder / "paid").touch()
    assert "3 new calls" in project.finish(running).stderr
    assert [row["text"] for row in rows(project)] == ["OK"]
    assert [(call.prompt, call.status) for call in sim.calls] == [("first", 200), ("second", 429), ("second", 200)]
