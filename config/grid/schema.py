"""The shape of a grid file. It checks the file, and gives editors its JSON Schema."""

from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, WrapValidator, model_validator

from ..limits import MAX_AGENT_CALLS, MAX_CASE_CHARS, MAX_MODELS, MAX_REPEATS, MAX_SHOTS, MAX_TURNS, MIN_RPM, MIN_TPM
from ..specs import Api, DeploymentType
from . import value_types as kinds
from .value_types import NUMBER, Count, Name, Object, Seconds, Section, Seed, Text, Usd, about, one_or_many, short_for

LAYOUT_KEYS = {"encoding", "delimiter", "header_row", "sheet", "columns"}


def _paths(value: Any, _either: Any) -> str | list[str]:
    paths = [kinds.as_setting_text(each) for each in (value if isinstance(value, list) else [value])]
    if not paths or not all(each and isinstance(each, str) for each in paths):
        raise ValueError("must be a file, a folder or a pattern such as data/*.json, or a list of them")
    return paths if isinstance(value, list) else paths[0]


Paths = Annotated[str | list[str], WrapValidator(_paths)]
Where = dict[str, Annotated[list[Any], Field(min_length=1), one_or_many(str | float | bool | None)]]
Texts = Annotated[list[Text], one_or_many(Text)]
Names = Annotated[list[Name], one_or_many(Name)]
Concurrency = Annotated[int, Field(ge=1, le=100_000), NUMBER]
Rpm = Annotated[float, Field(ge=MIN_RPM, le=10**12), NUMBER]
Tpm = Annotated[float, Field(ge=MIN_TPM, le=10**12), NUMBER]
ShotCount = Annotated[int, Field(ge=0, le=MAX_SHOTS), NUMBER]


class TableEntry(Section):
    columns: kinds.ColumnNames | None = about("The columns' names, for a table with no header row.")
    where: Where = about("Keep the rows whose fields have one of these values.", {})
    encoding: kinds.Encoding | None = about("The file's encoding, if not UTF-8 or UTF-16.")
    delimiter: kinds.Delimiter | None = about("The delimiter, if guessed wrongly.")
    header_row: Count | None = about("The header's line, from 1, if guessed wrongly.")
    sheet: Text | None = about("The workbook's sheet. Default: the first.")


def _hashes(value: Any, _either: Any) -> Any:
    """downloads.py checks them, with their address."""
    return value


Hashes = Annotated[str | list[str | None] | dict[str, str], WrapValidator(_hashes)]
_OF_AN_ADDRESS = "The hash of the file at an https:// `path`; a list for a list; {FILE: HASH} for a folder's address."


class JoinEntry(Section):
    path: Paths = about("The files.", ...)
    sha256: Hashes | None = about(_OF_AN_ADDRESS)


class ChoicesEntry(Section):
    wrong: Annotated[list[Name], Field(min_length=1, max_length=25)] = about("The fields of the wrong options.", ...)
    seed: Seed = about("Chooses another order.", 0)


class RowsEntry(TableEntry):
    sha256: Hashes | None = about(_OF_AN_ADDRESS)
    join: Annotated[JoinEntry, short_for("path", JoinEntry)] | None = about(
        "Files whose rows add fields, such as the expected answer, to the cases of the same id."
    )
    choices: ChoicesEntry | None = about("Shuffle the `expected` field and these into `choices`, and expect a letter.")
    fields: Names | None = about("Keep only these, the id and the `expected`.")
    id: Name | None = about("The field that holds the id.")
    expected: Name | None = about("The field that holds the expected answer; answers.text is a nested one.")
    file_field: Name | None = about("A field to add, which holds the stem of each row's file.")
    exclude: Texts = about("The ids of cases to leave out.", [])


class SampleEntry(Section):
    n: Count = about("How many cases, in all or for each value of `per`.", ...)
    per: Name | None = about("The field whose every value gets n cases.")
    seed: Seed = about("Chooses other cases.", 0)


def _sample(value: Any) -> Any:
    return value if isinstance(value, dict) else {"n": value}


class CasesEntry(RowsEntry):
    path: Paths = about("A file of cases, a folder, a pattern, an https:// or hf:// address, or a list of these.", ...)
    sample: Annotated[SampleEntry, BeforeValidator(_sample, json_schema_input_type=int | SampleEntry)] | None = about(
        "Keep only some cases. A larger n holds those of a smaller."
    )


