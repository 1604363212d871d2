"""`unpack`: a grid that calls and grades just as a run did, written from its plan. It runs no code.

The plan holds each prompt as it was rendered, not the files that it was rendered from, so the grid sends those.
"""

import base64
import posixpath
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import orjson
import yaml

from ..audit.bundle_files import is_zip, writing
from ..common import exact_json
from ..common.errors import InputError
from ..config.case import STATE_ROLE, Case, Message, images_in, setting, setting_in
from ..config.grid.aggregates import BY_K, MACRO, MAJORITY
from ..config.grid.effects import why_ignored
from ..config.grid.unpacked import CASE_ID, EXPECTED, ORIGINAL, SENT
from ..config.specs import ALSO_PREFIX, JUDGE_PREFIX, JUDGED, USER_PREFIX, GraderSpec, ModelSpec, Shown
from ..ledger.plan_format import Plan, PlannedCase, PlannedModel, axes_of
from ..ledger.run_state import RunState
from ..ledger.storage.row_io import chunks
from ..ledger.tables import Lane
from ..ledger.view_judges import judges_of
from .export import json_bytes
from .job_rows import rows

GRID = "grid.yaml"
_NOT_SETTINGS = {"gets_vars", "for_agents", "name", "turns", "user_stop"}
_NOT_SETTINGS |= {"provider", "model", "price", "code", "reply_paths", "agent"}  # these have forms of their own
_NOT_SETTINGS |= {"tools", "tools_field", "state", "seed_per_repeat", "key_headers"}
_HEADING = "# Written by `gridledger unpack`. Read it before you run it: a grid can spend your keys and run Python.\n"


def unpack(state: RunState, folder: Path) -> dict[str, list[str]]:
    """The `files` that were written, and those that are `missing`, which the run holds only the hashes of."""
    if is_zip(folder) or (folder.exists() and not (folder.is_dir() and not any(folder.iterdir()))):
        raise InputError(f"{folder} is not a new or empty folder. Name one that is.")
    grid, plan = _Grid(state), state.plan()
    text = yaml.safe_dump(grid.values(), sort_keys=False, allow_unicode=True, width=120)
    original = ORIGINAL + (".json" if plan["grid_name"].endswith(".json") else ".yaml")
    files = {
        GRID: [(_HEADING + text).encode()],
        original: [state.blob(plan["grid_sha256"])],
        "cases.jsonl": _cases(state),
    }
    files |= {name: _answers(state, lane) for name, lane in grid.answers.items()}
    files |= {name: [source] for name, source in grid.sources.items()}
    with writing(folder) as writer:
        for name, pieces in files.items():
            with writer.open(name) as file:
                file.writelines(pieces)
    return {"files": list(files), "missing": grid.missing}


def _cases(state: RunState) -> Iterator[bytes]:
    used = {model["prompt"] for model in state.plan()["models"]}
    for page in state.plan()["pages"]:
        planned: list[PlannedCase] = orjson.loads(state.read_blobs([page])[page])
        for some in chunks(planned, 100):
            blobs = state.read_blobs(
                h for each in some for h in (each["case_sha256"], *(p["sha256"] for p in each["prompts"]))
            )
            for each in some:
                case = Case.from_bytes(blobs[each["case_sha256"]])
                sent = {
                    SENT.format(n): _with_data(state, case, exact_json.loads(blobs[p["sha256"]]))
                    for n, p in enumerate(each["prompts"])
                    if n in used
                }
                yield exact_json.dump_bytes({CASE_ID: case.id, **case.fields, EXPECTED: case.expected, **sent}) + b"\n"


def _with_data(state: RunState, case: Case, messages: list[Message]) -> list[Message]:
    for part in images_in(messages):
        (data,) = state.read_blobs([part.pop("sha256")]).values()
        part["url"] = f"data:{part.pop('media_type')};base64,{base64.b64encode(data).decode()}"
    if named := setting_in(messages, STATE_ROLE):  # its own code makes that again, from the fields that it was given
        given = Case.from_bytes(state.read_blobs([named["case"]])[named["case"]]).fields
        messages[-1] = setting(STATE_ROLE, {"hidden": [name for name in case.fields if name not in given]})
    return messages


