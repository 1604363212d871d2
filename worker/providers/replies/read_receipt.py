"""Turns what came back from one call into its receipt: the result, the cost, and any tool calls."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ....common import exact_json
from ....config.providers.built_in import vendor_of
from ....config.providers.rates import choices_in, other_tier
from ....config.providers.reply_json import as_object, parse
from ....config.specs import ModelSpec
from ....ledger.receipt import ANSWERS, READER, STEP_ANSWERS, CostStatus, Receipt, Result, Usage
from ..adapters import ADAPTERS
from ..adapters.base import Adapter, Reading
from ..adapters.gemini import ACCOUNT_DISABLED
from ..adapters.tool_calls import Calls, exact
from . import own_system
from .cost import cache_saving, price_of, settle
from .cut_prompt import mark_if_cut
from .error_replies import read_rejection
from .provider_error import ProviderError
from .scrub import made_safe, starts_like_json

# Receipts hold this text, and the audit knows them by it.
OUR_BUG = "the reply is stored, but a fault in gridledger kept it from being read"

_MOST_LIMIT_HEADERS = 32
_MOST_CHARACTERS_IN_A_TOKEN = 256
_ID_HEADERS = ("x-generation-id", "x-request-id", "request-id", "apim-request-id")
_ENDS_IN_CALLS = ("tool_calls", "tool_use")


@dataclass(frozen=True, slots=True)
class Cut:
    """Why a reply did not arrive whole."""

    result: Result
    reason: str


@dataclass(slots=True)
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)  # with lower-case names
    body: bytes = b""  # decompressed
    cut: Cut | None = None
    request: bytes = b""  # the body that it answers
    drops_repeats: bool = True  # of a stream's tool calls. Only the audit of an earlier reader's receipt turns it off


def read_receipt(model: ModelSpec, reply: Reply, *keys: str | None) -> Receipt:
    """Never raises: a reply may have been paid for, whatever is wrong with it or with us."""
    try:
        receipt = _read_success(model, reply) if 200 <= reply.status < 300 else _read_failure(model, reply)
    except Exception as error:
        receipt = Receipt(Result.PROVIDER_ERROR, CostStatus.UNRESOLVED, error=f"{OUR_BUG}: {type(error).__name__}")
    receipt.reader = READER
    receipt.status = reply.status
    receipt.reply = reply.body
    receipt.simulated = "x-gridledger-simulated" in reply.headers
    receipt.generation_id = receipt.generation_id or next(filter(None, map(reply.headers.get, _ID_HEADERS)), None)
    limits = [each for each in reply.headers.items() if "ratelimit" in each[0] or each[0].startswith("retry-after")]
    receipt.rate_limits = dict(limits[:_MOST_LIMIT_HEADERS])
    return made_safe(receipt, *keys)


def adapter_of(model: ModelSpec) -> Adapter:
    assert model.provider is not None
    return ADAPTERS[model.provider.api]


def read_body(adapter: Adapter, body: bytes, *, keep: bool = False) -> tuple[Reading, bool]:
    """What it says, and whether the provider's last word arrived."""
    # Judged by the body: some servers ignore `stream`, and some answer a streamed call with a plain error.
    reading = Reading(is_stream=not starts_like_json(body), documents=[] if keep else None)
    if reading.is_stream:
        return reading, _read_stream(adapter, body, reading)
    if (document := parse(body)) is not None:
        adapter.read_reply(document, reading)
        reading.keep(document)
    return reading, document is not None


def _read_success(model: ModelSpec, reply: Reply) -> Receipt:
    if model.is_own_system:
        if reply.cut and not own_system.is_whole(reply.body):
            return Receipt(reply.cut.result, CostStatus.UNRESOLVED, error=reply.cut.reason)
        return own_system.read_answer(model, reply.body)
    adapter, converses = adapter_of(model), model.converses or model.is_proxied
    reading, ended = read_body(adapter, reply.body, keep=converses)
    receipt = _outcome(reading, "".join(reading.pieces), ended, reply.cut)
    receipt.thinking = "".join(reading.thoughts).strip() or None
    receipt.finish_reason = reading.finish_reason
    receipt.generation_id = reading.generation_id
    receipt.served_model = reading.served_model
    receipt.served_by = reading.served_by
    if ended:
        if converses and receipt.result in ANSWERS:
            _add_message(model, adapter, reading, reply, receipt)
        _count_money(model, reading, receipt)
        usage, is_whole = receipt.usage, receipt.result in (Result.ANSWERED, Result.TOOL_CALL)
        if is_whole and usage and _is_cut_unannounced(model, usage.output_tokens):
            receipt.result = Result.TRUNCATED
        if usage and receipt.result in STEP_ANSWERS:
            mark_if_cut(receipt, usage, reply.request)
    return receipt


