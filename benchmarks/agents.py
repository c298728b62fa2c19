"""Simulated agents for pods that never run: the real protocol and real tokens, with no processes behind them."""

import asyncio
import json
import random
import time
from contextlib import suppress
from dataclasses import replace

from paddlecrew.protocol.messages import (
    PACE_HEADER,
    PATH,
    Envelope,
    GpuUse,
    Orders,
    Pace,
    RankProgress,
    RankReport,
    Report,
    StepParts,
    Steps,
    Usage,
    Work,
)

_PARTS = StepParts(0.012345, 0.123456, 0.012345)
_USAGE = Usage(1.23, 2**32, GpuUse(0.98, 2**34), Steps(_PARTS, 0.148146, [_PARTS] * 2))


class SimulatedAgent:
    def __init__(self, token: str, first: bool) -> None:
        self._token, self._first = token, first
        self.attempt, self.started_attempt, self.trains = -1, -1, False
        self._state, self._halted, self._step = "", False, 0
        self._orders, self._sequence, self._pace = Orders("hold", -1), 0, Pace()
        self._news = asyncio.Event()
        self._work: Work | None = None

    def end(self, state: str) -> None:
        self._state = state
        self._news.set()

    async def run(self, address: list[str], reachable: asyncio.Event) -> None:
        """`address` holds the operator's, which changes when it restarts."""
        while True:
            self._news.clear()
            # Real agents knock every second or two meanwhile, but on cores of their own and not at the operator's cost.
            await reachable.wait()
            try:
                reader, writer = await asyncio.open_connection(address[0], 8080)
            except OSError:
                await asyncio.sleep(random.uniform(1, 2))
                continue
            polling = asyncio.create_task(self._poll(reader, writer))
            news = asyncio.create_task(self._news.wait())
            # The first pod hangs up to tell of its progress, as the real agent does.
            timeout = self._pace.progress if self._first and self.trains else None
            try:
                done, _ = await asyncio.wait([polling, news], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for pending in (polling, news):
                    pending.cancel()
                writer.close()
            if polling in done:
                await asyncio.sleep(random.uniform(1, 2))

    async def _poll(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError):
            while True:
                self._sequence += 1
                envelope = Envelope(self._report(), self._sequence, time.monotonic(), self._orders.key, self._pace.hold)
                body = json.dumps(envelope, default=vars).encode()
                head = f"POST {PATH} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {self._token}\r\n"
                writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
                status, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().splitlines()
                headers = dict(line.split(": ", 1) for line in lines)
                answer = await reader.readexactly(int(headers.get("Content-Length", 0)))
                if status.split()[1] not in ("200", "204"):
                    return
                self._pace = Pace.decode(headers[PACE_HEADER])
                if answer:
                    # Not decoded in full: a thousand agents here share one core.
                    self._obey(Orders(**json.loads(answer) | {"trainers": [], "pservers": []}))

    def _obey(self, orders: Orders) -> None:
        self._orders = orders
        if orders.attempt > self.attempt:
            self.attempt, self._state, self._halted = orders.attempt, "", False
            self._work = None
        if orders.action == "run" and not self._state:
            self._state, self.started_attempt = "running", self.attempt
        elif orders.action in ("stop", "exit"):
            self._state, self._halted = "stopped" if self._state == "running" else self._state, True

    def _report(self) -> Report:
        self._step += self.trains
        progress = RankProgress(self._step, samples_per_second=100, metrics={"loss": 1 / (self._step + 1)})
        now = time.monotonic()
        if self.trains and self._state == "running":
            self._work = replace(self._work or Work(self._step, now, now), latest_at=now)
        ended = {"ended_at": now, "exit_code": int(self._state == "failed")} if self._state != "running" else {}
        ranks = (
            [
                RankReport(
                    self._state, now, progress=progress, work=self._work, usage=_USAGE if self._work else None, **ended
                )
            ]
            if self._state
            else []
        )
        return Report("127.0.0.1", self.attempt, [20001, 20002], None, ranks, "halted" if self._halted else "active")
