"""Log lines for the services, with keys removed."""

import json
import logging
import sys
import warnings
from collections.abc import Callable, Iterable

from celery.exceptions import CPendingDeprecationWarning

from ...common.display_text import printable
from ...common.secrets import scrub
from ...ledger.chain import timestamp


class Scrubbing(logging.Formatter):
    """The message and any traceback."""

    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__()
        self._secrets = list(secrets)

    def format(self, record: logging.LogRecord) -> str:
        return scrub(super().format(record), self._secrets)


class _ServiceLine(Scrubbing):
    def __init__(self, secrets: Iterable[str], service: str, as_json: bool) -> None:
        super().__init__(secrets)
        self._service, self._as_json = service, as_json

    def format(self, record: logging.LogRecord) -> str:
        when, level, message = timestamp(record.created), record.levelname.lower(), super().format(record)
        if self._as_json:
            return json.dumps({"time": when, "level": level, "service": self._service, "message": message})
        return f"{when} {level} {self._service}: " + printable(message, lines=True).replace("\n", "\n    ")


class PassOn(logging.Handler):
    """Hands each line to a function."""

    def __init__(self, receive: Callable[[str], object], level: int = logging.NOTSET) -> None:
        super().__init__(level)
        self._receive = receive

    def emit(self, record: logging.LogRecord) -> None:
        self._receive(self.format(record))


def log_to(handler: logging.Handler) -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("gridledger").setLevel(logging.INFO)
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # it repeats, in its own terms, each outage that we report
    logging.captureWarnings(True)


def log_as_service(service: str, secrets: Iterable[str], as_json: bool) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_ServiceLine(secrets, service, as_json))
    log_to(handler)
    # At each reconnection Celery warns about tasks that are acknowledged late. Ours are not.
    warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)
