"""Checks a grid's graders at planning, so that a mistake is found before money is spent."""

import hashlib
import inspect
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..common import exact_json
from ..common.child_process import LoadError
from ..common.errors import InputError, Problem, Problems, error_at, quoted, suggestion
from ..common.user_code import hashes_of, imported_files
from ..config.case import Case, Message, meets
from ..config.grid.grader_entries import GridGrader
from ..config.specs import BY_CASE, COMPOSED, JUDGED, GraderSpec
from . import registry, safe_regex
from .base import CannotGrade, Grader, JudgeGrader, OptionError
from .grader_child import storable
from .grader_process import GraderProcess
from .graders.case_template import CaseTemplate, with_value
from .graders.label import field_named
from .types import Answer

_COMMON_KEYS = ("name", "type", "extract", "grade_truncated", "thinking", "timeout", "value", "not")
_FOR_CLASSIFIERS = "For a classifier's precision, recall and F1, write {type: label, labels: [spam, ham]}"
_CLASSIFIER_WORDS = re.compile("f_?1|precision|recall|classif|accuracy|confusion", re.IGNORECASE)
_CODE_SECONDS = 10.0

NewProcess = Callable[[], GraderProcess]


@dataclass(frozen=True)
class View:
    spec: GraderSpec  # with its options as plain JSON values, and files inlined
    source: bytes | None  # what `spec.code_sha256` is the hash of; kept for audit, and never executed
    _grader: Grader | None = None  # None for the user's own code, which runs only in the graders' process
    _with_value: Callable[[Case], Case] = lambda case: case

    def rubric_bytes(self, case: Case) -> int:
        """What a judge is sent beside the conversation and the answer."""
        prompt = self.judge_prompt(case, [], "")
        return len(exact_json.dump_bytes(prompt)) if prompt else 0

    def judged(self, case: Case) -> dict[str, "View"]:
        """The judges' graders that may meet this case, by their names within the view."""
        return {"": self} if self.spec.type in JUDGED else {}

    def judge_prompt(self, case: Case, asked: list[Message], text: str) -> list[Message]:
        """For that answer to these messages, of which an imported answer has none. Empty if it has no judge."""
        judge, case = self._grader, self._with_value(case)
        return judge.prompt(case, judge.as_shown(case, _answer(asked, text))) if isinstance(judge, JudgeGrader) else []

    def check_shown(self, case: Case, asked: list[Message]) -> str | None:
        judge = self._grader
        return judge.check_shown(case, _answer(asked, "")) if isinstance(judge, JudgeGrader) else None

    def check_case(self, case: Case) -> str | None:
        """Why this case cannot be graded, with the fix."""
        try:
            case = self._with_value(case)
        except CannotGrade as error:
            return str(error)
        problem = self._grader.check_case(case) if self._grader else None
        return problem and (problem if self.spec.value is None else f"with the `value` of {self.spec.name}, {problem}")


def _answer(asked: list[Message], text: str) -> Answer:
    return Answer(text, messages=[*asked, {"role": "assistant", "content": text}])


def prepare(grader: GridGrader, folder: Path, new_process: NewProcess) -> View:
    """As `prepare_view`, for an entry that may have members."""
    spec, problems, members = grader.spec, Problems(), []
    if spec.type not in COMPOSED:
        return prepare_view(spec, folder, grader.place, grader.key_places, new_process)
    for key in spec.options:
        problems.add(grader.key_places[key], f"grader {spec.name}: {_unknown_option(key, spec.type, ['of'])}")
    asked: dict[str, GridGrader] = {}
    for each in grader.members:
        with problems.collecting():
            members.append(prepare(each, folder, new_process))
        settings = repr(each.spec.settings() | {"name": "", "weight": 1})
        if each.judge and (same := asked.setdefault(settings, each)) is not each:
            again = f"this is the judge at {same.place} again, which is never asked the same twice."
            problems.add(each.place, f"{again} For a second opinion, give one another `model`, `seed` or `rubric`.")
    problems.raise_if_any()
    return _Composed(spec.model_copy(update={"members": tuple(each.spec for each in members)}), None, members=members)


