"""What a reader must know before trusting the scores."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from ..common.commands import Commands
from ..common.display_text import counted
from ..common.usd import dollars
from ..config.grid.aggregates import MAJORITY
from ..result_types import ModelFacts, ModelScores, Notice, Report
from .near_misses.notice import near_miss_notices
from .render.number_text import is_in_brackets, listed, outside_pilot, score
from .status.warnings import cut_off_text

Notices = Iterator[tuple[str, ...]]  # each a kind, a text, and the view if it counts the jobs of one

_MOST_ERRORS = 20
_MANY_TOOL_ERRORS = 0.1  # of a model's results. A few are the model's own slips
_REFUSALS_TOLD = 5
_NOUNS = ("job", "answer", "call", "verdict", "win", "request")

# By kind, the notices that count something. {jobs} is "3 jobs", and so for each noun; {whose} is "a: 1, b: 2".
_COUNTED = {
    "ungraded": "{view} has no grade for {answers} ({whose}). That is not a 0.{more}",
    "withheld": "{view} gives no score to a model with failed calls or invalid answers ({whose}).",
    "provisional": "The reply was lost for {jobs} ({whose}).{more}",
    "reasked": "Sent again after a failure: {jobs} ({whose}).{more}",
    "reused": "{answers} came from an earlier run ({whose}). Their cost is not in this run's totals.",
    "imported": "{answers} came from a file, with no receipts ({whose}). Their cost is not in this run's totals.",
    "scrubbed": "The API key's value was taken out of {answers} ({whose}) before grading. "
    "If the key is a placeholder and an ordinary word, change it: the scores may be too low.",
    "prompt_cut": "The server read only part of the prompt in {jobs} ({whose}), which have no score. Raise "
    "its context window (for Ollama, OLLAMA_CONTEXT_LENGTH), then `resume --reask prompt_cut`.",
    "short_input": "The server counted far fewer input tokens than were sent in {jobs} ({whose}). "
    "It may have cut the prompts: check its context window (for Ollama, OLLAMA_CONTEXT_LENGTH).",
    "at_cap": "The whole token cap went on {answers} ({whose}) not marked as cut. Check them.",
    "reasoning": "Thinking ate the answer in {jobs} ({whose}): most of the token cap went on reasoning. "
    "Raise max_tokens, or lower reasoning_effort or reasoning_tokens, in a model entry with a new name.",
    "out_of_turns": "{jobs} ran out of turns ({whose}), which counts as truncated. "
    "Raise max_turns and run with --fork, which pays only for the further turns.",
    "agent_no_calls": "The agent of {name} answered {jobs} with no call through gridledger, so those answers say "
    "nothing of that model. If it has its own key or base URL, its calls are outside the budget and the ledger.",
    "agent_failed_calls": "The agent of {name} went on after a failed call in {jobs}. Those answers count, so its "
    "score may be too low. Run with --fork, which starts those jobs again and keeps their replies.",
    "agent_cut_replies": "The agent of {name} went on after a cut or empty reply in {jobs}. Those answers count. "
    "The entry's max_tokens is a ceiling on the program's, so check both.",
    "agent_refused": "The agent of {name} had {requests} refused: {why}",
    "agent_limit": "The agent of {name} met max_calls or max_usd in {jobs}, which counts as truncated. "
    "Raise it and run with --fork, which pays only for the further calls.",
    "agent_repeats": "The agent of {name} sent {requests} again before it had the reply, and was given that same "
    "reply. If it meant to draw several samples, give each another `seed`, or ask in turn.",
    "user_failed": "The simulated user failed, or gave no whole reply, in {jobs} ({whose}), which have no "
    "score. That is not a 0. `resume --reask user_failed` repeats a failed call, but never one whose reply "
    "was empty, cut or filtered: for those, change the user's `max_tokens` or `prompt`, and run with --fork.",
    "user_reasked": "Called again after failing: {calls} ({whose}).",
    "rejudged": "Called again after giving no verdict: {calls} ({whose}).",
    "reused_verdicts": "{verdicts} came from an earlier run ({whose}). Their cost is not in this run's totals.",
    "wins_by_default": "In {view}, {wins} ({whose}) had no judge: {rival} failed or gave no valid answer.",
    "awaiting_rival": "In {name}, no score for {answers} ({whose}): {rival} has no answer to compare with.",
    "reviewed_under_earlier_key": "The expected answer has changed since {jobs} had a review, which still counts. "
    "Review again to replace it.",
}


def notices(report: Report) -> list[Notice]:
    of_scores = (_run, _decision, _amendments, _errors, _scores, near_miss_notices, _comparisons)
    of_calls = (_answers, _caps, _tools, _agents, _users, _judges, _pairwise, _views, _money)
    found = (notice for about in (*of_scores, *of_calls) for notice in about(report))
    filled, whole = Commands(report["run"]).when(report["state"]).filled, []
    for kind, text, *view in found:
        whole.append({"kind": kind, "text": filled(text)} | ({"view": view[0]} if view else {}))
    return whole


def _told(kind: str, count: int, **words: str) -> Notices:
    """Unless there are none. With a `view` among its words, it counts that view's jobs."""
    if count:
        text = _COUNTED[kind].format(**{f"{noun}s": counted(count, noun) for noun in _NOUNS}, **words)
        yield (kind, text, words["view"]) if "view" in words else (kind, text)


