"""What planning decides and checks of graders beside one another, the models, the cases and the earlier run."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ...common import exact_json
from ...common.errors import Problems, listing, note, quoted, suggestion
from ...config.case import Case
from ...config.grid.grader_entries import GridGrader
from ...config.grid.loaded import Grid
from ...config.providers.model_quirks import with_thinking
from ...config.specs import GraderSpec, ModelSpec, Shown
from .earlier_run import EarlierRun

_MOST_CLASSES, _MOST_WORDS = 30, 3


def with_judges_numbered(graders: Sequence[GridGrader]) -> list[GridGrader]:
    """Within each view, in the order in which they first appear."""
    judges: dict[str, list[Any]] = {}
    return [each.with_leaves(partial(_numbered, judges.setdefault(each.spec.name, []))) for each in graders]


def _numbered(known: list[Any], leaf: GridGrader) -> GridGrader:
    if leaf.judge is None:
        return leaf
    if (asked := with_thinking(leaf.judge).request_settings()) not in known:
        known.append(asked)
    return leaf.with_spec(judge=known.index(asked))


def with_shown(grid: Grid, earlier: EarlierRun, grader: GridGrader, *, is_priced: bool) -> GridGrader:
    """A judge that the run has had with this rubric is sent the same prompts, so that none is paid for twice."""
    if grader.judge is None:
        return grader
    shown = grid.shown
    old = _same_entry(grader, earlier.judged, is_priced=is_priced)
    followed = old or _same_entry(grader, earlier.judged_in_reused, is_priced=is_priced)
    ran_tools = any(model.runs_tools for model in earlier.models.values()) if old else earlier.reused_ran_tools
    runs_tools = any(model.spec.runs_tools for model in grid.models)
    sees_calls = followed is None or followed.sees_calls or (runs_tools and not ran_tools)
    if runs_tools and not sees_calls:
        fix = "To show them, add `show_tools: true` or `show_tools: false`, which pays for new verdicts."
        note(grid.notes, f"{grader.place}: this judge's verdicts were given without the tool calls. {fix}")
    grader = grader.with_spec(rubric_first=followed.rubric_first if followed else True, sees_calls=sees_calls)
    has_functions = any(model.code for model in earlier.models.values())
    has_imports = any(model.provider is None for model in earlier.models.values())
    sees_otherwise = has_imports or earlier.has_images or has_functions
    is_gaining = shown.imported or any(model.spec.code or model.spec.agent for model in grid.models)
    if old and old.shown is None and (sees_otherwise or not is_gaining):
        if sees_otherwise:
            what = "is shown all of a case's fields with an imported answer or a function's, and no image"
            fix = "To judge by the prompt, as new runs do, start one with --fork."
            note(grid.notes, f"{grader.place}: in this run the judge {what}. {fix}")
        return grader
    if has_imports and not shown.imported:  # `regrade`'s grid need not list them
        shown = (old and old.shown) or Shown(imported=True)
    return grader.with_spec(shown=shown)


def _same_entry(
    grader: GridGrader, judged: list[tuple[GraderSpec, ModelSpec]], *, is_priced: bool
) -> GraderSpec | None:
    """The latest with this rubric and this judge. Where no judge will be called, another judge's will do."""
    assert grader.judge is not None
    asked = [grader.judge.request_settings(), with_thinking(grader.judge).request_settings()]
    alike = [(spec, judge) for spec, judge in judged if spec.options == grader.spec.options]
    same = (spec for spec, judge in alike if judge.request_settings() in asked)
    return next(same, alike[0][0] if alike and not is_priced else None)


def check_rivals(graders: Sequence[GridGrader], models: Sequence[ModelSpec] | None, problems: Problems) -> None:
    """`models` is None where there is no run to look them up in."""
    names = [each.name for each in models or ()]
    for leaf in (leaf for each in graders for leaf in each.leaves if models and leaf.spec.type == "pairwise"):
        against, place = leaf.spec.options.get("against"), leaf.key_places.get("against", leaf.place)
        if isinstance(against, str) and against not in names:
            hint = suggestion(against, names)
            problems.add(place, f"`against` names no model: {quoted(against)}.{hint} The models are {listing(names)}.")
        elif against and len(names) < 2:
            problems.add(place, f"`pairwise` needs a second model, to compare with {against}. Add one to `models`.")


class ClassLikeKeys:
    """Notices an `f1` grader whose expected answers look like a classifier's labels."""

    def __init__(self, graders: Sequence[GridGrader]) -> None:
        leaves = (leaf for each in graders for leaf in each.leaves)
        self._place = next((each.place for each in leaves if each.spec.type == "f1" and each.spec.value is None), None)
        self._keys: dict[str, None] = {}
        self._cases = 0

    def add(self, case: Case) -> None:
        if self._place:
            self._keys[key := exact_json.as_text(case.expected)] = None
            self._cases += 1
            if len(self._keys) > _MOST_CLASSES or len(key.split()) > _MOST_WORDS or isinstance(case.expected, list):
                self._place = None

    def tell(self, notes: list[str]) -> None:
        if self._place and 2 <= len(self._keys) <= self._cases / 2:
            fix = f"For a classifier's F1, write {{type: label, labels: {exact_json.dumps([*self._keys])}}}."
            note(notes, f"{self._place}: `f1` counts the words that an answer shares with the expected one. {fix}")
