"""One job's traffic with its agents: their latest reports, and the orders that they wait for."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import replace

from paddlecrew.coordinator.types import ReceivedReport
from paddlecrew.protocol.messages import Envelope, Orders

LONGEST_HOLD = 30
# An agent reports again as soon as it is answered. Only if it does not is there anything to decide.
_OVERDUE_SECONDS = 2


class Mailbox:
    def __init__(self, mark_dirty: Callable[[], None], see_progress: Callable[[], None]) -> None:
        self.received: dict[str, ReceivedReport] = {}
        # What each of them takes of their namespace's share.
        self.weights: dict[str, int] = {}
        self._mark_dirty, self._see_progress = mark_dirty, see_progress
        self._orders: dict[str, Orders] = {}
        self._sequences: dict[str, int] = {}
        self._polls: dict[str, asyncio.Future[None]] = {}
        self._overdue: dict[str, asyncio.TimerHandle] = {}

    def post(self, orders: dict[str, Orders]) -> None:
        self._orders = orders
        for name in self._polls:
            if self._news_for(name):
                self._release(name)

    def forget(self, name: str) -> None:
        self.received.pop(name, None)
        self.weights.pop(name, None)
        self._sequences.pop(name, None)
        self._overdue.pop(name, None)

    def close(self) -> None:
        for name in self._polls:
            self._release(name)

    async def exchange(self, name: str, envelope: Envelope, weight: int = 0) -> Orders | None:
        """Takes a report, and holds it until there are other orders than those that the agent has."""
        if envelope.sequence <= self._sequences.get(name, -1):
            return None
        self._sequences[name], self.weights[name] = envelope.sequence, weight
        self._take(name, envelope)
        self._release(name)
        poll = self._polls[name] = asyncio.get_running_loop().create_future()
        last_words = envelope.report.leaving_at and envelope.report.state in ("halted", "stuck")
        hung_up = True
        try:
            if not last_words and not self._news_for(name):
                await asyncio.wait([poll], timeout=min(envelope.hold, LONGEST_HOLD) * random.uniform(0.8, 1))
            hung_up = False
            return self._news_for(name)
        finally:
            if self._polls.get(name) is poll:
                del self._polls[name]
                if name in self.received:
                    self.received[name] = replace(self.received[name], silent_since=time.time(), hung_up=hung_up)
                    self._overdue[name] = asyncio.get_running_loop().call_later(_OVERDUE_SECONDS, self._mark_dirty)

    def _take(self, name: str, envelope: Envelope) -> None:
        now, before = time.time(), self.received.get(name)
        self.received[name] = ReceivedReport(envelope.report, now, now - envelope.clock, envelope.following)
        overdue = self._overdue.pop(name, None)
        was_missed = before and before.silent_since and now - before.silent_since >= _OVERDUE_SECONDS
        if overdue:
            overdue.cancel()
        if not before or was_missed or before.report.gist() != envelope.report.gist():
            self._mark_dirty()
        elif before.report.progress() != envelope.report.progress():
            self._see_progress()

    def _news_for(self, name: str) -> Orders | None:
        orders, received = self._orders.get(name), self.received.get(name)
        return orders if orders and received and orders.key != received.following else None

    def _release(self, name: str) -> None:
        if (poll := self._polls.get(name)) and not poll.done():
            poll.set_result(None)
