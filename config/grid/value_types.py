"""The kinds of value that a grid's settings take, each with its check and its message."""

import codecs
import re
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from ...common.exact_json import WrittenNumber
from ...common.usd import MAX_BUDGET_USD
from ..cases.field_roles import CONTROL_CHARACTER
from ..formats.yamlfile import Bare
from ..limits import MAX_NAME_CHARS
from ..nested import with_leaves
from ..providers.built_in import is_web_address

_LOOSE_NUMBER = re.compile(r"[-+]?(?:[1-9][0-9]{0,2}(?:_[0-9]{3}){1,5}|[0-9]*\.[0-9]+|[0-9]+\.)|\+[0-9]{1,18}")
_KEY_PARAMETER = re.compile(r"(auth|key|token|secret|password|signature|^sig|^code)$", re.IGNORECASE)
_SPELLINGS = {"True": True, "TRUE": True, "False": False, "FALSE": False, "Null": None, "NULL": None}


def as_setting(value: Any) -> Any:
    """Plain JSON values, with `True`, `.5` and `1_000` read as a setting means them."""
    if isinstance(value, dict | list):
        return with_leaves(value, as_setting)
    if isinstance(value, WrittenNumber):
        if abs(value) == float("inf"):
            raise ValueError("holds a number that is too large")
        return float(value)
    if not isinstance(value, Bare):
        return value
    if _LOOSE_NUMBER.fullmatch(value):
        return as_setting(WrittenNumber(value)) if "." in value else int(value)
    return _SPELLINGS.get(value, str(value))


def as_setting_text(value: Any) -> Any:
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


def _distinct_names(names: list[str]) -> list[str]:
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


def checked_jmespath(value: str) -> str:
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


def one_or_many(item: Any) -> BeforeValidator:
    """A single value stands for a list of one."""
    return BeforeValidator(lambda v: v if isinstance(v, list) else [v], json_schema_input_type=item | list[item])


def short_for(key: str, entry: Any) -> BeforeValidator:
    """Bare text stands for a mapping with this one key."""
    return BeforeValidator(lambda v: {key: v} if isinstance(v, str) else v, json_schema_input_type=str | entry)


NUMBER = BeforeValidator(_number)
Text = Annotated[str, BeforeValidator(as_setting_text, json_schema_input_type=str | float)]
Name = Annotated[Text, AfterValidator(_name)]
FilePath = Annotated[str, Field(min_length=1), BeforeValidator(as_setting_text)]
Usd = Annotated[Decimal, BeforeValidator(_usd), WithJsonSchema({"type": ["number", "string"], "minimum": 0})]
Count = Annotated[int, Field(ge=1, le=10**9), NUMBER]
Seconds = Annotated[float, Field(gt=0, le=7 * 86_400), NUMBER]
Object = Annotated[dict[str, Any], BeforeValidator(as_setting)]
Seed = Annotated[int, Field(gt=-(2**53), lt=2**53), NUMBER]
JmesPath = Annotated[Text, AfterValidator(checked_jmespath)]
ColumnNames = Annotated[list[Name], Field(min_length=1), AfterValidator(_distinct_names)]
BaseUrl = Annotated[str, AfterValidator(_base_url)]
ServiceUrl = Annotated[str, AfterValidator(_service_url)]
Function = Annotated[str, AfterValidator(_function)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
Encoding = Annotated[Text, AfterValidator(_encoding)]
Delimiter = Annotated[str, AfterValidator(_delimiter)]
Route = Annotated[dict[str, Any], BeforeValidator(_route, json_schema_input_type=str | list[str] | dict[str, Any])]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


def about(description: str, default: Any = None, **rules: Any) -> Any:
    return Field(default, description=description, **rules)
