"""A Python function as a tool: its name, docstring and type hints declare it. Only the sandbox's child imports this."""

import inspect
from pathlib import Path
from typing import Any, cast

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from ..base import CannotGrade
from ..user_code import UserCode, awaited, load_function
from . import built_in

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # they only repeat the names, and every call pays for them


class FunctionTool:
    def __init__(self, spec: dict[str, Any]) -> None:
        name = spec["function"].rpartition(":")[2]
        if spec["code_path"]:
            self._code = load_function(Path(spec["code_path"]), name, spec["code_sha256"], spec["code_imports"])
        else:
            self._code = UserCode(getattr(built_in, name), lambda: None)
        function = self._code.function
        if not inspect.isfunction(inspect.unwrap(function)):
            raise CannotGrade(f"`{name}` is not a plain function. Wrap it in one")
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind not in _BY_NAME:
                raise CannotGrade(f"a model gives each argument by name, so `{name}` cannot take `{parameter}`")

        def arguments_for(**arguments: Any) -> dict[str, Any]:
            return arguments

        # The same signature, so that a bad argument is told from whatever the function itself raises.
        vars(arguments_for).update(__wrapped__=function)
        arguments_for.__annotations__ = inspect.get_annotations(inspect.unwrap(function))
        arguments_for.__module__ = function.__module__
        try:
            self._arguments: TypeAdapter[Any] = TypeAdapter(cast(Any, arguments_for))
            self._parameters = self._arguments.json_schema(schema_generator=_WithoutTitles)
        except PydanticUserError as error:
            cause = error.message.splitlines()[0].partition(". ")[0]
            raise CannotGrade(f"the type hints of `{name}` must describe JSON values ({cause})") from None

    def declaration(self) -> dict[str, Any]:
        return {"description": inspect.getdoc(self._code.function) or "", "parameters": self._parameters}

    def call(self, arguments: str) -> str:
        self._code.activate()
        try:
            checked = self._arguments.validate_json(arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise CannotGrade(f"invalid arguments. {'; '.join(faults)}") from None
        result = awaited(self._code.function(**checked))
        return result if isinstance(result, str) else to_json(result, fallback=_plain).decode()


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)  # NumPy's numbers and arrays
