"""Every form of error that providers are known to send, and every form of wait hint."""

import pytest

from support.caller import APIS

WAIT = ("rate_limited", "rejected")
PARK = ("refused", "rejected")
FAIL = ("provider_error", "rejected")
MAYBE_BILLED = ("provider_error", "unresolved")


def error(message="No.", **fields):
    return {"error": {"message": message, **fields}}


def claude(kind, message="No.", code=None):
    return {"type": "error", **error(message, type=kind, details={"error_code": code})}


def gemini(*quota_ids, message="You exceeded your current quota, please check your plan and billing.", **violation):
    violations = [{"quotaId": each, **violation} for each in quota_ids]
    return error(message, code=429, status="RESOURCE_EXHAUSTED", details=[{"violations": violations}])


def router(message="No.", **metadata):
    return error(message, metadata=metadata)


FORMS = {
    "openai rate": (429, error("Rate limit reached. See your billing page.", code="rate_limit_exceeded"), WAIT),
    "openai slow down": (429, error(code="slow_down"), WAIT),
    "openai flex": (429, error(code="resource_unavailable"), WAIT),
    "openai quota": (429, error(type="insufficient_quota"), PARK),
    "openai credit": (429, error(code="credit_balance_exhausted"), PARK),
    "openai usage limit": (429, error(code="organization_usage_limit_exceeded"), PARK),
    "openai organization spend": (429, error(code="organization_spend_limit_exceeded"), PARK),
    "openai project spend": (429, error(code="project_spend_limit_exceeded"), PARK),
    "openai key spend": (429, error(code="api_key_spend_limit_exceeded"), PARK),
    "openai never fits": (429, error("Request too large for m", code="rate_limit_exceeded"), FAIL),
    "openai model barred": (403, error("Project p does not have access to model m", code="model_not_found"), PARK),
    "openai setting": (400, error("Unsupported value: 'temperature'", code="unsupported_value"), FAIL),
    "anthropic rate": (429, claude("rate_limit_error", "This request would exceed the rate limit"), WAIT),
    "anthropic ramp": (429, claude("rate_limit_error", code="ramp_limit_exceeded"), WAIT),
    "anthropic enforced spend": (429, claude("rate_limit_error", code="enforced_spend_limit_reached"), PARK),
    "anthropic contract spend": (429, claude("rate_limit_error", code="contract_spend_limit_reached"), PARK),
    "anthropic own limit": (400, claude("invalid_request_error", "You have reached your API usage limits."), PARK),
    "anthropic credit": (400, claude("invalid_request_error", "Your credit balance is too low."), PARK),
    "anthropic billing": (402, claude("billing_error"), PARK),
    "anthropic permission": (403, claude("permission_error"), PARK),
    "anthropic overloaded": (529, claude("overloaded_error"), MAYBE_BILLED),
    "gemini minute": (429, gemini("RequestsPerMinutePerProject"), WAIT),
    "gemini no quota named": (429, gemini(), WAIT),
    "gemini day": (429, gemini("RequestsPerMinutePerProject", "RequestsPerDayPerProject"), PARK),
    "gemini day, in a list": (429, [gemini("RequestsPerDayPerProject")], PARK),
    "gemini limit of zero": (429, gemini("RequestsPerMinutePerProject", quotaValue="0"), PARK),
    "gemini spending cap": (429, gemini(message="Your project has exceeded its monthly spending cap."), PARK),
    "gemini prepay": (402, gemini(message="Your prepayment credits are depleted."), PARK),
    "gemini prepay, as it was": (429, gemini(message="Your prepayment credits are depleted."), PARK),
    "gemini key": (400, error(status="INVALID_ARGUMENT", details=[{"reason": "API_KEY_INVALID"}]), PARK),
    "openrouter rate": (429, router(error_type="rate_limit_exceeded"), WAIT),
    "openrouter host's quota": (429, router(raw="insufficient_quota; add your own API key"), WAIT),
    "openrouter in flight": (402, router(limit_source="openrouter_in_flight_budget"), PARK),
    "openrouter credit": (402, router("Insufficient credits"), PARK),
    "openrouter key budget": (403, router("Key limit exceeded"), PARK),
    "openrouter workspace budget": (403, router("Workspace monthly budget of $5 exceeded"), PARK),
    "openrouter free tier": (429, router(limit_source="openrouter_free_tier_daily"), PARK),
    "openrouter free models": (429, router("Rate limit exceeded: free-models-per-day"), PARK),
    "openrouter model": (400, router("a/b is not a valid model ID"), PARK),
    "openrouter moderation": (403, router("Your input was flagged", flagged_input="my API key is invalid"), FAIL),
    "openrouter no host": (503, router(), MAYBE_BILLED),
    "azure rate": (429, error("Exceeded token rate limit. Ask for a quota increase.", code="429"), WAIT),
    "azure capacity": (429, error(code="NoCapacity"), WAIT),
    "azure filter": (400, error(code="content_filter"), FAIL),
    "groq minute": (429, error("Limit on tokens per minute (TPM). Upgrade at /settings/billing"), WAIT),
    "groq daily tokens": (429, error("Rate limit reached on tokens per day (TPD)"), PARK),
    "groq daily requests": (429, error("Rate limit reached (RPD)"), PARK),
    "groq spend cap": (400, error(code="blocked_api_access"), PARK),
    "deepseek concurrency": (429, error("Too many requests"), WAIT),
    "deepseek balance": (402, error("Insufficient Balance"), PARK),
    "deepseek model": (400, error("Model Not Exist"), PARK),
    "error as a string": (404, {"error": "model 'm' not found"}, PARK),
    "html 429": (429, "<html>Too Many Requests</html>", WAIT),
    "bare 401": (401, "", PARK),
    "bare 403": (403, "Forbidden", FAIL),
    "validation": (422, {"detail": [{"msg": "Field required", "input": "api key"}]}, FAIL),
    "validation that quotes the prompt": (400, error("Bad field in 'She eats 3 apples per day'"), FAIL),
    "thinking budget": (400, error("The thinking budget has exceeded the model's range"), FAIL),
    "hostile types": (429, error(["x"], code={}, details=7, metadata=[]), WAIT),
    **{f"status {status}": (status, error("Rate limit"), MAYBE_BILLED) for status in (301, 408, 500, 502, 504, 524)},
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_each_error_form(ask, form):
    status, body, expected = FORMS[form]
    receipt = ask({"status": status, "body": body})
    assert (receipt.result, receipt.line) == expected
    assert receipt.error.startswith(f"HTTP {status}") and receipt.cost_usd is None
    assert receipt.remedy or expected != PARK


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("rate_limit", WAIT),
        *[(fault, PARK) for fault in ("quota", "bad_key", "no_credit", "unknown_model")],
        *[(fault, FAIL) for fault in ("too_large", "bad_request", "forbidden")],
        *[(fault, MAYBE_BILLED) for fault in ("redirect", "request_timeout", "server_error", "overloaded")],
    ],
)
def test_the_simulators_errors_in_each_dialect(ask, api, fault, expected):
    receipt = ask({"fault": fault}, api=api, stream=True)
    assert (receipt.result, receipt.line) == expected


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (f"{vendor}.{name}", expected)
        for expected, by_vendor in {
            WAIT: {
                "openai": "slow_down resource_unavailable",
                "anthropic": "ramp_limit",
                "gemini": "exhausted",
                "openrouter": "rate_limit",
                "azure": "rate_limit",
                "groq": "rate_limit",
                "deepseek": "concurrency",
            },
            PARK: {
                "openai": "credit_balance_exhausted api_key_spend_limit_exceeded",
                "anthropic": "contract_spend_limit own_spend_limit",
                "gemini": "spending_cap",
                "openrouter": "in_flight_budget key_budget free_tier_daily free_models_per_day",
                "groq": "daily_tokens daily_requests spend_cap",
            },
        }.items()
        for vendor, names in by_vendor.items()
        for name in names.split()
    ],
)
def test_the_simulators_errors_of_single_providers(ask, fault, expected):
    receipt = ask({"fault": fault})
    assert (receipt.result, receipt.line) == expected