class FewshotEntry(RowsEntry):
    path: Paths | None = about("Where the shots are. Default: among the cases themselves.")
    n: ShotCount = about("How many shots come before each case.", ...)
    per: Name | None = about("The field in which a case and its shots agree.")
    seed: Seed = about("Chooses other shots.", 0)
    reply: Text = about("The template of a shot's answer.", "{{ expected }}")


class AnswersEntry(TableEntry):
    path: kinds.FilePath = about("The file.", ...)
    case: Name | None = about("The field that holds the case's id.")
    text: Name | None = about("The field that holds the answer; resps.0 is a nested one.")
    repeat: Name | None = about("The field that holds the repeat, from 1. Default: a case's rows in turn.")
    finish_reason: Name | None = about("The field that holds the provider's finish reason.")
    cost_usd: Name | None = about("The field that holds what the answer cost, in US$.")
    seconds: Name | None = about("The field that holds how long it took.")
    input_tokens: Name | None = about("The field that holds its input tokens.")
    output_tokens: Name | None = about("The field that holds its output tokens.")
    reasoning_tokens: Name | None = about("The field that holds its reasoning tokens.")


class RatesEntry(Section):
    input: Usd = about("US$ per million input tokens.", ...)
    output: Usd = about("US$ per million output tokens.", ...)
    cached_input: Usd | None = about("US$ per million tokens read from the cache. Default: the input rate.")
    cache_write: Usd | None = about("US$ per million tokens written to the cache. Default: 1.25 times input.")


class TierEntry(RatesEntry):
    above_input_tokens: Count = about("These rates apply to a call whose input is longer than this.", ...)


class PriceEntry(RatesEntry):
    per_request: Usd = about("US$ a call.", Decimal(0))
    tiers: list[TierEntry] = about("Rates for long inputs.", [])


class CallPriceEntry(Section):
    per_request: Usd = about("US$ a call of a function or an HTTP service.", ...)


def _price(value: Any, _either: Any) -> PriceEntry | CallPriceEntry:
    is_by_call = isinstance(value, dict) and value.keys() == {"per_request"}
    return (CallPriceEntry if is_by_call else PriceEntry).model_validate(value)


class KeyHeaderEntry(Section):
    env: kinds.VariableName = about("The variable that holds the key.", ...)
    prefix: Text = about('Text to put before the key, such as "Bearer ".', "")


def _header(value: Any, _either: Any) -> str | KeyHeaderEntry | None:
    if isinstance(value, list):
        raise ValueError("must be text, or {env: NAME}")
    return KeyHeaderEntry.model_validate(value) if isinstance(value, dict) else kinds.as_setting_text(value)


Headers = dict[str, Annotated[Text | KeyHeaderEntry | None, WrapValidator(_header)]]


def _data_paths(value: Any, _either: Any) -> str | dict[str, str]:
    paths = value.values() if isinstance(value, dict) else [value]
    if not all(isinstance(path, str) for path in paths):
        raise ValueError('must be a JMESPath expression, or names for several, as in {contexts: "hits[].text"}')
    if isinstance(value, dict):
        return {name: kinds.checked_jmespath(str(each)) for name, each in value.items()}
    return kinds.checked_jmespath(value)


class HttpEntry(Section):
    url: kinds.ServiceUrl = about("The address that each case is posted to.", ...)
    body: Object = about('The JSON to post, whose strings are templates, as in {q: "{{ question }}"}.', ...)
    text: kinds.JmesPath = about('Where the reply holds the answer, in JMESPath; "@" is the whole reply.', ...)
    data: Annotated[str | dict[str, str], WrapValidator(_data_paths)] | None = about(
        "What else to keep for graders, in JMESPath."
    )


class ToolEntry(Section):
    name: Name = about("What the model calls it.", ...)
    description: Text = about("What it is for.", "")
    parameters: Object = about("A JSON Schema of its arguments.", {"type": "object", "properties": {}})


def _tool(value: Any, _either: Any) -> str | ToolEntry:
    """So that an error is about the one form that was meant."""
    return str(value) if isinstance(value, str) else ToolEntry.model_validate(value)


class CaseToolsEntry(Section):
    field: Name = about("The field in which each case declares its own tools.", ...)


