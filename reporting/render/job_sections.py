"""One job, as `show` and the monitor lay it out."""

from typing import Any

from ...common import exact_json
from ...common.display_text import counted
from ...config.case import content_text, images_in
from ...config.grid.templates import to_json
from ...ledger.chain import EntryData
from ...ledger.states import ADOPTED, JUDGE, Role
from ..dialogue import call_text, dialogue, final_answer, is_episode, result_text
from .blocks import Block, Facts, Passage, Section, Table
from .grader_tables import member_scores, rival_answers
from .number_text import NOTHING, joined, marked, marked_simulated, number, reason_text, score, shortened

CUT_OFF = "cut off"
_LONGEST_STATE = 2000  # characters


def job_outline(job: dict[str, Any], *, raw: bool) -> list[Section]:
    """`raw` adds the bodies as they were sent and received, and each entry whole."""
    repeat = f", repeat {job['repeat']}" if job["repeat"] > 1 else ""
    is_cut_off = job["outcome"] == "in_flight" and any(each["cut_off"] for each in job["attempts"])
    outcome = CUT_OFF if is_cut_off else job["outcome"]
    title = f"{job['run']}: {job['model']}, case {job['case']}{repeat}: {outcome}"
    blocks: list[Block] = [
        Passage(
            f"Prompt ({each['role']}{', a later turn' if 'later' in each else ''})",
            content_text(each["content"]),
            images=tuple(part["sha256"] for part in images_in([each])),
        )
        for each in job["prompt"] or ()
    ]
    if job["user_prompt"]:
        blocks.append(Passage("Prompt (of the simulated user)", job["user_prompt"]))
    if job["expected"] is not None:
        blocks.append(Passage("Expected", exact_json.as_text(job["expected"])))
    final = final_answer(job, by_agent=bool(job["agent"]))
    blocks.append(Passage("Answer", final) if final.strip() else "There is no answer.")
    blocks += rival_answers(job["compared_with"])
    if job["data"] is not None:
        blocks.append(Passage("Data", exact_json.as_text(job["data"])))
    if log := job["agent"]:
        blocks += [f"Refused, {counted(requests, 'time')}: {why}" for why, requests in log["refused"].items()]
        blocks += [Passage("The end of the agent's stderr", log["stderr"])] if log["stderr"].strip() else []
    sections = [Section(marked_simulated(title, job), blocks)]
    if is_episode(job):
        sections.append(Section("Episode", _episode_blocks(job, raw)))
    if job["agent"] and (calls := [each for each in job["transcript"] or () if not each["is_judge"]]):
        sections.append(Section("The agent's calls", [_calls_table(calls)]))
    if job["thinking"]:
        sections.append(Section("Thinking", [Passage("Not part of the answer", job["thinking"])]))
    if job["grades"]:
        sections.append(Section("Grades", [block for grade in job["grades"] for block in _grade_blocks(grade)]))
    if reviews := job["reviews"]:
        sections.append(Section("Reviews", [_review_facts(each, each is not reviews[-1]) for each in reviews[::-1]]))
    steps = _step_sections(job)
    names = {attempt: f" ({name})" for name, attempts, _ in steps for attempt in attempts}
    names |= {each["id"]: " (the agent's program)" for each in job["attempts"] if each["role"] == Role.PROGRAM}
    sections += [section for _, _, section in steps if section.blocks]
    sections += [
        Section(f"Attempt {index} of {len(job['attempts'])}{names.get(each['id'], '')}", _attempt_blocks(each, raw))
        for index, each in enumerate(job["attempts"], 1)
    ]
    if entries := job["entries"]:
        rows = [[str(entry["seq"]), entry["kind"], entry["time"], _gist(entry)] for entry in entries]
        listing = Table("", ["Entry", "Kind", "Time", "Says"], rows, prose=[1, 2, 3])
        whole = [Passage(f"{entry['seq']}: {entry['kind']}", exact_json.dumps(entry)) for entry in entries if raw]
        sections.append(Section("Ledger entries", [listing, *whole]))
    return sections


