"""One run on the embedded engine, interrupted again and again at instants that a seed chooses."""

import os
import signal
import time
from contextlib import ExitStack, closing, suppress
from random import Random

import psutil
from chaos.kinds import KINDS
from chaos.sharing import Sharing
from chaos.trial import PATIENCE, Outcome, injected, injection, violations_in

from gridledger.ledger.store import NoSuchRun
from gridledger.simulator.server import Simulator
from support.project import Project, wait_until
from support.servers import has_ended

KILLS = ("kill -9, every process", "kill -9, the engine")
SIGNALS = ("kill -9, the command", "one signal", "two signals")
KILLED_AT_A_DECISION = "kill -9, at a decision"
_ENDINGS = ("budget", "cap", "ungraded", "user_failed")  # the stops that a plain resume does not get past
_LOSES_CALLS = (*KILLS, "two signals")
_PROVIDER_FAULTS = dict.fromkeys(("drop", "drop_mid_body", "stall", "trickle", "server_error", "rate_limit"), 0.015)
_MOST_CALLS_BEFORE_AN_INTERRUPTION = 20
_CALLS_WHILE_HELD = 8  # before the second run's held replies are let go
_TIMEOUT = 1.5  # of a call, for the replies that stall


def run_seed(seed, folder, kills, signals, *, broken=(), db=None):
    """The kinds take turns. Odd seeds are short of money, and every third has a second run beside it.

    Every fourth starts new interpreters. The others are forks, which saves most of the CPU.
    """
    random, kind = Random(seed), KINDS[(seed - 1) % len(KINDS)]
    interruptions = [*random.choices(KILLS, k=kills), *(SIGNALS[(seed + n) % len(SIGNALS)] for n in range(signals))]
    random.shuffle(interruptions)
    with ExitStack() as stack:
        simulator = stack.enter_context(Simulator(kind.scenario(seed, {} if broken else _PROVIDER_FAULTS)))
        project, sharing = stack.enter_context(closing(Project(folder, db))), None
        terms = {"calls": 40 + 30 * len(interruptions), "tight": seed % 2, "timeout": _TIMEOUT}
        if seed % 3 == 0:
            (folder / "beside").mkdir()
            other = stack.enter_context(closing(Project(folder / "beside", project.db)))
            sharing = Sharing(kind, (project, other), simulator, **terms)
        trial = sharing.trial if sharing else kind(project, simulator, **terms)
        invocations = _Invocations(trial, random, broken, fresh=seed % 4 == 2)
        if sharing:
            spared = _Invocations(sharing.beside, random, broken)
            running = spared.start()
            wait_until(sharing.beside.calls, "the second run to begin", PATIENCE)
            simulator.on_request = lambda _: len(trial.calls()) >= _CALLS_WHILE_HELD and simulator.release()
        for interruption in interruptions:
            invocations.interrupt(interruption)
        invocations.finish()
        if sharing:
            simulator.release()
            spared.finish(running)
        outcome = trial.judge(invocations.may_lose)
        outcome.add(invocations.outcome)
        if sharing:
            outcome.add(sharing.judge(spared.may_lose))
    outcome.counts += injected(invocations.log)
    return outcome


