"""The batches and files that the simulator holds, whichever API they came by."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from ..scenario import Scenario
from ..wire import Json

RunLine = Callable[[str, str, Mapping[str, str], bytes], tuple[int, Any]]


class Result(NamedTuple):
    key: str
    status: int | None  # None if it never ran
    body: Any = None


@dataclass
class File:
    data: bytes
    pending_polls: int
    expires_after: int | None = None  # seconds


@dataclass
class Batch:
    id: str
    family: str
    path: str  # of the live route that answers its requests
    requests: list[tuple[str, bytes]]  # each with its key
    params: Json  # what it was created with
    headers: Mapping[str, str]
    is_foreign: bool = False
    created: float = field(default_factory=time.time)
    state: Literal["waiting", "done", "expired", "cancelled", "over_the_limit", "invalid"] = "waiting"
    results: list[Result] = field(default_factory=list)
    polls: int = 0
    late_polls: int = 0
    dropped: int = 0  # successes that are counted, and have no line
    deleted: set[str] = field(default_factory=set)  # of "output", "errors" and "batch"

    @property
    def successes(self) -> int:
        return len({each.key for each in self.results if each.status == 200}) + self.dropped

    @property
    def lines(self) -> list[Result]:
        return [each for each in self.results if each.status != 200 or not self.late_polls]

    def as_json(self) -> Json:
        return {"id": self.id, "api": self.family, "requests": len(self.requests), "state": self.state}


class BatchStore:
    """Belongs to the serving thread."""

    def __init__(self, scenario: Scenario, run_line: RunLine, announce: Callable[[], None]) -> None:
        self._run_line, self.announce = run_line, announce
        self.batches: dict[str, Batch] = {}
        self.files: dict[str, File] = {}
        self.uploads = self.deletes = 0
        self.configure(scenario)

    def configure(self, scenario: Scenario) -> None:
        self.rules, self.api_key = scenario.batches, scenario.api_key
        self.creates, self.downloads, self._holds = iter(self.rules.creates), 0, self.rules.hold

    def own_batches(self) -> list[Batch]:
        return [batch for batch in list(self.batches.values()) if not batch.is_foreign]

    def add_file(self, data: bytes, expires_after: int | None = None) -> str:
        self.uploads += 1
        self.files[name := f"file-{self.uploads}"] = File(data, self.rules.pending_polls, expires_after)
        return name

    def has_room(self, requests: int) -> bool:
        waiting = sum(len(batch.requests) for batch in self.own_batches() if batch.state == "waiting")
        return waiting + requests <= (self.rules.queue_limit or waiting + requests)

    def create(
        self, family: str, path: str, requests: list[tuple[str, bytes]], params: Json, headers: Mapping[str, str]
    ) -> Batch:
        batch = Batch(f"batch_{len(self.batches) + 1}", family, path, requests, params, headers)
        if not self.has_room(len(requests)):
            batch.state = "over_the_limit"
        elif self.rules.fails_validation and family != "anthropic":
            batch.state = "invalid"
        self.batches[batch.id] = batch
        for _ in range(self.rules.strangers):
            foreign = Batch(f"batch_{len(self.batches) + 1}", family, path, requests, {}, {}, True, state="cancelled")
            foreign.results = [Result(f"theirs-{number}", None) for number in range(len(requests))]
            self.batches[foreign.id] = foreign
        if not self._holds:
            asyncio.get_running_loop().call_later(self.rules.seconds, self.run, batch)
        self.announce()
        return batch

    def release(self, count: int | None) -> None:
        if count is None:
            self._holds = False
        for batch in [each for each in self.batches.values() if each.state == "waiting"][:count]:
            self.run(batch)

    def run(self, batch: Batch, *, is_cancelled: bool = False) -> None:
        if batch.state != "waiting":
            return
        rules = self.rules
        count = (0 if is_cancelled else len(batch.requests)) if rules.runs_only is None else rules.runs_only
        run_line = partial(self._run_line, batch.id, batch.path, batch.headers)
        ran = [Result(key, *run_line(body)) for key, body in batch.requests[:count]]
        rest = [Result(key, None) for key, _ in batch.requests[count:]]
        batch.results = (ran[rules.drops_lines :] + rest)[::-1] * (2 if rules.repeats_lines else 1)
        batch.dropped = sum(each.status == 200 for each in ran[: rules.drops_lines])
        batch.late_polls = rules.late_polls and rules.late_polls + 1  # each poll first takes one off
        batch.state = "cancelled" if is_cancelled else "expired" if rest else "done"
        self.announce()

    def page(self, family: str, after: str | None, size: str | None) -> tuple[list[Batch], bool]:
        """The newest first, and whether there are more."""
        kept = (b for b in reversed(self.batches.values()) if b.family == family and "batch" not in b.deleted)
        every = [b for b in kept if self.rules.listed or b.is_foreign]
        first = sum(_number(batch.id) >= _number(after) for batch in every) if after else 0
        last = first + min(int(size or 20), self.rules.page_size)
        return every[first:last], last < len(every)


def _number(batch_id: str) -> int:
    return int(batch_id.removeprefix("batch_"))
