"""A kill -9 right after each state of a batch is committed, embedded and on a cluster. Nothing may be lost."""

from chaos.trial import PATIENCE, REPLY, Trial, injected, injection

from gridledger.simulator.server import Simulator
from support.cluster import Cluster
from support.project import Project, wait_until

INSTANTS = {
    "sealed": '"state":"sealed"',
    "submitting": '"state":"submitting"',
    "accepted": '"state":"accepted"',
    "partly recorded": '"kind":"receipt"',
    "closed": '"state":"closed"',
}
APIS = ("openai", "openai-responses", "anthropic", "gemini")
_CALLS = 12


def _trial(project, simulator, api):
    provider = {"api": api, "base_url": simulator.url, "simulated": True}
    room = REPLY["output_tokens"] + 1  # a Responses reply that fills its cap is taken to be cut off
    return Trial(project, simulator, _CALLS, tight=False, provider=provider, batch=True, max_tokens=room)


def _judged(trial, instant, log):
    outcome = trial.judge(lambda _: False)
    outcome.counts[f"batch killed when {instant}"] += injected(log)["killed"]
    if not injected(log):
        outcome.violations.append("the kill never came")
    return outcome


def _simulator():
    return Simulator(Trial.scenario(1, {}) | {"batches": {"strangers": 2, "page_size": 2}})


def _stop_looking(project, has_ended):
    """A batch that never left is looked for for minutes, which `stop --cancel` cuts short."""

    def is_only_looking():
        found = project.json("status")
        batches = found["batches"]
        return {batch["state"] for batch in batches} == {"submitting"} and not found["jobs"]["outcomes"].get("pending")

    wait_until(lambda: has_ended() or is_only_looking(), "the other batch to be collected", PATIENCE)
    project.cli("stop", "--cancel")


def run_embedded(instant, api, folder):
    project, log = Project(folder), folder / "injected"
    try:
        with _simulator() as simulator:
            trial = _trial(project, simulator, api)
            project.cli("run", "grid.yaml", expect=None, env=injection(0, log, die_after=INSTANTS[instant]))
            resumed = project.start("resume")
            if instant == "submitting":
                wait_until(lambda: len(project.entries("start")) == 2, "the resume", PATIENCE)
                _stop_looking(project, lambda: resumed.poll() is not None)
            project.finish(resumed, None, PATIENCE)
            return _judged(trial, instant, log)
    finally:
        project.close()


def run_on_a_cluster(instant, api, folder, postgres, redis):
    log = folder / "injected"
    redis.flush()
    with _simulator() as simulator, Cluster(folder, postgres.new_database(), redis.url, 3) as cluster:
        orders = injection(0, log, die_after=INSTANTS[instant])
        services = [cluster.launch("worker", env=orders), *map(cluster.launch, ("scheduler", "grader"))]
        trial = _trial(cluster.project(), simulator, api)
        for service in services:
            service.wait_for("Ready")
        trial.project.cli("submit", "grid.yaml")
        services[0].process.wait(PATIENCE)
        cluster.start("worker")
        if instant == "submitting":
            _stop_looking(trial.project, lambda: False)
        cluster.wait_for_end(timeout=PATIENCE)
        return _judged(trial, instant, log)
