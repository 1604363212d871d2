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
        self,
        grid: Grid,
        env: Mapping[str, str],
        frozen: FrozenModels,
        earlier: EarlierRun,
        problems: Problems,
        *,
        asks: bool,
    ) -> None:
        self._grid, self._earlier = grid, earlier
        called = {self._prompt_key(entry): entry for entry in grid.models if entry.answers is None}
        self.prompt_keys = sorted(called)
        self.variables = {key: grid.variables_for(entry) for key, entry in called.items() if key[1]}
        self.for_agents = {key for key, entry in called.items() if entry.spec.agent}
        self.starts: list[tuple[int, ToolSpec | None, str]] = []  # a further prompt each: one of those, with a state
        with closing(ToolRunner(env, grid.key_variables())) as runner:
            self.models = [self._check_model(entry, env, frozen, runner, problems) for entry in grid.models if asks]
            self._check_states(problems)
        self.also = self._check_also(env, frozen, problems)
        for model in self.models:
            is_as_run = (old := earlier.models.get(model.spec.name)) and old.agent == model.spec.agent
            if not is_as_run and (why := why_no_call_fits(model.spec, (each.spec for each in self.also_of(model)))):
                problems.add(model.place, why)
        self.users: list[CompiledModel] = []
        for entry, model in zip(grid.models, self.models, strict=False):
            self._check_user(entry, model, env, frozen, problems)
        self.judges: list[CompiledModel] = []
        self.judges_of: dict[str, list[int]] = {}  # by view: which of them, as its graders number them

    def also_of(self, model: CompiledModel) -> list[CompiledModel]:
        return [each for each in self.also if each.spec.name in {other.name for other in model.spec.with_also[1:]}]

    def _gets_vars(self, entry: GridModel) -> bool:
        old = self._earlier.models.get(entry.spec.name)
        if entry.spec.agent:
            return True
        return entry.spec.code is not None and (old is None or old.code is None or old.gets_vars)

    def _prompt_key(self, entry: GridModel) -> tuple[int, bool]:
        """Which of a case's prompts, and whether variables are added to it."""
        has_vars = any(self._grid.variables_for(entry))
        if has_vars and not self._gets_vars(entry):
            fix = "To give it them, start a new run with --fork."
            note(self._grid.notes, f"{entry.place}: this run's function began with no `vars` in `case.fields`. {fix}")
        return entry.prompt_index, has_vars and self._gets_vars(entry)

    def _check_model(
        self, entry: GridModel, env: Mapping[str, str], frozen: FrozenModels, runner: ToolRunner, problems: Problems
    ) -> CompiledModel:
        spec = entry.spec
        if entry.answers is not None or spec.provider is None:
            as_json = self._earlier.is_lenient and spec.name in self._earlier.models
            answers = entry.answers and replace(entry.answers, as_json=as_json)
            with problems.collecting():
                for _ in read_answers(answers, self._grid.notes, self._grid.keys) if answers else ():
                    pass
            return CompiledModel(spec, entry.place, None, answers)
        old = frozen.get(spec.name)
        with problems.collecting():
            spec = prepared(entry, env, old and old.spec, self._grid.key_variables())
            spec = with_declarations(spec, old and old.spec, self._grid.folder, entry.place, runner)
        spec = spec.model_copy(update={"gets_vars": self._gets_vars(entry) and not spec.agent})
        prompt = self.prompt_keys.index(self._prompt_key(entry))
        if spec.has_state and not (spec.state and spec.state.code_sha256 is None):  # else it did not load
            if not (found := [n for n, each in enumerate(self.starts) if each[:2] == (prompt, spec.state)]):
                self.starts.append((prompt, spec.state, entry.place))
            prompt = len(self.prompt_keys) + (found[0] if found else len(self.starts) - 1)
        return _checked(filled_in(spec, old, env), entry.place, prompt, problems)

    def _check_also(self, env: Mapping[str, str], frozen: FrozenModels, problems: Problems) -> list[CompiledModel]:
        """Agents that name the same model under `also` share its lane, and so its limits."""
        found: dict[str, tuple[ModelSpec, CompiledModel]] = {}
        for model in self.models:
            for spec in model.spec.with_also[1:]:
                if spec.name not in found:
                    priced = filled_in(spec, frozen.get(spec.name), env)
                    found[spec.name] = spec, _checked(priced, model.place, None, problems)
                elif found[spec.name][0] != spec:
                    problems.add(model.place, f"two models under `also` are called {spec.name}. Give one a `name`.")
        return [model for _, model in found.values()]

    def _check_states(self, problems: Problems) -> None:
        tools = [tool for model in self.models for tool in model.spec.tools]
        if self.starts and not problems.count and not any(tool.takes_job for tool in tools):
            fix = "Give those that use it a parameter `job: gridledger.Job`, with that type hint."
            problems.add(self.starts[0][2], f"no tool can reach the `state`. {fix}")

    def _check_user(
        self, entry: GridModel, model: CompiledModel, env: Mapping[str, str], frozen: FrozenModels, problems: Problems
    ) -> None:
        """Models whose simulated users are called in the same way share one, and so its limits."""
        if entry.user is None:
            return
        asked = with_thinking(entry.user).request_settings()
        served = [
            each.spec
            for each in self._grid.models
            if each.user and with_thinking(each.user).request_settings() == asked
        ]
        settings: dict[str, Any] = {
            "name": USER_PREFIX + entry.user.name,
            "retired": all(each.retired for each in served),
        }
        if "concurrency" not in entry.user.model_fields_set:  # so that it keeps up with the models
            settings["concurrency"] = sum(each.concurrency for each in served)
        old = _frozen_alike(frozen, USER_PREFIX, asked)
        user = _checked(filled_in(entry.user.model_copy(update=settings), old, env), entry.place, None, problems)
        model.user = _share(self.users, user, asked, "user", problems)

    def add_judge(
        self, view: str, grader: GridGrader, env: Mapping[str, str], frozen: FrozenModels, problems: Problems
    ) -> None:
        """Views whose judges are called in the same way share one, and so its limits and its replies."""
        if (spec := grader.judge) is None:
            return
        settings: dict[str, Any] = {"name": f"{JUDGE_PREFIX}{spec.name}"}
        if "concurrency" not in spec.model_fields_set:  # so that it keeps up with the models
            settings["concurrency"] = sum(model.spec.concurrency for model in self._grid.models)
        spec, asked = spec.model_copy(update=settings), with_thinking(spec).request_settings()
        old = _frozen_alike(frozen, JUDGE_PREFIX, asked)
        is_structured = old.spec.structured_verdict if old else takes_verdict_schema(spec)
        spec = spec.model_copy(update={"structured_verdict": is_structured})
        judge = _checked(filled_in(spec, old, env), grader.key_places.get("model", grader.place), None, problems)
        index = _share(self.judges, judge, asked, "judge", problems)
        if len(own := self.judges_of.setdefault(view, [])) == grader.spec.judge:
            own.append(index)


