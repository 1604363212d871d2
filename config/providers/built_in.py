"""The built-in providers, a grid's additions and changes to them, and the keys that calls carry."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, get_args
from urllib.parse import urlsplit

from ...common.errors import suggestion
from ..specs import LIMITS, Api, ModelSpec, OwnApi, Provider

# An empty base_url is the user's own endpoint, found in the environment.
BUILT_IN: Mapping[str, Mapping[str, Any]] = {
    name: {"api": api, "base_url": base_url, "api_key_env": key_variable}
    for name, api, base_url, key_variable in [
        ("openrouter", "openai", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
        ("openai", "openai", "https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("anthropic", "anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
        ("google", "gemini", "https://generativelanguage.googleapis.com/v1beta", "GEMINI_API_KEY"),
        ("azure", "openai", "", "AZURE_OPENAI_API_KEY"),
        ("kaggle", "openai", "", "MODEL_PROXY_API_KEY"),
        ("deepseek", "openai", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
        ("groq", "openai", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
        ("ollama", "openai", "http://127.0.0.1:11434/v1", None),
    ]
}

# The variable that holds the endpoint, the endings it may already have, and the path that requests go under.
_OWN_ENDPOINTS = {
    "azure": ("AZURE_OPENAI_ENDPOINT", r"/openai(/v1)?$", "/openai/v1"),
    "kaggle": ("MODEL_PROXY_URL", r"/(openapi|genai)$", "/openapi"),
}
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
REGIONAL_OPENAI = ".api.openai.com"
_OWN_APIS = get_args(OwnApi)
_REQUEST_PATHS = ("/chat/completions", "/responses", "/messages")


def resolve_provider(name: str, overrides: Mapping[str, Any], env: Mapping[str, str]) -> Provider:
    """`overrides` holds the keys that the grid's `providers.<name>` set. Raises a ValueError that names the fix."""
    if name not in BUILT_IN and not overrides.get("base_url"):
        raise ValueError(_unknown(name, declared=bool(overrides)))
    settings = {"api": "openai", **BUILT_IN.get(name, {}), **overrides}
    if settings["api"] not in get_args(Api):
        raise ValueError(f"the api of provider {name!r} must be one of {', '.join(get_args(Api))}")
    has_only_google_key = env.get("GOOGLE_API_KEY") and not env.get("GEMINI_API_KEY")
    if name == "google" and "api_key_env" not in overrides and has_only_google_key:
        settings["api_key_env"] = "GOOGLE_API_KEY"
    return Provider(
        name=name,
        api=settings["api"],
        base_url=_checked_url(name, settings["base_url"] or _own_endpoint(name, env)),
        api_key_env=settings.get("api_key_env") or None,
        simulated=bool(settings.get("simulated")),
        **{limit: settings.get(limit) for limit in LIMITS},
    )


def vendor_of(provider: Provider) -> str | None:
    """The built-in provider whose quirks and prices apply: the one at that host, or else the one of that name."""
    if provider.api in _OWN_APIS:
        return None
    return vendor_at(provider.base_url) or (provider.name if provider.name in BUILT_IN else None)


def api_key(provider: Provider, env: Mapping[str, str]) -> str | None:
    return key_in(env, provider.api_key_env)


def is_web_address(url: str) -> bool:
    try:
        address = urlsplit(url)
        usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        return False
    return bool(usable) and " " not in url and url.isprintable()


@lru_cache(maxsize=256)
def vendor_at(base_url: str) -> str | None:
    address = urlsplit(base_url)
    if (address.hostname or "").endswith(_AZURE_HOSTS):
        return "azure"
    if (address.hostname or "").endswith(REGIONAL_OPENAI):
        return "openai"
    for vendor, settings in BUILT_IN.items():
        if address.netloc == urlsplit(settings["base_url"]).netloc:
            return vendor
    return None


def _unknown(name: str, declared: bool) -> str:
    example = f'providers: {{{name}: {{api: openai, base_url: "http://127.0.0.1:8000/v1"}}}}'
    if declared:
        return f"provider {name!r} needs a base_url, as in {example}"
    meant = "google" if name.lower() == "gemini" else name
    hint = suggestion(meant, BUILT_IN, quote=repr) or f" The built-in ones are {', '.join(BUILT_IN)}."
    return f"unknown provider {name!r}.{hint} To add your own: {example}"


def _own_endpoint(name: str, env: Mapping[str, str]) -> str:
    if name not in _OWN_ENDPOINTS:
        return BUILT_IN[name]["base_url"]
    variable, ending, path = _OWN_ENDPOINTS[name]
    endpoint = env.get(variable, "").strip().rstrip("/")
    if not endpoint:
        raise ValueError(f"provider {name!r} needs its endpoint: set {variable}, or providers.{name}.base_url")
    return re.sub(ending, "", endpoint) + path


def _checked_url(name: str, url: str) -> str:
    """The messages never repeat the URL, which may hold a key."""
    url = url.strip().rstrip("/")
    subject = f"the base_url of provider {name!r}"
    if not is_web_address(url):
        raise ValueError(f"{subject} must be an http or https URL, such as http://127.0.0.1:8000/v1")
    address = urlsplit(url)
    if "@" in address.netloc or "?" in url or "#" in url:
        raise ValueError(
            f"{subject} is stored in the ledger, so it cannot hold a password or a query. "
            "Put the key in the variable that api_key_env names"
        )
    for path in _REQUEST_PATHS:
        if address.path.endswith(path):
            raise ValueError(f"{subject} must end with the version (…/v1): remove {path}, which is added for you")
    return url


def key_in(env: Mapping[str, str], variable: str | None) -> str | None:
    """The key without the white space around it. None if there is none, or if no header could carry it."""
    key = env.get(variable, "").strip() if variable else ""
    return key if key and key.isascii() and key.isprintable() else None


def header_values(model: ModelSpec, env: Mapping[str, str]) -> dict[str, str]:
    """The model's own `headers`, once none of its keys is missing."""
    keyed = {name: each.prefix + env[each.env].strip() for name, each in model.key_headers.items()}
    return model.headers | {name: value.strip() for name, value in keyed.items()}


def missing_keys(model: ModelSpec, env: Mapping[str, str]) -> list[str]:
    return [variable for variable in model.key_variables if key_in(env, variable) is None]
