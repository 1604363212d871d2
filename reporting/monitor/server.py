"""The monitor's HTTP side: who may read it, its routes and its headers. Pages are made in threads."""

import asyncio
import hashlib
import hmac
import os
import re
import secrets
import signal
import socket
from collections.abc import Callable, Iterable
from functools import partial
from importlib.resources import files
from urllib.parse import parse_qs

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from ...common.errors import GridledgerError, InputError
from ...common.loopback import as_address, is_loopback
from ...ledger.chain import storable
from ...ledger.storage.database import LedgerUnavailable
from ...ledger.store import NoSuchRun
from ..render.html import stylesheet
from .ledger_cache import LedgerCache
from .metrics import exposition
from .pages import NoSuchJob, PageRequest, Pages, Unchanged
from .templating import render, run_named

TOKEN_VARIABLE = "GRIDLEDGER_MONITOR_TOKEN"

_SHORTEST_TOKEN = 16
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([0-9a-z._-]+))(?::[0-9]{1,5})?")
_HOW_TO_MAKE_ONE = f"export {TOKEN_VARIABLE}=$(openssl rand -hex 16)"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "gridledger",
}
_STATIC = {"monitor.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}
_ERRORS = (
    (NoSuchRun, 404, "No such run"),
    (NoSuchJob, 404, "No such job"),
    (LedgerUnavailable, 503, "The ledger is unavailable"),
    (InputError, 400, "Bad request"),
    (GridledgerError, 500, "The ledger cannot be read"),
)
_LARGEST_FORM_BYTES = 4096
_SECONDS_TO_FINISH = 2
_RUN = "/runs/{run:[^/]+}"


def _same(given: str, kept: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), kept.encode(errors="replace"))


