"""The kinds of run that real processes serve. Each has its grid, its provider's replies, and checks of its own."""

import shutil
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from decimal import Decimal

import psutil
from chaos import episodes, races
from chaos.trial import FULL_CAP, REPLY, Trial, prompt

from support.agents import write_agent
from support.project import wait_until
from support.servers import has_ended


class Steps(Trial):
    """The throttled model calls a tool and has a second turn, and a judge reads every answer."""

    calls_per_case = 6

    @classmethod
    def _behaviours(cls):
        tool_call = {"tool_calls": [{"name": "calculator", "arguments": {"expression": "1 + 1"}}], **FULL_CAP}
        verdict = {"text": '{"score": 1}', **FULL_CAP}
        return {"throttled": {"conversations": {"": [tool_call, REPLY]}}, "judge": {"reply": verdict}}

    def _grid(self, entry):
        return {
            "models": [entry("steady"), entry("throttled", tools=["calculator"], turns=["question {{ id }}"])],
            "graders": ["exact", {"type": "judge", "rubric": "Is it an echo?", "model": entry("judge")}],
        }


# Each prompt names its job, and each reply is an echo, so a reply that is replayed to the wrong request shows.
_AGENT = """
    from concurrent.futures import ThreadPoolExecutor
    from subprocess import DEVNULL, Popen

    stray = Popen(["sleep", "900"], start_new_session=True, stdout=DEVNULL, stderr=DEVNULL)
    with open("pids", "a") as pids:
        pids.write(f"{os.getppid()} {os.getpid()} {stray.pid}\\n")

    def is_echoed(part, **options):
        text = f"{os.environ['GRIDLEDGER_MODEL']}, {question}: {part}"
        return ask(text, **options) == text

    echoes = [is_echoed("plan", model="cheap")]
    time.sleep(0.3)  # its own tools: a kill here leaves a job that can be replayed
    echoes += ThreadPoolExecutor(4).map(is_echoed, range(2 if int(case["id"]) % 3 else 4))
    time.sleep(0.3)
    print(question if all([*echoes, is_echoed("answer")]) else "another request's reply")
"""


class Agents(Trial):
    """A program makes one call, several at once, and one more. In every third case that is more than its `max_usd`."""

    calls_per_case, concurrency = 9, 4
    seconds_to_end = 60  # for a program whose worker is dead
    _MAX_USD = Decimal("0.045")  # of the throttled model

    def _grid(self, entry):
        agent = write_agent(self.project, _AGENT, also={"cheap": entry("helper")})
        agent["command"] = [sys.executable, "agent.py"]  # a cluster's worker allows no options
        own = {"timeout": 8} if "timeout" in entry("steady") else {}  # which is also the time that the program has
        capped = agent | {"max_usd": float(self._MAX_USD)}
        return {
            "models": [entry("steady", agent=agent, **own), entry("throttled", agent=capped, **own)],
            "graders": ["exact"],
        }

    def _examine(self, report, rows, calls):
        bills, served = defaultdict(Decimal), Counter()
        for call in calls:
            bills[job := call.prompt.partition(":")[0]] += call.cost
            served[job] += call.served
        jobs = {f"{row['model']}, {prompt(row['case'])}": row for row in rows}
        needs = {job: 4 if int(row["case"]) % 3 else 6 for job, row in jobs.items()}
        capped = [job for job in jobs if job.startswith("throttled")]
        answered, cut = ([job for job in jobs if jobs[job]["outcome"] == each] for each in ("answered", "truncated"))
        checks = {
            "a job's cap was broken": [(job, bills[job]) for job in capped if bills[job] > self._MAX_USD],
            "a job was cut short of its cap": [job for job in cut if job not in capped or needs[job] == 4],
            "an agent's answer lacks a call": [job for job in answered if served[job] != needs[job]],
            "an agent could not be replayed": [row for row in rows if "asked for something else" in str(row["error"])],
        }
        return checks, {
            "agents' jobs": len(rows),
            "agents replayed to an answer": len(
                self._replayed() & {(jobs[j]["model"], jobs[j]["case"]) for j in answered}
            ),
            "agents stopped at max_usd": len(cut),
        }

    def _replayed(self):
        """The jobs that were launched again after a call."""
        first_call = {entry["job"]: entry["seq"] for entry in reversed(self.entries("request"))}
        again = (each for each in self.entries("launch") if each["seq"] > first_call.get(each["job"], each["seq"]))
        return {(each["model"], each["case"]) for each in again}

    def left_behind(self):
        with suppress(AssertionError):
            wait_until(lambda: not self._processes(), timeout=self.seconds_to_end)
        found = []
        for process in self._processes():
            with suppress(psutil.Error):
                found.append(process.cmdline())
                process.kill()
        return found

    def _processes(self):
        """Each supervisor, program and stray child that is alive. One in another folder has only been given its id."""
        folder, found = self.project.folder.resolve(), []
        for pid in (folder / "pids").read_text().split() if (folder / "pids").exists() else ():
            with suppress(psutil.Error):
                if (process := psutil.Process(int(pid))).cwd() == str(folder) and not has_ended(process):
                    found.append(process)
        return found


class Episodes(Trial):
    """Tools change the job's state, before and after a simulated user speaks, and the last state is graded."""

    calls_per_case, concurrency, opening = 12, 3, episodes.replies("steady")[0]

    @classmethod
    def _behaviours(cls):
        return episodes.behaviours("steady") | episodes.behaviours("throttled")

    def _grid(self, entry):
        shutil.copy(episodes.SHOP, self.project.folder)
        models = [entry(name, **episodes.settings("shop.py", entry(f"user-of-{name}"))) for name in self.models]
        return {"models": models, "graders": ["exact", episodes.grader("shop.py")]}

    def _examine(self, report, rows, calls):
        return episodes.examine(rows, calls)


class Race(Trial):
    """`until: best` among three models, with a pairwise judge. That judge decides the race if the budget is ample."""

    models, calls_per_case, concurrency = ("steady", "throttled", "close"), 4, 2
    fewest_cases = 24
    _SOMETIMES = tuple(str(n) for n in range(5, 1000, 5))  # the cases that the close model gets right

    @classmethod
    def scenario(cls, seed, faults, held=0):
        """Fewer calls fail, since a pairwise score rests on four, and each unknown score counts against the leader."""
        return super().scenario(seed, {fault: rate / 3 for fault, rate in faults.items()}, held)

    @classmethod
    def _behaviours(cls):
        right = {prompt(case): REPLY for case in cls._SOMETIMES}
        close = {"reply": {"text": "oh no", **FULL_CAP}, "script": right}
        return {"throttled": {"reply": races.WRONG}, "close": close, "comparer": races.COMPARER}

    def _grid(self, entry):
        graders = [races.pairwise(entry("comparer", concurrency=3), "steady"), "exact"]
        return {
            "models": [*map(entry, self.models)],
            "graders": graders[::-1] if self.may_stop_for else graders,
            "until": {"goal": "best", "confidence": 0.5},
        }

    def _answer(self, row):
        if row["model"] == "steady" or (row["model"] == "close" and row["case"] in self._SOMETIMES):
            return prompt(row["case"])
        return "oh no" if row["model"] == "close" else "no"

    def _examine(self, report, rows, calls):
        return races.examine(report, rows, calls, self.entries(), best="steady", against="steady")


KINDS = (Trial, Steps, Agents, Episodes, Race)
