"""A reviewer's path: one zip, `verify`, `unpack`, and a run of their own."""

import json
import re
import shutil
import stat
import zipfile

import pytest

import gridledger
from gridledger.simulator.server import Simulator
from support.project import Project, model
from support.results import imported

pytestmark = pytest.mark.slow

CODE = {
    "lib/grade.py": "from rules import OK\ndef grade(case, answer, strict):\n    return answer.text == OK\n",
    "lib/rules.py": "OK = 'OK'\n",
    "tools.py": 'def look_up(word: str) -> str:\n    """Looks it up."""\n    return word\n',
    "app.py": "def answer(messages, case):\n    return 'OK'\n",
    "prompt.txt": "{{ tone }} {{ input }} {{ size }}",
}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """With nearly all that a grid can hold."""
    author = Project(tmp_path_factory.mktemp("author"))
    (author.folder / "lib").mkdir()
    for name, text in CODE.items():
        (author.folder / name).write_text(text)
    cases = [{"id": f"00{n}", "input": f"q{n}", "size": 1.5, "kind": "ab"[n % 2], "expected": "OK"} for n in range(3)]
    models = [
        model("a", seed={"per_repeat": 3}, turns=["Sure of {{ id }}?"], tools=["calculator", "tools.py:look_up"]),
        {"name": "app", "function": "app.py:answer", "price": {"per_request": 0.001}},
        imported(author, "old", {"000": "OK", "001": "no"}),
    ]
    graders = [
        {"type": "python", "function": "lib/grade.py:grade", "options": {"strict": True}},
        {"name": "mixed", "type": "exact", "extract": "(.+)", "where": {"kind": "a"}},
        {"name": "mixed", "type": "judge", "rubric": "Right?", "model": model("judge"), "where": {"kind": "b"}},
    ]
    more = {
        "fewshot": {"n": 1},
        "matrix": {"tone": ["no", "Hi"]},
        "repeats": 2,
        "aggregate": [{"macro": "kind"}, {"pass_at": 2}],
    }
    with Simulator({"models": {"judge": {"reply": '{"score": 1}'}}}) as sim:
        author.write_grid(sim, cases, prompt_file="prompt.txt", models=models, graders=graders, **more)
        author.cli("run", "grid.yaml")
        author.cli("export", "--out", "run.zip")
        yield author, sim


@pytest.fixture
def archive(published, project):
    return shutil.copy(published[0].folder / "run.zip", project.folder)


def changed(archive, change=lambda name, data: data, top="", added=()):
    with zipfile.ZipFile(archive) as old, zipfile.ZipFile(f"{archive}.zip", "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(top + name, change(name, old.read(name)))
        for name, data in added:
            new.writestr(name, data)
    return gridledger.verify(f"{archive}.zip", db=f"{archive}.absent")


def test_the_unpacked_grid_regrades_and_sends_the_very_same_requests(published, archive, project):
    author, sim = published
    assert "report.html is what the ledger gives" in project.cli("verify", "run.zip").stdout
    assert [each.split()[0] for each in project.json("unpack", "run.zip", "mine")["missing"]] == ["app.py"]
    project.cli("verify", "run.zip", "--regrade", "mine/grid.yaml")
    shutil.copy(author.folder / "app.py", project.folder / "mine")
    theirs, before = gridledger.report(archive), len(sim.calls)
    reused = project.json("run", "mine/grid.yaml", "--fork", "--reuse", "run.zip")
    assert len(sim.calls) == before and reused["dataset"] == theirs["dataset"] and gridledger.verify(db=project.db)
    again = project.json("run", "mine/grid.yaml", "--fresh", "--baseline", "run.zip")
    assert sorted(call.body for call in sim.calls[before:]) == sorted(call.body for call in sim.calls[:before])
    assert again["baseline"]["differences"] == [] and again["axes"] == theirs["axes"]
    assert "not a new or empty folder" in project.cli("unpack", "run.zip", "mine", expect=2).stderr


def test_the_report_is_checked_or_plainly_not(archive):
    def page(edit):
        return changed(archive, lambda name, data: edit(data) if name == "report.html" else data)

    forged = page(lambda data: data.replace(b">1.000<", b">0.993<", 1))
    assert not forged and forged.problem.startswith("report.html:")
    assert page(lambda data: data.replace(b"\n", b"\r\n")).report_checked is True
    other = page(lambda data: re.sub(rb"gridledger \d[^\"]*", b"gridledger 9", data).replace(b">1.000<", b">0.993<", 1))
    assert other and other.report_checked is False


def test_a_zip_of_the_bundles_folder_verifies_and_a_changed_blob_does_not(archive):
    assert changed(archive, top="run/")
    assert "was changed" in changed(archive, lambda name, data: b"KO" if data == b"OK" else data).problem


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["../outside", "/outside", "report.html", "REPORT.html", "link"])
def test_a_zip_that_would_unpack_otherwise_fails(archive, name):
    info = zipfile.ZipInfo(name)
    info.external_attr = (stat.S_IFLNK if name == "link" else stat.S_IFREG) << 16
    assert re.search("not a plain one|a link, or is in the zip twice", changed(archive, added=[(info, b"x")]).problem)


def test_a_zip_that_swells_or_is_cut_short_is_refused(archive, project):
    data = bytearray((project.folder / "run.zip").read_bytes())
    (project.folder / "cut.zip").write_bytes(data[:-50])
    size = data.rindex(b"PK\x01\x02") + 24
    data[size : size + 4] = (2**31).to_bytes(4, "little")
    (project.folder / "swollen.zip").write_bytes(data)
    assert "damaged or cut short" in gridledger.verify(project.folder / "cut.zip").problem
    assert "over 1 GiB" in gridledger.verify(project.folder / "swollen.zip").problem


def test_code_is_unpacked_only_inside_the_folder(project):
    (project.folder / "study").mkdir()
    (project.folder / "grade.py").write_text("def grade(case, answer):\n    return 1\n")
    graders = [{"type": "python", "function": "../grade.py:grade"}]
    grid = {"cases": ["q"], "budget": 0, "models": [{"answers": "../old.jsonl"}], "graders": graders}
    imported(project, "old", {"1": "OK"})
    (project.folder / "study/grid.json").write_text(json.dumps(grid))
    project.cli("run", "study/grid.json")
    assert "grade.py" in project.json("unpack", "grid", "deep/mine")["files"]
    assert [path.name for path in (project.folder / "deep").iterdir()] == ["mine"]