def _by_model(
    kind: str, models: Sequence[Mapping[str, Any]], count: str | Callable[[Any], int], **words: str
) -> Notices:
    """`count` may be the name of a model's figure, or of an outcome."""

    def count_of(model: Mapping[str, Any]) -> int:
        return count(model) if callable(count) else model[count] if count in model else model["outcomes"].get(count, 0)

    counts = {model["name"]: n for model in models if (n := count_of(model))}
    return _told(kind, sum(counts.values()), whose=listed(f"{name}: {n:,}" for name, n in counts.items()), **words)


def _called(report: Report) -> list[ModelFacts]:
    return [*report["models"], *report["judges"], *report["users"]]


def _run(report: Report) -> Notices:
    jobs, models, outside = report["jobs"], report["models"], outside_pilot(report)  # a comparison keeps only its own
    total = sum(model["jobs"] for model in models)
    left = sum(model["outcomes"].get(each, 0) for model in models for each in ("pending", "in_flight")) - outside
    has_brackets = any(is_in_brackets(model) for view in report["views"] for model in view["models"])
    brackets = " A score in brackets covers only the jobs scored so far." if has_brackets else ""
    if report["simulated"]:
        yield "simulated", "These answers and costs come from a simulator. They say nothing about any real model."
    if cut_off := report["cut_off"]:
        yield "cut_off", cut_off_text(cut_off)
    if pilot := report["pilot"]:
        called = (model for model in report["models"] if model["model"])
        most = max((model["jobs"] - model["outside_pilot"] for model in called), default=0)
        more = " Answers from before it count too." if most > pilot["cases"] * report["repeats"] else ""
        more += "" if left else brackets
        yield "pilot", f"A pilot: {pilot['cases']:,} of the {pilot['of']:,} cases were chosen.{more}"
    if left:
        midway = f", {jobs['midway']:,} of them midway" if jobs["midway"] and total == jobs["total"] else ""
        what = f"{'final reply' if jobs['midway'] else 'reply'} yet for {left:,} of {counted(total - outside, 'job')}"
        yield "incomplete", f"No {what}{midway}.{brackets}"
    if retired := [model["name"] for model in report["models"] if model["retired"]]:
        yield "retired", f"Retired, and no longer called: {listed(retired)}."
    if not report["views"]:
        yield "unscored", "The grid has no graders. Add some, and `gridledger regrade` will score these answers."


def _decision(report: Report) -> Notices:
    if (found := report["decision"]) and found["voided_by"]:
        terms = listed(found["voided_by"])
        yield "guarantee_void", f"The guarantee of `until` is void: its {terms} changed after the first answer."
    if found and found["skipped"]:
        yield (
            "stopped_early",
            "Skipped jobs have no score. A stopped model's mean, in brackets, rests on fewer cases and is biased by "
            "when it stopped, so rank nothing on it. To ask the rest, run the grid again with `--until none`.",
        )


def _amendments(report: Report) -> Notices:
    late = [each for each in report["amendments"] if each["after_first_answer"]]
    if added := sum(each["cases"] - each["cases_before"] for each in late):
        text = f"The run was amended after its first answer: {counted(added, 'case')} added, which the scores include."
        for before in filter(None, (view["before_cases_were_added"] for view in report["views"][:1])):
            scores = listed(f"{model['name']} {score(model['mean_score'])}" for model in before["models"])
            text += f" On the {counted(before['cases'], 'case')} that it had before: {scores}."
        yield "amended", text
    # Views and report settings have notices of their own, and widening a pilot is what it is for.
    told = re.compile(
        r"view |added [\d,]+ cases?$|(on_failure|cluster_by) changed|the pilot is|a pilot of|the budget was"
    )
    if others := [change for each in late for change in each["changes"] if not told.match(change)]:
        yield "amended", f"Amended after the first answer: {listed(others, most=4)}."


def _comparisons(report: Report) -> Notices:
    for view in report["views"][:1]:
        if common := view["common"]:
            cases = counted(common["cases"], "case")
            yield "common", f"Not every model has finished every case, so compare them on the {cases} that all have."
    for view in report["views"]:
        votes = [(model, model["aggregates"].get(MAJORITY)) for model in view["models"]]
        if any(vote and m["scored"] == m["jobs"] and vote["cases"] < report["dataset"]["cases"] for m, vote in votes):
            yield "no_majority", f"{view['name']} has no majority vote, as its grader does not say what answer it read."
    if seeded := [model["name"] for model in report["models"] if model["shares_a_seed"]]:
        yield "one_seed", f"Every repeat of {listed(seeded)} was sent the same seed, so they may not be independent."


