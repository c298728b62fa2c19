"""`kubectl exec` over a WebSocket. The first byte of each message names its channel."""

import asyncio
import contextlib
import json
import subprocess

from aiohttp import web

from tests.cluster.https import Json
from tests.cluster.node.process import Process
from tests.cluster.node.tasks import spawn

STDIN, STDOUT, STDERR, RESULT, CLOSE = (bytes([channel]) for channel in (0, 1, 2, 3, 255))
PROTOCOLS = ("v5.channel.k8s.io", "v4.channel.k8s.io")


async def serve_exec(request: web.Request, process: Process) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(protocols=PROTOCOLS, max_msg_size=0, compress=False)
    await socket.prepare(request)
    stdin, stdout, stderr = (
        subprocess.PIPE if request.query.get(name) == "1" else subprocess.DEVNULL
        for name in ("input", "output", "error")
    )
    child = await process.execute(request.query.getall("command"), stdin, stdout, stderr)
    feeding = spawn(_feed(socket, child.stdin))
    # As in a real container, the command runs on when its client goes away.
    await asyncio.shield(spawn(_relay(socket, child)))
    feeding.cancel()
    await socket.close()
    return socket


async def _feed(socket: web.WebSocketResponse, stdin: asyncio.StreamWriter | None) -> None:
    try:
        async for message in socket:
            data = message.data.encode() if isinstance(message.data, str) else message.data
            if not stdin or stdin.is_closing() or not isinstance(data, bytes):
                continue
            if data == CLOSE + STDIN and socket.ws_protocol == PROTOCOLS[0]:
                stdin.close()
            elif data[:1] == STDIN:
                with contextlib.suppress(ConnectionError):
                    stdin.write(data[1:])
                    await stdin.drain()
    finally:
        if stdin:
            stdin.close()


async def _relay(socket: web.WebSocketResponse, child: asyncio.subprocess.Process) -> None:
    async def send(data: bytes) -> None:
        with contextlib.suppress(ConnectionError):
            await socket.send_bytes(data)

    async def copy(channel: bytes, stream: asyncio.StreamReader | None) -> None:
        while stream and (data := await stream.read(1 << 16)):
            await send(channel + data)

    await send(STDOUT if child.stdout else STDERR if child.stderr else RESULT)  # An empty message says "connected".
    await asyncio.gather(copy(STDOUT, child.stdout), copy(STDERR, child.stderr))
    await send(RESULT + json.dumps(_result(await child.wait())).encode())


def _result(code: int) -> Json:
    if code == 0:
        return {"metadata": {}, "status": "Success"}
    return {
        "metadata": {},
        "status": "Failure",
        "reason": "NonZeroExitCode",
        "message": f"command terminated with non-zero exit code: {code}",
        "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
    }
