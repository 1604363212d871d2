"""The shape of a grid file. It checks the file, and gives editors its JSON Schema."""

import codecs
import re
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, WrapValidator

from ...common.exact_json import WrittenNumber
from ...common.usd import MAX_BUDGET_USD
from ..cases.field_roles import CONTROL_CHARACTER
from ..formats.yamlfile import Bare
from ..limits import MAX_CASE_CHARS, MAX_MODELS, MAX_NAME_CHARS, MAX_REPEATS, MAX_TURNS, MIN_RPM, MIN_TPM
from ..providers.built_in import is_web_address
from ..specs import Api

_LOOSE_NUMBER = re.compile(r"[-+]?(?:[1-9][0-9]{0,2}(?:_[0-9]{3}){1,5}|[0-9]*\.[0-9]+|[0-9]+\.)|\+[0-9]{1,18}")
_KEY_PARAMETER = re.compile(r"(auth|key|token|secret|password|signature|^sig|^code)$", re.IGNORECASE)
_SPELLINGS = {"True": True, "TRUE": True, "False": False, "FALSE": False, "Null": None, "NULL": None}


def as_setting(value: Any) -> Any:
    """Plain JSON values, with `True`, `.5` and `1_000` read as a setting means them."""
    if isinstance(value, dict):
        return {key: as_setting(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_setting(item) for item in value]
    if isinstance(value, WrittenNumber):
        if abs(value) == float("inf"):
            raise ValueError("holds a number that is too large")
        return float(value)
    if not isinstance(value, Bare):
        return value
    if _LOOSE_NUMBER.fullmatch(value):
        return as_setting(WrittenNumber(value)) if "." in value else int(value)
    return _SPELLINGS.get(value, str(value))


def _text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float) else value


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return as_setting(value)


def _usd(value: Any) -> Decimal:
    try:
        amount = Decimal(str(value).strip().removeprefix("$")) if isinstance(value, str | int | float) else None
    except InvalidOperation:
        amount = None
    if amount is None or not amount.is_finite() or not 0 <= amount <= MAX_BUDGET_USD:
        raise ValueError(f"must be an amount in US$ from 0 to {MAX_BUDGET_USD:,}, written like 10 or 0.25")
    if amount.adjusted() < -30 or len(amount.as_tuple().digits) > 40:
        raise ValueError("has too many decimal places")
    return Decimal(f"{amount.copy_abs():f}")


def _name(value: str) -> str:
    if not value.strip() or len(value) > MAX_NAME_CHARS or CONTROL_CHARACTER.search(value):
        raise ValueError(f"must be one line of 1 to {MAX_NAME_CHARS} characters, with no control character")
    return value


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("holds a name twice. Give each column its own")
    return names


def _base_url(value: str) -> str:
    if any(mark in value for mark in "@?#"):
        raise ValueError(
            "must hold no user name, password or query, since the grid file is stored in the ledger. "
            "Put the key in an environment variable, and name that in `api_key_env`"
        )
    return value


def _service_url(value: str) -> str:
    if "{{" in value:
        raise ValueError("is the same for every case. Put the case's fields in `body`")
    if not is_web_address(value) or "#" in value:
        raise ValueError("must be an http or https URL, such as http://127.0.0.1:8000/ask")
    address = urlsplit(value)
    if "@" in address.netloc or any(_KEY_PARAMETER.search(name) for name, _ in parse_qsl(address.query)):
        raise ValueError(
            "must hold no password or key, since the grid file is stored in the ledger. "
            "Send the key in `headers`, as in {Authorization: {env: NAME}}"
        )
    return str(value)


def _jmespath(value: str) -> str:
    import jmespath
    from jmespath.functions import Functions

    try:
        unread = [jmespath.compile(value).parsed]
    except (ValueError, RecursionError):
        raise ValueError("must be a JMESPath expression, such as answer, choices[0].text or hits[].text") from None
    while unread:  # the library would find a misspelt function only in a reply that has been paid for
        node = unread.pop()
        if node["type"] == "function_expression" and node["value"] not in Functions.FUNCTION_TABLE:
            raise ValueError(f"calls {node['value']}(), which JMESPath does not have. Correct its name")
        unread += [child for child in node["children"] if isinstance(child, dict)]
    return value


def _function(value: str) -> str:
    file, _, name = value.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier() or CONTROL_CHARACTER.search(value):
        raise ValueError("must name a Python file and a function in it, as in app.py:answer")
    return value


