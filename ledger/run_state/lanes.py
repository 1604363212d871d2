"""A run's lanes: their roles, their models as the plan has them, and their totals."""

from functools import cached_property
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel

from ...config.grid.declared_keys import declared_in_file
from ...config.specs import ModelSpec, axes_suffix, key_variables
from ..lane_groups import Groups, groups_of
from ..plan_format import Plan, axes_of
from ..states import Role
from ..tables import Lane
from .rows import RunRows

S = TypeVar("S", bound=BaseModel)

_specs: dict[str, Any] = {}  # by hash, so never stale
_groups: dict[str, dict[int, Groups]] = {}  # by the plan's hash
_has_until: dict[str, bool] = {}  # likewise


class RunLanes(RunRows):
    def plan(self) -> Plan:
        return orjson.loads(self.blob(self.run.plan))

    def model(self, lane: Lane) -> ModelSpec:
        return self._spec(ModelSpec, lane.spec)

    def model_of(self, sha256: str) -> ModelSpec:
        """As any plan of the run had it."""
        return self._spec(ModelSpec, sha256)

    def models(self) -> list[ModelSpec]:
        return [self.model(lane) for lane in self.lanes.values()]

    def key_variables(self) -> list[str]:
        """Those of its models, and any other that its grid names."""
        plan = self.plan()
        return [*key_variables(self.models()), *declared_in_file(plan["grid_name"], self.blob(plan["grid_sha256"]))]

    def _spec(self, kind: type[S], sha256: str) -> S:
        if not isinstance(_specs.get(sha256), kind):
            _specs[sha256] = kind.model_validate_json(self.blob(sha256))
        return _specs[sha256]

    @property
    def tested(self) -> dict[int, Lane]:
        """The lanes of the models under test. `lanes` has the judges and simulated users too."""
        return {number: lane for number, lane in self.lanes.items() if lane.role == Role.SUBJECT}

    @property
    def judges(self) -> dict[int, Lane]:
        return {number: lane for number, lane in self.lanes.items() if lane.role == Role.JUDGE}

    @property
    def users(self) -> dict[int, Lane]:
        return {number: lane for number, lane in self.lanes.items() if lane.role == Role.USER}

    def user_of(self, lane: Lane) -> Lane | None:
        return self.lanes[lane.user_lane] if lane.user_lane else None

    @cached_property
    def agents(self) -> list[Lane]:
        """The lanes whose jobs are an agent's."""
        return [lane for lane in self.tested.values() if self.model(lane).agent]

    def also_lanes(self, lane: Lane) -> dict[str, Lane]:
        """By the name that the lane's agent asks for."""
        if not (agent := self.model(lane).agent) or not agent.also:
            return {}
        by_name = {each.name: each for each in self.lanes.values() if each.role == Role.AGENT}
        return {name: by_name[spec.name] for name, spec in agent.also.items()}

    @cached_property
    def has_steps(self) -> bool:
        return any(lane.role != Role.SUBJECT or self.model(lane).max_steps > 1 for lane in self.lanes.values())

    @property
    def has_until(self) -> bool:
        if self.run.plan not in _has_until:
            _has_until[self.run.plan] = "until" in self.plan()
        return _has_until[self.run.plan]

    @cached_property
    def axes(self) -> dict[int, dict[str, Any]]:
        """Of each model under test, by its lane."""
        return {model["number"]: axes_of(model) for model in self.plan()["models"]}

    def entry_name(self, lane: Lane) -> str:
        """The name that it shares with the other combinations of its `models` entry."""
        return lane.name.removesuffix(axes_suffix(self.axes.get(lane.number, {})))

    def groups(self, lane: Lane) -> Groups:
        if self.run.plan not in _groups:
            models = {number: (self.entry_name(each), self.model(each)) for number, each in self.lanes.items()}
            _groups[self.run.plan] = groups_of(models)
        return _groups[self.run.plan][lane.number]

    def slots_taken(self, lane: Lane) -> int:
        """An agent's program fills a worker's slot, and its calls fill none."""
        return lane.in_flight if self.model(lane).is_proxied else lane.open

    def open_calls(self) -> int:
        """With the agents that are running, which may be between two calls."""
        return sum(lane.open for lane in self.lanes.values()) + self.running_agents()

    def running_agents(self) -> int:
        return sum(lane.in_flight for lane in self.agents)

    def live_calls(self) -> int:
        """The open calls that some process must stay for."""
        return sum(lane.open - lane.batched for lane in self.lanes.values()) + self.running_agents()

    def answers_to_grade(self) -> int:
        return sum(lane.to_grade for lane in self.lanes.values())
