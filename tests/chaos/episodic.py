"""The simulated cluster with episodes, so that faults fall around every commit of a change to a job's state."""

from decimal import Decimal

from chaos import episodes
from chaos.simulated import Simulation, model, provider

from gridledger.scheduler.planning.read_grid import GridOptions
from gridledger.scheduler.runs.run_and_resume import submit_grid


class Episodic(Simulation):
    models = ("live", "batched")
    behaviours = episodes.behaviours("live") | episodes.behaviours("batched")

    def __init__(self, seed, folder):
        super().__init__(seed, folder)
        self.cases, self.cap = 4, Decimal("0.35" if seed % 3 == 0 else "5")

    def _submit(self):
        def entry(name):
            return model(name, batch=name == "batched", **episodes.settings(episodes.SHOP, model(f"user-of-{name}")))

        grid = {
            "name": "grid",
            "cases": self._cases(),
            "budget": str(self.cap),
            "providers": {"chat": provider("openai"), "claude": provider("anthropic")},
            "models": [*map(entry, self.models)],
            "graders": ["exact", episodes.grader(episodes.SHOP)],
        }
        submit_grid(self.db, grid, GridOptions(), lambda _: None)

    def _examine(self, reports, rows):
        return episodes.examine(rows, self.service.record.calls)
