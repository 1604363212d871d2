"""What both scripts share, chiefly the virtual environments of other people's tools, made on first use."""

import re
import shutil
import signal
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
COMMAND = str(Path(sys.executable).with_name("gridledger"))


class Failed(Exception):
    """Something did not do the work that was to be measured or checked."""


def say(message):
    print(message, file=sys.stderr, flush=True)


def run_script(main):
    """SIGTERM unwinds as Ctrl-C does, so that every server is ended."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except Failed as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def installed(folder):
    """Versions by package name."""
    found = distributions(path=[str(path) for path in folder.glob("lib/python*/site-packages")])
    return {package.name.lower().replace("_", "-"): package.version for package in found}


def environment(folder, *steps):
    """Each step is the requirements of one `pip install`. Returns the folder of the environment's programs."""
    programs = folder / "bin"
    if not (programs / "python").exists():
        _set_up(folder, [sys.executable, "-m", "venv", folder])
    for requirements in steps:
        present = installed(folder)
        if not all(_is_met(requirement, present) for requirement in requirements):
            say(f"Installing {' '.join(requirements)} into {folder}")
            _set_up(folder, [programs / "python", "-m", "pip", "install", "--quiet", *requirements])
    return programs


def release(peers, commit):
    """The environment of an earlier gridledger, with its source in `source`."""
    folder = peers / commit
    if not (folder / "bin" / "gridledger").exists():
        source, archive = folder / "source", folder / "source.tar"
        python = environment(folder) / "python"
        _set_up(folder, ["git", "-C", CHECKOUT, "archive", "--output", archive, commit])
        shutil.unpack_archive(archive, source)
        pins = ["--constraint", source / "requirements.lock"]
        _set_up(folder, [python, "-m", "pip", "install", "--quiet", *pins, f"{source}[postgres]"])
    return folder


def name_of(requirement):
    return re.split(r"[\[=]", requirement)[0]


def _is_met(requirement, present):
    name, pin = name_of(requirement), requirement.partition("==")[2]
    return name in present and pin in ("", present[name].partition("+")[0])


def _set_up(folder, command):
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise Failed(f"The environment at {folder} could not be made. The reason is above.")