def _frozen_alike(frozen: FrozenModels, prefix: str, asked: object) -> Priced | None:
    known = (each for name, each in frozen.items() if name.startswith(prefix))
    return next((each for each in known if each.spec.request_settings() == asked), None)


def _share(lanes: list[CompiledModel], new: CompiledModel, asked: object, role: str, problems: Problems) -> int:
    """Which of the lanes is called in this way. `new` is added if none is."""
    same = next((each for each in lanes if each.spec.request_settings() == asked), new)
    if same is new:
        lanes.append(new)
    elif same.spec.model_copy(update={"name": new.spec.name}) != new.spec:
        problems.add(new.place, f"this is the {role} at {same.place} too, so give both the same price and limits.")
    return lanes.index(same)


def _checked(priced: Priced, place: str, prompt: int | None, problems: Problems) -> CompiledModel:
    for problem in check_model(priced.spec):
        problems.add(place, f"{priced.spec.name}: {problem}", problem)
    if why := why_unusable(priced):
        if place == "--model" and priced.spec.price is None:
            why += " On the command line, add `--set 'models.0.price={input: 0.10, output: 0.40}'` for the first model."
        problems.add(place, why, why.replace(priced.spec.name, ""))
    return CompiledModel(priced.spec, place, prompt, None, *priced.terms)
