"""The simulator in a process of its own, and questions that many tests put to its record."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import httpx


class SimulatorProcess:
    def __init__(self, url, pid):
        self.url = url
        self.origin = url.removesuffix("/v1")
        self.pid = pid

    def record(self):
        return self._get("record")

    def summary(self):
        return self._get("summary")

    def _get(self, page):
        return httpx.get(f"{self.origin}/_simulator/{page}", timeout=60, trust_env=False).raise_for_status().json()


@contextmanager
def simulator_process(scenario, folder):
    """For tests that must not share a process with the provider. Writes the scenario into `folder`."""
    path = folder / "scenario.json"
    path.write_text(json.dumps(scenario, default=str))
    command = [sys.executable, "-m", "gridledger.simulator", "--scenario", str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, "the simulator did not start"
            yield SimulatorProcess(url, process.pid)
        finally:
            process.terminate()


def served_twice(calls):
    """The (model, prompt) pairs that the provider worked on more than once, at the same point of a conversation."""
    counts = Counter((call.model, call.prompt, call.conversation_sha256) for call in calls if call.served)
    return [(model, prompt) for (model, prompt, _), count in counts.items() if count > 1]
