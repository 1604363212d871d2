"""What each batch API provides. It only translates: what a result means is decided as for a live call."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple
from urllib.parse import quote

import httpx

from ...common import exact_json
from ...config.providers.reply_json import as_object, as_text, parse
from ...config.specs import ModelSpec
from ...ledger.tables import Batch
from ..providers.replies.read_receipt import Reply

_MOST_LINE_BYTES = 16 * 2**20
_LONGEST_ID = 200


class Refused(Exception):
    """The provider answered with an error."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class Unreadable(Exception):
    """A reply that is not what this API gives. Its message holds nothing of the reply."""


@dataclass(frozen=True)
class Remote:
    """A batch as the provider has it."""

    id: str
    state: str
    has_ended: bool = False
    files: list[str] = field(default_factory=list)  # the addresses of its results, always at the provider's own host
    failure: Reply | None = None  # if it failed whole
    successes: int = 0  # by the provider's count, which can be ahead of its files
    inputs: list[str] = field(default_factory=list)  # the addresses at which to delete its prompts
    outputs: list[str] = field(default_factory=list)  # and its results


class Upload(NamedTuple):
    id: str  # which `create` must name
    url: str
    is_ready: bool


class Line(NamedTuple):
    key: str
    reply: Reply | None  # None if the provider says that it never ran this request
    is_unbilled: bool = False  # an error that the provider bills in no batch, whatever its status


class Undecided(Exception):
    """A batch that may be ours has yet to end, and only its results can tell."""


class BatchApi(ABC):
    def __init__(self, model: ModelSpec, client: httpx.Client) -> None:
        assert model.provider is not None
        self.model, self.client, self.base = model, client, model.provider.base_url
        self.simulated = False

    @abstractmethod
    def write(self, file: IO[bytes], requests: Iterator[tuple[str, bytes]]) -> None:
        """Each request with its key, as `upload` or `create` sends them."""

    def upload(self, file: IO[bytes], batch: Batch) -> Upload | None:
        """Bills nothing. None where `create` sends the requests itself."""
        return None

    def is_ready(self, upload: Upload) -> bool:
        """Whether the provider has processed the file by now. Raises `Refused` if it never will."""
        return True

    @abstractmethod
    def create(self, file: IO[bytes], uploaded: str, batch: Batch) -> Remote: ...

    @abstractmethod
    def find(self, batch: Batch, taken: set[str | None]) -> Remote | None:
        """Through every page of the provider's list. `taken` are the ids of the run's other batches."""

    @abstractmethod
    def _url(self, provider_id: str) -> str: ...

    @abstractmethod
    def _remote(self, batch: dict[str, Any]) -> Remote: ...

    def poll(self, provider_id: str) -> Remote:
        return self._remote(self.json("GET", self._url(provider_id)))

    def cancel(self, provider_id: str) -> None:
        self.send("POST", f"{self._url(provider_id)}/cancel")

    @staticmethod
    @abstractmethod
    def read_line(line: dict[str, Any]) -> Line: ...

    def send(self, method: str, url: str, **request: Any) -> httpx.Response:
        return self._checked(self.client.request(method, url, **request))

    def json(self, method: str, url: str, **request: Any) -> dict[str, Any]:
        document = parse(self.send(method, url, **request).content)
        if not isinstance(document, dict):
            raise Unreadable("the reply is not a JSON object")
        return document

    def lines(self, url: str) -> Iterator[bytes]:
        """Split at line feeds alone: httpx would also split at separators that an answer may hold."""
        with self.client.stream("GET", url) as response:
            line = bytearray()
            for chunk in self._checked(response).iter_bytes():
                *ends, rest = chunk.split(b"\n")
                for end in ends:
                    yield bytes(line + end)
                    line.clear()
                if len(line) < _MOST_LINE_BYTES:
                    line += rest
            yield bytes(line)

    def _checked(self, response: httpx.Response) -> httpx.Response:
        self.simulated |= "x-gridledger-simulated" in response.headers
        if not response.is_success:
            raise Refused(Reply(response.status_code, dict(response.headers), response.read()))
        return response


def key_of(job: int, batch_id: str) -> str:
    return f"{job}-{batch_id}"


def job_of(key: str, batch_id: str) -> int | None:
    job = key.removesuffix(f"-{batch_id}")
    return int(job) if job != key and job.isascii() and job.isdigit() and len(job) < 19 else None


def id_in(holder: dict[str, Any], name: str) -> str:
    """It goes into the ledger and into paths."""
    found = as_text(holder.get(name))
    if not (0 < len(found) <= _LONGEST_ID and found.isascii() and found.isprintable()) or ".." in found:
        raise Unreadable(f"the reply has no usable `{name}`")
    return found


def in_path(name: str) -> str:
    return quote(name, safe="/")


def listed(page: dict[str, Any], name: str) -> list[dict[str, Any]]:
    if not isinstance(page.get(name), list):
        raise Unreadable("the reply is not a list of batches")
    return [*map(as_object, page[name])]


def with_member(members: dict[str, str], name: str, body: bytes) -> bytes:
    """An object that holds the body byte for byte."""
    return exact_json.dump_bytes(members)[:-1] + b',"%s":%s}' % (name.encode(), body)


def unusable_file(details: Any) -> Refused:
    message = f"the provider could not process the uploaded file: {as_text(details) or 'it gives no reason'}"
    return Refused(as_reply(400, {"error": {"message": message}}))


def as_reply(status: int, document: Any) -> Reply:
    return Reply(status, body=exact_json.dump_bytes(document))
