"""Runs on a cluster of three workers, each struck by one fault while it has calls open. No command follows."""

import signal
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from random import Random

from chaos.sharing import Sharing
from chaos.trial import PATIENCE, injection

from gridledger.ledger.queries.due_work import open_attempts
from gridledger.ledger.queries.job_records import pages_by_model
from gridledger.ledger.states import Role
from gridledger.simulator.server import Simulator
from support.cluster import Cluster
from support.project import wait_until
from support.relay import Relay

LEASE_SECONDS = 3
_ROLES = ("scheduler", "grader", "worker", "worker", "worker")
_PROVIDER_FAULTS = dict.fromkeys(("drop", "drop_mid_body", "server_error", "rate_limit"), 0.015)
_CALLS = 60  # at least, in a run
_HELD = 3  # replies, which stay open until the fault has struck


@contextmanager
def rig(seed, folder, postgres, redis):
    redis.flush()
    with ExitStack() as stack, Cluster(folder, postgres.new_database(), redis.url, LEASE_SECONDS) as cluster:
        yield Rig(seed, cluster, postgres, redis, lambda url: stack.enter_context(closing(Relay(url))))


class Rig:
    """Each fault is a generator. It yields once, when the provider is to let the held replies go."""

    def __init__(self, seed, cluster, postgres, redis, new_relay):
        self._seed, self._cluster, self._postgres, self._redis = seed, cluster, postgres, redis
        self._killed = set()  # workers' ids
        self._new_relay, self._relays = new_relay, {}  # by service, and by the setting that names the server
        self.log = cluster.folder / "injected"

    def suffer(self, fault, kind, *, is_shared=False):
        self._random, self._run = Random(f"{self._seed} {fault}"), fault.replace(" ", "-")
        self._supervise()
        if fault == "two schedulers":  # from the start, as the run would be over before a new one was ready
            self._launch("scheduler").wait_for("Ready")
        with Simulator(kind.scenario(self._random.randrange(10**6), _PROVIDER_FAULTS, _HELD)) as simulator:
            project, sharing = self._cluster.project(), None
            terms = {
                "calls": max(_CALLS, kind.fewest_cases * kind.calls_per_case),
                "tight": self._random.random() < 0.4,
            }
            if is_shared:
                sharing = Sharing(kind, (project, self._cluster.project()), simulator, run=self._run, **terms)
            trial = sharing.trial if sharing else kind(project, simulator, run=self._run, **terms)
            self._trials = [trial, sharing.beside] if sharing else [trial]
            for each in self._trials:
                each.project.cli("submit", "grid.yaml")
            self._wait_for_instant(trial)
            for _ in FAULTS[fault](self):
                simulator.release()
            self._supervise()
            self._wait_for_the_end()
            outcome = trial.judge(self._may_lose)
            if sharing:
                outcome.add(sharing.judge(self._may_lose))
                project.cli("spend", "--cap", "none")
        outcome.counts[fault] += 1
        outcome.violations += self._check_services()
        return outcome

    def _may_lose(self, request):
        return request["worker"] in self._killed

    def _supervise(self):
        """Starts whatever is not running, as Compose or systemd would."""
        for role in dict.fromkeys(_ROLES):
            for _ in range(_ROLES.count(role) - len(self._cluster.running(role))):
                self._launch(role)
        for service in self._cluster.services:
            if service.is_running():
                service.wait_for("Ready")

    def _launch(self, role):
        servers = {"GRIDLEDGER_DB": self._cluster.db, "GRIDLEDGER_BROKER": self._cluster.broker}
        relays = {setting: self._new_relay(url) for setting, url in servers.items() if role == "worker"}
        env = injection(self._random.random(), self.log) | {setting: relay.url for setting, relay in relays.items()}
        service = self._cluster.launch(
            role, *(("--functions", self._cluster.folder) if role == "worker" else ()), env=env
        )
        self._relays[service] = relays
        return service

    def _wait_for_instant(self, trial):
        """Once a reply is held, and some more calls have come. Held replies may hold up all the others."""

        def held():
            steady = [call for call in trial.calls() if call.model == "steady"]
            return next((call for call in steady[:_HELD] if call.served and not call.fault), None)

        body = wait_until(held, "a reply to be held", PATIENCE).body_sha256
        self._holder = [each["worker"] for each in trial.entries("request") if each["request_sha256"] == body][-1]
        calls = self._random.randrange(5, _CALLS // 3)
        with suppress(TimeoutError):
            trial.simulator.wait_for(lambda _: len(trial.calls()) >= calls, timeout=3)
        time.sleep(0.05 * self._random.random())

    def _open(self):
        with self._cluster.ledger.read(self._run) as state:
            return open_attempts(state)

    def _busy_worker(self):
        """One that certainly has a call open, and its id."""
        (service,) = (each for each in self._cluster.running("worker") if self._holder in each.log())
        return service, self._holder

    def _wait_for_the_end(self):
        """A run can end while a thawed worker is still recording its late replies, and they may reopen it."""

        def has_ended(run):
            with self._cluster.ledger.read(run) as state:
                if state.run.state not in ("complete", "stopped"):
                    return False
                attempts = [each for page in pages_by_model(state) for job in page for each in job.attempts]
                calls = (each for each in attempts if each.role != Role.PROGRAM)
                return all(each.receipt_seq is not None or each.worker in self._killed for each in calls)

        for run in (trial.run for trial in self._trials):
            self._cluster.wait_for(lambda _, run=run: has_ended(run), run, PATIENCE)

    def _check_services(self):
        """None may have failed of itself."""
        ended = [each for each in self._cluster.services if not each.is_running()]
        failed = [each for each in ended if each.wait() not in (-signal.SIGKILL, 128 + signal.SIGTERM)]
        noisy = [each for each in self._cluster.services if "Traceback" in each.log()]
        return [f"a {service.role} failed: {service.log()[-2000:]}" for service in {*failed, *noisy}]

    def kill_worker(self):
        service, worker = self._busy_worker()
        self._killed.add(worker)
        service.kill()
        yield

    def freeze_worker(self):
        service, worker = self._busy_worker()
        service.signal(signal.SIGSTOP)
        yield
        self._wait_until_given_up(worker)
        service.signal(signal.SIGCONT)

    def cut_worker_off_postgres(self):
        service, worker = self._busy_worker()
        relay = self._relays[service]["GRIDLEDGER_DB"]
        relay.cut()
        yield
        self._wait_until_given_up(worker)
        relay.restore(reset=self._random.random() < 0.5)

    def _wait_until_given_up(self, worker):
        wait_until(
            lambda: all(attempt.worker != worker for attempt in self._open()), "its calls to be given up", PATIENCE
        )
        time.sleep(self._random.random())

    def cut_worker_off_redis(self):
        service, _ = self._busy_worker()
        relay = self._relays[service]["GRIDLEDGER_BROKER"]
        relay.cut()
        yield
        self._wait_for_the_end()
        relay.restore(reset=self._random.random() < 0.5)

    def drain_worker(self):
        service, _ = self._busy_worker()
        service.signal(signal.SIGTERM)
        service.wait_for("Draining")
        yield
        service.wait()

    def kill_scheduler(self):
        self._cluster.running("scheduler")[0].kill()
        yield

    def kill_grader(self):
        self._cluster.running("grader")[0].kill()
        yield

    def keep_two_schedulers(self):
        yield
        self._wait_for_the_end()
        older, _ = self._cluster.running("scheduler")
        older.stop()

    def flush_redis(self):
        self._redis.flush()
        yield

    def restart_redis(self):
        self._redis.kill()
        yield
        time.sleep(self._random.random())
        self._redis.start()

    def restart_postgres(self):
        self._postgres.stop()
        yield from self._bring_postgres_back()

    def crash_postgres(self):
        self._postgres.kill()
        yield from self._bring_postgres_back()

    def _bring_postgres_back(self):
        yield
        time.sleep(self._random.uniform(0.2, 1.5 * LEASE_SECONDS))
        self._postgres.start()


FAULTS = {
    "worker killed": Rig.kill_worker,
    "worker frozen past its lease": Rig.freeze_worker,
    "worker cut off PostgreSQL": Rig.cut_worker_off_postgres,
    "worker cut off Redis": Rig.cut_worker_off_redis,
    "worker drained": Rig.drain_worker,
    "scheduler killed": Rig.kill_scheduler,
    "grader killed": Rig.kill_grader,
    "two schedulers": Rig.keep_two_schedulers,
    "Redis flushed": Rig.flush_redis,
    "Redis restarted": Rig.restart_redis,
    "PostgreSQL restarted": Rig.restart_postgres,
    "PostgreSQL killed": Rig.crash_postgres,
}
