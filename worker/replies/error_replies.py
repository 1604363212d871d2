"""What an error reply means. Status alone cannot tell: many a 429 is a spent quota, and many a 400 a bad key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ...config.providers.reply_json import as_object, as_objects, as_text, parse
from ...config.specs import ModelSpec
from ...ledger.receipt import MoneyLine, Receipt, Result
from .retry_after import wait_hint

_MOST_CHARACTERS_READ = 8192


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_SPENT = _any_of(
    r"insufficient[_ ](quota|credits?|balance|funds)",
    r"credit[_ ]balance|credits? (are|is) depleted|out of credits",
    r"(usage|spend|spending|budget|key|credit)[_ ](limit|cap)",
    r"(?<!thinking[_ ])budget(?!_tokens).{0,30}(exceeded|exhausted|reached)|exceeded (\w+ )?budget",
    r"blocked_api_access|billing_(hard_limit|not_active|error|disabled)",
)
_DAILY = _any_of(r"per[-_ ]?day|free_tier_daily|\b[TR]PD\b|daily (\w+ )?(limit|quota)")
_BAD_KEY = _any_of(
    r"api[-_ ]?key|subscription key|\b(invalid|expired|revoked|disabled) (access |auth |bearer )?(key|token)\b(?! id)",
    r"\bkey (is |was |has |has been )?(invalid|expired|revoked|disabled|not valid)",
    r"authenticat|unauthori[sz]ed|permission_?(error|denied)|credentials|account_deactivated|has been disabled",
)
_BAD_MODEL = _any_of(
    r"model_(not_found|decommissioned)|DeploymentNotFound|not a valid model|(invalid|unknown|no such) model\b",
    r"\bmodel\b( \S+)? (does not exist|not exist|(is |was )?not found)|access to (the )?model|model name format",
)
_NEVER_FITS = _any_of(r"request[_ ]too[_ ]large")
_ABOUT_INPUT = _any_of(
    r"context[_ ](length|window|size)|(prompt|input|string|message)s?[_ ](is |are )?too[_ ](long|large)",
    r"input token count|reduce the length|string_above_max_length|request[_ ]too[_ ]large",
    r"content[_ ](filter|policy|management)|moderation|flagged|invalid_prompt|content exists risk|guardrail",
    r"surrogate|must be non-empty|non-whitespace text",
)
_TOKEN_LIMIT = re.compile(r"\bLimit:? (\d{1,12})\b")


@dataclass(frozen=True, slots=True)
class Complaint:
    """An error in any provider's form."""

    error: dict[str, Any]
    message: str
    codes: str  # every machine-readable name that it carries
    upstream: str  # what the host behind OpenRouter said

    @classmethod
    def from_body(cls, body: bytes) -> Self:
        document = parse(body)
        if isinstance(document, list) and document:
            document = document[0]
        if not isinstance(document, dict):
            return cls.from_error(body[: 4 * _MOST_CHARACTERS_READ].decode("utf-8", "replace"))
        return cls.from_error(document.get("error") or document)

    @classmethod
    def from_error(cls, error: Any) -> Self:
        error = error if isinstance(error, dict) else {"message": error}
        metadata, details = as_object(error.get("metadata")), error.get("details")
        holders = [error, metadata, as_object(details), *as_objects(details)]
        holders += [violation for each in as_objects(details) for violation in as_objects(each.get("violations"))]
        names = ("code", "type", "status", "error_code", "error_type", "limit_source", "reason", "quotaId")
        codes = [as_text(holder.get(name)) for holder in holders for name in names]
        if any(holder.get("quotaValue") == "0" for holder in holders):
            codes.append("insufficient_quota")  # a limit of nothing, as on a free tier that lacks the model
        # Servers built on FastAPI put theirs under `detail`.
        faults = [as_text(each.get("msg")) for each in as_objects(error.get("detail"))]
        message = as_text(error.get("message")) or as_text(error.get("detail")) or "; ".join(faults)
        return cls(error, message, " ".join(dict.fromkeys(filter(None, codes))), as_text(metadata.get("raw")))

    def __str__(self) -> str:
        return " ".join(filter(None, [self.message, self.codes and f"({self.codes})", self.upstream]))

    def says(self, pattern: re.Pattern[str]) -> bool:
        """Other fields are not searched: some quote the prompt, or the state of an account that is not the user's."""
        return any(pattern.search(text, 0, _MOST_CHARACTERS_READ) for text in (self.codes, self.message))

    @property
    def about_input(self) -> bool:
        return self.says(_ABOUT_INPUT) or bool(_ABOUT_INPUT.search(self.upstream, 0, _MOST_CHARACTERS_READ))


