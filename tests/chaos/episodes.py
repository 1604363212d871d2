"""An episode in `programs/shop.py`, and what its state must be. Simulated and real processes play the same one."""

import re
from pathlib import Path

from chaos.trial import FULL_CAP

SHOP = Path(__file__).with_name("programs") / "shop.py"
_RESULT, _CASE = re.compile(rb'"tool_call_id"|"tool_use_id"'), re.compile(rb"question (\d+)")  # in a request


def _amounts(name):
    """A model's own, so that one model's change would show in another's state."""
    return [100 * len(name) + n for n in (1, 2, 3)]


def replies(name):
    calls = [{"name": "refund", "arguments": {"amount": amount}} for amount in _amounts(name)]
    steps = [{"tool_calls": calls[:2]}, {"text": "Anything else?"}, {"tool_calls": calls[2:]}, {"text": "{{result}}"}]
    return [step | FULL_CAP for step in steps]


def behaviours(name):
    more, stop = ({"text": text, **FULL_CAP} for text in ("One more.", "###STOP###"))
    return {
        name: {"conversations": {"": replies(name)}},
        f"user-of-{name}": {"script_contains": {"Anything else?": more}, "reply": stop},
    }


def settings(file, user):
    user = user | {"prompt": "You are customer {{ id }}."}
    return {"tools": [f"{file}:refund"], "state": f"{file}:start", "user": user, "max_turns": 4}


def grader(file):
    return {"type": "python", "name": "state", "function": f"{file}:grade"}


def examine(rows, calls):
    """The provider's record says how many results a job has sent it. Each stands for one change."""
    sent = {}
    for call in calls:
        if results := len(_RESULT.findall(call.body)):
            sent[call.model, _CASE.search(call.body)[1].decode()] = results

    def is_right(row):
        changes = [[row["case"], amount] for amount in _amounts(row["model"])]
        results = sent.get((row["model"], row["case"]), 0)
        # A change is recorded before the request that tells of it, which may never have arrived.
        counts = {3} if row["outcome"] == "answered" else {0: {0, 2}, 2: {2, 3}, 3: {3}}[results]
        return any(row["state"] == {"owner": row["case"], "refunds": changes[:count]} for count in counts)

    answered = [row for row in rows if row["outcome"] == "answered"]
    checks = {
        "an episode's state is wrong": [(row["model"], row["case"], row["state"]) for row in rows if not is_right(row)],
        "an episode's state is graded wrongly": [row for row in answered if row["scores"]["state"] not in (1, None)],
    }
    return checks, {"episodes graded": sum(row["scores"]["state"] == 1 for row in answered)}