def prepare_view(
    spec: GraderSpec, folder: Path, place: str, key_places: Mapping[str, str], new_process: NewProcess
) -> View:
    """Check one grader, or raise InputError. A python grader is loaded in a `new_process`, to see that it loads."""
    errors = _extract_errors(spec.extract)
    try:
        is_python = spec.type == registry.PYTHON
        known = ["function", "options"] if is_python else list(inspect.signature(_class(spec.type)).parameters)
        errors += [_unknown_option(key, spec.type, known) for key in spec.options if key not in (*known, "value")]
        if "value" in known:  # a plug-in's own
            spec = spec.model_copy(update={"value": None})
        options = {key: spec.options[key] for key in spec.options if key in known}
        spec = spec.model_copy(update={"options": options, "rules": registry.rules_of(spec.type, spec.extract)})
        view = _python_view(spec, folder, new_process) if is_python else _class_view(spec, folder)
        if spec.value is not None:
            view = replace(view, _with_value=_checked_value(spec))
        if not errors:
            return view
    except OptionError as error:
        errors.append(error)
    raise InputError(*(Problem(key_places.get(each.option, place), f"grader {spec.name}: {each}") for each in errors))


def _checked_value(spec: GraderSpec) -> Callable[[Case], Case]:
    is_one_label = isinstance(spec.value, str) and ("{" not in spec.value or field_named(spec.value))
    if spec.type == registry.LABEL and not is_one_label:
        raise OptionError("value", "must be one of the labels, or one field, as in '{{ topic }}'")
    if spec.type in JUDGED and "expected" not in CaseTemplate("rubric", spec.options["rubric"]).variables:
        raise OptionError("value", "reaches a judge only as {{ expected }} in its `rubric`. Use it there, or remove it")
    return with_value(_frozen_option(spec.type, "value", spec.value, Path()))


def _extract_errors(extract: str | None) -> list[OptionError]:
    try:
        if extract is None or safe_regex.compiled(extract).groups:
            return []
    except ValueError as error:
        return [OptionError("extract", str(error))]
    return [OptionError("extract", "has no group. Put parentheses around the part to grade, as in 'Answer: (.+)'")]


def _class(type_name: str) -> type[Grader]:
    try:
        return registry.grader_class(type_name)
    except CannotGrade as error:
        names = registry.type_names()
        if type_name in names:
            raise OptionError("type", f"cannot be used: {error}") from None
        hint = f" {_FOR_CLASSIFIERS}." if _CLASSIFIER_WORDS.search(type_name) else suggestion(type_name, names)
        raise OptionError("type", f"{type_name!r} is not known.{hint} The types are {', '.join(names)}") from None


def _unknown_option(key: str, type_name: str, known: list[str]) -> OptionError:
    if key == "where":
        return OptionError(key, "divides the cases between entries of one `name`. Add an entry for the other cases")
    own_arguments = " A function's own arguments go under `options`." if type_name == registry.PYTHON else ""
    if key == "weight":
        return OptionError(key, f"counts only in a member of `type: mean`.{own_arguments} Remove it, or use that type")
    if type_name == "f1" and key in ("labels", "average", "classes", "pos_label"):
        return OptionError(key, f"is unknown to f1, which counts the words that two texts share. {_FOR_CLASSIFIERS}")
    keys = list(dict.fromkeys([*known, *_COMMON_KEYS]))
    hint = suggestion(key, keys) or own_arguments
    return OptionError(key, f"is an unknown key for type {type_name}.{hint} It takes {', '.join(keys)}")


def _class_view(spec: GraderSpec, folder: Path) -> View:
    grader_class = _class(spec.type)
    if spec.type == registry.CODE:  # its time limit decides scores, so it counts among the view's settings
        seconds = spec.timeout if "timeout" in spec.model_fields_set else _CODE_SECONDS
        spec = spec.model_copy(update={"timeout": seconds, "options": {**spec.options, "timeout": seconds}})
    for name, parameter in inspect.signature(grader_class).parameters.items():
        if parameter.default is parameter.empty and name not in spec.options:
            raise OptionError(name, f"is required for type {spec.type}")
    options = {key: _frozen_option(spec.type, key, value, folder) for key, value in spec.options.items()}
    grader = grader_class(**options)
    if isinstance(grader, JudgeGrader):
        grader.shown, grader.rubric_first = spec.shown and spec.shown.model_dump(), spec.rubric_first
        grader.sees_calls = spec.sees_calls
    is_bundled = grader_class.__module__.startswith("gridledger.")  # known by its type and rules, so it may be edited
    source = None
    if not is_bundled:
        with suppress(OSError, TypeError):  # as when it is imported from an archive
            source = Path(inspect.getfile(grader_class)).read_bytes()
    return View(spec.model_copy(update={"options": options, "code_sha256": _sha256(source)}), source, grader)


