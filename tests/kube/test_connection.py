import json
import socket
import socketserver
import threading
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
import trustme

from paddlecrew.client.errors import NotFoundError, UnreachableError
from paddlecrew.kube import kubeconfig
from paddlecrew.kube.connection import Connection
from paddlecrew.kube.proxies import proxy_for
from paddlecrew.kube.watch import watch
from tests.kube.server import AUTHORITY, Proxy, TricklingProxy, encoded, serving


def connect(server, user=None, **cluster):
    return Connection(kubeconfig=server.kubeconfig(user, **cluster))


def plugin(folder, expiry):
    """Hands out token-1, token-2 and so on."""
    status = f'{{"status": {{"token": "token-%s", "expirationTimestamp": "{expiry}"}}}}'
    (folder / "login").write_text(f"#!/bin/sh\necho \"$KUBERNETES_EXEC_INFO\" >> $1\nprintf '{status}' $(wc -l < $1)")
    (folder / "login").chmod(0o755)
    return {
        "exec": {"apiVersion": "v", "command": "./login", "args": [str(folder / "calls")], "provideClusterInfo": True}
    }


def test_a_plugins_token_is_kept_until_the_server_refuses_it(server, tmp_path):
    connection = connect(server, plugin(tmp_path, "2999-01-01T00:00:00Z"))
    server.answers = [(200, {}), (401, {}), (200, {}), (401, {}), (401, {})]
    connection.request("GET", "/"), connection.request("GET", "/")
    with pytest.raises(UnreachableError, match="log in again"):
        connection.request("GET", "/")
    assert server.tokens() == ["token-1", "token-1", "token-2", "token-2", "token-3"]
    assert (
        json.loads((tmp_path / "calls").read_text().splitlines()[0])["spec"]["cluster"]["server"] == connection.server
    )


def test_a_token_that_has_expired_is_not_sent_again(server, tmp_path):
    connection = connect(server, plugin(tmp_path, "2001-01-01T00:00:00Z"))
    connection.request("GET", "/"), connection.request("GET", "/")
    assert len(set(server.tokens())) == 2


def test_when_the_server_hangs_up_a_read_is_repeated_but_a_change_is_not(server):
    connection = connect(server)
    server.answers = [(None, None), (200, {"a": 1}), (None, None)]
    assert connection.request("GET", "/") == {"a": 1}
    with pytest.raises(UnreachableError):
        connection.request("DELETE", "/")
    assert [request.command for request in server.seen] == ["GET", "GET", "DELETE"]


def test_a_read_is_repeated_behind_a_proxy_too(server):
    server.answers = [(200, {}), (None, None), (200, {"a": 1})]
    with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy)) as proxy:
        proxy.target = server.server_address
        connection = connect(server, proxy_url=f"http://127.0.0.1:{proxy.server_address[1]}")
        assert [connection.request("GET", "/") for _ in range(2)] == [{}, {"a": 1}]
        proxy.shutdown()


def test_the_logs_of_many_pods_are_followed_without_a_warning(server, caplog):
    connection = connect(server)
    with ExitStack() as stack:
        for response in [stack.enter_context(connection.stream("GET", "/")) for _ in range(70)]:
            response.read()
    assert not caplog.records


def test_an_empty_tls_server_name_is_no_name(server):
    assert connect(server, tls_server_name="").request("GET", "/") == {}


def test_a_missing_plugin_shows_its_install_hint(server):
    with pytest.raises(UnreachableError, match=r"(?s)no-such-login.*get it here"):
        connect(server, {"exec": {"command": "no-such-login", "installHint": "get it here"}}).request("GET", "/")


def test_a_certificate_and_an_impersonation_reach_the_server(server):
    own = AUTHORITY.issue_cert("me", common_name="me")
    user = {"client-certificate-data": encoded(own.cert_chain_pems[0]), "client-key-data": encoded(own.private_key_pem)}
    connect(server, user | {"as": "her", "as-groups": ["a", "b"]}).request("GET", "/")
    (request,) = server.seen
    assert (("commonName", "me"),) in request.certificate["subject"]
    assert (request.headers["Impersonate-User"], request.headers.get_all("Impersonate-Group")) == ("her", ["a", "b"])


@pytest.mark.parametrize(
    "cluster",
    [{"certificate_authority_data": encoded(trustme.CA().cert_pem)}, {"tls_server_name": "other.example.com"}],
)
def test_a_server_that_cannot_prove_its_name_gets_no_token(server, cluster):
    with pytest.raises(UnreachableError, match="cannot reach the cluster"):
        connect(server, {"token": "secret"}, **cluster).request("GET", "/")
    assert not server.seen


@pytest.mark.parametrize(("scheme", "proof"), [("http", b"Basic bWU6cEBzcw=="), ("socks5", b"\2me\4p@ss")])
def test_requests_go_through_the_clusters_proxy(server, scheme, proof):
    with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy)) as proxy:
        proxy.target, address = server.server_address, f"{scheme}://me:p%40ss@127.0.0.1:{proxy.server_address[1]}"
        config = server.kubeconfig(proxy_url=address, tls_server_name="api.example.com")
        config.write_text(config.read_text().replace("https://127.0.0.1", "https://localhost"))
        assert Connection(kubeconfig=config).request("GET", "/") == {}
        proxy.shutdown()
    # The name is left for the proxy to resolve.
    assert proof in proxy.told and b"localhost" in proxy.told


@pytest.mark.parametrize("scheme", ["socks5", "http"])
def test_a_proxys_reply_may_arrive_split(server, scheme):
    with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), TricklingProxy)) as proxy:
        proxy.target, address = server.server_address, f"{scheme}://me:pass@127.0.0.1:{proxy.server_address[1]}"
        assert connect(server, proxy_url=address).request("GET", "/") == {}
        proxy.shutdown()