class _Invocations:
    def __init__(self, trial, random, broken, fresh=False):
        self._fresh = fresh
        self._trial, self._project, self._random, self._broken = trial, trial.project, random, broken
        self._seconds_to_start = 1.0
        self._lossy_spans = []  # of entries, written by commands that may have lost calls
        self.log = trial.project.folder / "injected"
        self.outcome = Outcome()

    def may_lose(self, request):
        return any(request["seq"] in span for span in self._lossy_spans)

    def interrupt(self, interruption):
        process = self.start()
        self._wait_for_instant(process)
        family = _family(process)
        if family and self._strike(interruption, process, family):
            self.outcome.counts[interruption] += 1
        self._wait_for_the_end(process, family, interruption in _LOSES_CALLS)

    def finish(self, running=None):
        """An injected fault or a run of provider failures can stop the command, and a user would then resume."""
        for _ in range(8):
            ended, was_killed = self._wait_for_the_end(running or self.start())
            assert was_killed or ended.returncode in (0, 3), ended.stderr
            running = None
            with self._project.run_state(self._trial.run) as state:
                if state.run.state == "complete" or state.run.reason in _ENDINGS:
                    return

    def start(self):
        command = self._random.choice([("run", "grid.yaml"), ("resume", self._trial.run)])
        env = injection(self._random.random(), self.log, self._broken, dies_at_decisions=True)
        self._size_at_start, self._deaths = self._size(), injected(self.log)[KILLED_AT_A_DECISION]
        return self._project.start(
            *(command if self._size_at_start else ("run", "grid.yaml")), env=env, fresh=self._fresh
        )

    def _wait_for_the_end(self, process, family=(), loses_calls=False):
        """Returns the ended command, and whether its engine was killed at a decision."""
        ended = self._project.finish(process, expect=None, timeout=PATIENCE)
        with (self._project.folder / "log").open("a") as log:
            log.write(f"{ended.args[1:]} exited with {ended.returncode}\n{ended.stderr}\n")
        wait_until(lambda: all(map(has_ended, family[:2])), "the command and its engine to end", PATIENCE)
        self.outcome.violations += violations_in({"a process was left behind": self._trial.left_behind()})
        wait_until(lambda: all(map(has_ended, family)), "every process to end", PATIENCE)
        was_killed = injected(self.log)[KILLED_AT_A_DECISION] > self._deaths
        if loses_calls or was_killed:
            self._lossy_spans.append(range(self._size_at_start + 1, self._size() + 1))
        return ended, was_killed

    def _size(self):
        with suppress(NoSuchRun), self._project.run_state(self._trial.run) as state:
            return state.run.size
        return 0

    def _wait_for_instant(self, process):
        """One interruption in four falls while the command plans, recovers or starts. The rest fall among calls."""
        is_early, moment = self._random.random() < 0.25, self._random.random()
        more = self._random.randrange(_MOST_CALLS_BEFORE_AN_INTERRUPTION)
        began, before = time.monotonic(), len(self._trial.calls())

        def wait_for_calls(count, or_until=float("inf")):
            wait_until(
                lambda: len(self._trial.calls()) > count or process.poll() is not None or time.monotonic() > or_until,
                "a call",
                PATIENCE,
            )

        if is_early:
            wait_for_calls(before, or_until=began + (0.4 + 0.6 * moment) * self._seconds_to_start)
            return
        wait_for_calls(before)
        self._seconds_to_start = time.monotonic() - began
        wait_for_calls(before + more)
        time.sleep(0.05 * moment)

    def _strike(self, interruption, process, family):
        """Returns whether there was still something to hit."""
        command, number = family[0], self._random.choice([signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            if interruption == "kill -9, every process":
                os.killpg(command.pid, signal.SIGKILL)
            elif interruption == "kill -9, the engine":
                return _kill_engine(process, family)
            elif interruption == "kill -9, the command":
                command.kill()
            else:
                os.killpg(command.pid, number)  # as a terminal does
                if interruption == "two signals":
                    time.sleep(0.08)  # or it would be taken for an echo of the first
                    os.killpg(command.pid, signal.SIGTERM)
            return True
        return False


def _kill_engine(process, family):
    """Once it has started, or else a child that the command plans with. False if the command ends first."""
    while now := _family(process):
        family += [each for each in now if each not in family]
        with suppress(IndexError, psutil.NoSuchProcess):
            now[1].kill()
            return True
        time.sleep(0.02)
    return False


def _family(process):
    """The command, its group by age, and their children. Empty if it has ended. A fork is no child of the command."""
    family = []
    for pid in psutil.pids() if process.poll() is None else ():
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            if os.getpgid(pid) == process.pid and not has_ended(member := psutil.Process(pid)):
                family.append(member)
    family.sort(key=lambda each: (each.pid != process.pid, each.create_time()))
    for member in [*family]:
        with suppress(psutil.NoSuchProcess):
            family += [each for each in member.children(recursive=True) if each not in family]
    return family
