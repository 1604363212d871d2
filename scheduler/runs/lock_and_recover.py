"""All that comes before a sitting: taking the run, recovering from a crash, planning, and the start entry."""

import os
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from ...common.display_text import counted, printable
from ...common.errors import InputError
from ...config.grid.load import Grid
from ...config.limits import MAX_NAME_CHARS
from ...config.providers.built_in import api_key
from ...config.specs import Price
from ...ledger.books import Books
from ...ledger.chain import Checkpoint
from ...ledger.liveness import run_lock, worker_leases
from ...ledger.receipt import ANSWERS, FAILURES
from ...ledger.store import Ledger, NoSuchRun
from ...ledger.writes import run_control
from ...worker.spool import Spool
from ..planning.draft import Draft
from ..planning.reuse_answers import import_answers, reuse_answers
from ..planning.write_plan import write_plan

Notify = Callable[[str], None]


@dataclass(frozen=True)
class LockedRun:
    """A run that this process may plan and start."""

    ledger: Ledger
    name: str
    lock: int
    driver: str  # "embedded" or "cluster"
    env: Mapping[str, str]
    notify: Notify
    found_orphans: bool = False  # just now: the user must hear of them before anything more is asked


def checked_name(name: str) -> str:
    if not name.strip() or len(name) > MAX_NAME_CHARS or printable(name) != name:
        raise InputError(f"A run's name is 1 to {MAX_NAME_CHARS} printable characters. Give another with --name.")
    return name


def known_prices(db: str, name: str) -> dict[tuple[str, str], Price]:
    """A price that was looked up stays as it was frozen."""
    with suppress(NoSuchRun), Ledger(db) as ledger, ledger.read(name) as books:
        models = [books.model(lane) for lane in books.lanes.values()]
        return {
            (m.provider.name, m.model): m.price for m in models if m.provider and m.price and m.price.source != "grid"
        }
    return {}


@contextmanager
def lock_and_recover(
    ledger: Ledger, name: str, driver: str, env: Mapping[str, str], notify: Notify
) -> Iterator[LockedRun]:
    lock = run_lock.acquire(ledger.database, name)
    if lock is None:
        raise _already_running(name, "another process on this machine")
    with ExitStack() as stack:
        stack.callback(os.close, lock)
        found_orphans = False
        with suppress(NoSuchRun):
            found_orphans = _recover(ledger, name, driver, notify)
        yield LockedRun(ledger, name, lock, driver, env, notify, found_orphans)


def _already_running(name: str, where: str) -> InputError:
    run = shlex.quote(name)
    return InputError(
        f"The run {name!r} is already running, in {where}. "
        f"Follow it with `gridledger status {run} --watch`, or end it with `gridledger stop {run}`."
    )


def _recover(ledger: Ledger, name: str, driver: str, notify: Notify) -> bool:
    """We hold the run's lock, so any embedded engine of this machine is dead. Returns whether orphans turned up."""
    database = ledger.database
    with ledger.read(name) as books:
        _refuse_if_live_elsewhere(ledger, books, driver)
    found_orphans = book_spool(ledger, name, notify)
    with ledger.write(name) as books:
        live = worker_leases.live(books.sql, books.now)
        dead = [worker.id for worker in live if run_lock.is_local_engine(database, worker, books.run.id)]
        worker_leases.forget(books.sql, dead)
        lost = 0
        # On a cluster that is the scheduler's work, as it knows how long to wait for a lease.
        if not books.run.driver == driver == "cluster":
            lost = run_control.mark_lost(books, {worker.id for worker in live} - set(dead), "its engine died")
            run_control.drain(books, "interrupted")
            run_control.conclude(books)
    if lost:
        notify(f"The run was interrupted with {counted(lost, 'call')} open, now lost and not asked again.")
    return found_orphans


def book_spool(ledger: Ledger, name: str, notify: Notify) -> bool:
    """Returns whether orphans turned up."""
    orphans = ledger.find(name).orphans
    if booked := Spool(ledger.database).book(ledger, name):
        notify(f"Booked {counted(booked, 'reply', 'replies')} from the spool.")
    if found_orphans := ledger.find(name).orphans > orphans:
        notify(f"Warning: {run_control.ORPHAN_WARNING}.")
    return found_orphans


