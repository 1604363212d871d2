"""How to reach a provider: the environment's proxy and certificate settings. Importing this loads httpx."""

import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import SplitResult, urlsplit
from urllib.request import proxy_bypass_environment  # pyright: ignore[reportAttributeAccessIssue]

import httpx

from ...common.errors import GridledgerError
from ...common.loopback import is_loopback
from ..specs import Provider

_CA_FILE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class Network:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env

    def transport_settings(self, provider: Provider) -> dict[str, Any]:
        """The `verify` and `proxy` arguments of an `httpx.HTTPTransport`."""
        secure = urlsplit(provider.base_url).scheme == "https"
        # Loading the authorities takes 20 ms, so plain HTTP gets a context that trusts nobody and is never used.
        verify = self._trusted if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return {"verify": verify, "proxy": self._proxy(provider)}

    def client(self, provider: Provider, **options: Any) -> httpx.Client:
        """It follows no redirect."""
        transport = httpx.HTTPTransport(**self.transport_settings(provider))
        return httpx.Client(transport=transport, trust_env=False, **options)

    def get(self, provider: Provider, path: str, timeout: float, **request: Any) -> httpx.Response:
        """One blocking GET under the provider's base URL, with no redirect followed."""
        try:
            with self.client(provider, timeout=timeout) as client:
                return client.get(provider.base_url + path, **request)
        except (httpx.HTTPError, httpx.InvalidURL, ImportError, UnicodeError) as error:
            # Only the kind of error is named: its text can quote a header.
            raise GridledgerError(
                f"Could not reach {provider.base_url} ({type(error).__name__}). "
                "Check the network and any proxy settings, then try again."
            ) from None

    @cached_property
    def _trusted(self) -> ssl.SSLContext:
        variable = next((name for name in _CA_FILE_VARIABLES if self._env.get(name)), "")
        file, folder = self._env.get(variable), self._env.get("SSL_CERT_DIR") or None
        if not file and not folder:
            return httpx.create_ssl_context(trust_env=False)
        try:
            return ssl.create_default_context(cafile=file, capath=folder)
        except OSError as error:
            raise GridledgerError(f"{variable} does not name a file of PEM certificates: {error}") from None

    def proxy_url(self, base_url: str) -> str | None:
        """A proxy on another host cannot reach this one's loopback, and would only be handed the key."""
        address = urlsplit(base_url)
        url = self._setting(f"{address.scheme}_proxy") or self._setting("all_proxy")
        if not url or _is_exempt(address, self._setting("no_proxy")):
            return None
        url = url if "://" in url else f"http://{url}"
        with suppress(ValueError):
            if is_loopback(address.hostname or "") and not is_loopback(urlsplit(url).hostname or ""):
                return None
        return url

    def _proxy(self, provider: Provider) -> httpx.Proxy | None:
        address, url = urlsplit(provider.base_url), self.proxy_url(provider.base_url)
        if not url or (provider.simulated and is_loopback(address.hostname or "")):
            return None
        try:
            secure = url.lower().startswith("https://")
            return httpx.Proxy(url, ssl_context=self._trusted if secure else None)
        except (ValueError, httpx.InvalidURL):
            # The URL is not repeated: it may hold a password.
            raise GridledgerError(f"{address.scheme.upper()}_PROXY or ALL_PROXY is not a proxy's URL.") from None

    def _setting(self, name: str) -> str:
        return self._env.get(name, self._env.get(name.upper(), "")).strip()


def _is_exempt(address: SplitResult, no_proxy: str) -> bool:
    """The standard library's rules, with `*.corp` and `10.0.0.0/8` too. A name is never resolved to match a range."""
    for entry in no_proxy.replace(",", " ").split():
        names = {"no": entry.removeprefix("*.")}
        if any(proxy_bypass_environment(host, names) for host in (address.netloc, address.hostname)):
            return True
        with suppress(ValueError):
            if ip_address(address.hostname or "") in ip_network(entry, strict=False):
                return True
    return False
