"""Which tables a report shows, and in what order."""

from collections.abc import Iterator
from decimal import Decimal

from ...common.commands import Commands
from ...common.display_text import counted
from ...result_types import Report, View
from ..ranking import ranked
from ..status.shared_limits import limit_facts
from ..status.warnings import held_for
from . import comparison_tables, detail_tables, grader_tables, report_tables
from .blocks import Block, Facts, Linked, Passage, Section, Table, with_commands
from .decision_text import opening
from .number_text import declared_part, factors, heading, joined, marked, marked_simulated, outside_pilot, shown_names
from .report_tables import notes

_MONEY = {
    "known": "receipts",
    "held": "reserved for open calls",
    "unresolved": "may have been billed",
    "rejected": "with a 4xx, such as a 429: almost surely free",
}
_NAMES = {"rejected": "turned away"}


def size(report: Report) -> str:
    jobs, shape = report["jobs"], factors(len(report["models"]), report["dataset"]["cases"], report["repeats"])
    text = f"{' x '.join(shape)}: {counted(jobs['total'], 'job')}, {counted(jobs['attempts'], 'attempt')}"
    others = {"judges": report["judges"], "simulated users": report["users"]}
    return text + "".join(
        f", and {sum(each['attempts'] for each in lanes):,} by {role}" for role, lanes in others.items() if lanes
    )


def view_title(view: View) -> str:
    return marked(f"Scores: {view['name']}", {"primary": view["primary"], "post hoc": view["post_hoc"]})


def summary(report: Report) -> list[Section]:
    cost = report["cost"]
    lines = ", ".join(
        f"{cost[f'{line}_usd']} {_NAMES.get(line, line)}{declared_part(cost) if line == 'known' else ''}"
        for line in _MONEY
        if line == "known" or cost[f"{line}_usd"] != "0"
    )
    outside = outside_pilot(report)
    counts = {name: count - outside * (name == "pending") for name, count in report["jobs"]["outcomes"].items()}
    counts["outside the pilot"] = outside
    facts = [("Jobs", ", ".join(f"{count:,} {name}" for name, count in counts.items() if count))]
    facts += [("US$", f"{lines}; budget {cost['budget_usd']}"), ("Checkpoint", report["checkpoint"])]
    results = [block for view in report["views"] for block in _headline(report, view, view_title(view))]
    results += [
        report_tables.breakdown(field, values, ranked(view["models"]))
        for view in report["views"][:1]
        for field, values in report["breakdown"].items()
    ]
    results = results or [report_tables.jobs(report["models"])]
    results += report_tables.judges_and_users(report)
    blocks = [*opening(report), *results, *notes(report["notices"]), Facts(facts)]
    return [Section(heading(report), blocks), *baseline_sections(report)]


def baseline_sections(report: Report) -> list[Section]:
    if "baseline" not in report:
        return []
    return [comparison_tables.baseline_section(report["baseline"], report["run"], shown_names(report["models"]))]


def _headline(report: Report, view: View, title: str = "") -> Iterator[Block]:
    yield report_tables.scores(view, title)
    if (reviews := report["reviews"]) and reviews["view"] == view["name"]:
        yield from grader_tables.reviews(reviews)
    yield from grader_tables.headline(view, ranked(view["models"]))
    yield from comparison_tables.common(view)
    yield from comparison_tables.contenders(view)
    yield from comparison_tables.aggregates(view)
    yield from comparison_tables.by_axes(report["axes"], view)


def view_section(report: Report, view: View, most: int = detail_tables.MOST_ROWS) -> Section:
    """`most` is of the rows of a table of labels, metrics or confusions."""
    models = ranked(view["models"])
    blocks = [*_headline(report, view), *comparison_tables.neighbours(view), *grader_tables.agreement(view)]
    if report["cluster_by"]:
        blocks += report_tables.groups(report["cluster_by"], models)
    if report["repeats"] > 1:
        blocks.append(report_tables.repeats(models))
    for field, values in report["breakdown"].items():
        blocks += [report_tables.breakdown(field, values, models), report_tables.scores_by_value(field, values, models)]
    blocks += grader_tables.near_misses(models)
    blocks += [*report_tables.reasons(view, models), *detail_tables.metrics(view, models, most)]
    blocks += grader_tables.by_label(models, most)
    if view["type"] != "label":  # whose own tables say it all
        blocks += [*detail_tables.label_accuracy(view, models, most), *detail_tables.confusions(view, models, most)]
    return Section(view_title(view), blocks, view["name"])


