"""Tells from a reply's count of input tokens that the server read only part of the prompt, as Ollama may."""

import re
from collections.abc import Iterator
from typing import Any

from ....common import exact_json
from ....config.providers.model_quirks import is_at_a_window
from ....config.providers.reply_json import as_object, parse
from ....ledger.receipt import Receipt, Result, Usage

_SHORTEST_BYTES = 1000
_FEWEST_KEPT = 50  # no window is so small, and a lower count is a placeholder, or only what a cache lacked
_USUAL_BYTES_A_TOKEN = 4
_MARGIN = 1.25  # for the few tokens that span two words
_HAN_AND_KANA = r"\u3040-\u30ff\u4e00-\u9fff"
# Each takes at least one token: a word in any script, three digits, or four Chinese or Japanese characters.
_PIECE = re.compile(rf"[^\x00-&(-@\[-`{{-\x7f\s{_HAN_AND_KANA}]{{1,20}}|[0-9]{{1,3}}|[{_HAN_AND_KANA}]{{1,4}}")
_RUN = re.compile(r"(.)\1{3,}+")  # of one character, for which a tokenizer may have very long tokens
# Each byte as an ASCII letter, as one that may begin a piece by itself, or as neither.
_KINDS = re.sub(rb"[^a1]", b" ", re.sub(rb"[0-9\xc0-\xff]", b"1", re.sub(rb"[A-Za-z']", b"a", bytes(range(256)))))
_HOLD_TEXT = ("messages", "input", "contents", "system", "systemInstruction", "content", "parts", "text", "output")
_REMEDY = (
    "Give the server a longer context window (for Ollama, OLLAMA_CONTEXT_LENGTH). "
    f"Then resume, with --reask {Result.PROMPT_CUT} to send those prompts again."
)


def mark_if_cut(receipt: Receipt, usage: Usage, request: bytes) -> None:
    """Only where no tokenizer could have given so low a count."""
    # Some gateways leave the cached tokens out of the input.
    counted = usage.input_tokens + (usage.cached_tokens or 0) + (usage.cache_write_tokens or 0)
    most_bytes = max(_SHORTEST_BYTES, counted * _USUAL_BYTES_A_TOKEN)
    if not usage.input_tokens or counted < _FEWEST_KEPT or len(request) <= most_bytes:
        return
    most_pieces = counted * (1 if is_at_a_window(counted) else _MARGIN)
    if _pieces_at_most(request) <= most_pieces:
        return
    texts = list(_texts(parse(request)))
    if sum(len(exact_json.encode_text(text)) for text in texts) <= most_bytes:
        return
    fewest = sum(len(_PIECE.findall(_RUN.sub(r"\1", text))) for text in texts)
    if fewest > most_pieces:
        receipt.result, receipt.remedy = Result.PROMPT_CUT, _REMEDY
        receipt.error = f"the server cut the prompt: it read {usage.input_tokens:,} tokens of at least {fewest:,}"


def _pieces_at_most(request: bytes) -> int:
    """With no parser and no pattern, which clears nearly every reply ten times as fast."""
    kinds = request.translate(_KINDS)
    return sum(map(kinds.count, (b" a", b"1a", b"1", b"a" * 20)))


def _texts(value: Any) -> Iterator[str]:
    """But for the model's own turns, from which a chat template may drop the thinking."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif (held := as_object(value)).get("role") not in ("assistant", "model") and held.get("type") != "reasoning":
        yield from _texts([held[name] for name in _HOLD_TEXT if name in held])