def _variable_name(value: str) -> str:
    """A name is stored and printed, and some keys are valid names too. Their start, or a long jumble, shows them."""
    jumbled = any(re.search("[0-9]", run) and re.search("[a-z]", run) for run in re.findall("[^_]{20,}", value))
    if jumbled or re.match(r"(gsk_|AIza|hf_)\w{30}", value) or not re.fullmatch(r"[A-Za-z_]\w*", value, re.ASCII):
        raise ValueError(
            "must be the name of an environment variable, like LAB_KEY, with no `$`. "
            "Put the key itself in that variable or in .env, never in the grid file"
        )
    return value


def _encoding(value: str) -> str:
    try:
        b" ".decode(value, "ignore")
    except (LookupError, ValueError):
        raise ValueError("must name a text encoding, like utf-8, cp1251 or shift_jis") from None
    return codecs.lookup(value).name


def _delimiter(value: str) -> str:
    value = "\t" if value in ("tab", "\\t") else value
    if len(value) != 1 or value in '"\r\n ':
        raise ValueError('must be one character, like ";", or the word tab')
    return value


def _route(value: Any) -> Any:
    hosts = [value] if isinstance(value, str) else value
    if isinstance(hosts, list) and hosts and all(isinstance(host, str) for host in hosts):
        return {"order": [str(host) for host in hosts], "allow_fallbacks": False}
    if not isinstance(value, dict):
        raise ValueError("must be a host's name, a list of hosts, or OpenRouter's `provider` object")
    return as_setting(value)


def _one_or_many(item: Any) -> BeforeValidator:
    """A single value stands for a list of one."""
    return BeforeValidator(lambda v: v if isinstance(v, list) else [v], json_schema_input_type=item | list[item])


def _short_for(key: str, entry: Any) -> BeforeValidator:
    """Bare text stands for a mapping with this one key."""
    return BeforeValidator(lambda v: {key: v} if isinstance(v, str) else v, json_schema_input_type=str | entry)