def _read_failure(model: ModelSpec, reply: Reply) -> Receipt:
    """An error is free unless it says otherwise. That it is free is never taken from its own word."""
    if model.is_own_system:
        return own_system.read_error(model, reply.status, reply.headers, reply.body, reply.request)
    receipt = read_rejection(model, reply.status, reply.headers, reply.body, reply.request)
    if b"usage" in reply.body:
        reading, line = read_body(adapter_of(model), reply.body)[0], receipt.line
        reading.usage = reading.usage or as_object(as_object(reading.error).get("usage"))
        _count_money(model, reading, receipt)
        if not receipt.cost_usd:
            receipt.line, receipt.cost_usd, receipt.cost_source = line, None, None
    return receipt


def _count_money(model: ModelSpec, reading: Reading, receipt: Receipt) -> None:
    usage = adapter_of(model).tokens(reading.usage)
    written = (receipt.text or "") + reading.called
    has_worked = reading.truncated or bool(written.strip())
    is_believed = usage is None or _could_be_true(model, usage, reading, written)
    receipt.served_tier = other_tier(model, choices_in({"service_tier": reading.service_tier} | reading.usage))
    price = price_of(model, receipt.served_tier)
    settled = settle(reading.usage, usage if is_believed else None, price)
    if settled and (settled[0] or is_believed or not has_worked):  # a cost of 0 may only follow from the false counts
        receipt.line = CostStatus.KNOWN
        receipt.cost_usd, receipt.cost_source = settled
        receipt.cache_saved_usd = cache_saving(usage, price) if usage and price and is_believed else None
    receipt.usage = usage if is_believed or (settled and not has_worked) else None


def _could_be_true(model: ModelSpec, usage: Usage, reading: Reading, text: str) -> bool:
    """A server that counts nothing says 0, or leaves the count out."""
    is_gemini = model.provider is not None and model.provider.api == "gemini"  # which counts the answer apart
    in_answer = usage.output_tokens - (usage.reasoning_tokens or 0) if is_gemini else usage.output_tokens
    fits = len(text.strip()) <= in_answer * _MOST_CHARACTERS_IN_A_TOKEN
    return fits and usage.input_tokens > 0 and (usage.output_tokens > 0 or not reading.truncated)


def _is_cut_unannounced(model: ModelSpec, output_tokens: int) -> bool:
    """`transformers serve` calls every reply of its Responses API completed, even one that ends at the cap."""
    provider = model.provider
    assert provider is not None
    return output_tokens == model.max_tokens and provider.api == "openai-responses" and vendor_of(provider) is None


def _outcome(reading: Reading, text: str, ended: bool, cut: Cut | None) -> Receipt:
    if reading.error:
        provider_error = ProviderError.from_error(reading.error)
        error = str(provider_error) or "the reply holds an error with no message"
        receipt = Receipt(Result.PROVIDER_ERROR, CostStatus.UNRESOLVED, text=text or None, error=error)
        receipt.about_input, receipt.overloaded = provider_error.about_input, "overloaded" in provider_error.codes
        if reading.finish_reason == ACCOUNT_DISABLED:
            receipt.about_account, receipt.remedy = True, "The account is limited or disabled: ask the provider why."
        return receipt
    if not (ended and reading.recognised):
        if cut is None and reading.recognised:
            cut = Cut(Result.LOST, "the stream ended before the answer did")
        cut = cut or Cut(Result.PROVIDER_ERROR, "the reply could not be read: check the provider's api and base_url")
        return Receipt(cut.result, CostStatus.UNRESOLVED, text=text or None, error=cut.reason)
    if reading.refusal:
        return Receipt(Result.FILTERED, CostStatus.UNRESOLVED, text=text, error=reading.refusal)
    result = Result.EMPTY if not text.strip() else Result.TRUNCATED if reading.truncated else Result.ANSWERED
    return Receipt(result, CostStatus.UNRESOLVED, text=text)