class Access:
    """The host names that the monitor answers to, and its token, which it makes if it is given none."""

    def __init__(self, host: str, token: str | None, more_hosts: Iterable[str] = ()) -> None:
        given = (token or "").strip()
        self.token, self.is_made = given or secrets.token_hex(16), not given
        self._is_public = not is_loopback(host)
        self._names = {name.lower() for name in more_hosts}
        if wrong := [name for name in self._names if not re.fullmatch(r"[0-9a-z._-]+", name)]:
            raise InputError(f"--allow-host takes a name with no scheme or port, like lab.example, not {wrong[0]!r}.")
        is_local = not (self._is_public or self._names)
        self.open_paths = {"/health", "/metrics"} if self.is_made and is_local else {"/health"}
        if len(self.token) < _SHORTEST_TOKEN:
            raise InputError(f"{TOKEN_VARIABLE} needs at least {_SHORTEST_TOKEN} characters. Try: {_HOW_TO_MAKE_ONE}")
        if self._is_public:
            self._names |= {host.lower(), socket.gethostname().lower()}
        # A browser keeps this in place of the token. Cookies ignore ports, so each token has a name of its own.
        proof = hmac.new(self.token.encode(errors="replace"), b"monitor", hashlib.sha256).hexdigest()
        self.cookie_name, self.cookie = f"gridledger_{proof[:8]}", proof[8:]

    def knows_host(self, header: str) -> bool:
        """A stranger's site can point its own name at this machine, but it cannot make a browser send an address."""
        found = _HOST_HEADER.fullmatch(header.lower())
        if not found:
            return False
        host = (found[1] or found[2]).removesuffix(".")
        return is_loopback(host) or host in self._names or (self._is_public and as_address(host) is not None)

    def is_token(self, given: str) -> bool:
        return _same(given.strip(), self.token)

    def admits(self, authorization: str, cookie: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return (scheme.lower() == "bearer" and self.is_token(given)) or _same(cookie, self.cookie)


def make_app(cache: LedgerCache, access: Access) -> web.Application:
    pages = Pages(cache)

    async def metrics(_request: web.Request) -> web.Response:
        body = await asyncio.to_thread(lambda: exposition(cache.statuses(), cache.cap()))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def sign_out(_request: web.Request) -> web.Response:
        response = _see("/")
        response.del_cookie(access.cookie_name)
        return response

    async def image(request: web.Request) -> web.Response:
        found = await asyncio.to_thread(pages.image, _page_request(request))
        return web.Response(body=found.data, content_type=found.media_type)

    async def runs(request: web.Request) -> web.Response:
        return _html(await asyncio.to_thread(pages.runs, dict(request.query)))

    of_a_run = {"": pages.run, "/results": pages.results, "/compare": pages.compare, "/case": pages.case}
    of_a_run |= {f"/{tab}": partial(pages.listing, tab=tab) for tab in ("cases", "jobs")}
    of_a_run["/jobs/{part:[0-9]{1,18}}"] = pages.job
    app = web.Application(middlewares=[_guard(access), _explain], client_max_size=_LARGEST_FORM_BYTES)
    app.on_response_prepare.append(_add_headers)
    static = files(__package__ or "") / "static"
    app.add_routes(
        [
            web.get("/health", _fixed(lambda: "ok\n", "text/plain")),
            web.get("/metrics", metrics),
            web.post("/sign-out", sign_out),
            web.get("/", runs),
            *(web.get(_RUN + path, _page(make)) for path, make in of_a_run.items()),
            web.get(_RUN + "/images/{part:[0-9a-f]{64}}", image),
            web.get("/static/results.css", _fixed(stylesheet, "text/css")),
            *(
                web.get(f"/static/{name}", _fixed(lambda name=name: (static / name).read_text("utf-8"), kind))
                for name, kind in _STATIC.items()
            ),
        ]
    )
    return app


def _page_request(request: web.Request) -> PageRequest:
    run, part = run_named(storable(request.match_info["run"])), request.match_info.get("part", "")
    return PageRequest(run, part, dict(request.query), request.headers.get("X-Shown"))


def _html(text: str, status: int = 200) -> web.Response:
    return web.Response(text=text, status=status, content_type="text/html")


def _page(make: Callable[[PageRequest], str]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        return _html(await asyncio.to_thread(make, _page_request(request)))

    return handle


def _fixed(read: Callable[[], str], content_type: str) -> Handler:
    async def handle(_request: web.Request) -> web.Response:
        return web.Response(text=read(), content_type=content_type)

    return handle


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Unchanged:
        return web.Response(status=204)
    except web.HTTPNotFound:
        path, mark, query = request.raw_path.partition("?")
        if path.endswith("/"):
            return web.Response(status=308, headers={"Location": "/" + path.strip("/\\") + mark + query})
        return _html(render("error", title="No such page", message="The monitor has no page at this address."), 404)
    except GridledgerError as error:
        status, title = next((status, title) for kind, status, title in _ERRORS if isinstance(error, kind))
        return _html(render("error", title=title, message=str(error)), status)


def _guard(access: Access) -> Callable:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not access.knows_host(request.headers.get("Host", "")):
            refusal = "The monitor does not answer to this host name. `gridledger serve --allow-host NAME` adds one.\n"
            return web.Response(status=403, text=refusal)
        is_open = request.path in access.open_paths or request.path.startswith("/static/")
        if access.is_made and access.is_token(request.query.get("token", "")):
            return _signed_in(access, request.rel_url.raw_path)
        cookie = request.cookies.get(access.cookie_name, "")
        if is_open or access.admits(request.headers.get("Authorization", ""), cookie):
            if _is_a_form(request) and request.path != "/sign-out":  # a sign-in, after one in another tab
                return _see(request.raw_path)
            return await handler(request)
        return await _sign_in(request, access)

    return guard


async def _sign_in(request: web.Request, access: Access) -> web.Response:
    """The form posts to the page that was asked for, so a token that outlasts the process is never in an address."""
    if request.path == "/sign-out":
        return _see("/")
    is_posted = _is_a_form(request)
    if is_posted and access.is_token(parse_qs((await request.read()).decode("ascii", "replace")).get("token", [""])[0]):
        return _signed_in(access, request.raw_path)
    response = _html(render("sign_in", was_wrong=is_posted), 401)
    response.headers["WWW-Authenticate"] = 'Bearer realm="gridledger"'
    return response


def _is_a_form(request: web.Request) -> bool:
    return request.method == "POST" and request.content_type == "application/x-www-form-urlencoded"


def _see(path: str) -> web.Response:
    return web.Response(status=303, headers={"Location": "/" + path.lstrip("/\\")})


def _signed_in(access: Access, path: str) -> web.Response:
    response = _see(path)
    response.set_cookie(access.cookie_name, access.cookie, httponly=True, samesite="Lax")
    return response


async def listen(app: web.Application, host: str, port: int, announce: Callable[[int], None]) -> None:
    """Until a signal comes. `announce` is given the port that was taken."""
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_SECONDS_TO_FINISH)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            code = getattr(error, "errno", None) or 0
            why = os.strerror(code) if code > 0 else "no such host"
            raise InputError(f"Cannot listen on {host}, port {port}: {why}. Choose another --port or --host.") from None
        announce(runner.addresses[0][1])
        await stopped.wait()
    finally:
        await runner.cleanup()