Text = Annotated[str, BeforeValidator(_text, json_schema_input_type=str | float)]
Name = Annotated[Text, AfterValidator(_name)]
FilePath = Annotated[str, Field(min_length=1), BeforeValidator(_text)]
Usd = Annotated[Decimal, BeforeValidator(_usd), WithJsonSchema({"type": ["number", "string"], "minimum": 0})]
Count = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_number)]
Seconds = Annotated[float, Field(gt=0, le=7 * 86_400), BeforeValidator(_number)]
Object = Annotated[dict[str, Any], BeforeValidator(as_setting)]
JmesPath = Annotated[Text, AfterValidator(_jmespath)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


def _about(description: str, default: Any = None, **rules: Any) -> Any:
    return Field(default, description=description, **rules)


class RatesEntry(Section):
    input: Usd = _about("US$ per million input tokens.", ...)
    output: Usd = _about("US$ per million output tokens.", ...)
    cached_input: Usd | None = _about("US$ per million tokens read from the cache. Default: the input rate.")
    cache_write: Usd | None = _about("US$ per million tokens written to the cache. Default: the input rate.")


class TierEntry(RatesEntry):
    above_input_tokens: Count = _about("These rates apply to a call whose input is longer than this.", ...)


class PriceEntry(RatesEntry):
    per_request: Usd = _about("US$ a call.", Decimal(0))
    tiers: list[TierEntry] = _about("Rates for long inputs.", [])


class CallPriceEntry(Section):
    per_request: Usd = _about("US$ a call of a function or an HTTP service.", ...)


def _price(value: Any, _either: Any) -> PriceEntry | CallPriceEntry:
    is_by_call = isinstance(value, dict) and value.keys() == {"per_request"}
    return (CallPriceEntry if is_by_call else PriceEntry).model_validate(value)


class KeyHeaderEntry(Section):
    env: Annotated[str, AfterValidator(_variable_name)] = _about("The variable that holds the key.", ...)
    prefix: Text = _about('Text to put before the key, such as "Bearer ".', "")


def _header(value: Any, _either: Any) -> str | KeyHeaderEntry | None:
    if isinstance(value, list):
        raise ValueError("must be text, or {env: NAME}")
    return KeyHeaderEntry.model_validate(value) if isinstance(value, dict) else _text(value)


Headers = dict[str, Annotated[Text | KeyHeaderEntry | None, WrapValidator(_header)]]


def _data_paths(value: Any, _either: Any) -> str | dict[str, str]:
    paths = value.values() if isinstance(value, dict) else [value]
    if not all(isinstance(path, str) for path in paths):
        raise ValueError('must be a JMESPath expression, or names for several, as in {contexts: "hits[].text"}')
    return {name: _jmespath(str(each)) for name, each in value.items()} if isinstance(value, dict) else _jmespath(value)


class HttpEntry(Section):
    url: Annotated[str, AfterValidator(_service_url)] = _about("The address that each case is posted to.", ...)
    body: Object = _about('The JSON to post, whose strings are templates, as in {q: "{{ question }}"}.', ...)
    text: JmesPath = _about('Where the reply holds the answer, in JMESPath; "@" is the whole reply.', ...)
    data: Annotated[str | dict[str, str], WrapValidator(_data_paths)] | None = _about(
        "What else to keep for graders, in JMESPath."
    )


class ToolEntry(Section):
    name: Name = _about("What the model calls it.", ...)
    description: Text = _about("What it is for.", "")
    parameters: Object = _about("A JSON Schema of its arguments.", {"type": "object", "properties": {}})


def _tool(value: Any, _either: Any) -> str | ToolEntry:
    """So that an error is about the one form that was meant."""
    return str(value) if isinstance(value, str) else ToolEntry.model_validate(value)


class ModelSettings(Section):
    max_tokens: Count | None = _about("The cap on output tokens. Default: 8192.")
    temperature: Annotated[float, Field(ge=0), BeforeValidator(_number)] | None = _about("Sampling temperature.")
    top_p: Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)] | None = _about("Nucleus sampling.")
    seed: Annotated[int, Field(gt=-(2**53), lt=2**53), BeforeValidator(_number)] | None = _about("Sampling seed.")
    stop: Annotated[list[Text], _one_or_many(Text)] | None = _about("Text that ends the answer.")
    reasoning_effort: Name | None = _about("The provider's word for it, such as low or high.")
    reasoning_tokens: Annotated[int, Field(ge=0, le=10**9), BeforeValidator(_number)] | None = _about(
        "The budget of reasoning tokens."
    )
    json_schema: Object | None = _about("A JSON Schema that the provider holds the answer to.")
    stream: bool | None = _about("Stream the reply. Default: false.")
    extra_body: Object | None = _about("More fields for the request's body.")
    system: Text | None = _about("The system template, in place of the grid's.")
    prompt: Text | None = _about("The prompt template, in place of the grid's.")
    prompt_file: FilePath | None = _about("A file that holds the prompt template.")
    route: (
        Annotated[dict[str, Any], BeforeValidator(_route, json_schema_input_type=str | list[str] | dict[str, Any])]
        | None
    ) = _about("OpenRouter's choice of host: a host, a list of hosts, or its `provider` object.")
    retired: bool | None = _about("Ask this model no more, but keep its rows and money.")
    price: Annotated[PriceEntry | CallPriceEntry, WrapValidator(_price)] | None = _about(
        "The price, where it is not known or should be overridden."
    )
    headers: Headers | None = _about("More HTTP headers: text, or {env: NAME} for a key.")
    concurrency: Annotated[int, Field(ge=1, le=100_000), BeforeValidator(_number)] | None = _about(
        "The most open calls. Default: 32, and 4 for a function."
    )
    rpm: Annotated[float, Field(ge=MIN_RPM, le=10**12), BeforeValidator(_number)] | None = _about(
        "The most requests a minute."
    )
    tpm: Annotated[float, Field(ge=MIN_TPM, le=10**12), BeforeValidator(_number)] | None = _about(
        "The most tokens a minute."
    )
    timeout: Seconds | None = _about("Seconds for the whole call. Default: 600.")
    allowance: Usd | None = _about("US$ to reserve for what a call may cost beyond max_tokens, such as a search fee.")
    retry_overloaded: bool | None = _about("Retry an overload reply as if it were a 429. Default: false.")
    turns: Annotated[list[Text], _one_or_many(Text)] | None = _about("Templates of further user messages.")
    tools: list[Annotated[Text | ToolEntry, WrapValidator(_tool)]] | None = _about(
        "Built-in tools, Python functions as FILE:NAME, or declarations."
    )
    max_turns: Annotated[int, Field(ge=1, le=MAX_TURNS), BeforeValidator(_number)] | None = _about(
        "The most calls in one job with tools. Default: 8."
    )
    max_tool_bytes: Annotated[int, Field(ge=200, le=MAX_CASE_CHARS), BeforeValidator(_number)] | None = _about(
        "The most bytes of tools' results in one turn. Default: 16,000."
    )
    tool_timeout: Seconds | None = _about("Seconds for one call of a tool. Default: 30.")


