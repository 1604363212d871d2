"""The pages in headless Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.project import model
from support.servers import Missing, skipping_if_missing
from support.watching import HOSTILE_AS_TEXT, HOSTILE_NAME, monitor

pytestmark = pytest.mark.slow

PAGES = ["/", *(f"/runs/grid{page}" for page in ("", "/results", "/cases", "/jobs", "/jobs/3000000000060"))]


@pytest.fixture(scope="module")
def browser():
    with skipping_if_missing():
        if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
            raise Missing("chromium is not installed (Debian: apt install chromium)")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, chromium_sandbox=os.geteuid() != 0)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """Fails the test if anything is loaded from elsewhere, breaks the content policy, throws or opens a dialog."""
    faults = []
    context = browser.new_context()
    opened = context.new_page()
    opened.on("pageerror", faults.append)
    opened.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    opened.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    opened.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    yield opened
    context.close()
    assert faults == []


def test_the_heat_map_leads_to_a_hostile_answer_shown_as_text(page, finished):
    page.goto(str(finished.client.base_url))
    page.get_by_role("link", name="grid", exact=True).click()
    page.get_by_role("link", name="Cases").click()
    page.get_by_label("Model").select_option(HOSTILE_NAME)
    page.get_by_label("Verdict").select_option("imperfect")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".heat tbody th")).to_have_text(["7", HOSTILE_NAME])
    page.locator(".heat td a").last.click()
    expect(page.locator("h1")).to_have_text(f"{HOSTILE_NAME}, case {HOSTILE_NAME}")
    assert page.locator(".pair pre").all_text_contents() == [HOSTILE_AS_TEXT, "OK", f"\n{HOSTILE_AS_TEXT}\\x00"]
    expect(page.locator("h2")).to_contain_text(["Grades", "Attempt 1 of 1", "Ledger entries"])
    page.get_by_text(": receipt").click()
    generation = next(call.generation_id for call in finished.calls if call.model == "odd" and "<" in call.prompt)
    expect(page.locator("details[open] pre")).to_contain_text(generation)


def test_every_page_fits_a_phone_and_makes_no_element_from_outside_text(page, finished):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in PAGES:
        page.goto(str(finished.client.base_url.join(path)))
        if path != "/":
            expect(page.locator("main")).to_contain_text(HOSTILE_NAME)
        assert page.locator("main :is(script, img, i:not(.key), b:not(figcaption b))").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.title().endswith("gridledger")


def test_a_live_run_updates_in_place_behind_a_token_and_says_when_it_cannot(page, project, sim):
    token = "a-token-of-enough-length"
    sim.configure({"default": {"hold": True, "reply": {"text": "OK", "cost": "0.0001"}}})
    project.write_grid(sim, 6, models=[model("a", concurrency=2)], budget=0.004)
    run = project.start("run", "grid.yaml")
    with monitor(project, env={"GRIDLEDGER_MONITOR_TOKEN": token}) as client:
        sim.wait_for(lambda s: s.open_calls == 2)
        page.goto(str(client.base_url.join("/runs/grid")))
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("h1")).to_have_text("0 of 6 jobs")
        page.evaluate("window.neverReloaded = true")
        sim.release(2)
        expect(page.locator("h1")).to_have_text("2 of 6 jobs")
        expect(page.locator("#known")).to_have_text("0.0002")
        expect(page.locator(".spend path.known")).to_be_visible()
        expect(page.locator(".multiples path.calls")).to_be_visible()
        sim.release()
        project.finish(run)
        expect(page.locator("#top .badge").first).to_have_text("complete")
        expect(page.locator(".spend path.cap")).to_be_attached()
        assert page.evaluate("window.neverReloaded")
    expect(page.get_by_role("alert")).to_contain_text("The monitor does not answer")
