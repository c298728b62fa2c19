"""One job's traffic with its agents: their latest reports, and the orders that they wait for."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from paddlecrew.coordinator.world import Heard
from paddlecrew.inpod.protocol import HOLD_SECONDS, Envelope, Orders


class Mailbox:
    def __init__(self, mark_dirty: Callable[[float], None]) -> None:
        self.heard: dict[str, Heard] = {}
        self._mark_dirty = mark_dirty
        self._orders: dict[str, Orders] = {}
        self._sequences: dict[str, int] = {}
        self._polls: dict[str, asyncio.Future[None]] = {}

    def post(self, orders: dict[str, Orders]) -> None:
        self._orders = orders
        for name in self._polls:
            if self._news_for(name):
                self._release(name)

    def forget(self, name: str) -> None:
        self.heard.pop(name, None)
        self._sequences.pop(name, None)

    def close(self) -> None:
        for name in self._polls:
            self._release(name)

    async def exchange(self, name: str, envelope: Envelope) -> Orders | None:
        """Takes a report, and holds it until there are other orders than those that the agent has."""
        if envelope.sequence <= self._sequences.get(name, -1):
            return None
        self._sequences[name] = envelope.sequence
        self._take(name, envelope)
        self._release(name)
        poll = self._polls[name] = asyncio.get_running_loop().create_future()
        last_words = envelope.report.leaving_at and envelope.report.state in ("halted", "stuck")
        try:
            if not last_words and not self._news_for(name):
                await asyncio.wait([poll], timeout=HOLD_SECONDS)
            return self._news_for(name)
        finally:
            if self._polls.get(name) is poll:
                del self._polls[name]
                if name in self.heard:
                    self.heard[name] = replace(self.heard[name], silent_since=time.time())
                    self._mark_dirty(HOLD_SECONDS / 2)

    def _take(self, name: str, envelope: Envelope) -> None:
        now, before = time.time(), self.heard.get(name)
        since = before.following_since if before and before.following == envelope.following else now
        self.heard[name] = Heard(envelope.report, now, now - envelope.clock, envelope.following, since)
        if not before or before.report != envelope.report:
            self._mark_dirty(0)

    def _news_for(self, name: str) -> Orders | None:
        orders, heard = self._orders.get(name), self.heard.get(name)
        return orders if orders and heard and orders.key != heard.following else None

    def _release(self, name: str) -> None:
        if (poll := self._polls.get(name)) and not poll.done():
            poll.set_result(None)