_ToolList = list[Annotated[Text | ToolEntry, WrapValidator(_tool)]]
_tool_list: TypeAdapter[_ToolList] = TypeAdapter(_ToolList, config=ConfigDict(defer_build=True))


def _tools(value: Any, _either: Any) -> _ToolList | CaseToolsEntry:
    is_by_case = isinstance(value, dict) and "name" not in value
    return CaseToolsEntry.model_validate(value) if is_by_case else _tool_list.validate_python(value)


class SeedEntry(Section):
    per_repeat: Seed = about("The first repeat's seed. Each later one is sent the next number.", ...)


def _seed(value: Any, _either: Any) -> int | SeedEntry:
    return SeedEntry.model_validate(value) if isinstance(value, dict) else _PlainSeed.validate_python(value)


_PlainSeed: TypeAdapter[int] = TypeAdapter(Seed, config=ConfigDict(defer_build=True))


def _command(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("must be a list of words, as in [python, agent.py]. No shell is run")
    return value


class AgentEntry(Section):
    command: Annotated[list[Text], Field(min_length=1), BeforeValidator(_command)] = about(
        "The program and its arguments. It runs in the grid's folder, once for each job.", ...
    )
    files: Annotated[list[kinds.FilePath], one_or_many(kinds.FilePath)] | None = about(
        "The files, folders or patterns whose hashes the run records. Default: the files that the command names."
    )
    replace: Name | None = about("A model's name that is written into the program, and stands for the one under test.")
    also: dict[str, Annotated[Object, short_for("model", dict[str, Any])]] = about(
        "Other names that it may ask for, each a `models` entry.", {}
    )
    max_calls: Annotated[int, Field(ge=1, le=MAX_AGENT_CALLS), NUMBER] = about("The most calls in one job.", 50)
    max_usd: Usd | None = about("The most that one job may cost, in US$.")


class ModelSettings(Section):
    max_tokens: Count | None = about("The cap on output tokens. Default: 8192.")
    temperature: Annotated[float, Field(ge=0), NUMBER] | None = about("Sampling temperature.")
    top_p: Annotated[float, Field(ge=0, le=1), NUMBER] | None = about("Nucleus sampling.")
    seed: Annotated[int | SeedEntry, WrapValidator(_seed)] | None = about("Sampling seed, or {per_repeat: FIRST}.")
    stop: Texts | None = about("Text that ends the answer.")
    reasoning_effort: Name | None = about("The provider's word for it, such as low or high.")
    reasoning_tokens: Annotated[int, Field(ge=0, le=10**9), NUMBER] | None = about("The budget of reasoning tokens.")
    json_schema: Object | None = about("A JSON Schema that the provider holds the answer to.")
    stream: bool | None = about("Stream the reply. Default: false.")
    extra_body: Object | None = about("More fields for the request's body.")
    system: Text | None = about("The system template, in place of the grid's.")
    prompt: Text | None = about("The prompt template, in place of the grid's.")
    prompt_file: kinds.FilePath | None = about("A file that holds the prompt template.")
    vars: dict[str, Any] | None = about("Template variables, over those of the grid.")
    shots: ShotCount | None = about("How many of the grid's `fewshot` cases it is shown. Default: their `n`.")
    route: kinds.Route | None = about("OpenRouter's choice of host: a host, a list of hosts, or its `provider` object.")
    retired: bool | None = about("Make no more calls to this model, but keep its rows and costs.")
    price: Annotated[PriceEntry | CallPriceEntry, WrapValidator(_price)] | None = about(
        "The price, where it is not known or should be overridden."
    )
    headers: Headers | None = about("More HTTP headers: text, or {env: NAME} for a key.")
    concurrency: Concurrency | None = about("The most open calls. Default: its provider's, or 32; 4 for a function.")
    rpm: Rpm | None = about("The most requests a minute.")
    tpm: Tpm | None = about("The most tokens a minute.")
    timeout: Seconds | None = about("Seconds for the whole call. Default: 600.")
    allowance: Usd | None = about("US$ to reserve for what a call may cost beyond max_tokens, such as a search fee.")
    retry_overloaded: bool | None = about("Retry an overload reply as if it were a 429. Default: false.")
    batch: bool | None = about("Call through the provider's batch API, at its batch price. Default: false.")
    cache: bool | None = about("Have shared prompts cached. Default: true at Anthropic, OpenAI and OpenRouter.")
    image_tokens: Annotated[int, Field(ge=1, le=10**6), NUMBER] | None = about(
        "The most input tokens that one image is billed as. Looked up where known."
    )
    deployment_type: DeploymentType | None = about("Of an Azure deployment, for its price. Default: the highest.")
    turns: Texts | None = about("Templates of further user messages.")
    tools: Annotated[_ToolList | CaseToolsEntry, WrapValidator(_tools)] | None = about(
        "Built-in tools, Python functions as FILE:NAME, or declarations. Or {field: NAME}, for each case's own."
    )
    state: kinds.Function | None = about(
        "The function, as FILE:NAME, that gives a case's first `job.state`. Default: {}."
    )
    user: dict[str, Any] | None = about("A simulated user: a `models` entry with its `prompt`, and its word to `stop`.")
    max_turns: Annotated[int, Field(ge=1, le=MAX_TURNS), NUMBER] | None = about(
        "The most calls to the model in one job with tools or a simulated user. Default: 8."
    )
    max_tool_bytes: Annotated[int, Field(ge=200, le=MAX_CASE_CHARS), NUMBER] | None = about(
        "The most bytes of tools' results in one turn. Default: 16,000."
    )
    tool_timeout: Seconds | None = about("Seconds for one call of a tool. Default: 30.")
    agent: AgentEntry | None = about("Your own program, whose calls go to this model.")


class RenderedEntry(Section):
    field: Name = about("The case field that holds the whole prompt, as the ledger stores it.", ...)
    turns: Annotated[int, Field(ge=0, le=MAX_TURNS), NUMBER] = about("How many later turns it has.", 0)


class ModelEntry(ModelSettings):
    axes: Object | None = about("Its place in a sweep that was written out by hand, as in {prompt: cot}.")
    rendered: RenderedEntry | None = about("In place of templates; `unpack` writes it.")
    model: Name | None = about("provider/model id.")
    name: Name | None = about("Its name in reports. Default: `model`.")
    answers: Annotated[AnswersEntry, short_for("path", AnswersEntry)] | None = about(
        "A file of answers made elsewhere, in place of `model`."
    )
    function: kinds.Function | None = about("Your Python function, as FILE:NAME.")
    http: HttpEntry | None = about("Your HTTP service.")


class UserEntry(ModelEntry):
    stop: Text = about("What it says to end the job.", "###STOP###")  # pyright: ignore


class ProviderEntry(Section):
    api: Api | None = about("The API that the endpoint speaks.")
    base_url: kinds.BaseUrl | None = about("The address, with its version (.../v1).")
    api_key_env: kinds.VariableName | None = about("The variable that holds the key.")
    headers: Headers | None = about("More HTTP headers for all its models: text, or {env: NAME} for a key.")
    simulated: bool = about("Mark this endpoint's results as simulated.", False)
    concurrency: Concurrency | None = about("The most open calls, over all its models and all the ledger's runs.")
    rpm: Rpm | None = about("The most requests a minute, over all its models and all the ledger's runs.")
    tpm: Tpm | None = about("The most tokens a minute, over all its models and all the ledger's runs.")


class PartEntry(Section):
    where: Where = about("The cases that this entry grades. Entries of one name make one view.", ...)


class GraderEntry(Section):
    """Every other key is an option of the grader's type."""

    model_config = ConfigDict(extra="allow")

    type: Name = about("A built-in type, such as exact, number, choice or judge; python; or a plug-in's.", ...)
    name: Name | None = about("The view's name. Default: `type`.")
    extract: Text | None = about("A regular expression; group 1 of its last match is graded.")
    grade_truncated: bool | None = about("Grade answers that were cut at the token cap. Default: false.")
    timeout: Seconds | None = about("Seconds to grade one answer. Default: 30, or 10 for code.")
    thinking: Literal["drop", "keep"] | None = about("keep grades the thinking too. Default: drop.")


class MembersEntry(Section):
    of: list[Annotated[GraderEntry, short_for("type", GraderEntry)]] = about("The graders that it combines.", ...)


class WeightEntry(Section):
    weight: Annotated[float, Field(gt=0, le=10**6), NUMBER] = about("Its share of a mean.", 1)


class AggregateEntry(Section):
    macro: Name | None = about("The mean of the means under each value of this field.")
    pass_at: Annotated[list[Count], one_or_many(Count)] | None = about("pass@k for each k, from the repeats.")
    pass_all: Annotated[list[Count], one_or_many(Count)] | None = about("pass^k for each k: all k repeats pass.")


def _aggregate(value: Any, _either: Any) -> str | AggregateEntry:
    if value == "majority":
        return str(value)
    if not isinstance(value, dict):
        by_k = "{pass_at: [1, 5]} for pass@k or {pass_all: [1, 5]} for pass^k"
        raise ValueError(f"must be majority, {{macro: FIELD}}, {by_k}")
    return AggregateEntry.model_validate(value)


Aggregate = Annotated[Literal["majority"] | AggregateEntry, WrapValidator(_aggregate)]


def _axis(value: Any, _either: Any) -> Any:
    """matrix.py checks its values, since what they may be depends on its name."""
    if not value or not isinstance(value, list | dict):
        raise ValueError("must list its values, as in [0, 0.7], or name them, as in {plain: {prompt_file: plain.txt}}")
    return value


class Until(Section):
    goal: Literal["best", "gate"] = about(
        "Stop once the best model is known, or once --fail-on-drop is decided.", "best"
    )
    within: Annotated[float, Field(ge=0, lt=1), NUMBER] = about(
        "A model this close to the best will do: 0.01 is one point.", 0.01
    )
    confidence: Annotated[float, Field(ge=0.5, lt=1), NUMBER] = about(
        "The least chance that the decision is right.", 0.95
    )
    seed: Seed = about("Shuffles the cases.", 0)

    @model_validator(mode="after")
    def _gate_has_no_within(self) -> Self:
        if self.goal == "gate" and "within" in self.model_fields_set:
            raise ValueError("has `within`, but a gate's margin is --fail-on-drop. Remove it")
        return self


def _cases(value: Any) -> Any:
    if isinstance(value, list):
        return None  # rows are checked as they are read
    if not isinstance(value, str | dict):
        raise ValueError("must be a file's path, a mapping with `path`, or a list of rows")
    return {"path": value} if isinstance(value, str) else value


class GridFile(Section):
    """A grid of models and cases for gridledger."""

    model_config = ConfigDict(title="gridledger grid")

    schema_url: str | None = about("Where an editor finds this schema.", alias="$schema")
    name: Name | None = about("The run's name. Default: the file's stem.")
    cases: Annotated[
        CasesEntry | None, BeforeValidator(_cases, json_schema_input_type=str | CasesEntry | list[Any])
    ] = about("The case file, or a list of rows.", ...)
    system: Text | None = about("The system template.")
    prompt: Text | None = about("The prompt template. Default: the case's `input`.")
    prompt_file: kinds.FilePath | None = about("A file that holds the prompt template.")
    vars: dict[str, Any] | None = about("More template variables. {file: PATH} stands for that file's text.")
    fewshot: FewshotEntry | None = about("Worked cases that are sent first, as chat turns.")
    budget: Usd = about("The most that the whole run may cost, in US$.", ...)
    providers: dict[str, ProviderEntry] | None = about("More endpoints, or changes to built-in ones.")
    defaults: ModelSettings | None = about("Settings for every model.")
    models: Annotated[
        list[Annotated[ModelEntry, short_for("model", ModelEntry)]], Field(min_length=1, max_length=MAX_MODELS)
    ] = about("The models to run, such as [openai/MODEL].", ...)
    matrix: dict[str, Annotated[list[Any] | dict[str, Any], WrapValidator(_axis)]] | None = about(
        "Axes of model settings or variables. Every model runs under every combination."
    )
    graders: list[Annotated[GraderEntry, short_for("type", GraderEntry)]] | None = about(
        "The views of the results. The first is primary."
    )
    repeats: Annotated[int, Field(ge=1, le=MAX_REPEATS), NUMBER] = about("How many times each model runs each case.", 1)
    breakdown: Names | None = about("Case fields, or served_by, to group scores by.")
    aggregate: Annotated[list[Aggregate], one_or_many(Aggregate)] | None = about("Further scores beside the mean.")
    cluster_by: Name | None = about("The field that related cases share.")
    on_failure: Literal["zero", "withhold"] = about("Score a failed call 0, or withhold the model's score.", "zero")
    until: Annotated[Until, short_for("goal", Until)] | None = about("Stop once the answer is known: best, or gate.")


def grid_json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **GridFile.model_json_schema()}
