"""Rate limits that gridledger is not told about, and models that share a grid. Every time is the simulator's."""

import math
import statistics

from rig import OURS, RELEASE, check_served
from table import LIMIT, Row

LATENCY = 0.2
CONCURRENCY = 100
PER_SECOND = BURST = 20
BUCKET = {"per_second": PER_SECOND, "burst": BURST, "retry_after": 1}


def bucket(rig):
    yield from _bucket(rig, "`Retry-After: 1`", BUCKET, {"ideal": 1.15}, {LIMIT: 160})


def bucket_no_hint(rig):
    yield from _bucket(rig, "no hint", BUCKET | {"hint": "none"})


def window(rig):
    jobs, per_window, seconds = rig.size((400, 100, 20), (100, 50, 3))
    ideal = (math.ceil(jobs / per_window) - 1) * seconds
    what = f"an untold window of {per_window} in {seconds} s, with the true wait as its hint"
    limit = {"per_window": per_window, "window": seconds}
    yield from _limited(rig, what, jobs, limit, ideal, {"ideal": 1.1}, tools=(OURS, RELEASE))


def neighbours(rig):
    jobs, open_calls = rig.size(400, 80), 20
    ideal = jobs / open_calls * LATENCY
    alone = statistics.median(_fast_model(rig, jobs, open_calls, None)[0] for _ in rig.repeats(3))
    yield Row(f"A fast model alone: {jobs} calls of {LATENCY} s, {open_calls} open", "s", alone, {"ideal": ideal})
    for kind, behaviour in {"throttled": {"latency": LATENCY, "rate_limit": BUCKET}, "slow": {"latency": 3}}.items():
        runs = [_fast_model(rig, jobs, open_calls, behaviour) for _ in rig.repeats(3)]
        seconds, refused = map(statistics.median, zip(*runs, strict=True))
        yield Row(f"The same beside a {kind} model", "s", seconds, {"ideal": ideal, "alone": alone}, {"alone": 1.1})
        yield Row("The same: 429s, both models", "", refused)


def _bucket(rig, hint, limit, *targets):
    jobs = rig.size(400, 80)
    what = f"an untold bucket of {PER_SECOND} a second, {hint}"
    return _limited(rig, what, jobs, limit, (jobs - BURST) / PER_SECOND, *targets)


def _limited(rig, what, jobs, limit, ideal, must_time=None, must_429s=None, tools=(OURS,)):
    models = {"limited": (CONCURRENCY, {"latency": LATENCY, "rate_limit": limit})}
    calls = {tool: _calls(rig, jobs, models, tool) for tool in tools}
    seconds = {tool: own[-1]["arrived"] - own[0]["arrived"] for tool, own in calls.items()} | {"ideal": ideal}
    what = f"{jobs} calls of {LATENCY} s, {CONCURRENCY} open, {what}: first request to last"
    yield Row(what, "s", seconds.pop(OURS), seconds, must_time or {})
    yield Row("The same: 429s", "", _refused(calls[OURS]), must=must_429s or {})


def _fast_model(rig, jobs, open_calls, neighbour):
    """Timed from the grid's first request, with the neighbour listed first, so that a late start counts."""
    models = {"neighbour": (CONCURRENCY, neighbour)} if neighbour else {}
    calls = _calls(rig, jobs, models | {"fast": (open_calls, {"latency": LATENCY})})
    return max(call["finished"] for call in calls if call["model"] == "fast") - calls[0]["arrived"], _refused(calls)


def _calls(rig, jobs, models, tool=OURS):
    """The simulator's record of a grid of these models, each with its concurrency and its behaviour."""
    behaviours = {name: behaviour for name, (_, behaviour) in models.items()}
    with rig.scratch() as folder, rig.simulator(behaviours) as simulator:
        used = rig.run_grid(folder, simulator, jobs, {name: most for name, (most, _) in models.items()}, tool=tool)
        rig.check_graded(folder, jobs)
        check_served(OURS, used.seen, jobs * len(models))
        return simulator.record()


def _refused(calls):
    return sum(call["status"] == 429 for call in calls)
