"""Makes a receipt fit to store: no key in it, and short, printable lines for all but the answer and the body."""

import re
from functools import partial
from itertools import chain

from ....common.secrets import SHORTEST_IN_ANSWERS, SHORTEST_IN_ERRORS, scrub
from ....ledger.receipt import STEP_ANSWERS, Receipt

_LONGEST_LABEL = 200
_LABELS = ("finish_reason", "generation_id", "served_model", "served_by", "served_tier")
_LINES = dict.fromkeys(_LABELS, _LONGEST_LABEL) | {"error": 1000}

starts_like_json = re.compile(rb"(?:\xef\xbb\xbf)?\s*+\{").match


def made_safe(receipt: Receipt, *keys: str | None) -> Receipt:
    if any(keys):
        _remove_keys(receipt, [key for key in keys if key])
    for name, longest in _LINES.items():
        text = getattr(receipt, name)
        setattr(receipt, name, _one_line(text, longest) if text else None)
    receipt.rate_limits = {_one_line(name): _one_line(value) for name, value in receipt.rate_limits.items()}
    return receipt


def _remove_keys(receipt: Receipt, keys: list[str]) -> None:
    shortest = SHORTEST_IN_ANSWERS if receipt.result in STEP_ANSWERS else SHORTEST_IN_ERRORS
    clean = partial(scrub, keys=keys, shortest=shortest)
    said, reply = (receipt.text, receipt.thinking, receipt.message), (receipt.reply or b"").decode("latin-1")
    lines = {name: text for name in _LINES if (text := getattr(receipt, name))}
    limits = chain.from_iterable(receipt.rate_limits.items())
    everything = "\n".join(filter(None, (*said, receipt.data, reply, *lines.values(), *limits)))
    if clean(everything) == everything:  # as nearly always, and one search is quicker than twenty
        return
    for name, text in lines.items():
        setattr(receipt, name, clean(text))
    receipt.rate_limits = {clean(name): clean(value) for name, value in receipt.rate_limits.items()}
    receipt.reply = receipt.reply and clean(reply).encode("latin-1")
    text, thinking, message = (each and clean(each) for each in said)
    if (text, thinking, message) != said:
        receipt.scrubbed = (text, message) != (receipt.text, receipt.message)
        receipt.text, receipt.thinking, receipt.message = text, thinking, message
        if not starts_like_json(receipt.reply or b""):
            receipt.reply = None  # a stream may hold the key in pieces, which no search would find
    if receipt.data and (data := clean(receipt.data)) != receipt.data:
        receipt.data, receipt.scrubbed = data, True


def _one_line(text: str, longest: int = _LONGEST_LABEL) -> str:
    if len(text) > longest:
        text = text[: longest - 1] + "…"
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else "\ufffd" for each in " ".join(text.split()))
