"""The embedded engine beside the baseline and the peers. Planning, grading and the report are in every figure."""

import statistics
from functools import cache

from environments import Failed
from rig import BARE, CACHED, GRID, INSPECT, LM_EVAL, MAX_TOKENS, OPEN, OURS, RELEASE, check_served, least, median
from table import LIMIT, Row

from support.project import model

AFTER_A_RUN = (
    *(f"plan {GRID}", "resume", "status", "spend", "verify", f"regrade {GRID}", "report"),
    *("report --cases --out report.html", "compare a b"),
    *("export --format jsonl", "export --format bundle --out bundle", "export --out run.zip"),
)
TWO_MODELS = {"a": OPEN // 2, "b": OPEN // 2}


@cache
def cpu_slope(rig, tool):
    """Milliseconds for each further job, which leaves start-up out. Inspect AI is slow, so it gets fewer jobs."""
    few = rig.size(200, OPEN)
    many = few + (rig.size(500, 100) if tool == INSPECT else rig.size(4000, 600))
    extra = [rig.run(tool, many).cpu_seconds - rig.run(tool, few).cpu_seconds for _ in rig.repeats(3)]
    return 1000 * statistics.median(extra) / (many - few)


def startup(rig):
    rounds = [{tool: rig.run(tool, 1) for tool in (OURS, BARE, LM_EVAL, INSPECT)} for _ in rig.repeats(5)]
    seconds = {tool: median([runs[tool] for runs in rounds], "seconds") for tool in rounds[0]}
    yield Row("One case, start to end", "s", seconds.pop(OURS), seconds, {INSPECT: 0.5}, {LM_EVAL: 1})
    with rig.scratch() as folder:
        yield Row("`--help`", "s", _median_seconds(rig, folder, "--help"), must={LIMIT: 0.3})
        rig.run(OURS, 1, folder=folder)
        yield Row("`status`, one job", "s", _median_seconds(rig, folder, "status"), must={LIMIT: 1})


def cpu(rig):
    others = {tool: cpu_slope(rig, tool) for tool in (BARE, LM_EVAL, INSPECT)}
    what = f"CPU for each further job, {OPEN} open"
    yield Row(what, "ms", cpu_slope(rig, OURS), others, {BARE: 5, INSPECT: 1 / 6}, {BARE: 3})


def cpu_of_a_run(rig):
    jobs = rig.size(6000, 300)
    seconds = least(rig.by_turns((OURS, RELEASE), 5, lambda tool: rig.run(tool, jobs)), "cpu_seconds")
    yield Row(f"CPU of a {jobs:,}-job run", "s", seconds.pop(OURS), seconds, {RELEASE: 0.8}, {RELEASE: 0.6})


def bulk(rig):
    """Inspect AI is left out: it alone would take longer than the rest of these rows together."""
    jobs = rig.size(20_000, 500)
    runs = rig.by_turns((OURS, RELEASE, LM_EVAL, CACHED), 3, lambda tool: rig.run(tool, jobs))
    seconds, megabytes = least(runs, "seconds"), least(runs, "megabytes")
    yield Row(f"Wall time, {jobs:,} instant calls", "s", seconds.pop(OURS), seconds, {CACHED: 1}, {LM_EVAL: 1})
    yield Row(f"Peak memory, {jobs:,} jobs", "MB", megabytes.pop(OURS), megabytes, {LM_EVAL: 0.5})


def steps(rig):
    jobs = rig.size(3000, 200)
    judge = model("judge", concurrency=OPEN, max_tokens=MAX_TOKENS)
    kinds = {  # the calls of a job, and its grid
        "plain": (1, {}),
        "judged": (2, {"grader": {"type": "judge", "rubric": "Is it right?", "model": judge}}),
        "three-step": (3, {"tools": ["calculator"], "turns": ["Are you sure?"]}),
    }
    runs = rig.by_turns(kinds, 3, lambda kind: _run_steps(rig, jobs, *kinds[kind]))
    for what, figure in (("CPU", "cpu_seconds"), ("Wall time", "seconds")):
        seconds = least(runs, figure)
        plain = {"plain": seconds.pop("plain")}
        yield from (Row(f"{what}, {jobs:,} {kind} jobs", "s", each, plain) for kind, each in seconds.items())


def _run_steps(rig, jobs, calls, grid):
    tool_call = {"tool_calls": [{"name": "calculator", "arguments": {"expression": "1 + 1"}}]}
    judge, conversations = {"reply": {"text": '{"score": 1}'}}, {"": [tool_call, {"text": "OK"}]}
    with rig.scratch() as folder, rig.simulator({"judge": judge}, conversations=conversations) as simulator:
        used = rig.run_grid(folder, simulator, jobs, {"simulated": OPEN}, **grid)
        rig.check_graded(folder, jobs)
    check_served(OURS, used.seen, calls * jobs)
    return used


def open_500(rig):
    jobs, open_calls, latency = rig.size((2000, 500, 2), (100, 50, 1))
    runs = rig.by_turns((OURS, RELEASE, LM_EVAL), 3, lambda tool: rig.run(tool, jobs, open_calls, latency=latency))
    runs[INSPECT] = [rig.run(INSPECT, jobs, open_calls, latency=latency)]
    seconds = {"ideal": jobs / open_calls * latency} | least(runs, "calling_seconds")
    what = f"{jobs:,} calls of {latency} s, {open_calls:,} open: first request to last reply"
    yield Row(what, "s", seconds.pop(OURS), seconds, {"ideal": 1.08}, {"ideal": 1.03})


def open_5000(rig):
    jobs, open_calls, latency = rig.size((15_000, 5000, 20), (600, 200, 2))
    with rig.scratch() as folder, rig.simulator(latency=latency) as simulator:
        used = rig.run_grid(folder, simulator, jobs, {"simulated": open_calls})
        answered = rig.status(folder)["jobs"]["outcomes"].get("answered", 0)
    if not answered <= used.seen["served"] <= jobs:
        raise Failed(f"The ledger has {answered:,} answers of {jobs:,}, but the simulator saw {used.seen}")
    what = f"{jobs:,} calls of {latency} s, {open_calls:,} open: first request to last reply"
    yield Row(what, "s", used.calling_seconds, {"ideal": jobs / open_calls * latency}, aim={"ideal": 1.2})
    yield Row("The same: most calls open at the provider", "", used.seen["peak_open"])
    yield Row("The same: jobs with no answer", "", jobs - answered, must={LIMIT: 0})
    yield Row("The same: peak memory", "MB", used.megabytes, must={LIMIT: 1000})


def scale(rig):
    """A run of two models at two sizes, and what is done with it afterwards."""
    few, many = rig.size((20_000, 200_000), (400, 1200))
    small, large, before = _run_and_read(rig, few), _run_and_read(rig, many), f"{few:,} jobs"
    for what, used in large.items():
        cpu_before, megabytes_before = {before: small[what].cpu_seconds}, {before: small[what].megabytes}
        yield Row(f"CPU of `{what}`, {many:,} jobs", "s", used.cpu_seconds, cpu_before, {before: 1.2 * many / few})
        yield Row("The same: wall time", "s", used.seconds, {before: small[what].seconds})
        yield Row("The same: peak memory", "MB", used.megabytes, megabytes_before, {before: 1.25})


def _run_and_read(rig, jobs):
    with rig.scratch() as folder, rig.simulator() as simulator:
        used = {"run": rig.run_grid(folder, simulator, jobs // 2, TWO_MODELS)}
        rig.check_graded(folder, jobs // 2)
        used |= {command: rig.command(folder, *command.split()) for command in AFTER_A_RUN}
        used["run --reuse"] = rig.command(folder, "run", GRID, "--name", "again", "--reuse", folder.name)
        check_served(OURS, simulator.summary(), jobs)
    return used


def _median_seconds(rig, folder, *arguments):
    return median([rig.command(folder, *arguments) for _ in rig.repeats(5)], "seconds")
