"""What a reader must know before trusting the scores."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import TypeVar

from ..common.commands import Commands
from ..common.display_text import counted
from ..common.usd import dollars
from ..config.grid.aggregates import MAJORITY
from ..result_types import Model, ModelFacts, Notice, Report
from .near_misses.notice import near_miss_notices
from .render.decision_text import decision_notices
from .render.number_text import is_in_brackets, listed, score
from .status.warnings import cut_off_text
from .totals.agent_use import agent_notices
from .totals.reviews import review_notices

M = TypeVar("M", bound=ModelFacts)
Notices = Iterator[tuple[str, ...]]  # each a kind, a text, and the view if it counts the jobs of one

_MOST_ERRORS = 20
_MANY_TOOL_ERRORS = 0.1  # of a model's results. A few are the model's own slips


def notices(report: Report) -> list[Notice]:
    subjects = (
        _run,
        decision_notices,
        _amendments,
        _errors,
        _scores,
        near_miss_notices,
        _comparisons,
        _answers,
        _caps,
        _conversations,
        agent_notices,
        _users,
        _judges,
        _pairwise,
        _views,
        review_notices,
        _money,
    )
    found = (notice for about in subjects for notice in about(report))
    filled, whole = Commands(report["run"]).when(report["state"]).filled, []
    for kind, text, *view in found:
        whole.append({"kind": kind, "text": filled(text)} | ({"view": view[0]} if view else {}))
    return whole


def _by_model(models: list[M], count: Callable[[M], int]) -> tuple[int, str]:
    counts = {model["name"]: count(model) for model in models if count(model)}
    return sum(counts.values()), listed(f"{name}: {n:,}" for name, n in counts.items())


def _called(report: Report) -> list[ModelFacts]:
    return [*report["models"], *report["judges"], *report["users"]]


def _run(report: Report) -> Notices:
    jobs, outside = report["jobs"], sum(model["outside_pilot"] for model in report["models"])
    left = jobs["outcomes"].get("pending", 0) + jobs["outcomes"].get("in_flight", 0) - outside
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
        what, midway = ("final reply", f", {jobs['midway']:,} of them midway") if jobs["midway"] else ("reply", "")
        yield (
            "incomplete",
            f"No {what} yet for {left:,} of {counted(jobs['total'] - outside, 'job')}{midway}.{brackets}",
        )
    if retired := [model["name"] for model in report["models"] if model["retired"]]:
        yield "retired", f"Retired, and no longer called: {listed(retired)}."
    if not report["views"]:
        yield "unscored", "The grid has no graders. Add some, and `gridledger regrade` will score these answers."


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
    for view in report["views"]:
        total, whose = _by_model(
            view["models"], lambda model: model["ungraded"] - model["outcomes"].get("user_failed", 0)
        )
        if total:
            text = f"{view['name']} has no grade for {counted(total, 'answer')} ({whose}). That is not a 0."
            if view["no_verdict"]:
                text += f" Its judge gave no verdict on {view['no_verdict']:,}: `resume --reask judge` calls it again."
            yield "ungraded", text, view["name"]
        total, whose = _by_model(
            view["models"], lambda model: model["scored"] - model["valid"] if model["withheld"] else 0
        )
        if total:
            yield (
                "withheld",
                f"{view['name']} gives no score to a model with failed calls or invalid answers ({whose}).",
                view["name"],
            )
    total, whose = _by_model(report["models"], lambda model: model["outcomes"].get("lost", 0))
    if total:
        marked = " They score 0, so a score marked * may be too low." if report["views"] else ""
        yield "provisional", f"The reply was lost for {counted(total, 'job')} ({whose}).{marked}"


def _answers(report: Report) -> Notices:
    for model in _called(report):
        if others := model["answered_by"]:
            whose = listed(f"{other} ({counted(jobs, 'job')})" for other, jobs in others.items())
            yield "other_model", f"{model['name']} was answered by another model than {model['model']}: {whose}."
    total, whose = _by_model(report["models"], lambda model: model["reasked"])
    if total:
        firsts = listed(
            f"{model['name']} {score(model['first_attempt_score'])}"
            for view in report["views"][:1]
            for model in view["models"]
            if model["reasked"] and model["first_attempt_score"] is not None
        )
        first = firsts and f" The first-attempt score counts those as 0: {firsts}."
        yield "reasked", f"Sent again after a failure: {counted(total, 'job')} ({whose}).{first}"
    for origin, source in (("reused", "an earlier run"), ("imported", "a file, with no receipts")):
        total, whose = _by_model(report["models"], lambda model, origin=origin: model[origin])
        if total:
            yield (
                origin,
                f"{counted(total, 'answer')} came from {source} ({whose}). Their cost is not in this run's totals.",
            )
    total, whose = _by_model(_called(report), lambda model: model["scrubbed"])
    if total:
        yield (
            "scrubbed",
            f"The API key's value was taken out of {counted(total, 'answer')} ({whose}) before grading. "
            "If the key is a placeholder and an ordinary word, change it: the scores may be too low.",
        )


def _caps(report: Report) -> Notices:
    total, whose = _by_model(report["models"], lambda model: model["outcomes"].get("prompt_cut", 0))
    if total:
        yield (
            "prompt_cut",
            f"The server read only part of the prompt in {counted(total, 'job')} ({whose}), which have no score. Raise "
            "its context window (for Ollama, OLLAMA_CONTEXT_LENGTH), then `resume --reask prompt_cut`.",
        )
    total, whose = _by_model(_called(report), lambda model: model["short_input"])
    if total:
        yield (
            "short_input",
            f"The server counted far fewer input tokens than were sent in {counted(total, 'job')} ({whose}). "
            "It may have cut the prompts: check its context window (for Ollama, OLLAMA_CONTEXT_LENGTH).",
        )
    total, whose = _by_model(report["models"], lambda model: model["answered_at_cap"])
    if total:
        yield (
            "at_cap",
            f"The whole token cap went on {counted(total, 'answer')} ({whose}) not marked as cut. Check them.",
        )
    total, whose = _by_model(report["models"], lambda model: model["spent_cap_on_reasoning"])
    if total:
        yield (
            "reasoning",
            f"Thinking ate the answer in {counted(total, 'job')} ({whose}): most of the token cap went on reasoning. "
            "Raise max_tokens, or lower reasoning_effort or reasoning_tokens, in a model entry with a new name.",
        )


def _conversations(report: Report) -> Notices:
    total, whose = _by_model(report["models"], lambda model: model["out_of_turns"])
    if total:
        yield (
            "out_of_turns",
            f"{counted(total, 'job')} ran out of turns ({whose}), which counts as truncated. "
            "Raise max_turns and run with --fork, which pays only for the further turns.",
        )
    for model in report["models"]:
        yield from _tools(model)


def _tools(model: Model) -> Notices:
    if (use := model["tool_use"]) is None:
        return
    name, results = model["name"], counted(use["results"], "tool result")
    if model["outcomes"].get("answered") and not use["jobs_with_a_call"]:
        yield "tools_unused", f"{name} has tools and never called one. Check that its server supports tools."
    if (error := use["commonest_error"]) and use["errors"] >= _MANY_TOOL_ERRORS * use["results"]:
        yield (
            "tool_errors",
            f"{name} got an error in {use['errors']:,} of {results}. "
            f"The most common, {counted(error['results'], 'time')}, from {error['text']}",
        )
    if use["cut"]:
        yield "tool_results_cut", f"{name} got {use['cut']:,} of {results} cut short, at max_tool_bytes."
    if use["scrubbed"]:
        yield (
            "scrubbed",
            f"{name} got {use['scrubbed']:,} of {results} with a key or password taken out. "
            "If that value is no secret, rename its variable: the scores may be too low.",
        )


def _users(report: Report) -> Notices:
    total, whose = _by_model(report["models"], lambda model: model["outcomes"].get("user_failed", 0))
    if total:
        yield (
            "user_failed",
            f"The simulated user failed, or gave no whole reply, in {counted(total, 'job')} ({whose}), which have no "
            "score. That is not a 0. `resume --reask user_failed` repeats a failed call, but never one whose reply "
            "was empty, cut or filtered: for those, change the user's `max_tokens` or `prompt`, and run with --fork.",
        )
    for user in report["users"]:
        if user["parked"]:
            yield "user_parked", f"{user['name']} is parked: {user['parked']}"
    total, whose = _by_model(report["users"], lambda user: user["reasked"])
    if total:
        yield "user_reasked", f"Called again after failing: {counted(total, 'call')} ({whose})."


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
    total, whose = _by_model(report["judges"], lambda judge: judge["reasked"])
    if total:
        yield "rejudged", f"Called again after giving no verdict: {counted(total, 'call')} ({whose})."
    total, whose = _by_model(report["judges"], lambda judge: judge["reused"])
    if total:
        verdicts = counted(total, "verdict")
        yield (
            "reused_verdicts",
            f"{verdicts} came from an earlier run ({whose}). Their cost is not in this run's totals.",
        )


def _pairwise(report: Report) -> Notices:
    for view in report["views"]:
        total, whose = _by_model(view["models"], lambda model: model["wins_by_default"])
        if total:
            why = f"{view['against'] or 'the other model'} failed or gave no valid answer"
            yield (
                "wins_by_default",
                f"In {view['name']}, {counted(total, 'win')} ({whose}) had no judge: {why}.",
                view["name"],
            )
        total, whose = _by_model(view["models"], lambda model: model["awaiting_rival"])
        if total:
            why = f"{view['against'] or 'the other model'} has no answer to compare with"
            yield "awaiting_rival", f"In {view['name']}, no score for {counted(total, 'answer')} ({whose}): {why}."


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


def _money(report: Report) -> Notices:
    cost = report["cost"]
    if Decimal(cost["declared_usd"]):
        yield (
            "declared",
            f"US$ {cost['declared_usd']} is your own system's declared price. No reply stated that cost.",
        )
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
    served = [f"{m['name']}: {n:,} {tier}" for m in _called(report) for tier, n in m["other_tiers"].items()]
    if served:
        yield (
            "tier",
            f"Some calls were served in another tier than was requested ({listed(served)}). Their cost "
            "follows the tier. Where a more expensive tier has no known price, it is unresolved.",
        )
    if Decimal(cost["overrun_usd"]):
        yield "overrun", f"Providers billed US$ {cost['overrun_usd']} more than was reserved for those calls."
    if orphans := report["jobs"]["orphans"]:
        yield "orphans", f"{counted(orphans, 'receipt')} came with no request in the ledger. Check the provider's bill."
