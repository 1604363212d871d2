"""Settings that come from flags and the environment, not from a grid."""

import os
from pathlib import Path
from typing import Annotated

DEFAULT_DB = "sqlite:///.gridledger/ledger.db"


def database_url(flag: str | None) -> str:
    return flag or _variable("GRIDLEDGER_DB") or DEFAULT_DB


def broker_url(flag: str | None) -> str | None:
    """None means the embedded engine."""
    url = flag or _variable("GRIDLEDGER_BROKER")
    return None if url in (None, "embedded", "memory://") else url


def spool_folder() -> Path | None:
    folder = _variable("GRIDLEDGER_SPOOL")
    return Path(folder).expanduser().resolve() if folder else None


def lease_seconds() -> float:
    from pydantic import Field, TypeAdapter, ValidationError

    from ..common.errors import InputError

    text = _variable("GRIDLEDGER_LEASE_SECONDS")
    if text is None:
        return 30.0
    try:
        return TypeAdapter(Annotated[float, Field(ge=1, le=3600)]).validate_python(text)
    except ValidationError:
        raise InputError("GRIDLEDGER_LEASE_SECONDS must be a number from 1 to 3600.") from None


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "gridledger"


def _variable(name: str) -> str | None:
    from .environment import read_environment

    return read_environment().get(name) or None
