"""The wheel holds the whole product, and works from a folder that has modules of the same names as ours."""

import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.paths import ROOT
from support.project import read_until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("wheel")]

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FOLDERS = [path for path in ROOT.iterdir() if (path / "__init__.py").exists()]
FILES = {
    str(path.relative_to(ROOT))
    for path in (*ROOT.glob("*.py"), ROOT / "py.typed", *(path for folder in FOLDERS for path in folder.rglob("*")))
    if path.is_file() and "__pycache__" not in path.parts
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in (*FILES, "pyproject.toml", "README.md"):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-P", "-c", build], cwd=source, check=True, capture_output=True)
    (built,) = (source / "dist").glob("*.whl")
    return built


def test_the_wheel_holds_every_source_and_data_file_and_nothing_else(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert names == {f"gridledger/{name}" for name in FILES}


def test_it_runs_beside_the_users_own_modules(wheel, project, sim, tmp_path_factory):
    installed = tmp_path_factory.mktemp("installed")
    zipfile.ZipFile(wheel).extractall(installed)
    project.env["PYTHONPATH"] = str(installed)
    where = [sys.executable, "-P", "-c", "import gridledger; print(gridledger.__file__)"]
    assert Path(subprocess.check_output(where, env=project.env, text=True).strip()).is_relative_to(installed)
    for name in ("config", "worker", "ledger", "json"):
        (project.folder / f"{name}.py").write_text("raise SystemExit('the wrong module was imported')\n")

    assert project.cli("--version").stdout == f"gridledger {PROJECT['project']['version']}\n"
    project.cli("init", "cents_matter")
    project.write_grid(sim, 2)
    assert project.json("run", "grid.yaml")["views"][0]["models"][0]["mean_score"] == 1
    serving = project.start("serve", "--port", "0", stderr=subprocess.STDOUT)
    url = next(word for word in read_until(serving.stdout, "http://").split() if word.startswith("http://"))
    assert "grid" in httpx.get(url.rstrip(".,"), trust_env=False, follow_redirects=True).raise_for_status().text


def test_the_lock_file_pins_every_requirement_and_holds_no_address():
    text = (ROOT / "requirements.lock").read_text()
    pins = [Requirement(line) for line in text.splitlines()]
    pinned = {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in pins}
    extras = [each for group in PROJECT["project"]["optional-dependencies"].values() for each in group]
    for wanted in map(Requirement, PROJECT["project"]["dependencies"] + extras):
        assert pinned[canonicalize_name(wanted.name)] in wanted.specifier
    assert "://" not in text