@pytest.mark.parametrize(
    ("fault", "words"),
    [("bad_key", "TEST_KEY"), ("unknown_model", "model id 'm'"), ("openrouter.in_flight_budget", "lower concurrency")],
)
def test_the_remedy_names_what_to_change(ask, fault, words):
    assert words in ask({"fault": fault}).remedy


@pytest.mark.parametrize(
    ("status", "body", "about_input"),
    [
        (400, error(code="context_length_exceeded"), True),
        (400, claude("invalid_request_error", "prompt is too long: 250000 tokens > 200000 maximum"), True),
        (400, error(code="content_filter"), True),
        (400, router("Provider returned error", raw="maximum context length is 4096"), True),
        (413, "", True),
        (429, error("Request too large: Limit 30000, Requested 50000"), True),
        (429, error("Request too large: Limit 6000, Requested 8200"), False),
        (400, error("Unsupported value: 'temperature'"), False),
        (500, error(), False),
    ],
)
def test_an_error_about_one_prompt_is_told_from_one_that_every_prompt_would_meet(ask, status, body, about_input):
    receipt = ask({"status": status, "body": body})
    assert (receipt.result, receipt.about_input) == ("provider_error", about_input)


def test_a_429_that_says_not_to_retry_parks_the_model(ask):
    assert ask({"status": 429, "body": error(), "headers": {"x-should-retry": "false"}}).result == "refused"


