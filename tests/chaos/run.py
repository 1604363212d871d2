"""The whole chaos harness. Exits with 1 if a promise was broken, or if something that it should test never happened."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from chaos import batched, clustered, embedded, simulated
from chaos.episodic import Episodic
from chaos.kinds import KINDS
from chaos.raced import Raced
from chaos.trial import RATES, Outcome, injected

from support.servers import Missing, Postgres, Redis

_KILLS_PER_SEED = 6
_SIGNALS_PER_SEED = 2
_MOST_SECONDS = 1800  # of one seed


class _Overdue(BaseException):
    """No `except Exception` in a simulated process may swallow it."""


@contextmanager
def _noting_failure(outcome, what):
    """Adds to the outcome that it yields. Whatever goes wrong is a violation, and the run goes on."""
    part = Outcome()
    try:
        yield part
    except (Exception, _Overdue):
        part.violations.append(traceback.format_exc())
    outcome.add(Outcome(part.counts, [f"{what}: {violation}" for violation in part.violations]))


def _simulated_seed(kind, seed, folder):
    return simulated.run_seed(seed, folder, kind)[0]


def _sqlite_seed(seed, folder, db=None):
    return embedded.run_seed(seed, folder, _KILLS_PER_SEED, _SIGNALS_PER_SEED, db=db)


def _postgres_seed(seed, folder):
    with Postgres() as postgres:
        return _sqlite_seed(seed, folder, postgres.new_database())


def _cluster_seed(seed, folder):
    """After a failure the remaining faults get a new cluster, since the old one may be in any state."""
    total, faults = Outcome(), [*clustered.FAULTS]
    while faults:
        with ExitStack() as stack:
            servers, failures = [stack.enter_context(each()) for each in (Postgres, Redis)], len(total.violations)
            rig = stack.enter_context(clustered.rig(seed, folder / f"{len(faults)}-faults-to-go", *servers))
            while faults and len(total.violations) == failures:
                with _noting_failure(total, fault := faults.pop(0)) as outcome:
                    turn = seed + [*clustered.FAULTS].index(fault)  # so that in five seeds each fault meets each kind
                    outcome.add(rig.suffer(fault, KINDS[(turn + 1) % len(KINDS)], is_shared=turn % 3 == 0))
        total.counts += injected(rig.log)
    return total


def _batch_seed(seed, folder):
    """Each state, with the APIs taking turns from seed to seed."""
    total = Outcome()
    with Postgres() as postgres, Redis() as redis:
        on_a_cluster = partial(batched.run_on_a_cluster, postgres=postgres, redis=redis)
        for number, instant in enumerate(batched.INSTANTS):
            api = batched.APIS[(seed + number) % len(batched.APIS)]
            for size, run in (("embedded", batched.run_embedded), ("cluster", on_a_cluster)):
                (place := folder / f"{size}-{number}").mkdir()
                with _noting_failure(total, f"{size}, {api}, {instant}") as outcome:
                    outcome.add(run(instant, api, place))
    return total


class _Part(NamedTuple):
    run_seed: Callable
    seeds: int
    must_happen: tuple[str, ...]  # in that many seeds
    needs: tuple[type, ...] = ()


_BUDGET, _EPISODES = "runs that spent their budget", "episodes graded"
_RACES = ("pairwise verdicts", "decisions replayed", "races won", "jobs skipped")
_SHARING = ("shared limits filled", "stops at the monthly cap")
_AGENTS = ("agents' jobs", "agents replayed to an answer", "agents stopped at max_usd")
_FEATURES = (_BUDGET, "later steps and verdicts", *_AGENTS, _EPISODES, *_RACES, *_SHARING)
_INTERRUPTIONS = (*embedded.KILLS, embedded.KILLED_AT_A_DECISION, *embedded.SIGNALS)
_BATCH_KILLS = tuple(f"batch killed when {instant}" for instant in batched.INSTANTS)
# The longest seeds come first, so that none is left to run alone at the end.
_PARTS = {
    "cluster": _Part(_cluster_seed, 5, (*_FEATURES, *clustered.FAULTS, *RATES), (Postgres, Redis)),
    "batches": _Part(_batch_seed, 4, _BATCH_KILLS, (Postgres, Redis)),
    "sqlite": _Part(_sqlite_seed, 10, (*_FEATURES, *_INTERRUPTIONS, *RATES)),
    "postgres": _Part(_postgres_seed, 10, (*_FEATURES, *_INTERRUPTIONS, *RATES), (Postgres,)),
    "raced": _Part(partial(_simulated_seed, Raced), 30, (*_RACES, *_SHARING)),
    "episodic": _Part(partial(_simulated_seed, Episodic), 15, (_BUDGET, _EPISODES)),
    "simulated": _Part(partial(_simulated_seed, simulated.Simulation), 100, (_BUDGET, *simulated.RATES)),
}


def _try(planned):
    """A seed that fails keeps its folder, with the logs."""
    name, seed = planned
    folder, total, began = Path(tempfile.mkdtemp(prefix="gridledger-chaos-")), Outcome(), time.monotonic()
    signal.alarm(_MOST_SECONDS)
    with _noting_failure(total, f"{name} seed {seed} ({folder})") as outcome:
        outcome.add(_PARTS[name].run_seed(seed, folder))
    signal.alarm(0)
    if not total.violations:
        shutil.rmtree(folder, ignore_errors=True)
    total.counts["seeds"] = 1
    return name, seed, total, time.monotonic() - began


def _give_up(*_):
    raise _Overdue(f"the seed took over {_MOST_SECONDS} s")


def _prepare_process():
    """After Ctrl-C the pool terminates its processes, and each then stops the servers that it started."""
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGHUP, lambda number, _: sys.exit(128 + number))  # under nohup, commands would ignore it
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    signal.signal(signal.SIGALRM, _give_up)


def _run_all(first_seed, counts, at_once):
    totals = {name: Outcome() for name in counts}
    plan = [(name, first_seed + n) for name, count in counts.items() for n in range(count)]
    with Pool(min(at_once, len(plan)), _prepare_process) as pool:
        for name, seed, outcome, seconds in pool.imap_unordered(_try, plan):
            totals[name].add(outcome)
            said = "\n".join(outcome.violations) or f"{name} seed {seed}: passed in {seconds:.0f} s"
            print(said, file=sys.stderr, flush=True)
    return totals


def _never_happened(totals):
    """Fewer seeds than a part's default need not show everything."""
    whole = (name for name, total in totals.items() if total.counts["seeds"] >= _PARTS[name].seeds)
    return [f"{name}: {each}" for name in whole for each in _PARTS[name].must_happen if not totals[name].counts[each]]


