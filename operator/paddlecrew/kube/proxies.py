"""Chooses the way to the API server: direct, or through the proxy that kubectl would use."""

import ipaddress
import os
import socket
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from urllib3 import PoolManager, ProxyManager

from paddlecrew.errors import UnreachableError

from .credentials import basic

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080}
_IDLE_OPTIONS = ("TCP_KEEPIDLE", "TCP_KEEPALIVE")  # The second is its name on macOS.
# A load balancer may drop an idle connection without a word, so it is probed after 30 s, as kubectl's are.
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *((socket.IPPROTO_TCP, getattr(socket, name), 30) for name in _IDLE_OPTIONS if hasattr(socket, name)),
]


def port_of(url: SplitResult) -> int:
    return url.port or _DEFAULT_PORTS[url.scheme]


def proxy_for(server: SplitResult, proxy_url: str | None) -> SplitResult | None:
    if not proxy_url and not _exempt(server):
        proxy_url = _variable(f"{server.scheme}_proxy")
    if not proxy_url:
        return None
    proxy = urlsplit(proxy_url if "://" in proxy_url else f"http://{proxy_url}")
    if proxy.scheme not in ("http", "socks5"):
        raise UnreachableError(f"the proxy {proxy.hostname} must be http:// or socks5://, not {proxy.scheme}://")
    return proxy


def pool_manager(proxy: SplitResult | None, tls_name: str | None, connect_seconds: float) -> PoolManager:
    options: dict[str, Any] = {
        "maxsize": 0,  # No limit. urllib3 warns of each connection beyond one, and `logs --follow` has one a pod.
        "timeout": connect_seconds,
        "server_hostname": tls_name or None,
        "socket_options": _SOCKET_OPTIONS,
    }
    if not proxy:
        return PoolManager(**options)
    address = f"{proxy.netloc.rpartition('@')[2]}{'' if proxy.port else f':{port_of(proxy)}'}"
    user, password = unquote(proxy.username or ""), unquote(proxy.password or "")
    if proxy.scheme == "http":
        login = {"Proxy-Authorization": basic(user, password)} if user else {}
        return ProxyManager(f"http://{address}", proxy_headers=login, **options)
    from urllib3.contrib.socks import SOCKSProxyManager

    # With the h, the proxy resolves the server's name, as it does for kubectl.
    return SOCKSProxyManager(f"socks5h://{address}", user, password, **options)


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _exempt(server: SplitResult) -> bool:
    """Go's reading of NO_PROXY, which unlike Python's knows address ranges and never sends loopback to a proxy."""
    host = server.hostname or ""
    for entry in ["localhost", "127.0.0.0/8", "::1", *_variable("no_proxy").lower().split(",")]:
        entry = entry.strip().removesuffix(f":{port_of(server)}")
        try:
            matches = ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
        except ValueError:
            suffix = entry.removeprefix("*") if entry.startswith((".", "*.")) else f".{entry}"
            matches = entry in ("*", host) or (bool(entry) and host.endswith(suffix))
        if matches:
            return True
    return False