def calls_section(report: Report) -> Section:
    order = [model["name"] for view in report["views"][:1] for model in ranked(view["models"])]
    models = sorted(report["models"], key=lambda model: order.index(model["name"]) if order else 0)
    blocks: list[Block] = [report_tables.endings(models), report_tables.spending(models)]
    blocks += [*report_tables.judges_and_users(report), *report_tables.conversations(models)]
    blocks += report_tables.effort(models)
    blocks += [report_tables.calls_by_value(field, values, models) for field, values in report["breakdown"].items()]
    return Section("Calls", blocks)


def further_sections(report: Report) -> Iterator[Section]:
    if earlier := report["earlier_views"]:
        table = report_tables.earlier_scores(earlier, shown_names(report["models"]))
        yield Section("Earlier scores, since replaced", [table])
    if rows := [
        [f"{each['entry']:,}", each["time"], "yes" if each["after_first_answer"] else "no", "; ".join(each["changes"])]
        for each in report["amendments"]
        if each["changes"]
    ]:
        yield Section("Amendments", [Table("", ["Entry", "Time", "After an answer", "Changes"], rows, prose=[3])])
    if cases := report.get("cases"):
        yield Section("Cases", [*detail_tables.failed_answers(cases), detail_tables.cases(cases)])
    yield _money(report)
    if "limits" in report:
        note = "As they stood when this report was made. The checkpoint does not cover them."
        yield Section("Limits shared with other runs", [Facts(limit_facts(report["limits"])), note])


def _money(report: Report) -> Section:
    cost = report["cost"]
    meanings = _MONEY | {"held": held_for(report) or _MONEY["held"]}
    if (declared := cost["declared_usd"]) != "0":
        rest = "" if declared == cost["known_usd"] else ", and the rest receipts"
        meanings["known"] = f"{declared} is the declared price of your own system{rest}"
    pairs: list[tuple[str, str]] = [
        (_NAMES.get(line, line).capitalize(), Linked((cost[f"{line}_usd"], {"has": f"any_{line}"}), f" ({meaning})"))
        for line, meaning in meanings.items()
    ]
    if report["judges"]:
        pairs.insert(1, ("Judges", f"{cost['judge_usd']} (their part of what is known)"))
    if report["users"]:
        pairs.insert(1, ("Simulated users", f"{cost['user_usd']} (their part of what is known)"))
    pairs.append(("Budget", f"{cost['budget_usd']}, with {cost['left_usd']} left"))
    if cost["billed_difference_usd"] is not None:
        pairs.append(("Billed", f"{cost['billed_usd']} ({Decimal(cost['billed_difference_usd']):+f} on the receipts)"))
    has_more = report["jobs"]["outcomes"].get("pending") or any(judge["waiting"] for judge in report["judges"])
    if has_more and cost["projected_usd"]:
        pairs.append(("Projected", f"about {Decimal(cost['projected_usd']):.4f} in all, if every job is run"))
    return Section(marked_simulated("Money in US$", report), [Facts(pairs)])


def audit_facts(report: Report) -> Facts:
    dataset = report["dataset"]
    pairs = [("Planned", report["planned_at"]), ("Last entry", report["updated_at"]), ("Dataset", dataset["sha256"])]
    pairs += [("Source", joined(" at ", each["path"], each["commit"])) for each in dataset["sources"]]
    return Facts([*pairs, ("Checkpoint", report["checkpoint"])])


def full(report: Report, *, detail: bool, commands: Commands | None = None) -> list[Section]:
    first = Section(heading(report), [*opening(report), size(report), *notes(report["notices"])])
    calls, commands = calls_section(report), (commands or Commands(report["run"])).when(report["state"])
    verify = commands.reading("verify", "--checkpoint", report["checkpoint"])
    verify = verify.replace(" --checkpoint ", " --checkpoint \\\n")
    sections = [first, *baseline_sections(report), *(view_section(report, view) for view in report["views"]), calls]
    audit = Section("Audit", [audit_facts(report), Passage("To check it", verify)])
    sections = with_commands([*sections, *further_sections(report), audit], commands)
    if detail or not report["breakdown"]:
        return sections
    calls.blocks.append("For intervals, counts, cost and time by each breakdown value, add --detail.")
    return [section.without_detail() for section in sections]