def _read_stream(adapter: Adapter, body: bytes, reading: Reading) -> bool:
    ended = garbled = False
    running_total = None  # counts that more of the answer came after, which are too low to be the bill
    for data, whole in split_events(body):
        if data.strip() == b"[DONE]":
            ended = True
            break
        event = parse(data)
        if not isinstance(event, dict):
            garbled |= whole and bool(data.strip())
            continue
        if not ended:
            running_total = reading.usage
        adapter.read_event(event, reading)
        reading.keep(event)
        ended = bool(reading.finish_reason or reading.error)
    if reading.usage is running_total:
        reading.usage = {}
    if garbled and not reading.error:
        reading.error = "an event of the stream could not be read, so part of the answer may be missing"
    return ended


def _add_message(model: ModelSpec, adapter: Adapter, reading: Reading, reply: Reply, receipt: Receipt) -> None:
    """For a model with tools or turns: the reply's tool calls, the message to send back, and their outcome."""
    calls = Calls(reply.body, drops_repeats=reply.drops_repeats)
    try:
        native = exact(adapter.read_message(reading, calls))
    except ValueError:
        _fail(receipt, "the reply's message holds JSON that cannot be sent back, such as NaN")
        return
    reading.called = "".join(call["name"] + exact_json.as_text(call["arguments"]) for call in calls)
    if model.is_proxied:  # the agent is given the raw reply, so only its calls are kept apart
        if calls:
            receipt.message = exact_json.dump_bytes({"tool_calls": calls}).decode()
        if calls and receipt.result != Result.FILTERED:
            receipt.result = Result.TRUNCATED if reading.truncated else Result.TOOL_CALL
        return
    if calls and not model.has_tools:
        calls.clear()
        native = None  # nothing would answer its calls, so only its text is sent back
    if receipt.result != Result.FILTERED:
        if calls:
            receipt.result = _result_of_calls(model, adapter, reading, calls)
        elif model.has_tools and reading.finish_reason in _ENDS_IN_CALLS:
            _fail(receipt, "the reply says that it calls a tool, but holds no call")
            return
    receipt.message = exact_json.dump_bytes({"tool_calls": calls, "native": native}).decode()


def _result_of_calls(model: ModelSpec, adapter: Adapter, reading: Reading, calls: Calls) -> Result:
    # vLLM gives the finish reason `tool_calls` even to a call that the cap cut.
    usage = adapter.tokens(reading.usage)
    is_at_cap = usage is not None and usage.output_tokens >= model.max_tokens
    if reading.truncated or (is_at_cap and isinstance(calls[-1]["arguments"], str)):
        return Result.TRUNCATED
    only_declared = {tool.name for tool in model.tools if not tool.function}
    is_answer = not model.runs_tools or any(call["name"] in only_declared for call in calls)
    return Result.ANSWERED if is_answer else Result.TOOL_CALL


def _fail(receipt: Receipt, error: str) -> None:
    receipt.result, receipt.error, receipt.text = Result.PROVIDER_ERROR, error, receipt.text or None


def split_events(stream: bytes) -> Iterator[tuple[bytes, bool]]:
    """Each server-sent event's data, and whether its end arrived. Comments, names and ids are skipped."""
    data: list[bytes] = []
    for line in stream.removeprefix(b"\xef\xbb\xbf").splitlines():
        if line.startswith(b"data:"):
            data.append(line[5:].removeprefix(b" "))
        elif line.startswith(b"error:"):  # llama.cpp's own field
            said = line[6:].strip()
            error = said if said.startswith(b"{") else exact_json.dump_bytes(said.decode(errors="replace"))
            yield b'{"error":%b}' % error, True
        elif data and not line:
            yield b"\n".join(data), True
            data = []
    if data:
        yield b"\n".join(data), False
