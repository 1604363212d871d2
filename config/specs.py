"""A grid's models and graders with every default filled in. The plan freezes these, so they hold no key."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from itertools import count
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field

from ..common.exact_json import as_text
from .case import Case, meets

BY_CASE = "by_case"
COMPOSED = ("all", "any", "mean", "vote")  # the types of grader that have members
PAIRWISE = "pairwise"
JUDGED = ("judge", PAIRWISE)  # those that call a model
JUDGE_PREFIX, USER_PREFIX, ALSO_PREFIX = "judge:", "user:", "agent:"  # of the names of models not under test
Api = Literal["openai", "openai-responses", "anthropic", "gemini"]
DeploymentType = Literal["global", "data_zone", "regional"]
OwnApi = Literal["function", "http"]  # the user's own system
# These hold for the calls still to come, and change nothing about what was sent.
AMENDABLE = (
    *("price", "concurrency", "rpm", "tpm", "timeout", "route", "retired"),
    *("allowance", "retry_overloaded", "tool_timeout", "key_headers", "batch", "image_tokens", "deployment_type"),
    "cache",
)
LIMITS = ("concurrency", "rpm", "tpm")
# Fields of a request that only say what the provider keeps and returns beside the answer.
STORAGE_FIELDS = ("store", "include")
# Plans of 0.1.0 and 0.2.0 hold these hashes of the bundled suites' graders, which are known by type and rules instead.
_SUITE_GRADER_HASHES = (
    "ad498c5a56b972dfa7f5ace7300dfc797c787afe261c342e099247ba15a15828",  # cents_matter
    "c0d62a3763f7ff1f39be9fe793f5ee5864aa675e155931eca057324827fa9403",  # csv_contract
    "fcfd8efde289146fc353fd115e554cf1f887980126c834b02669bb9e6eb05625",  # pixrecon
)


class Frozen(BaseModel):
    # A worker that ignored a newer version's setting would pay for another call than the one that was planned.
    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid")


def added(default: Any) -> Any:
    """A field that the first release lacked. Plans hold the JSON's hash, so it is left out while at its default."""
    return Field(default=default, exclude_if=lambda value: value == default)


class Rates(Frozen):
    """US$ per million tokens. A cache rate that is left out is the input rate, but see `price_at`."""

    input: Decimal
    output: Decimal
    cached_input: Decimal | None = None
    cache_write: Decimal | None = None


class Tier(Rates):
    """Rates for all the tokens of a call whose input is longer than `above_input_tokens`."""

    above_input_tokens: int


class Period(Rates):
    """Rates that hold daily from `start`, in UTC, until the next period's."""

    since: date | None = None  # from this day on, its periods replace the earlier ones
    start: time = time()
    per_request: Decimal = Decimal(0)
    tiers: tuple[Tier, ...] = ()


class Price(Rates):
    per_request: Decimal = Decimal(0)  # US$ a call
    tiers: tuple[Tier, ...] = ()
    source: str = "grid"
    variants: dict[str, "Price"] = added({})  # for a reply that names another service tier or region than was requested
    ceiling: Rates | None = added(None)  # of a more expensive tier or host that may serve a call unrequested
    until: date | None = added(None)  # the day, in UTC, on which it must be looked up again
    schedule: tuple[Period, ...] = added(())  # in order, if it varies with time. The rates above are then the highest

    @property
    def is_looked_up(self) -> bool:
        return self.source != "grid"


class Provider(Frozen):
    name: str
    api: Api | OwnApi
    base_url: str  # with the version, and no trailing slash. For `http` the whole URL, and for `function` empty
    api_key_env: str | None = None
    simulated: bool = False
    # Over all its models, and all the runs of a ledger.
    concurrency: int | None = added(None)
    rpm: float | None = added(None)
    tpm: float | None = added(None)


class ToolSpec(Frozen):
    name: str = ""  # with the next two, planning reads it from the function
    description: str = ""
    parameters: dict[str, Any] = {}
    function: str | None = None  # a built-in tool, or FILE:NAME. None if it is only declared: a call is then the answer
    code_path: str | None = None
    code_sha256: str | None = None
    code_imports: dict[str, str] = {}
    code_loads: dict[str, str] = added({})
    takes_job: bool = added(False)


class KeyHeader(Frozen):
    env: str
    prefix: str = ""


