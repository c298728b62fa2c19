"""Opens a TCP connection to the API server: directly, or through the proxy that kubectl would use."""

import http.client
import ipaddress
import os
import socket
from urllib.parse import SplitResult, unquote, urlsplit

from paddlecrew.errors import UnreachableError

from .credentials import basic

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080}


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


def dial(server: SplitResult, proxy: SplitResult | None, timeout: float) -> socket.socket:
    first = proxy or server
    connection = socket.create_connection((first.hostname, port_of(first)), timeout)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    try:
        if proxy:
            (_tunnel if proxy.scheme == "http" else _socks)(connection, proxy, server.hostname or "", port_of(server))
    except BaseException:
        connection.close()
        raise
    return connection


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


def _tunnel(connection: socket.socket, proxy: SplitResult, host: str, port: int) -> None:
    place = f"{f'[{host}]' if ':' in host else host}:{port}"
    lines = [f"CONNECT {place} HTTP/1.1", f"Host: {place}"]
    if proxy.username:
        lines.append(f"Proxy-Authorization: {basic(unquote(proxy.username), unquote(proxy.password or ''))}")
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    with http.client.HTTPResponse(connection, method="CONNECT") as answer:
        answer.begin()
    if answer.status != http.HTTPStatus.OK:
        raise ConnectionError(f"the proxy {proxy.hostname} answered {answer.status} {answer.reason}")


def _socks(connection: socket.socket, proxy: SplitResult, host: str, port: int) -> None:
    """RFC 1928, and RFC 1929 for a password."""

    def counted(text: str | None) -> bytes:
        encoded = unquote(text or "").encode()
        return bytes([len(encoded)]) + encoded

    def exchange(message: bytes, size: int, expected: int) -> bytes:
        connection.sendall(message)
        answer = connection.recv(size, socket.MSG_WAITALL)
        if len(answer) < size or answer[1] != expected:
            raise ConnectionError(f"the SOCKS proxy {proxy.hostname} refused")
        return answer

    method = 2 if proxy.username else 0
    exchange(bytes([5, 1, method]), 2, method)
    if proxy.username:
        exchange(b"\1" + counted(proxy.username) + counted(proxy.password), 2, 0)
    *_, kind, first = exchange(b"\5\1\0\3" + counted(host) + port.to_bytes(2), 5, 0)
    connection.recv({1: 3, 4: 15}.get(kind, first) + 2, socket.MSG_WAITALL)
