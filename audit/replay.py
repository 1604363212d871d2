"""Rebuilds a run in a scratch ledger from its chain and blobs alone, checking each entry on the way."""

import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise

import orjson
from sqlalchemy.exc import SQLAlchemyError

from ..common.errors import GridledgerError
from ..ledger.apply_entry import apply
from ..ledger.chain import GENESIS, Checkpoint, EntryData, canonical, digest
from ..ledger.run_state import FetchBlobs, RunState
from ..ledger.storage.row_io import chunks
from ..ledger.store import Ledger
from . import rules
from .blobs import SoundBlobs, named_by, named_by_plan, unsound
from .calls import Calls
from .violation import Violation

_ENTRIES_A_BATCH = 600
_REFUSED_ROW = (SQLAlchemyError, sqlite3.IntegrityError, sqlite3.ProgrammingError, sqlite3.DataError)
_MALFORMED = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError, *_REFUSED_ROW)

Link = tuple[int, bytes, bytes | None]  # an entry's place in the chain, its line, and the next line


class Broken(GridledgerError):
    """The first place where a ledger fails its audit."""

    exit_status = 1

    def __init__(self, place: str, problem: str, entry: int | None = None) -> None:
        super().__init__(f"{place}: {problem}.")
        self.place, self.problem, self.entry = place, problem, entry


def _at(seq: int, problem: str) -> Broken:
    return Broken(f"entry {seq}", problem, seq)


@contextmanager
def replayed(
    lines: Iterable[bytes], fetch: FetchBlobs, checkpoints: Sequence[Checkpoint], *, keep: bool
) -> Iterator[tuple[Ledger, str]]:
    """The scratch ledger and its one run's name. With `keep` it holds the entries too."""
    with tempfile.TemporaryDirectory(prefix="gridledger-") as folder:
        ledger = Ledger(f"{folder}/replay.db", create=True, scratch=True)
        with ledger:
            with ledger.write("", create=True) as state:
                _Replay(state, fetch, checkpoints, keep).run(lines)
            yield ledger, state.run.name


class _Replay:
    def __init__(self, state: RunState, fetch: FetchBlobs, checkpoints: Sequence[Checkpoint], keep: bool) -> None:
        self._state, self._checkpoints, self._keep = state, checkpoints, keep
        self._blobs = SoundBlobs(fetch)
        self._calls = Calls(state, self._blobs.read)
        self._seen_pages: set[str] = set()
        state.fetch_blobs = self._blobs.fetch

    def run(self, lines: Iterable[bytes]) -> None:
        state = self._state
        links = ((seq, *pair) for seq, pair in enumerate(pairwise(chain(lines, [None])), 1))
        for batch in chunks(links, _ENTRIES_A_BATCH):
            entries, broken = self._read(batch)  # pyright: ignore[reportArgumentType]
            self._apply(entries)
            if broken:
                raise broken
        if not state.run.size:
            raise _at(1, "it is missing: the chain is empty")
        for checkpoint in self._checkpoints:
            if checkpoint.size > state.run.size:
                problem = f"it is missing: the chain has been cut short of the checkpoint's {checkpoint.size} entries"
                raise _at(state.run.size + 1, problem)

    def _read(self, batch: list[Link]) -> tuple[list[tuple[EntryData, bytes, str]], Broken | None]:
        """The entries whose links and form are sound, and the problem that ends them."""
        entries, head = [], self._state.run.head
        for seq, line, next_line in batch:
            try:
                entry = _parse(seq, line, head, next_line)
            except Broken as broken:
                return entries, broken
            head = digest(line)
            entries.append((entry, line, head))
        return entries, None

    def _apply(self, entries: list[tuple[EntryData, bytes, str]]) -> None:
        state = self._state
        self._blobs.clear_cache()
        in_batch = self._check_blobs((sha256 for entry, _, _ in entries for sha256 in named_by(entry)), hold=True)
        jobs = {entry["job"] for entry, _, _ in entries if "job" in entry}
        state.load(jobs)
        state.load_cases(jobs)
        self._hold_prompts([entry for entry, _, _ in entries])
        for entry, line, head in entries:
            seq = entry["seq"]
            try:
                self._check_named(entry, in_batch)
                rules.check(state, entry)
                self._calls.check(entry)
                if self._keep:
                    state.add_line(seq, line)
                apply(state, entry, head)
            except Violation as violation:
                raise _at(seq, str(violation)) from None
            except (*_MALFORMED, GridledgerError) as error:
                raise _at(seq, f"it cannot be applied ({type(error).__name__}: {str(error)[:200]})") from None
            for checkpoint in self._checkpoints:
                if checkpoint.size == seq and checkpoint.head != head:
                    problem = "its hash is not the checkpoint's: it was changed, or the chain up to it was rewritten"
                    raise _at(seq, problem)
        try:
            state.flush()
        except _MALFORMED as error:
            raise _at(state.run.size, f"it, or one just before, cannot be stored ({type(error).__name__})") from None

    def _check_named(self, entry: EntryData, in_batch: dict[str, str]) -> None:
        problems = {sha256: in_batch[sha256] for sha256 in named_by(entry) if sha256 in in_batch} if in_batch else {}
        if "plan_sha256" in entry:
            for hashes in named_by_plan(entry["plan_sha256"], self._blobs.read, self._seen_pages):
                problems |= self._check_blobs(hashes, hold=False)
                self._state.flush()
        for sha256, problem in problems.items():
            raise unsound(sha256, problem)

    def _check_blobs(self, hashes: Iterable[str], *, hold: bool) -> dict[str, str]:
        """What is wrong with each of them that is not sound."""
        problems = {}
        for sound, found in self._blobs.survey(hashes):
            problems |= found
            if hold:
                self._blobs.hold(sound)
        return problems

    def _hold_prompts(self, entries: list[EntryData]) -> None:
        """They were checked with their plan. An adopted answer does not name its own."""
        adopted = (self._state.find_job(each["job"]) for each in entries if each["kind"] == "adopt" and "job" in each)
        prompts = [each.get("prompt_sha256") for each in entries] + [job and job.prompt for job in adopted]
        self._check_blobs(filter(None, prompts), hold=True)


def _parse(seq: int, line: bytes, head: str, next_line: bytes | None) -> EntryData:
    try:
        entry = orjson.loads(line)
        if not isinstance(entry, dict) or not {"seq", "prev", "kind", "time"} <= entry.keys():
            raise ValueError
    except ValueError:
        raise _at(seq, "it is not an entry") from None
    if entry["seq"] != seq:
        raise _at(seq, f"entry {entry['seq']!r:.20} stands in its place: it was removed or moved")
    if entry["prev"] != head:
        # If the next entry vouches for this one, then the change was made to the one before.
        if head != GENESIS and (next_line is None or digest(line).encode() in next_line):
            raise _at(seq - 1, f"it was changed: its hash is not the one that entry {seq} names")
        raise _at(seq, "it was changed: its 'prev' is not the hash of the entry before")
    try:
        rules.check_form(entry)
        if canonical(entry) != line:
            raise Violation("it is not canonical JSON")
    except (Violation, *_MALFORMED) as violation:
        raise _at(seq, str(violation)) from None
    return entry