def read_rejection(model: ModelSpec, status: int, headers: Mapping[str, str], body: bytes) -> Receipt:
    """The receipt for any status but 2xx."""
    complaint = Complaint.from_body(body)
    error = f"HTTP {status}: {complaint}".removesuffix(": ")
    if status == 408 or not 400 <= status < 500:
        moved = "Redirects are never followed: set the provider's base_url to the final address."
        return Receipt(Result.PROVIDER_ERROR, MoneyLine.UNRESOLVED, error=error, remedy=moved if status < 400 else None)
    if status in (413, 429) and complaint.says(_NEVER_FITS):
        return _never_fits(model, complaint, error)
    if remedy := _remedy_for_refusal(model, status, headers, complaint):
        return Receipt(Result.REFUSED, MoneyLine.REJECTED, error=error, remedy=remedy)
    if status == 429:
        wait = wait_hint(headers, complaint.error, complaint.message[:_MOST_CHARACTERS_READ])
        return Receipt(Result.RATE_LIMITED, MoneyLine.REJECTED, error=error, wait_seconds=wait)
    return Receipt(
        Result.PROVIDER_ERROR, MoneyLine.REJECTED, error=error, about_input=status == 413 or complaint.about_input
    )


def key_remedy(model: ModelSpec) -> str:
    assert model.provider is not None
    if variable := model.provider.api_key_env:
        return f"Set {variable} to a key that may use this model, then resume."
    return f"No key was sent: name its variable in providers.{model.provider.name}.api_key_env, then run again."


def _never_fits(model: ModelSpec, complaint: Complaint, error: str) -> Receipt:
    """If the cap alone is over the limit, every prompt will fail the same way."""
    limit = _TOKEN_LIMIT.search(complaint.message, 0, _MOST_CHARACTERS_READ)
    return Receipt(
        Result.PROVIDER_ERROR,
        MoneyLine.REJECTED,
        error=error,
        remedy="Lower max_tokens or shorten the prompt, or raise the limit with the provider.",
        about_input=not limit or int(limit[1]) > model.max_tokens,
    )


def _remedy_for_refusal(model: ModelSpec, status: int, headers: Mapping[str, str], complaint: Complaint) -> str | None:
    """None unless it is the key, quota, credit or model name that was refused."""
    may_be_about_account = status in (400, 403) and not complaint.about_input
    if status == 402 and "openrouter_in_flight_budget" in complaint.codes:
        return "The open calls could cost more than the credit left: lower concurrency or add credit, then resume."
    if status == 401:
        return key_remedy(model)
    if status == 402 or ((status == 429 or may_be_about_account) and complaint.says(_SPENT)):
        return "Add credit, raise the limit with the provider or wait for the quota to renew, then resume."
    if status == 429 and complaint.says(_DAILY):
        return "The day's quota is spent: wait for it to renew or raise it with the provider, then resume."
    if status == 429 and headers.get("x-should-retry") == "false":
        return "The provider says that retrying will not help: check the account's limits, then resume."
    if status == 404 and "no endpoints found" in complaint.message.lower():
        return "No host fits the model's id, price and route: correct one (a higher price admits more), then run again."
    if status == 404 or (may_be_about_account and complaint.says(_BAD_MODEL)):
        return f"Check the model id {model.model!r}, your access to it and the provider's base_url, then run again."
    if may_be_about_account and complaint.says(_BAD_KEY):
        return key_remedy(model)
    return None
