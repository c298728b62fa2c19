"""PID 1 of every pod. It carries out the operator's orders, and reports what came of them."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

from paddlecrew.protocol.messages import Diagnosis, Orders, Report
from paddlecrew.protocol.settings import Identity, Settings

from .attempt import Attempt
from .environment.variables import PodEnvironment
from .inbox import Inbox
from .logs.output import say
from .lookout import Lookout
from .operator_client import OperatorClient
from .process.procfs import adopt_orphans, send
from .process.spawning import set_limits
from .process.standbys import Spawner
from .storage.fencing import OutputClaim, is_held_by_another
from .storage.health import VolumeWatch
from .storage.results import write_job_file

_HURRY_SECONDS = 3
_GOODBYE_SECONDS = 2
# For an agent that was cut off to hear whether its attempt is still the job's, before it asks the ranks to save.
_CATCH_UP_SECONDS = 3


class Agent:
    def __init__(self, settings: Settings, identity: Identity, environment: dict[str, str]) -> None:
        self._settings, self._identity, self._output = settings, identity, environment["OUTPUT_DIR"]
        self._pod_env = PodEnvironment(settings, identity, environment)
        self._spawner = Spawner(int(identity.memory), Path(identity.scratch, "site"))
        # A number is a grace period.
        self._inbox: Inbox[Orders | float] = Inbox()
        self._orders: Orders | None = None
        self._attempt: Attempt | None = None
        self._claim: OutputClaim | None = None
        self._leaving_at: float | None = None
        self._leaving_grace = settings.stop_seconds
        self._sent, self._sent_at = Report(identity.address), 0.0
        self._lookout = Lookout()
        volumes = VolumeWatch([environment["DATA_DIR"], *settings.datasets])
        self._operator = OperatorClient(identity, self._sent, self._inbox.put, volumes)

    def run(self) -> int:
        adopt_orphans()
        set_limits()
        signal.signal(signal.SIGCHLD, lambda *_: self._inbox.wake())
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: self._inbox.put(self._settings.stop_seconds))
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, self._forward)
        if self._settings.watch_stdin:
            threading.Thread(target=self._leave_at_end_of_stdin, daemon=True).start()
        while not self._done():
            self._take(self._inbox.get(timeout=self._attempt.poll_seconds if self._attempt else 1))
            self._follow_orders()
            self._publish()
        self._spawner.close()
        self._pod_env.close()
        code = self._finish()
        if self._claim:
            self._claim.release()
        return code

    def _forward(self, number: int, _: object) -> None:
        if self._attempt:
            send((family[0] for family in self._spawner.families()), number)

    def _leave_at_end_of_stdin(self) -> None:
        os.read(0, 1)
        self._inbox.put(_HURRY_SECONDS)

    def _take(self, item: Orders | float | None) -> None:
        if isinstance(item, Orders):
            if not self._orders or (self._orders.action != "exit" and item.attempt >= self._orders.attempt):
                self._orders = item
                self._lookout.watch(item.watch or [])
        elif item is not None:
            self._leaving_at = self._leaving_at or time.monotonic()
            self._leaving_grace = min(self._leaving_grace, item)

    def _follow_orders(self) -> None:
        orders, attempt = self._orders, self._attempt
        if not orders:
            return
        outdated = not attempt or attempt.number < orders.attempt
        if attempt:
            self._stop_if_due(attempt, orders)
            attempt.update()
            for rank in attempt.ranks:
                rank.look_into_pause(orders.stacks, time.monotonic())
        if self._leaving_at or orders.action == "exit":
            if self._claim:
                self._claim.announce_leaving()
            return
        if outdated and (not attempt or attempt.state == "halted"):
            self._attempt = Attempt(orders, self._settings, self._identity, self._pod_env, self._spawner)
            if attempt:
                attempt.close()
                self._pod_env.clear_shared_memory()
            self._inbox.wake()
        elif attempt and not outdated and orders.action == "run":
            claim = self._claim_for(orders)
            if claim.settled:
                attempt.run(orders, claim, self._inbox.wake)

    def _claim_for(self, orders: Orders) -> OutputClaim:
        """It outlasts its attempt, so that no other job takes the folder during a restart."""
        if not self._claim or self._claim.attempt != orders.attempt:
            if self._claim:
                self._claim.drop()
            traits, index = self._settings.traits, int(self._identity.index)
            leads = traits.is_step or (traits.trains and all(index <= peer.index for peer in orders.trainers))
            self._claim = OutputClaim(self._output, self._settings.job, orders.attempt, leads, self._inbox.wake)
        return self._claim

    def _stop_if_due(self, attempt: Attempt, orders: Orders) -> None:
        claim = self._claim if self._claim and self._claim.attempt == attempt.number else None
        waited = time.monotonic() - self._leaving_at if self._leaving_at else 0
        # Nobody answers once a local run has died.
        hurried = self._leaving_grace != self._settings.stop_seconds
        knows_its_orders = hurried or (self._operator.is_in_touch and self._inbox.is_empty())
        told = orders.action in ("stop", "exit")
        leaves = bool(waited) and (knows_its_orders or waited > _CATCH_UP_SECONDS)
        if claim and attempt.state == "active" and (told or leaves):
            claim.check()
        if attempt.number < orders.attempt:
            attempt.abandon(Diagnosis("Superseded", f"the job has gone on to attempt {orders.attempt}"))
        elif claim and claim.loss and attempt.ranks:
            attempt.abandon(claim.loss)
        if told:
            hurry = orders.hurry or orders.succeeded
            attempt.stop(_HURRY_SECONDS if hurry else self._settings.stop_seconds, orders.stacks, save=not hurry)
        if leaves:
            attempt.stop(self._leaving_grace - waited, save=not hurried)

    def _publish(self) -> None:
        attempt, pace, now = self._attempt, self._operator.pace, time.monotonic()
        report = attempt.report() if attempt else self._sent
        report = replace(report, leaving_at=self._leaving_at, out_of_reach=self._lookout.out_of_reach)
        prompt = attempt and attempt.position < pace.pods and now - self._sent_at > pace.progress
        urgent = report.gist() != self._sent.gist() or (prompt and report.progress() != self._sent.progress())
        if urgent:
            self._sent, self._sent_at = report, now
        self._operator.publish(report, bool(urgent))

    def _done(self) -> bool:
        ending = self._leaving_at or (self._orders and self._orders.action == "exit")
        return bool(ending) and (not self._attempt or self._attempt.state in ("halted", "stuck"))

    def _finish(self) -> int:
        if not self._orders or self._orders.action != "exit":
            self._operator.wait_until_delivered(_GOODBYE_SECONDS)
            return 128 + signal.SIGTERM
        if self._orders.result and not is_held_by_another(self._output, self._settings.job):
            try:
                write_job_file(Path(self._output), self._orders.result, f"{self._settings.role}-{self._identity.index}")
            except OSError as error:
                say(f"could not leave job.json in the output folder: {error.strerror}")
        return 0 if self._orders.succeeded else next((rank.exit_code for rank in self._sent.ranks if rank.exit_code), 1)


def main() -> None:
    environment = dict(os.environ)
    identity = Identity.take_from(environment)
    settings = Settings(**json.loads(Path(sys.argv[1]).read_bytes()))
    if settings.claims_devices:
        # The runtime gives a container a file for each GPU that it has, and for no other.
        settings = replace(settings, devices=len(list(Path("/dev").glob("nvidia[0-9]*"))))
    code = Agent(settings, identity, environment).run()
    os._exit(code)  # Nothing is buffered, and no thread is worth waiting for.
