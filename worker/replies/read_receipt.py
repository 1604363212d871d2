"""Turns what came back from one call into its receipt: the result, the money line and the cost."""

import re
from dataclasses import dataclass, field
from functools import partial

from ...common.secrets import scrub
from ...config.providers.built_in import vendor_of
from ...config.providers.reply_json import parse
from ...config.specs import ModelSpec
from ...ledger.receipt import MoneyLine, Receipt, Result
from ..dialects import DIALECTS
from ..dialects.base import Dialect, Reading
from .cost import settle
from .error_replies import Complaint, read_rejection
from .sse import split_events

_LONGEST_LABEL = 200
_LONGEST_ERROR = 1000
_MOST_LIMIT_HEADERS = 32
_SHORTEST_KEY_IN_REJECTIONS = 6
_ID_HEADERS = ("x-generation-id", "x-request-id", "request-id", "apim-request-id")
_starts_like_json = re.compile(rb"(?:\xef\xbb\xbf)?\s*+\{").match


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


def read_receipt(model: ModelSpec, reply: Reply, key: str | None) -> Receipt:
    if 200 <= reply.status < 300:
        receipt = _read_success(model, reply)
    else:
        receipt = read_rejection(model, reply.status, reply.headers, reply.body)
    receipt.status = reply.status
    receipt.reply = reply.body
    receipt.simulated = "x-gridledger-simulated" in reply.headers
    receipt.generation_id = receipt.generation_id or next(filter(None, map(reply.headers.get, _ID_HEADERS)), None)
    limits = [each for each in reply.headers.items() if "ratelimit" in each[0] or each[0].startswith("retry-after")]
    receipt.rate_limits = dict(limits[:_MOST_LIMIT_HEADERS])
    return made_safe(receipt, key)


def made_safe(receipt: Receipt, key: str | None) -> Receipt:
    """Removes the key from every field, and makes all but the answer and the body short, printable lines."""
    # A rejection holds no answer to damage, so a shorter key is removed from it too.
    shortest = {"shortest": _SHORTEST_KEY_IN_REJECTIONS} if (receipt.status or 0) >= 300 else {}
    clean = partial(scrub, keys=[key] if key else [], **shortest)

    def line(text: str | None, longest: int = _LONGEST_LABEL) -> str | None:
        return _one_line(clean(text), longest) if text else None

    receipt.finish_reason = line(receipt.finish_reason)
    receipt.generation_id = line(receipt.generation_id)
    receipt.served_model = line(receipt.served_model)
    receipt.served_by = line(receipt.served_by)
    receipt.error = line(receipt.error, _LONGEST_ERROR)
    receipt.rate_limits = {line(name) or "": line(value) or "" for name, value in receipt.rate_limits.items()}
    if key and receipt.reply:
        receipt.reply = clean(receipt.reply.decode("latin-1")).encode("latin-1")
    if key and receipt.text and (text := clean(receipt.text)) != receipt.text:
        receipt.text = text
        if not _starts_like_json(receipt.reply or b""):
            receipt.reply = None  # a stream may hold the key in pieces, which no search would find
    return receipt


def _one_line(text: str, longest: int) -> str:
    if len(text) > longest:
        text = text[: longest - 1] + "…"
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else "\ufffd" for each in " ".join(text.split()))


def _read_success(model: ModelSpec, reply: Reply) -> Receipt:
    assert model.provider is not None
    dialect, reading = DIALECTS[model.provider.api], Reading()
    # Judged by the body: some servers ignore `stream`, and some answer a streamed call with a plain error.
    read = _read_document if _starts_like_json(reply.body) else _read_stream
    ended = read(dialect, reply.body, reading)
    text = "".join(reading.pieces)
    receipt = _outcome(reading, text, ended, reply.cut)
    receipt.finish_reason = reading.finish_reason
    receipt.generation_id = reading.generation_id
    receipt.served_model = reading.served_model
    receipt.served_by = reading.served_by
    if ended:
        usage = dialect.tokens(reading.usage)
        # Some servers that count nothing say 0 and 0, even for an answer.
        receipt.usage = None if usage and text and not (usage.input_tokens or usage.output_tokens) else usage
        if receipt.result == Result.ANSWERED and usage and _is_cut_unannounced(model, usage.output_tokens):
            receipt.result = Result.TRUNCATED
        if settled := settle(reading.usage, receipt.usage, model.price):
            receipt.line = MoneyLine.KNOWN
            receipt.cost_usd, receipt.cost_source = settled
    return receipt


def _is_cut_unannounced(model: ModelSpec, output_tokens: int) -> bool:
    """`transformers serve` calls every reply of its Responses API completed, even one that ends at the cap."""
    provider = model.provider
    assert provider is not None
    return output_tokens == model.max_tokens and provider.api == "openai-responses" and vendor_of(provider) is None


def _outcome(reading: Reading, text: str, ended: bool, cut: Cut | None) -> Receipt:
    if reading.error:
        complaint = Complaint.from_error(reading.error)
        error = str(complaint) or "the reply holds an error with no message"
        return Receipt(
            Result.PROVIDER_ERROR,
            MoneyLine.UNRESOLVED,
            text=text or None,
            error=error,
            about_input=complaint.about_input,
        )
    if not (ended and reading.recognised):
        if cut is None and reading.recognised:
            cut = Cut(Result.LOST, "the stream ended before the answer did")
        cut = cut or Cut(Result.PROVIDER_ERROR, "the reply could not be read: check the provider's api and base_url")
        return Receipt(cut.result, MoneyLine.UNRESOLVED, text=text or None, error=cut.reason)
    if reading.refusal:
        return Receipt(Result.FILTERED, MoneyLine.UNRESOLVED, text=text, error=reading.refusal)
    result = Result.EMPTY if not text.strip() else Result.TRUNCATED if reading.truncated else Result.ANSWERED
    return Receipt(result, MoneyLine.UNRESOLVED, text=text)


def _read_document(dialect: Dialect, body: bytes, reading: Reading) -> bool:
    """Returns whether the provider's last word arrived, as `_read_stream` does."""
    document = parse(body)
    if document is not None:
        dialect.read_reply(document, reading)
    return document is not None


def _read_stream(dialect: Dialect, body: bytes, reading: Reading) -> bool:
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
        dialect.read_event(event, reading)
        ended = bool(reading.finish_reason or reading.error)
    if reading.usage is running_total:
        reading.usage = {}
    if garbled and not reading.error:
        reading.error = "an event of the stream could not be read, so part of the answer may be missing"
    return ended
