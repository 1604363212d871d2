"""Every fault that a scenario can name, and the providers' error replies.

An error with a plain name (`quota`) takes the form of the API that was called. One with a provider in front
(`groq.daily_tokens`) is that provider's form on any path.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

Family = Literal["openai", "anthropic", "gemini"]
_FAMILIES: tuple[Family, ...] = ("openai", "anthropic", "gemini")
_KINDS = {  # Anthropic's and Gemini's name for each status. 400 and 500 stand for the rest of their classes.
    400: ("invalid_request_error", "INVALID_ARGUMENT"),
    401: ("authentication_error", "UNAUTHENTICATED"),
    402: ("billing_error", "FAILED_PRECONDITION"),
    403: ("permission_error", "PERMISSION_DENIED"),
    404: ("not_found_error", "NOT_FOUND"),
    408: ("timeout_error", "DEADLINE_EXCEEDED"),
    413: ("request_too_large", "INVALID_ARGUMENT"),
    429: ("rate_limit_error", "RESOURCE_EXHAUSTED"),
    500: ("api_error", "INTERNAL"),
    503: ("api_error", "UNAVAILABLE"),
    504: ("timeout_error", "DEADLINE_EXCEEDED"),
    529: ("overloaded_error", "INTERNAL"),
}


@dataclass(frozen=True, slots=True)
class Error:
    """A status and the `error` object of the body. Its message may name `{key}`, `{model}` and `{prompt}`."""

    status: int
    fields: Mapping[str, Any]
    envelope: Mapping[str, Any] = field(default_factory=dict)
    is_transient: bool = False  # Waiting helps, so the reply may carry a wait hint.
    billed: bool = False

    def body(self, *, key: str = "", model: str = "", prompt: str = "") -> dict[str, Any]:
        message = self.fields["message"].replace("{key}", key).replace("{model}", model).replace("{prompt}", prompt)
        return {**self.envelope, "error": {**self.fields, "message": message}}


def _openai(status: int, code: str | None, message: str, kind: str = "invalid_request_error") -> Error:
    return Error(status, {"message": message, "type": kind, "param": None, "code": code})


def _kinds(status: int) -> tuple[str, str]:
    return _KINDS.get(status) or _KINDS[500 if status >= 500 else 400]


def _anthropic(status: int, message: str, error_code: str | None = None) -> Error:
    details = {"details": {"error_code": error_code}} if error_code else {}
    return Error(status, {"type": _kinds(status)[0], "message": message, **details}, {"type": "error"})


def _gemini(status: int, message: str, *details: Mapping[str, Any]) -> Error:
    fields = {"code": status, "message": message, "status": _kinds(status)[1]}
    return Error(status, fields | ({"details": details} if details else {}))


def _gemini_quota(*quota_ids: str) -> Error:
    violations = [{"quotaId": quota_id} for quota_id in quota_ids]
    failure = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": violations}
    return _gemini(429, "You exceeded your current quota.", failure)


def _openrouter(status: int, message: str, **metadata: str) -> Error:
    return Error(status, {"code": status, "message": message} | ({"metadata": metadata} if metadata else {}))


def plain_error(family: Family, status: int, message: str) -> Error:
    """The form an API gives an error that has nothing special to say."""
    if family == "openai":
        return _openai(status, None, message, "server_error" if status >= 500 else "invalid_request_error")
    return (_anthropic if family == "anthropic" else _gemini)(status, message)


def _each(status: int, message: str, **own: Error) -> dict[Family, Error]:
    return {family: own.get(family) or plain_error(family, status, message) for family in _FAMILIES}


_PER_MINUTE = "GenerateRequestsPerMinutePerProjectPerModel"
_PER_DAY = "GenerateRequestsPerDayPerProjectPerModel"
_BAD_KEY = "Incorrect API key provided: {key}."
_NO_MODEL = "The model {model} does not exist."
_KEY_INVALID = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
_RATE_LIMIT = "Rate limit reached for {model}."
_GROQ_LIMIT = "Rate limit reached for model {model} on "
_TOO_LARGE = "Request too large for {model} on tokens per min (TPM)."
_SPENT = "No further use is allowed."
_OPENAI_SPENT = (
    "credit_balance_exhausted",
    "organization_usage_limit_exceeded",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "api_key_spend_limit_exceeded",
)

_Errors = dict[str, Error | dict[Family, Error]]

_TRANSIENT: _Errors = {
    "rate_limit": _each(
        429,
        _RATE_LIMIT,
        openai=_openai(429, "rate_limit_exceeded", _RATE_LIMIT, "requests"),
        gemini=_gemini_quota(_PER_MINUTE),
    ),
    "openai.slow_down": _openai(429, "slow_down", "Requests are rising too fast.", "rate_limit_error"),
    "openai.resource_unavailable": _openai(429, "resource_unavailable", "No flex capacity is free."),
    "openai.server_is_overloaded": _openai(503, "server_is_overloaded", "Try again later.", "server_error"),
    "anthropic.ramp_limit": _anthropic(429, "Use is rising too fast.", "ramp_limit_exceeded"),
    "gemini.exhausted": _gemini(429, "Resource has been exhausted."),
    "openrouter.rate_limit": _openrouter(429, "Rate limit exceeded.", error_type="rate_limit_exceeded"),
    "openrouter.in_flight_budget": _openrouter(
        402, "Open requests hold the remaining credit.", limit_source="openrouter_in_flight_budget"
    ),
    "azure.rate_limit": Error(429, {"code": "429", "message": "The deployment is over its rate limit."}),
    "groq.rate_limit": _openai(429, "rate_limit_exceeded", _GROQ_LIMIT + "tokens per minute (TPM).", "tokens"),
    "deepseek.concurrency": _openai(429, None, "Too many open requests.", "rate_limit_error"),
}
_BILLED: _Errors = {
    "error_with_usage": _each(400, "The answer could not be finished."),
    "request_timeout": _each(408, "The request timed out."),
    "gateway_timeout": _each(504, "The upstream host timed out."),
    "openrouter.edge_timeout": _openrouter(524, "The upstream host timed out."),
    "azure.content_filter": Error(
        400, {"code": "content_filter", "param": "prompt", "message": "The prompt was filtered."}
    ),
    "groq.json_validate_failed": _openai(400, "json_validate_failed", "Failed to generate JSON."),
}
_OTHERS: _Errors = {
    "quota": {
        "openai": _openai(429, "insufficient_quota", "You exceeded your current quota.", "insufficient_quota"),
        "anthropic": _anthropic(429, _SPENT, "enforced_spend_limit_reached"),
        "gemini": _gemini_quota(_PER_MINUTE, _PER_DAY),
    },
    "bad_key": {
        "openai": _openai(401, "invalid_api_key", _BAD_KEY),
        "anthropic": _anthropic(401, _BAD_KEY),
        "gemini": _gemini(400, "API key not valid: {key}.", _KEY_INVALID),
    },
    "too_large": {
        "openai": _openai(429, "rate_limit_exceeded", _TOO_LARGE, "tokens"),
        "anthropic": _anthropic(413, "The request is larger than the model takes."),
        "gemini": _gemini(400, "The input has more tokens than the model takes."),
    },
    "unknown_model": _each(404, _NO_MODEL, openai=_openai(404, "model_not_found", _NO_MODEL)),
    "no_credit": _each(402, "The credit balance is too low."),
    "bad_request": _each(400, "The messages could not be processed."),
    "quoted_prompt": _each(400, "The message '{prompt}' could not be processed."),
    "forbidden": _each(403, "The input was flagged by moderation."),
    "redirect": _each(307, "The endpoint has moved."),
    "server_error": _each(500, "The server failed."),
    "bad_gateway": _each(502, "The upstream host failed."),
    "overloaded": _each(503, "Overloaded.", anthropic=_anthropic(529, "Overloaded.")),
    **{f"openai.{code}": _openai(429, code, _SPENT) for code in _OPENAI_SPENT},
    "openai.bio_policy": _openai(400, "bio_policy", "This request cannot be served."),
    "anthropic.contract_spend_limit": _anthropic(429, _SPENT, "contract_spend_limit_reached"),
    "anthropic.own_spend_limit": _anthropic(400, "You have reached your specified API usage limits."),
    "gemini.spending_cap": _gemini(429, "The project is over its monthly spending cap."),
    "openrouter.no_credit": _openrouter(402, "Insufficient credits."),
    "openrouter.key_budget": _openrouter(403, "Key limit exceeded."),
    "openrouter.free_tier_daily": _openrouter(429, "Rate limit exceeded.", limit_source="openrouter_free_tier_daily"),
    "openrouter.free_models_per_day": _openrouter(429, "Rate limit exceeded: free-models-per-day."),
    "openrouter.no_host": _openrouter(503, "No host meets the routing requirements."),
    "groq.daily_tokens": _openai(429, "rate_limit_exceeded", _GROQ_LIMIT + "tokens per day (TPD).", "tokens"),
    "groq.daily_requests": _openai(429, "rate_limit_exceeded", _GROQ_LIMIT + "requests per day (RPD).", "requests"),
    "groq.spend_cap": _openai(400, "blocked_api_access", "API access is blocked."),
    "groq.capacity_exceeded": _openai(498, "capacity_exceeded", "The flex tier is full.", "server_error"),
    "deepseek.balance": _openai(402, "invalid_request_error", "Insufficient Balance", "unknown_error"),
}
ERRORS: dict[str, dict[Family, Error]] = {
    name: {
        family: replace(error, is_transient=name in _TRANSIENT, billed=name in _BILLED)
        for family, error in (forms if isinstance(forms, dict) else dict.fromkeys(_FAMILIES, forms)).items()
    }
    for name, forms in (_TRANSIENT | _BILLED | _OTHERS).items()
}

# A 200 whose content is not a plain answer.
UNANSWERED = {  # What is said in place of the text and the tool calls, and the finish.
    "empty": ("", "stop"),
    "thinking": ("", "length"),
    "filtered": ("", "content_filter"),
    "blocked_prompt": ("", "blocked_prompt"),
    "refusal": ("I cannot help with that.", "refusal"),
}
IN_BAND_STATUS = {"error_in_200": 502, "rate_limit_in_200": 429, "error_in_choice": 502, "stream_error": 502}
WITHOUT_USAGE = ("no_usage", "stream_error", "error_line")
_ODD_USAGE = ("truncated", "over_cap", "zero_counts", "no_output_count", "usage_in_choice")

# The model did the work, and the bytes go wrong on the way.
SILENT = ("drop", "stall")  # Not even a status line is sent.
HALVED = ("drop_mid_body", "stall_mid_body", "cut_stream")
WIRE_FAULTS = frozenset({*SILENT, *HALVED, "endless", "left_open", "padded", "swelling_gzip", "trickle", "unreadable"})

FAULTS = frozenset({*ERRORS, *UNANSWERED, *IN_BAND_STATUS, *WITHOUT_USAGE, *_ODD_USAGE, *WIRE_FAULTS})
