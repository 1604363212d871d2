import hashlib
import json
import socket
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from gridledger.ledger.chain import seconds_of
from gridledger.simulator.server import Simulator
from support.project import model
from support.simulator import served_twice

pytestmark = pytest.mark.slow

# What the provider does: the job's outcome, and the line that its money ends on.
REPLY_TABLE = {
    "bad_request": ("provider_error", "rejected"),
    "too_large": ("provider_error", "rejected"),
    "redirect": ("provider_error", "unresolved"),
    "request_timeout": ("provider_error", "unresolved"),
    "server_error": ("provider_error", "unresolved"),
    "error_in_200": ("provider_error", "unresolved"),
    "rate_limit_in_200": ("provider_error", "unresolved"),
    "error_in_choice": ("provider_error", "known"),
    "unreadable": ("provider_error", "unresolved"),
    "endless": ("provider_error", "unresolved"),
    "swelling_gzip": ("provider_error", "unresolved"),
    "filtered": ("filtered", "known"),
    "refusal": ("filtered", "known"),
    "empty": ("empty", "known"),
    "thinking": ("empty", "known"),
    "truncated": ("truncated", "known"),
    "no_usage": ("answered", "unresolved"),
    "padded": ("answered", "known"),
    "stall": ("timeout", "unresolved"),
    "trickle": ("timeout", "unresolved"),
    "drop": ("lost", "unresolved"),
    "drop_mid_body": ("lost", "unresolved"),
}


def test_every_reply_ends_its_job_as_the_table_says_and_none_is_retried(project, sim):
    sim.configure({"models": {fault: {"reply": {"fault": fault}} for fault in REPLY_TABLE}})
    patience = {"stall": 1, "trickle": 1}
    project.write_grid(sim, 1, models=[model(fault, timeout=patience.get(fault, 100)) for fault in REPLY_TABLE])
    report = project.json("run", "grid.yaml")

    model_of = {entry["attempt"]: entry["model"] for entry in project.entries("request")}
    recorded = {model_of[entry["attempt"]]: (entry["result"], entry["line"]) for entry in project.entries("receipt")}
    assert recorded == REPLY_TABLE
    assert sorted(call.model for call in sim.calls) == sorted(REPLY_TABLE)
    known, unresolved = Decimal(report["cost"]["known_usd"]), Decimal(report["cost"]["unresolved_usd"])
    assert known <= sim.billed <= known + unresolved
    scores = {each["name"]: each["mean_score"] for each in report["views"][0]["models"]}
    assert scores == {fault: float(outcome == "answered") for fault, (outcome, _) in REPLY_TABLE.items()}
    assert project.json("run", "grid.yaml")["new_calls"] == 0
    assert len(sim.calls) == len(REPLY_TABLE)
    project.cli("verify")


def test_a_request_is_in_the_ledger_when_the_provider_receives_it(project):
    seen = []

    def look_in_the_ledger(call):
        with closing(sqlite3.connect(project.folder / ".gridledger" / "ledger.db")) as connection:
            entries = [json.loads(line) for (line,) in connection.execute("SELECT line FROM entries")]
        sha256 = hashlib.sha256(call.body).hexdigest()
        seen.append([entry for entry in entries if entry.get("request_sha256") == sha256])

    with Simulator(on_request=look_in_the_ledger) as sim:
        project.write_grid(sim, 40)
        project.cli("run", "grid.yaml")
    assert len(seen) == 40
    for (entry,) in seen:
        assert entry["kind"] == "request"
        assert Decimal(entry["reserved_usd"]) > 0
        assert {"prompt_sha256", "case_sha256", "expected_sha256"} <= entry.keys()


def test_a_rate_limit_is_retried_after_its_hint_and_pauses_the_whole_model(project, sim):
    sim.configure({"default": {"first": [{"fault": "rate_limit", "retry_after": 1}]}})
    project.write_grid(sim, 3, models=[model(concurrency=1)])
    report = project.json("run", "grid.yaml")
    refused, *served = sim.calls
    assert (report["jobs"]["attempts"], report["jobs"]["outcomes"]) == (4, {"answered": 3})
    assert all(call.arrived >= refused.arrived + 1 for call in served)
    assert Decimal(report["cost"]["rejected_usd"]) > 0


def test_rpm_spaces_the_requests(project, sim):
    project.write_grid(sim, 8, models=[model(rpm=600)])
    project.cli("run", "grid.yaml")
    times = [seconds_of(entry["time"]) for entry in project.entries("request")]
    assert times[-1] - times[0] >= 0.599


def test_one_call_follows_another_with_no_more_open_than_its_concurrency(project, sim):
    sim.configure({"default": {"latency": 0.02}})
    project.write_grid(sim, 60, models=[model("a", concurrency=3)])
    project.cli("run", "grid.yaml")
    assert len(sim.calls) == 60 and sim.summary()["peak_open"] <= 3 and not served_twice(sim.calls)
    ended, begun = ({entry["time"] for entry in project.entries(kind)} for kind in ("receipt", "request"))
    assert ended & begun  # the entries of one commit have one time
    project.cli("verify")


