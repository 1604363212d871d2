"""A user's folder, with a grid, cases and a ledger, driven through the installed command."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from gridledger.ledger.queries.job_records import all_lines
from gridledger.ledger.store import Ledger
from support.forked import start_command

COMMAND = str(Path(sys.executable).with_name("gridledger"))
PRICE = {"input": 1, "output": 2}  # the simulator's default


def model(name="a", **settings):
    return {"model": f"sim/{name}", "name": name, "price": PRICE, **settings}


def wait_until(condition, what="the condition", timeout=60):
    """For what another process does and gives no signal of. Returns the condition's value."""
    give_up = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < give_up, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value


class Project:
    def __init__(self, folder, db=None):
        self.folder = Path(folder)
        self.db = db or f"sqlite:///{self.folder}/.gridledger/ledger.db"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("GRIDLEDGER_")}
        self.env = inherited | {"XDG_STATE_HOME": str(self.folder / "state")} | ({"GRIDLEDGER_DB": db} if db else {})
        self.env["XDG_CACHE_HOME"] = str(self.folder / "cache")
        self._started = []

    def write_cases(self, cases):
        """A number makes that many cases, with ids from 1, whose prompt is "question N" and whose answer is OK."""
        if isinstance(cases, int):
            cases = [{"id": str(n), "input": f"question {n}", "expected": "OK"} for n in range(1, cases + 1)]
        (self.folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))

    def write_grid(self, simulator=None, cases=None, file="grid.yaml", **settings):
        """The run is named after the file. Its provider is `sim`."""
        if cases is not None:
            self.write_cases(cases)
        grid = {"cases": "cases.jsonl", "budget": 10}
        if any(isinstance(each, str) or "model" in each for each in settings.get("models", [model()])):
            grid["defaults"] = {"max_tokens": 100}
        if simulator is not None:
            grid["providers"] = {"sim": {"api": "openai", "base_url": simulator.url}}
        grid |= {"models": [model()], "graders": [{"type": "exact"}], **settings}
        (self.folder / file).write_text(yaml.safe_dump(json.loads(json.dumps(grid)), sort_keys=False))

    def start(self, *arguments, env=None, **options):
        """The command in a process group of its own, which `close` ends if it is still there.

        With `fresh=True` it is a new interpreter, and not a fork: see `support.forked`.
        """
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        process = start_command(
            [COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env=self.env | (env or {}),
            text=True,
            process_group=0,
            **options,
        )
        self._started.append(process)
        return process

    def finish(self, process, expect=0, timeout=120):
        stdout, stderr = process.communicate(timeout=timeout)
        assert expect in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
        assert "Traceback" not in (stderr or ""), stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def cli(self, *arguments, expect=0, env=None):
        return self.finish(self.start(*arguments, env=env), expect)

    def json(self, *arguments, expect=0, env=None):
        return json.loads(self.cli(*arguments, "--json", expect=expect, env=env).stdout)

    @contextmanager
    def run_state(self, run="grid"):
        with Ledger(self.db, read_only=True) as ledger, ledger.read(run) as state:
            yield state

    def entries(self, kind=None, run="grid"):
        with self.run_state(run) as state:
            return [entry for entry in map(json.loads, all_lines(state)) if kind in (None, entry["kind"])]

    def close(self):
        for process in self._started:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, 9)
                process.communicate()


def read_until(stream, text):
    """Reads a process's output up to the line that holds this text, and returns that line."""
    line = ""
    while text not in line:
        line = ""
        # Byte by byte, so that nothing is left in a buffer that `finish` does not see.
        while not line.endswith("\n"):
            byte = os.read(stream.fileno(), 1)
            assert byte, f"the output ended without {text!r}"
            line += byte.decode(errors="replace")
    return line
