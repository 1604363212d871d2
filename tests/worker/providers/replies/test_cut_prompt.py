import json
import random

import pytest

from gridledger.ledger.receipt import CostStatus, Receipt, Result, Usage
from gridledger.worker.providers.replies.cut_prompt import _PIECE, _pieces_at_most, mark_if_cut


@pytest.mark.parametrize(
    ("role", "text", "usage", "is_cut"),
    [
        ("user", "some words " * 2100, Usage(4096, 1), True),
        ("user", "中文的句子没有空格" * 2000, Usage(2050, 1), True),
        ("user", "some words " * 2100, Usage(4200, 1), False),
        ("user", "some words " * 2100, Usage(9, 1, cached_tokens=4200), False),
        ("user", " " * 20_000 + "-" * 20_000, Usage(500, 1), False),
        ("user", "भारत एक विशाल देश है " * 400, Usage(2000, 1), False),
        ("assistant", "<think>" + "some words " * 2100, Usage(300, 1), False),
        ("user", "some words " * 2100, Usage(1, 1), False),
        ("user", "0" * 20_000, Usage(1250, 1), False),
    ],
    ids=["at a window", "Chinese", "whole", "cached", "padding", "Hindi", "dropped thinking", "placeholder", "zeros"],
)
def test_a_cut_is_declared_only_where_it_is_certain(role, text, usage, is_cut):
    receipt, messages = Receipt(Result.ANSWERED, CostStatus.KNOWN), [{"role": role, "content": text}]
    mark_if_cut(receipt, usage, json.dumps({"messages": messages}).encode())
    assert (receipt.result == Result.PROMPT_CUT) == is_cut


@pytest.mark.parametrize("is_escaped", [True, False])
def test_the_quick_count_is_never_below_the_true_one(is_escaped):
    draw, parts = random.Random(0), [*"aZ'1 \n\"\\_é中भ\uabcd😀", "a" * 19, "é" * 21]
    for _ in range(2000):
        text = "".join(draw.choices(parts, k=draw.randrange(9)))
        assert _pieces_at_most(json.dumps(text, ensure_ascii=is_escaped).encode()) >= len(_PIECE.findall(text))