def _episode_blocks(job: dict[str, Any], raw: bool) -> list[Block]:
    blocks: list[Block] = [Passage("Dialogue", dialogue(job["prompt"], job["transcript"]), is_open=True)]
    if job["state"] is not None:
        text = to_json(job["state"], 2)
        shown = text if raw else shortened(text, _LONGEST_STATE, ", which --json has")
        blocks.append(Passage("The latest state", shown, is_open=len(text) <= _LONGEST_STATE))
    return blocks


def _calls_table(steps: list[dict[str, Any]]) -> Table:
    def result(step: dict[str, Any]) -> str:
        return ", ".join([step["result"] or "open", *(call["name"] for call in step["tool_calls"])])

    rows = [[str(index), step["by"], result(step), _cost(step)] for index, step in enumerate(steps, 1)]
    return Table("", ["Step", "Model", "Result", "US$"], rows, prose=[1, 2])


def _gist(entry: EntryData) -> str:
    parts = [entry.get("origin"), entry.get("result"), entry.get("error")]
    parts += [f"{grade['name']}: {grade.get('score', 'failed')}" for grade in entry.get("grades", ())]
    parts += [f"US$ {entry[f'{name}_usd']} {name}" for name in ("reserved", "cost") if f"{name}_usd" in entry]
    if entry["kind"] == "reask":
        parts.append("its judge may be called again" if entry["outcomes"] == [JUDGE] else "pending again")
    elif entry["kind"] == "step":
        parts.append("a judge's prompt" if "view" in entry else "the next turn")
    elif entry["kind"] == "stall":
        parts.append("a tool could not be used")
    elif entry["kind"] == "review":
        parts.append(f"{entry['reviewer']}: {entry['score']}")
    elif entry["kind"] == "end":
        parts.append(entry["outcome"])
    return joined(", ", *parts)


def _given(*pairs: tuple[str, Any]) -> list[tuple[str, str]]:
    return [(name, str(value)) for name, value in pairs if value not in (None, "")]


def _review_facts(review: dict[str, Any], is_replaced: bool) -> Facts:
    pairs = _given(("Score", score(review["score"])), ("When", review["time"]), ("Note", review["note"]))
    return Facts(pairs, marked(f"By {review['by']}", {"replaced": is_replaced}))


def _grade_blocks(grade: dict[str, Any]) -> list[Block]:
    verdict = "none yet" if grade["score"] is None else score(grade["score"]) + ("" if grade["valid"] else ", invalid")
    members = grade["members"]
    metrics = ", ".join(f"{name}: {number(value)}" for name, value in grade["metrics"].items() if name not in members)
    read = grade["extracted"] or ""
    pairs = _given(
        ("Score", verdict),
        ("Extracted", "" if "\n" in read else read),
        ("Reason", reason_text(grade["reason"] or "")),
        ("Near miss", "the answer holds the expected one" if grade["near_miss"] else ""),
        ("Error", grade["error"]),
        ("Metrics", metrics),
    )
    title = marked(grade["view"], {"replaced": grade["replaced"], "post hoc": grade["post_hoc"]})
    wrong = [
        [str(index), item["expected"], NOTHING if item["got"] is None else item["got"], ", ".join(failed)]
        for index, item in enumerate(grade["items"], 1)
        if (failed := [name for name, passed in item["checks"].items() if not passed])
        or item["got"] != item["expected"]
    ]
    blocks: list[Block] = [Facts(pairs, title), Passage("Extracted", read)] if "\n" in read else [Facts(pairs, title)]
    if members:
        blocks.append(member_scores(members))
    if wrong:
        blocks.append(Table("", ["Item", "Expected", "Got", "Failed checks"], wrong, prose=[1, 2, 3]))
    return blocks


