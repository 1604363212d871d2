"""The reference's examples print what their pages show, and its tables agree with the graders and the real JSON."""

import re
import shutil
from dataclasses import asdict
from types import SimpleNamespace

import pytest
import yaml

import gridledger
from gridledger.ledger.states import OUTCOMES
from gridledger.simulator.server import Simulator
from support.manual import FIRST_GUIDE, PRACTICE, REFERENCE, follow, page_id, save_files
from support.paths import ROOT
from support.project import Project

pytestmark = pytest.mark.slow

JSON_PAGE = ROOT / "docs/reference/json.md"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """The first guide's folder once its grid has run. The reference's examples start from it."""
    project = Project(tmp_path_factory.mktemp("first-run"))
    with Simulator(PRACTICE) as sim:
        save_files(FIRST_GUIDE, project, sim)
        project.cli("run", "grid.yaml")
        yield SimpleNamespace(project=project, sim=sim)
    project.close()


@pytest.mark.parametrize("page", [page for page in REFERENCE if "```sh\n" in page.read_text()], ids=page_id)
def test_the_examples_print_what_their_page_shows_and_call_no_model(page, first_run, project):
    shutil.copytree(first_run.project.folder, project.folder, dirs_exist_ok=True)
    follow(page, project, first_run.sim)
    assert len(first_run.sim.calls) == 8


def cells(row):
    return [cell.strip().strip("`") for cell in row.strip("|").split("|")]


def test_the_graders_give_the_results_in_their_tables(project):
    text = "".join(page.read_text() for page in REFERENCE)
    tables = re.findall(r"^\| Grader \| Expected \| Answer \| Result \|\n.*\n((?:\|.*\n)+)", text, re.M)
    rows = [cells(row) for row in "".join(tables).splitlines()]
    graders = dict.fromkeys(grader for grader, *_ in rows)
    cases = [{"id": n, "kind": row[0], "expected": row[1], "text": row[2]} for n, row in enumerate(rows)]
    project.write_grid(
        cases=cases,
        models=[{"name": "page", "answers": "cases.jsonl"}],
        graders=[
            yaml.safe_load(each if "{" in each else f"type: {each}") | {"name": "all", "where": {"kind": [each]}}
            for each in graders
        ],
    )
    project.cli("run", "grid.yaml")
    graded = gridledger.rows(db=project.db)
    results = [f"{each['scores']['all']:g}" if each["valid"]["all"] else "invalid" for each in graded]
    assert rows and [[*row[:3], result] for row, result in zip(rows, results, strict=True)] == rows


def listed_under(heading, page=JSON_PAGE):
    """The names in the first column of the table that follows a heading."""
    table = re.search(r"(?:^\|.*\n)+", page.read_text().partition(f"# {heading}\n")[2], re.M)[0]
    return {name for row in table.splitlines() for name in re.findall(r"`(\w+)`", row.split("|")[1])}


def test_the_json_page_lists_exactly_the_fields_that_have_no_generated_page(first_run):
    project = first_run.project
    db = project.db
    plan, status = gridledger.plan(project.folder / "grid.yaml", db=db), project.json("status")
    shown, row = project.json("show", "sim/small", "pe"), gridledger.rows(db=db)[0]
    real = {
        "plan": plan,
        "A model in a plan": plan["models"][0],
        "compare": gridledger.compare("capitals", "sim/large", "sim/small", db=db),
        "verify": asdict(gridledger.verify(db=db)),
        "spend": project.json("spend"),
        "runs and status": status.keys() - gridledger.runs(db=db)[0].keys(),
        "A model in a status": status["models"][0],
        "What show adds": shown.keys() - row.keys() | {"attempts"},
        "The cases": gridledger.report(cases=True, db=db)["cases"],
    }
    assert {heading: listed_under(heading) for heading in real} == {name: set(each) for name, each in real.items()}


def test_the_json_page_explains_only_fields_that_exist():
    fields = set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/reference/json-fields.md").read_text(), re.M))
    for heading in ("The run", "A view", "A model's scores", "A model's calls", "export and show"):
        assert listed_under(heading) < fields, heading


def test_every_outcome_is_explained():
    assert listed_under("How each outcome is scored", ROOT / "docs/reference/outcomes.md") == set(OUTCOMES)


def test_every_kind_of_notice_is_listed():
    source = "".join(file.read_text() for file in (ROOT / "reporting").rglob("*.py"))
    functions = re.findall(r"^def (?:\w+_notices\(|.*-> Notices:).*\n(?:(?: .*)?\n)+", source, re.M)
    kinds = set(re.findall(r'yield \(?\s*"(\w+)",', "".join(functions)))
    listed = set(re.findall(r"`(\w+)`", JSON_PAGE.read_text().partition("### Notices")[2].partition("\n## ")[0]))
    assert kinds and kinds <= listed and [kind for kind in listed if f'"{kind}"' not in source] == []