NOON = {"Date": "Wed, 01 Jan 2020 12:00:00 GMT"}
NOON_MS = 1_577_880_000_000


def limit(kind, remaining, reset):
    return {f"x-ratelimit-remaining-{kind}": remaining, f"x-ratelimit-reset-{kind}": reset}


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"Retry-After": "7"}, error(), 7),
        ({"Retry-After": "0"}, error(), 0),
        ({"Retry-After": "1.5"}, error(), 1.5),
        ({"Retry-After": "1", "retry-after-ms": "250"}, error(), 0.25),
        ({"Retry-After": "Wed, 01 Jan 2020 12:00:30 GMT", **NOON}, error(), 30),
        ({"Retry-After": "Wed, 01 Jan 2020 11:00:00 GMT", **NOON}, error(), 0),
        ({"Retry-After": "99999999"}, error(), 86_400),
        ({}, error(details=[{"retryDelay": "30s"}]), 30),
        ({}, error("Please try again in 820ms."), 0.82),
        ({}, error("Please retry after 6 seconds."), 6),
        (limit("tokens", "0", "6m0s") | limit("requests", "0", "1s"), error(), 360),
        (limit("tokens", "0", "2m59.56s") | limit("requests", "900", "23h"), error(), 179.56),
        (limit("tokens", "0", "12") | limit("requests", "0", "-1"), error(), 12),
        ({"anthropic-ratelimit-requests-reset": "2020-01-01T12:00:20Z", **NOON}, error(), 20),
        ({"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(NOON_MS + 4500), **NOON}, error(), 4.5),
        (NOON, router(headers={"X-RateLimit-Reset": str(NOON_MS + 9000)}), 9),
        *[({"Retry-After": bad}, error(), None) for bad in ("soon", "-5", "nan", "inf", "1e999", "9" * 400)],
        ({}, error(), None),
    ],
)
def test_wait_hints(ask, headers, body, seconds):
    receipt = ask({"status": 429, "body": body, "headers": headers})
    assert (receipt.result, receipt.wait_seconds) == ("rate_limited", pytest.approx(seconds))
