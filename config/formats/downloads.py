"""Files that a grid names by an https:// address and a SHA-256. Each is fetched once, into the user's cache folder."""

import hashlib
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from ...common.errors import InputError, error_at, note
from ..limits import MAX_DOWNLOAD_BYTES, mebibytes
from ..providers.built_in import is_web_address
from ..settings import cache_folder
from ..specs import Provider
from .files import sha256_of

GITHUB = "https://raw.githubusercontent.com"
MIRROR = "GRIDLEDGER_GITHUB_MIRROR"
_SHA256 = re.compile(r"[0-9a-fA-F]{64}")
_SECONDS_OF_SILENCE = 60


def is_address(written: Any) -> bool:
    return isinstance(written, str) and written.lower().startswith(("https://", "http://"))


def fetch(address: str, sha256: Any, env: Mapping[str, str], place: str, notes: list[str]) -> dict[Path, str]:
    """The files, with their hashes. For the address of a folder, `sha256` maps each file's name to its hash."""
    if not (address.startswith("https://") and is_web_address(address)):
        raise error_at(place, "a file's address must be a whole https:// one.")
    if "@" in urlsplit(address).netloc or urlsplit(address).query or "#" in address:
        why = "since the grid is stored in the ledger. Download the file, and name its path"
        raise error_at(place, f"a file's address must hold no user name, password, query or #, {why}.")
    is_folder = address.endswith("/")
    if not sha256 or is_folder != isinstance(sha256, dict):
        one = "an address needs the file's hash beside it, as `sha256: HASH`. `sha256sum FILE` gives it."
        several = "For several files, end the address of their folder with /, and write `sha256: {FILE: HASH}`."
        raise error_at(place, several if is_folder or sha256 else one)
    wanted = {address + quote(name): each for name, each in sha256.items()} if is_folder else {address: sha256}
    if not all(_SHA256.fullmatch(str(each)) for each in wanted.values()):
        raise error_at(place, "a `sha256` is 64 hexadecimal digits, as `sha256sum FILE` prints them.")
    files = {}
    for url, each in wanted.items():
        digest, name = str(each).lower(), unquote(url).rpartition("/")[2]
        if name in ("", ".", "..") or not name.isprintable():
            raise error_at(place, "the address must end in a file's name.")
        if not _is_kept(path := cache_folder() / digest / name, digest):
            _keep(_download(url, env, place), path, digest, place, url)
            note(notes, f"Fetched {address} into {cache_folder()}.")
        files[path] = digest
    return files


def kept(name: str, data: bytes) -> Path:
    """A file of the cache that holds this."""
    digest = hashlib.sha256(data).hexdigest()
    if not _is_kept(path := cache_folder() / digest / name, digest):
        _keep([data], path, digest, name, name)
    return path


def _is_kept(path: Path, sha256: str) -> bool:
    with suppress(OSError):
        return sha256_of(path) == sha256
    return False


def _keep(chunks: Iterable[bytes], path: Path, sha256: str, place: str, origin: str) -> None:
    """The file gets its name only once it is whole and right."""
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_folder(), prefix=".part-") as folder:
            with (part := Path(folder, "file")).open("wb") as file:
                file.writelines(chunks)
            if (found := sha256_of(part)) != sha256:
                what = f"{origin} was cut off or altered: its SHA-256 is {found}, not {sha256}. It was not kept."
                raise error_at(place, f"{what} Try again, or check the address, the hash and any mirror.")
            path.parent.mkdir(exist_ok=True)
            part.replace(path)
    except OSError as error:
        fix = "Set XDG_CACHE_HOME to a folder that can be written."
        raise error_at(place, f"{cache_folder()} cannot be written: {error.strerror}. {fix}") from None


def _download(url: str, env: Mapping[str, str], place: str) -> Iterator[bytes]:
    """No key is sent and the hash is checked, so redirects are followed."""
    import httpx
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

    from ..providers.proxy_and_tls import Network

    source, fix = url, "Check the address and the network."
    if url.startswith(f"{GITHUB}/"):
        fix = f"Check the network, or set {MIRROR} to a mirror of {GITHUB}."
        if mirror := env.get(MIRROR, "").strip():
            if not is_web_address(mirror):
                raise InputError(f"{MIRROR} must be an http:// or https:// address.")
            source, fix = mirror.rstrip("/") + url.removeprefix(GITHUB), f"Check {MIRROR}, which stands in for it."
    columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    host = Provider(name="download", api="openai", base_url=source)
    try:
        with (
            Network(env).client(host, timeout=_SECONDS_OF_SILENCE, follow_redirects=True) as client,
            client.stream("GET", source, headers={"Accept-Encoding": "identity"}) as reply,
            bar,
        ):
            if reply.status_code != 200:
                raise error_at(place, f"{url} cannot be fetched: HTTP {reply.status_code}. {fix}")
            size, stated = 0, reply.headers.get("Content-Length", "")
            task = bar.add_task(url.rpartition("/")[2], total=int(stated) if stated.isdecimal() else None)
            for chunk in reply.iter_bytes():
                if (size := size + len(chunk)) > MAX_DOWNLOAD_BYTES:
                    limit = mebibytes(MAX_DOWNLOAD_BYTES)
                    raise error_at(place, f"{url} is over the limit of {limit}. Download it, and name its path.")
                bar.advance(task, len(chunk))
                yield chunk
    except (httpx.RemoteProtocolError, httpx.ReadError, httpx.ReadTimeout):
        raise error_at(place, f"{url} was cut off, and was not kept. Try again.") from None
    except (httpx.HTTPError, httpx.InvalidURL, ImportError, UnicodeError) as error:
        # Only the kind of error is named: its text can quote a proxy's or a mirror's password.
        raise error_at(place, f"{url} cannot be fetched ({type(error).__name__}). {fix}") from None
