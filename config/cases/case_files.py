"""The files that a `path` stands for: one, or those of a folder, a pattern, a list or an address."""

import glob
import hashlib
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from typing_extensions import TypedDict

from ...common.errors import error_at, listing, quoted
from ...common.secrets import scrub
from ..formats.downloads import fetch, is_address
from ..formats.files import sha256_of
from ..formats.read_rows import FORMATS, format_of, is_case_file
from ..formats.yamlfile import KeyPath
from ..grid.loading import Loading
from ..grid.schema import CasesEntry, FewshotEntry, JoinEntry
from ..limits import MAX_CASE_FILES

_HUB_SCHEME = "hf://"
_HUB_ADDRESS = re.compile(r"hf://datasets/([^/@]+/[^/@]+)(?:@(refs/(?:convert|pr)/[^/]+|[^/]+))?/(.+)")
# How the names begin of the lock files of Excel, LibreOffice and Emacs, and of the files that macOS adds.
_BESIDE_A_FILE = ("~$", ".~", ".#", "._")


class Source(TypedDict):
    path: str  # as written
    commit: str | None  # a file at an https:// address has only its hash
    files: dict[str, str]  # the SHA-256 of each, by its path in the data set


def _from_hub(written: str, pinned: str | None, env: Mapping[str, str], place: str) -> tuple[Source, list[Path], bool]:
    """Also gives the files, in the Hub's own cache, and whether the address names just one."""
    if not (address := _HUB_ADDRESS.fullmatch(written)):
        raise error_at(place, "write a data set's address as hf://datasets/OWNER/NAME/PATH, or with NAME@REVISION.")
    try:
        from huggingface_hub import HfApi
        from huggingface_hub.errors import GatedRepoError
    except ImportError:
        raise error_at(place, "reading hf:// needs an extra: pip install 'gridledger[hf]'.") from None
    name, revision, wanted = address[1], address[2] and unquote(address[2]), address[3].rstrip("/")
    token = env.get("HF_TOKEN") or None
    if env.get("HF_ENDPOINT") != os.environ.get("HF_ENDPOINT") and (not token or "HF_TOKEN" in os.environ):
        token = False  # .env may have come with the grid, so it chooses the host only of a token that it holds
    api = HfApi(endpoint=env.get("HF_ENDPOINT"), token=token)
    try:
        commit = pinned or api.dataset_info(name, revision=revision).sha or ""
        present = api.list_repo_files(name, repo_type="dataset", revision=commit)
        chosen = [wanted] if wanted in present else sorted(each for each in present if _is_under(each, wanted))
        if not 0 < len(chosen) <= MAX_CASE_FILES:
            what = f"over {MAX_CASE_FILES:,} files" if chosen else "no case file"
            holds = listing(filter(is_case_file, present), 8)
            raise LookupError(f"it has {what} at {quoted(wanted)}. It holds {holds}")
        files = [Path(api.hf_hub_download(name, each, repo_type="dataset", revision=commit)) for each in chosen]
    except GatedRepoError:
        page = f"{api.endpoint}/datasets/{name}"
        steps = f"Sign in at {page} and accept its terms, then set HF_TOKEN to that account's token"
        raise error_at(place, f"the data set {quoted(name)} is gated. {steps}.") from None
    except Exception as error:  # the library passes on those of whichever HTTP client it uses
        why = scrub(" ".join(str(error).split())[:400], [token] if token else []).removesuffix(".")
        fix = " Check its name, the network, and for a private or gated one HF_TOKEN."
        if type(error) is LookupError:
            fix = ""
        raise error_at(place, f"the data set {quoted(name)} cannot be read: {why}.{fix}") from None
    hashes = dict(zip(chosen, map(sha256_of, files), strict=True))
    for (each, sha256), file in zip(hashes.items(), files, strict=True):
        if _is_altered(file, sha256):
            with suppress(OSError):
                file.resolve().unlink()
                file.unlink()
            raise error_at(place, f"{quoted(each)} of {quoted(name)} was altered, and was not kept. Try again.")
    return Source(path=written, commit=commit, files=hashes), files, wanted in present


def _is_under(file: str, wanted: str) -> bool:
    """As on a disk: the pattern matches it, or its folder."""
    parts, pattern = PurePosixPath(file).parts, PurePosixPath(wanted).parts
    if parts[-1].startswith(_BESIDE_A_FILE):
        return False
    if "**" in pattern:
        return fnmatchcase(file, wanted.replace("**/", "*"))
    is_in_folder = len(parts) == len(pattern) + 1 and is_case_file(file)
    return (is_in_folder or len(parts) == len(pattern)) and all(map(fnmatchcase, parts, pattern))


def _is_altered(file: Path, sha256: str) -> bool:
    """The Hub's cache names a file by its ETag, which is a hash of it, but the library checks only its size."""
    etag = file.resolve().name
    if re.fullmatch(r"[0-9a-f]{40}", etag):  # git's, of a small file
        data = file.read_bytes()
        return etag not in (hashlib.sha1(start + data).hexdigest() for start in (b"blob %d\0" % len(data), b""))
    return bool(re.fullmatch(r"[0-9a-f]{64}", etag)) and etag != sha256


