"""The keys that a model's calls carry: its provider's, and those in its headers."""

from collections.abc import Mapping

from ..specs import ModelSpec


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
