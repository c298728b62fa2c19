"""This pod's share of one attempt: its ports, its ranks, and their end."""

from __future__ import annotations

import os
import select
import signal
import socket
import time
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from typing import Callable, Literal

from paddlecrew.protocol.messages import Diagnosis, Orders, Peer, Report
from paddlecrew.protocol.settings import Identity, Settings

from .checkpoints.rank_saves import RankSaves, job_of
from .checkpoints.resume import Checkpoints
from .environment.network import reserve_ports
from .environment.variables import PodEnvironment
from .frameworks.pserver import Rendezvous
from .frameworks.rank_info import RankInfo
from .logs.output import say
from .probe import sitecustomize
from .process.pipelines import Pipelines, lends_terminal
from .process.procfs import Process, handles, is_shell, reap, send
from .process.standbys import Spawner
from .rank import Rank
from .storage.fencing import OutputClaim
from .storage.results import Results, check_nothing_is_lost, remove_links

_STUCK_SECONDS = 10
_HANDLER_SECONDS = 3
_STACK_SECONDS = 0.5
_SLOW_STACK_SECONDS = 3


class Attempt:
    def __init__(
        self, first: Orders, settings: Settings, identity: Identity, pod_env: PodEnvironment, spawner: Spawner
    ) -> None:
        self.number, self._settings, self._pod_env = first.attempt, settings, pod_env
        self._spawner = spawner
        self._ports = reserve_ports(settings.processes + 1, settings.declared_ports)
        self._pod = Peer(int(identity.index), identity.address, list(self._ports))
        # Among the pods of its role, once it runs.
        self.position = 0
        self._problem = pod_env.problem()
        self._job = job_of(settings, dict(os.environ), self.number, "trainer-0")
        # A pod that only stands by leaves the results to those that run.
        self._results = self._take_over_results() if first.watch is None else None
        # With the scheduler process last, if there is one.
        self.ranks: list[Rank] = []
        self._on_demand: tuple[socket.socket, Callable[[], object]] | None = None
        self._rendezvous: Rendezvous | None = None
        # Until when the ranks may save before they get SIGTERM, and when they are killed.
        self._save_until = self._kill_at = 0.0
        self._terminated: set[int] = set()
        self._pipelines = Pipelines()
        self._abandoned, self._check_output_at = False, 0.0
        self.state: Literal["active", "stopping", "halted", "stuck"] = "active"
        if self._problem:
            say(self._problem.message)

    def _take_over_results(self) -> Results | None:
        if not self._problem and not self._settings.traits.serves:
            remove_links(self._job)
        if self._problem or not self._settings.traits.trains or not self._settings.working_dir:
            return None
        results = Results(self._job, self._settings.owns_working_dir, self._settings.checkpoint_pattern)
        with suppress(OSError):
            results.take_over()
        return results

    def run(self, orders: Orders, claim: OutputClaim, wake: Callable[[], None]) -> None:
        if self.ranks or self._problem or self.state != "active":
            return
        if self.number:
            say(f"starting attempt {self.number}")
        if self._settings.traits.serves and self._pod.index == 0 and not self._pod.has_ipv6:
            self._rendezvous = Rendezvous(self._pod.address, self._pod.ports[-1])
        *infos, scheduler = (
            RankInfo(self._settings, orders, self._pod, at) for at in range(self._settings.processes + 1)
        )
        self.position = scheduler.pod_rank

        @lru_cache(maxsize=None)
        def checkpoints() -> Checkpoints:
            found = Checkpoints(self._job)
            found.undo_torn_saves()
            return found

        def start(info: RankInfo) -> bool:
            launch = self._pod_env.launch(info)
            launch = replace(launch, refusal=claim.loss or launch.refusal)
            results = self._results if info.name == self._job.rank else None
            job = replace(self._job, rank=info.name, ranks=len(info.trainer_endpoints), claim=claim.path)
            saves = RankSaves(job, results, wake)
            self.ranks.append(Rank(info, launch, self._spawner, saves, checkpoints, wake))
            return launch.needs_scheduler

        if not sum(map(start, infos)):
            return
        if len(scheduler.trainer_endpoints) > 1:
            start(scheduler)
        else:
            # A script for one device may never join a cluster, and would train a second time as its scheduler.
            address, family = self._pod.address, socket.AF_INET6 if self._pod.has_ipv6 else socket.AF_INET
            self._on_demand = socket.create_server((address, scheduler.port), family=family), lambda: start(scheduler)

    def _start_on_demand(self) -> None:
        """Once someone connects to the scheduler's port. That caller is turned away, and must try again."""
        if self._on_demand and self.state == "active" and select.select([self._on_demand[0]], [], [], 0)[0]:
            (listener, start), self._on_demand = self._on_demand, None
            listener.close()
            start()

    def abandon(self, why: Diagnosis) -> None:
        """Another run may have the output folder, so the ranks get no chance to save, and nothing is tidied up."""
        if self._abandoned or self.state == "halted":
            return
        self._abandoned, living = True, self._all_processes()
        send(living, signal.SIGKILL)
        if living:
            say(f"ended the ranks without a save, since {why.message}")
        for rank in self.ranks:
            rank.abandon(why, time.monotonic())
        if self.state != "stuck":
            self.state, self._kill_at, self._save_until = "stopping", time.monotonic(), 0

    def stop(self, grace: float, stacks: bool = False, save: bool = False) -> None:
        if self.state != "active":
            self._save_until *= save
            self._kill_at = min(self._kill_at, time.monotonic() + grace)
            return
        if stacks:
            self._collect_stacks()
        self.update()
        now = time.monotonic()
        self.state, self._kill_at = "stopping", now + grace
        for rank in self.ranks:
            rank.stop(now, save)
        # The rest is for a program that has its own handler of SIGTERM.
        self._save_until = self._kill_at - min(grace / 4, _HANDLER_SECONDS) if save else 0
        self._terminate()
        send(self._all_processes(), signal.SIGCONT)

    def _terminate(self) -> None:
        """A process that saves needs its children, such as a data loader's, so they get their turn as orphans.

        A shell would not pass the signal on, so its children get it at once, all but those that carry another's output.
        """
        if any(rank.is_saving for rank in self.ranks) and time.monotonic() < self._save_until:
            return
        for rank in self.ranks if self._save_until else ():
            rank.give_up_saving()
        self._save_until = 0
        families = self._spawner.families()
        spared = self._terminated | self._pipelines.filters(
            list(chain(*families)),
            lambda process: any(rank.trains_in(process) for rank in self.ranks),
        )
        for family in families:
            parents = {os.getpid()}
            for process in family:
                if process.parent not in parents or process.pid in spared:
                    continue
                if lends_terminal(process, family) and not any(rank.trains_in(process) for rank in self.ranks):
                    parents.add(process.pid)
                    continue
                if is_shell(process):
                    parents.add(process.pid)
                self._terminated.add(process.pid)
                send([process], signal.SIGTERM)

    def _collect_stacks(self) -> None:
        # The signal would kill a process that has no hook.
        asked: set[Rank] = set()
        for family in self._spawner.families():
            hooked = [process for process in family if handles(process, sitecustomize.STACK_SIGNAL)]
            owners = self._owners(family[0])
            # A launcher's or a loader's stack would pass for that of the process that trains.
            training = [process for process in hooked if any(rank.trains_in(process) for rank in owners)]
            send(training or hooked, sitecustomize.STACK_SIGNAL)
            asked.update(owners if hooked else ())
        # A busy node is slow to run them, and a frozen process never answers.
        for _ in range(int(_SLOW_STACK_SECONDS / _STACK_SECONDS)):
            time.sleep(_STACK_SECONDS)
            if all(rank.has_written_stack for rank in asked):
                break
        for rank in self.ranks:
            rank.collect_stack()

    def update(self) -> None:
        self._reap()
        self._start_on_demand()

        @lru_cache(maxsize=None)
        def owned() -> list[tuple[list[Rank], list[Process]]]:
            return [(self._owners(family[0]), family) for family in self._spawner.families()]

        def processes_of(rank: Rank) -> list[Process]:
            return [process for owners, family in owned() if rank in owners for process in family]

        now = time.monotonic()
        lost = None
        if self._settings.loses_output and (now > self._check_output_at or any(rank.ending for rank in self.ranks)):
            self._check_output_at, lost = now + 1, check_nothing_is_lost(self._job.output_dir)
        for rank in self.ranks:
            if lost:
                rank.abandon(lost, now)
            rank.update(partial(processes_of, rank), now)
        if self.state in ("stopping", "stuck"):
            self._finish_stopping(now)
        elif self.state == "active" and self.ranks and not any(rank.over or rank.ending for rank in self.ranks):
            self._spawner.maintain_standbys()

    def _reap(self) -> None:
        for child, code, number in reap():
            owners = [] if self._spawner.reaped(child, code) else self._owners(child)
            for rank in owners:
                rank.reaped(child, code, number, len(owners) == 1, time.monotonic())

    def _owners(self, child: Process) -> list[Rank]:
        """An orphan that cannot be traced, as in the middle of an exec, may be any rank's."""
        return [rank for rank in self.ranks if rank.owns(child)] or self.ranks

    def _finish_stopping(self, now: float) -> None:
        left, overdue = self._all_processes(), now - self._kill_at
        if not left:
            self._pipelines.close()
            for rank in self.ranks:
                rank.saves.end(succeeded=False)
        if not left and (overdue > 0 or all(rank.logged for rank in self.ranks)):
            self.state = "halted"
        elif overdue > 0:
            send(left, signal.SIGKILL)
            self.state = "stuck" if overdue > _STUCK_SECONDS else "stopping"
        else:
            self._terminate()

    @property
    def poll_seconds(self) -> float:
        return 0.02 if self._save_until or any(rank.awaits_port for rank in self.ranks) else 0.25

    def report(self) -> Report:
        reports, count = [rank.report() for rank in self.ranks], self._settings.processes
        return Report(
            self._pod.address,
            self.number,
            self._pod.ports,
            self._problem,
            reports[:count],
            self.state,
            failed_scheduler=next((report for report in reports[count:] if report.state == "failed"), None),
            has_rank_table=self._pod_env.rank_table is not None,
        )

    def close(self) -> None:
        for twin in self._ports.values():
            twin.close()
        for rank in self.ranks:
            rank.close()
        if self._on_demand:
            self._on_demand[0].close()
        if self._rendezvous:
            self._rendezvous.close()

    def _all_processes(self) -> list[Process]:
        return list(chain(*self._spawner.families()))