def _errors(report: Report) -> Notices:
    errors = [(model["name"], error) for model in _called(report) if (error := model["commonest_error"])]
    for name, error in sorted(errors, key=lambda pair: -pair[1]["jobs"])[:_MOST_ERRORS]:
        yield "error", f"The most common error of {name}, {counted(error['jobs'], 'time')}: {error['text']}"
    if len(errors) > _MOST_ERRORS:
        yield "error", f"{counted(len(errors) - _MOST_ERRORS, 'more model')} had errors: see `report --json`."
    if retrying := [model["name"] for model in _called(report) if model["retry_overloaded"]]:
        yield "retry_overloaded", f"Overload replies were set to be retried like a 429 for {listed(retrying)}."


def _scores(report: Report) -> Notices:
    def ungraded(model: ModelScores) -> int:
        return model["ungraded"] - model["outcomes"].get("user_failed", 0)

    for view in report["views"]:
        models, name, unjudged = view["models"], view["name"], view["no_verdict"]
        more = f" Its judge gave no verdict on {unjudged:,}: `resume --reask judge` calls it again." if unjudged else ""
        yield from _by_model("ungraded", models, ungraded, view=name, more=more)
        withheld = [model for model in models if model["withheld"]]
        yield from _by_model("withheld", withheld, lambda model: model["scored"] - model["valid"], view=name)
    marked = " They score 0, so a score marked * may be too low." if report["views"] else ""
    yield from _by_model("provisional", report["models"], "lost", more=marked)


def _answers(report: Report) -> Notices:
    for model in _called(report):
        if others := model["answered_by"]:
            whose = listed(f"{other} ({counted(jobs, 'job')})" for other, jobs in others.items())
            yield "other_model", f"{model['name']} was answered by another model than {model['model']}: {whose}."
    firsts = listed(
        f"{model['name']} {score(model['first_attempt_score'])}"
        for view in report["views"][:1]
        for model in view["models"]
        if model["reasked"] and model["first_attempt_score"] is not None
    )
    more = firsts and f" The first-attempt score counts those as 0: {firsts}."
    yield from _by_model("reasked", report["models"], "reasked", more=more)
    yield from _by_model("reused", report["models"], "reused")
    yield from _by_model("imported", report["models"], "imported")
    yield from _by_model("scrubbed", _called(report), "scrubbed")


def _caps(report: Report) -> Notices:
    yield from _by_model("prompt_cut", report["models"], "prompt_cut")
    yield from _by_model("short_input", _called(report), "short_input")
    yield from _by_model("at_cap", report["models"], "answered_at_cap")
    yield from _by_model("reasoning", report["models"], "spent_cap_on_reasoning")
    yield from _by_model("out_of_turns", report["models"], "out_of_turns")


def _tools(report: Report) -> Notices:
    for model, use in ((model, use) for model in report["models"] if (use := model["tool_use"])):
        name, results = model["name"], counted(use["results"], "tool result")
        if model["outcomes"].get("answered") and not use["jobs_with_a_call"]:
            yield "tools_unused", f"{name} has tools and never called one. Check that its server supports tools."
        if (error := use["commonest_error"]) and use["errors"] >= _MANY_TOOL_ERRORS * use["results"]:
            commonest = f"The most common, {counted(error['results'], 'time')}, from {error['text']}"
            yield "tool_errors", f"{name} got an error in {use['errors']:,} of {results}. {commonest}"
        if use["cut"]:
            yield "tool_results_cut", f"{name} got {use['cut']:,} of {results} cut short, at max_tool_bytes."
        if use["scrubbed"]:
            remedy = "If that value is no secret, rename its variable: the scores may be too low."
            yield "scrubbed", f"{name} got {use['scrubbed']:,} of {results} with a key or password taken out. {remedy}"


def _agents(report: Report) -> Notices:
    for name, use in ((model["name"], use) for model in report["models"] if (use := model["agent"])):
        yield from _told("agent_no_calls", use["answers_without_a_call"], name=name)
        yield from _told("agent_failed_calls", use["answers_after_a_failed_call"], name=name)
        yield from _told("agent_cut_replies", use["answers_after_a_cut_reply"], name=name)
        for why, requests in list(use["refused"].items())[:_REFUSALS_TOLD]:
            yield from _told("agent_refused", requests, name=name, why=why)
        yield from _told("agent_limit", use["at_limit"], name=name)
        yield from _told("agent_repeats", use["repeats"], name=name)


