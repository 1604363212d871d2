"""Which of the environment's values must not be seen by graders, or printed."""

from collections.abc import Iterable, Mapping

_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_URLS_WITH_PASSWORDS = ("GRIDLEDGER_DB", "GRIDLEDGER_BROKER")


def _is_secret(name: str, key_variables: set[str | None]) -> bool:
    words = name.upper().split("_")
    return name in key_variables or any(word.endswith(_SECRET_WORDS) for word in words)


def without_secrets(env: Mapping[str, str], key_variables: Iterable[str | None] = ()) -> dict[str, str]:
    named = {*key_variables, *_URLS_WITH_PASSWORDS}
    return {name: value for name, value in env.items() if not _is_secret(name, named)}


def secret_values(env: Mapping[str, str], key_variables: Iterable[str | None] = ()) -> list[str]:
    named = set(key_variables)
    return [value for name, value in env.items() if _is_secret(name, named)]