def _frozen_option(type_name: str, key: str, value: Any, folder: Path) -> Any:
    """The option as the ledger keeps it. What must stay exact is kept as text, which canonical JSON cannot round."""
    if (type_name, key) == ("json", "schema") and isinstance(value, str):
        return value if value.lstrip().startswith("{") else _text_file(key, folder / value)
    if (type_name, key) == (registry.CODE, "program") and isinstance(value, dict) and list(value) == ["file"]:
        return _text_file(key, folder / str(value["file"]))
    if (type_name, key) == ("number", "tolerance"):
        return str(value)
    try:
        text = exact_json.dumps(value)
    except (TypeError, ValueError):
        raise OptionError(key, "must hold only text, finite numbers, true, false, null, lists and mappings") from None
    return text if (type_name, key) == ("json", "schema") and value is not None else json.loads(text)


def _text_file(option: str, path: Path) -> str:
    data = _read(option, path)
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise OptionError(option, f"names {path}, which is not Unicode text. Save it as UTF-8") from None


def _python_view(spec: GraderSpec, folder: Path, new_process: NewProcess) -> View:
    file, _, name = str(spec.options.get("function", "")).rpartition(":")
    if not file or not name.isidentifier():
        raise OptionError("function", "must name a file and a function in it, as in `function: grade.py:grade`")
    code, source = recorded_code("function", folder / file)
    keywords = _frozen_option(spec.type, "options", spec.options.get("options"), folder)
    if not isinstance(keywords, dict | None):
        raise OptionError("options", "must map the function's keyword arguments to values, as in `{strict: true}`")
    options = {"function": spec.options["function"], **({"options": keywords} if keywords else {})}
    spec = spec.model_copy(update={**code, "options": options})
    try:
        with closing(new_process()) as graders:
            files = graders.trace(spec.model_copy(update={"extract": None}))
    except LoadError as error:
        raise OptionError("function", f"cannot be used: {storable(str(error))}") from None
    loads = hashes_of(Path(code["code_path"]), files, spec.code_imports)
    return View(spec.model_copy(update={"code_loads": loads}), source)


def recorded_code(option: str, file: Path) -> tuple[dict[str, Any], bytes]:
    """The fields by which a grader's or a tool's spec names this file, and its source."""
    path = Path(os.path.abspath(file))
    source = _read(option, path)
    imports = {name: _sha256(data) for name, data in imported_files(path, source).items()}
    return {"code_path": str(path), "code_sha256": _sha256(source), "code_imports": imports}, source


def _read(option: str, path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", error)
        raise OptionError(option, f"names {path}, which cannot be read ({why}). Paths start at the grid file") from None


def _sha256(source: bytes | None) -> str | None:
    return None if source is None else hashlib.sha256(source).hexdigest()


@dataclass(frozen=True)
class _Composed(View):
    members: Sequence[View] = ()

    def judged(self, case: Case) -> dict[str, View]:
        return {f"/{each.spec.name}{name}": leaf for each in self.members for name, leaf in each.judged(case).items()}

    def check_case(self, case: Case) -> str | None:
        found = ((each, each.check_case(case)) for each in self.members)
        return next((f"in the member {each.spec.name}, {problem}" for each, problem in found if problem), None)


@dataclass(frozen=True)
class _ByCase(View):
    parts: tuple[View, ...] = ()

    def _meeting(self, case: Case) -> list[View]:
        return [part for part in self.parts if meets(case.fields, part.spec.where)]

    def judged(self, case: Case) -> dict[str, View]:
        return next((part.judged(case) for part in self._meeting(case)), {})

    def check_case(self, case: Case) -> str | None:
        if len(parts := self._meeting(case)) == 1:
            return parts[0].check_case(case)
        names = dict.fromkeys(name for part in self.parts for name in part.spec.where)
        values = ", ".join(f"{name} {quoted(exact_json.as_text(case.fields.get(name)))}" for name in names)
        what = "several entries" if parts else "no entry"
        return f"with {values}, it meets the `where` of {what} of the view {self.spec.name}. It must meet exactly one"


def joined(parts: list[View], place: str) -> View:
    """Entries that share a name, each with a `where`, make one view. Each case is graded by the entry that it meets."""
    first = parts[0].spec
    if not first.where:
        return parts[0]
    if any(part.spec.grade_truncated != first.grade_truncated for part in parts):
        raise error_at(place, f"the entries of the view {first.name} differ in `grade_truncated`. Give all the same.")
    if len({part.spec.code_path for part in parts} - {None}) > 1:
        raise error_at(place, f"the view {first.name} keeps one Python file. Put its functions in one, or import them.")
    coded = max(parts, key=lambda part: (part.spec.code_path is not None, part.source is not None))
    spec = GraderSpec(
        name=first.name,
        type=BY_CASE,
        grade_truncated=first.grade_truncated,
        parts=tuple(part.spec for part in parts),
        **coded.spec.model_dump(include={"code_sha256", "code_imports", "code_loads"}),
    )
    return _ByCase(spec, coded.source, parts=tuple(parts))