def _answers(state: RunState, lane: Lane) -> Iterator[bytes]:
    return (json_bytes(row) + b"\n" for row in rows(state, [lane.number]))


class _Grid:
    def __init__(self, state: RunState) -> None:
        self._state, self._plan = state, state.plan()
        self._providers: dict[str, Any] = {}
        self._stored = {*self._plan.get("code_files", ()), *(view["source_sha256"] for view in self._plan["views"])}
        self.answers: dict[str, Lane] = {}
        self.sources: dict[str, bytes] = {}
        self.missing: list[str] = []

    def values(self) -> dict[str, Any]:
        state, plan = self._state, self._plan
        models = [self._model(each) for each in plan["models"]]
        graders = [
            self._grader(part, judges_of(view))
            for view in state.views
            for part in state.grader(view).parts or [state.grader(view)]
        ]
        specs = (leaf for view in state.views for leaf in state.grader(view).leaves)
        shown = next((spec.shown for spec in specs if spec.shown), Shown())
        optional = {
            "system": shown.system,
            "prompt": shown.prompt,
            "vars": orjson.loads(shown.variables),
            "providers": self._providers,
            "graders": graders,
            "breakdown": plan["breakdown"],
            "cluster_by": plan["cluster_by"],
            "until": _until(plan),
            "aggregate": [*map(_aggregate, plan.get("aggregate", ()))],
        }
        return {
            "name": plan["name"],
            "cases": {"path": "cases.jsonl", "id": CASE_ID, "expected": EXPECTED},
            "budget": plan["grid_budget_usd"],
            "repeats": plan["repeats"],
            "on_failure": plan["on_failure"],
            "models": models,
            **{key: value for key, value in optional.items() if value},
        }

    def _model(self, planned: PlannedModel) -> dict[str, Any]:
        lane = self._state.lanes[planned["number"]]
        spec = self._state.model(lane)
        entry: dict[str, Any] = {"name": self._state.entry_name(lane)}
        entry |= {"axes": axes} if (axes := axes_of(planned)) else {}
        if planned["prompt"] is None:
            self.answers[file := f"answers-{lane.number}.jsonl"] = lane
            return entry | {"answers": file}
        rendered = {"field": SENT.format(planned["prompt"])} | ({"turns": spec.turns} if spec.turns else {})
        if user := self._state.user_of(lane):
            entry["user"] = self._other_role(user, USER_PREFIX) | {"stop": spec.user_stop}
        return entry | self._settings(spec) | {"rendered": rendered}

    def _other_role(self, lane: Lane, prefix: str) -> dict[str, Any]:
        model = self._state.model(lane)
        entry = {"name": lane.name.removeprefix(prefix), **self._settings(model), "concurrency": model.concurrency}
        return {key: value for key, value in entry.items() if key != "retired" and not why_ignored(key, model)}

    def _settings(self, spec: ModelSpec) -> dict[str, Any]:
        assert spec.provider is not None
        entry = spec.model_dump(mode="json", exclude=_NOT_SETTINGS, exclude_defaults=True)
        if code := spec.code:
            function = self._code(spec.model, code.sha256, code.imports | code.loads)
            entry = {"function": function, "concurrency": spec.concurrency} | entry
        elif paths := spec.reply_paths:
            entry = {"http": {"url": spec.provider.base_url, "body": {}, **paths.model_dump(exclude_none=True)}} | entry
        else:
            self._providers[spec.provider.name] = spec.provider.model_dump(exclude={"name"})
            entry = {"model": f"{spec.provider.name}/{spec.model}"} | entry
            if spec.provider.concurrency and not spec.batch:  # which is then the default
                entry["concurrency"] = spec.concurrency
        if spec.price and not spec.price.is_looked_up:
            stated = spec.price.model_fields_set - {"source", "variants", "ceiling"}
            kept = {"per_request"} if spec.is_own_system else stated
            entry["price"] = spec.price.model_dump(mode="json", include=kept, exclude_none=True)
        if agent := spec.agent:
            entry["agent"] = agent.model_dump(mode="json", include={"command", "replace", "max_calls", "max_usd"})
            entry["agent"]["files"] = list(agent.files)
            entry["agent"]["also"] = {
                name: {"name": each.name.removeprefix(ALSO_PREFIX), **self._settings(each)}
                for name, each in agent.also.items()
            }
            lacks = (f"{file} (SHA-256 {sha256})" for file, sha256 in agent.files.items())
            self.missing += [each for each in lacks if each not in self.missing]
        if spec.seed_per_repeat:
            entry["seed"] = {"per_repeat": spec.seed}
        if spec.key_headers:
            entry["headers"] = spec.headers | {name: each.model_dump() for name, each in spec.key_headers.items()}
        if spec.tools_field:
            entry["tools"] = {"field": spec.tools_field}
        if start := spec.state:
            entry["state"] = self._code(start.function or "", start.code_sha256, start.code_imports | start.code_loads)
        if spec.tools:
            entry["tools"] = [
                self._code(tool.function, tool.code_sha256, tool.code_imports | tool.code_loads)
                if tool.function
                else tool.model_dump(include={"name", "description", "parameters"})
                for tool in spec.tools
            ]
        return entry

    def _grader(self, spec: GraderSpec, judges: list[int]) -> dict[str, Any]:
        common = {"name", "type", "extract", "grade_truncated", "timeout", "thinking", "where", "value", "weight"}
        entry = spec.model_dump(include=common, exclude_defaults=True) | spec.options
        if spec.negated:
            entry["not"] = True
        if spec.members:
            members = (each.model_copy(update={"grade_truncated": False}) for each in spec.members)
            entry["of"] = [self._grader(each, judges) for each in members]
        if spec.type == "python":
            entry["function"] = self._code(entry["function"], spec.code_sha256, spec.code_imports | spec.code_loads)
        if spec.type in JUDGED:
            entry["model"] = self._other_role(self._state.lanes[judges[spec.judge]], JUDGE_PREFIX)
        return entry

    def _code(self, function: str, sha256: str | None, imports: dict[str, str]) -> str:
        """FILE:NAME, with the file where it is written."""
        written, _, name = function.rpartition(":")
        if not written or sha256 is None:
            return function  # a built-in tool
        path = _within(written)
        above = max((PurePosixPath(each).parts.count("..") for each in imports), default=0)
        path = PurePosixPath(*["code"] * (above - len(path.parent.parts)), path)  # room for the files above it
        imported = {_within(posixpath.normpath(path.parent / each)): imports[each] for each in imports}
        for file, its_hash in {path: sha256, **imported}.items():
            if its_hash in self._stored:
                source = self._state.blob(its_hash)
                if self.sources.setdefault(str(file), source) != source:
                    raise InputError(
                        f"The run has two files that would both be {file}. Take them from its blobs by hand."
                    )
            elif (lack := f"{file} (SHA-256 {its_hash})") not in self.missing:
                self.missing.append(lack)
        return f"{path}:{name}"


def _within(written: str) -> PurePosixPath:
    """A path from a bundle may lead anywhere, so any but a plain one is cut down to its name."""
    parts = PurePosixPath(written).parts
    are_plain = all(part.replace("-", "_").removesuffix(".py").isidentifier() for part in parts)
    if are_plain and written.endswith(".py"):
        return PurePosixPath(written)
    stem = "".join(each if each.isalnum() else "_" for each in PurePosixPath(written).stem)[:100]
    return PurePosixPath(f"{stem or 'code'}.py")


def _until(plan: Plan) -> dict[str, Any] | None:
    """A gate is left out, as its baseline is."""
    until = plan.get("until")
    return dict(until) if until and "baseline" not in until else None


def _aggregate(name: str) -> Any:
    if name.startswith(MACRO):
        return {"macro": name.removeprefix(MACRO)}
    return next(({key: name.removeprefix(start)} for key, start in BY_K.items() if name.startswith(start)), MAJORITY)
