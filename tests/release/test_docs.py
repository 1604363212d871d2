"""The manual's commands and files exist, its links lead somewhere, and what is generated is current."""

import re
import runpy
import shlex
from functools import cache

import pytest
import typer.main
import yaml

from gridledger.cli.main import app
from gridledger.config.grid.schema import GridFile
from support.manual import BLOCK, GUIDES, PAGES, REFERENCE, page_id
from support.paths import ROOT


@cache
def root_command():
    return typer.main.get_command(app)


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_every_command_and_flag_exists(page):
    root = root_command()
    text = page.read_text()
    code = [block for *_, block in BLOCK.findall(text)] + re.findall(r"`([^`]+)`", BLOCK.sub("", text))
    for line in re.findall(r"^gridledger ([a-z-][^\n#|>\\]*)", "\n".join(code), re.MULTILINE):
        first, *rest = shlex.split(line.replace("'", ""))
        command = root if first.startswith("-") else root.commands[first]
        known = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert {word.partition("=")[0] for word in (first, *rest) if word.startswith("--")} <= known, line


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_every_link_leads_somewhere(page):
    for target in re.findall(r"\]\((?!https?://)([^)\s]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target


def test_the_contents_and_the_site_list_every_page_and_the_readme_every_guide():
    docs = ROOT / "docs"
    pages = [str(page.relative_to(docs)) for page in docs.glob("*/*.md")]
    for listing, wanted in (("docs/README.md", ""), ("zensical.toml", ""), ("README.md", "guides/")):
        text = (ROOT / listing).read_text()
        assert [page for page in pages if page.startswith(wanted) and page not in text] == [], listing


def test_the_generated_pages_are_current():
    pages = runpy.run_path(ROOT / "docs/generate.py")["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert pages and not stale, f"Run `python docs/generate.py`, and commit {stale}."


@pytest.mark.parametrize("page", [*GUIDES, *REFERENCE], ids=page_id)
def test_a_file_is_named_before_its_block_since_github_shows_no_title(page):
    text = page.read_text()
    for block in BLOCK.finditer(text):
        assert not block[2] or f"`{block[2]}`" in text[: block.start()].strip().rpartition("\n\n")[2], block[2]


def test_the_guides_stay_short():
    assert sum(len(page.read_text().split()) for page in GUIDES) < 18_000


@pytest.mark.parametrize("page", [ROOT / "README.md", *GUIDES, *REFERENCE], ids=page_id)
def test_every_part_of_a_grid_fits_the_schema(page):
    whole = {"cases": "cases.csv", "budget": 1, "models": ["sim/small"]}
    for language, file, text in BLOCK.findall(page.read_text()):
        if language == "yaml" and not file and not text.startswith(("steps:", "services:", "scrape_configs:")):
            GridFile.model_validate(whole | yaml.safe_load(text))


def test_every_page_that_the_source_names_exists():
    files = [
        ROOT / "compose.yaml",
        *(file for package in ROOT.glob("*/__init__.py") for file in package.parent.rglob("*.py")),
    ]
    named = {page for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_every_source_file_that_is_named_exists_and_holds_what_is_said(page):
    for name, path in re.findall(r"(?:`([\w.]+)` in )?`((?:\w+/)+(?:\w+\.py)?)`", page.read_text()):
        if (ROOT / path.partition("/")[0]).exists() or path.endswith(".py"):
            assert (ROOT / path).exists(), path
            assert not name or re.search(rf"(def |^){name.rpartition('.')[2]}\b", (ROOT / path).read_text(), re.M), name
