"""A pairwise judge that prefers the right answer, and what a race must decide. `verify` replays each decision too."""

from chaos.trial import FULL_CAP, prompt

WRONG = {"text": "no", **FULL_CAP}
COMPARER = {
    "reply": {"text": '{"winner": "A"}', **FULL_CAP},
    "script_contains": {"no\n</answer_A": {"text": '{"winner": "B"}', **FULL_CAP}},
}


def pairwise(judge, against):
    return {"type": "pairwise", "rubric": "Which echoes?", "model": judge, "against": against}


def examine(report, rows, calls, entries, *, best, against):
    """Only added cases amend these runs, and that takes the earlier decisions back."""
    decisions = [each for each in entries if each["kind"] == "decision"]
    amended = max((each["seq"] for each in entries if each["kind"] == "amend"), default=0)
    told, jobs = report["decision"], {(row["model"], row["case"]): row for row in rows}
    in_force = {(each["model"], each["standing"]) for each in decisions if each["seq"] > amended}
    reported = {(each["name"], "dropped") for each in told["dropped"]} | {(told["winner"], "won")} - {(None, "won")}
    compared = [row for row in rows if row["scores"].get("pairwise") is not None]
    checks = {
        "the wrong model won": [each for each in decisions if (each["model"] == best) != (each["standing"] == "won")],
        "the report's decision is not the ledger's": in_force ^ reported,
        "a job was skipped with no decision": not in_force and [row for row in rows if row["outcome"] == "skipped"],
        "a pairwise score is wrong": [
            row for row in compared if row["scores"]["pairwise"] != _pairwise_score(row, jobs[against, row["case"]])
        ],
    }
    return checks, {
        "pairwise verdicts": sum(call.model == "comparer" and call.served for call in calls),
        "decisions replayed": len(decisions),
        "races won": int(told["winner"] is not None),
        "jobs skipped": told["skipped"],
    }


def _pairwise_score(row, rival):
    if row is rival:
        return 0.5
    if row["outcome"] != "answered" or rival["outcome"] != "answered":
        return int(row["outcome"] == "answered")
    right = prompt(row["case"])
    return (1 + (row["text"] == right) - (rival["text"] == right)) / 2
