import signal
import threading
import time

import pytest

from paddlecrew.agent.inbox import Inbox


@pytest.fixture
def interrupt():
    def soon(handler):
        signal.signal(signal.SIGUSR1, lambda *_: handler())
        timers.append(threading.Timer(0.02, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]))
        timers[0].start()

    usual, timers = signal.getsignal(signal.SIGUSR1), []
    yield soon
    timers[0].join()
    signal.signal(signal.SIGUSR1, usual)


def test_a_wait_ends_though_a_signal_handler_has_outlasted_it(interrupt):
    interrupt(lambda: time.sleep(0.3))
    assert Inbox().get(0.2) is None


def test_a_signal_handler_can_end_a_wait(interrupt):
    inbox = Inbox()
    interrupt(lambda: inbox.put("stop"))
    assert inbox.get(3600) == "stop"


def test_more_items_than_a_pipe_holds_come_in_order_and_without_a_wait():
    inbox, items = Inbox(), list(range(70_000))
    for item in items:
        inbox.put(item)
    assert [inbox.get(3600) for _ in items] == items
    assert inbox.is_empty()
