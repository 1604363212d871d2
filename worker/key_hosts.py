"""Where a key may be sent on behalf of a grid that someone else wrote."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

import httpx

from ..common.errors import InputError
from ..config.providers.built_in import BUILT_IN, resolve_provider
from ..config.specs import ModelSpec

log = logging.getLogger(__name__)

_LISTED = "GRIDLEDGER_KEY_HOSTS"
_UNLISTED = "GRIDLEDGER_UNLISTED_HOSTS"


class KeyHosts:
    """Each variable goes with its own hosts, so that a grid cannot send one provider another's key, or a password."""

    def __init__(self, env: Mapping[str, str]) -> None:
        choice = env.get(_UNLISTED, "").strip() or "warn"
        if choice not in ("warn", "refuse"):
            raise InputError(f"{_UNLISTED} must be warn or refuse.")
        self.refuses = choice == "refuse"
        entries = env.get(_LISTED, "").replace(",", " ").split()
        self._allowed = _own_hosts(env) | {_listed(entry, number) for number, entry in enumerate(entries, 1)}

    def objection(self, model: ModelSpec) -> tuple[str, str] | None:
        """The reason and the remedy, if a key of the model's must not be sent. Where that only warns, it warns once."""
        assert model.provider is not None
        origin = _origin(model.provider.base_url)
        unlisted = [variable for variable in model.key_variables if (variable, origin) not in self._allowed]
        if unlisted and self.refuses:
            entries = ", ".join(f"{variable}={origin}" for variable in unlisted)
            return (
                f"{' and '.join(unlisted)} may not be sent to {origin}, so nothing was sent",
                f"Correct the address or the variable in the grid, or have the operator add {entries} to {_LISTED}",
            )
        for variable in unlisted:
            _warn(variable, origin)
        return None


@cache
def _warn(variable: str, origin: str) -> None:
    log.warning(
        f"A grid is sending {variable} to {origin}, which is not that key's own host. If that is meant, add "
        f"{variable}={origin} to {_LISTED}. To refuse such calls, set {_UNLISTED}=refuse."
    )


@cache
def _origin(url: str) -> str:
    """The scheme, host and port, as read by the parser that dials them."""
    try:
        address = httpx.URL(url)
        return f"{address.scheme}://{address.netloc.decode()}"
    except (httpx.InvalidURL, ValueError):
        return url


def _own_hosts(env: Mapping[str, str]) -> set[tuple[str | None, str]]:
    """Azure's and Kaggle's are the ones that this environment names, if it does."""
    own: set[tuple[str | None, str]] = {("GOOGLE_API_KEY", _origin(BUILT_IN["google"]["base_url"]))}
    for name, settings in BUILT_IN.items():
        with suppress(ValueError):
            own.add((settings["api_key_env"], _origin(resolve_provider(name, {}, env).base_url)))
    return own


def _listed(entry: str, number: int) -> tuple[str, str]:
    variable, _, url = entry.partition("=")
    if not variable.isidentifier() or not url.startswith(("http://", "https://")) or "*" in url:
        # The entry is not repeated: a key may have been pasted into it.
        raise InputError(
            f"Entry {number} of {_LISTED} must be a key's variable and one address, as in "
            "LAB_KEY=https://llm.example.com:8443. Put commas between entries."
        )
    return variable, _origin(url)