def _attempt_blocks(attempt: dict[str, Any], raw: bool) -> list[Block]:
    counts = {kind: attempt[f"{kind}_tokens"] for kind in ("input", "output", "reasoning")}
    result = attempt["result"] or (CUT_OFF if attempt["cut_off"] else "open")
    pairs = _given(
        ("Result", f"{result}, HTTP {attempt['status']}" if attempt["status"] else result),
        ("Error", attempt["error"]),
        ("Finish", attempt["finish_reason"]),
        ("Sent" if attempt["origin"] == "asked" else attempt["origin"].title(), attempt["sent_at"]),
        ("Seconds", attempt["seconds"]),
        ("Tokens", ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count is not None)),
        ("US$", None if attempt["role"] == Role.PROGRAM else _money(attempt)),
        ("Served by", joined(", ", attempt["served_by"], attempt["served_model"])),
        ("Generation", attempt["generation_id"]),
        ("Request", attempt["request_sha256"]),
        ("Entries", ", ".join(map(str, dict.fromkeys(filter(None, (attempt["request_seq"], attempt["receipt_seq"])))))),
    )
    bodies = [Passage(f"{name.title()} body", attempt[name]) for name in ("request", "reply") if raw and attempt[name]]
    return [Facts(pairs), *bodies]


def _money(attempt: dict[str, Any]) -> str:
    if attempt["origin"] in ADOPTED:
        return "paid elsewhere, and not in this run's totals"
    if attempt["cut_off"]:
        return f"{attempt['reserved_usd']} reserved, and may have been billed"
    if attempt["cost_usd"] is None:
        return f"{attempt['reserved_usd']} reserved, now {attempt['line']}"
    return f"{attempt['cost_usd']} ({attempt['cost_source']}), of {attempt['reserved_usd']} reserved"


def _step_sections(job: dict[str, Any]) -> list[tuple[str, list[str], Section]]:
    """For each step its name, the ids of its attempts, and what it shows."""
    steps = job["transcript"] or []
    own = sum(not step["is_judge"] for step in steps)
    found = []
    for index, step in enumerate(steps, 1):
        if step["is_judge"]:
            name = step["by"]
            title = f"Judged by {name}, for {', '.join(step['views'])}" if step["views"] else f"Judged by {name}"
        elif is_episode(job):  # the dialogue says all but this
            name = step["by"] if step["is_user"] else f"step {index}"
            thoughts: list[Block] = [Passage("Thinking", step["thinking"])] if step["thinking"] else []
            found.append((name, step["attempts"], Section(f"Step {index} of {own}", thoughts)))
            continue
        elif own > 1 or step["tool_calls"] or not job["text"] or job["agent"]:
            name, title = f"step {index}", f"Step {index} of {own}"
        else:
            continue  # the answer says it all
        found.append((name, step["attempts"], Section(title, _blocks(step, by_agent=bool(job["agent"])))))
    return found


def _blocks(step: dict[str, Any], *, by_agent: bool) -> list[Block]:
    facts = [("Result", result_text(step)), ("US$", _cost(step))]
    facts += zip(("Answer A", "Answer B"), step["order"] or (), strict=False)
    blocks: list[Block] = [Facts([("Model", step["by"]), *facts] if by_agent and not step["is_judge"] else facts)]
    if step["is_judge"] and step["prompt"] is None:
        blocks.append("Its prompt is not in the ledger.")
    blocks += [Passage("Its prompt", exact_json.as_text(each["content"])) for each in step["prompt"] or ()]
    said = {"User": step["turn"], "Thinking": step["thinking"], "Reply": step["text"]}
    blocks += [Passage(title, exact_json.as_text(text), is_open=True) for title, text in said.items() if text]
    for call in step["tool_calls"]:
        blocks.append(Passage("Tool call", call_text(call), is_open=True))
        if call["result"] is None:
            blocks.append("No result was sent to a model." if by_agent else "It was not run.")
        else:
            blocks.append(Passage("Tool error" if call["is_error"] else "Tool result", call["result"], is_open=True))
    return blocks


def _cost(step: dict[str, Any]) -> str:
    if step["origin"] in ADOPTED:
        return "paid elsewhere"
    return step["cost_usd"] or f"{step['known_usd']} known, and more may be billed"
