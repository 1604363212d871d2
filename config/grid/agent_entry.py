"""The `agent` setting: the user's own program, whose calls go to the entry's model."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...common.errors import quoted
from ..formats.files import sha256_of
from ..specs import AgentSpec, ModelSpec
from .schema import AgentEntry

# What the program decides for itself, each with the reason.
NOT_FOR_AN_AGENT = {
    "tools": "the program brings its own tools",
    "turns": "the program holds its own conversation",
    "user": "the program holds its own conversation",
    "state": "the program keeps its own state",
    "stream": "each request says whether it is streamed",
    "batch": "the program waits for each reply",
}
NOT_FOR_ALSO = {
    *NOT_FOR_AN_AGENT,
    *("agent", "system", "prompt", "prompt_file", "vars", "shots", "axes", "rendered", "retired", "cache"),
    *("max_turns", "max_tool_bytes", "tool_timeout", "answers", "function", "http"),
}
_MOST_FILES = 10_000


def agent_spec(
    entry: AgentEntry, folder: Path, also: dict[str, ModelSpec], concurrency: int | None
) -> tuple[AgentSpec, list[tuple[str, str]]]:
    """With what is wrong, each with the key that it is about."""
    problems: list[tuple[str, str]] = []
    files: dict[str, str] = {}
    named = list(_named_by(entry.command, folder)) if entry.files is None else []
    for pattern in entry.files or ():
        if not (found := list(_matching(pattern, folder))):
            problems.append(("files", f"no file matches {quoted(pattern)}. Paths start at the grid file."))
        named += found
    if len(named) > _MOST_FILES:
        problems.append(("files", f"these are over {_MOST_FILES:,} files. Name only the agent's own."))
    for name in sorted(set(named[:_MOST_FILES])):
        try:
            files[name] = sha256_of(folder / name)
        except OSError as error:
            problems.append(("files", f"{name} cannot be read ({error.strerror})."))
    if entry.replace in also:
        problems.append(("replace", f"{quoted(entry.replace or '')} is under `also` too. Keep it in one."))
    settings: dict[str, Any] = entry.model_dump(include={"command", "replace", "max_calls", "max_usd"})
    settings |= {"processes": concurrency} if concurrency else {}
    return AgentSpec(folder=os.path.abspath(folder), files=files, also=also, **settings), problems


def _named_by(command: list[str], folder: Path) -> Iterator[str]:
    """But for an interpreter, which is found on the PATH, or lies in a virtual environment or outside the folder."""
    program, *arguments = command
    path = folder / program
    is_installed = (path.parent.parent / "pyvenv.cfg").exists() or not path.resolve().is_relative_to(folder.resolve())
    for word in arguments if "/" not in program or is_installed else command:
        if os.path.isfile(folder / word):
            yield os.path.normpath(word)


def _matching(pattern: str, folder: Path) -> Iterator[str]:
    """A folder stands for all that is in it."""
    if os.path.isfile(folder / pattern):
        yield os.path.normpath(pattern)
        return
    for match in glob.glob(pattern, root_dir=folder, recursive=True):
        is_folder = os.path.isdir(folder / match)
        for name in glob.glob(f"{glob.escape(match)}/**", root_dir=folder, recursive=True) if is_folder else [match]:
            if os.path.isfile(folder / name) and "__pycache__" not in Path(name).parts:
                yield os.path.normpath(name)
