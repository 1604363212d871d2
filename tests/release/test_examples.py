"""The guides' examples print what their pages show, and agree with what the provider saw and billed."""

import csv
import json
import re
import runpy
import shutil
from decimal import Decimal

import pytest

import gridledger
from gridledger.grading.base import InvalidAnswer
from support.manual import BLOCK, FIRST_GUIDE, GUIDES, PRACTICE, follow, page_id, save_files, shows
from support.paths import ROOT
from support.results import scores
from support.servers import Missing, skipping_if_missing


def finished(project, run):
    """The run's report, once it is known to be complete and to verify."""
    report = gridledger.report(run, db=project.db)
    assert report["state"] == "complete" and gridledger.verify(run, db=project.db)
    return report


def first_run(project, sim, printed):
    assert re.findall(r"(\d+) new calls", printed) == ["4", "4", "0"] and len(sim.calls) == 8


def your_data(project, sim, printed):
    schema = json.loads((project.folder / "grid.schema.json").read_text())
    assert {"cases", "models", "graders", "budget"} <= schema["properties"].keys() and not sim.calls


def grading(project, sim, printed):
    case = gridledger.Case("1", ["red", "blue"], {})
    grade = runpy.run_path(project.folder / "tags.py")["grade"](case, gridledger.Answer("red green"))
    assert (grade.score, grade.reason, grade.metrics) == (1 / 3, "wrong tags", {"extra_tags": 1})


def results(project, sim, printed):
    assert "sim/large" in (project.folder / "report.html").read_text()
    with (project.folder / "rows.csv").open(encoding="utf-8-sig") as file:
        answers = [row["text"] for row in csv.DictReader(file) if row["model"] == "sim/large"]
    assert answers == ["Paris", "Lima", "Thimphu", "Koror"]


def audit(project, sim, printed):
    assert "sim-large is the best of 5 models" in printed
    checked = follow(ROOT / "docs/reference/ledger.md", project, sim)
    assert checked.strip() == gridledger.report("demo", db=project.db)["checkpoint"]


def stopping(project, sim, printed):
    assert f"sim/large won, and {1000 - len(sim.calls)} jobs were skipped" in printed and len(sim.calls) < 200


def tools(project, sim, printed):
    report = finished(project, "grid")
    assert {name: each["aggregates"]["pass^2"]["score"] for name, each in scores(report).items()} == {
        "sim/careful": 1,
        "sim/eager": 0.5,
    }
    assert Decimal(report["cost"]["user_usd"]) == sum(call.cost for call in sim.calls if call.model == "customer") > 0


def review(project, sim, printed):
    reviews = finished(project, "capitals")["reviews"]
    assert (reviews["jobs"], reviews["by"], len(sim.calls)) == (4, ["Ann Lee"], 4)


MORE_CHECKS = {
    check.__name__.replace("_", "-"): check
    for check in (first_run, your_data, grading, results, audit, stopping, tools, review)
}


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in GUIDES if page.stem != "cluster"], ids=page_id)
def test_the_examples_print_what_their_guide_shows(page, project, sim):
    with skipping_if_missing():
        if page.stem == "code" and not shutil.which("bwrap"):
            raise Missing("bubblewrap is not installed")
    assert "```text" in page.read_text(), "A guide shows what its example prints."
    sim.configure(PRACTICE)
    printed = follow(page, project, sim)
    if sim.calls:
        reports = [finished(project, each["run"]) for each in gridledger.runs(db=project.db)]
        assert sum(Decimal(report["cost"]["known_usd"]) for report in reports) == sim.billed > 0
    if check := MORE_CHECKS.get(page.stem):
        check(project, sim, printed)


def test_the_cluster_guide_starts_its_services_and_prints_what_it_shows(project, sim, postgres_url, redis):
    page = ROOT / "docs/guides/cluster.md"
    servers = {"postgresql": postgres_url, "redis": redis.url.removesuffix("0") + "2"}  # apart from other tests' queues
    set_up = BLOCK.findall(page.read_text())[0][2]
    project.env |= {name: servers[scheme] for name, scheme in re.findall(r"^export (\w+)=(\w+)://", set_up, re.M)}
    project.db = postgres_url
    sim.configure(PRACTICE)
    save_files(FIRST_GUIDE, project, sim)
    services = [project.start(role, is_service=True) for role in re.findall(r"gridledger (\w+) &", set_up)]

    follow(page, project, sim)

    assert Decimal(finished(project, "capitals")["cost"]["known_usd"]) == sim.billed and len(sim.calls) == 8
    for service in services:
        service.terminate()
    assert [project.finish(service, expect=None).returncode for service in services] == [143] * 3


def test_output_that_differs_is_noticed():
    assert shows("a   1.5\nb 2\nc 3", "a 1.5\n…\nc 3") and MORE_CHECKS.keys() <= {page.stem for page in GUIDES}
    assert not any(shows("10 new calls. US$ 0.25", shown) for shown in ("0 new calls.", "US$ 0.2", "US$ … calls."))


def test_the_references_plug_in_grades_as_it_says(tmp_path):
    blocks = BLOCK.findall((ROOT / "docs/reference/graders.md").read_text())
    (tmp_path / "brevity.py").write_text(next(text for _, file, text in blocks if file == "brevity.py"))
    brief, case = runpy.run_path(tmp_path / "brevity.py")["Brief"](max_words=2), gridledger.Case("1", None, {})
    assert [brief.grade(case, gridledger.Answer(text)) for text in ("one two", "one two three")] == [True, False]
    with pytest.raises(InvalidAnswer):
        brief.grade(case, gridledger.Answer("três"))