def _refuse_if_live_elsewhere(ledger: Ledger, books: Books, driver: str) -> None:
    run = books.run
    if run.state not in run_control.LIVE_STATES or run.driver == driver == "cluster":
        return
    for worker in run_lock.serving(ledger.database, books):
        if not run_lock.is_local_engine(ledger.database, worker, run.id):
            raise _already_running(
                run.name, "the cluster" if run.driver == "cluster" else f"a process on {worker.host}"
            )


def plan_and_start(
    locked: LockedRun, draft: Draft, budget_pico: int | None, pilot: int | None, reuse: str | None
) -> bool:
    """One transaction: a grid that is refused leaves nothing behind. Returns whether there is anything to do."""
    grid: Grid = draft.grid
    if reuse is not None:
        _settle_for_reuse(locked, reuse)
    with locked.ledger.write(locked.name, create=True, patient=True) as books:
        is_new = books.run.size == 0
        notes = [*grid.notes, *(f"Amended: {change}." for change in write_plan(books, draft, budget_pico, pilot))]
        lanes = {lane.name: lane for lane in books.lanes.values()}
        for model in draft.models:
            if model.answers is not None:
                notes += import_answers(books, lanes[model.spec.name], model.answers)
        if reuse is not None:
            reused = reuse_answers(books, locked.ledger.beside(books, reuse))
            notes.append(f"Reused {counted(reused, 'answer')} from {reuse}.")
        if is_new:
            jobs, checkpoint = draft.cases * grid.repeats * len(draft.models), Checkpoint.of(books.run)
            notes.append(f"Planned {locked.name}: {counted(jobs, 'job')}. Checkpoint {checkpoint}")
        has_work = _start(locked, books)
    for note in notes:
        locked.notify(note)
    return has_work


def _settle_for_reuse(locked: LockedRun, old: str) -> None:
    """An answer that is still in the spool, or on its way, would be paid for again."""
    if old == locked.name:
        raise InputError(f"--reuse needs a new run to bring the answers into: add `--name {shlex.quote(old + '-2')}`.")
    with lock_and_recover(locked.ledger, locked.ledger.find(old).name, "embedded", locked.env, locked.notify):
        pass


def check_reask(outcomes: Collection[str]) -> None:
    for outcome in outcomes:
        if outcome not in FAILURES:
            why = "has an answer, which is never asked for again" if outcome in ANSWERS else "is not a failed outcome"
            raise InputError(f"--reask: a job that is {outcome!r} {why}. Choose among {', '.join(FAILURES)}.")


def restart(locked: LockedRun, budget_pico: int | None, reask: Collection[str]) -> bool:
    notes = []
    with locked.ledger.write(locked.name, patient=True) as books:
        if budget_pico is not None:
            run_control.set_budget(books, budget_pico)
        if reask:
            alive = {worker.id for worker in worker_leases.live(books.sql, books.now)}
            returned, left_alone = run_control.reask(books, reask, alive)
            notes.append(f"Asking {counted(returned, 'job')} again.")
            if left_alone:
                notes.append(f"Leaving alone {counted(left_alone, 'lost job')} that a live worker may yet answer.")
        has_work = _start(locked, books)
    for note in notes:
        locked.notify(note)
    return has_work


def _start(locked: LockedRun, books: Books) -> bool:
    if locked.found_orphans:
        return False
    if not run_control.has_work(books):
        run_control.conclude(books, ("planned", "stopped", *run_control.LIVE_STATES))
        return False
    if locked.driver == "embedded":
        _check_keys(books, locked.env)
    run_control.start(books, locked.driver)
    return True


def _check_keys(books: Books, env: Mapping[str, str]) -> None:
    needed_by: dict[str, list[str]] = {}
    for lane in books.lanes.values():
        provider = books.model(lane).provider
        if lane.to_ask and not lane.retired and provider and provider.api_key_env and api_key(provider, env) is None:
            needed_by.setdefault(provider.api_key_env, []).append(lane.name)
    if needed_by:
        raise InputError(
            *(
                f"{variable} holds no key for {', '.join(names)}. Export it, or put it in a .env file here."
                for variable, names in needed_by.items()
            )
        )
