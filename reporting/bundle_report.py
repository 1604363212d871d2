"""A bundle's report.html, which is drawn from the chain alone so that `verify` can draw it again."""

import hashlib
import re
from functools import cache
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path

from ..audit.bundle import REPORT
from ..audit.replay import Broken
from ..ledger.books import Books

_DRAWN_BY = re.compile(rb'<meta name="generator" content="[^"]*">\n')


@cache
def _drawn_by() -> str:
    """Two checkouts of one version may draw differently, so it names the code too."""
    folder, code = Path(__file__).parent, hashlib.sha256()
    for path in sorted(each for ending in ("py", "html", "css") for each in folder.rglob(f"*.{ending}")):
        code.update(path.read_bytes())
    return f"gridledger {version('gridledger')} ({code.hexdigest()[:12]})"


def drawn(books: Books) -> bytes:
    from .build import build_report
    from .render.html import html_pieces

    return "".join(html_pieces(build_report(None, books), _drawn_by())).encode()


def check_report(books: Books, page: bytes) -> bool:
    theirs, ours = page.replace(b"\r\n", b"\n"), drawn(books)
    if _DRAWN_BY.sub(b"", theirs, 1) == _DRAWN_BY.sub(b"", ours, 1):
        return True
    if _drawn_by().encode() not in theirs:
        return False
    lines = enumerate(zip_longest(theirs.split(b"\n"), ours.split(b"\n")), 1)
    number = next(number for number, (one, other) in lines if one != other)
    raise Broken(f"{REPORT}:{number}", "it is not what the ledger gives. `gridledger report` shows the true figures")