def _table(totals):
    columns = {**totals, "all": Outcome()}
    for total in totals.values():
        columns["all"].add(total)
    first = ["seeds", "runs", "jobs", "calls", *_FEATURES, "faults", *_INTERRUPTIONS, *clustered.FAULTS, *_BATCH_KILLS]
    names = columns["all"].counts.keys()
    order = [name for name in first if name in names] + sorted(names - set(first))
    rows = [[name, *(f"{total.counts[name]:,}" for total in columns.values())] for name in order]
    rows = [["", *columns], *rows, ["checks failed", *(str(len(total.violations)) for total in columns.values())]]
    return "\n".join(f"{name:<34}" + "".join(f"{cell:>10}" for cell in cells) for name, *cells in rows)


def _result(totals):
    """The counts that docs/internals/chaos.md quotes."""

    def count(*names, within=tuple(_PARTS)):
        return f"{sum(totals[part].counts[name] for part in within if part in totals for name in names):,}"

    kills = (*embedded.KILLS, embedded.KILLED_AT_A_DECISION)
    return (
        f"{count('seeds', within=('simulated', 'raced', 'episodic'))} simulated seeds with {count('faults')} faults, "
        f"{count('seeds', within=('sqlite', 'postgres'))} embedded runs with {count(*kills)} kill -9s and "
        f"{count(*embedded.SIGNALS)} other interruptions, {count(*clustered.FAULTS)} cluster runs with one fault each, "
        f"and {count(*_BATCH_KILLS)} runs killed during a batch. They held {count(_AGENTS[0])} agents' jobs, "
        f"{count(_EPISODES)} graded episodes, {count('pairwise verdicts')} pairwise verdicts, "
        f"{count('decisions replayed')} decisions and {count('stops at the monthly cap')} stops at the monthly cap."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=_PARTS, nargs="+", default=[*_PARTS], help="run only these parts")
    parser.add_argument("--seed", type=int, default=1, help="the first seed; the others follow it (default: 1)")
    parser.add_argument("--seeds", type=int, help="how many seeds of each part (default: the part's own number)")
    parser.add_argument("--at-once", type=int, default=4, help="how many seeds run side by side (default: 4)")
    options = parser.parse_args()
    if min(options.at_once, 1 if options.seeds is None else options.seeds) < 1:
        parser.error("--seeds and --at-once must be at least 1.")
    counts = {name: options.seeds or part.seeds for name, part in _PARTS.items() if name in options.only}
    for name in counts:
        try:
            for server in _PARTS[name].needs:
                server()
        except Missing as missing:
            parser.error(f"{missing}. Install it, or leave out the part `{name}` with --only.")
    began = time.monotonic()
    totals = _run_all(options.seed, counts, options.at_once)
    failures = [violation.splitlines()[0] for total in totals.values() for violation in total.violations]
    failures += [f"Never happened in {each}" for each in _never_happened(totals)]
    print(_table(totals), "", *failures, sep="\n")
    print("FAILED:" if failures else "No check failed in", _result(totals))
    print(f"Simulated provider; first seed {options.seed}; {time.monotonic() - began:.0f} s.")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