class ModelEntry(ModelSettings):
    model: Name | None = _about("provider/model id.")
    name: Name | None = _about("Its name in reports. Default: `model`.")
    answers: FilePath | None = _about("A file of answers made elsewhere, in place of `model`.")
    function: Annotated[str, AfterValidator(_function)] | None = _about("Your Python function, as FILE:NAME.")
    http: HttpEntry | None = _about("Your HTTP service.")


class ProviderEntry(Section):
    api: Api | None = _about("The API that the endpoint speaks.")
    base_url: Annotated[str, AfterValidator(_base_url)] | None = _about("The address, with its version (.../v1).")
    api_key_env: Annotated[str, AfterValidator(_variable_name)] | None = _about("The variable that holds the key.")
    headers: Headers | None = _about("More HTTP headers for all its models: text, or {env: NAME} for a key.")
    simulated: bool = _about("Mark this endpoint's results as simulated.", False)


class GraderEntry(Section):
    """Every other key is an option of the grader's type."""

    model_config = ConfigDict(extra="allow")

    type: Name = _about("A built-in type, such as exact, number, choice or judge; python; or a plug-in's.", ...)
    name: Name | None = _about("The view's name. Default: `type`.")
    extract: Text | None = _about("A regular expression; group 1 of its last match is graded.")
    grade_truncated: bool | None = _about("Grade answers that were cut at the token cap. Default: false.")
    timeout: Seconds | None = _about("Seconds to grade one answer. Default: 30, or 10 for code.")
    thinking: Literal["drop", "keep"] | None = _about("keep grades the thinking too. Default: drop.")


class CasesEntry(Section):
    path: FilePath = _about("A CSV, TSV, JSON, JSONL, YAML, xlsx or Parquet file, which may be gzipped.", ...)
    id: Name | None = _about("The field that holds the id.")
    expected: Name | None = _about("The field that holds the expected answer; answers.text is a nested one.")
    columns: Annotated[list[Name], Field(min_length=1), AfterValidator(_distinct)] | None = _about(
        "The columns' names, for a table with no header row."
    )
    where: dict[str, Annotated[list[Any], Field(min_length=1), _one_or_many(str | float | bool | None)]] = _about(
        "Keep the cases whose fields have one of these values.", {}
    )
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = _about("The file's encoding, if guessed wrongly.")
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = _about("The delimiter, if guessed wrongly.")
    header_row: Count | None = _about("The header's line, from 1, if guessed wrongly.")
    sheet: Text | None = _about("The workbook's sheet. Default: the first.")


def _cases(value: Any) -> Any:
    if isinstance(value, list):
        return None  # rows are checked as they are read
    if not isinstance(value, str | dict):
        raise ValueError("must be a file's path, a mapping with `path`, or a list of rows")
    return {"path": value} if isinstance(value, str) else value


class GridFile(Section):
    """A grid of models and cases for gridledger."""

    model_config = ConfigDict(title="gridledger grid")

    schema_url: str | None = _about("Where an editor finds this schema.", alias="$schema")
    name: Name | None = _about("The run's name. Default: the file's stem.")
    cases: Annotated[
        CasesEntry | None, BeforeValidator(_cases, json_schema_input_type=str | CasesEntry | list[Any])
    ] = _about("The case file, or a list of rows.", ...)
    system: Text | None = _about("The system template.")
    prompt: Text | None = _about("The prompt template. Default: the case's `input`.")
    prompt_file: FilePath | None = _about("A file that holds the prompt template.")
    vars: dict[str, Any] | None = _about("More template variables. {file: PATH} stands for that file's text.")
    budget: Usd = _about("The most that the whole run may cost, in US$.", ...)
    providers: dict[str, ProviderEntry] | None = _about("More endpoints, or changes to built-in ones.")
    defaults: ModelSettings | None = _about("Settings for every model.")
    models: Annotated[
        list[Annotated[ModelEntry, _short_for("model", ModelEntry)]], Field(min_length=1, max_length=MAX_MODELS)
    ] = _about("The models to ask, such as [openai/MODEL].", ...)
    graders: list[Annotated[GraderEntry, _short_for("type", GraderEntry)]] | None = _about(
        "The views of the results. The first is primary."
    )
    repeats: Annotated[int, Field(ge=1, le=MAX_REPEATS), BeforeValidator(_number)] = _about(
        "How many times each model is asked each case.", 1
    )
    breakdown: Annotated[list[Name], _one_or_many(Name)] | None = _about("Case fields, or served_by, to tabulate by.")
    cluster_by: Name | None = _about("The field that related cases share.")
    on_failure: Literal["zero", "withhold"] = _about("Score a failed call 0, or withhold the model's score.", "zero")


def grid_json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **GridFile.model_json_schema()}
