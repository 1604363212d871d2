"""Hashes a model's `function` and tools, and loads them in a child process, so that a mistake costs no money."""

import os
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path

from ...common.child_process import LoadError
from ...common.display_text import printable
from ...common.errors import error_at
from ...common.secrets import all_secrets
from ...common.user_code import hashes_of, imported_files
from ...config.grid.loaded import GridModel
from ...config.specs import Code, ModelSpec, ToolSpec
from ...grading.base import OptionError
from ...grading.check_graders import recorded_code
from ...ledger.chain import digest
from ...worker.functions.process import FunctionProcess
from ...worker.tools.runner import ToolLoadError, ToolRunner
from .agents import with_command_checked


def with_declarations(
    spec: ModelSpec, frozen: ModelSpec | None, folder: Path, place: str, runner: ToolRunner
) -> ModelSpec:
    """`frozen` is the run's model of that name. While a tool's code is the same, it is declared as it was there."""

    def loaded(tool: ToolSpec, *, is_start: bool = False) -> ToolSpec:
        try:
            tool = _recorded(tool, folder, runner, is_start)
            return tool if is_start else _declared(tool, frozen, runner)
        except OptionError as error:
            raise error_at(place, f"{spec.name}: {error}.") from None
        except ToolLoadError as error:
            what = "`state`" if is_start else "tool"
            raise error_at(place, f"{spec.name}: the {what} {tool.function} cannot be used: {error}.") from None

    tools = tuple(loaded(tool) if tool.function else tool for tool in spec.tools)
    return spec.model_copy(update={"tools": tools, "state": spec.state and loaded(spec.state, is_start=True)})


def _recorded(tool: ToolSpec, folder: Path, runner: ToolRunner, is_start: bool) -> ToolSpec:
    """With the hashes of its files."""
    if not (file := (tool.function or "").rpartition(":")[0]):
        return tool
    tool = tool.model_copy(update=recorded_code("state" if is_start else "tools", folder / os.path.expanduser(file))[0])
    loads = hashes_of(Path(tool.code_path or ""), runner.trace(tool, is_start=is_start), tool.code_imports)
    return tool.model_copy(update={"code_loads": loads})


def _declared(tool: ToolSpec, frozen: ModelSpec | None, runner: ToolRunner) -> ToolSpec:
    declaration, loads = runner.declaration(tool), tool.code_loads
    for old in frozen.tools if frozen else ():
        is_same = all(getattr(old, each) == getattr(tool, each) for each in ("function", "code_sha256", "code_imports"))
        if is_same and old.code_loads in ({}, loads):  # an older plan has none, and stays as it is
            declaration, loads = old.model_dump(include=set(declaration)), old.code_loads
    return tool.model_copy(update={**declaration, "code_loads": loads})


def prepared(
    model: GridModel, env: Mapping[str, str], frozen: ModelSpec | None = None, key_variables: Iterable[str] = ()
) -> ModelSpec:
    """Any other model comes back as it is. `frozen` is the run's model of the same name, if there is one."""
    spec = model.spec
    if spec.agent:
        return with_command_checked(model, env, frozen)
    if spec.code is None:
        return spec
    if spec.retired and frozen and frozen.model == spec.model:  # its file may have moved on to the next version
        return spec.model_copy(update={"code": frozen.code})
    path = Path(spec.code.path)
    try:
        source = path.read_bytes()
    except OSError as error:
        message = f"`function` names {path}, which cannot be read ({error.strerror}). Paths start at the grid file."
        raise error_at(model.place, message) from None
    imports = {name: digest(data) for name, data in imported_files(path, source).items()}
    code = Code(path=str(path), sha256=digest(source), imports=imports)
    spec = spec.model_copy(update={"code": code})
    try:
        with closing(FunctionProcess(spec, env, all_secrets(env, key_variables))) as process:
            loads = hashes_of(path, process.trace(), imports)
    except LoadError as error:
        why = printable(str(error), lines=True).removesuffix(".")
        raise error_at(model.place, f"{spec.model} cannot be used: {why}. Fix it, then try again.") from None
    if frozen and frozen.code == code.model_copy(update={"path": frozen.code and frozen.code.path}):
        return spec  # an older plan has no `loads`, and stays as it is
    return spec.model_copy(update={"code": code.model_copy(update={"loads": loads})})