def _users(report: Report) -> Notices:
    yield from _by_model("user_failed", report["models"], "user_failed")
    for user in report["users"]:
        if user["parked"]:
            yield "user_parked", f"{user['name']} is parked: {user['parked']}"
    yield from _by_model("user_reasked", report["users"], "reasked")


def _judges(report: Report) -> Notices:
    in_use = {name for view in report["views"] for name in view["judges"]}
    for judge in report["judges"]:
        name = judge["name"]
        if name in in_use and (same := [m["name"] for m in report["models"] if _bare_id(m) == _bare_id(judge)]):
            yield "self_judged", f"{name} is the same model as {listed(same)}, and may favour its own answers."
        if judge["parked"]:
            yield "judge_parked", f"{name} is parked: {judge['parked']}"
        if judge["waiting"]:
            yield "judge_waiting", f"{name} has yet to judge {counted(judge['waiting'], 'answer')}."
    yield from _by_model("rejudged", report["judges"], "reasked")
    yield from _by_model("reused_verdicts", report["judges"], "reused")


def _pairwise(report: Report) -> Notices:
    for view in report["views"]:
        rival = view["against"] or "the other model"
        yield from _by_model("wins_by_default", view["models"], "wins_by_default", view=view["name"], rival=rival)
        yield from _by_model("awaiting_rival", view["models"], "awaiting_rival", name=view["name"], rival=rival)


def _bare_id(model: ModelFacts) -> str:
    """Another host or a router serves the same model under another prefix."""
    return (model["model"] or "").rpartition("/")[2].casefold()


def _views(report: Report) -> Notices:
    for view in report["views"]:
        if view["post_hoc"]:
            note = f" Note: {view['note']}" if view["note"] else ""
            yield "post_hoc", f"The view {view['name']} dates from after the first answer: {view['change']}.{note}"
    if outdated := [view["name"] for view in report["views"] if view["outdated"]]:
        yield (
            "old_rules",
            f"Graded under rules that have since been corrected: {listed(outdated)}. They took thinking for the "
            "answer, and misread some numbers and choices. `gridledger regrade` scores afresh, and calls no model.",
        )
    if removed := [view["name"] for view in report["earlier_views"] if view["change"] == "removed"]:
        yield "post_hoc", f"Views removed after they had given scores: {listed(removed)}."
    for late in report["late_settings"]:
        was, now = late["was"] or "not set", late["now"] or "not set"
        yield "post_hoc", f"{late['setting']} was changed after the first answer: it was {was}, and became {now}."
    if reviews := report["reviews"]:
        yield from _told("reviewed_under_earlier_key", reviews["under_earlier_key"])


def _money(report: Report) -> Notices:
    cost = report["cost"]
    if Decimal(declared := cost["declared_usd"]):
        yield "declared", f"US$ {declared} is your own system's declared price. No reply stated that cost."
    if saved := Decimal(cost["cache_saved_usd"]):
        caches = {each["name"]: cache for each in _called(report) if (cache := each["cache"])}
        read, written = (sum(each[kind] for each in caches.values()) for kind in ("read_tokens", "written_tokens"))
        usd, share = dollars(str(abs(saved))), saved / (Decimal(cost["known_usd"]) + saved or 1)
        gain = f"saved US$ {usd}, {share:.0%} of the cost without it"
        result = gain if saved > 0 else f"cost US$ {usd} more than it saved"
        yield "cache", f"Prompt caching {result}: {read:,} tokens read and {written:,} written by {listed(caches)}."
    if Decimal(cost["unresolved_usd"]):
        yield "unresolved", f"US$ {cost['unresolved_usd']} has no receipt and may have been billed."
    if (difference := cost["billed_difference_usd"]) not in (None, "0"):
        side = "below" if difference.startswith("-") else "above"
        yield "bill", f"The bill of US$ {cost['billed_usd']} is US$ {difference.lstrip('-')} {side} the receipts."
    if Decimal(cost["freed_usd"]):
        yield (
            "settled",
            f"US$ {cost['freed_usd']} with no receipt was freed on the user's word that the bill of "
            f"US$ {cost['billed_usd']} is final. A bill names no model, so each model's unresolved money still has it.",
        )
    if served := [f"{m['name']}: {n:,} {tier}" for m in _called(report) for tier, n in m["other_tiers"].items()]:
        yield (
            "tier",
            f"Some calls were served in another tier than was requested ({listed(served)}). Their cost "
            "follows the tier. Where a more expensive tier has no known price, it is unresolved.",
        )
    if Decimal(cost["overrun_usd"]):
        yield "overrun", f"Providers billed US$ {cost['overrun_usd']} more than was reserved for those calls."
    if orphans := report["jobs"]["orphans"]:
        yield "orphans", f"{counted(orphans, 'receipt')} came with no request in the ledger. Check the provider's bill."
