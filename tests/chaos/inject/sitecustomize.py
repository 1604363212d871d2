"""Injects faults into the processes that have this folder on PYTHONPATH, as $CHAOS orders.

It patches modules once they have been imported, so gevent still goes first and the product needs no hooks.
"""

import json
import os
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

ORDERS = json.loads(os.environ.get("CHAOS", "{}"))


def _log(fault):
    with open(ORDERS["log"], "a") as log:
        log.write(f"{fault}\n")


def _dice(name):
    """Returns a function that says whether the fault strikes this time, and logs it if so."""
    from random import Random

    random = Random(f"{ORDERS['seed']} {name}")

    def strikes():
        if random.random() >= ORDERS["rates"].get(name, 0):
            return False
        _log(name)
        return True

    return strikes


def _unreliable_messages(queue):
    send, is_dropped, is_doubled = queue.Publisher.send, _dice("message dropped"), _dice("message doubled")

    def unreliably(*arguments):
        for _ in range(0 if is_dropped() else 2 if is_doubled() else 1):
            send(*arguments)

    queue.Publisher.send = unreliably


def _unreliable_commits(database):
    writing, fails, is_unknown = database.Database.writing, _dice("commit failed"), _dice("commit unacknowledged")

    @contextmanager
    def unreliably(self, **options):
        with writing(self, **options) as sql:
            yield sql
            if fails():
                raise database.LedgerUnavailable("Injected: the commit was rolled back.")
        if is_unknown():
            raise database.LedgerUnavailable("Injected: the commit happened, but its acknowledgement was lost.")

    database.Database.writing = unreliably


def _after_each_commit(database, look):
    """`look` is given the entries that were committed."""
    writing = database.Database.writing

    @contextmanager
    def watched(self, **options):
        with writing(self, **options) as sql:
            save, lines = sql.save, []
            sql.save = lambda model, rows: (lines.extend(getattr(row, "line", None) for row in rows), save(model, rows))
            yield sql
        look(b"".join(line for line in lines if isinstance(line, bytes)))

    database.Database.writing = watched


def _die(fault):
    _log(fault)
    os.kill(os.getpid(), 9)


def _die_at_an_entry(database):
    """Once, right after the commit of an entry that holds this text.

    Not while another batch is on its way to the provider, since that is a fault of its own, with another ending.
    """
    text = ORDERS["die_after"].encode()
    submitting, accepted, written = b'"state":"submitting"', b'"state":"accepted"', bytearray()

    def look(committed):
        written.extend(committed)
        is_spared = text != submitting and written.count(submitting) > written.count(accepted)
        if text in committed and not is_spared and not os.path.exists(ORDERS["log"]):
            _die("killed")

    _after_each_commit(database, look)


def _die_at_each_decision(database):
    _after_each_commit(database, lambda entries: b'"kind":"decision"' in entries and _die("kill -9, at a decision"))


def _admit_anything(admission):
    """The run must not stop for its budget either, or a pause at the right moment would keep the cap by luck."""
    assert admission.fits_budget and admission.money.longest_affordable_prompt
    admission.fits_budget = lambda *_: True
    admission.money.longest_affordable_prompt = lambda *_: 2**62


def _queue_anything(feeder):
    """The scheduler rehearses admission, and would not queue a job that does not fit."""
    blocked_reason = feeder.blocked_reason
    feeder.blocked_reason = lambda *asked: None if (why := blocked_reason(*asked)) == "budget" else why
    calls_to_make = feeder.calls_to_make
    feeder.calls_to_make = lambda *asked: calls_to_make(*asked, affordable=False)


def _ignore_max_usd(admission):
    assert admission.committed_pico
    admission.committed_pico = lambda _: 0


def _forget_recorded_calls(recording):
    start = recording.Recording.__init__

    def forgetfully(self, attempts):
        start(self, attempts)
        self.unused.clear()
        self._calls.clear()

    recording.Recording.__init__ = forgetfully


def _run_programs_unsupervised(program):
    """This supervisor kills nothing but its own process group."""
    source = Path(program._SUPERVISOR).read_text()
    program._SUPERVISOR = f"{ORDERS['log']}-supervisor.py"
    Path(program._SUPERVISOR).write_text(source.replace("    _kill_descendants()\n", ""))


def _overlook_other_runs(across_runs):
    assert across_runs.others_served
    across_runs.others_served = lambda *_: []


def _overlook_others_money(monthly_cap):
    monthly_cap.Cap.left = lambda cap, run=None: cap.cap_pico - cap.used(run) + cap.others_pico


# The bugs that a test may plant, to see that they are caught.
_BUGS = {
    "admission": ("ledger.writes.admission", _admit_anything),
    "rehearsal": ("scheduler.queue_feeder", _queue_anything),
    "max_usd": ("ledger.writes.admission", _ignore_max_usd),
    "replay": ("worker.agents.recording", _forget_recorded_calls),
    "supervisor": ("worker.agents.program", _run_programs_unsupervised),
    "shared limits": ("ledger.shared.across_runs", _overlook_other_runs),
    "monthly cap": ("ledger.shared.monthly_cap", _overlook_others_money),
}


class _AfterImport:
    def __init__(self, patches):
        self._patches = patches

    def find_spec(self, name, *_):
        if not (patches := self._patches.pop(name, None)):
            return None
        spec = find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            for patch in patches:
                patch(module)

        spec.loader.exec_module = execute_and_patch
        return spec


def _ordered():
    """Each patch, after the module that it changes."""
    database = "ledger.storage.database"
    if "die_after" in ORDERS:
        return [(database, _die_at_an_entry)]
    return [
        *([(database, _die_at_each_decision)] if ORDERS.get("dies_at_decisions") else []),
        (database, _unreliable_commits),
        ("scheduler.queue.celery_app", _unreliable_messages),
        *(_BUGS[name] for name in ORDERS["broken"]),
    ]


if ORDERS and "gridledger.scheduler.processes.boot" in sys.orig_argv:
    later = {}
    for module, patch in _ordered():
        if (name := f"gridledger.{module}") in sys.modules:  # in a fork of a process that has imported it
            patch(sys.modules[name])
        else:
            later.setdefault(name, []).append(patch)
    sys.meta_path.insert(0, _AfterImport(later))