def test_a_model_that_is_held_up_does_not_hold_up_another(project, sim):
    throttled = {"reply": {"fault": "rate_limit", "retry_after": 300}}
    sim.configure({"models": {"slow": {"hold": True}, "throttled": throttled}})
    project.write_grid(sim, 60, models=[model("slow"), model("throttled"), model("quick")])
    running = project.start("run", "grid.yaml")
    sim.wait_for(lambda s: sum(call.model == "quick" for call in s.calls) == 60)
    project.cli("stop")
    sim.release()
    project.finish(running, expect=3)
    assert sum(call.model == "throttled" for call in sim.calls) <= 32


def test_keys_quotas_and_outages_park_their_model_while_the_others_finish(project, sim):
    faults = ("bad_key", "quota", "unknown_model", "server_error")
    sim.configure({"models": {fault: {"reply": {"fault": fault}} for fault in faults}})
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        providers = {
            "sim": {"api": "openai", "base_url": sim.url},
            "down": {"api": "openai", "base_url": f"http://127.0.0.1:{unanswered.getsockname()[1]}/v1"},
        }
        models = [model(name, concurrency=1) for name in (*faults, "fine")] + [model("down", model="down/m")]
        project.write_grid(cases=12, providers=providers, models=models)
        stopped = project.cli("run", "grid.yaml", expect=3)

    status = project.json("status")
    lanes = {lane["name"]: lane for lane in status["models"]}
    assert status["reason"] == "parked"
    assert lanes.pop("fine")["outcomes"] == {"answered": 12}
    for name, lane in lanes.items():
        assert lane["state"] == "parked"
        assert f"{name} is parked: {lane['reason']}" in stopped.stderr and lane["remedy"] in stopped.stderr
        assert lane["outcomes"] == ({"pending": 7, "provider_error": 5} if name == "server_error" else {"pending": 12})
    assert lanes["down"]["unresolved_usd"] == lanes["down"]["rejected_usd"] == "0"

    sim.configure({})
    providers["down"]["base_url"] = sim.url
    project.write_grid(providers=providers, models=models)
    assert project.json("run", "grid.yaml")["jobs"]["outcomes"] == {"answered": 67, "provider_error": 5}
    assert not served_twice(sim.calls)


def test_a_key_that_the_provider_echoes_is_never_stored_or_printed(project, sim):
    key = "sk-test-4f7Qz09LmXa2"
    sim.configure({"api_key": "another-key-entirely"})
    project.write_grid(cases=2, providers={"sim": {"api": "openai", "base_url": sim.url, "api_key_env": "SIM_ACCESS"}})
    assert "SIM_ACCESS" in project.cli("run", "grid.yaml", expect=2).stderr
    assert not sim.calls

    env = {"SIM_ACCESS": key}
    outputs = [
        project.cli("run", "grid.yaml", expect=3, env=env),
        project.cli("show", "grid", "a", "1", env=env),
        project.cli("export", "--format", "bundle", "--out", "bundle", env=env),
    ]
    assert "[key removed]" in outputs[0].stderr
    assert not any(key in each.stdout + each.stderr for each in outputs)
    assert not [path for path in project.folder.rglob("*") if path.is_file() and key.encode() in path.read_bytes()]

    sim.configure({"api_key": key})
    (project.folder / ".env").write_text(f"SIM_ACCESS={key}\n")
    assert project.json("resume")["state"] == "complete"


def test_equal_prompts_repeats_and_temperatures_are_each_their_own_job(project, sim):
    cases = [{"id": name, "input": "same", "expected": "OK"} for name in ("x", "y")]
    models = [model("cold", model="sim/m", temperature=0), model("warm", model="sim/m", temperature=1)]
    project.write_grid(sim, cases, models=models, repeats=3)
    assert project.json("run", "grid.yaml")["jobs"]["outcomes"] == {"answered": 12}
    assert sorted(json.loads(call.body)["temperature"] for call in sim.calls) == [0] * 6 + [1] * 6


def test_nuls_and_lone_surrogates_in_a_reply_are_kept(project, sim):
    text = "a\x00b\ud800c"
    choice = {"message": {"content": text}, "finish_reason": "st\x00op\udfff"}
    body = json.dumps({"id": "\ud800", "choices": [choice], "usage": {"prompt_tokens": 3, "completion_tokens": 2}})
    sim.configure({"default": {"reply": {"status": 200, "body": body}}})
    project.write_grid(sim, 1)
    project.cli("run", "grid.yaml")
    assert json.loads(project.cli("export", "--format", "jsonl").stdout)["text"] == text
    project.cli("verify")
