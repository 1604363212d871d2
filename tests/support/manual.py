"""The manual's pages, and a reader who follows their examples."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import yaml

from support.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if page.parent.name == "guides"]
REFERENCE = [page for page in PAGES if page.parent.name == "reference"]
FIRST_GUIDE = ROOT / "docs/guides/first-run.md"
DOCUMENTED_SIMULATOR = "http://127.0.0.1:8900/v1"
PRACTICE = yaml.safe_load((ROOT / "docs/guides/practice.yaml").read_text())
# A code block's language, title and text.
BLOCK = re.compile(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def page_id(page):
    return str(page.relative_to(ROOT))


def shows(printed, shown):
    """Whatever the spacing. An ellipsis stands for anything."""
    parts = (re.escape(" ".join(part.split())) for part in shown.split("…"))
    return re.search(rf"(?<!\S){'.*?'.join(parts)}(?!\S)", " ".join(printed.split()))


def run_program(project, *command, expect=0):
    done = subprocess.run(command, cwd=project.folder, env=project.env, capture_output=True, text=True)
    assert done.returncode == expect and "Traceback" not in done.stderr, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


def type_in(project, line):
    """A line that needs no shell is forked, which saves its imports."""
    status = re.search(r"# exits with (\d+)$", line)
    expect = int(status[1]) if status else 0
    program, *arguments = shlex.split(line, comments=True)
    if program == "gridledger" and not re.search(r"[$|&;<>*`]", line):
        return project.cli(*arguments, expect=expect)
    return run_program(project, "sh", "-ec", line, expect=expect)


def blocks(page, sim):
    return BLOCK.findall(page.read_text().replace(DOCUMENTED_SIMULATOR, sim.url))


def save_files(page, project, sim):
    for _, file, text in blocks(page, sim):
        if file:
            (project.folder / file).write_text(text)


def follow(page, project, sim):
    """Saves each block with a title, runs `sh` and `python`, and holds each `text` block to the output before it."""
    project.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    outputs = []
    for language, file, text in blocks(page, sim):
        if file:
            (project.folder / file).write_text(text)
        elif language == "text":
            assert shows(outputs[-1], text), f"The page shows:\n{text}\nIt printed:\n{outputs[-1]}"
        elif language == "python":
            outputs.append(run_program(project, sys.executable, "-c", text).stdout)
        elif language == "sh":
            commands = [type_in(project, line) for line in text.replace("\\\n", "").splitlines()]
            outputs.append("".join(done.stdout + done.stderr for done in commands))
    return "".join(outputs)
