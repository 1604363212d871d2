"""`serve`: the web monitor."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from ...common.display_text import say
from ...common.errors import InputError
from ...config.settings import database_url
from ..options import Broker, Db, Json
from ..output import show, show_json

if TYPE_CHECKING:
    from collections.abc import Callable

    from aiohttp.web import Application

    from ...reporting.monitor.ledger_cache import LedgerCache

_SECONDS_TO_FINISH = 2


def serve(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run to link to, or a bundle's folder to show.")
    ] = None,
    host: Annotated[str, typer.Option(help="Beyond loopback, set GRIDLEDGER_MONITOR_TOKEN first.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8800,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another host name to answer to. May be repeated.")
    ] = None,
    db: Db = None,
    broker: Broker = None,
    as_json: Json = False,
) -> None:
    """Serve the read-only web monitor, and /metrics for Prometheus."""
    import asyncio

    from ...config.settings import read_environment
    from ...reporting.monitor.access import TOKEN_VARIABLE, Access
    from ...reporting.monitor.server import make_app
    from ...reporting.monitor.templating import run_url

    access = Access(host, read_environment().get(TOKEN_VARIABLE), allow_host or ())
    with ExitStack() as stack:
        cache, name = _open(stack, db, run)

        def announce(taken_port: int) -> None:
            reachable = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
            origin = f"http://[{reachable}]:{taken_port}" if ":" in reachable else f"http://{reachable}:{taken_port}"
            url = origin + (run_url(name) if name else "/")
            if as_json:
                show_json({"url": url, "port": taken_port})
            else:
                show(url)
            asks = f" It asks for the token in {TOKEN_VARIABLE}." * bool(access.token)
            say(f"The monitor is listening on {host}, port {taken_port}.{asks} Ctrl-C stops it.")

        asyncio.run(_listen(make_app(cache, access), host, port, announce))


def _open(stack: ExitStack, db: str | None, run: str | None) -> tuple["LedgerCache", str | None]:
    from ...ledger.audit.open_run_or_bundle import bundle_at, open_source
    from ...ledger.store import Ledger, NoSuchRun
    from ...reporting.monitor.ledger_cache import LedgerCache

    url = database_url(db)
    if run is not None:
        ledger, name = stack.enter_context(open_source(url, run))
        return LedgerCache(db, ledger, is_bundle=bool(bundle_at(url, run))), name
    try:
        return LedgerCache(db, stack.enter_context(Ledger(url))), None
    except NoSuchRun as missing:
        say(f"{missing} The monitor shows it as soon as it exists.")
        return LedgerCache(db), None


async def _listen(app: "Application", host: str, port: int, announce: "Callable[[int], None]") -> None:
    import asyncio
    import os
    import signal

    from aiohttp import web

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
