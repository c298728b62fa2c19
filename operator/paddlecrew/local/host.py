"""The runtime's host for one local job: workers are agent processes, and the status is kept in memory."""

import asyncio
import os
import secrets
import signal
import time
from asyncio.subprocess import PIPE, STDOUT, Process
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from paddlecrew.agent.process.procfs import families, send
from paddlecrew.api.job import TrainingJob
from paddlecrew.api.status import JobStatus
from paddlecrew.coordinator.types import Decision, Termination, Worker
from paddlecrew.protocol.messages import Diagnosis
from paddlecrew.runtime.host import Caller, StaleJobError
from paddlecrew.runtime.manager import Runtime

from .agents import AgentPlans


class LocalHost:
    progress_seconds = 0.0
    pods_shown = 10

    def __init__(self, job: TrainingJob, plans: AgentPlans, show_output: Callable[[bytes], None]) -> None:
        self.job, self.url = job, ""
        self.runtime = Runtime(self)
        self.changed = asyncio.Event()
        self.agents: dict[str, Process] = {}
        self._plans, self._show_output = plans, show_output
        self._callers: dict[str, Caller] = {}
        self._followers: set[asyncio.Task[None]] = set()
        self._spawning = asyncio.Lock()
        self.update(job)

    def update(self, job: TrainingJob) -> None:
        self.job = job
        self.runtime.see_job(job)
        self.changed.set()

    @property
    def workers(self) -> dict[str, Worker]:
        return self.runtime.jobs[self.job.key].workers

    async def store_status(self, job: TrainingJob, status: JobStatus) -> None:
        if job is not self.job:
            raise StaleJobError
        self.update(job.model_copy(update={"status": status}))

    async def create(self, job: TrainingJob, workers: list[Worker]) -> Diagnosis | None:
        for worker in workers:
            try:
                async with self._spawning:
                    await self._spawn(worker)
            except OSError as error:
                return Diagnosis("StartError", f"could not start {worker.role} {worker.index}: {error}", retry=False)
        return None

    async def _spawn(self, worker: Worker) -> None:
        token, now = secrets.token_urlsafe(), time.time()
        self._callers[token] = Caller(self.job.key, worker.name)
        # A session of its own keeps Ctrl-C from it. It ends when its standard input does, and so with us.
        self.agents[worker.name] = agent = await asyncio.create_subprocess_exec(
            *self._plans.command(worker.role),
            env=self._plans.environment(worker, self.url, token),
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            start_new_session=True,
        )
        grace = self._plans.grace_seconds(worker.role)
        self._see(replace(worker, created_at=now, scheduled_at=now, started_at=now, grace_seconds=grace))
        follower = asyncio.create_task(self._follow(worker.name, agent))
        self._followers.add(follower)
        follower.add_done_callback(self._followers.discard)

    def _see(self, worker: Worker) -> None:
        self.runtime.see_worker(self.job.key, worker)

    async def _follow(self, name: str, agent: Process) -> None:
        assert agent.stdout
        unfinished = last = b""
        while chunk := await agent.stdout.read(2**16):
            lines, ended, unfinished = (unfinished + chunk).rpartition(b"\n")
            if ended:
                last = (last + lines + ended)[-2048:]
                await asyncio.to_thread(self._show_output, lines + ended)
        code = await agent.wait()
        async with self._spawning:
            del self.agents[name]
            await self.kill_strays()
        code = code if code >= 0 else 128 - code
        told = code == 128 + signal.SIGTERM
        termination = Termination(
            "AgentExited", f"lost its agent (exit code {code})", told, code, last.decode(errors="replace")
        )
        worker = self.workers[name]
        self._see(replace(worker, termination=termination, released=True, gone=worker.deleting))
        self.changed.set()

    async def kill_strays(self) -> None:
        """The ranks of an agent that was killed become our children. In a pod they would die with it."""
        agents = {agent.pid for agent in self.agents.values()}
        for _ in range(100):
            strays = [process for family in families() if family[0].pid not in agents for process in family]
            if not strays:
                return
            send(strays, signal.SIGKILL)
            await asyncio.sleep(0.01)
            for stray in strays:
                with suppress(ChildProcessError):
                    os.waitpid(stray.pid, os.WNOHANG)

    def signal_agent(self, name: str, number: int) -> None:
        # Process.send_signal polls, and would take the exit code from asyncio's watcher.
        if (agent := self.agents.get(name)) and agent.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(agent.pid, number)

    async def remove(self, job: TrainingJob, workers: list[Worker]) -> None:
        for worker in workers:
            self._see(replace(self.workers[worker.name], deleting=True, gone=worker.name not in self.agents))
            self.signal_agent(worker.name, signal.SIGTERM)
            asyncio.get_running_loop().call_later(worker.grace_seconds, self.signal_agent, worker.name, signal.SIGKILL)

    async def settle(self, job: TrainingJob, decision: Decision) -> None:
        """A local job waits in no queue, and is gone when its run returns."""

    async def identify(self, token: str) -> Caller | None:
        return self._callers.get(token)