class ReplyPaths(Frozen):
    """Where an HTTP service's reply holds the answer, in JMESPath."""

    text: str
    data: str | dict[str, str] | None = None


class Code(Frozen):
    """The file of a `function`. Planning adds the hashes."""

    path: str
    sha256: str = ""
    imports: dict[str, str] = {}  # the hash of each file beside it that it imports, by relative path
    loads: dict[str, str] = added({})  # and of each other file of the project that it loads. Older plans have none


class AgentSpec(Frozen):
    """The user's program, which is run once for each job."""

    command: tuple[str, ...]
    folder: str
    files: dict[str, str] = {}  # the hash of each, by its path from the folder
    replace: str | None = None
    also: dict[str, "ModelSpec"] = {}  # by the name that the program uses. Its lane's spec is the one with a price
    max_calls: int = 50
    max_usd: Decimal | None = None
    processes: int = 8  # at once

    def request_settings(self) -> dict[str, Any]:
        own = self.model_dump(mode="json", include={"command", "replace", "max_calls", "max_usd"})
        own |= {f"also.{name}": each.request_settings() for name, each in self.also.items()}
        hashes = {f"the hash of {file}": sha256 for file, sha256 in self.files.items()}
        return {f"agent.{key}": value for key, value in own.items()} | hashes


class ModelSpec(Frozen):
    """One `models` entry. Answers made elsewhere have no provider and no price."""

    name: str
    provider: Provider | None = None
    model: str = ""  # the provider's own id for it, a function's FILE:NAME, or a service's host and path
    price: Price | None = None

    max_tokens: int = 8192
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: tuple[str, ...] | None = None
    reasoning_effort: str | None = None
    reasoning_tokens: int | None = None
    json_schema: dict[str, Any] | None = None
    extra_body: dict[str, Any] | None = None
    route: dict[str, Any] | None = None  # OpenRouter's `provider` object
    stream: bool = False

    retired: bool = False
    concurrency: int = 32
    rpm: float | None = None
    tpm: float | None = None
    timeout: float = 600
    allowance: Decimal | None = added(None)  # US$ reserved for what a call may cost beyond its token cap
    retry_overloaded: bool = added(False)

    seed_per_repeat: bool = added(False)
    batch: bool = added(False)
    cache: bool | None = added(None)  # None leaves it to the provider: see providers/caching.py
    image_tokens: int | None = added(None)  # the most that one image is billed as
    deployment_type: DeploymentType | None = added(None)  # which of Azure's prices is looked up
    structured_verdict: bool = added(False)  # a judge is sent the verdict's schema. Planning decides, once for a run

    turns: int = added(0)  # how many scripted turns follow the first message. Their text is in each case's prompt
    tools: tuple[ToolSpec, ...] = added(())
    max_turns: int = added(8)
    max_tool_bytes: int = added(16_000)  # of all the results of one turn
    tool_timeout: float = added(30.0)
    tools_field: str | None = added(None)  # in which each case declares its own. They are in its prompt
    state: ToolSpec | None = added(None)  # the function that gives a case's first state
    user_stop: str | None = added(None)  # if it has a simulated user: what that says to end the job

    headers: dict[str, str] = added({})
    key_headers: dict[str, KeyHeader] = added({})
    reply_paths: ReplyPaths | None = added(None)  # its body is in each case's prompt
    code: Code | None = added(None)
    gets_vars: bool = added(False)  # in its case's fields, so in each prompt. Earlier releases gave a function none

    agent: AgentSpec | None = added(None)
    for_agents: bool = added(False)  # it stands under an agent's `also`

    @property
    def is_proxied(self) -> bool:
        """Whether its requests are written by an agent."""
        return self.agent is not None or self.for_agents

    @property
    def with_also(self) -> list["ModelSpec"]:
        """It, and the other models that its agent may call."""
        return [self, *(self.agent.also.values() if self.agent else ())]

    @property
    def is_own_system(self) -> bool:
        return self.code is not None or self.reply_paths is not None

    def for_repeat(self, repeat: int) -> "ModelSpec":
        """The settings that this repeat is sent."""
        if not self.seed_per_repeat or self.seed is None:
            return self
        return self.model_copy(update={"seed": self.seed + repeat - 1, "seed_per_repeat": False})

    @property
    def token_cap(self) -> int | None:
        return None if self.provider is None or self.is_own_system else self.max_tokens

    @property
    def key_variables(self) -> list[str]:
        names = [self.provider and self.provider.api_key_env, *(each.env for each in self.key_headers.values())]
        return [name for name in dict.fromkeys(names) if name]

    @property
    def runs_tools(self) -> bool:
        return any(tool.function for tool in self.tools)

    @property
    def has_tools(self) -> bool:
        return bool(self.tools or self.tools_field)

    @property
    def converses(self) -> bool:
        """Whether its replies are kept as messages, which may call tools or be sent back."""
        return bool(self.has_tools or self.turns or self.user_stop)

    @property
    def has_state(self) -> bool:
        return self.state is not None or any(tool.takes_job for tool in self.tools)

    @property
    def functions(self) -> tuple[ToolSpec, ...]:
        """Its tools, and the function that starts its state."""
        return (*self.tools, self.state) if self.state else self.tools

    @property
    def max_steps(self) -> int:
        """The most answered calls that one job may have, but for its user's and judges'."""
        if self.agent:
            return self.agent.max_calls
        return self.max_turns if self.runs_tools or self.user_stop else 1 + self.turns

    def source(self) -> dict[str, Any]:
        """Who answers. A local server may come back on another port, but another host may be serving anything."""
        if (provider := self.provider) is None:
            return {"provider": "imported answers"}
        address = urlsplit(provider.base_url)
        who = {"provider": provider.name, "api": provider.api, "the provider's host": address.hostname}
        source: dict[str, Any] = who | {"model": self.model}
        if self.headers:  # one may choose a tenant, a deployment or a beta
            source["headers"] = {name.lower(): text for name, text in self.headers.items()}
        if self.reply_paths:
            source |= {"port": address.port, "query": address.query, **self.reply_paths.model_dump()}
        if code := self.code:
            hashes = {self.model.rpartition(":")[0]: code.sha256, **code.imports}
            source |= {f"the hash of {file}": sha256 for file, sha256 in hashes.items()}
        return source

    def loaded_files(self) -> dict[str, str]:
        """The hashes in `loads`. They stand apart from `request_settings`, so that older runs' answers still match."""
        files = {f"{file}, which {f.name} loads,": h for f in self.functions for file, h in f.code_loads.items()}
        return files | (self.code.loads if self.code else {})

    def request_settings(self) -> dict[str, Any]:
        """All that an answer depends on, but for the prompt."""
        source = self.source()
        source.pop("port", None)  # the same entry may move, though to `--reuse` two ports are two services
        in_source = ("provider", "model", "headers", "reply_paths", "code", "agent")
        apart: dict[str, Any] = dict.fromkeys(("name", "gets_vars", "structured_verdict", *in_source, *AMENDABLE), True)
        local = {"code_path", "code_loads"}
        within = {"tools": {"__all__": local}, "state": local, "extra_body": set(STORAGE_FIELDS)}
        settings = self.model_dump(mode="json", exclude=apart | within)
        settings |= self.agent.request_settings() if self.agent else {}
        return source | settings | {"extra_body": settings["extra_body"] or None}


