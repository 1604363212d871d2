"""Who may read the monitor: the names it answers to, and its token."""

import hashlib
import hmac
import ipaddress
import re
import socket
from collections.abc import Iterable

from ...common.errors import InputError

TOKEN_VARIABLE = "GRIDLEDGER_MONITOR_TOKEN"

_SHORTEST_TOKEN = 16
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([0-9a-z._-]+))(?::[0-9]{1,5})?")
_HOW_TO_MAKE_ONE = f"export {TOKEN_VARIABLE}=$(openssl rand -hex 16)"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host.lower() == "localhost" if address is None else address.is_loopback


def _same(given: str, kept: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), kept.encode(errors="replace"))


class Access:
    def __init__(self, host: str, token: str | None, more_hosts: Iterable[str] = ()) -> None:
        self.token = (token or "").strip() or None
        self._is_public = not is_loopback(host)
        self._names = {name.lower() for name in more_hosts}
        if wrong := [name for name in self._names if not re.fullmatch(r"[0-9a-z._-]+", name)]:
            raise InputError(f"--allow-host takes a name with no scheme or port, like lab.example, not {wrong[0]!r}.")
        if self.token is None and (self._is_public or self._names):
            raise InputError(
                "The monitor shows every prompt and answer, so it serves beyond loopback only with a token. "
                f"Set one first: {_HOW_TO_MAKE_ONE}"
            )
        if self.token is not None and len(self.token) < _SHORTEST_TOKEN:
            raise InputError(f"{TOKEN_VARIABLE} needs at least {_SHORTEST_TOKEN} characters. Try: {_HOW_TO_MAKE_ONE}")
        if self._is_public:
            self._names |= {host.lower(), socket.gethostname().lower()}
        # A browser keeps this in place of the token. Cookies ignore ports, so each token has a name of its own.
        proof = hmac.new((self.token or "").encode(errors="replace"), b"monitor", hashlib.sha256).hexdigest()
        self.cookie_name, self.cookie = f"gridledger_{proof[:8]}", proof[8:]

    def knows_host(self, header: str) -> bool:
        """A stranger's site can point its own name at this machine, but it cannot make a browser send an address."""
        found = _HOST_HEADER.fullmatch(header.lower())
        if not found:
            return False
        host = (found[1] or found[2]).removesuffix(".")
        return is_loopback(host) or host in self._names or (self._is_public and _address(host) is not None)

    def is_token(self, given: str) -> bool:
        return self.token is not None and _same(given.strip(), self.token)

    def admits(self, authorization: str, cookie: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return self.token is None or (scheme.lower() == "bearer" and self.is_token(given)) or _same(cookie, self.cookie)
