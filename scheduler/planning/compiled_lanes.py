"""All that a grid calls, checked and priced: its models, those under `also`, its simulated users and its judges."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from ...common.errors import Problems, note
from ...config.cases.imported_answers import AnswerFile, read_answers
from ...config.grid.grader_entries import GridGrader
from ...config.grid.loaded import Grid, GridModel
from ...config.providers.model_quirks import with_thinking
from ...config.providers.structured_verdicts import takes_verdict_schema
from ...config.specs import JUDGE_PREFIX, USER_PREFIX, ModelSpec, ToolSpec
from ...worker.providers.request_body import check_model
from ...worker.tools.runner import ToolRunner
from .agents import why_no_call_fits
from .earlier_run import EarlierRun
from .pricing import Priced, filled_in, why_unusable
from .user_code import prepared, with_declarations

FrozenModels = Mapping[str, Priced]  # those of the run that the grid would continue, by name


@dataclass
class CompiledModel:
    spec: ModelSpec
    place: str
    prompt: int | None  # which of a page's prompts it is sent
    answers: AnswerFile | None
    reserve_base_pico: int = 0
    reserve_per_byte_pico: int = 0
    reserve_extra_pico: int = 0
    user: int | None = None  # which of the grid's simulated users it has

    @property
    def priced(self) -> Priced:
        return Priced(self.spec, (self.reserve_base_pico, self.reserve_per_byte_pico))


class CompiledLanes:
    def __init__(
        self, grid: Grid, env: Mapping[str, str], frozen: FrozenModels, earlier: EarlierRun, problems: Problems
    ) -> None:
        self.grid, self._env, self._frozen, self._earlier, self._problems = grid, env, frozen, earlier, problems
        self.models: list[CompiledModel] = []
        self.also: list[CompiledModel] = []
        self.users: list[CompiledModel] = []
        self.judges: list[CompiledModel] = []
        self.judges_of: dict[str, list[int]] = {}  # by view: which of them, as its graders number them
        called = {self._prompt_key(entry): entry for entry in grid.models if entry.answers is None}
        self._prompt_keys = sorted(called)
        self._variables = {key: (*grid.variables_for(each), each.spec.agent) for key, each in called.items() if key[1]}
        self._starts: list[tuple[int, ToolSpec | None, str]] = []  # a further prompt each: one of those, with a state

    @property
    def lanes(self) -> list[CompiledModel]:
        return [*self.models, *self.judges, *self.users]

    def user_of(self, model: CompiledModel) -> ModelSpec | None:
        return None if model.user is None else self.users[model.user].spec

    def also_of(self, model: CompiledModel) -> list[CompiledModel]:
        return [each for each in self.also if each.spec.name in {other.name for other in model.spec.with_also[1:]}]

    def _add_models(self) -> None:
        problems = self._problems
        with closing(ToolRunner(self._env, self.grid.key_variables())) as runner:
            self.models = [self._model(entry, runner) for entry in self.grid.models]
        tools = [tool for model in self.models for tool in model.spec.tools]
        if self._starts and not problems.count and not any(tool.takes_job for tool in tools):
            fix = "Give those that use it a parameter `job: gridledger.Job`, with that type hint."
            problems.add(self._starts[0][2], f"no tool can reach the `state`. {fix}")
        self._add_also()
        for entry, model in zip(self.grid.models, self.models, strict=True):
            is_as_run = (old := self._earlier.models.get(model.spec.name)) and old.agent == model.spec.agent
            if not is_as_run and (why := why_no_call_fits(model.spec, (each.spec for each in self.also_of(model)))):
                problems.add(model.place, why)
            if entry.user:
                asked = _asked(entry.user)
                served = [each.spec for each in self.grid.models if each.user and _asked(each.user) == asked]
                user = entry.user.model_copy(update={"retired": all(each.retired for each in served)})
                model.user = self._shared(self.users, USER_PREFIX, user, served, entry.place)

    def _gets_vars(self, entry: GridModel) -> bool:
        old = self._earlier.models.get(entry.spec.name)
        if entry.spec.agent:
            return True
        return entry.spec.code is not None and (old is None or old.code is None or old.gets_vars)

    def _prompt_key(self, entry: GridModel) -> tuple[int, bool]:
        """Which of a case's prompts, and whether variables are added to it."""
        has_vars = any(self.grid.variables_for(entry))
        if has_vars and not self._gets_vars(entry):
            fix = "To give it them, start a new run with --fork."
            note(self.grid.notes, f"{entry.place}: this run's function began with no `vars` in `case.fields`. {fix}")
        return entry.prompt_index, has_vars and self._gets_vars(entry)

    def _model(self, entry: GridModel, runner: ToolRunner) -> CompiledModel:
        spec, grid, problems = entry.spec, self.grid, self._problems
        if entry.answers is not None or spec.provider is None:
            as_json = self._earlier.is_lenient and spec.name in self._earlier.models
            answers = entry.answers and replace(entry.answers, as_json=as_json)
            with problems.collecting():
                for _ in read_answers(answers, grid.notes, grid.keys) if answers else ():
                    pass
            return CompiledModel(spec, entry.place, None, answers)
        old = self._frozen.get(spec.name)
        with problems.collecting():
            spec = prepared(entry, self._env, old and old.spec, grid.key_variables())
            spec = with_declarations(spec, old and old.spec, grid.folder, entry.place, runner)
        spec = spec.model_copy(update={"gets_vars": self._gets_vars(entry) and not spec.agent})
        prompt = self._prompt_keys.index(self._prompt_key(entry))
        if spec.has_state and not (spec.state and spec.state.code_sha256 is None):  # else it did not load
            if not (found := [n for n, each in enumerate(self._starts) if each[:2] == (prompt, spec.state)]):
                self._starts.append((prompt, spec.state, entry.place))
            prompt = len(self._prompt_keys) + (found[0] if found else len(self._starts) - 1)
        return self._checked(spec, old, entry.place, prompt)

    def _add_also(self) -> None:
        """Agents that name the same model under `also` share its lane, and so its limits."""
        found: dict[str, ModelSpec] = {}
        for model in self.models:
            for spec in model.spec.with_also[1:]:
                if spec.name not in found:
                    self.also.append(self._checked(spec, self._frozen.get(spec.name), model.place))
                if found.setdefault(spec.name, spec) != spec:
                    message = f"two models under `also` are called {spec.name}. Give one a `name`."
                    self._problems.add(model.place, message)

    def _add_judge(self, view: str, grader: GridGrader) -> None:
        if grader.judge:
            served, place = [model.spec for model in self.grid.models], grader.key_places.get("model", grader.place)
            index = self._shared(self.judges, JUDGE_PREFIX, grader.judge, served, place)
            if len(own := self.judges_of.setdefault(view, [])) == grader.spec.judge:
                own.append(index)

    def _shared(
        self, lanes: list[CompiledModel], prefix: str, spec: ModelSpec, served: list[ModelSpec], place: str
    ) -> int:
        """Judges or users that are called in the same way share a lane, and so its limits and its replies.

        Returns which of the `lanes` that is. One is added if need be.
        """
        asked, known = _asked(spec), (each for name, each in self._frozen.items() if name.startswith(prefix))
        old = next((each for each in known if each.spec.request_settings() == asked), None)
        settings: dict[str, Any] = {"name": prefix + spec.name}
        if "concurrency" not in spec.model_fields_set:  # so that it keeps up with the models
            settings["concurrency"] = sum(each.concurrency for each in served)
        if prefix == JUDGE_PREFIX:
            settings["structured_verdict"] = old.spec.structured_verdict if old else takes_verdict_schema(spec)
        new = self._checked(spec.model_copy(update=settings), old, place)
        same = next((each for each in lanes if each.spec.request_settings() == asked), new)
        if same is new:
            lanes.append(new)
        elif same.spec.model_copy(update={"name": new.spec.name}) != new.spec:
            role = prefix.removesuffix(":")
            self._problems.add(
                place, f"this is the {role} at {same.place} too, so give both the same price and limits."
            )
        return lanes.index(same)

    def _checked(self, spec: ModelSpec, frozen: Priced | None, place: str, prompt: int | None = None) -> CompiledModel:
        priced = filled_in(spec, frozen, self._env)
        for problem in check_model(priced.spec):
            self._problems.add(place, f"{spec.name}: {problem}", problem)
        if why := why_unusable(priced):
            if place == "--model" and priced.spec.price is None:
                flag = "--set 'models.0.price={input: 0.10, output: 0.40}'"
                why += f" On the command line, add `{flag}` for the first model."
            self._problems.add(place, why, why.replace(spec.name, ""))
        return CompiledModel(priced.spec, place, prompt, None, *priced.terms)


def _asked(spec: ModelSpec) -> dict[str, Any]:
    return with_thinking(spec).request_settings()
