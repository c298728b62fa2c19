import json
import logging
import os
import socketserver
import threading
from contextlib import closing, contextmanager

import pytest
from websockets.sync.server import serve

from paddlecrew.client.errors import ForbiddenError
from paddlecrew.errors import BrokenStreamError
from paddlecrew.kube.connection import Connection
from paddlecrew.kube.exec_stream import ExecStream
from tests.kube.server import Server, TricklingProxy, serving


@pytest.fixture
def api(tmp_path):
    with serving(Server(tmp_path)) as server:
        yield server
        server.shutdown()


@contextmanager
def session(api, node, proxy=None):
    """An exec session that `node` answers, behind the test server's certificate."""
    options = {"ssl": api.socket.context, "subprotocols": ["v5.channel.k8s.io"], "logger": logging.Logger("node")}
    with serve(node, "127.0.0.1", 0, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), TricklingProxy)) as relay:
            relay.target, api.server_port = server.socket.getsockname(), server.socket.getsockname()[1]
            cluster = {"proxy_url": f"{proxy}://me:pass@127.0.0.1:{relay.server_address[1]}"} if proxy else {}
            connection = Connection(kubeconfig=api.kubeconfig({"token": "secret"}, **cluster))
            with closing(ExecStream(connection, "pod", "helper", ["cat"], 120)) as stream:
                yield stream
            relay.shutdown()
            assert hasattr(relay, "told") == bool(proxy)


def read(stream, size):
    content = bytearray(size)
    rest = memoryview(content)
    while rest:
        rest = rest[stream.read_into(rest) :]
    return content


@pytest.mark.parametrize("proxy", [None, "http", "socks5"])
def test_bytes_come_back_whole_past_pings_and_fragments_and_no_token_is_logged(api, proxy, caplog):
    parts = [b"head", os.urandom(300_000), b"", b"tail"]

    def echo(client):
        assert client.request.headers["Authorization"] == "Bearer secret"
        received = b""
        while len(received) < sum(map(len, parts)):
            received += client.recv().removeprefix(b"\0")
        client.ping()
        client.send([b"\1", received[:5], received[5:]])

    with caplog.at_level(logging.DEBUG), session(api, echo, proxy) as stream:
        stream.write(parts)
        assert read(stream, sum(map(len, parts))) == b"".join(parts)
    assert "secret" not in caplog.text


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([b"\2first\nno python3\n", b"\3{}"], "^no python3$"),
        ([b"\3" + json.dumps({"message": "exit code 9"}).encode()], "exit code 9"),
        ([], "closed"),
    ],
)
def test_the_end_of_the_command_is_explained_after_its_output(api, messages, words):
    with session(api, lambda client: [client.send(each) for each in (b"\1last", *messages)]) as stream:
        assert read(stream, 4) == b"last"
        with pytest.raises(BrokenStreamError, match=words):
            read(stream, 1)


def test_a_refusal_has_the_servers_words(api):
    api.answers = [(403, {"message": "no exec for you"})]
    with pytest.raises(ForbiddenError, match="no exec for you"):
        ExecStream(Connection(kubeconfig=api.kubeconfig()), "pod", "helper", ["cat"], 120)
