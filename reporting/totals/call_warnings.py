"""What a model's calls show besides their answers: errors, cut prompts, other models and tiers, and tool use."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ...common import exact_json
from ...common.secrets import MASK
from ...config.providers.model_ids import is_same_model
from ...config.providers.model_quirks import is_at_a_window
from ...config.specs import ModelSpec
from ...ledger.queries.job_records import JobRecord
from ...ledger.receipt import ANSWERS, Result
from ...ledger.run_state import RunState
from ...ledger.storage.row_io import chunks
from ...ledger.tables import Attempt
from ...result_types import CallWarnings, ToolUse
from ..job_steps import Conversation, conversations
from .accumulators import most_first
from .case_walk import BLOBS_AT_ONCE, with_blobs

_MOST_KINDS_OF_ERROR = 1000
_PARTICULARS = re.compile(r"\w*\d\w*")  # request ids and token counts
_SHORTEST_JUDGED_BYTES = 1000
# Hindi and Thai reach about 10 bytes a token; English has about 4.
_BYTES_A_TOKEN_IN_ANY_LANGUAGE = 12
_BYTES_A_TOKEN_AT_A_WINDOW = 5
_CUT = "[cut: the result is too long]"  # as worker/tools/runner.py ends one
_LONGEST_ERROR = 300


class ErrorAccumulator:
    """Errors that differ only in their numbers are of one kind."""

    def __init__(self) -> None:
        self._kinds: Counter[tuple[int | None, str]] = Counter()
        self._first_texts: dict[tuple[int | None, str], str] = {}

    def add(self, status: int | None, text: str) -> None:
        kind = status, _PARTICULARS.sub("", text)
        if kind in self._kinds or len(self._kinds) < _MOST_KINDS_OF_ERROR:
            self._kinds[kind] += 1
            self._first_texts.setdefault(kind, text)

    def commonest(self) -> tuple[str, int] | None:
        return next(((self._first_texts[kind], count) for kind, count in self._kinds.most_common(1)), None)


class WarningAccumulator:
    def __init__(self, model: ModelSpec, parked: str | None) -> None:
        self._parked = parked
        self._max_tokens = model.max_tokens
        self._sends_only_text = not model.image_tokens  # an image is sized at its ceiling, and billed at far less
        self._at_cap = self._short_input = self._scrubbed = 0
        self._tiers: Counter[str] = Counter()
        self._model_id = model.model
        self._answered_by: Counter[str] = Counter()
        self._errors = ErrorAccumulator()

    def add(self, outcome: str | None, calls: Sequence[Attempt], prompt_bytes: int) -> None:
        """`prompt_bytes` is what the last of the calls sent."""
        at_cap = scrubbed = False
        for call in calls:
            if call.served_tier:
                self._tiers[call.served_tier] += 1
            at_cap = at_cap or call.output_tokens == self._max_tokens
            scrubbed = scrubbed or bool(call.scrubbed)
        last = calls[-1]
        if outcome in ANSWERS:
            for served in {call.served_model for call in calls}:
                if served and self._model_id and not is_same_model(self._model_id, served):
                    self._answered_by[served] += 1
            self._at_cap += at_cap and outcome == Result.ANSWERED
            self._short_input += self._sends_only_text and _looks_cut(prompt_bytes, last.input_tokens)
            self._scrubbed += scrubbed
        elif last.error and last.result != Result.RATE_LIMITED and not self._was_only_stopped(last):
            self._errors.add(last.status, last.error)

    def _was_only_stopped(self, launch: Attempt) -> bool:
        """Such an agent starts again. One that could not go on has parked its model."""
        return launch.result == Result.INTERRUPTED and launch.error != self._parked

    def summary(self) -> CallWarnings:
        commonest = self._errors.commonest()
        return {
            "answered_at_cap": self._at_cap,
            "short_input": self._short_input,
            "scrubbed": self._scrubbed,
            "answered_by": most_first(self._answered_by),
            "other_tiers": most_first(self._tiers),
            "commonest_error": commonest and {"text": commonest[0], "jobs": commonest[1]},
        }


def _looks_cut(prompt_bytes: int, tokens: int | None) -> bool:
    """A cut that is certain is the outcome `prompt_cut`. This one is only likely."""
    if not tokens or prompt_bytes < _SHORTEST_JUDGED_BYTES or prompt_bytes <= tokens * _BYTES_A_TOKEN_AT_A_WINDOW:
        return False
    return prompt_bytes > tokens * _BYTES_A_TOKEN_IN_ANY_LANGUAGE or is_at_a_window(tokens)


def tool_use(state: RunState, jobs: Iterable[JobRecord]) -> Iterator[tuple[JobRecord, Conversation, bool]]:
    """The jobs that have made a call, each with its conversation and whether its last reply calls a tool."""
    for chunk in chunks((each for each in jobs if each.job.attempt), BLOBS_AT_ONCE):
        replies = with_blobs(state, chunk, lambda job: job.attempt and job.attempt.message_sha256)
        for (job, reply), conversation in zip(replies, conversations(state, chunk), strict=True):
            yield job, conversation, bool(reply and exact_json.loads(reply).get("tool_calls"))


class ToolAccumulator:
    def __init__(self) -> None:
        self._use = ToolUse(jobs_with_a_call=0, results=0, errors=0, cut=0, scrubbed=0, commonest_error=None)
        self._errors = ErrorAccumulator()

    def add(self, conversation: Conversation, ends_in_a_call: bool) -> None:
        results = [each for each in conversation.sent if each["role"] == "tool"]
        self._use["jobs_with_a_call"] += bool(results) or ends_in_a_call
        self._use["results"] += len(results)
        for result in results:
            self._use["cut"] += result["content"].endswith(_CUT)
            self._use["scrubbed"] += MASK in result["content"]
            if "is_error" in result:
                self._use["errors"] += 1
                self._errors.add(None, f"{result.get('name', '')}: {result['content']}"[:_LONGEST_ERROR])

    def summary(self) -> ToolUse:
        commonest = self._errors.commonest()
        return {**self._use, "commonest_error": commonest and {"text": commonest[0], "results": commonest[1]}}