class Shown(Frozen):
    """What a judge is shown in place of the prompt that imported answers lack: these, or else the case's input."""

    imported: bool = False  # whether the run has any
    system: str | None = None
    prompt: str | None = None
    variables: str = "{}"  # JSON, so that numbers stay as written


class GraderSpec(Frozen):
    """One `graders` entry, which makes one view of the results."""

    name: str
    type: str
    extract: str | None = None
    grade_truncated: bool = False
    timeout: float = 30  # seconds for one answer
    options: dict[str, Any] = {}  # the type's own settings
    code_path: str | None = None  # where the user's own grader file was when the run was planned
    code_sha256: str | None = None  # of that file, or of a plug-in's module
    code_imports: dict[str, str] = added({})  # the hash of each file beside it that it imports, by relative path
    code_loads: dict[str, str] = added({})  # as `Code.loads`
    thinking: Literal["drop", "keep"] = added("drop")
    rules: int = added(1)  # the version of gridledger's own rules for this view: see `grading.registry.rules_of`
    where: dict[str, list[str]] = added({})  # of a part: the cases that it grades
    parts: tuple["GraderSpec", ...] = added(())  # of a view of type BY_CASE, which grades nothing itself
    shown: Shown | None = added(None)  # of a judge. Earlier releases' have none: they see all fields, and no image
    rubric_first: bool = added(False)  # in a judge's prompt. Earlier releases put it last
    sees_calls: bool = added(False)  # whether a judge is shown the calls of tools that were run, as theirs were not
    members: tuple["GraderSpec", ...] = added(())  # of a type in COMPOSED, which only combines their scores
    value: Any = added(None)  # stands in for the expected answer. Its texts are templates
    negated: bool = added(False)
    weight: float = added(1.0)  # of a member of a mean
    judge: int = added(0)  # which of its view's judges it calls

    @property
    def leaves(self) -> list["GraderSpec"]:
        """The graders in it that read an answer themselves, in order."""
        return [leaf for each in self.parts or self.members for leaf in each.leaves] or [self]

    def with_leaves(self, change: Callable[["GraderSpec"], "GraderSpec"]) -> "GraderSpec":
        if not (inner := self.parts or self.members):
            return change(self)
        changed = tuple(each.with_leaves(change) for each in inner)
        return self.model_copy(update={"parts" if self.parts else "members": changed})

    @property
    def types(self) -> set[str]:
        return {each.type for each in self.leaves}

    @property
    def against(self) -> str | None:
        """The model whose answers a pairwise grader sets the others' beside."""
        return self.options["against"] if self.type == PAIRWISE else None

    @property
    def judge_calls(self) -> Counter[tuple[int, str | None]]:
        """The most that one answer needs, by which judge is called and the model whose answer it is shown too."""
        calls = Counter({(self.judge, self.against): 2 if self.against else 1} if self.type in JUDGED else {})
        for each in self.parts:
            calls |= each.judge_calls
        return sum((each.judge_calls for each in self.members), calls)

    def member_names(self) -> list[str]:
        """As a grade's metrics have them: `outer/inner` for a member's member."""
        own = (each.name + inner for each in self.members for inner in ("", *(f"/{n}" for n in each.member_names())))
        return list(dict.fromkeys([*own, *(name for each in self.parts for name in each.member_names())]))

    @property
    def user_code_sha256(self) -> str | None:
        """What two views are compared by: `code_sha256`, unless that is a bundled grader's."""
        if self.code_sha256 in _SUITE_GRADER_HASHES:
            return next(filter(None, (part.user_code_sha256 for part in self.parts)), None)
        return self.code_sha256

    @property
    def members_code(self) -> list[tuple[str | None, dict[str, str]]]:
        """The hashes of the user's files that its members run."""
        leaves = (leaf for each in self.parts or (self,) if each.members for leaf in each.leaves)
        return [(each.code_sha256, each.code_imports | each.code_loads) for each in leaves if each.code_sha256]

    @property
    def rules_by_part(self) -> list[int]:
        return [each.rules for each in self.leaves]

    def with_rules(self, by_part: list[int]) -> "GraderSpec":
        rules = iter(by_part)
        return self.with_leaves(lambda leaf: leaf.model_copy(update={"rules": next(rules, leaf.rules)}))

    def for_case(self, case: bytes) -> "GraderSpec":
        """Planning has checked that exactly one part takes each case."""
        if not self.parts:
            return self
        fields = Case.from_bytes(case).fields
        return next((part for part in self.parts if meets(fields, part.where)), self)

    def settings(self) -> dict[str, Any]:
        """The user's choices that decide a grade. Only to `code` is the time limit one of them."""
        apart = {"code_path", "code_sha256", "code_imports", "code_loads", "rules", "parts", "shown", "rubric_first"}
        apart |= {"sees_calls", "members"}
        own = self.model_dump(exclude=apart if self.type == "code" else apart | {"timeout"})
        parts = [part.settings() | {"code": part.user_code_sha256} for part in self.parts]
        members = [each.settings() for each in self.members]
        return own | ({"parts": parts} if parts else {"members": members} if members else {})


def axes_suffix(axes: Mapping[str, Any]) -> str:
    """What `matrix` adds to the name of a `models` entry."""
    return f"[{','.join(f'{name}={as_text(value)}' for name, value in axes.items())}]" if axes else ""


def free_name(name: str, taken: Container[str | None]) -> str:
    return next(each for n in count(1) if (each := name if n == 1 else f"{name} ({n})") not in taken)


def key_variables(models: Iterable[ModelSpec]) -> list[str]:
    return [variable for model in models for each in model.with_also for variable in each.key_variables]
