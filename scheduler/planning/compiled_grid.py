"""A grid that has been checked whole, with its cases rendered into a temporary file. It has not met a ledger yet."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Self

from ...common import exact_json
from ...common.errors import Problems, error_at, kind_of, quoted
from ...config.case import STATE_ROLE, Case, Message, images_in, setting
from ...config.cases.images import Image
from ...config.cases.reader import GridCase
from ...config.grid.effects import Ignored
from ...config.grid.grader_entries import GridGrader
from ...config.grid.loaded import Grid
from ...config.grid.prompts import with_variables
from ...config.providers.image_limits import check_images, image_ceiling
from ...config.specs import JUDGED, GraderSpec, ModelSpec
from ...grading.check_graders import View, joined, prepare
from ...grading.grader_process import GraderProcess
from ...grading.registry import is_ours
from ...ledger.chain import digest
from ...ledger.plan_format import PlannedCase
from ...worker.providers.request_body import check_prompt
from ...worker.tools.runner import ToolLoadError, ToolRunner
from .case_pages import Page, PageFile
from .compiled_lanes import CompiledLanes, CompiledModel, FrozenModels
from .earlier_run import EarlierRun
from .graders import ClassLikeKeys, check_rivals, with_judges_numbered, with_shown

_AN_ANSWER = "(the answer)"


class CompiledGrid(CompiledLanes):
    def __init__(
        self,
        grid: Grid,
        env: Mapping[str, str],
        frozen: FrozenModels | None,
        earlier: EarlierRun | None = None,
        *,
        asks: bool = True,
    ) -> None:
        """Raises one InputError with all that is wrong. Without `asks` it has no models.

        It has judges unless `frozen` is None.
        """
        earlier, problems = earlier or EarlierRun(), Problems()
        grid = grid.without_range_index() if earlier.is_lenient else grid
        super().__init__(grid, env, frozen or {}, earlier, problems)
        if asks:
            self._refuse_ignored()
            self._add_models()
        graders = with_judges_numbered(grid.graders)
        for grader in graders if frozen is not None else ():
            for leaf in grader.leaves:
                self._add_judge(grader.spec.name, leaf)
        shown = partial(with_shown, grid, earlier, is_priced=frozen is not None)
        graders = [each.with_leaves(shown) for each in graders]
        check_rivals(graders, [each.spec for each in grid.models] if asks else earlier.tested or None, problems)
        self.views = _check_views(grid, graders, env, problems)
        self._judged = [view for view in self.views if not view.spec.types.isdisjoint(JUDGED)]
        for name, spec in ((each.spec.name, leaf.spec) for each in graders for leaf in each.leaves):
            if spec.shown and earlier.has_images and name in self.judges_of:  # `regrade`'s grid need not show them
                self._check_images(self.judges[self.judges_of[name][spec.judge]], [])
        self._keys = ClassLikeKeys(graders)
        self.judge_prompts: dict[str, tuple[str, list[Message]]] = {}  # by view: a case's id, and the prompt for it
        self.cases = 0
        self.first_case: tuple[str, list[list[Message]]] = ("", [])
        self._dataset = hashlib.sha256()
        self._file = PageFile()
        self._first_states: dict[int, str] = {}  # the first case's, by its index in `_starts`
        try:
            with closing(ToolRunner(env, grid.key_variables())) as self._runner:
                self._stage_cases()
            problems.raise_if_any()
            self._keys.tell(grid.notes)
        except BaseException:
            self._file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    @property
    def dataset_sha256(self) -> str:
        return self._dataset.hexdigest()

    def pilot(self, limit: int | None) -> int | None:
        """How many cases `limit` leaves, or None for all."""
        return limit if limit is not None and limit < self.cases else None

    def primary_view(self) -> tuple[GraderSpec, list[ModelSpec]]:
        """With its judges."""
        spec = self.views[0].spec
        return spec, [self.judges[index].spec for index in self.judges_of.get(spec.name, ())]

    def views_of(self, judge: int) -> list[View]:
        return [view for view in self.views if judge in self.judges_of.get(view.spec.name, ())]

    def graders_of(self, judge: int, view: View, case: Case) -> list[View]:
        """Those in that view which may call this judge about the case."""
        return [each for each in view.judged(case).values() if self.judges_of[view.spec.name][each.spec.judge] == judge]

    def planned_cases(
        self, pilot: list[int] | None = None, *, with_blobs: bool = True
    ) -> Iterator[tuple[Page, PlannedCase]]:
        """Those at these indexes, or all, each with its page."""
        cases = ((page, case) for page in self.pages(with_blobs=with_blobs) for case in page.cases)
        wanted = range(self.cases) if pilot is None else set(pilot)
        return (each for index, each in enumerate(cases) if index in wanted)

    def stored_cases(self, pilot: list[int] | None = None) -> Iterator[bytes]:
        return (page.blobs[case["case_sha256"]] for page, case in self.planned_cases(pilot))

    def ids(self) -> Iterator[str]:
        return (case["id"] for _, case in self.planned_cases(with_blobs=False))

    def pages(self, *, with_blobs: bool = True) -> Iterator[Page]:
        return self._file.pages(with_blobs=with_blobs)

    def _refuse_ignored(self) -> None:
        """A run that began with such a setting goes on with it, while its grid is the same or cannot lose it."""
        earlier = self._earlier
        leaves = (leaf for grader in self.grid.graders for leaf in grader.leaves)
        for each in (*self.grid.ignored, *(each for leaf in leaves for each in _ignored_thinking(leaf))):
            is_frozen = each.frozen_in and each.frozen_in <= earlier.models.keys()
            if not (earlier.is_lenient and (earlier.grid_sha256 == digest(self.grid.source) or is_frozen)):
                self._problems.add(each.place, each.message)

    def _stage_cases(self) -> None:
        page = Page()
        with self._problems.collecting():
            for case in self.grid.cases():
                self._stage_case(case, page)
                if page.is_full:
                    self._file.add(page)
                    page = Page()
        if page.cases:
            self._file.add(page)

    def _stage_case(self, read: GridCase, page: Page) -> None:
        case = read.case
        prompts = [read.prompts[index] for index, _ in self._prompt_keys]
        found = [view.check_case(case) for view in self.views]
        self._keys.add(case)
        for view in self._judged if not any(found) else ():
            for within, part in view.judged(case).items():
                found += self._check_judged(view.spec.name, within, part, read, prompts)
        for key, (shared, own, agent) in self._variables.items():
            prompt = with_variables(read.prompts[key[0]], shared | own, apart=agent is not None)
            prompts[self._prompt_keys.index(key)] = prompt
            for name in () if agent else own.keys() & case.fields.keys():
                found.append(f"{quoted(name)} is one of its fields, and also in a function's `vars`. Rename one")
        for index, (prompt, _, _) in enumerate(self._starts):
            prompts.append([*prompts[prompt], setting(STATE_ROLE, self._first_state(index, read, page))])
        for model in self.models:
            if model.prompt is not None:
                found.append(check_prompt(model.spec, prompts[model.prompt]))
                if read.images and (parts := images_in(prompts[model.prompt])):
                    found.append(self._check_images(model, [read.images[part["sha256"]] for part in parts]))
        for problem in dict.fromkeys(filter(None, found)) if any(found) else ():
            self._problems.add(read.place, f"case {case.id!r}: {problem}", kind_of(problem))
        if not self.cases:
            self.first_case = case.id, prompts
        self.cases += 1
        case_sha256 = page.put(case.to_bytes(read.images))
        self._dataset.update(case_sha256.encode() + b"\n")
        page.cases.append(
            {
                "id": case.id,
                "case_sha256": case_sha256,
                "expected_sha256": page.put(exact_json.dump_bytes(case.expected)),
                "prompts": [page.put_prompt(prompt, read.images) for prompt in prompts],
            }
        )

    def _first_state(self, index: int, read: GridCase, page: Page) -> dict[str, str]:
        """Stores what a job's tools begin with, and gives its hashes. Every model and repeat begins alike."""
        _, start, place = self._starts[index]
        fields = {name: value for name, value in read.case.fields.items() if name not in read.answer_fields}
        case, state = Case(read.case.id, None, fields).to_bytes(), b"{}"
        if start:
            try:
                state = self._runner.first_state(start, case)
                if not self.cases and self._runner.first_state(start, case) != state:
                    fix = "Use no clock, and seed any randomness, as with random.Random(case.id)"
                    raise ToolLoadError(f"it gives another state each time, so no run could be continued. {fix}")
            except ToolLoadError as error:
                raise error_at(place, f"case {read.case.id!r}: the `state` {start.function} failed: {error}.") from None
        named = {"case": page.put(case), "start": digest(state)}
        if (first := self._first_states.get(index)) is None:
            self._first_states[index] = page.put(state)
        elif named["start"] not in self._first_states.values():  # so that no two rest on each other
            page.bases[page.put(state)] = first
        return named

    def _check_judged(
        self, name: str, within: str, part: View, read: GridCase, prompts: list[list[Message]]
    ) -> list[str | None]:
        """Why its judge cannot be shown what the models were asked."""
        case, spec = read.case, part.spec
        every = [*prompts, []] if self.grid.shown.imported else prompts
        found = [part.check_shown(case, each) for each in every]
        if name + within not in self.judge_prompts and every and not any(found):
            self.judge_prompts[name + within] = case.id, part.judge_prompt(case, every[0], _AN_ANSWER)
        for parts in filter(None, map(images_in, prompts)) if read.images else ():
            if spec.shown and name in self.judges_of:
                images = [read.images[part["sha256"]] for part in parts]
                found.append(self._check_images(self.judges[self.judges_of[name][spec.judge]], images))
            elif not spec.shown and not self._earlier.has_images:
                found.append(f"in this run the judge of {name} is shown no image. Start a new run with --fork")
        return found

    def _check_images(self, model: CompiledModel, images: list[Image]) -> str | None:
        """A model gets its ceiling only once it is shown an image, so that no other grid's plan changes."""
        spec = model.spec
        if spec.is_own_system or spec.agent:
            return f"{spec.name} is your own system, which is sent no image. Give it the path, in a field"
        if spec.image_tokens is None:
            if (ceiling := image_ceiling(spec)) is None:
                why = f"it is not known what an image can cost {spec.name}"
                fix = "Add `image_tokens: N` to its entry: the most input tokens that one image is billed as."
                self._problems.add(model.place, f"{why}, so its calls cannot be kept within the budget. {fix}")
            model.spec = spec.model_copy(update={"image_tokens": ceiling or 1})
        return check_images(spec, images) if images else None


def _ignored_thinking(grader: GridGrader) -> Iterator[Ignored]:
    spec = grader.spec
    if "thinking" in spec.model_fields_set and spec.extract is None and not is_ours(spec.type):
        why = "without `extract`, your own grader gets `answer.text` whole, and `answer.final` beside it"
        yield Ignored(grader.key_places.get("thinking", grader.place), f"`thinking` has no effect: {why}. Remove it.")


def _check_views(grid: Grid, graders: list[GridGrader], env: Mapping[str, str], problems: Problems) -> list[View]:
    new_process = partial(GraderProcess, env, grid.key_variables())
    views = []
    for name in dict.fromkeys(grader.spec.name for grader in graders):
        entries, parts = [grader for grader in graders if grader.spec.name == name], []
        for grader in entries:
            with problems.collecting():
                parts.append(prepare(grader, grid.folder, new_process))
        if len(parts) == len(entries):
            with problems.collecting():
                views.append(joined(parts, entries[-1].place))
    return views