@dataclass(frozen=True)
class CaseFile:
    path: Path
    stem: str
    is_one_of_several: bool  # by the form of `path`, so that no id changes when a second file joins a folder


@dataclass
class CaseFiles:
    """Finds them, and remembers which commit each data set came from."""

    grid: Loading
    pins: Callable[[], Mapping[str, str]]  # the commits that the run was planned with, by `path` as written
    sources: list[Source] = field(default_factory=list)

    def find(self, entry: CasesEntry | FewshotEntry | JoinEntry | None, at: KeyPath) -> list[CaseFile]:
        """A problem is recorded, and gives no file."""
        if entry is None:
            return []
        written, path = entry.path or [], (*at, "path")
        sha256: Any = entry.sha256
        found: list[Path] = []
        is_several = isinstance(written, list)
        paths, hashes = (each if isinstance(each, list) else [each] for each in (written, sha256))
        if sha256 is not None and len(paths) != len(hashes):
            self.grid.add((*at, "sha256"), "`sha256` needs a hash for each `path`, in the same order.")
            return []
        for index, (each, its_hash) in enumerate(zip_longest(paths, hashes)):
            with self.grid.problems.collecting():
                files, is_one = self._expand(each, (*path, index) if isinstance(written, list) else path, its_hash)
                found, is_several = found + files, is_several or not is_one
        found = list(dict.fromkeys(found))
        stems = _stems(found)
        if len(found) > MAX_CASE_FILES:
            self.grid.add(path, f"it names over {MAX_CASE_FILES:,} files. Join some, or split the grid.")
        elif twice := next((stem for index, stem in enumerate(stems) if stem in stems[:index]), None):
            self.grid.add(path, f"two files are called {quoted(twice)}, but for their endings. Name only one.")
        else:
            return [CaseFile(file, stem, is_several) for file, stem in zip(found, stems, strict=True)]
        return []

    def _remember(self, source: Source) -> None:
        if source not in self.sources:
            self.sources.append(source)

    def _expand(self, written: str, path: KeyPath, sha256: Any) -> tuple[list[Path], bool]:
        """The files, and whether it names just one."""
        place = self.grid.place(*path)
        if is_address(written):
            fetched = fetch(written, sha256, self.grid.env, place, self.grid.notes)
            self._remember(Source(path=written, commit=None, files={file.name: each for file, each in fetched.items()}))
            return list(fetched), not isinstance(sha256, dict)
        if sha256 is not None:
            raise error_at(place, "`sha256` is for an https:// address, and this is none. Set `sha256` to null.")
        if written.startswith(_HUB_SCHEME):
            source, files, is_one = _from_hub(written, self.pins().get(written), self.grid.env, place)
            self._remember(source)
            return files, is_one
        folder, pattern = self.grid.folder, os.path.expanduser(written.replace("\\", "/"))
        if os.path.exists(folder / pattern) or not glob.has_magic(pattern):
            if (file := self.grid.find(written, path)) is None or not file.is_dir():
                return [file] if file else [], True
            files = [file / name for name in glob.glob("*", root_dir=file) if is_case_file(name)]
        else:
            files = [folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True)]
        files = [each for each in files if not each.name.startswith(_BESIDE_A_FILE)]
        files = sorted(each for each in files if each.is_file() and each != self.grid.document.path)
        if not files:
            raise error_at(place, f"{quoted(written)} holds no case file. Paths are relative to {self.grid.base}.")
        return files, False


def _stems(files: list[Path]) -> list[str]:
    """Where names repeat, as in anatomy/test.csv and law/test.csv, the folders tell the files apart."""
    stems = [os.path.splitext(file.name[:-3] if file.suffix.lower() == ".gz" else file.name)[0] for file in files]
    if len(set(stems)) == len(stems) or len({file.parent for file in files}) == 1:
        return stems
    top = os.path.commonpath([os.path.abspath(file.parent) for file in files])
    folders = [os.path.relpath(file.parent, top) for file in files]
    return folders if len(set(folders)) == len(folders) else [*map("{}/{}".format, folders, stems)]


def first_file_name(rows: list[Any], folder: Path) -> int | None:
    """Of a list of rows, the first that names a case file or a folder, or 0 if all read like case files' names."""
    for index, row in enumerate(rows):
        could_be_path = _has_format(row) or (isinstance(row, str) and row.endswith("/") and any(map(str.isalnum, row)))
        if could_be_path and os.path.exists(folder / os.path.expanduser(row.replace("\\", "/"))):
            return index
    return 0 if rows and all(_has_format(row) and len(row.split()) == 1 for row in rows) else None


def _has_format(row: Any) -> bool:
    return isinstance(row, str) and format_of(row) in FORMATS
