"""Holds each call to its model: what it reserves, what its request says, and the prices that its receipt may use."""

from collections import defaultdict
from collections.abc import Callable
from decimal import Decimal

import orjson

from ..common import exact_json
from ..common.usd import to_pico
from ..config.specs import ModelSpec
from ..ledger.chain import EntryData, digest
from ..ledger.job_numbers import lane_of, repeat_of
from ..ledger.plan_format import Plan, lanes_in
from ..ledger.receipt import CostStatus, Result
from ..ledger.run_state import RunState
from ..ledger.states import Role
from ..ledger.tables import Attempt
from ..ledger.transcript import with_images
from ..worker.agents.requests import as_sent
from ..worker.batches.base import key_of
from ..worker.batches.results import read_line
from ..worker.providers.request_body import build_body, request_identity
from ..worker.providers.reservation import reservation_terms
from . import agents, legacy
from .receipts import Evidence, priced_for, problem_in
from .violation import require


class Calls:
    """`check` is given every entry in turn, once it has passed the other rules and before it is applied."""

    def __init__(self, state: RunState, read: Callable[[str], bytes]) -> None:
        self._state, self._read = state, read
        self._specs: defaultdict[int, list[tuple[int, ModelSpec]]] = defaultdict(list)  # by lane, each with its entry
        self._earliest_reader = 1

    def check(self, entry: EntryData) -> None:
        kind, state = entry["kind"], self._state
        if kind == "plan":
            self._earliest_reader = int(entry.get("reader", 1))  # so that a forger gains nothing by naming the first
        if kind in ("plan", "amend"):
            self._note_plan(orjson.loads(self._read(entry["plan_sha256"])), entry["seq"])
        elif kind == "request":
            self._check_request(entry)
        elif kind == "receipt":
            sent = state.attempts(entry["job"])[entry["attempt"]]
            models = self._in_force_since(sent.lane, sent.request_seq)
            if sent.role == Role.AGENT:
                models = self._as_called(models, self._sent(sent))
            if sent.batched and "status" not in entry and "reply_sha256" in entry:
                self._check_never_ran(entry, models[0])
            else:
                priced = priced_for(entry, sent.sent_at, models[:1] if sent.batched else models)
                is_whole = sent.batched and state.batches[sent.id].provider_state in (None, "failed")
                self._check_receipt(entry, priced, lambda: self._sent(sent), is_whole=is_whole)
        elif kind == "orphan" and entry["fits_job"]:
            # An amendment may have been lost with its request, and this is the one that changes an outcome.
            model = self._model(entry)
            other = model.model_copy(update={"retry_overloaded": not model.retry_overloaded})
            self._check_receipt(entry, [model, other], lambda: self._planned_body(entry))
        elif kind == "adopt" and agents.is_agents(state, entry):
            if "step" in entry:
                self._check_request(entry)
                self._check_receipt(entry, self._as_called([self._model(entry)], self._read(entry["request_sha256"])))
        elif kind == "adopt" and entry["origin"] == "reused":
            self._check_request(entry)
            self._check_receipt(entry, [self._model(entry)])

    def _note_plan(self, plan: Plan, seq: int) -> None:
        for model in lanes_in(plan):
            spec = self._state.model_of(model["spec_sha256"])
            if spec.provider is None:
                continue
            require(spec.price, f"it gives {spec.name!r} no price")
            # The allowance is a guess, which the first release did not make.
            least = spec.model_copy(update={"allowance": spec.allowance or Decimal(0)})
            base, per_byte = reservation_terms(legacy.as_priced_before(least) if self._earliest_reader < 3 else least)
            reserved = to_pico(model["reserve_base_usd"]), to_pico(model["reserve_per_byte_usd"])
            is_enough = reserved[0] >= base and reserved[1] >= per_byte
            require(is_enough, f"it reserves less for a call of {spec.name!r} than its price and token cap require")
            history = self._specs[model["number"]]
            if not history or history[-1][1] != spec:
                history.append((seq, spec))

    def _in_force_since(self, lane: int, seq: int) -> list[ModelSpec]:
        """An admission whose commit was in doubt is made again, and so may take up a price that was amended since."""
        history = self._specs[lane]
        before = [spec for planned_at, spec in history if planned_at < seq]
        return before[-1:] + [spec for planned_at, spec in history if planned_at > seq]

    def _model(self, entry: EntryData) -> ModelSpec:
        return self._state.model(self._state.lanes[entry.get("lane", lane_of(entry["job"]))])

    def _planned_body(self, entry: EntryData) -> bytes:
        """The rules have held a step's prompt to the one that was written for it."""
        prompt = entry["prompt_sha256"] if "step" in entry else self._state.job(entry["job"]).prompt
        model = self._model(entry).for_repeat(repeat_of(entry["job"]))
        return build_body(model, exact_json.loads(self._read(prompt or "")))

    def _as_called(self, models: list[ModelSpec], sent: bytes) -> list[ModelSpec]:
        body = exact_json.loads(sent)
        return [as_sent(model, body) for model in models if model.is_proxied]

    def _check_request(self, entry: EntryData) -> None:
        if (model := self._model(entry)).is_proxied:
            agents.check_body(entry, model, self._read, self._state.lanes[entry["lane"]].reserve_extra_pico)
            return
        sent, planned = self._read(entry["request_sha256"]), self._planned_body(entry)
        is_planned = sent == planned or request_identity(sent) == request_identity(planned)
        require(is_planned, "its request's body does not hold the planned model, settings and prompt")
        if entry["kind"] == "request":
            whole = with_images(sent, entry["prompt_sha256"], self._read)
            is_whole = entry.get("sent_sha256") == (None if whole is sent else digest(whole))
            require(is_whole, "what it says was sent is not its body with its images")

    def _sent(self, attempt: Attempt) -> bytes:
        return self._read(attempt.request_sha256 or "")

    def _check_never_ran(self, entry: EntryData, model: ModelSpec) -> None:
        said = read_line(model, self._read(entry["reply_sha256"]))
        is_borne_out = said.key == key_of(entry["job"], entry["attempt"]) and (said.reply is None or said.is_unbilled)
        is_free = (entry["result"], entry["line"]) == (Result.PROVIDER_ERROR, CostStatus.REJECTED)
        is_blank = "text_sha256" not in entry
        require(is_borne_out and is_free and is_blank, "its batch's results do not say that it never ran")

    def _text(self, entry: EntryData, field: str) -> str | None:
        return exact_json.decode_text(self._read(entry[field])) if field in entry else None

    def _check_receipt(
        self, entry: EntryData, models: list[ModelSpec], request: Callable[[], bytes] = bytes, *, is_whole: bool = False
    ) -> None:
        is_read_with_its_request = entry.get("status", 0) >= 300 or entry["result"] == Result.PROMPT_CUT
        evidence = Evidence(
            text=self._text(entry, "text_sha256") or "",
            thinking=self._text(entry, "thinking_sha256"),
            reply=self._read(entry["reply_sha256"]) if "reply_sha256" in entry else None,
            request=request() if is_read_with_its_request else b"",
            message=self._text(entry, "message_sha256"),
            data=self._text(entry, "data_sha256"),
            may_be_whole_batch=is_whole,
            # A reused answer may come from a run of any format.
            reader=1 if entry["kind"] == "adopt" else max(int(entry.get("reader", 1)), self._earliest_reader),
        )
        if problem := problem_in(entry, evidence, models[0]):
            require(not all(problem_in(entry, evidence, model) for model in models[1:]), problem)