def test_requests_share_a_connection(server):
    connection = connect(server)
    server.answers = [(429, {}), (200, {}), (404, {})]
    connection.request("GET", "/")
    with pytest.raises(NotFoundError):
        connection.request("GET", "/")
    connection.request("POST", "/", {})
    assert len(server.seen) == 4 and len({request.client_address for request in server.seen}) == 1


@pytest.mark.filterwarnings("error")
def test_a_cluster_that_is_not_to_be_verified_is_reached_without_a_word(server):
    stranger = encoded(trustme.CA().cert_pem)
    assert connect(server, certificate_authority_data=stranger, insecure_skip_tls_verify=True).request("GET", "/") == {}


@pytest.mark.parametrize("scheme", ["", "http", "socks5"])
def test_a_closed_port_is_told_in_plain_words(server, scheme):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        config = server.kubeconfig(proxy_url=f"{scheme}://{address}") if scheme else server.kubeconfig()
        if not scheme:
            config.write_text(config.read_text().replace(f"127.0.0.1:{server.server_port}", address))
        with pytest.raises(UnreachableError, match=r"at https://[^()]+ Connection refused; check your network"):
            Connection(kubeconfig=config).request("GET", "/")


@pytest.mark.parametrize(
    ("host", "direct"),
    [("10.1.2.3", True), ("11.1.2.3", False), ("a.corp", True), ("acorp", False), ("localhost", True), ("[::1]", True)],
)
def test_no_proxy_is_read_as_kubectl_reads_it(monkeypatch, host, direct):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "10.0.0.0/8, corp,")
    assert (proxy_for(urlsplit(f"https://{host}:6443"), None) is None) == direct


def test_kubeconfigs_merge_with_the_first_winning_and_paths_beside_their_file(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "a").write_bytes(
        b"\xef\xbb\xbfcontexts:\r\n- {name: x, context: {cluster: c, user: u, namespace: first}}\r\n"
    )
    (tmp_path / "sub/b").write_text(
        "current-context: x\ncontexts: [{name: x, context: {}}]\nusers: [{name: u, user: {tokenFile: token}}]\n"
        "clusters: [{name: c, cluster: {server: s}}]"
    )
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/missing::{tmp_path}/a:{tmp_path}/sub/b")
    assert kubeconfig.find_target() == ({"server": "s"}, {"tokenFile": f"{tmp_path}/sub/token"}, "first")
    with pytest.raises(UnreachableError, match="no context 'y'; it has x"):
        kubeconfig.find_target(context="y")


@pytest.mark.parametrize("text", ["token: [secret", "- secret", "users: secret", ""])
def test_a_broken_kubeconfig_is_named_but_not_quoted(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(UnreachableError, match=str(tmp_path)) as raised:
        Connection(kubeconfig=tmp_path / "config")
    assert "secret" not in str(raised.value).replace(str(tmp_path), "")


def test_in_a_pod_its_service_account_is_used(server, tmp_path, monkeypatch):
    for name, content in (("token", b"mine\n"), ("namespace", b"team"), ("ca.crt", AUTHORITY.cert_pem.bytes())):
        (tmp_path / name).write_bytes(content)
    monkeypatch.setattr(kubeconfig, "_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "missing"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
    connection = Connection()
    connection.request("GET", "/")
    assert (connection.namespace, server.tokens()) == ("team", ["mine"])


def test_a_watch_outlasts_paging_throttling_a_cut_and_an_expired_version(server, monkeypatch):
    def thing(uid, version="0"):
        return {"metadata": {"uid": uid, "resourceVersion": version}}

    def page(*uids, **metadata):
        return 200, {"items": list(map(thing, uids)), "metadata": {"resourceVersion": "1", **metadata}}

    def event(kind, content):
        return json.dumps({"type": kind, "object": content}).encode() + b"\n"

    monkeypatch.setattr("time.sleep", lambda _: None)
    server.answers = [
        page("a", **{"continue": "more"}),
        (429, {}),
        page("b"),
        (200, event("DELETED", thing("a", "2")) + event("BOOKMARK", thing("", "3")) + b'{"type'),
        (503, b"restarting"),
        (200, event("ERROR", {"code": 410, "message": "too old"})),
        page("c"),
    ]
    states = watch(connect(server), "/things")
    assert [set(next(states)) for _ in range(3)] == [{"a", "b"}, {"b"}, {"c"}]
    assert "continue=more" in server.seen[2].path and "resourceVersion=3" in server.seen[5].path


@pytest.mark.parametrize("chunked", [True, False])
def test_a_watch_hears_at_once_also_through_a_proxy_that_sends_no_chunks(server, chunked):
    heard, ended = threading.Event(), threading.Event()

    def until_closed(handler):
        event = {"type": "ADDED", "object": {"metadata": {"uid": "a", "resourceVersion": "2"}}}
        line = json.dumps(event).encode() + b"\n"
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (line[:9], line[9:]))
        rest = b"Transfer-Encoding: chunked\r\n\r\n" + chunks if chunked else b"\r\n" + line
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n" + rest)
        handler.wfile.flush()
        handler.close_connection = True
        heard.wait(5)
        ended.set()

    server.answers = [(200, {"items": [], "metadata": {"resourceVersion": "1"}}), (200, until_closed)]
    states = watch(connect(server), "/things")
    assert [set(next(states)) for _ in range(2)] == [set(), {"a"}]
    assert not ended.is_set()
    heard.set()
