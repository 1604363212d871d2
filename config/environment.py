"""The variables that keys and settings are read from."""

import io
import os
from collections import ChainMap
from pathlib import Path


def read_environment(folder: Path | None = None) -> dict[str, str]:
    """The process's variables laid over the folder's `.env`. The process's own environment is not changed."""
    path = (folder or Path()) / ".env"
    if not os.path.isfile(path):  # a virtual environment is often called .env too
        return dict(os.environ)
    return _read_dotenv(path) | dict(os.environ)


def _read_dotenv(path: Path) -> dict[str, str]:
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    from ..common.problems import fault
    from .formats.encoding import read_text, shown_path
    from .limits import MAX_GRID_BYTES, mebibytes

    values: dict[str, str] = {}
    known = ChainMap(dict(os.environ), values)
    room = MAX_GRID_BYTES
    # Other programs share this file, so a line in their syntax is passed over, not refused.
    for binding in parse_stream(io.StringIO(read_text(path, []))):
        if binding.key and binding.value is not None:
            parts = [part.resolve(known) for part in parse_variables(binding.value)]
            room -= sum(map(len, parts))
            if room < 0:
                message = f"with `${{...}}` expanded, the values are over the limit of {mebibytes(MAX_GRID_BYTES)}."
                raise fault(f"{shown_path(path)}:{binding.original.line}", message)
            values[binding.key] = "".join(parts)
    return values
